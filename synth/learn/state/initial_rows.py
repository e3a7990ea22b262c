"""Reconstruct the records that every episode starts with."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from itertools import pairwise

from toolfarm.common.values import ABSENT, Json, key_text
from toolfarm.environments.rules.run import UNSURE
from toolfarm.environments.store.state import Base, Key, Row
from toolfarm.replay.canonical import encoded
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Event, Op, Projection, RowId, RowObservation, Table
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.schema import trees
from toolfarm.synth.learn.state.attribution import CERTAIN, InsertAttribution
from toolfarm.synth.learn.state.tracking import History

# How far a first observation of a field can be trusted to show its initial value.
_WRITTEN, _DOUBTFUL, _LIKELY, _CLEAN = range(4)


def build_world(dataset: Dataset, attribution: InsertAttribution, history: History | None) -> None:
    """`history` is the last replay, which says what each operation is known to touch."""
    initial, made = _sort_out(dataset, attribution, history)
    initial = trees.without_later(dataset, initial, made)
    votes: dict[RowId, dict[str, list[tuple[int, Json, Event]]]] = defaultdict(dict)
    for trace in dataset.traces:
        writes: list[Event] = []
        counted: set[tuple[RowId, str]] = set()
        for event in trace:
            writes += [event] * event.wrote
            for observation in event.observations:
                place = observation.place
                if place not in initial or ((event.trace, place) in made and not event.clean):
                    continue
                fields = [name for name in observation.covers if (place, name) not in counted]
                counted.update((place, name) for name in fields)
                for name in fields:
                    trust, cause = _trust(place, name, writes[-40:], attribution, history)
                    votes[place].setdefault(name, []).append((trust, observation.row.get(name, ABSENT), cause or event))
    dataset.rows, dataset.shown = {name: {} for name in dataset.tables}, {}
    listed = (one for event in dataset.events() for one in event.observations if one.projection.keeps_order)
    orders = {one.place: one.row for one in sorted(listed, key=lambda one: len(one.row))}
    conflicts: Counter[str] = Counter()
    for place, by_field in votes.items():
        row: Row = {}
        dataset.shown[place] = set()
        for name, cast in by_field.items():
            trust, value, cause, agreed = _elect(cast)
            conflicts[place[0]] += not agreed
            if trust == _WRITTEN and history is not None and name not in dataset.tables[place[0]].key:
                value, row[UNSURE] = history.undo(cause, place[0], name, value), [*row.get(UNSURE, ()), name]
            if trust > _DOUBTFUL:
                dataset.shown[place].add(name)
            if value is not ABSENT:
                row[name] = value
        dataset.rows[place[0]][place[1]] = {name: row[name] for name in orders.get(place, ()) if name in row} | row
    for table in dataset.tables.values():
        if table.is_tree:
            trees.complete(dataset, table)
        dataset.rows[table.name] = _in_stored_order(dataset, table)
    dataset.notes = [
        f"{table}: {count} field(s) had different initial values in different episodes. The commonest was kept."
        for table, count in conflicts.items()
        if count
    ]
    dataset.base = Base({name: table.spec for name, table in dataset.tables.items()}, dataset.rows.__getitem__)


def _sort_out(
    dataset: Dataset, attribution: InsertAttribution, history: History | None
) -> tuple[set[RowId], set[tuple[int, RowId]]]:
    """The initial records, and the records that each trace made."""
    initial: set[RowId] = set()
    listings: dict[tuple[Op, bytes], set[RowId]] = {}
    for event in dataset.events():
        if event.clean:
            listings[event.op, event.key] = {observation.place for observation in event.observations}
            initial |= listings[event.op, event.key]
    firsts: list[tuple[Event, RowObservation, bool]] = []
    for trace in dataset.traces:
        met: set[RowId] = set()
        listed: dict[tuple[Op, bytes], set[RowId]] = {}
        for event in trace:
            before = listed.get((event.op, event.key), listings.get((event.op, event.key)))
            for observation in event.observations:
                if observation.place not in met and observation.place not in initial:
                    was_missing = before is not None and observation.place not in before and not event.op.writes
                    firsts.append((event, observation, was_missing))
                met.add(observation.place)
            listed[event.op, event.key] = {observation.place for observation in event.observations}
    later = _numbered_later(attribution, firsts)
    initial |= _recurring(dataset, attribution, firsts) - later
    firsts = [first for first in firsts if first[1].place not in initial]
    made: dict[tuple[int, RowId], Event] = {}
    for _ in range(1 if history else 2):
        made = {}
        for event, observation, was_missing in firsts:
            maker, score = attribution.maker(event, observation)
            if maker is None:
                continue
            # After a removal, a result of limited length shows a record that it had no room for.
            is_new = was_missing and score >= 0 and maker.op.verb not in priors.REMOVES
            if score >= CERTAIN or is_new or observation.place in later:
                made[event.trace, observation.place] = maker
        attribution.learn_rates([(maker, place) for (_, place), maker in made.items()])
    newcomers: dict[int, set[str]] = defaultdict(set)
    for number, (_, key) in made:
        newcomers[number] |= {key} if not key.isdecimal() else set()
    tally: dict[RowId, int] = defaultdict(int)
    for event, observation, _ in firsts:
        maker, score = attribution.maker(event, observation)
        # Nothing that was there from the start can belong to a record that was made later.
        owners = {key_text(value) for name, value in observation.row.items() if name[:1] == "_" or priors.is_id(name)}
        if maker is not None and owners & newcomers[event.trace] - dataset.old_values:
            made.setdefault((event.trace, observation.place), maker)
        is_made = (event.trace, observation.place) in made
        could_be = maker is not None and score > 0.3 and attribution.rates[maker.op, observation.place[0]] > 0.05
        tally[observation.place] += -1 if is_made else 1 if could_be else 4
    return initial | {place for place, count in tally.items() if count > 0} - later, set(made)


def _numbered_later(attribution: InsertAttribution, firsts: list[tuple[Event, RowObservation, bool]]) -> set[RowId]:
    """The records whose number is no lower than the one that a counter usually starts from."""
    numbered = [(event, one) for event, one, _ in firsts if one.key.isdecimal() and len(one.key) < 8]
    made: dict[str, Counter[int]] = defaultdict(Counter)
    for event, observation in numbered:
        if event.wrote and attribution.announces(event, observation):
            made[observation.place[0]][int(observation.key)] += 1
    starts = {table: counts.most_common(1)[0] for table, counts in made.items()}
    starts = {table: start for table, start in starts.items() if start[1] > max(2, 0.2 * made[table].total())}
    lowest = {
        table: min(key for key, times in made[table].items() if times > 0.3 * most)
        for table, (_, most) in starts.items()
    }
    return {one.place for _, one in numbered if 0 <= int(one.key) - lowest.get(one.place[0], 10**9) < 30}


def _recurring(
    dataset: Dataset, attribution: InsertAttribution, firsts: list[tuple[Event, RowObservation, bool]]
) -> set[RowId]:
    """The records that turn up alike in several traces, under a key that no write had mentioned."""
    counts: Counter[tuple[RowId, bytes]] = Counter()
    traces = Counter(observation.place for _, observation, _ in firsts)
    for event, observation, was_missing in firsts:
        own = observation.key.rpartition(" | ")[2]
        writes = [one for one in dataset.traces[event.trace][: event.index + 1] if one.wrote]
        if not was_missing and not any(own in attribution.given[one] or own in attribution.said[one] for one in writes):
            counts[observation.place, encoded(observation.row)] += not observation.projection.table.is_tree
    return {place for (place, _), times in counts.items() if times > max(1, 0.4 * traces[place])}


def _trust(
    place: RowId, name: str, writes: list[Event], attribution: InsertAttribution, history: History | None
) -> tuple[int, Event | None]:
    if not writes:
        return _CLEAN, None
    own = place[1].rpartition(" | ")[2]
    trust = _LIKELY
    for write in writes:
        is_linked = own in attribution.given[write] or any(
            observation.place == place for observation in write.observations
        )
        if history is None:
            trust = _DOUBTFUL if is_linked else trust
        elif name in write.changed.get(place, ()) or (is_linked and name in history.touches[write.op, place[0]]):
            return _WRITTEN, write
        elif name in history.touches[write.op, place[0]]:
            trust = _DOUBTFUL
    return trust, None


def _elect(cast: list[tuple[int, Json, Event]]) -> tuple[int, Json, Event, bool]:
    """The commonest value among the most trusted, and whether the clean observations all agree."""
    best = max(trust for trust, _, _ in cast)
    top = [vote for vote in cast if vote[0] == best]
    if all(vote[1] == top[0][1] for vote in top):
        return (*top[0], True)
    spelled = [b"" if vote[1] is ABSENT else encoded(vote[1]) for vote in top]
    counts = Counter(spelled)
    winner = max(counts, key=lambda text: (counts[text], -len(text)))
    return (*top[spelled.index(winner)], best != _CLEAN)


def _natural(key: Key) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", key)]


def _in_stored_order(dataset: Dataset, table: Table) -> dict[Key, Row]:
    """Order the rows as the listings do that no field's order explains."""
    rows = dataset.rows[table.name]
    sequences: list[list[Key]] = []
    for projection in table.projections:
        listings = [
            [one for one in event.observations if one.projection is projection] for event in projection.outcome.events
        ]
        listings = [listing for listing in listings if len(listing) > 1]
        if (
            listings
            and not projection.outcome.op.writes
            and projection.path.count("*") == 1
            and not _is_embedded(projection)
        ):
            sequences += _unexplained(projection, listings, rows)
            # A record that a trace removed and made again stands elsewhere, so untouched listings count for more.
            untouched = [
                [one for one in e.observations if one.projection is projection]
                for e in projection.outcome.events
                if e.clean
            ]
            sequences += _unexplained(projection, listings, rows, untouched) * 8
    return {key: rows[key] for key in merge_orders(sequences, sorted(rows, key=_natural))}


def _is_embedded(projection: Projection) -> bool:
    return projection.parent is not None and any(shown is projection for shown, _ in projection.parent.embeds.values())


def _unexplained(
    projection: Projection,
    listings: list[list[RowObservation]],
    rows: dict[Key, Row],
    only: list[list[RowObservation]] | None = None,
) -> list[list[Key]]:
    pairs = [pair for listing in listings for pair in pairwise(listing)]
    ages = Counter((first.key in rows, second.key in rows) for first, second in pairs)
    step = -1 if ages[False, True] > 10 * ages[True, False] + 1 else 1
    for name in projection.fields.values():
        values: list[tuple[Json, Json]] = [(first.row.get(name), second.row.get(name)) for first, second in pairs]
        comparable = [(a, b) for a, b in values if type(a) is type(b) and type(a) in (str, int, float) and a != b]
        rising = sum(a < b for a, b in comparable)
        if (
            len(comparable) > max(5, 0.3 * len(pairs))
            and rising in (0, len(comparable))
            and name not in projection.table.key
        ):
            ties = [(a, b) for a, b in pairs if key_text(a.row.get(name)) == key_text(b.row.get(name))]
            return [[first.key, second.key] for first, second in ties if only is None]
    return [[observation.key for observation in listing[::step]] for listing in (listings if only is None else only)]
