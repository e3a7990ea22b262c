"""Reconstruct the records that every episode starts with."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from itertools import pairwise

from toolfarm.environments.rules.run import UNSURE
from toolfarm.environments.state import Base, Key, Row
from toolfarm.environments.values import ABSENT, key_text
from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import Json
from toolfarm.synth.learn import naming, trees
from toolfarm.synth.learn.births import CERTAIN, Births
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.study import Event, Op, Place, Sighting, Site, Study, Table
from toolfarm.synth.learn.timeline import History

# How far a first sighting of a field can be trusted to show its initial value.
_WRITTEN, _DOUBTFUL, _LIKELY, _CLEAN = range(4)


def build_world(study: Study, births: Births, history: History | None) -> None:
    """`history` is the last replay, which says what each operation is known to touch."""
    initial, made = _sort_out(study, births, history)
    initial = trees.without_later(study, initial, made)
    votes: dict[Place, dict[str, list[tuple[int, Json, Event]]]] = defaultdict(dict)
    for trace in study.traces:
        writes: list[Event] = []
        counted: set[tuple[Place, str]] = set()
        for event in trace:
            writes += [event] * event.wrote
            for sighting in event.sightings:
                place = sighting.place
                if place not in initial or ((event.trace, place) in made and not event.clean):
                    continue
                fields = [name for name in sighting.covers if (place, name) not in counted]
                counted.update((place, name) for name in fields)
                for name in fields:
                    trust, culprit = _trust(place, name, writes[-40:], births, history)
                    votes[place].setdefault(name, []).append((trust, sighting.row.get(name, ABSENT), culprit or event))
    study.rows, study.shown = {name: {} for name in study.tables}, {}
    listed = (one for event in study.events() for one in event.sightings if one.site.keeps_order)
    orders = {one.place: one.row for one in sorted(listed, key=lambda one: len(one.row))}
    conflicts: Counter[str] = Counter()
    for place, by_field in votes.items():
        row: Row = {}
        study.shown[place] = set()
        for name, cast in by_field.items():
            trust, value, culprit, agreed = _elect(cast)
            conflicts[place[0]] += not agreed
            if trust == _WRITTEN and history is not None and name not in study.tables[place[0]].key:
                value, row[UNSURE] = history.undo(culprit, place[0], name, value), [*row.get(UNSURE, ()), name]
            if trust > _DOUBTFUL:
                study.shown[place].add(name)
            if value is not ABSENT:
                row[name] = value
        study.rows[place[0]][place[1]] = {name: row[name] for name in orders.get(place, ()) if name in row} | row
    for table in study.tables.values():
        if table.is_tree:
            trees.complete(study, table)
        study.rows[table.name] = _in_stored_order(study, table)
    study.notes = [
        f"{table}: {count} field(s) had different initial values in different episodes. The commonest was kept."
        for table, count in conflicts.items()
        if count
    ]
    study.base = Base({name: table.spec for name, table in study.tables.items()}, study.rows.__getitem__)


def _sort_out(study: Study, births: Births, history: History | None) -> tuple[set[Place], set[tuple[int, Place]]]:
    """The initial records, and the records that each trace made."""
    initial: set[Place] = set()
    listings: dict[tuple[Op, bytes], set[Place]] = {}
    for event in study.events():
        if event.clean:
            listings[event.op, event.key] = {sighting.place for sighting in event.sightings}
            initial |= listings[event.op, event.key]
    firsts: list[tuple[Event, Sighting, bool]] = []
    for trace in study.traces:
        met: set[Place] = set()
        listed: dict[tuple[Op, bytes], set[Place]] = {}
        for event in trace:
            before = listed.get((event.op, event.key), listings.get((event.op, event.key)))
            for sighting in event.sightings:
                if sighting.place not in met and sighting.place not in initial:
                    was_missing = before is not None and sighting.place not in before and not event.op.writes
                    firsts.append((event, sighting, was_missing))
                met.add(sighting.place)
            listed[event.op, event.key] = {sighting.place for sighting in event.sightings}
    later = _numbered_later(births, firsts)
    initial |= _recurring(study, births, firsts) - later
    firsts = [first for first in firsts if first[1].place not in initial]
    made: dict[tuple[int, Place], Event] = {}
    for _ in range(1 if history else 2):
        made = {}
        for event, sighting, was_missing in firsts:
            maker, score = births.maker(event, sighting)
            if maker is not None and (score >= CERTAIN or (was_missing and score >= 0) or sighting.place in later):
                made[event.trace, sighting.place] = maker
        births.learn_rates([(maker, place) for (_, place), maker in made.items()])
    newcomers: dict[int, set[str]] = defaultdict(set)
    for number, (_, key) in made:
        newcomers[number] |= {key} if not key.isdecimal() else set()
    tally: dict[Place, int] = defaultdict(int)
    for event, sighting, _ in firsts:
        maker, score = births.maker(event, sighting)
        # Nothing that was there from the start can belong to a record that was made later.
        owners = {key_text(value) for name, value in sighting.row.items() if name[:1] == "_" or naming.is_id(name)}
        if maker is not None and owners & newcomers[event.trace] - study.old_values:
            made.setdefault((event.trace, sighting.place), maker)
        is_made = (event.trace, sighting.place) in made
        could_be = maker is not None and score > 0.3 and births.rates[maker.op, sighting.place[0]] > 0.05
        tally[sighting.place] += -1 if is_made else 1 if could_be else 4
    return initial | {place for place, count in tally.items() if count > 0} - later, set(made)


def _numbered_later(births: Births, firsts: list[tuple[Event, Sighting, bool]]) -> set[Place]:
    """The records whose number is no lower than the one that a counter usually starts from."""
    numbered = [(event, one) for event, one, _ in firsts if one.key.isdecimal() and len(one.key) < 8]
    made: dict[str, Counter[int]] = defaultdict(Counter)
    for event, sighting in numbered:
        if event.wrote and births.announces(event, sighting):
            made[sighting.place[0]][int(sighting.key)] += 1
    starts = {table: counts.most_common(1)[0] for table, counts in made.items()}
    starts = {table: start for table, start in starts.items() if start[1] > max(2, 0.2 * made[table].total())}
    lowest = {
        table: min(key for key, times in made[table].items() if times > 0.3 * most)
        for table, (_, most) in starts.items()
    }
    return {one.place for _, one in numbered if 0 <= int(one.key) - lowest.get(one.place[0], 10**9) < 30}


def _recurring(study: Study, births: Births, firsts: list[tuple[Event, Sighting, bool]]) -> set[Place]:
    """The records that turn up alike in several traces, under a key that no write had mentioned."""
    counts: Counter[tuple[Place, bytes]] = Counter()
    traces = Counter(sighting.place for _, sighting, _ in firsts)
    for event, sighting, was_missing in firsts:
        own = sighting.key.rpartition(" | ")[2]
        writes = [one for one in study.traces[event.trace][: event.index + 1] if one.wrote]
        if not was_missing and not any(own in births.given[one] or own in births.said[one] for one in writes):
            counts[sighting.place, encoded(sighting.row)] += not sighting.site.table.is_tree
    return {place for (place, _), times in counts.items() if times > max(1, 0.4 * traces[place])}


def _trust(
    place: Place, name: str, writes: list[Event], births: Births, history: History | None
) -> tuple[int, Event | None]:
    if not writes:
        return _CLEAN, None
    own = place[1].rpartition(" | ")[2]
    trust = _LIKELY
    for write in writes:
        is_linked = own in births.given[write] or any(sighting.place == place for sighting in write.sightings)
        if history is None:
            trust = _DOUBTFUL if is_linked else trust
        elif name in write.changed.get(place, ()) or (is_linked and name in history.touches[write.op, place[0]]):
            return _WRITTEN, write
        elif name in history.touches[write.op, place[0]]:
            trust = _DOUBTFUL
    return trust, None


def _elect(cast: list[tuple[int, Json, Event]]) -> tuple[int, Json, Event, bool]:
    """The commonest value among the most trusted, and whether the clean sightings all agree."""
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


def _in_stored_order(study: Study, table: Table) -> dict[Key, Row]:
    """Order the rows as the listings do that no field's order explains."""
    rows = study.rows[table.name]
    sequences: list[list[Key]] = []
    for site in table.sites:
        listings = [[one for one in event.sightings if one.site is site] for event in site.outcome.events]
        listings = [listing for listing in listings if len(listing) > 1]
        if listings and not site.outcome.op.writes and site.path.count("*") == 1 and not _is_embedded(site):
            sequences += _unexplained(site, listings, rows)
            # A record that a trace removed and made again stands elsewhere, so untouched listings count for more.
            untouched = [[one for one in e.sightings if one.site is site] for e in site.outcome.events if e.clean]
            sequences += _unexplained(site, listings, rows, untouched) * 8
    return {key: rows[key] for key in merge_orders(sequences, sorted(rows, key=_natural))}


def _is_embedded(site: Site) -> bool:
    return site.parent is not None and any(shown is site for shown, _ in site.parent.embeds.values())


def _unexplained(
    site: Site, listings: list[list[Sighting]], rows: dict[Key, Row], only: list[list[Sighting]] | None = None
) -> list[list[Key]]:
    pairs = [pair for listing in listings for pair in pairwise(listing)]
    ages = Counter((first.key in rows, second.key in rows) for first, second in pairs)
    step = -1 if ages[False, True] > 10 * ages[True, False] + 1 else 1
    for name in site.fields.values():
        values: list[tuple[Json, Json]] = [(first.row.get(name), second.row.get(name)) for first, second in pairs]
        comparable = [(a, b) for a, b in values if type(a) is type(b) and type(a) in (str, int, float) and a != b]
        rising = sum(a < b for a, b in comparable)
        if len(comparable) > max(5, 0.3 * len(pairs)) and rising in (0, len(comparable)) and name not in site.table.key:
            ties = [(a, b) for a, b in pairs if key_text(a.row.get(name)) == key_text(b.row.get(name))]
            return [[first.key, second.key] for first, second in ties if only is None]
    return [[sighting.key for sighting in listing[::step]] for listing in (listings if only is None else only)]
