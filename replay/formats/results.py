"""Turning whatever a client logged as a tool's output back into an MCP CallToolResult."""

from __future__ import annotations

import contextlib
import json
import re

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.reprs import parse_object_repr
from toolfarm.replay.files.values import parse_json, unpacked
from toolfarm.replay.formats.reader import dig, first, objects
from toolfarm.replay.trace import text_result

_RESULT_KEYS = {
    "content",
    "isError",
    "is_error",
    "structuredContent",
    "structured_content",
    "meta",
    "_meta",
    "resultType",
    "result_type",
    "data",  # FastMCP's client adds this.
}
_MESSAGE_KEYS = {
    *("content", "tool_call_id", "name", "id", "type", "role", "status", "artifact"),
    *("additional_kwargs", "response_metadata"),
}
_TEXT_KEYS = {"type", "text", "annotations", "meta", "_meta", "cache_control", "citations", "id", "internal"}
_TEXT_TYPES = ("text", "input_text", "output_text")
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)
# Each starts with a literal, which is many times quicker to search for than alternatives are.
_MARKS = (
    re.compile(r"""type(?:\\*["']\s*:\s*|=)\\*["'](?:text|image|audio|resource|resource_link)\\*["']"""),
    re.compile(r"""is_?[eE]rror[=\\"']"""),
    re.compile("tool_call_id"),
)
_OBJECT_REPR = re.compile(r"\s*\[?(?:[A-Z]\w+\()?\w+=|\(\[")
_ENVELOPES = ({"result"}, {"output"}, {"root"}, {"jsonrpc", "id", "result"})
_MAX_WRAPPINGS = 8


def as_result(output: Json, is_error: bool = False) -> JsonObject:
    """`output` may be text, content blocks, a whole MCP result or any other JSON.

    Each layer of an agent's stack may have put the result of the one below into a text, as JSON or as a repr.
    """
    result = _unwrapped(output)
    if result is None:
        return _plain(output) | {"isError": is_error}
    for _ in range(_MAX_WRAPPINGS):
        text = result["content"][0].get("text") if len(result["content"]) == 1 else None
        # A result is the server's own if it has structured content that does more than repeat its text.
        is_own = result.get("structuredContent") not in (None, {"result": text})
        if is_own or not isinstance(text, str) or (inner := _unwrapped(text)) is None:
            break
        result = inner | {"isError": inner["isError"] or result["isError"]}
    return result | {"isError": is_error or result["isError"]}


def tool_message(output: Json) -> JsonObject | None:
    """The fields of a LangChain ToolMessage, in any of the forms that it is dumped in."""
    value = _parsed(output) if isinstance(output, str) and "tool_call_id" in output else output
    for fields in value, dig(value, "kwargs"), dig(value, "data"):
        is_complete = isinstance(fields, dict) and {"tool_call_id", "content"} <= fields.keys()
        if is_complete and (fields.get("type") == "tool" or fields.keys() <= _MESSAGE_KEYS):
            return dict(fields)
    return None


def _plain(output: Json) -> JsonObject:
    if output is None:
        return {"content": [], "isError": False}
    return text_result(output if isinstance(output, str) else json.dumps(output, ensure_ascii=False))


def _parsed(text: str) -> Json:
    with contextlib.suppress(ValueError):
        if text.startswith('"'):
            return parse_json(text)
        if _OBJECT_REPR.match(text):
            return parse_object_repr(text)
    return unpacked(text)


def _unwrapped(output: Json) -> JsonObject | None:
    """The result that one layer of wrapping holds, or None if the output is a tool's own."""
    inner = _parsed(output) if isinstance(output, str) and any(mark.search(output) for mark in _MARKS) else output
    if isinstance(inner, str):
        return None if inner is output else _unwrapped(inner)
    if not isinstance(inner, dict):
        # LangChain's MCP tools return a pair of the content and an artifact.
        is_pair = isinstance(output, str) and output.startswith("(") and isinstance(inner, list) and len(inner) == 2
        blocks = _blocks(inner[0] if is_pair else inner)
        return _with_structured({"content": blocks, "isError": False}, is_pair and inner[1]) if blocks else None
    if inner.keys() in _ENVELOPES:
        return _unwrapped(first(inner, "result", "output", "root"))
    if message := tool_message(inner):
        content = message_content(message["content"])
        result = (_unwrapped(content) or _plain(content)) | {"isError": message.get("status") == "error"}
        return _with_structured(result, message.get("artifact"))
    is_result = inner.keys() <= _RESULT_KEYS and ("data" not in inner or "is_error" in inner)
    failed = bool(inner.get("isError") or inner.get("is_error"))
    if is_result and isinstance(inner.get("content"), str) and (held := _unwrapped(inner["content"])):
        return held | {"isError": failed or held["isError"]}
    if is_result and (blocks := _blocks(inner.get("content"))) is not None:
        return _with_structured({"content": blocks, "isError": failed}, inner) if blocks or len(inner) > 1 else None
    # As JSON text, a lone block is told from a tool's own record only by the `annotations` that SDKs give it.
    is_json = isinstance(output, str) and re.match(r'\s*\{\s*"', output)
    block = _block(inner) if "annotations" in inner or not is_json else None
    return {"content": [block], "isError": False} if block else None


def _with_structured(result: JsonObject, source: Json) -> JsonObject:
    structured = first(source, "structuredContent", "structured_content") if isinstance(source, dict) else None
    return result if structured is None else {**result, "structuredContent": structured}


def _blocks(content: Json) -> list[JsonObject] | None:
    if not isinstance(content, list):
        return None
    blocks = [block for block in map(_block, objects(content)) if block]
    return blocks if len(blocks) == len(content) else None


def _block(block: JsonObject) -> JsonObject | None:
    kind = block.get("type")
    if kind in _TEXT_TYPES and isinstance(block.get("text"), str) and block.keys() <= _TEXT_KEYS:
        return {"type": "text", "text": block["text"]}
    if kind == "image" and dig(block, "source", "type") == "base64":
        return {"type": "image", "data": block["source"].get("data"), "mimeType": block["source"].get("media_type")}
    if kind in ("image", "image_url", "input_image"):
        url = dig(block, "image_url", "url") or block.get("image_url") or block.get("image")
        if isinstance(url, str) and (data := _DATA_URL.fullmatch(url)):
            return {"type": "image", "data": data[2], "mimeType": data[1]}
    needed = {"image": "data", "audio": "data", "resource": "resource", "resource_link": "uri"}.get(str(kind))
    return _as_on_the_wire(block) if needed in block else None


def _as_on_the_wire(fields: JsonObject) -> JsonObject:
    """The Python SDK's objects have their own names for two fields, and None for those that are absent."""
    return {
        {"mime_type": "mimeType", "meta": "_meta"}.get(key, key): (
            _as_on_the_wire(item) if key in ("resource", "annotations") and isinstance(item, dict) else item
        )
        for key, item in fields.items()
        if item is not None
    }


def message_content(content: Json) -> Json:
    """What can only be a string or a provider's blocks, without the fields that the provider adds to text."""
    if not isinstance(content, list):
        return content
    return [
        {"type": "text", "text": block.get("text") or ""} if dig(block, "type") in _TEXT_TYPES else block
        for block in content
    ]


def text_of(content: Json) -> str:
    """The words of a message, whether it is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in objects(content) if isinstance(part.get("text"), str))


def _is_result(result: Json) -> bool:
    """Whether this is a CallToolResult that can be served as it stands."""
    return (
        isinstance(result, dict)
        and isinstance(result.get("content"), list)
        and isinstance(result.get("isError", False), bool)
        and all(
            isinstance(block, dict)
            and isinstance(block.get("type"), str)
            and (block["type"] != "text" or isinstance(block.get("text"), str))
            for block in result["content"]
        )
    )


def as_call_result(given: Json) -> JsonObject | None:
    """What should be a CallToolResult already, with small slips mended. None if it is beyond that."""
    if given is None:
        return None
    result = unpacked(given)
    if not isinstance(result, dict) or not result.keys() & {"content", "structuredContent", "isError"}:
        return as_result(given)
    if not _is_result(result):
        result = {key: value for key, value in result.items() if value is not None}
        content = result.get("content", [])
        result["content"] = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if str(result.get("isError")).lower() in ("true", "false", "1", "0"):
            result["isError"] = str(result["isError"]).lower() in ("true", "1")
    return result if _is_result(result) else None
