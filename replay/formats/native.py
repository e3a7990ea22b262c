"""toolfarm's own format: JSON Lines, one episode a line."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import asdict

from toolfarm.common.values import Json, JsonObject
from toolfarm.errors import TraceError
from toolfarm.replay.files.values import DECODER, before_stray_bytes, mended, too_deep
from toolfarm.replay.formats.conversation import BAD_ARGUMENTS, NO_NAME, NO_RESULT, as_arguments
from toolfarm.replay.formats.reader import Reader, dig, objects
from toolfarm.replay.formats.results import as_call_result
from toolfarm.replay.formats.tools import as_tools, split_name
from toolfarm.replay.trace import LOOKUP_METHODS, Call, Lookup, Trace

VERSION = 1

_OWN_LINE = re.compile(r'\{"id":"(?:[^"\\]|\\.)*+","toolfarm":')


def call_to_json(call: Call) -> JsonObject:
    record: JsonObject = {"service": call.service} if call.service else {}
    record |= {"tool": call.tool, "arguments": call.arguments, "result": call.result}
    if call.batch is not None:
        record["batch"] = call.batch
    return record | {flag: True for flag in ("damaged", "by_user") if getattr(call, flag)}


def trace_to_json(trace: Trace) -> JsonObject:
    """The calls come last, so that a recorder can add one by rewriting only the end of the line."""
    extras = {"tools": trace.tools, "instructions": trace.instructions, "user_messages": trace.user_messages}
    extras["stand_ins"] = sorted(trace.stand_ins)
    extras["lookups"] = list(map(asdict, trace.lookups))
    return {
        "id": trace.id,
        "toolfarm": VERSION,
        **{key: value for key, value in extras.items() if value},
        "calls": list(map(call_to_json, trace.calls)),
    }


def is_too_deep(entry: Call | Lookup) -> bool:
    return too_deep(entry.arguments if isinstance(entry, Call) else entry.params) or too_deep(entry.result)


def is_own_line(line: str) -> bool:
    return _OWN_LINE.match(line) is not None


def finished_part(line: str) -> JsonObject | None:
    """The episode in one of toolfarm's own lines that breaks off, as it does if a recorder is killed while writing."""
    if not is_own_line(line):
        return None
    # The cut may have come in the middle of a character.
    line = before_stray_bytes(line)
    record: JsonObject = {"calls": []}
    with contextlib.suppress(ValueError, RecursionError):
        at = 0
        while not line.startswith(',"calls":[', at):
            key, at = DECODER.raw_decode(line, at + 1)
            record[str(key)], at = DECODER.raw_decode(line, at + 1)
        at += len(',"calls":')
        while line[at : at + 1] in ("[", ","):
            call, at = DECODER.raw_decode(line, at + 1)
            record["calls"].append(call)
    return mended(record, line) if record["calls"] else None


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
        self.place.trusted = version is not None
        yield Trace(
            self.place.name(record.get("id")),
            [call for call in map(self._call, record["calls"]) if call],
            {name: tools for name, given in _by_service(record.get("tools")).items() if (tools := as_tools(given))},
            {name: text for name, text in _by_service(record.get("instructions")).items() if isinstance(text, str)},
            _strings(record.get("user_messages")),
            set(_strings(record.get("stand_ins"))),
            [lookup for lookup in map(self._lookup, objects(record.get("lookups"))) if lookup],
        )

    def salvage(self, text: str) -> Iterator[Trace] | None:
        record = finished_part(text)
        if record is None:
            return None
        self.place.skip("the end of an episode that was cut short; the calls before the cut were kept")
        return self.read(record)

    def _call(self, record: Json) -> Call | None:
        if not isinstance(record, dict) or not isinstance(record.get("tool"), str) or not record["tool"]:
            self.place.skip(NO_NAME)
        elif (arguments := as_arguments(record.get("arguments"))) is None:
            self.place.skip(BAD_ARGUMENTS)
        elif record.get("result") is None:
            self.place.skip(NO_RESULT)
        elif (result := as_call_result(record["result"])) is None:
            self.place.skip("a call whose result is not an MCP CallToolResult")
        else:
            service, tool = (
                (str(record["service"]), record["tool"]) if record.get("service") else split_name(record["tool"])
            )
            batch = record["batch"] if isinstance(record.get("batch"), int) else None
            damaged, by_user = record.get("damaged") is True, record.get("by_user") is True
            return Call(tool, arguments, result, service, batch, damaged, by_user)
        return None

    def _lookup(self, record: JsonObject) -> Lookup | None:
        method, params, result = str(record.get("method")), record.get("params") or {}, record.get("result")
        answer = dig(result, LOOKUP_METHODS.get(method, "")) is not None or dig(result, "error", "message")
        if not (method in LOOKUP_METHODS and isinstance(params, dict) and isinstance(result, dict) and answer):
            self.place.skip("a lookup that is not an MCP request for resources or prompts with its result")
            return None
        after = record["after"] if isinstance(record.get("after"), int) else 0
        return Lookup(method, params, result, str(record.get("service") or ""), after)


def _strings(value: Json) -> list[str]:
    return [text for text in value if isinstance(text, str)] if isinstance(value, list) else []


def _by_service(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {"": value}
