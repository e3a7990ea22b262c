"""Put each operation's guards and outcomes together as one rule."""

from __future__ import annotations

from collections import Counter

from toolfarm.common.values import JsonObject
from toolfarm.environments.rules.syntax import (
    ARGS,
    SPREAD,
    Block,
    Node,
    call,
    lit,
    rewrite,
    tables_read,
    tables_written,
    walk,
)  # fmt: skip
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Op, Outcome
from toolfarm.synth.learn.emit.simplify import name_repeats


def logging(op: Op) -> Block:
    assert op.log is not None
    return [("put", op.log.name, ("dict", SPREAD, ARGS, lit("_step"), call("step")))]


def _branch(outcome: Outcome, layouts: list[JsonObject], logs: set[str]) -> Block:
    op = outcome.op
    if outcome.response is None:
        return [("return", "miss", 0, lit("no rule explains such calls"))]
    layout = op.operation.layouts[outcome.layout]
    layouts += [layout] * (layout not in layouts)
    logged = logging(op) if op.log and op.log.name in logs and not outcome.refused else []
    ending = ("return", "refuse" if outcome.refused else "answer", layouts.index(layout), outcome.response)
    return [*outcome.effects, *logged, ending]


def _rule(op: Op, logs: set[str]) -> Block:
    layouts = op.operation.layouts
    rule: Block = []
    if op.front is not None and any(
        one.operation.is_selected(e.args) for e in op.front.events for one in op.front.behind
    ):
        selector = op.operation.selector

        def selected(node: Node) -> Node | None:
            is_selector = node[:3] == ("call", "get", ARGS) and node[3][0] == "lit" and node[3][1] in selector
            return lit(selector[node[3][1]]) if is_selector else None

        rule += [
            rewrite(("when", g.condition, _branch(g.outcome, layouts, logs), []), selected) for g in op.front.guards
        ]
    rule += [("when", guard.condition, _branch(guard.outcome, layouts, logs), []) for guard in op.guards]
    return rule + (_branch(op.main, layouts, logs) if op.main is not None else [])


def write_rules(dataset: Dataset, also_read: set[str]) -> None:
    """A write keeps a table of its calls if a rule reads that, or if nothing else shows what it did."""
    readers: dict[str, set[Op]] = {name: set() for name in dataset.tables}
    for op in dataset.ops:
        for name in tables_read(_rule(op, set())):
            readers[name].add(op)
    logs = set()
    for op in dataset.ops:
        if op.log is None:
            continue
        is_shown = any(tables_written(outcome.effects) for outcome in op.outcomes)
        gated = [
            other
            for other in readers[op.log.name] - {op}
            if any(op.log.name in tables_read(g.condition) for g in other.guards)
        ]
        op.log.incidental = is_shown or priors.is_session(op.name) or len(gated) > 1 or any(one.behind for one in gated)
        if not is_shown or readers[op.log.name] or op.log.name in also_read:
            logs.add(op.log.name)
        else:
            del dataset.tables[op.log.name]
            op.log = None
    rules = {op: _rule(op, logs) for op in dataset.ops}
    starts = sorted({node[3][1] for rule in rules.values() for node in walk(rule) if node[:2] == ("call", "now")})

    def on_one_clock(node: Node) -> Node | None:
        if node[:2] != ("call", "now"):
            return None
        return (*node[:3], lit(max(start for start in starts if start < node[3][1] + 86400)))

    for op, rule in rules.items():
        op.operation.rule = name_repeats([rewrite(statement, on_one_clock) for statement in rule])
        shown = {projection.table.name for outcome in op.outcomes for projection in outcome.projections.values()}
        changed = Counter(place[0] for event in op.events for place in (*event.born, *event.changed))
        usual = {name for name, times in changed.items() if times > 0.3 * len(op.events) and name in dataset.tables}
        for name in tables_written(rule) & shown if op.hint < 0 else ():
            fields = Counter(
                field for e in op.events for at, some in e.changed.items() if at[0] == name for field in some
            )
            dataset.tables[name].marks += [field for field, _ in fields.most_common(1)]
        op.operation.shows = sorted(shown | usual)
