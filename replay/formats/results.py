"""Turning whatever a client logged as a tool's output back into an MCP CallToolResult."""

from __future__ import annotations

import json
import re

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.reader import dig, objects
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
}
_TEXT_KEYS = {"type", "text", "annotations", "meta", "_meta", "cache_control", "citations", "id", "internal"}
_TEXT_TYPES = ("text", "input_text", "output_text")
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)
_WRAPPED = re.compile(r"""["']type["']\s*:\s*["'](?:text|image|audio|resource|resource_link)["']|["']is_?[eE]rror""")


def as_result(output: Json, is_error: bool = False) -> JsonObject:
    """`output` may be text, content blocks, a whole MCP result (also inside a string), or any other JSON."""
    inner = unpacked(output) if isinstance(output, str) and _WRAPPED.search(output) else output
    if (
        isinstance(inner, dict)
        and inner.keys() <= _RESULT_KEYS
        and (blocks := _blocks(inner.get("content"))) is not None
    ) and (blocks or len(inner) > 1):
        result = {"content": blocks, "isError": is_error or bool(inner.get("isError") or inner.get("is_error"))}
        structured = inner.get("structuredContent", inner.get("structured_content"))
        return result if structured is None else {**result, "structuredContent": structured}
    # The OpenAI Agents SDK logs a lone block as its JSON, which always has an `annotations` key.
    lone = isinstance(inner, dict) and (inner is output or "annotations" in inner)
    if blocks := _blocks([inner] if lone else inner):
        return {"content": blocks, "isError": is_error}
    if output is None:
        return {"content": [], "isError": is_error}
    return text_result(output if isinstance(output, str) else json.dumps(output, ensure_ascii=False), is_error=is_error)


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
    if needed in block:
        return {"mimeType" if key == "mime_type" else key: item for key, item in block.items() if item is not None}
    return None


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
