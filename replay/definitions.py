"""Settling which service each call belongs to, and what its tool's definition is."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.errors import TraceError
from toolfarm.replay.files.records import END_OF_LIST, read_records
from toolfarm.replay.formats.reader import dig
from toolfarm.replay.formats.tools import as_tools, split_name
from toolfarm.replay.report import FileReport
from toolfarm.replay.schemas import OutputCheck, valid_definition
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.replay.unknown_tools import is_made_up

Tools: TypeAlias = dict[str, list[JsonObject]]
GivenTools: TypeAlias = "str | os.PathLike[str] | Mapping[str, Sequence[JsonObject]] | Sequence[JsonObject] | None"

DEFAULT_SERVICE = "tools"
"""For calls whose service nothing names."""

_SHAPE = 'It should hold {"SERVICE": [MCP Tool, ...]}, or a plain list of tools.'
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


def resolve_tools(traces: Sequence[Trace], given: GivenTools = None, notes: list[str] | None = None) -> Tools:
    """Valid MCP definitions by service: those given, else the last recorded, else ones inferred from the calls.

    `given` is a tools file or its content. Tools that are defined but never called are included. The traces are
    changed: every call gets a service, as do the keys of `tools` and `instructions`, and calls to tools that do not
    exist are taken out. What was mended or left out is added to `notes`.
    """
    declared, notes = read_tools(given), [] if notes is None else notes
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
    recorded = _newest(traces)
    for service, by_name in recorded.items():
        for name, tool in by_name.items():
            tools[service].setdefault(name, tool)
    made_up = []
    for service, by_tool in calls.items():
        is_listed = any("inputSchema" in tool for tool in recorded.get(service, {}).values())
        for name, made in by_tool.items():
            if name not in tools.get(service, ()) and is_made_up(made, others_defined=is_listed):
                made_up.append((service, name))
            else:
                tools[service].setdefault(name, {"name": name})
    if made_up:
        for trace in traces:
            trace.drop_calls(lambda call: (call.service, call.tool) in made_up)
        notes.append(f"Left out the calls to {_some(name for _, name in made_up)}: the recordings show no such tool.")
    return _completed(tools, calls, notes)


def _newest(traces: Sequence[Trace]) -> dict[str, dict[str, JsonObject]]:
    """The last definition of each tool. One without a schema, as a tracer logs it, only adds to the one before."""
    tools: dict[str, dict[str, JsonObject]] = defaultdict(dict)
    for trace in traces:
        for service, definitions in trace.tools.items():
            for tool in definitions:
                earlier = {} if "inputSchema" in tool else tools[service].get(tool["name"], {})
                tools[service][tool["name"]] = earlier | tool
    return tools


def _completed(
    tools: Mapping[str, Mapping[str, JsonObject]], calls: Mapping[str, Mapping[str, list[Call]]], notes: list[str]
) -> Tools:
    completed: Tools = {service: [] for service in tools}
    mended, unmet = [], {}
    for service, by_name in tools.items():
        for name, tool in by_name.items():
            valid = valid_definition(tool)
            if valid != {field: value for field, value in tool.items() if value is not None}:
                mended.append(name)
            if "inputSchema" not in valid:
                valid["inputSchema"] = infer_schema(calls[service][name])
            if "outputSchema" in valid and (problem := _unmet(valid["outputSchema"], calls[service][name])):
                del valid["outputSchema"]
                unmet[name] = problem
            completed[service].append(valid)
    if mended:
        notes.append(f"Mended the definition of {_some(mended)}, which MCP clients would reject as given.")
    if unmet:
        name, problem = next(iter(unmet.items()))
        notes.append(f"Left out the outputSchema of {_some(unmet)}, which clients would enforce. {name}: {problem}.")
    return completed


def _unmet(schema: JsonObject, calls: Sequence[Call]) -> str | None:
    """Why the recorded results cannot be served under this output schema, if they cannot."""
    check = OutputCheck(schema)
    results = [call.result for call in calls if not call.damaged] or [text_result("", is_error=True)]
    return next(filter(None, (check.problem(check.completed(result)) for result in results)), None)


def _some(names: Iterable[str]) -> str:
    listed = list(dict.fromkeys(names))
    return ", ".join(listed[:8]) + (f" and {len(listed) - 8:,} more" if len(listed) > 8 else "")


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
        for lookup in trace.lookups:
            lookup.service = renamed.get(lookup.service, lookup.service) or fallback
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
