"""Recognising credentials: by the name of their field, or by a shape that their issuer documents."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from urllib.parse import unquote

from toolfarm.common.values import Json
from toolfarm.replay.files.values import parse_json, parse_repr
from toolfarm.replay.redaction.stand_ins import NUMBERS, TOKEN

SECRET_FIELDS = (
    *("password", "passwd", "passphrase", "passcode", "new_password", "old_password", "current_password"),
    *("confirm_password", "password_confirmation", "user_password", "admin_password", "db_password", "password_hash"),
    *("secret", "client_secret", "api_secret", "app_secret", "consumer_secret", "webhook_secret", "signing_secret"),
    *("secret_key", "secret_access_key", "aws_secret_access_key", "private_key", "api_key", "x_api_key"),
    *("access_token", "refresh_token", "id_token", "auth_token", "x_auth_token", "api_token", "bearer_token"),
    *("session_token", "aws_session_token", "oauth_token", "bot_token", "private_token", "personal_access_token"),
    *("authorization", "proxy_authorization", "cookie", "set_cookie", "credential", "credentials"),
)

# A word starts after anything but a letter or digit, or after an escape such as \n in text that is still quoted.
START = r"(?:(?<![A-Za-z0-9])(?!(?<=\\)[nrtu])|(?<=\\[nrt]))"

# Each shape comes with text that it must contain, in lower case, since looking for that is far cheaper.
SHAPES: dict[str, tuple[tuple[str, ...], str]] = {
    "OpenAI, Anthropic": (("sk-",), r"(?<!-)sk-(?=[\w-]{0,200}[A-Za-z0-9]{16})[\w-]{20,}"),
    "Stripe": (("k_live_", "k_test_", "whsec_"), r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    "GitHub": (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"(?:gh[pousr]|github_pat)_\w{20,}"),
    "GitLab": (("glpat-", "gldt-", "glrt-"), r"gl(?:pat|dt|rt)-[\w-]{20,}"),
    "Slack": (("xox", "xapp-"), r"(?:xox[abeoprs]|xapp)-[A-Za-z0-9-]{10,}"),
    "Slack webhook": (("hooks.slack",), r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})"),
    "Telegram": ((":aa",), r"(?:bot)?(?P<secret>\d{8,10}:AA[\w-]{33})"),
    "AWS": (("akia", "asia"), r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])"),
    "Azure storage": (("accountkey=",), r"AccountKey=(?P<secret>[A-Za-z0-9+/]{40,}=*)"),
    "Google": (("aiza", "ya29.", "gocspx-"), r"(?:AIza|ya29\.|GOCSPX-)[\w-]{24,}"),
    "Hugging Face": (("hf_",), r"hf_[A-Za-z0-9]{30,}"),
    "npm": (("npm_",), r"npm_[A-Za-z0-9]{36,}"),
    "PyPI": (("pypi-age",), r"pypi-AgE[\w-]{50,}"),
    "SendGrid": (("sg.",), r"SG\.[\w-]{22}\.[\w-]{43}"),
    "Shopify": (("shpat_", "shpss_"), r"shp(?:at|ss)_[0-9a-fA-F]{32}"),
    "Square": (("sq0csp-", "sq0atp-"), r"sq0(?:csp|atp)-[\w-]{22,}"),
    "JSON Web Token": (("eyj",), r"(?<![_-])eyJ[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]*"),
    "PEM private key": (
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[\w+/=\s:,]|\\++[nr/]|-(?!-))++"
        r"(?:-----END [A-Z ]{0,40}-----)?",
    ),
    "Bearer token": (("bearer ",), r"[Bb]earer (?P<secret>(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{11,}[\w~+/-]=*)"),
    "password in a URL": (("://",), r"[a-z]{2,12}://[^\s/:@\"'\\]{0,128}:(?P<secret>[^\s/@\"'\\]{1,256})@"),
}

_FIELDS = frozenset(name.replace("_", "") for name in SECRET_FIELDS)
_VARIABLE = re.compile(r"[A-Z0-9_]*(?<!PAGE)(?<!NEXT)_(?:PASSWORD|SECRET|TOKEN|API_KEY|(?:SECRET|PRIVATE|ACCESS)_KEY)")
_NAME_MARKS = ("pass", "secret", "token", "key", "authorization", "cookie", "credential")
_MARKS = _NAME_MARKS + tuple(mark for marks, _ in SHAPES.values() for mark in marks)
_ANY_MARK = re.compile("|".join(map(re.escape, _MARKS)))
_SCHEME = re.compile(r"(?:Bearer|Basic|Token|Bot) +", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"[*•xX.]{3,}|[a-z_-]{1,8}[_-]\.\.\.|<[^<>]*>|\$\{[^{}]*\}|(?-i:\$[A-Z_]+)|\{\{.*\}\}|\[?redacted\]?|\[filtered\]",
    re.IGNORECASE,
)
_TYPE = (
    r"(?:(?:z|typing|pydantic)\.)?(?:str(?:ing)?|secret_?str|text|bytes|int(?:eger)?|number|float|bool(?:ean)?|uuid"
    r"|object|dict|array|list|any|unknown|n?(?:var)?char|character varying|optional|required|not|null|none|undefined"
    r"|union)(?![a-z0-9])(?: ?\(\d{0,5}\))?"
)
_TYPES = rf"{_TYPE}(?:[ ,.|()\[\]<>?!;=]+{_TYPE}){{0,6}}[ ,)\[\]>?!;]*"
# What stands beside a field's name in a description of the field: `Optional[str]`, `(string, required) Your password`.
_TYPE_HINT = re.compile(rf"\s*(?:{_TYPES}(?:(?::| -) .*)?|[(\[]{_TYPES}[)\]](?:[\s:].*)?)", re.IGNORECASE | re.DOTALL)
_NOT_A_VALUE = {"nil", "true", "false", "missing", "invalid"}

QUOTED = r'"(?:[^"\\\n]++|\\.)*+"'
SINGLE_QUOTED = r"'(?:[^'\\\n]++|\\.)*+'"
_STRING = f"{QUOTED}|{SINGLE_QUOTED}"
_NAMED = re.compile(
    rf"""{START}(?<![_-])(?:(?P<flag>--)|-)?
    (?P<name>(?:(?i:api|access|secret|private|client|refresh|auth)[ ])?[A-Za-z][\w-]{{0,60}}+)
    (?P<link>(?:\\*["'])?\**[ ]?[:=]\**[ \t]*`?|>|[ ]is[ ]`?|(?(flag)[ ]|(?!)))
    (?=(?P<quoted>{_STRING})
      |(?P<escape>\\++["'])(?P<escaped>[^"'\\\n]{{1,4096}}+)(?P=escape)
      |(?P<list>\[\s*(?:(?:{_STRING})[\s,]*)++\])
      |(?P<bare>(?:(?:Bearer|Basic|Token|Bot)[ ])?[^\s"'\\<>{{}}\[\]`]{{1,4096}}))""",
    re.VERBOSE,
)
_PAIR = re.compile(
    rf"""(?P<head>["']name["']: ?["'](?P<name>[\w-]{{1,60}})["'],\s*["']value["']: ?)(?P<value>{_STRING})"""
)
_LINE_START = re.compile(r"(?:^|\n)[ \t>*-]*\Z")


def may_hold_secret(text: str) -> bool:
    if len(text) < 100:
        return _is_suspect(text)
    return any(map(text.lower().__contains__, _MARKS))


def worth_a_look(value: Json) -> bool:
    """False for nearly every call's arguments, and quickly, since a farm asks this of each one."""
    if isinstance(value, dict):
        return any(map(_is_suspect, value)) or any(map(worth_a_look, value.values()))
    if isinstance(value, str):
        return len(value) > 8 and may_hold_secret(value)
    return isinstance(value, list) and any(map(worth_a_look, value))


@functools.lru_cache(maxsize=4096)
def _is_suspect(short: str) -> bool:
    return _ANY_MARK.search(short.lower()) is not None


@functools.lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return "password" if _VARIABLE.fullmatch(name) else re.sub("[ _-]", "", name).lower()


def is_secret(name: str, value: str) -> bool:
    """Whether a field of this name holds a credential."""
    plain = _plain(name)
    # A bare `token` is as often a word or a ticker symbol.
    return plain in _FIELDS or (plain == "token" and len(value) >= 20 and " " not in value and is_distinctive(value))


def is_secret_pair(name: Json, value: Json) -> bool:
    """Whether `{"name": name, "value": value}`, as headers and variables are listed, holds a credential."""
    return isinstance(name, str) and isinstance(value, str) and is_secret(name, value) and is_distinctive(value)


def is_distinctive(secret: str) -> bool:
    """Whether the same text anywhere else is surely this secret, as "admin" or "2024" would not be."""
    if secret.isdigit() or re.fullmatch(r"[A-Za-z][a-z]*(?: [a-z]+)?", secret):
        return len(secret) >= 12
    return len(secret) >= 6


def hidden(value: str, hide: Callable[[str], str]) -> str:
    """A credential's stand-in. A scheme such as "Bearer" stays, so that the token after it still joins."""
    scheme = _SCHEME.match(value)
    kept, secret = (scheme[0], value[scheme.end() :]) if scheme else ("", value)
    if not secret.strip() or TOKEN.fullmatch(secret) or _PLACEHOLDER.fullmatch(secret) or _TYPE_HINT.fullmatch(secret):
        return value
    return kept + hide(secret)


def hide_in_text(text: str, hide: Callable[[str], str], hide_number: Callable[[int], int], *, named: bool) -> str:
    """Replaces credentials in place, and leaves the layout of JSON, YAML, a URL or prose as it is."""
    lower = text.lower()
    if named and any(mark in lower for mark in _NAME_MARKS):
        text = _hide_named(text, hide, hide_number)
        text = _PAIR.sub(lambda pair: _hide_pair(pair, hide), text)
    for marks, pattern in SHAPES.values():
        if any(mark in lower for mark in marks):
            text = re.sub(START + pattern, lambda match: _hide_match(match, hide), text, flags=re.ASCII)
    return text


def _hide_match(match: re.Match[str], hide: Callable[[str], str]) -> str:
    start, end = match.span(match.lastgroup or 0)
    secret = match.string[start:end]
    secret = unquote(secret) if match[0].endswith("@") else secret
    stand_in = hidden(secret, hide)
    return (
        match[0]
        if stand_in == secret
        else match.string[match.start() : start] + stand_in + match.string[end : match.end()]
    )


def _hide_pair(pair: re.Match[str], hide: Callable[[str], str]) -> str:
    is_credential = is_secret_pair(pair["name"], pair["value"][1:-1])
    return pair["head"] + _hide_literal(pair["value"], hide) if is_credential else pair[0]


def _hide_named(text: str, hide: Callable[[str], str], hide_number: Callable[[int], int]) -> str:
    pieces, done = [], 0
    for match in _NAMED.finditer(text):
        name = match["name"]
        old = match["quoted"] or match["list"] or match["bare"] or match["escape"] + match["escaped"]
        # Outside a record's own fields, a bare `token` is mostly part of a link or a page cursor.
        if match.start() < done or not is_secret(name, old.strip("\"'") if match["quoted"] else ""):
            continue
        if match["bare"]:
            old, new = _hide_bare(match, hide, hide_number)
        elif match["escaped"]:
            # Quoted text inside quoted text that cannot be parsed, often because it was cut short.
            new = match["escape"] + hidden(match["escaped"], hide)
        else:
            new = re.sub(_STRING, lambda literal: _hide_literal(literal[0], hide), old)
        if new != old:
            pieces += [text[done : match.end()], new]
            done = match.end() + len(old)
    return "".join(pieces) + text[done:]


def _hide_literal(literal: str, hide: Callable[[str], str]) -> str:
    try:
        secret = parse_json(literal) if literal[0] == '"' else parse_repr(literal)
    except ValueError:
        secret = literal[1:-1]
    stand_in = hidden(secret, hide)
    return literal if stand_in == secret else f"{literal[0]}{stand_in}{literal[0]}"


def _hide_bare(match: re.Match[str], hide: Callable[[str], str], hide_number: Callable[[int], int]) -> tuple[str, str]:
    """The part of an unquoted value that is the secret, and its replacement."""
    text, link, value = match.string, match["link"], match["bare"]
    if link[0] in "\\\"'":
        # After a quoted name this is JSON or Python, where only a number goes without quotes.
        number = re.fullmatch(r"([0-9]{1,30}),?", value)
        if number is None or int(number[1]) in NUMBERS:
            return "", ""
        return number[1], str(hide_number(int(number[1])))
    after = text[match.end("bare") :][:2]
    own_line = after[:1] in ("", "\n", "\r") and _LINE_START.search(text, max(0, match.start() - 80), match.start())
    if link == ">":
        certain = after == "</"
    elif link == "=" and not own_line:
        value = re.split("[&;,)]", value)[0]
        certain = text[match.start() - 1 : match.start()] in ("?", "&", ";", "") or match["name"].isupper()
    else:
        certain = bool(own_line) and link != " "
        value = value if own_line else value.rstrip(".,;)")
    if (link == ">" and not certain) or value.startswith(("http://", "https://")):
        return "", ""
    # In running text, "Invalid password: too short" is a message, and only what looks like a secret is taken for one.
    looks_secret = is_distinctive(value) and re.search(r"\d", value) and "(" not in value
    if value.lower().rstrip(",;") in _NOT_A_VALUE or value in ("|", "|-", "~") or not (certain or looks_secret):
        return "", ""
    secret = unquote(value) if link == "=" and not own_line else value
    stand_in = hidden(secret, hide)
    return value, value if stand_in == secret else stand_in
