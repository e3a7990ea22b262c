"""The records that a write removes.

No result shows a removal. The evidence is that a record is never seen again, and is missing where it used to be.
"""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.rules.syntax import Block, Node, arguments_used, operator_of, var, variables
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Event, Op, Outcome, RowId, Table, texts_in
from toolfarm.synth.learn.schema.writes import WINDOW
from toolfarm.synth.learn.search.conditions import separate
from toolfarm.synth.learn.search.scope import Scope
from toolfarm.synth.learn.search.terms import ASIDE
from toolfarm.synth.learn.state.tracking import History

_GONE, _MISSED, _UNSEEN, _ALIVE = range(4)
"""A record is missed if a read might have shown it and did not."""
_MISSING = re.compile(r"(?i)not.?found|\bno\b|n.?t exist|unknown|deleted|removed")


class DeleteEvidence:
    def __init__(self, history: History) -> None:
        self.history = history
        self.listed: dict[tuple[Op, bytes], set[RowId]] = defaultdict(set)
        """The initial records that each read has shown."""
        self.tables: dict[Op, set[str]] = defaultdict(set)
        self._delete_evidence: dict[tuple[Event, RowId], int] = {}
        for event in history.dataset.events():
            for observation in event.observations:
                self.tables[event.op].add(observation.place[0])
                if event.clean:
                    self.listed[event.op, event.key].add(observation.place)

    def of(self, write: Event, place: RowId) -> int:
        if (write, place) not in self._delete_evidence:
            self._delete_evidence[write, place] = self._judge(write, place)
        return self._delete_evidence[write, place]

    def _judge(self, write: Event, place: RowId) -> int:
        history, trace, fate = self.history, self.history.dataset.traces[write.trace], _UNSEEN
        shown = [
            one.row.get(name)
            for one in write.observations
            if one.place == place
            for name in write.changed.get(place, ())
        ]
        # A new path that the call did not ask for is where the service puts what it no longer shows.
        is_put_away = len(write.args) == 1 and all(str(value).startswith("/") for value in shown)
        if shown and not is_put_away and write.op.verb not in priors.REMOVES:
            return _ALIVE
        seen = history.seen.get((write.trace, place), ())
        before = {(trace[at].op, trace[at].key) for at, _ in seen if at < write.index}
        again = next((at for at, _ in seen if at > write.index), len(trace))
        row, parts = write.state.get(*place) or {}, set(place[1].split(" | "))
        held = {text.lower() for text in texts_in(row)}
        for later in trace[write.index + 1 : min(again + 1, write.index + WINDOW)]:
            given = texts_in(later.args)
            if later.wrote and (place in later.born or (parts <= given and later.op.verb in priors.REMOVES)):
                return fate
            if (
                later.wrote
                and history.attribution.rates[later.op, place[0]] > 0.05
                and (parts <= given or place[1].isdecimal())
            ):
                return fate
            is_opened = history.dataset.tables[place[0]].is_tree and parts == given and not later.op.writes
            if later.index == again or (is_opened and not later.outcome.refused):
                return _ALIVE
            if later.outcome.refused:
                is_about = parts <= given and (later.op is write.op or place[0] in self.tables[later.op])
                # The write's own refusals may be about anything else in the call.
                is_plain = len(given) == len(parts) and write.op.verb in priors.REMOVES
                is_beside = later.op is write.op and not is_plain and not _MISSING.search(str(later.value))
                fate = _GONE if is_about and not is_beside else fate
            if not later.op.writes and place[0] in self.tables[later.op]:
                call = later.op, later.key
                is_named = bool(given) and len(later.observations) < 5 and all(text.lower() in held for text in given)
                was_listed = call in before or place in self.listed.get(call, ())
                fate = _GONE if was_listed else min(fate, _MISSED) if is_named else fate
        return fate


class _Removal(NamedTuple):
    table: Table
    scope: Scope
    node: Node
    is_list: bool
    loop: Node | None
    cost: float
    places: list[tuple[int, Event, RowId]]


def _candidates(scope: Scope, examples: set[int]) -> Iterator[_Removal]:
    loops = [(scope.loop(term), term.node) for term in scope.near(list)[:4] if not term.table]
    for inner, loop in [(scope, None), *loops]:
        origin = inner.origin or range(inner.size)
        for term in inner.terms:
            table = scope.search.dataset.tables.get(term.table)
            if table is None or table.is_log or not table.key or term.cost > 7 or (loop and not inner.is_local(term)):
                continue
            if ASIDE in term.sources:
                continue
            places = [
                (at, inner.events[at], (table.name, table.spec.key_of(row)))
                for at, value in enumerate(term.values)
                for row in (value[:20] if type(value) is list else [value])
                if type(row) is dict and origin[at] in examples
            ]
            yield _Removal(table, inner, term.node, list in term.kinds, loop, term.cost, places)


def removals(scope: Scope, examples: list[int], delete_evidence: DeleteEvidence) -> Block:
    op = scope.search.op

    def edits_records(at: int) -> bool:
        return any(
            (table := scope.search.dataset.tables.get(name)) and table.key for name, _ in scope.events[at].changed
        )

    is_named = op.verb in priors.REMOVES
    is_named = is_named and sum(map(edits_records, examples)) < 0.25 * len(examples)
    candidates = sorted(_candidates(scope, set(examples)), key=lambda one: one.cost)
    names_table = any(priors.related(op.name, one.table.name) for one in candidates)
    explained: set[tuple[Event, RowId]] = set()
    block: Block = []
    while len(block) < 5:
        best: tuple[float, _Removal, Node | None] | None = None
        for one in candidates:
            judged = [
                (at, delete_evidence.of(event, place))
                for at, event, place in one.places
                if (event, place) not in explained
            ]
            gone = [at for at, fate in judged if fate == _GONE or (fate == _MISSED and is_named)]
            alive = [at for at, fate in judged if fate == _ALIVE]
            is_meant = priors.related(op.name, one.table.name)
            is_likely = one.cost < 6 if is_meant else one.cost < 4.6 and not names_table
            is_likely = is_likely and is_named and not block and len(judged) > 0.5 * len(examples)
            prior = is_likely * (
                2.5 + 0.5 * is_meant + 0.3 * len(arguments_used(one.node)) - 0.2 * (len(judged) > len(examples))
            )
            # What refers to a removed record is likely to go with it, and then all of it does.
            prior += 1.2 * (is_named and bool(block) and one.is_list)
            if block and operator_of(one.node) == "resolve":
                continue
            if not is_named and len(gone) < 0.05 * len(judged):
                continue
            worth, condition = len(gone) + prior - 1.5 - 0.15 * one.cost, None
            if len(alive) > 0.08 * len(gone) + 0.5:
                condition = _condition(one, gone, alive)
                worth = worth - 3 if condition else 0
            if worth - len(alive) * (condition is None) > (best[0] if best else 0):
                best = worth - len(alive) * (condition is None), one, condition
        if best is None:
            return block
        _, one, condition = best
        explained |= {(event, place) for _, event, place in one.places}
        inner: Block = [("delete", one.table.name, var("row") if one.is_list else one.node)]
        inner = [("for", "row", one.node, inner)] if one.is_list else inner
        inner = [("when", condition, inner, [])] if condition else inner
        block += inner if one.loop is None else [("for", one.scope.variable, one.loop, inner)]
    return block


def kept_removals(dataset: Dataset, outcome: Outcome, effects: Block) -> Block:
    """The removals, among a success's `effects`, that the service has already made when it fails in this way."""
    kept: Block = []
    for statement in effects if outcome.refused else ():
        if statement[0] != "delete" or statement[2][0] != "row" or variables(statement[2]) != {"args"}:
            continue
        find, spec = expression(statement[2]), dataset.tables[statement[1]].spec
        fates: Counter[int] = Counter()
        for event in outcome.events:
            with contextlib.suppress(Unanswerable):
                if type(row := find(Run(event.state, {"args": event.args}))) is dict:
                    fates[_fate_after_refusal(dataset, event, (spec.name, spec.key_of(row)))] += 1
        if fates[_GONE] > 2 + 10 * fates[_ALIVE]:
            kept.append(statement)
    return [*kept, ("keep",)] if kept else []


def _fate_after_refusal(dataset: Dataset, refusal: Event, place: RowId) -> int:
    """What the next call that shows the record, or is told that it is missing, says of it."""
    parts = set(place[1].split(" | "))
    for later in dataset.traces[refusal.trace][refusal.index + 1 : refusal.index + WINDOW]:
        is_named = parts <= texts_in(later.args)
        if place in later.born:
            break
        if any(one.place == place for one in later.observations) or (is_named and later.outcome is refusal.outcome):
            return _ALIVE
        said = str(later.value) if is_named and later.outcome.refused else ""
        if _MISSING.search(said) and (all(part in said for part in parts) or parts == texts_in(later.args)):
            return _GONE
    return _UNSEEN


def _condition(removal: _Removal, gone: list[int], alive: list[int]) -> Node | None:
    if len(set(gone)) < max(5, 0.15 * len(alive)) or removal.cost > 4:
        return None
    yes, no = np.zeros(removal.scope.size, dtype=bool), np.zeros(removal.scope.size, dtype=bool)
    yes[gone], no[alive] = True, True
    found = separate(removal.scope, yes & ~no, no)
    is_clean = found is not None and found.length == 1 and not (found.holds & no).any()
    return found.node if found and is_clean and (found.holds & yes).sum() > 0.8 * yes.sum() else None
