"""How an environment behaves: its record types and operations, and the one way in which a call is answered."""

from __future__ import annotations

import dataclasses
import json
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from toolfarm.common.values import ABSENT, Json, JsonObject
from toolfarm.environments.model import doubt
from toolfarm.environments.model.branches import ending_of
from toolfarm.environments.model.facts import Situation
from toolfarm.environments.model.labels import AFTER, THIN, Label, label_of
from toolfarm.environments.model.limits import Limits
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.model.watching import Reads, Watched
from toolfarm.environments.rules.compiler import Returned
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.rules.printer import show_rules
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.store.state import Change, Key, Row, Specs, State, TableSpec
from toolfarm.errors import FarmError
from toolfarm.replay.canonical import canonical, encoded
from toolfarm.replay.table import Recording
from toolfarm.replay.trace import text_result

SOURCE = "toolfarm/source"
STEP = "_step"
"""The key of a table that logs calls."""
_MAX_SKIPPED = 64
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
    reason: str = ""
    """Why it is a guess or a miss."""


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
    marks += doubt.marks(state, operation.name, operation.depends)
    return zlib.crc32(repr(marks).encode()) if marks else 0


def digest(returned: Returned) -> int:
    return zlib.crc32(encoded(returned.value))


class Model:
    def __init__(self, tables: dict[str, TableSpec], operations: dict[str, Operation]) -> None:
        self.tables = Specs(tables)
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
        own, limits = operation.unwrap(arguments), operation.limits
        key = canonical(own, operation.defaults)
        run, returned, at = _run_rule(operation, state, {**operation.defaults, **own})
        recordings = operation.replay.find(key)
        recording, label = _label(operation, recordings, run, returned, at)
        understood = label.understood
        if recording is not None and recording.result is not None:
            run = replayed(state, recording.changes if limits is None else restepped(state, recording.changes))
            result, value, refused = dict(recording.result), recording.value, recording.refused
            at.changes, understood = changes_of(run), understood and recording.explained
        elif loan := self._borrowed(operation, label, at):
            # The service gives that refusal, or does what the rule does.
            label.rival = run if returned.kind == "answer" else None
            run, at.changes, understood = Run(state, {}), [], understood and label.rival is not None
            result, value, refused = *loan, True
        elif label.source == "miss":
            at.changes = []
            leave_doubt(operation, state, key, at, label, understood=False, refused=False)
            return _miss(operation.name, label.reason, operation.replay.nearest(key))
        else:
            value, refused = returned.value, returned.kind == "refuse"
            result = dict(operation.encoders[returned.layout](value))
            # A refusal that merely has few recordings may be worded otherwise, but it seldom hides a write.
            may_hide = refused and label.source == "guess" and not label.rival and label.reason != THIN
            understood = understood and not may_hide
        changes = list(filter(state.is_change, at.changes))
        state.commit(run.after, operation.name.encode() + key)
        leave_doubt(operation, state, key, at, label, understood=understood, refused=refused)
        result["_meta"] = {SOURCE: label.source}
        return Answer(result, label.source, operation.name, refused, changes, value, run.minted, reason=label.reason)

    def _borrowed(self, operation: Operation, label: Label, at: Situation) -> tuple[JsonObject, Json] | None:
        """The result and value with which a sibling would refuse a call in a state that this operation never met."""
        loans = operation.limits.loans if operation.limits and label.is_new_state else []
        for name in dict.fromkeys(loan.operation for loan in loans if loan.operation in self.operations):
            lender = self.operations[name]
            run = Run(at.state, {"args": {**lender.defaults, **at.args}}, name)
            returned = attempt(lender, run)
            if returned.kind == "refuse" and (name, ending_of(run)) in loans:
                label.source = "guess"
                return dict(lender.encoders[returned.layout](returned.value)), returned.value
        return None

    def select(self, tools: Collection[tuple[str, str]]) -> Model:
        """The part that these tools need."""
        operations = {name: one for name, one in self.operations.items() if (one.service, one.tool) in tools}
        needed = {table for one in operations.values() for table in one.tables}
        return Model({name: spec for name, spec in self.tables.items() if name in needed}, operations)

    def files(self) -> dict[str, str]:
        """The model as the text of its files."""
        operations = self.operations.values()
        described = {
            "tables": [dataclasses.asdict(spec) | {"unseen": sorted(spec.unseen)} for spec in self.tables.values()],
            "operations": [
                {name: getattr(one, name) for name in _STORED}
                | ({"limits": dataclasses.asdict(one.limits)} if one.limits else {})
                for one in operations
            ],
        }
        recordings = (
            {"operation": one.name, "arguments": key.decode(), "history": found.history, "predicted": found.predicted}
            | ({} if found.result is None and not found.disputed else _fields(found))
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
            operations = {one["name"]: _operation(one) for one in described["operations"]}
            for rule in parse_rules(files["rules.txt"], "rules.txt", tables):
                operations[rule.operation].rule = rule.statements
            for line in filter(None, files["replay.jsonl"].split("\n")):
                recorded = json.loads(line)
                table, key = operations[recorded.pop("operation")].replay, recorded.pop("arguments").encode()
                table.add(key, Recording(**recorded))
        except (ValueError, KeyError, TypeError) as error:
            raise FarmError(f"An environment's files are damaged ({error!r}).", "Build the farm again.") from None
        return cls(tables, operations)


def _fields(recording: Recording) -> JsonObject:
    """Unlike `dataclasses.asdict`, it copies no result."""
    return {one.name: getattr(recording, one.name) for one in dataclasses.fields(recording)}


def _table(stored: JsonObject) -> TableSpec:
    typed: JsonObject = {name: tuple(stored[name]) for name in ("key", "marks")}
    typed["unseen"] = frozenset(stored["unseen"])
    return TableSpec(**stored | typed)


def _operation(stored: JsonObject) -> Operation:
    typed: JsonObject = {"limits": Limits.from_json(stored["limits"])} if "limits" in stored else {}
    return Operation(**stored | typed)


def changes_of(run: Run) -> list[Change]:
    return [Change(*at, State.get(run.db, *at), State.get(run.after, *at)) for at in run.written]


def _run_rule(operation: Operation, state: State, args: JsonObject) -> tuple[Run, Returned, Situation]:
    """A key that the rule counts out may have been taken by a replayed write. The count then moves past it."""
    limits, reads, start = operation.limits, Reads(), state.fork()
    is_watched = limits is not None and (limits.needs_reads or doubt.TABLE in state.layers)
    counted = start
    for _ in range(_MAX_SKIPPED):
        run = Run(Watched(counted, reads) if is_watched else counted, {"args": args}, operation.name)
        returned = attempt(operation, run)
        if returned.kind == "refuse":
            run.roll_back()
        at = Situation(args, start, reads, returned.value, changes_of(run) if run.written else ())
        taken = _taken(limits, at.changes) if at.changes and returned.kind != "miss" else None
        if taken is None:
            if run.after is run.db:
                run.after = state
            return run, returned, at
        counted, layer = counted.fork(), counted.layer(taken)
        counted.layers = {**counted.layers, taken: dataclasses.replace(layer, added=layer.added + 1)}
    return run, Returned("miss", 0, f"the key that it makes for a new record of {taken} is taken"), at


def _taken(limits: Limits | None, changes: Iterable[Change]) -> str | None:
    """A table in which a record that was meant to be new would replace another."""
    only_adds = limits.only_adds if limits else ()
    return next((change.table for change in changes if change.before is not None and change.table in only_adds), None)


def _label(
    operation: Operation, recordings: list[Recording], run: Run, returned: Returned, at: Situation
) -> tuple[Recording | None, Label]:
    """The recording of these arguments that bears on the call, and how far the answer can be believed."""
    state, limits = at.state, operation.limits
    if not recordings:
        return None, _in_both_worlds(label_of(operation, run, returned, at), operation, returned, at)
    if limits is not None and limits.only_adds:
        recordings = [one for one in recordings if not _taken(limits, _overwritten(state, one))]
    is_disputed = any(one.disputed for one in recordings) or (limits is not None and limits.varies)
    now = history(operation, state)
    recording = next((one for one in recordings if one.history == now), None)
    if recording is not None and (recording.result is not None or returned.kind != "miss"):
        label = Label("replay")
    else:
        recording, label = None, label_of(operation, run, returned, at)
        if label.wants_a_recording:
            label = _settled(label, recordings, digest(returned), is_finished=limits is not None and not run.doubt)
        label = _in_both_worlds(label, operation, returned, at)
    if label.source in ("guess", "miss") and not label.is_harmful:
        # Other records have changed since. If the rule sees no difference, the recording is still the best evidence.
        predicted = digest(returned)
        alike = [one for one in recordings if one.predicted == predicted]
        is_needed = any(one.result is not None and (limits is None or not one.explained) for one in alike)
        if is_needed:
            recording, label.source = min(alike, key=lambda one: one.history != 0), "guess"
    if is_disputed and label.source in ("replay", "state"):
        label = Label("guess", "the recordings answer such calls in conflicting ways")
    has_written = state.layers if limits else state.ticks
    is_stale = has_written and operation.evidence.get("volatile") and not (recording is not None and recording.history)
    if is_stale and label.source == "replay":
        label = Label("guess", "its answers follow writes in a way that its rule does not explain")
    return recording, label


def _settled(label: Label, recordings: list[Recording], predicted: int, *, is_finished: bool) -> Label:
    """Where the rule has answered this very call rightly, none of the records that were never seen bears on it."""
    alike = [one for one in recordings if one.predicted == predicted]
    if alike and all(one.result is None for one in alike):
        return Label("replay")
    is_right = all(one.result is None or (one.explained and not one.refused) for one in recordings)
    return Label("state") if is_finished and recordings and is_right else label


def _in_both_worlds(label: Label, operation: Operation, returned: Returned, at: Situation) -> Label:
    """An earlier change that may never have been made matters only if this call would go otherwise without it."""
    is_open = doubt.TABLE in at.state.layers and label.source in ("state", "replay")
    if not is_open or (undone := doubt.undone(at.state, at.reads)) is None:
        return label
    rival, otherwise, there = _run_rule(operation, undone[1], at.args)
    if otherwise == returned and _edits(there.changes) == _edits(at.changes):
        return label
    return Label("guess", AFTER.format(undone[0]), rival=None if otherwise.kind == "miss" else rival)


def _edits(changes: Iterable[Change]) -> list[tuple[str, Key, Row | None]]:
    return [(table, key, after and doubt.edits(before, after)) for table, key, before, after in changes]


def _overwritten(state: State, recording: Recording) -> list[Change]:
    return [Change(table, key, state.get(table, key), row) for table, key, row in restepped(state, recording.changes)]


def restepped(state: State, changes: Iterable[tuple[str, Key, Row | None]]) -> list[tuple[str, Key, Row | None]]:
    """Recorded changes for this episode: a log's entry takes the present step as its key, as the rule would give it."""
    step, specs = state.ticks + 1, state.base.specs
    return [
        (table, str(step), row | {STEP: step}) if row is not None and specs[table].key == (STEP,) else (table, key, row)
        for table, key, row in changes
    ]


def leave_doubt(
    operation: Operation, state: State, key: bytes, at: Situation, label: Label, *, understood: bool, refused: bool
) -> None:
    if operation.limits is not None and operation.limits.may_change:
        is_guess = label.source in ("guess", "miss")
        reached = doubt.reach(
            operation.limits, at, guessed=is_guess, understood=understood, refused=refused, rival=label.rival
        )
        # A guess leaves a history that no recording has.
        doubt.spread(state, operation.name, b"?" * is_guess + operation.name.encode() + key, reached)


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
    return Answer(result, "miss", operation, nearest=nearest, reason=reason)
