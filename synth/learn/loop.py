"""Learning: passes propose hypotheses, and `_Best.consider` alone accepts them, by the judge's score."""

from __future__ import annotations

import dataclasses
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import networkx as nx

from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.rules.printer import show_rules
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.budget import VALUES_PER_UNIT, Budget, resource_work, search_work
from toolfarm.synth.learn.dataset import Dataset, Op
from toolfarm.synth.learn.effects.rounds import Progress
from toolfarm.synth.learn.hypothesis import Hypothesis, combine
from toolfarm.synth.learn.judge import Judge, description_length
from toolfarm.synth.learn.judge.verdict import WRONG_CALL
from toolfarm.synth.learn.resources.learner import learn_resources
from toolfarm.synth.learn.schema.infer import read_dataset
from toolfarm.synth.learn.searching import search_rules
from toolfarm.synth.learn.trust import Reading, Step, finish

_LEAST_SEARCH = 12
"""The work that a search may always have, however few the calls."""
_CALLS_PER_WORK = 40
"""A search that costs more than this allows has too few examples for the fields that it would look at."""
_POOR = 0.2
"""With more than this share of calls wrong, a search is worth trying however few the examples."""
_NEGLIGIBLE = 0.01
"""So few wrong calls are not the work of a wrong decision about structure."""
_MORE_WRONG = 1.2
"""A proposal that multiplies the wrong calls by more than this is refused, whatever its score."""
_REVISITING = 0.15
"""The share of the budget that may go to taking close decisions the other way."""


@dataclass
class Learned:
    model: Model
    rows: dict[str, dict[Key, Row]]
    """The records that every episode starts with."""
    notes: list[str]
    steps: list[list[Step]]
    """For each call of each trace, what it did."""


class _Best:
    """The best hypothesis so far about one service, or about several that share tables."""

    def __init__(self, ops: list[Op], traces: Sequence[Trace]) -> None:
        services = {op.operation.service for op in ops}
        self.ops, self.names = ops, [op.name for op in ops]
        self.positions = [[at for at, call in enumerate(one.calls) if call.service in services] for one in traces]
        self.judge = Judge([Trace(one.id, [one.calls[at] for at in own]) for one, own in zip(traces, self.positions)])
        self.hypothesis = Hypothesis(Model({}, {op.name: dataclasses.replace(op.operation) for op in ops}), {})
        self.errors: Counter[str] | None = None
        self.wrong: Counter[str] = Counter()
        self.wrong_fields: Counter[str] = Counter()
        """For the last proposal: how many calls were wrong first in each field."""

    @classmethod
    def joined(cls, parts: list[_Best], traces: Sequence[Trace]) -> _Best:
        if len(parts) == 1:
            return parts[0]
        whole = cls([op for part in parts for op in part.ops], traces)
        whole.consider(combine(part.hypothesis for part in parts))
        return whole

    def consider(self, proposal: Hypothesis, is_required: bool = False, must_mend: bool = False) -> bool:
        """Accept the proposal for each group of operations where it lowers errors plus description length.

        With `must_mend`, being shorter is not enough: a few stored values can be, and tell nothing of new records.
        """
        errors, wrong, self.wrong_fields = Counter[str](), Counter[str](), Counter()
        for call in self.judge.play(proposal.model, proposal.rows).calls:
            is_memorised = (call.episode, self.positions[call.episode][call.position]) in proposal.memorised
            errors[call.operation] += call.cost or 2 * WRONG_CALL * is_memorised
            wrong[call.operation] += not call.right or is_memorised
            self.wrong_fields.update(re.findall(r"\w+", call.difference.path)[-1:] if call.difference else ())
        taken: set[str] = set()
        for group in self._groups(proposal):
            if is_required or self.errors is None:
                taken |= group
                continue
            is_shorter = _score(proposal, errors, group) < _score(self.hypothesis, self.errors, group)
            mends = sum(errors[name] - self.errors[name] for name in group) < 0
            # A wrong listing of wide records costs much, but an agent is stuck at a small error as well.
            breaks = sum(wrong[name] for name in group) > _MORE_WRONG * sum(self.wrong[name] for name in group) + 1
            if is_shorter and not breaks and (mends or not must_mend):
                taken |= group
        if taken:
            kept = [name for name in self.names if name not in taken]
            self.hypothesis = combine([proposal.part(taken), self.hypothesis.part(kept)]) if kept else proposal
            self.errors = Counter(
                {name: (errors if name in taken else self.errors or errors)[name] for name in self.names}
            )
            self.wrong = Counter({name: (wrong if name in taken else self.wrong)[name] for name in self.names})
        return bool(taken)

    def _groups(self, proposal: Hypothesis) -> list[set[str]]:
        """Operations that share a table in either hypothesis stand or fall together."""
        graph: nx.Graph[object] = nx.Graph()
        graph.add_nodes_from(self.names)
        for side, hypothesis in enumerate((proposal, self.hypothesis)):
            graph.add_edges_from((name, (side, table)) for name in self.names for table in hypothesis.tables_of(name))
        groups = [{name for name in found if isinstance(name, str)} for found in nx.connected_components(graph)]
        return [group for group in groups if group <= proposal.model.operations.keys()]

    @property
    def is_dense(self) -> bool:
        """Whether there are enough calls for each field that the search would look at."""
        return search_work(self.ops) < _LEAST_SEARCH + sum(len(op.events) for op in self.ops) / _CALLS_PER_WORK

    @property
    def wrong_share(self) -> float:
        return self.wrong.total() / max(1, sum(len(op.events) for op in self.ops)) if self.errors is not None else 1


def _score(hypothesis: Hypothesis, errors: Counter[str], group: Collection[str]) -> int:
    part = hypothesis.part(group)
    return sum(errors[name] for name in group) + description_length(part.model, part.rows)


def learn(
    traces: Sequence[Trace],
    tools: Tools,
    *,
    overrides: tuple[str, str] | None = None,
    stated: Sequence[TableSpec] = (),
    progress: Progress | None = None,
) -> Learned:
    """`overrides` is the name and the text of a file of rules. `stated` tables must have those names and keys."""
    advance, budget = progress or (lambda *_: None), Budget()
    advance("Reading results", 0, 0)
    dataset = read_dataset(traces, tools)
    readings = {(one.trace, one.position): Reading(one.value, one.outcome.refused) for one in dataset.events()}
    lines: dict[str, int] = {}
    if overrides:
        # Overrides are written against the search's tables.
        hypothesis, lines = search_rules(dataset, stated, overrides, advance)
        notes = hypothesis.notes
    else:
        by_service = defaultdict(list)
        for op in dataset.ops:
            by_service[op.operation.service].append(op)
        services = [_Best(ops, traces) for ops in by_service.values()]
        for done, best in enumerate(services):
            advance("Learning resources", done, len(services))
            _propose_resources(best, dataset, stated, budget)
        notes = _propose_searched(services, traces, tools, stated, budget, advance)
        hypothesis = combine(best.hypothesis for best in services)

    advance("Checking the rules", 0, 0)
    model = Model(hypothesis.model.tables, {op.name: hypothesis.model.operations[op.name] for op in dataset.ops})
    steps = finish(model, hypothesis.rows, traces, tools, readings)
    for name, line in lines.items():
        evidence = model.operations[name].evidence
        evidence["override"] = True
        if overrides and (wrong := evidence["calls"] - evidence["agrees"]):
            notes.append(
                f"{overrides[0]}:{line}: the rule for {name} disagrees with {wrong} of {evidence['calls']} "
                f"recorded calls, first with {evidence['first_disagreement']}."
            )
    return Learned(model, hypothesis.rows, notes, steps)


def _propose_resources(best: _Best, dataset: Dataset, stated: Sequence[TableSpec], budget: Budget) -> None:
    """Propose the service as resources, and then with each close decision taken the other way."""
    own = set(best.ops)
    traces = [[event for event in trace if event.op in own] for trace in dataset.traces]
    work, allowance = resource_work(best.ops), _REVISITING * budget.left
    budget.left -= work

    def propose(reversed_: frozenset[str]) -> Hypothesis | None:
        # Recordings can hold anything. A pass that trips on them costs its proposal, and not the whole build.
        try:
            proposal = learn_resources(best.ops, traces, stated, reversed_)
            rules = {name: one.rule for name, one in proposal.model.operations.items()}
            parse_rules(show_rules(rules), "the learned rules", proposal.model.tables)
            return proposal
        except Exception as error:
            warnings.warn(f"Learning resources failed with {error!r}, which is a bug in toolfarm.", stacklevel=1)
            return None

    first, reversed_ = propose(frozenset()), frozenset[str]()
    if first is None:
        return
    best.consider(first)
    # A poor fit to many calls is no matter of one decision, and is left to the search.
    is_hopeless = best.wrong_share > _POOR and best.is_dense and work > allowance / 4
    for decision in [] if is_hopeless else _suspects(first, best):
        allowance -= work
        if best.wrong_share < _NEGLIGIBLE or allowance < 0 or not budget.spend(work):
            break
        if (other := propose(reversed_ | {decision})) and best.consider(other, must_mend=True):
            reversed_ |= {decision}


def _suspects(proposal: Hypothesis, best: _Best) -> list[str]:
    """Its close decisions that may be behind wrong calls, those with the most first."""
    failing = Counter[str]()
    for name, count in best.wrong.items():
        failing.update(dict.fromkeys([name, *proposal.tables_of(name)], count))
    blame = {
        decision: best.wrong_fields[field]
        if field
        else min(filter(None, map(failing.get, re.findall(r"\w+", decision))), default=0)
        for decision, field in proposal.close.items()
    }
    return sorted(filter(blame.__getitem__, blame), key=lambda decision: -blame[decision])


def _propose_searched(
    services: list[_Best],
    traces: Sequence[Trace],
    tools: Tools,
    stated: Sequence[TableSpec],
    budget: Budget,
    advance: Progress,
) -> list[str]:
    """Search where errors are left: a whole service if that can be afforded, or else its tools that use no table."""
    keys = {name: spec.key for best in services for name, spec in best.hypothesis.model.tables.items()}
    is_required = any(keys.get(spec.name) != spec.key for spec in stated)
    chosen, notes, before = set[tuple[str, str]](), [], budget.left
    # What one service gets wrong may be the work of another's writes.
    is_any_poor = any(best.is_dense and best.wrong_share > _POOR for best in services)
    for best in sorted(services, key=lambda one: -one.wrong_share):
        ops, work = best.ops, search_work(best.ops)
        is_worthwhile = best.wrong_share > _POOR or (best.is_dense and (best.wrong_share > 0 or is_any_poor))
        if not ((is_worthwhile or is_required) and budget.spend(work)):
            if is_worthwhile and best.wrong_share > 0:
                notes.append(
                    f"The budget did not cover a wider search for {ops[0].operation.service}, "
                    f"which takes about {round(2 * work)} of its units. A larger --budget may give better rules."
                )
            needed = {op.operation.tool for op in ops if best.hypothesis.tables_of(op.name)}
            ops = [op for op in ops if op.operation.tool not in needed and best.wrong[op.name]]
            ops = ops if budget.spend(search_work(ops)) else []
        chosen |= {(op.operation.service, op.operation.tool) for op in ops}
    if not chosen:
        return notes
    dataset = read_dataset(traces, tools, chosen)
    # A search needs examples: with few calls, more work only finds more coincidences.
    calls = sum(len(op.events) for op in dataset.ops)
    dataset.work_limit = VALUES_PER_UNIT * min(before, _LEAST_SEARCH + calls / _CALLS_PER_WORK)
    searched, _ = search_rules(dataset, stated, None, advance)
    services[:] = [_Best.joined(group, traces) for group in _sharing_tables(services, searched)]
    for best in services:
        own = searched.part(best.names)
        if own.model.operations:
            best.consider(own, is_required and any(spec.name in own.model.tables for spec in stated))
    return notes + searched.notes


def _sharing_tables(services: list[_Best], proposal: Hypothesis) -> list[list[_Best]]:
    """Services that have a table in common, as a calendar that sends mail has with the mailbox, are judged as one."""
    graph: nx.Graph[object] = nx.Graph()
    graph.add_nodes_from(services)
    graph.add_edges_from(
        (best, table) for best in services for name in best.names for table in proposal.tables_of(name)
    )
    return [[best for best in services if best in found] for found in nx.connected_components(graph)]
