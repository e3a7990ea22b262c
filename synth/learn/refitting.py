"""Fitting rules again to more recordings. Only the proposer that made a rule runs, and with the decisions of then."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from toolfarm.environments.store.state import TableSpec
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.accepting import Best
from toolfarm.synth.learn.budget import Budget
from toolfarm.synth.learn.effects.rounds import Progress
from toolfarm.synth.learn.hypothesis import Hypothesis
from toolfarm.synth.learn.loop import Decisions, fit_resources, search_tools
from toolfarm.synth.learn.schema.infer import read_dataset


def refit(
    earlier: Hypothesis,
    decisions: Mapping[str, Decisions],
    contradicted: Collection[str],
    traces: Sequence[Trace],
    tools: Tools,
    stated: Sequence[TableSpec],
    advance: Progress,
) -> tuple[Hypothesis, set[str]] | None:
    """`earlier` and `decisions` are of the same services. Its rules stay wherever the new ones mend nothing.

    Returns the operations that have new rules too, or None if the recordings now give the services other operations.
    """
    advance("Reading results", 0, 0)
    dataset = read_dataset(traces, tools, {(name, tool["name"]) for name in decisions for tool in tools[name]})
    if {op.name for op in dataset.ops} != earlier.model.operations.keys():
        return None
    searched = {(service, tool) for service, own in decisions.items() for tool in own.searched}
    failing = {(one.service, one.tool) for name, one in earlier.model.operations.items() if name in contradicted}
    proposals: list[Hypothesis] = []
    for service in sorted({service for service, _ in failing - searched}):
        advance("Learning resources", 0, 0)
        ops = [op for op in dataset.ops if op.operation.service == service]
        proposals += filter(None, [fit_resources(ops, dataset, stated, frozenset(decisions[service].reversed))])
    if failing & searched:
        proposals.append(search_tools(traces, tools, searched, stated, Budget().left, advance))

    best = Best(dataset.ops, traces)
    # Which answers the old rules only stored is not kept. They are taken to be those that the new rules store.
    best.consider(dataclasses.replace(earlier, memorised=frozenset().union(*(one.memorised for one in proposals))))
    taken = {name for proposal in proposals for name in best.consider(proposal, must_mend=True)}
    return best.hypothesis, taken
