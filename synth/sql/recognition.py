"""Telling which tools take SQL, and in which dialect."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.sql.lexing import DEFINITIONS, WRITES, verb
from toolfarm.replay.trace import Call, result_text

_STATEMENT = re.compile(
    r"(?is)\bselect\b.+\bfrom\b|\b(insert|replace)\b.*\binto\b|\bupdate\b.+\bset\b|\bdelete\s+from\b"
    r"|\b(create|alter|drop)\s+(\w+\s+){0,2}(table|view|index)\b|^\s*(show\s+\w+|pragma\s+\w+|desc(ribe)?\s+\S+\s*$)"
)
_NAMES = {
    "postgres": r"postgres|\bpg\b|psycopg|supabase|neon",
    "mysql": r"mysql|maria",
    "duckdb": r"duckdb|motherduck",
    "sqlite": r"sqlite|libsql|turso",
}
_SIGNS = {
    "postgres": r'(relation|column) \\?"\w+\\?" (does|of)|violates [\w -]+ constraint \\?"|r varying|::regclass',
    "mysql": r"Unknown column '|doesn't exist|auto_increment|Tables_in_|Duplicate entry",
    "duckdb": r"(Catalog|Binder|Parser|Constraint) Error|count_star\(\)",
    "sqlite": r"no such (table|column)|dflt_value|SQLITE_|UNIQUE constraint failed|sqlite_master",
}
"""What only one database puts in its results."""


@dataclass(frozen=True)
class SqlTool:
    name: str
    argument: str
    """The one that holds the statement."""
    parameters: str = ""
    """The one that holds the values of its placeholders."""


def sql_tools(definitions: Sequence[JsonObject], calls: Sequence[Call]) -> dict[str, SqlTool]:
    """The tools of one service that run SQL. There are none if SQL is just one more way to search its records."""
    by_tool: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_tool[call.tool].append(call)
    found = {}
    for tool, own in by_tool.items():
        counts = Counter(name for call in own for name, value in call.arguments.items() if _is_sql(value))
        if counts and 2 * max(counts.values()) > len(own) and not re.search(r"explain|analy[sz]e|valid|plan", tool):
            lists = (name for call in own for name, value in call.arguments.items() if isinstance(value, list | dict))
            found[tool] = SqlTool(tool, counts.most_common(1)[0][0], next(lists, ""))
    sent = [call for tool in found for call in by_tool[tool]]
    writes = any(verb(str(call.arguments.get(found[call.tool].argument))) in (*WRITES, *DEFINITIONS) for call in sent)
    described = json.dumps([one for one in definitions if one["name"] in found]).lower()
    is_named = re.search(r"\bsql\b|" + "|".join(_NAMES.values()), described) is not None
    return found if writes or 3 * len(sent) > len(calls) * (1 if is_named else 2) else {}


def _is_sql(value: Json) -> bool:
    return type(value) is str and bool(verb(value[:2000])) and _STATEMENT.search(value[:2000]) is not None


def likely_dialects(service: str, definitions: Sequence[JsonObject], calls: Sequence[Call]) -> list[str]:
    """By the words of the results, or else of the definitions. Where neither tells, there are several."""
    results = "\n".join(result_text(call.result)[:2000] for call in calls)
    votes = {dialect: 10 * len(re.findall(signs, results)) for dialect, signs in _SIGNS.items()}
    described = (service + json.dumps(list(definitions))).lower()
    votes = {dialect: count + bool(re.search(_NAMES[dialect], described)) for dialect, count in votes.items()}
    return [dialect for dialect in reversed(votes) if votes[dialect] == max(votes.values())]
