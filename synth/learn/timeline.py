"""Replay the recordings with the rules learned so far, correcting the state at every sighting.

Wherever a sighting differs from the estimate, some write since the record was last seen did more than its rule says.
The blame for these surprises gives the next round its examples.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from toolfarm.environments.rules.compiler import Returned
from toolfarm.environments.rules.run import UNSURE, Run, Unanswerable
from toolfarm.environments.state import Row, State
from toolfarm.environments.values import ABSENT, key_text, same
from toolfarm.replay.trace import Json
from toolfarm.synth.learn.births import Births
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.study import UNKNOWN, Event, Op, Place, Sighting, Study, Table
from toolfarm.synth.learn.unify import substitute, unify
from toolfarm.synth.learn.writes import WINDOW, share_blame, texts_in


class Surprise(NamedTuple):
    seen: Event
    place: Place
    field: str
    since: int
    before: Json
    after: Json
    row: Row


class History:
    """What one replay found out."""

    def __init__(self, study: Study, births: Births) -> None:
        self.study, self.births = study, births
        self.seen: dict[tuple[int, Place], list[tuple[int, Sighting]]] = defaultdict(list)
        self.moves: dict[tuple[int, Place], list[tuple[int, str]]] = defaultdict(list)
        """Where in a trace a field of a record is thought to change. The field "" is the record's existence."""
        self.touches: dict[tuple[Op, str], Counter[str]] = defaultdict(Counter)
        """How often an operation changes each field of a table."""
        self.replaced: dict[tuple[Op, str, str], list[tuple[Json, Json]]] = defaultdict(list)
        self.surprises: list[Surprise] = []
        self.explained: list[tuple[Event, Place, str, bool]] = []
        self.exposures: Counter[tuple[Op, str, int]] = Counter()

    @cached_property
    def written(self) -> dict[Op, set[str]]:
        """The tables in which each operation often makes or changes records."""
        found = {}
        for op in self.study.ops:
            counts = Counter(table for one in op.events for table in {at[0] for at in (*one.born, *one.changed)})
            found[op] = {table for table, times in counts.items() if times > 0.1 * len(op.events)}
        return found

    def after(self, event: Event, place: Place, field: str) -> Json:
        """The field's value just after the call, if a sighting shows it before anything else can have changed it."""
        for position, sighting in self.seen.get((event.trace, place), ()):
            if position < event.index or field not in sighting.covers:
                continue
            moves = self.moves.get((event.trace, place), ())
            if any(event.index < at <= position and name in (field, "") for at, name in moves):
                return UNKNOWN
            for other in self.study.traces[event.trace][event.index + 1 : position + 1]:
                if other.wrote and field in self.touches.get((other.op, place[0]), ()) and self.link(other, place) == 2:
                    return UNKNOWN
            return sighting.row.get(field, ABSENT)
        return UNKNOWN

    def knows(self, event: Event, place: Place, field: str) -> bool:
        """Whether the field's value just before the call rests on evidence."""
        if field in self.study.shown.get(place, ()):
            return True
        seen = self.seen.get((event.trace, place), ())
        return any(position < event.index and field in sighting.covers for position, sighting in seen) or any(
            at < event.index and not name for at, name in self.moves.get((event.trace, place), ())
        )

    def field_order(self, table: Table, places: Iterable[tuple[Event, Place]]) -> list[str]:
        """The table's fields, in the order that these records show after these calls."""
        later = (
            one for event, place in places for at, one in self.seen.get((event.trace, place), ()) if at > event.index
        )
        orders = dict.fromkeys(tuple(one.row) for one in later if one.site.keeps_order)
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

    def link(self, write: Event, place: Place) -> int:
        """2 if the call names or shows the record, 1 if it names something that the record holds or belongs to."""
        given = self.births.given[write]
        parts = place[1].split(" | ")
        if all(part in given for part in parts) or any(sighting.place == place for sighting in write.sightings):
            return 2
        return int(any(part in given or part in self.births.said[write] for part in parts))

    def writes_between(self, since: int, seen: Event) -> list[Event]:
        trace = self.study.traces[seen.trace]
        return [one for one in trace[max(since + 1, seen.index - WINDOW) : seen.index + 1] if one.wrote]

    def note_change(self, write: Event, place: Place, field: str) -> None:
        write.changed.setdefault(place, set()).add(field)
        self.touches[write.op, place[0]][field] += 1

    def assign_blame(self) -> None:
        suspects: list[dict[Hashable, Event]] = []
        priors: dict[Hashable, float] = {}
        exposures: Counter[Hashable] = Counter()
        for surprise in self.surprises:
            news = texts_in(surprise.after) - texts_in(surprise.before)
            about = texts_in([value for value in surprise.row.values() if type(value) is not dict])
            causes: dict[Hashable, Event] = {}
            for write in self.writes_between(surprise.since, surprise.seen):
                link, given = self.link(write, surprise.place), self.births.given[write]
                is_source = any(text in given and len(text) > 2 for text in news)
                cause = (write.op, surprise.place[0], link, surprise.field, is_source)
                causes[cause] = write
                is_near = self.study.tables[surprise.place[0]].service == write.op.operation.service
                priors[cause] = (0.03, 0.15, 0.4)[link] * (1 + bool(about & given)) * (1 if is_near else 0.1)
                exposures[cause] = exposures[cause] + 1 if is_source else self.exposures[cause[:3]]
            suspects.append(causes)
        settled = [(one.op, at[0], self.link(one, at), field, False) for one, at, field, _ in self.explained]
        windows = [list(causes) for causes in suspects] + [[cause] for cause in settled if cause in priors]
        rates = share_blame(windows, exposures, priors)
        for write, place, field, _ in self.explained:
            self.note_change(write, place, field)
        for surprise, causes in zip(self.surprises, suspects):
            if causes:
                self._convict(surprise, [(rates[cause], write) for cause, write in causes.items()])
        for (op, _), counts in self.touches.items():
            for field in [field for field, count in counts.items() if count < 0.02 * len(op.events)]:
                del counts[field]

    def _convict(self, surprise: Surprise, rated: list[tuple[float, Event]]) -> None:
        trace, place, field = surprise.seen.trace, surprise.place, surprise.field
        moved = {at for at, name in self.moves[trace, place] if name in (field, "") and at > surprise.since}
        rated = [(max(rate, 0.5) if write.index in moved else rate, write) for rate, write in rated]
        top = max(rate for rate, _ in rated)
        likely = [write for rate, write in rated if rate > 0.5 * top]
        culprit = max(likely, key=lambda write: write.index)
        culprit.blamed = True
        if top > 0.04 and place not in culprit.born:
            self.note_change(culprit, place, field)
            self.replaced[culprit.op, place[0], field].append((surprise.before, surprise.after))
            self.moves[trace, place] += [(write.index, field) for write in likely]
            if len(likely) > 1:
                # The change cannot be shared out, so it is an example for none of them.
                self.moves[trace, place].append((surprise.seen.index, field))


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
        self.history, self.study = history, history.study
        self.state = State(self.study.base)
        self.pending: dict[Json, tuple[Event, int]] = {}
        """Made-up values that no result has shown yet."""
        self.met: dict[Place, int] = {}
        self.last_write = -1
        self.confirmed: dict[Place, dict[str, int]] = defaultdict(dict)
        self.predicted: dict[Place, list[tuple[Event, str, Json]]] = defaultdict(list)
        """The changes since a record was last seen: the call, the field and what it held."""

    def play(self, event: Event) -> None:
        event.born, event.changed, event.blamed = [], {}, False
        if self.pending and not event.op.writes:
            self.recognise(event)
        event.state = self.state.fork()
        self.last_write = event.index if event.wrote else self.last_write
        run = check(event) if event.wrote else Run(self.state, {})
        if event.wrote:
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
        for sighting in event.sightings:
            if sighting.place not in run.written or self.state.get(*sighting.place) is not None:
                self.reconcile(event, sighting)
        event.after = self.state.fork()

    def note_prediction(self, event: Event, place: Place, before: Row | None, after: Row | None) -> None:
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
        for sighting in event.sightings:
            table = sighting.site.table
            row = self.state.get(*sighting.place)
            if row is None:
                made = self.state.layer(table.name).changed.values()
                waiting = {key_text(value) for value in self.pending.keys() - found.keys()}
                rows = [one for one in made if any(key_text(one.get(name)) in waiting for name in table.key)]
                row = max(rows, key=lambda one: sum(one.get(n) == v for n, v in sighting.row.items()), default=None)
                if row is None or 2 * sum(row.get(n) == v for n, v in sighting.row.items()) < len(sighting.row) - 3:
                    continue
            if sighting.key in self.state.layer(table.name).changed or table.spec.key_of(row) != sighting.key:
                unify(row, sighting.row, self.pending, found)
        if not found:
            return
        for value, real in found.items():
            maker, position = self.pending.pop(value)
            maker.given[position] = real
        for name, layer in list(self.state.layers.items()):
            for key, row in layer.changed.items():
                real_row = substitute(row, found)
                if real_row != row:
                    self.rekey((name, key), (name, self.study.tables[name].spec.key_of(real_row)), event.trace)
                    self.state.put(name, self.study.tables[name].spec.key_of(real_row), real_row)
            self.state.layers[name].added = layer.added

    def rekey(self, old: Place, new: Place, trace: int) -> None:
        if old != new:
            self.state.delete(*old)
            self.confirmed[new], self.predicted[new] = self.confirmed.pop(old, {}), self.predicted.pop(old, [])
            self.history.moves[trace, new] = self.history.moves.pop((trace, old), [])

    def reconcile(self, event: Event, sighting: Sighting) -> None:
        history, place = self.history, sighting.place
        row, confirmed, predicted = self.state.get(*place), self.confirmed[place], self.predicted[place]
        history.seen[event.trace, place].append((event.index, sighting))
        # A key that a removal freed may be given to a new record.
        is_reborn = event.wrote and not (predicted and predicted[0][0] is event) and place[1].isdecimal()
        if row is None or (is_reborn and history.births.announces(event, sighting)):
            self.explain_arrival(event, sighting)
            return
        if predicted and not predicted[0][1]:
            predicted.pop(0)[0].born.append(place)
        since = confirmed.get("", -1)
        if self.met.get(place, -1) < self.last_write:
            for write in history.writes_between(self.met.get(place, since), event):
                history.exposures[write.op, place[0], history.link(write, place)] += 1
        self.met[place] = event.index
        if not predicted and len(sighting.covers) == len(sighting.row) and sighting.row.items() <= row.items():
            confirmed.update(dict.fromkeys(sighting.covers, event.index))
            return
        corrected = None
        for field in sighting.covers:
            expected, actual = row.get(field, ABSENT), sighting.row.get(field, ABSENT)
            movers = [one for one in predicted if one[1] == field] if predicted else ()
            if expected is actual or same(expected, actual):
                history.explained += [(write, place, field, True) for write, _, _ in movers]
                for write, _, before in movers[-1:]:
                    history.replaced[write.op, place[0], field].append((before, actual))
            else:
                corrected = corrected or dict(row)
                corrected[field] = actual
                if field in confirmed or "" in confirmed or field in self.study.shown.get(place, ()):
                    before = movers[-1][2] if movers else expected
                    last = confirmed.get(field, since)
                    since_moved = history.writes_between(movers[-1][0].index, event) if movers else []
                    if (
                        movers
                        and any(history.link(write, place) == 2 for write in since_moved)
                        and same(before, actual)
                    ):
                        # A later write to the record may have put the old value back.
                        undone = Surprise(event, place, field, movers[-1][0].index, expected, actual, row)
                        history.surprises.append(undone)
                    elif movers and same(before, actual):
                        movers[-1][0].blamed = True
                    else:
                        history.surprises.append(Surprise(event, place, field, last, before, actual, row))
            confirmed[field] = event.index
        if predicted:
            self.predicted[place] = [one for one in predicted if one[1] not in sighting.covers]
        if corrected is not None:
            self.state.put(*place, {name: v for name, v in corrected.items() if v is not ABSENT and name != UNSURE})

    def explain_arrival(self, event: Event, sighting: Sighting) -> None:
        place = sighting.place
        removed = self.predicted.pop(place, [])
        maker, score = self.history.births.maker(event, sighting, removed[0][0].index if removed else -1)
        self.confirmed[place], self.met[place] = dict.fromkeys(sighting.covers, event.index), event.index
        if maker is not None and score > (2 if removed else 0):
            maker.born.append(place)
            maker.blamed = True
            self.history.moves[event.trace, place].append((maker.index, ""))
        elif removed:
            removed[0][0].blamed = True
        self.state.put(*place, sighting.row)


def replay(study: Study, births: Births) -> History:
    history = History(study, births)
    for trace in study.traces:
        player = _Replay(history)
        for event in trace:
            player.play(event)
    history.assign_blame()
    return history


def check_reads(study: Study) -> None:
    """A replay runs only the writes. The other calls change nothing, and many of them are alike."""
    checked: dict[tuple[Op, bytes], Event] = {}
    for event in study.events():
        twin = checked.setdefault((event.op, event.key), event) if event.clean and not event.state.layers else event
        if twin is not event and twin.value == event.value:
            event.right = twin.right
        elif not event.wrote:
            check(event)
