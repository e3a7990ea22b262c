"""What can be told of SQL text without parsing it: where statements end, their verbs, and their parameters."""

from __future__ import annotations

import functools
import json
import re

from toolfarm.common.values import Json

READS = ("select", "show", "describe", "pragma", "explain")
WRITES = ("insert", "update", "delete")
DEFINITIONS = ("create", "alter", "drop", "truncate")
TRANSACTIONS = ("begin", "commit", "rollback")
VERBS = (*READS, *WRITES, *DEFINITIONS, *TRANSACTIONS)

_SYNONYMS = {"replace": "insert", "desc": "describe", "values": "select", "from": "select", "start": "begin"}
_REST = r"""|"[^"]*"|`[^`]*`|\$\$.*?\$\$|--[^\n]*|/\*.*?(?:\*/|\Z)|%\(\w+\)s|%s|::|[$:@]?\w+|\S"""
_TOKEN = re.compile(r"'[^']*(?:''[^']*)*'" + _REST, re.DOTALL)
_MYSQL_TOKEN = re.compile(r"'[^'\\]*(?:(?:''|\\.)[^'\\]*)*'|#[^\n]*" + _REST, re.DOTALL)


def tokens(text: str, dialect: str = "") -> list[re.Match[str]]:
    """The words, quoted texts and signs, without the comments."""
    found = (_MYSQL_TOKEN if dialect == "mysql" else _TOKEN).finditer(text)
    return [one for one in found if not one[0].startswith(("--", "/*", "#") if dialect == "mysql" else ("--", "/*"))]


def statements(text: str, dialect: str) -> list[tuple[int, str]]:
    """Each statement, with the position in the text at which it starts."""
    found, start, end = [], None, 0
    for token in tokens(text, dialect):
        if token[0] != ";":
            start, end = token.start() if start is None else start, token.end()
        elif start is not None:
            found.append((start, text[start:end]))
            start = None
    return found if start is None else [*found, (start, text[start:end])]


@functools.lru_cache(maxsize=64)
def verb(text: str) -> str:
    """One of `VERBS`, or else empty. Of several statements, the first that writes gives the verb."""
    verbs = [_verb(statement) for _, statement in statements(text, "")]
    rest = [one for one in verbs if one not in TRANSACTIONS] or verbs
    return next((one for one in rest if one not in READS), rest[0] if rest else "")


def _verb(text: str) -> str:
    """A statement that opens with WITH has the verb of its main part."""
    words, depth = [token[0].lower() for token in tokens(text)], 0
    first = next((word for word in words if word != "("), "")
    if first != "with":
        first = _SYNONYMS.get(first, first)
        return first if first in VERBS else ""
    for word in words:
        depth += (word == "(") - (word == ")")
        if not depth and word in ("select", *WRITES):
            return word
    return "select"


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def literal(value: Json, dialect: str = "") -> str:
    if value is None or type(value) in (bool, int, float):
        return "NULL" if value is None else f"({value})" if value < 0 else str(value)
    text = value if isinstance(value, str) else json.dumps(value)
    return "'{}'".format((text.replace("\\", "\\\\") if dialect == "mysql" else text).replace("'", "''"))


def bind(text: str, parameters: Json, dialect: str) -> str:
    """The text with literals in place of `?`, `%s`, `$1`, `:name`, `@name` and `%(name)s`."""
    if not parameters or not isinstance(parameters, list | dict):
        return text
    values = parameters if isinstance(parameters, dict) else {str(n): value for n, value in enumerate(parameters, 1)}
    pieces, end, used = [], 0, 0
    for token in tokens(text, dialect):
        used += token[0] in ("?", "%s")
        named = re.fullmatch(r"[$:@](\w+)|%\((\w+)\)s", token[0])
        name = str(used) if token[0] in ("?", "%s") else named and (named[1] or named[2])
        if name is not None and name in values:
            pieces += [text[end : token.start()], literal(values[name], dialect)]
            end = token.end()
    return "".join([*pieces, text[end:]])
