"""Keeping the rules that new recordings bear out, and learning again only the services that they contradict."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import networkx as nx

from toolfarm.common.words import free_name
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.replay.definitions import Tools
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace
from toolfarm.synth.build import Inputs, Progress, full_learner, overrides_digest
from toolfarm.synth.diff import tools_of
from toolfarm.synth.learn import Learned
from toolfarm.synth.learn.hypothesis import Hypothesis, combine
from toolfarm.synth.learn.judge import Judge, Played
from toolfarm.synth.learn.loop import Decisions
from toolfarm.synth.learn.refitting import refit
from toolfarm.synth.learn.trust import finish
from toolfarm.synth.prepare.continuity import Worlds
from toolfarm.synth.prepare.training import Place, TrainingTraces
from toolfarm.synth.records.new_rows import add_new_rows
from toolfarm.synth.source.merging import with_edits
from toolfarm.synth.source.stated import Edits
from toolfarm.synth.sql.merging import learn_all

GROWTH = 1.5
"""A service with imperfect rules is learned afresh once it has this many times the calls that they came from."""
_CARRIED = ("edited", "override")


@dataclass
class Relearning:
    calls: int = 0
    right: int = 0
    """Of the new calls, how many the old rules and records answered as recorded."""
    records: int = 0
    """How many were added to tables that were kept."""
    relearned: dict[str, str] = field(default_factory=dict)
    """The services that were learned again, each with the reason."""
    kept: list[str] = field(default_factory=list)
    unmended: list[str] = field(default_factory=list)
    """Contradicted rules that stay as they were, since fitting them again did no better."""


class Relearner:
    """A learner for `make_farm`. It leaves an account of its work in `done`."""

    def __init__(self, farm: Farm, inputs: Inputs, old: int, reason: str, advance: Progress) -> None:
        """The first `old` traces are the farm's own. With a `reason`, everything is learned again."""
        self._farm, self._inputs, self._old, self._reason, self._advance = farm, inputs, old, reason, advance
        self._report = farm.report()
        self._everything = full_learner(farm.path, inputs.export, advance)
        self._decisions = {name: Decisions(**own) for name, own in self._report.get("decisions", {}).items()}
        self._edits = Edits.read(farm.path)
        self.done = Relearning()

    def __call__(self, training: TrainingTraces, definitions: Tools, worlds: Worlds) -> Learned:
        if self._reason:
            self.done.relearned = dict.fromkeys(definitions, self._reason)
            return self._everything(training, definitions, worlds)
        self._advance("Trying the rules on the new recordings", 0, 0)
        model, rows = _first_world(self._farm)
        afresh = dict(self._outgrown(model)) | dict(self._changed(definitions, worlds))
        failing = self._contradicted(model, rows, training, afresh.keys())
        reasons = _with_dependants(model, {service: why for service, _, why in reversed(failing)} | afresh)
        if reasons and overrides_digest(self._farm.path):
            reasons = afresh = dict.fromkeys(definitions, "overrides.txt is read with all the services") | reasons
        self.done.relearned, self.done.kept = reasons, [service for service in definitions if service not in reasons]

        # Where only rules are contradicted, the decisions behind them still stand.
        afresh = _with_dependants(model, afresh | dict.fromkeys(reasons.keys() - self._decisions.keys(), ""))
        settled = [service for service in reasons if service not in afresh]
        known, names = _part(model, rows, self.done.kept), {name for _, name, _ in failing}
        if settled and (fitted := self._refit(_part(model, rows, settled), names, training.traces, definitions)):
            known = combine([known, fitted])
        else:
            afresh = reasons
        if afresh.keys() >= definitions.keys():
            self.done.records = 0
            return self._everything(training, definitions, worlds)
        self._inputs.learned_from = {name: count for name, count in self._counts.items() if name not in afresh}
        return self._completed(known, model, afresh.keys(), training.traces, definitions)

    @property
    def _counts(self) -> dict[str, int]:
        return dict(self._report["learned_from"])

    def _changed(self, definitions: Tools, worlds: Worlds) -> Iterator[tuple[str, str]]:
        served = tools_of(self._farm)
        for service, tools in definitions.items():
            for tool in tools:
                if (service, tool["name"]) not in served:
                    yield service, f"{tool['name']} is new"
                elif _defaults(tool) != _defaults(served[service, tool["name"]]):
                    yield service, f"the defaults of {tool['name']} have changed"
            if service in worlds.assumed and worlds.assumed[service] != self._report["continuity"].get(service):
                yield service, f"its episodes now look {worlds.assumed[service]}"

    def _outgrown(self, model: Model) -> Iterator[tuple[str, str]]:
        now = Counter(call.service for trace in self._inputs.traces for call in trace.calls)
        for operation in model.operations.values():
            count, evidence = self._counts.get(operation.service, 0), operation.evidence
            if now[operation.service] > GROWTH * count and evidence.get("agrees") != evidence.get("calls"):
                yield operation.service, f"its rules are imperfect, and came from only {count} calls"

    def _contradicted(
        self, model: Model, rows: dict[str, dict[Key, Row]], training: TrainingTraces, others: Collection[str]
    ) -> list[tuple[str, str, str]]:
        """The service, the operation and the reason, unless only the `others` have wrong calls.

        Records that were not seen before contradict no rule, so they are added to `rows` first.
        """
        traces = training.traces
        new = {
            (number, position)
            for number, places in enumerate(training.places)
            for position, (episode, _) in enumerate(places)
            if episode >= self._old
        }
        if not new:
            return []
        judge, touched = Judge(traces), sorted({number for number, _ in new})
        calls = [call for call in judge.play(model, rows, touched).calls if call[:2] in new]
        self.done.calls, self.done.right = len(calls), sum(call.right for call in calls)

        def service(call: Played) -> str:
            return traces[call.episode].calls[call.position].service

        if all(call.right or service(call) in others for call in calls):
            return []
        before = judge.play(model, rows).calls
        self.done.records = add_new_rows(model, rows, traces, new)
        surprises = _surprises(before, judge.play(model, rows).calls, new)
        return [(service(call), call.operation, reason) for call, reason in surprises]

    def _refit(self, old: Hypothesis, failing: set[str], traces: Sequence[Trace], tools: Tools) -> Hypothesis | None:
        decisions = {one.service: self._decisions[one.service] for one in old.model.operations.values()}
        stated = [spec for spec in self._stated if spec.name in old.model.tables]
        if not (found := refit(old, decisions, failing, traces, tools, stated, self._advance)):
            return None
        self.done.unmended = sorted(failing & old.model.operations.keys() - found[1])
        return found[0]

    @property
    def _stated(self) -> list[TableSpec]:
        return self._edits.stated_tables() if self._edits else []

    def _completed(
        self, known: Hypothesis, earlier: Model, afresh: Collection[str], traces: Sequence[Trace], definitions: Tools
    ) -> Learned:
        """With the services that are learned `afresh`, and with new replay tables and labels."""
        notes, decisions = [], {name: own for name, own in self._decisions.items() if name not in afresh}
        if again := {service: own for service, own in definitions.items() if service in afresh}:
            parts = [
                dataclasses.replace(it, calls=[call for call in it.calls if call.service in again]) for it in traces
            ]
            stated = [spec for spec in self._stated if spec.name not in known.model.tables]
            part = learn_all([it for it in parts if it.calls], again, stated=stated, progress=self._advance)
            known = combine([known, Hypothesis(_named_as_before(part.model, earlier), part.rows)])
            notes, decisions = part.notes, decisions | part.decisions
        self._advance("Checking the rules", 0, 0)
        model = known.model
        evidence = {name: operation.evidence for name, operation in model.operations.items()}
        learned = Learned(model, known.rows, notes, finish(model, known.rows, traces, definitions), decisions)
        for name, operation in model.operations.items():
            operation.evidence |= {part: evidence[name][part] for part in _CARRIED if part in evidence[name]}
        if self._edits and self.done.relearned:
            return with_edits(learned, self._edits, traces, definitions)
        return learned


def _part(model: Model, rows: dict[str, dict[Key, Row]], services: Collection[str]) -> Hypothesis:
    own = model.select({(one.service, one.tool) for one in model.operations.values() if one.service in services})
    return Hypothesis(own, {table: rows[table] for table in own.tables})


def _first_world(farm: Farm) -> tuple[Model, dict[str, dict[Key, Row]]]:
    """A copy of the farm's model, and the records that its recordings start from."""
    environments = Farm.open(farm.path).environments.values()
    tables = {name: spec for one in environments for name, spec in one.model.tables.items()}
    operations = {name: operation for one in environments for name, operation in one.model.operations.items()}
    rows = {name: dict(one.first_rows(name)) for one in environments for name in one.model.tables}
    return Model(tables, operations), rows


def _named_as_before(model: Model, earlier: Model) -> Model:
    """Among all services, an operation may have needed a longer name than it gets alone."""
    names = {repr((one.service, one.tool, one.selector)): name for name, one in earlier.operations.items()}
    operations: dict[str, Operation] = {}
    for one in model.operations.values():
        name = names.get(repr((one.service, one.tool, one.selector)))
        name = name or free_name(one.name, {*earlier.operations, *operations})
        operations[name] = dataclasses.replace(one, name=name)
    return Model(model.tables, operations)


def _defaults(tool: dict[str, object]) -> dict[str, object]:
    schema = tool.get("inputSchema")
    properties = schema.get("properties", {}) if isinstance(schema, dict) else {}
    return {name: part["default"] for name, part in properties.items() if type(part) is dict and "default" in part}


def _surprises(before: Sequence[Played], after: Sequence[Played], new: set[Place]) -> Iterator[tuple[Played, str]]:
    """The operations whose errors exceed what their old share explains by two standard deviations."""
    old = Counter((call.operation, call.right) for call in before if call[:2] not in new)
    fresh = Counter(call.operation for call in after if call[:2] in new)
    wrong = Counter(call.operation for call in after if not call.right)
    for call in {call.operation: call for call in after if not call.right}.values():
        name = call.operation
        total, errors = old[name, True] + old[name, False], wrong[name] - old[name, False]
        share = old[name, False] / total if total else 0
        if errors > fresh[name] * share + 2 * math.sqrt(fresh[name] * share * (1 - share)):
            yield call, f"the rule of {name} gets {counted(errors, 'more call')} wrong"


def _with_dependants(model: Model, reasons: dict[str, str]) -> dict[str, str]:
    """Services that share a table are learned together."""
    sets: nx.utils.UnionFind[object] = nx.utils.UnionFind()
    for operation in model.operations.values():
        tables = operation.reads | operation.writes
        sets.union(operation.service, *((table,) for table in tables if not model.tables[table].incidental))
    services = dict.fromkeys(operation.service for operation in model.operations.values())
    shared = {
        one: f"it shares a table with {other}" for one in services for other in reasons if sets[one] == sets[other]
    }
    return shared | reasons
