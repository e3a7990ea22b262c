"""Gather the spots that show the same records into tables."""

from __future__ import annotations

from collections import Counter, defaultdict

from toolfarm.environments.values import key_text
from toolfarm.replay.trace import Json
from toolfarm.synth.learn import naming
from toolfarm.synth.learn.embeds import Embedding, embeddings, reduce_to_keys
from toolfarm.synth.learn.keys import choose_key, key_from, scopes
from toolfarm.synth.learn.matching import Known, is_whole, same_shape, stored_name
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.paths import FULL, add_full_paths, listing_of
from toolfarm.synth.learn.sightings import sight, variants_of
from toolfarm.synth.learn.spots import BARE, MAP_KEY, PARENT, Instance, Spot, at, is_map, spots_of, with_arguments
from toolfarm.synth.learn.study import ITEM, NESTED, Event, Op, Site, Study, Table
from toolfarm.synth.learn.trees import mark_trees
from toolfarm.synth.learn.windows import find_window
from toolfarm.synth.learn.writes import texts_in
from toolfarm.synth.words import plural


class _Gatherer:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.known: dict[Table, Known] = {}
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
            if spot.scalar and MAP_KEY in spot.names:
                self.found(spot, (MAP_KEY,), plural(spot.context or "record"))
            elif not self.attach(spot, key):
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
        fields = {name: stored_name(name) for name in (*spot.own, *key, *scopes(spot, key))}
        service = spot.outcome.op.operation.service
        return self.add(
            spot, self.study.add_table(naming.identifier(name), tuple(map(stored_name, key)), service), fields
        )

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
        self.known.setdefault(table, Known(self.study, table)).add(site, spot)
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
        paths = [key_text(one.shown.get(key[0])) for one in instances] if tree else []
        if tree and sum(path in self.known[tree].rows for path in paths) > 0.3 * len(events):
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
        offers = [(*offer, table) for table in tables for offer in self.known[table].offers(spot)]
        # A record with an id of its own only refers to a table that has no such id.
        offers = [offer for offer in offers if not key or not _is_own_id(spot, key[-1]) or key[-1] in offer[1]]
        if not offers and key and not strict:
            offers = [(0, fields, table) for table in self.known if (fields := same_shape(spot, key, table))]
        if not offers:
            return None
        _, fields, table = max(offers, key=lambda offer: offer[0])
        if strict and len([name for name in spot.own if name not in fields]) > 0.25 * len(spot.own):
            return None
        if not spot.outcome.op.writes:
            own_key = tuple(name for name, stored in fields.items() if stored in table.key)
            for name in (*spot.own, *scopes(spot, own_key)):
                if name not in fields:
                    taken = stored_name(name) in table.fields and name[:1] != "$"
                    fields[name] = f"{name}_{len(table.sites) + 1}" if taken else stored_name(name)
        elif is_whole(spot, table) and table.key[-1] in fields:
            extras = [name for name in spot.own if name not in fields and name not in table.fields]
            fields |= {
                name: name for name in extras if not naming.is_bookkeeping(name) and self.known[table].lasts(spot)
            }
        return self.add(spot, table, fields)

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


def _is_fixed_catalogue(spot: Spot) -> bool:
    """One large object that never changes, and has no key, is not a record."""
    is_fixed = all(one.event.value == spot.instances[0].event.value for one in spot.instances)
    return is_fixed and not spot.many and len(spot.own) > 12 and not any(map(naming.is_id, spot.own))


def _is_own_id(spot: Spot, name: str) -> bool:
    return naming.is_id(name) and (spot.many or spot.outcome.op.writes)


def _arguments(event: Event, but: tuple[str, ...]) -> dict[str, Json]:
    return {f"${name}": value for name, value in event.args.items() if name not in but}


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
