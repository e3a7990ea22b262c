"""Settling which service each call belongs to, and what its tool's definition is."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.errors import TraceError
from toolfarm.replay.files.records import END_OF_LIST, read_records
from toolfarm.replay.formats.reader import dig
from toolfarm.replay.formats.tools import as_tools, split_name
from toolfarm.replay.report import FileReport
from toolfarm.replay.trace import Call, Trace

Tools: TypeAlias = dict[str, list[JsonObject]]
GivenTools: TypeAlias = "str | os.PathLike[str] | Mapping[str, Sequence[JsonObject]] | Sequence[JsonObject] | None"

DEFAULT_SERVICE = "tools"
"""For calls whose service nothing names."""

_SHAPE = 'It should hold {"SERVICE": [MCP Tool, ...]}, or a plain list of tools.'
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


def resolve_tools(traces: Sequence[Trace], given: GivenTools = None) -> Tools:
    """MCP definitions by service: those given, then those recorded, then ones inferred from the calls.

    `given` is a tools file or its content. Afterwards every call has a service, and so do the keys of each trace's
    `tools` and `instructions`. Tools that are defined but never called are included.
    """
    declared = read_tools(given)
    _name_services(traces, declared)
    calls: dict[str, dict[str, list[Call]]] = defaultdict(lambda: defaultdict(list))
    tools: dict[str, dict[str, JsonObject]] = defaultdict(dict)
    for trace in traces:
        for call in trace.calls:
            calls[call.service][call.tool].append(call)
    for service, definitions in declared.items():
        for tool in definitions:
            for owner in [service] if service else _owners(tool["name"], calls):
                tools[owner].setdefault(tool["name"], tool)
    for trace in traces:
        for service, definitions in trace.tools.items():
            for tool in definitions:
                tools[service].setdefault(tool["name"], tool)
    for service, by_tool in calls.items():
        for name in by_tool:
            tools[service].setdefault(name, {"name": name})
    return {
        service: [
            tool if "inputSchema" in tool else {**tool, "inputSchema": infer_schema(calls[service][name])}
            for name, tool in by_name.items()
        ]
        for service, by_name in tools.items()
    }


def _owners(tool: str, calls: Mapping[str, Mapping[str, list[Call]]]) -> list[str]:
    """The services that a definition from a plain list belongs to."""
    callers = [service for service, by_tool in calls.items() if tool in by_tool]
    return callers or (list(calls) if len(calls) == 1 else [DEFAULT_SERVICE])


def _name_services(traces: Sequence[Trace], declared: Tools) -> None:
    offered = {service: {tool["name"] for tool in tools} for service, tools in declared.items() if service}
    called: dict[str, set[str]] = defaultdict(set)
    for trace in traces:
        for call in trace.calls:
            called[call.service].add(call.tool)
    unnamed = called.pop("", set())

    # A tools file may know a recorded service by another name, and the user's name wins.
    renamed = {}
    for service in called.keys() - offered.keys():
        same = [name for name, tools in offered.items() if name not in called and called[service] <= tools]
        if len(same) == 1:
            renamed[service] = same[0]

    homes = {}
    for tool in unnamed:
        owners = [service for service, tools in offered.items() if tool in tools]
        owners = owners or [renamed.get(service, service) for service, tools in called.items() if tool in tools]
        if len(owners) == 1:
            homes[tool] = owners[0]
    fallback = next(iter(offered)) if len(offered) == 1 and not called else DEFAULT_SERVICE

    def home(service: str, tool: str) -> str:
        return renamed.get(service, service) or homes.get(tool, fallback)

    for trace in traces:
        for call in trace.calls:
            call.service = home(call.service, call.tool)
        regrouped: Tools = {}
        for service, definitions in trace.tools.items():
            for definition in definitions:
                regrouped.setdefault(home(service, definition["name"]), []).append(definition)
        trace.tools = regrouped
        # A prompt that names no service was in force for all that the episode used.
        prompt = trace.instructions.get("")
        trace.instructions = {
            **({call.service: prompt for call in trace.calls} if prompt else {}),
            **{renamed.get(service, service): text for service, text in trace.instructions.items() if service},
        }


def read_tools(given: GivenTools) -> Tools:
    """The definitions in a tools file or its content, by service. Those of a plain list are under ""."""
    if given is None:
        return {}
    if isinstance(given, (str, os.PathLike)):
        label, values = os.fspath(given), _read_values(os.fspath(given))
    else:
        label, values = "The tools given", [dict(given)] if isinstance(given, Mapping) else list(given)
    tools: Tools = {}
    for value in values:
        for service, entries in _by_service(value).items():
            if not isinstance(entries, (list, tuple)) or not all(as_tools([entry]) for entry in entries):
                where = f" under {service!r}" if service else ""
                raise TraceError(f"{label}: something{where} is not a tool definition with a name.", _SHAPE)
            for tool in as_tools(list(entries)):
                owner, name = (service, tool["name"]) if service else split_name(tool["name"])
                tools.setdefault(owner, []).append({**tool, "name": name})
    return tools


def _by_service(value: Json) -> JsonObject:
    if not isinstance(value, dict) or isinstance(value.get("name"), str) or as_tools([value]):
        return {"": [value]}
    # The answer to tools/list, with or without its JSON-RPC envelope.
    listing = value["result"] if "jsonrpc" in value and isinstance(value.get("result"), dict) else value
    if [key for key, item in listing.items() if isinstance(item, list)] == ["tools"]:
        return {"": listing["tools"]}
    return {service: dig(entries, "tools") or entries for service, entries in value.items()}


def _read_values(path: str) -> list[Json]:
    report, values, ended = FileReport(path), [], False
    for record in read_records(path, report):
        if record.broken:
            raise TraceError(f"{path}, line {record.line}: {record.broken}.", _SHAPE)
        if record is END_OF_LIST:
            ended = True
        else:
            values.append(record.value)
    if report.skipped or not (values or ended):
        raise TraceError(f"{path}: the file is empty or cut short.", _SHAPE)
    return values


def infer_schema(calls: Sequence[Call]) -> JsonObject:
    """An input schema that every call satisfies that the service did not refuse."""
    accepted = [call.arguments for call in calls if not call.result.get("isError")]
    if not accepted:
        # Refused calls show which arguments there are, but not which are needed.
        schema = _schema([call.arguments for call in calls] or [{}])
        schema.pop("required", None)
        return schema
    schema = _schema(accepted)
    for call in calls:
        for name in call.arguments:
            schema["properties"].setdefault(name, {})
    return schema


def _schema(values: list[Json], top: bool = True) -> JsonObject:
    types = {_TYPES.get(type(value), "null") for value in values}
    if "number" in types:
        types.discard("integer")
    if types <= {"null"}:
        return {}
    schema: JsonObject = {"type": types.pop() if len(types) == 1 else sorted(types)}
    if items := [item for value in values if isinstance(value, list) for item in value]:
        schema["items"] = _schema(items, top=False)
    elif any(isinstance(value, list) for value in values):
        schema["items"] = {}
    if records := [value for value in values if isinstance(value, dict)]:
        fields: dict[str, list[Json]] = defaultdict(list)
        for record in records:
            for name, value in record.items():
                fields[name].append(value)
        schema["properties"] = {name: _schema(seen, top=False) for name, seen in fields.items()}
        # A nested object seen once may as well be a free-form map.
        required = [name for name, seen in fields.items() if len(seen) == len(records)]
        if required and (top or len(records) > 1):
            schema["required"] = required
    return schema
