"""toolfarm's own format: JSON Lines, one episode a line."""

from __future__ import annotations

import json
from collections.abc import Iterator

import orjson

from toolfarm.errors import TraceError
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.conversation import BAD_ARGUMENTS, NO_NAME, NO_RESULT, as_arguments
from toolfarm.replay.formats.reader import Reader
from toolfarm.replay.formats.results import as_result, is_result
from toolfarm.replay.formats.tools import as_tools, split_name
from toolfarm.replay.trace import Call, Json, JsonObject, Trace

VERSION = 1


def call_to_json(call: Call) -> JsonObject:
    record: JsonObject = {"service": call.service} if call.service else {}
    record |= {"tool": call.tool, "arguments": call.arguments, "result": call.result}
    if call.batch is not None:
        record["batch"] = call.batch
    return record | {flag: True for flag in ("damaged", "by_user") if getattr(call, flag)}


def trace_to_json(trace: Trace) -> JsonObject:
    """The calls come last, so that a recorder can add one by rewriting only the end of the line."""
    extras = {"tools": trace.tools, "instructions": trace.instructions, "user_messages": trace.user_messages}
    return {
        "id": trace.id,
        "toolfarm": VERSION,
        **{key: value for key, value in extras.items() if value},
        "calls": list(map(call_to_json, trace.calls)),
    }


def dump(value: Json) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        # orjson stops at 64-bit integers.
        return json.dumps(value, separators=(",", ":")).encode()


class Native(Reader):
    name = "toolfarm traces"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return isinstance(record.get("calls"), list) or isinstance(record.get("toolfarm"), int)

    def read(self, record: JsonObject) -> Iterator[Trace]:
        version = record.get("toolfarm")
        if isinstance(version, int) and version > VERSION:
            raise TraceError(
                f"{self.place.report.path}, line {self.place.line}: these traces are in format {version}, "
                f"and this toolfarm reads up to {VERSION}.",
                "Upgrade toolfarm.",
            )
        said = record.get("user_messages")
        yield Trace(
            self.place.name(record.get("id")),
            [call for call in map(self._call, record["calls"]) if call],
            {name: tools for name, given in _by_service(record.get("tools")).items() if (tools := as_tools(given))},
            {name: text for name, text in _by_service(record.get("instructions")).items() if isinstance(text, str)},
            [text for text in said if isinstance(text, str)] if isinstance(said, list) else [],
        )

    def _call(self, record: Json) -> Call | None:
        if not isinstance(record, dict) or not isinstance(record.get("tool"), str) or not record["tool"]:
            self.place.skip(NO_NAME)
        elif (arguments := as_arguments(record.get("arguments"))) is None:
            self.place.skip(BAD_ARGUMENTS)
        elif record.get("result") is None:
            self.place.skip(NO_RESULT)
        elif (result := _result(record["result"])) is None:
            self.place.skip("a call whose result is not an MCP CallToolResult")
        else:
            service, tool = (
                (str(record["service"]), record["tool"]) if record.get("service") else split_name(record["tool"])
            )
            batch = record["batch"] if isinstance(record.get("batch"), int) else None
            damaged, by_user = record.get("damaged") is True, record.get("by_user") is True
            return Call(tool, arguments, result, service, batch, damaged, by_user)
        return None


def _by_service(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {"": value}


def _result(given: Json) -> JsonObject | None:
    result = unpacked(given)
    if not isinstance(result, dict) or not result.keys() & {"content", "structuredContent", "isError"}:
        return as_result(given)
    if not is_result(result):
        result = {key: value for key, value in result.items() if value is not None}
        content = result.get("content", [])
        result["content"] = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if str(result.get("isError")).lower() in ("true", "false", "1", "0"):
            result["isError"] = str(result["isError"]).lower() in ("true", "1")
    return result if is_result(result) else None
