"""Making a tool's definition one that MCP clients accept. They reject a whole `tools/list` for one bad entry."""

from __future__ import annotations

from collections.abc import Mapping

import jsonschema_rs

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import parse_json

_JSON_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_TYPE_NAMES = {
    **{name: name for name in _JSON_TYPES},
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "str": "string",
    "int": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "none": "null",
}
_HOLDS_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_NAMES_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_KEYWORD_TYPES: dict[str, type] = {
    **dict.fromkeys(_NAMES_SCHEMAS, dict),
    "required": list,
    "enum": list,
    "$schema": str,
    "description": str,
}
_FIELD_TYPES: dict[str, type] = {
    "title": str,
    "description": str,
    "icons": list,
    **dict.fromkeys(("annotations", "execution", "outputSchema", "_meta"), dict),
}
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_ANNOTATION_TYPES: dict[str, type] = {"title": str, **dict.fromkeys(_HINTS, bool)}


def valid_definition(tool: JsonObject) -> JsonObject:
    """The definition in MCP's spelling, without the parts that have none. A valid one comes back equal."""
    valid = _well_typed(tool, _FIELD_TYPES)
    if "inputSchema" in valid:
        valid["inputSchema"] = _root(valid["inputSchema"]) | {"type": "object"}
    if "outputSchema" in valid:
        valid["outputSchema"] = _root(valid["outputSchema"])
    if "annotations" in valid:
        valid["annotations"] = _well_typed(valid["annotations"], _ANNOTATION_TYPES)
    if "icons" in valid:
        valid["icons"] = [icon for icon in valid["icons"] if _is_icon(icon)]
    return valid


def validator(schema: Json) -> jsonschema_rs.Validator | None:
    """None if the schema is not valid, or refers to another document."""
    try:
        # Offline, since a recorded schema must not make us fetch its `$ref`s. Few servers enforce formats.
        return jsonschema_rs.validator_for(schema or {}, offline=True, validate_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


class OutputCheck:
    """Holds results to a tool's `outputSchema`, as MCP clients do."""

    def __init__(self, schema: JsonObject) -> None:
        self._validator = validator(schema)
        self._wraps = schema.get("required") == ["result"]
        """The Python SDK puts whatever is not an object under this name."""

    def completed(self, result: JsonObject) -> JsonObject:
        """The result with the `structuredContent` that a client's log left out, if its text gives that away."""
        if result.get("isError"):
            # Some clients check even an error's, and then hide the error.
            return {k: v for k, v in result.items() if k != "structuredContent"} if self.problem(result) else result
        if result.get("structuredContent") is not None:
            return result
        texts = [block["text"] for block in result["content"] if isinstance(block.get("text"), str)]
        values = list(map(_parsed, texts))
        readings = [{"result": each} for each in (*texts[:1], *values[:1], texts, values)] if self._wraps else []
        fitting = (result | {"structuredContent": each} for each in values[:1] + readings[2 * (len(texts) > 1) :])
        return next((each for each in fitting if not self.problem(each)), result)

    def problem(self, result: JsonObject) -> str | None:
        """Why a client would reject the result, if it would."""
        if self._validator is None:
            return "the schema is not valid"
        if result.get("structuredContent") is None:
            return None if result.get("isError") else "a result has no structuredContent"
        try:
            self._validator.validate(result["structuredContent"])
        except ValueError as error:
            return f"{getattr(error, 'message', error)!s:.200}"
        return None


def _parsed(text: str) -> Json:
    try:
        return parse_json(text)
    except ValueError:
        return text


def _well_typed(fields: JsonObject, types: Mapping[str, type]) -> JsonObject:
    return {name: value for name, value in fields.items() if isinstance(value, types.get(name, object))}


def _is_icon(icon: Json) -> bool:
    return (
        isinstance(icon, dict)
        and isinstance(icon.get("src"), str)
        and icon == _well_typed(icon, {"mimeType": str, "sizes": list})
        and icon.get("theme", "dark") in ("dark", "light")
    )


def _root(given: Json) -> JsonObject:
    schema: JsonObject = _schema(given) if isinstance(given, dict) else {}
    if "properties" in schema:
        # JSON Schema allows `true` and `false` for a property, but MCP's own schema asks for objects here.
        schema["properties"] = {
            name: {} if part is True else {"not": {}} if part is False else part
            for name, part in schema["properties"].items()
        }
    return schema


def _schema(given: Json) -> Json:
    if isinstance(given, bool):
        return given
    if not isinstance(given, dict):
        # Home-made definitions give a property as the bare name of its type.
        return _schema({"type": given})
    schema: JsonObject = {}
    for keyword, value in _well_typed(given, _KEYWORD_TYPES).items():
        if value is None and keyword not in ("default", "const"):
            continue
        if keyword == "type":
            names = [_TYPE_NAMES.get(str(name).lower()) for name in (value if isinstance(value, list) else [value])]
            if names and None not in names:
                schema[keyword] = list(dict.fromkeys(names)) if isinstance(value, list) else names[0]
        elif keyword == "required":
            schema[keyword] = list(dict.fromkeys(name for name in value if isinstance(name, str)))
        elif keyword in _NAMES_SCHEMAS:
            schema[keyword] = {name: _schema(part) for name, part in value.items()}
        elif keyword in _HOLDS_SCHEMAS:
            schema[keyword] = list(map(_schema, value)) if isinstance(value, list) else _schema(value)
        else:
            schema[keyword] = value
    # Before draft 4, a property said of itself that it was required.
    for name in schema.get("properties", ()):
        part = given["properties"][name]
        if isinstance(part, dict) and part.get("required") is True and name not in schema.setdefault("required", []):
            schema["required"].append(name)
    return schema
