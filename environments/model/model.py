"""How an environment behaves: its record types and operations, and the one way in which a call is answered."""

from __future__ import annotations

import dataclasses
import json
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from toolfarm.common.values import ABSENT, Json, JsonObject
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.compiler import Returned
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.rules.printer import show_rules
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.store.state import Change, Row, State, TableSpec
from toolfarm.errors import FarmError
from toolfarm.replay.canonical import canonical, encoded
from toolfarm.replay.table import Recording
from toolfarm.replay.trace import text_result

SOURCE = "toolfarm/source"
_STORED = (
    "name",
    "service",
    "tool",
    "selector",
    "carrier",
    "carrier_is_text",
    "defaults",
    "layouts",
    "shows",
    "evidence",
)


@dataclass(slots=True)
class Answer:
    result: JsonObject
    """An MCP CallToolResult that says its source."""
    source: str
    operation: str
    refused: bool = False
    changes: list[Change] = field(default_factory=list)
    value: Json = None
    """What the result says, without its layout."""
    minted: list[Json] = field(default_factory=list)
    """The ids and times that were made up for this call."""
    nearest: list[JsonObject] = field(default_factory=list)


def attempt(operation: Operation, run: Run) -> Returned:
    """Run the rule on a fork of the state. Nothing lasts unless the caller commits `run.after`."""
    try:
        returned = operation.run(run)
    except Unanswerable as reason:
        return Returned("miss", 0, str(reason))
    if returned is None or returned.value is ABSENT:
        return Returned("miss", 0, "no rule covers these arguments")
    if type(returned.layout) is str:
        names = [layout.get("name") for layout in operation.layouts]
        if returned.layout not in names:
            return Returned("miss", 0, f"its rule asks for the layout {returned.layout!r}, which it does not have")
        return returned._replace(layout=names.index(returned.layout))
    if returned.kind != "miss" and returned.layout >= len(operation.layouts):
        return Returned("miss", 0, f"its rule asks for layout {returned.layout}, which was never recorded")
    return returned


def history(operation: Operation, state: State) -> int:
    layers = state.layers
    marks = [(table, layers[table].mark) for table in operation.depends if table in layers]
    return zlib.crc32(repr(marks).encode()) if marks else 0


def digest(returned: Returned) -> int:
    return zlib.crc32(encoded(returned.value))


class Model:
    def __init__(self, tables: dict[str, TableSpec], operations: dict[str, Operation]) -> None:
        self.tables = tables
        self.operations = operations
        self._by_tool: dict[tuple[str, str], list[Operation]] = {}
        for operation in sorted(operations.values(), key=lambda one: (not one.selector, str(one.selector).count("{"))):
            self._by_tool.setdefault((operation.service, operation.tool), []).append(operation)

    def operation_for(self, service: str, tool: str, arguments: JsonObject) -> Operation | None:
        for operation in self._by_tool.get((service, tool), ()):
            if not operation.selector or operation.is_selected(arguments):
                return operation
        return None

    def answer(self, state: State, service: str, tool: str, arguments: JsonObject) -> Answer:
        """Answer from a recording that still holds, else from the rule, else say that nothing can."""
        operation = self.operation_for(service, tool, arguments)
        if operation is None:
            return _miss(tool, "no such call was recorded", [])
        own = operation.unwrap(arguments)
        key = canonical(own, operation.defaults)
        run = Run(state, {"args": {**operation.defaults, **own}}, operation.name)
        returned = attempt(operation, run)
        source, recording = "guess" if run.doubt else "state", None
        if recordings := operation.replay.find(key):
            source, recording = _consult(recordings, history(operation, state), returned, source, run.unsure)
            if source == "replay" and state.ticks and operation.evidence.get("volatile"):
                source = "replay" if recording is not None and recording.history else "guess"
        if recording is not None and recording.result is not None:
            run = replayed(state, recording.changes)
            result, value, refused = dict(recording.result), recording.value, recording.refused
        elif returned.kind == "miss":
            return _miss(operation.name, returned.value, operation.replay.nearest(key))
        else:
            value, refused = returned.value, returned.kind == "refuse"
            result = dict(operation.encoders[returned.layout](value))
            if refused:
                run.roll_back()
        changes = [Change(table, at, state.get(table, at), run.after.get(table, at)) for table, at in run.written]
        state.commit(run.after, operation.name.encode() + key)
        result["_meta"] = {SOURCE: source}
        return Answer(
            result, source, operation.name, refused, list(filter(state.is_change, changes)), value, run.minted
        )

    def select(self, tools: Collection[tuple[str, str]]) -> Model:
        """The part that these tools need."""
        operations = {name: one for name, one in self.operations.items() if (one.service, one.tool) in tools}
        needed = {table for one in operations.values() for table in one.reads | one.writes}
        return Model({name: spec for name, spec in self.tables.items() if name in needed}, operations)

    def files(self) -> dict[str, str]:
        """The model as the text of its files."""
        operations = self.operations.values()
        described = {
            "tables": [dataclasses.asdict(spec) | {"unseen": sorted(spec.unseen)} for spec in self.tables.values()],
            "operations": [{name: getattr(one, name) for name in _STORED} for one in operations],
        }
        recordings = (
            {"operation": one.name, "arguments": key.decode(), "history": found.history, "predicted": found.predicted}
            | ({} if found.result is None else dataclasses.asdict(found))
            for one in operations
            for key, recorded in one.replay.recordings.items()
            for found in recorded
        )
        return {
            "model.json": json.dumps(described, indent=1) + "\n",
            "rules.txt": show_rules({one.name: one.rule for one in operations}),
            "replay.jsonl": "".join(json.dumps(recording) + "\n" for recording in recordings),
        }

    @classmethod
    def from_files(cls, files: Mapping[str, str]) -> Model:
        try:
            described = json.loads(files["model.json"])
            tables = {table["name"]: _table(table) for table in described["tables"]}
            operations = {one["name"]: Operation(**one) for one in described["operations"]}
            for rule in parse_rules(files["rules.txt"], "rules.txt", tables):
                operations[rule.operation].rule = rule.statements
            for line in filter(None, files["replay.jsonl"].split("\n")):
                recorded = json.loads(line)
                table, key = operations[recorded.pop("operation")].replay, recorded.pop("arguments").encode()
                table.add(key, Recording(**recorded))
        except (ValueError, KeyError, TypeError) as error:
            raise FarmError(f"An environment's files are damaged ({error!r}).", "Build the farm again.") from None
        return cls(tables, operations)


def _table(stored: JsonObject) -> TableSpec:
    typed: JsonObject = {name: tuple(stored[name]) for name in ("key", "marks")}
    typed["unseen"] = frozenset(stored["unseen"])
    return TableSpec(**stored | typed)


def _consult(
    recordings: list[Recording], now: int, returned: Returned, source: str, is_unsure: bool
) -> tuple[str, Recording | None]:
    """The recording of these arguments that bears on the call, and what the answer's source then is."""
    for recording in recordings:
        if recording.history == now and (recording.result is not None or returned.kind != "miss"):
            return "replay", recording
    if source == "state" and returned.kind != "miss":
        return source, None
    # Other records have changed since. If the rule sees no difference, the recording is still the best evidence.
    predicted = digest(returned)
    alike = [recording for recording in recordings if recording.predicted == predicted]
    if alike and all(recording.result is None for recording in alike):
        return "guess" if is_unsure else "replay", None
    return "guess", min(alike, key=lambda recording: recording.history != 0, default=None)


def replayed(state: State, changes: Iterable[tuple[str, str, Row | None]]) -> Run:
    run = Run(state, {})
    for table, key, row in changes:
        if row is None:
            run.writable(table, key).delete(table, key)
        else:
            run.writable(table, key).put(table, key, row)
    return run


def _miss(operation: str, reason: str, nearest: list[JsonObject]) -> Answer:
    text = f"toolfarm cannot answer this call to {operation}: {reason}. Nothing was changed."
    result = text_result(text, is_error=True) | {"_meta": {SOURCE: "miss"}}
    return Answer(result, "miss", operation, nearest=nearest)
