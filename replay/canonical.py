"""One spelling for calls that mean the same."""

from __future__ import annotations

import json

import orjson

from toolfarm.common.values import Json, JsonObject


def _plain(value: Json) -> Json:
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    if type(value) is list:
        return [_plain(item) for item in value]
    return int(value) if type(value) is float and value.is_integer() else value


def encoded(value: Json) -> bytes:
    """Compact JSON with sorted keys."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # integers beyond 64 bits, and lone surrogates
        return json.dumps(value, sort_keys=True, separators=(",", ":"), default=repr).encode()


def _is_default(value: Json, default: Json) -> bool:
    return value == default and (type(value) is bool) == (type(default) is bool)


def canonical(arguments: JsonObject, defaults: JsonObject) -> bytes:
    """The arguments without regard to key order, `_meta`, 1 against 1.0, or arguments at their defaults."""
    given = {
        name: _plain(value)
        for name, value in arguments.items()
        if name != "_meta" and not (name in defaults and _is_default(value, defaults[name]))
    }
    return encoded(given)


def schema_defaults(schema: JsonObject) -> JsonObject:
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        return {}
    return {name: part["default"] for name, part in properties.items() if isinstance(part, dict) and "default" in part}
