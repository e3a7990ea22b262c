"""Gather the spots that show the same records into tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from toolfarm.environments.values import ABSENT, KEY_SEPARATOR, key_text
from toolfarm.replay.trace import Json
from toolfarm.synth.learn import naming
from toolfarm.synth.learn.embeds import Embedding, embeddings, reduce_to_keys
from toolfarm.synth.learn.keys import choose_key, key_from, scopes
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.paths import FULL, add_full_paths, listing_of
from toolfarm.synth.learn.sightings import sight, variants_of
from toolfarm.synth.learn.spots import BARE, PARENT, Instance, Spot, at, is_map, is_scalar, spots_of, with_arguments
from toolfarm.synth.learn.study import ITEM, NESTED, Event, Op, Site, Study, Table
from toolfarm.synth.learn.trees import mark_trees
from toolfarm.synth.learn.windows import find_window
from toolfarm.synth.learn.writes import WINDOW, texts_in
from toolfarm.synth.words import plural, words


class _Known:
    """What a table's sites have shown so far."""

    def __init__(self) -> None:
        self.rows: dict[str, list[tuple[Event, dict[str, Json]]]] = defaultdict(list)
        self.values: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, site: Site, spot: Spot) -> None:
        for event, shown in spot.instances:
            row = {stored: shown[name] for name, stored in site.fields.items() if name in shown}
            self.rows[site.table.spec.key_of(row)].append((event, row))
            for name, value in row.items():
                self.values[name][key_text(value) if is_scalar(value) else str(len(value))] += 1

    def beside(self, key: str, event: Event) -> dict[str, Json]:
        """The record as it most likely was at this call."""
        seen = self.rows.get(key, [])
        near = [one for one in seen if one[0].trace == event.trace]
        near.sort(key=lambda one: (one[0].index >= event.index, -abs(one[0].index - event.index)))
        return {
            name: value for _, row in near or [one for one in seen if one[0].clean][:8] for name, value in row.items()
        }

    def is_telling(self, name: str) -> bool:
        counts = self.values[name]
        return max(counts.values()) < 0.7 * counts.total() or len(self.rows) < 3


class _Gatherer:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.known: dict[Table, _Known] = defaultdict(_Known)
        self.spots: dict[Site, Spot] = {}
        self.written = {text for event in study.events() if event.wrote for text in texts_in(event.args)}
        self.parameters = {name for op in study.ops for name in op.properties}
        self.asked = {text for event in study.events() for text in texts_in(event.args)}

    def gather(self) -> None:
        outcomes = [outcome for op in self.study.ops for outcome in op.outcomes if not outcome.refused]
        spots = [spot for outcome in outcomes for spot in spots_of(outcome)]
        spots = [spot for spot in spots if not _is_fixed_catalogue(spot) and not self.has_given_fields(spot)]
        spots = [spot for spot in spots if not self.join_paths(spot)]
        keys = {spot: None if spot.scalar else choose_key(spot, self.asked) for spot in spots}

        def rank(spot: Spot) -> tuple[bool, bool, bool, int]:
            key = keys[spot] or ()
            distinct = len({key_from(one, key) for one in spot.instances if one.event.clean})
            return spot.outcome.op.writes, not key, spot.path.count(ITEM) > 1, -distinct * len(spot.own)

        waiting = []
        for spot in sorted(spots, key=rank):
            key = keys[spot]
            if not self.attach(spot, key):
                if key and not (spot.outcome.op.writes and self.is_held(spot, key)):
                    self.found(spot, key, plural(spot.context or "record"))
                else:
                    waiting.append(spot)
        for op in self.study.ops:
            if not op.writes and not any(spot.scalar and spot.outcome.op is op for spot in waiting):
                self.keep_answers(op)
        for spot in waiting:
            if not spot.outcome.sites or spot.scalar:
                self.attach(spot, None)
        for op in self.study.ops:
            if not op.writes:
                self.keep_answers(op)
        for site in list(self.spots):
            self.lift_children(site)
        tables = {table: known.rows for table, known in self.known.items()}
        found = [one for table in tables for one in embeddings(table, self.spots, tables)]
        # The copies are taken as sightings, so they must not themselves hold anything that is stored as keys.
        holders = {(one.site.table, one.site.fields[one.name]) for one in found}
        for one in found:
            if not any((one.target, name) in holders for name in one.inner.own):
                self.embed(one)

    def embed(self, embedding: Embedding) -> None:
        site, name, inner, target, is_mixed = embedding
        reduce_to_keys(self.spots[site], embedding)
        fields = {name: name for name in inner.own or target.fields if name[:1] != "_"}
        if inner.instances and not site.outcome.op.writes:
            shown = self.add(inner, target, fields)
        else:
            shown = Site(site.outcome, inner.path, target, fields, list(fields), required={*target.key})
        shown.parent, site.embeds[name] = site, (shown, is_mixed)

    def join_paths(self, spot: Spot) -> bool:
        """Keep the records of a folder's listing under their whole paths, from which their names follow."""
        listing = listing_of(spot, self.asked)
        if listing is not None:
            add_full_paths(spot, listing)
            service = spot.outcome.op.operation.service
            table = self.tree_of(service) or self.study.add_table("entries", ("path",), service)
            table.is_tree = True
            self.add(spot, table, {FULL: "path"} | {name: name for name in spot.own if name != listing.name})
        return listing is not None

    def tree_of(self, service: str) -> Table | None:
        return next((table for table in self.known if table.is_tree and table.service == service), None)

    def is_held(self, spot: Spot, key: tuple[str, ...]) -> bool:
        """Whether the spot only reports on records that the call names and a table already has."""
        named = [one.shown[key[0]] for one in spot.instances if one.shown[key[0]] in one.event.args.values()]
        held = (known.rows for table, known in self.known.items() if table.key == key)
        return any(sum(key_text(value) in rows for value in named) > 0.7 * len(spot.instances) for rows in held)

    def found(self, spot: Spot, key: tuple[str, ...], name: str) -> Site:
        fields = {name: _stored(name) for name in (*spot.own, *key, *scopes(spot, key))}
        service = spot.outcome.op.operation.service
        return self.add(spot, self.study.add_table(naming.identifier(name), tuple(map(_stored, key)), service), fields)

    def add(self, spot: Spot, table: Table, fields: dict[str, str]) -> Site:
        site = Site(spot.outcome, spot.path, table, fields, scalar=spot.scalar, section=spot.section)
        orders = dict.fromkeys(tuple(name for name in one.shown if name[:1] != "$") for one in spot.instances)
        site.order = merge_orders(list(orders), spot.own)
        site.keeps_order = any([name for name in site.order if name in one] != list(one) for one in orders)
        site.required = {name for name in spot.own if spot.names[name] == len(spot.instances)}
        site.variants = variants_of(spot, site)
        spot.outcome.sites[spot.path] = site
        table.sites.append(site)
        table.fields.update(dict.fromkeys(fields.values()))
        self.spots[site] = spot
        self.known[table].add(site, spot)
        return site

    def keep_answers(self, op: Op) -> None:
        """Store a read that shows no records as a table of its answers, keyed by its arguments."""
        outcomes = [outcome for outcome in op.outcomes if not outcome.refused]
        events = [event for outcome in outcomes[:1] for event in outcome.events]
        if not events or any(one.sites for one in outcomes) or all(one.value == events[0].value for one in events):
            return
        uses = Counter(name for event in events for name in event.args)
        window = find_window(events)
        bounds = window[1:] if window else ()
        key = tuple(f"${name}" for name in uses if uses[name] > 0.25 * len(events) and name not in bounds)
        bare = not all(type(event.value) is dict for event in events) or is_map([event.value for event in events])
        bare = bare or self.has_given_fields(Spot(outcomes[0], (), [Instance(one, one.value) for one in events]))
        instances = [
            Instance(event, {**({BARE: event.value} if bare else event.value), **_arguments(event, bounds)})
            for event in events
            if all(f"${name}" in key or name in bounds for name in event.args)
            and (window is None or window.is_whole(event))
        ]
        spot = Spot(outcomes[0], (), instances, scalar=bare)
        tree = self.tree_of(op.operation.service) if len(key) == 1 else None
        if tree and sum(key_text(one.shown.get(key[0])) in self.known[tree].rows for one in instances) > 0.3 * len(
            events
        ):
            self.add(spot, tree, {key[0]: tree.key[0]} | {name: "content" if bare else name for name in spot.own})
        elif instances:
            name = plural(spot.context) if key and not bare and spot.context else spot.context or op.name
            site = self.found(spot, key, name)
            site.table.is_view, site.window = True, window.node if window else None

    def has_given_fields(self, spot: Spot) -> bool:
        """Whether callers choose the fields' names, as in a map: writes take each as a value, never as an argument."""
        return not spot.path and len(spot.own) > 1 and {*spot.own} <= self.written - self.parameters

    def attach(self, spot: Spot, key: tuple[str, ...] | None, strict: bool = False) -> Site | None:
        """Make the spot a site of the table whose records it shows, if there is one."""
        # A bare value, or a verdict, says too little to be matched with another read's answers.
        is_slight = spot.scalar or (len(spot.own) < 3 and spot.outcome.op.writes)
        tables = [table for table in self.known if table.key and not (table.is_view and is_slight)]
        offers = [(*offer, table) for table in tables for offer in self.offers(spot, table)]
        # A record with an id of its own only refers to a table that has no such id.
        offers = [offer for offer in offers if not key or not _is_own_id(spot, key[-1]) or key[-1] in offer[1]]
        if not offers and key and not strict:
            offers = [(0, fields, table) for table in self.known if (fields := _same_shape(spot, key, table))]
        if not offers:
            return None
        _, fields, table = max(offers, key=lambda offer: offer[0])
        if strict and len([name for name in spot.own if name not in fields]) > 0.25 * len(spot.own):
            return None
        if not spot.outcome.op.writes:
            own_key = tuple(name for name, stored in fields.items() if stored in table.key)
            for name in (*spot.own, *scopes(spot, own_key)):
                if name not in fields:
                    taken = _stored(name) in table.fields and name[:1] != "$"
                    fields[name] = f"{name}_{len(table.sites) + 1}" if taken else _stored(name)
        elif _is_whole(spot, table) and table.key[-1] in fields:
            extras = [name for name in spot.own if name not in fields and name not in table.fields]
            fields |= {name: name for name in extras if not naming.is_bookkeeping(name) and self.lasts(spot, table)}
        return self.add(spot, table, fields)

    def lasts(self, spot: Spot, table: Table) -> bool:
        """Whether what a write alone shows may be stored: no read has shown the record without it afterwards."""
        return not any(
            other.trace == event.trace and other.index > event.index and not other.op.writes
            for event, shown in spot.instances
            for other, _ in self.known[table].rows.get(table.spec.key_of(shown), ())
        )

    def offers(self, spot: Spot, table: Table) -> Iterator[tuple[float, dict[str, str]]]:
        known = self.known[table]
        sample = spot.instances[:: max(1, len(spot.instances) // 150)]
        choices: list[list[str]] = []
        for part in table.key:
            held = known.values[part]
            hits = {name: sum(key_text(one.shown.get(name, ABSENT)) in held for one in sample) for name in spot.names}
            fitting = [name for name in hits if hits[name] >= 0.15 * len(sample) and name != PARENT]
            fitting = [name for name in fitting if name[:1] != "$" or not spot.many or part != table.key[-1]]
            if spot.names[part] == len(spot.instances) and naming.key_likeness(part, "") >= 2 and spot.many:
                fitting = [name for name in fitting if name == part or len(table.key) > 1]
            if all(len(text) < 4 for text in held):
                # Small numbers overlap by chance.
                fitting = [name for name in fitting if _may_refer(spot, name, part, table)]
            choices.append(sorted(fitting, key=lambda name: (_stored(name) != part, name[:1] == "$", -hits[name])))
        if not all(choices):
            return
        for last in choices[-1][:3]:
            names = (*(choice[0] for choice in choices[:-1]), last)
            if len(set(names)) < len(names) or any(spot.names[name] < 0.9 * len(spot.instances) for name in names):
                continue
            pairs = [(one, known.beside(KEY_SEPARATOR.join(key_from(one, names)), one.event)) for one in sample]
            offer = self.compare(spot, table, names, [(one, row) for one, row in pairs if row], len(sample))
            if not offer and spot.outcome.op.writes:
                fresh = [(one, row) for one, row in pairs if self.is_seen_next(one, known, names)]
                offer = self.compare(spot, table, names, fresh, len(fresh)) if len(fresh) > 1 else None
            if offer:
                yield offer

    def is_seen_next(self, instance: Instance, known: _Known, names: tuple[str, ...]) -> bool:
        """Whether a read shows the record after this write, before another write names it."""
        event, key = instance.event, KEY_SEPARATOR.join(key_from(instance, names))
        readers = {other for other, _ in known.rows.get(key, ()) if not other.op.writes}
        later = self.study.traces[event.trace][event.index + 1 : event.index + WINDOW]
        return (
            next((one for one in later if one in readers or (one.wrote and key in texts_in(one.args))), None) in readers
        )

    def compare(
        self, spot: Spot, table: Table, key: tuple[str, ...], seen: list[tuple[Instance, Json]], sampled: int
    ) -> tuple[float, dict[str, str]] | None:
        """Match the spot's fields with the table's, by what they hold for the same records."""
        known, fields = self.known[table], dict(zip(key, table.key))
        pairs = [(one.shown, row) for one, row in seen]
        agreed = clashed = 0
        hidden = scopes(spot, key) if pairs else []
        for name in sorted((*spot.own, *hidden), key=lambda name: name not in table.fields):
            if name in fields:
                continue
            rates = {}
            for stored in table.fields:
                both = [_agrees(shown[name], row[stored]) for shown, row in pairs if name in shown and stored in row]
                if both and stored not in fields.values():
                    rates[stored] = sum(both) / len(both)
            reads = [site for site in table.sites if not site.outcome.op.writes]
            if (
                spot.outcome.op.writes
                and len(pairs) > 2
                and name in table.fields
                and reads
                and all(name in site.fields for site in reads)
            ):
                # Every read would show it, and none did for these records.
                rates.setdefault(name, 0)
            # A write may change a field of every record that it shows.
            is_changed = spot.outcome.op.writes and key == table.key and _is_whole(spot, table)
            # So may writes in between, unless one side is merely the other cut short.
            untouched = sum(one.event.clean and name in row for one, row in seen)
            is_cut = any(str(row.get(name)).startswith(str(shown.get(name))[:-3][:40] or "\0") for shown, row in pairs)
            is_changed = is_changed or (
                key == table.key and not spot.outcome.op.writes and not untouched and not is_cut
            )
            if (
                name in table.fields
                and name not in fields.values()
                and (
                    rates.get(name, 1) > (0.5 if spot.outcome.op.writes else 0.1 if key == table.key else 0.3)
                    or is_changed
                )
            ):
                fields[name] = name
                agreed += name in rates and known.is_telling(name)
                continue
            twins = [stored for stored in rates if rates[stored] >= 0.8 and stored not in spot.names]
            twins = [stored for stored in twins if known.is_telling(stored) or naming.related(name, stored)]
            if twins:
                fields[name] = max(twins, key=lambda stored: (naming.related(name, stored), rates[stored]))
                agreed += len({repr(shown.get(name)) for shown, _ in pairs}) > 2 and name[:1] != "$"
            elif name in rates and known.is_telling(name) and not naming.is_bookkeeping(name):
                clashed += 1
        overlap = len(pairs) / sampled
        is_same_service = table.service == spot.outcome.op.operation.service
        if not pairs or clashed > agreed or (spot.scalar and overlap < 0.5):
            return None
        if not agreed:
            # Nothing but the key is shared, as when one tool shows a part of a record that no other does.
            is_named = naming.related(spot.context, table.name) or spot.scalar
            is_whole = (not spot.outcome.op.writes or len(key) > 1) and set(spot.own) <= fields.keys()
            if not (is_same_service and overlap > 0.3 and (is_whole or (is_named and key[-1][:1] != "$"))):
                return None
            if spot.outcome.op.writes and len(fields) == len(key) and not (len(key) > 1 and key == table.key):
                return None
        elif not is_same_service and (agreed < 2 or key[-1] != table.key[-1]):
            return None
        return agreed + overlap + (key[-1] == table.key[-1]) - clashed, fields

    def lift_children(self, site: Site) -> None:
        """A list inside a record whose items are another table's rows, each under one parent, is a join."""
        spot = self.spots[site]
        own_key = tuple(name for name, stored in site.fields.items() if stored in site.table.key)
        for name in [] if site.scalar else spot.own:
            children = [
                with_arguments(one.event, {**item, PARENT: one.shown.get(own_key[-1]) if own_key else ""})
                for one in spot.instances
                for item in at(one.shown, (name, ITEM))
                if type(item) is dict
            ]
            inner = Spot(spot.outcome, (*spot.path, name, ITEM), children)
            ids = [child for child in inner.own if naming.key_likeness(child, name) >= 3]
            is_stored = name in site.table.fields and name not in site.table.derived and site is not site.table.sites[0]
            parents: dict[str, set[str]] = defaultdict(set)
            for child in children if ids else ():
                if child.event.clean or (spot.outcome.op.writes and not is_stored):
                    parents[f"{child.event.clean or child.event.trace}{child.shown.get(ids[0])}"].add(
                        repr(child.shown[PARENT])
                    )
            if parents and all(len(under) == 1 for under in parents.values()):
                lifted = self.attach(inner, None, strict=True)
                if lifted is not None:
                    lifted.parent = site
                    site.table.derived.add(site.fields.get(name, name))


def _stored(name: str) -> str:
    """Arguments and parents' keys are stored as hidden fields."""
    return {PARENT: "_parent", "$#": "_key"}.get(name) or (f"_{name[1:]}" if name.startswith("$") else name)


def _is_fixed_catalogue(spot: Spot) -> bool:
    """One large object that never changes, and has no key, is not a record."""
    is_fixed = all(one.event.value == spot.instances[0].event.value for one in spot.instances)
    return is_fixed and not spot.many and len(spot.own) > 12 and not any(map(naming.is_id, spot.own))


def _may_refer(spot: Spot, name: str, key: str, table: Table) -> bool:
    said = f"{spot.outcome.op.name}_{spot.path[-2:-1]}" if name == BARE else name
    return naming.related(said, key) or "id" in words(said) or (name != BARE and naming.related(name, table.name))


def _is_whole(spot: Spot, table: Table) -> bool:
    """Whether the spot shows everything that some read of the table does."""
    return any(len(site.required & spot.names.keys()) > max(3, 0.85 * len(site.required)) for site in table.sites)


def _agrees(first: Json, second: Json) -> bool:
    """Equal, or the same object after a few of its fields have changed."""
    if type(first) is dict and type(second) is dict and len(first) > 2 and first.keys() == second.keys():
        return 2 * sum(first[name] == second[name] for name in first) > len(first)
    return bool(first == second)


def _is_own_id(spot: Spot, name: str) -> bool:
    return naming.is_id(name) and (spot.many or spot.outcome.op.writes)


def _arguments(event: Event, but: tuple[str, ...]) -> dict[str, Json]:
    return {f"${name}": value for name, value in event.args.items() if name not in but}


def _same_shape(spot: Spot, key: tuple[str, ...], table: Table) -> dict[str, str] | None:
    """Records that were never seen elsewhere still belong to a table that has their fields."""
    if tuple(map(_stored, key)) != table.key or table.service != spot.outcome.op.operation.service:
        return None
    shared = [name for name in spot.own if name in table.fields]
    has_more = any(spot.names[name] == len(spot.instances) and name not in shared for name in spot.own)
    is_near = len(shared) >= max(6, 0.8 * len(spot.own))
    if has_more and not is_near and not any(site.required <= spot.names.keys() for site in table.sites):
        return None
    is_named = naming.related(spot.context, table.name)
    if len(shared) < (0.6 if is_named else 0.85) * len(spot.own) or len(shared) < (2 if is_named else 6):
        return None
    return {name: _stored(name) for name in (*shared, *key)}


def find_tables(study: Study) -> None:
    gatherer = _Gatherer(study)
    gatherer.gather()
    sight(gatherer.spots)
    mark_trees(study)
    for op in study.ops:
        if op.writes:
            op.log = study.add_table(naming.identifier(f"{op.name}_calls"), ("_step",), op.operation.service)
            op.log.is_log = True
    _index_values(study)


def _index_values(study: Study) -> None:
    held: dict[tuple[str, str, str], None] = {}

    def note(table: str, row: dict[str, Json], prefix: str = "") -> None:
        for name, value in row.items():
            if type(value) is dict and not prefix and not is_map([value]):
                note(table, value, f"{name}.")
            elif type(value) is list and not prefix:
                for item in [item for item in value[:30] if type(item) is dict]:
                    note(
                        table,
                        {part: item[part] for part in item if naming.key_likeness(part, name) >= 3},
                        f"{name}{NESTED}",
                    )
            elif type(value) is int or (type(value) is str and 0 < len(value) <= 200):
                held[key_text(value).lower(), table, prefix + name] = None

    for event in study.events():
        for sighting in event.sightings:
            note(sighting.site.table.name, sighting.row)
        if event.wrote and event.op.log:
            note(event.op.log.name, event.args)
    for value, table, path in held:
        study.owners.setdefault(value, []).append((table, path))
