"""Records whose status advances as they are polled, as a job's does."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import groupby, pairwise

from toolfarm.common.values import ABSENT, Json, key_text
from toolfarm.environments.rules.syntax import SPREAD, Block, Node, call, get, lit, var
from toolfarm.environments.store.state import Row
from toolfarm.synth.learn.resources.schema import Observation, Referent, Resource, Service, Tool, distinct_values
from toolfarm.synth.learn.resources.values.explaining import explain
from toolfarm.synth.learn.resources.values.questions import Example, Question, is_clock
from toolfarm.synth.learn.resources.writes.history import History

POLLS = "_polls"
"""How often a record has been polled in its present status."""


def fit_polling(service: Service, history: History, tool: Tool) -> None:
    place = tool.subject
    referent = next((one for one in tool.parents if place and one.resource is place.resource), None)
    if place is None or referent is None or place.many or tool.op.hint > 0:
        return
    runs = _runs(service, history, tool, referent.resource)
    changes = Counter(
        name
        for run in runs
        for first, second in pairwise(run)
        for name, value in second.row.items()
        if type(value) is str and not is_clock(value) and value != first.row.get(name, value)
        if value not in second.event.args.values()
    )
    status = max(changes, key=changes.__getitem__, default=None)
    if status is None or changes[status] < 2:
        return
    steps: dict[str, list[tuple[int, Observation, Observation]]] = defaultdict(list)
    for run in runs:
        stages = [list(same) for _, same in groupby(run, key=lambda one: one.row.get(status))]
        for stage, following in pairwise(stages):
            polls = sum(one.event.op is tool.op for one in stage)
            steps[key_text(stage[0].row.get(status))].append((polls, stage[-1], following[0]))
    # A status that changed for another reason stays as it is in most runs.
    stuck = Counter(key_text(run[-1].row.get(status)) for run in runs if len(run) > 2 and run[-1].row == run[-3].row)
    steps = {value: found for value, found in steps.items() if len(found) > stuck[value]}
    if any(len(found) > 1 for found in steps.values()) and len(distinct_values(referent.resource, status)) < 9:
        tool.effects = []
        tool.polling = _statements(service, tool, referent, status, steps)


def _runs(service: Service, history: History, tool: Tool, resource: Resource) -> list[list[Observation]]:
    """Each record's polls, from the write before them up to the next one."""
    runs = []
    for record in dict.fromkeys((one.event.trace, resource, one.key) for one in resource.observations):
        writes = [one.index for one in history.named.get(record, ()) if one.op is not tool.op]
        own = [one for one in history.shown[record] if one.event.op is tool.op or one.event.wrote]
        for _, run in groupby(own, key=lambda one, writes=writes: sum(at <= one.event.index for at in writes)):  # type: ignore[misc]
            runs.append(list(run))
    return runs


def _statements(
    service: Service,
    tool: Tool,
    referent: Referent,
    status: str,
    steps: dict[str, list[tuple[int, Observation, Observation]]],
) -> Block:
    row, resource = var(referent.name), referent.resource
    polls = call("default", get(row, POLLS), lit(0))
    advanced: Node = row
    for value, found in steps.items():
        wait = Counter(count for count, _, _ in found).most_common(1)[0][0]
        changed = {
            name for _, last, first in found for name in first.row if first.row[name] != last.row.get(name, ABSENT)
        }
        fields = [lit(POLLS), lit(0)]
        for name in [name for name in resource.columns if name in changed]:
            examples = [_example(service, first, referent.name, last.row, name) for _, last, first in found]
            fields += [lit(name), explain(Question(tool, name, {resource.id: get(row, resource.id)}), examples)[0]]
        resource.marks |= changed | {POLLS}
        is_due = ("and", call("==", get(row, status), lit(value)), call(">=", polls, lit(wait)))
        advanced = ("if", is_due, ("dict", SPREAD, row, *fields), advanced)
    counted = ("put", resource.name, ("dict", SPREAD, row, lit(POLLS), call("+", polls, lit(1))))
    is_waiting = call("in", get(row, status), lit(list(steps)))
    return [("when", is_waiting, [("let", referent.name, advanced), counted], [])]


def _example(service: Service, shown: Observation, variable: str, before: Row, name: str) -> Example:
    wanted: Json = shown.row.get(name, ABSENT)
    return Example(shown.event, service.before[shown.event], service.names[shown.event] | {variable: before}, wanted)
