"""The one place that accepts a proposal, by the judge's score."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Sequence

import networkx as nx

from toolfarm.environments.model.model import Model
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.dataset import Op
from toolfarm.synth.learn.hypothesis import Hypothesis, combine
from toolfarm.synth.learn.judge import Judge, description_length
from toolfarm.synth.learn.judge.verdict import WRONG_CALL

_MORE_WRONG = 1.2
"""A proposal that multiplies the wrong calls by more than this is refused, whatever its score."""
_FEWER_WRONG, _FEW = 0.5, 10
"""One that divides them by more than this, and by more than a few calls, is accepted."""


class Best:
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
    def joined(cls, parts: list[Best], traces: Sequence[Trace]) -> Best:
        if len(parts) == 1:
            return parts[0]
        whole = cls([op for part in parts for op in part.ops], traces)
        whole.consider(combine(part.hypothesis for part in parts))
        return whole

    def consider(self, proposal: Hypothesis, is_required: bool = False, must_mend: bool = False) -> set[str]:
        """Accept the proposal for each group of operations where it lowers errors plus description length.

        Returns those operations. With `must_mend`, being shorter is not enough: a few stored values can be, and
        tell nothing of new records.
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
            before, after = (sum(counts[name] for name in group) for counts in (self.wrong, wrong))
            breaks, is_far_better = after > _MORE_WRONG * before + 1, after + _FEW < _FEWER_WRONG * before
            if is_far_better or (is_shorter and not breaks and (mends or not must_mend)):
                taken |= group
        if taken:
            kept = [name for name in self.names if name not in taken]
            self.hypothesis = combine([proposal.part(taken), self.hypothesis.part(kept)]) if kept else proposal
            self.errors = Counter(
                {name: (errors if name in taken else self.errors or errors)[name] for name in self.names}
            )
            self.wrong = Counter({name: (wrong if name in taken else self.wrong)[name] for name in self.names})
        return taken

    def _groups(self, proposal: Hypothesis) -> list[set[str]]:
        """Operations that share a table in either hypothesis stand or fall together."""
        graph: nx.Graph[object] = nx.Graph()
        graph.add_nodes_from(self.names)
        for side, hypothesis in enumerate((proposal, self.hypothesis)):
            graph.add_edges_from((name, (side, table)) for name in self.names for table in hypothesis.tables_of(name))
        groups = [{name for name in found if isinstance(name, str)} for found in nx.connected_components(graph)]
        return [group for group in groups if group <= proposal.model.operations.keys()]

    @property
    def wrong_share(self) -> float:
        return self.wrong.total() / max(1, sum(len(op.events) for op in self.ops)) if self.errors is not None else 1


def _score(hypothesis: Hypothesis, errors: Counter[str], group: Collection[str]) -> int:
    part = hypothesis.part(group)
    return sum(errors[name] for name in group) + description_length(part.model, part.rows)


def sharing_tables(services: list[Best], proposal: Hypothesis) -> list[list[Best]]:
    """Services that have a table in common, as a calendar that sends mail has with the mailbox, are judged as one."""
    graph: nx.Graph[object] = nx.Graph()
    graph.add_nodes_from(services)
    graph.add_edges_from(
        (best, table) for best in services for name in best.names for table in proposal.tables_of(name)
    )
    return [[best for best in services if best in found] for found in nx.connected_components(graph)]
