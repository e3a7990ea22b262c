"""Replay the recordings with the rules learned so far, correcting the state at every observation.

Wherever a observation differs from the estimate, some write since the record was last seen did more than its rule says.
The blame for these mismatches gives the next round its examples.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from toolfarm.common.values import ABSENT, Json, key_text, same
from toolfarm.environments.rules.compiler import Returned
from toolfarm.environments.rules.run import UNSURE, Run, Unanswerable
from toolfarm.environments.store.state import Row, State
from toolfarm.synth.learn.dataset import UNKNOWN, Dataset, Event, Op, RowId, RowObservation, Table, texts_in
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.schema.writes import WINDOW, share_blame
from toolfarm.synth.learn.state.attribution import InsertAttribution
from toolfarm.synth.learn.state.unify import substitute, unify


class Mismatch(NamedTuple):
    seen: Event
    place: RowId
    field: str
    since: int
    before: Json
    after: Json
    row: Row


class History:
    """What one replay found out."""

    def __init__(self, dataset: Dataset, attribution: InsertAttribution) -> None:
        self.dataset, self.attribution = dataset, attribution
        self.seen: dict[tuple[int, RowId], list[tuple[int, RowObservation]]] = defaultdict(list)
        self.moves: dict[tuple[int, RowId], list[tuple[int, str]]] = defaultdict(list)
        """Where in a trace a field of a record is thought to change. The field "" is the record's existence."""
        self.touches: dict[tuple[Op, str], Counter[str]] = defaultdict(Counter)
        """How often an operation changes each field of a table."""
        self.replaced: dict[tuple[Op, str, str], list[tuple[Json, Json]]] = defaultdict(list)
        self.mismatches: list[Mismatch] = []
        self.explained: list[tuple[Event, RowId, str, bool]] = []
        self.exposures: Counter[tuple[Op, str, int]] = Counter()

    @cached_property
    def written(self) -> dict[Op, set[str]]:
        """The tables in which each operation often makes or changes records."""
        found = {}
        for op in self.dataset.ops:
            counts = Counter(table for one in op.events for table in {at[0] for at in (*one.born, *one.changed)})
            found[op] = {table for table, times in counts.items() if times > 0.1 * len(op.events)}
        return found

    def after(self, event: Event, place: RowId, field: str) -> Json:
        """The field's value just after the call, if a observation shows it before anything else can have changed it."""
        for position, observation in self.seen.get((event.trace, place), ()):
            if position < event.index or field not in observation.covers:
                continue
            moves = self.moves.get((event.trace, place), ())
            if any(event.index < at <= position and name in (field, "") for at, name in moves):
                return UNKNOWN
            for other in self.dataset.traces[event.trace][event.index + 1 : position + 1]:
                if other.wrote and field in self.touches.get((other.op, place[0]), ()) and self.link(other, place) == 2:
                    return UNKNOWN
            return observation.row.get(field, ABSENT)
        return UNKNOWN

    def knows(self, event: Event, place: RowId, field: str) -> bool:
        """Whether the field's value just before the call rests on evidence."""
        if field in self.dataset.shown.get(place, ()):
            return True
        seen = self.seen.get((event.trace, place), ())
        return any(position < event.index and field in observation.covers for position, observation in seen) or any(
            at < event.index and not name for at, name in self.moves.get((event.trace, place), ())
        )

    def field_order(self, table: Table, places: Iterable[tuple[Event, RowId]]) -> list[str]:
        """The table's fields, in the order that these records show after these calls."""
        later = (
            one for event, place in places for at, one in self.seen.get((event.trace, place), ()) if at > event.index
        )
        orders = dict.fromkeys(tuple(one.row) for one in later if one.projection.keeps_order)
        return merge_orders(list(orders), list(table.fields))

    def undo(self, write: Event, table: str, field: str, value: Json) -> Json:
        """A guess at what a field held before a write, from what that operation usually replaces."""
        pairs = self.replaced[write.op, table, field]
        if type(value) is list and pairs and all(type(a) is type(b) is list and len(a) < len(b) for a, b in pairs):
            return value[: len(value) // 2] if all(len(b) == 2 * len(a) for a, b in pairs) else value[:-1]
        usual = Counter(repr(before) for before, _ in pairs).most_common(1)
        if usual and usual[0][1] > 0.5 * len(pairs):
            return next(before for before, _ in pairs if repr(before) == usual[0][0])
        return value

    def link(self, write: Event, place: RowId) -> int:
        """2 if the call names or shows the record, 1 if it names something that the record holds or belongs to."""
        given = self.attribution.given[write]
        parts = place[1].split(" | ")
        if all(part in given for part in parts) or any(
            observation.place == place for observation in write.observations
        ):
            return 2
        return int(any(part in given or part in self.attribution.said[write] for part in parts))

    def writes_between(self, since: int, seen: Event) -> list[Event]:
        trace = self.dataset.traces[seen.trace]
        return [one for one in trace[max(since + 1, seen.index - WINDOW) : seen.index + 1] if one.wrote]

    def note_change(self, write: Event, place: RowId, field: str) -> None:
        write.changed.setdefault(place, set()).add(field)
        self.touches[write.op, place[0]][field] += 1

    def assign_blame(self) -> None:
        suspects: list[dict[Hashable, Event]] = []
        priors: dict[Hashable, float] = {}
        exposures: Counter[Hashable] = Counter()
        for mismatch in self.mismatches:
            news = texts_in(mismatch.after) - texts_in(mismatch.before)
            about = texts_in([value for value in mismatch.row.values() if type(value) is not dict])
            causes: dict[Hashable, Event] = {}
            for write in self.writes_between(mismatch.since, mismatch.seen):
                link, given = self.link(write, mismatch.place), self.attribution.given[write]
                is_source = any(text in given and len(text) > 2 for text in news)
                cause = (write.op, mismatch.place[0], link, mismatch.field, is_source)
                causes[cause] = write
                is_near = self.dataset.tables[mismatch.place[0]].service == write.op.operation.service
                priors[cause] = (0.03, 0.15, 0.4)[link] * (1 + bool(about & given)) * (1 if is_near else 0.1)
                exposures[cause] = exposures[cause] + 1 if is_source else self.exposures[cause[:3]]
            suspects.append(causes)
        settled = [(one.op, at[0], self.link(one, at), field, False) for one, at, field, _ in self.explained]
        windows = [list(causes) for causes in suspects] + [[cause] for cause in settled if cause in priors]
        rates = share_blame(windows, exposures, priors)
        for write, place, field, _ in self.explained:
            self.note_change(write, place, field)
        for mismatch, causes in zip(self.mismatches, suspects):
            if causes:
                self._attribute(mismatch, [(rates[cause], write) for cause, write in causes.items()])
        for (op, _), counts in self.touches.items():
            for field in [field for field, count in counts.items() if count < 0.02 * len(op.events)]:
                del counts[field]

    def _attribute(self, mismatch: Mismatch, rated: list[tuple[float, Event]]) -> None:
        trace, place, field = mismatch.seen.trace, mismatch.place, mismatch.field
        moved = {at for at, name in self.moves[trace, place] if name in (field, "") and at > mismatch.since}
        rated = [(max(rate, 0.5) if write.index in moved else rate, write) for rate, write in rated]
        top = max(rate for rate, _ in rated)
        likely = [write for rate, write in rated if rate > 0.5 * top]
        cause = max(likely, key=lambda write: write.index)
        cause.blamed = True
        if top > 0.04 and place not in cause.born:
            self.note_change(cause, place, field)
            self.replaced[cause.op, place[0], field].append((mismatch.before, mismatch.after))
            self.moves[trace, place] += [(write.index, field) for write in likely]
            if len(likely) > 1:
                # The change cannot be shared out, so it is an example for none of them.
                self.moves[trace, place].append((mismatch.seen.index, field))


def run_outcome(event: Event, state: State, given: dict[int, Json] | None = None) -> tuple[Run, Returned | None]:
    """Run the statements of the call's recorded outcome, with the service's own ids and times where it shows them."""
    statement, given = event.outcome.run, given or {}
    while True:
        run = Run(state, {"args": event.args}, f"{event.trace}/{event.index}")
        run.given = given
        try:
            returned = statement(run) if statement else None
        except Unanswerable:
            return Run(state, {}), None
        found: dict[Json, Json] = {}
        if run.minted and returned is not None and not given:
            unify(returned.value, event.value, run.minted, found)
        if not found:
            return run, returned
        given = {position: found[value] for position, value in enumerate(run.minted) if value in found}


def check(event: Event) -> Run:
    """Note whether the call's statements give its recorded result, in the state that it found."""
    run, returned = run_outcome(event, event.state)
    event.right, event.given = returned is not None and same(returned.value, event.value), dict(run.given)
    return run


class _Replay:
    """One trace."""

    def __init__(self, history: History) -> None:
        self.history, self.dataset = history, history.dataset
        self.state = State(self.dataset.base)
        self.pending: dict[Json, tuple[Event, int]] = {}
        """Made-up values that no result has shown yet."""
        self.met: dict[RowId, int] = {}
        self.last_write = -1
        self.confirmed: dict[RowId, dict[str, int]] = defaultdict(dict)
        self.predicted: dict[RowId, list[tuple[Event, str, Json]]] = defaultdict(list)
        """The changes since a record was last seen: the call, the field and what it held."""

    def play(self, event: Event) -> None:
        event.born, event.changed, event.blamed = [], {}, False
        if self.pending and not event.op.writes:
            self.recognise(event)
        event.state = self.state.fork()
        self.last_write = event.index if event.wrote else self.last_write
        is_acting = event.wrote or bool(event.outcome.refused and event.outcome.effects)
        run = check(event) if is_acting else Run(self.state, {})
        if is_acting:
            self.pending.update({value: (event, at) for at, value in enumerate(run.minted) if at not in run.given})
            for place in run.written:
                self.note_prediction(event, place, self.state.get(*place), run.after.get(*place))
            self.state.layers = run.after.fork().layers
        if event.wrote and event.op.log:
            step = self.state.ticks + 1
            self.state.put(event.op.log.name, str(step), {**event.args, "_step": step})
            self.state.ticks = step
        if self.pending and event.op.writes:
            self.recognise(event)
        for observation in event.observations:
            if observation.place not in run.written or self.state.get(*observation.place) is not None:
                self.reconcile(event, observation)
        event.after = self.state.fork()

    def note_prediction(self, event: Event, place: RowId, before: Row | None, after: Row | None) -> None:
        moves = self.history.moves[event.trace, place]
        if before is None or after is None:
            moves.append((event.index, ""))
            self.confirmed[place] = {"": event.index - 1}
            self.predicted[place] = [(event, "", ABSENT)]
            return
        for field in {**before, **after}:
            if before.get(field, ABSENT) != after.get(field, ABSENT):
                moves.append((event.index, field))
                self.predicted[place].append((event, field, before.get(field, ABSENT)))

    def recognise(self, event: Event) -> None:
        """Put the service's ids and times in place of made-up ones, now that a result shows them."""
        found: dict[Json, Json] = {}
        for observation in event.observations:
            table = observation.projection.table
            row = self.state.get(*observation.place)
            if row is None:
                made = self.state.layer(table.name).changed.values()
                waiting = {key_text(value) for value in self.pending.keys() - found.keys()}
                rows = [one for one in made if any(key_text(one.get(name)) in waiting for name in table.key)]
                row = max(rows, key=lambda one: sum(one.get(n) == v for n, v in observation.row.items()), default=None)
                if (
                    row is None
                    or 2 * sum(row.get(n) == v for n, v in observation.row.items()) < len(observation.row) - 3
                ):
                    continue
            if observation.key in self.state.layer(table.name).changed or table.spec.key_of(row) != observation.key:
                unify(row, observation.row, self.pending, found)
        if not found:
            return
        for value, real in found.items():
            maker, position = self.pending.pop(value)
            maker.given[position] = real
        for name, layer in list(self.state.layers.items()):
            for key, row in layer.changed.items():
                real_row = substitute(row, found)
                if real_row != row:
                    self.rekey((name, key), (name, self.dataset.tables[name].spec.key_of(real_row)), event.trace)
                    self.state.put(name, self.dataset.tables[name].spec.key_of(real_row), real_row)
            self.state.layers[name].added = layer.added

    def rekey(self, old: RowId, new: RowId, trace: int) -> None:
        if old != new:
            self.state.delete(*old)
            self.confirmed[new], self.predicted[new] = self.confirmed.pop(old, {}), self.predicted.pop(old, [])
            self.history.moves[trace, new] = self.history.moves.pop((trace, old), [])

    def reconcile(self, event: Event, observation: RowObservation) -> None:
        history, place = self.history, observation.place
        row, confirmed, predicted = self.state.get(*place), self.confirmed[place], self.predicted[place]
        history.seen[event.trace, place].append((event.index, observation))
        # A key that a removal freed may be given to a new record.
        is_reborn = event.wrote and not (predicted and predicted[0][0] is event) and place[1].isdecimal()
        if row is None or (is_reborn and history.attribution.announces(event, observation)):
            self.explain_arrival(event, observation)
            return
        if predicted and not predicted[0][1]:
            predicted.pop(0)[0].born.append(place)
        since = confirmed.get("", -1)
        if self.met.get(place, -1) < self.last_write:
            for write in history.writes_between(self.met.get(place, since), event):
                history.exposures[write.op, place[0], history.link(write, place)] += 1
        self.met[place] = event.index
        if not predicted and len(observation.covers) == len(observation.row) and observation.row.items() <= row.items():
            confirmed.update(dict.fromkeys(observation.covers, event.index))
            return
        corrected = None
        for field in observation.covers:
            expected, actual = row.get(field, ABSENT), observation.row.get(field, ABSENT)
            movers = [one for one in predicted if one[1] == field] if predicted else ()
            if expected is actual or same(expected, actual):
                history.explained += [(write, place, field, True) for write, _, _ in movers]
                for write, _, before in movers[-1:]:
                    history.replaced[write.op, place[0], field].append((before, actual))
            else:
                corrected = corrected or dict(row)
                corrected[field] = actual
                if field in confirmed or "" in confirmed or field in self.dataset.shown.get(place, ()):
                    before = movers[-1][2] if movers else expected
                    last = confirmed.get(field, since)
                    since_moved = history.writes_between(movers[-1][0].index, event) if movers else []
                    if (
                        movers
                        and any(history.link(write, place) == 2 for write in since_moved)
                        and same(before, actual)
                    ):
                        # A later write to the record may have put the old value back.
                        undone = Mismatch(event, place, field, movers[-1][0].index, expected, actual, row)
                        history.mismatches.append(undone)
                    elif movers and same(before, actual):
                        movers[-1][0].blamed = True
                    else:
                        history.mismatches.append(Mismatch(event, place, field, last, before, actual, row))
            confirmed[field] = event.index
        if predicted:
            self.predicted[place] = [one for one in predicted if one[1] not in observation.covers]
        if corrected is not None:
            self.state.put(*place, {name: v for name, v in corrected.items() if v is not ABSENT and name != UNSURE})

    def explain_arrival(self, event: Event, observation: RowObservation) -> None:
        place = observation.place
        removed = self.predicted.pop(place, [])
        maker, score = self.history.attribution.maker(event, observation, removed[0][0].index if removed else -1)
        self.confirmed[place], self.met[place] = dict.fromkeys(observation.covers, event.index), event.index
        if maker is not None and score > (2 if removed else 0):
            maker.born.append(place)
            maker.blamed = True
            self.history.moves[event.trace, place].append((maker.index, ""))
        elif removed:
            removed[0][0].blamed = True
        self.state.put(*place, observation.row)


def replay(dataset: Dataset, attribution: InsertAttribution) -> History:
    history = History(dataset, attribution)
    for trace in dataset.traces:
        player = _Replay(history)
        for event in trace:
            player.play(event)
    history.assign_blame()
    return history


def check_reads(dataset: Dataset) -> None:
    """A replay runs only the writes. The other calls change nothing, and many of them are alike."""
    checked: dict[tuple[Op, bytes], Event] = {}
    for event in dataset.events():
        twin = checked.setdefault((event.op, event.key), event) if event.clean and not event.state.layers else event
        if twin is not event and twin.value == event.value:
            event.right = twin.right
        elif not event.wrote:
            check(event)
