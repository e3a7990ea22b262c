"""Split each tool into operations: one, or for a dispatcher one for each thing that an argument selects."""

from __future__ import annotations

import dataclasses
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import words
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import ARGS, Node, get, lit
from toolfarm.replay.canonical import schema_defaults
from toolfarm.replay.trace import Call, result_text
from toolfarm.synth.learn.dataset import Dataset, Op
from toolfarm.synth.learn.parse.layouts import is_refusal
from toolfarm.synth.learn.priors import READS, identifier, verb

_ACTIONS = {"action", "operation", "op", "method", "command", "subcommand", "function", "tool", "verb"}
_ADDRESSES = {"url", "uri", "endpoint", "path", "route"}
_CARRIERS = {"argument", "arg", "param", "parameter", "input", "payload", "body", "data", "json", "kwarg"}
_METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}


def operations_of(service: str, tool: JsonObject, calls: list[Call]) -> list[Operation]:
    """The last is the tool itself, which takes the calls that select nothing else."""
    plain = Operation(tool["name"], service, tool["name"], defaults=schema_defaults(tool.get("inputSchema") or {}))
    selectors = _selectors(calls)
    if len(selectors) < 2:
        carrier = _json_argument(calls)
        return [dataclasses.replace(plain, carrier=carrier, carrier_is_text=bool(carrier))]
    carried = Counter(
        (name, type(value) is str)
        for call in calls
        for name, value in call.arguments.items()
        if _CARRIERS & {*words(name)[-1:]} and _is_object(value)
    )
    carrier, is_text = carried.most_common(1)[0][0] if carried else ("", False)
    defaults = {name: value for name, value in plain.defaults.items() if name != carrier and name not in selectors[0]}
    parts: JsonObject = {"carrier": carrier, "carrier_is_text": is_text, "defaults": defaults}
    return [
        *(Operation(_name(plain.tool, selector), service, plain.tool, selector, **parts) for selector in selectors),
        dataclasses.replace(plain),
    ]


def gates(dataset: Dataset, op: Op) -> Iterator[Node]:
    """For a dispatcher: the earlier calls that named the selected operation, as one that unlocks it would."""
    for name in dict.fromkeys(name for other in op.behind for name in other.operation.selector):
        values = {other.operation.selector[name].lower() for other in op.behind}
        held = Counter(owner for value in sorted(values) for owner in dataset.owners.get(value, ()))
        for (table, path), times in held.items():
            if 2 * times > len(values) and table in dataset.tables and dataset.tables[table].is_log:
                yield "call", "select", ("rows", "db", table), lit(path), get(ARGS, name)


def _name(tool: str, selector: JsonObject) -> str:
    return f"{tool}__{identifier(re.sub(r'[a-z]+://[^/]+', '', '_'.join(selector.values())))}"


def _is_object(value: Json) -> bool:
    try:
        return type(json.loads(value) if type(value) is str else value) is dict
    except (ValueError, RecursionError):
        return False


def _json_argument(calls: list[Call]) -> str:
    """An argument that holds a record's fields as JSON text. Rules get it as an object."""
    for name in dict.fromkeys(name for call in calls for name in call.arguments):
        sent = [call.arguments[name] for call in calls if name in call.arguments and not _is_refused(call)]
        is_json = bool(sent) and all(type(text) is str and _is_object(text) for text in sent)
        if is_json and {*words(name)[-1:]} & {*_CARRIERS, "field", "property", "attribute", "update"}:
            return name
    return ""


def _selectors(calls: list[Call]) -> list[JsonObject]:
    texts: dict[str, list[str]] = defaultdict(list)
    for call in calls:
        for name, value in call.arguments.items():
            if type(value) is str:
                texts[name].append(value)
    usual = {name: values for name, values in texts.items() if len(values) >= 0.9 * len(calls)}
    method = next((name for name, values in usual.items() if {*map(str.upper, values)} <= _METHODS), None)
    address = next((name for name in usual if _ADDRESSES & {*words(name)[-1:]}), None)
    if method and address:
        given = (call.arguments for call in calls if type(call.arguments.get(address)) is str)
        routes = dict.fromkeys((one[method], _route(one[address])) for one in given if type(one.get(method)) is str)
        return [{method: verb, address: route} for verb, route in routes]
    for name, values in usual.items():
        named = [word for word in words(name) if word != "name"][-1:]
        counts = Counter(value for value in values if re.fullmatch(r"[\w.\-/]{2,80}", value))
        if _ACTIONS & {*named} and counts.total() >= 0.9 * len(values) and _differ(calls, name):
            accepted = {str(call.arguments.get(name)) for call in calls if not _is_refused(call)}
            return [{name: value} for value in counts if value in accepted]
    return []


def _is_refused(call: Call) -> bool:
    return bool(call.result.get("isError")) or is_refusal(result_text(call.result))


def _differ(calls: list[Call], selector: str) -> bool:
    """Whether the selector's values take different arguments, or are verbs of which some read and some write."""
    taken: dict[str, set[str]] = defaultdict(set)
    for call in calls:
        names = taken[str(call.arguments.get(selector))]
        for name, value in call.arguments.items():
            names.update((json.loads(value) if type(value) is str else value) if _is_object(value) else [name])
    reads = {verb(value) in READS for value in taken if verb(value) == value.lower()}
    return len({frozenset(names) for names in taken.values()}) > 1 or len(reads) > 1


def _route(address: str) -> str:
    """An address with slots for the segments that are data."""
    address, _, query = address.partition("?")
    segments = address.split("/")
    for position, segment in enumerate(segments):
        is_host = position == 2 and segments[0].endswith(":")
        is_version = re.fullmatch(r"v?\d(\.\d)?[a-z]*\d?|v\d+\.\d", segment)
        is_numbered = segment.isdecimal() and position > 1 and segments[position - 1].endswith("s")
        if is_numbered or (re.search(r"[\d@!%{}]", segment) and not is_host and not is_version):
            segments[position] = f"{{id{position}}}"
    return "/".join(segments) + ("?{query}" if query else "")
