"""Gather the candidates that show the same records into tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from toolfarm.common.values import Json, key_text
from toolfarm.common.words import plural
from toolfarm.environments.rules.functions import total
from toolfarm.environments.store.state import TableSpec
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import ITEM, NESTED, Dataset, Event, Op, Outcome, Projection, Table, texts_in
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.schema.alignment import Known, is_whole, same_shape, stored_name
from toolfarm.synth.learn.schema.candidates import (
    BARE,
    MAP_KEY,
    PARENT,
    CandidatePath,
    Instance,
    at,
    candidate_paths,
    is_map,
    with_arguments,
)
from toolfarm.synth.learn.schema.embeds import Embedding, embeddings, reduce_to_keys
from toolfarm.synth.learn.schema.keys import choose_key, is_log, key_from, scopes, stated_key
from toolfarm.synth.learn.schema.paths import FULL, add_full_paths, listing_of
from toolfarm.synth.learn.schema.projections import sight, variants_of
from toolfarm.synth.learn.schema.trees import mark_trees
from toolfarm.synth.learn.schema.windows import find_window


class _Gatherer:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.known: dict[Table, Known] = {}
        self.candidates: dict[Projection, CandidatePath] = {}
        self.written = {text for event in dataset.events() if event.wrote for text in texts_in(event.args)}
        self.parameters = {name for op in dataset.ops for name in op.properties}
        self.asked = {text for event in dataset.events() for text in texts_in(event.args)}

    def gather(self, stated: Sequence[TableSpec]) -> None:
        outcomes = [outcome for op in self.dataset.ops for outcome in op.outcomes if not outcome.refused]
        candidates = [candidate for outcome in outcomes for candidate in candidate_paths(outcome)]
        candidates = [
            candidate
            for candidate in candidates
            if not _is_fixed_catalogue(candidate) and not self.has_given_fields(candidate)
        ]
        by_name = [candidate for candidate in candidates if _shows_named_field(candidate)]
        candidates = [candidate for candidate in candidates if candidate not in by_name]
        candidates = [candidate for candidate in candidates if not self.join_paths(candidate)]
        keys = {candidate: None if candidate.scalar else choose_key(candidate, self.asked) for candidate in candidates}
        candidates = [candidate for candidate in candidates if not is_log(candidate, keys[candidate])]

        def rank(candidate: CandidatePath) -> tuple[bool, bool, bool, int]:
            key = keys[candidate] or ()
            distinct = len({key_from(one, key) for one in candidate.instances if one.event.clean})
            return candidate.outcome.op.writes, not key, candidate.path.count(ITEM) > 1, -distinct * len(candidate.own)

        candidates = [one for one in sorted(candidates, key=rank) if not self.join_stated(one, stated)]
        waiting = []
        for candidate in candidates:
            key = keys[candidate]
            if candidate.scalar and MAP_KEY in candidate.names:
                self.found(candidate, (MAP_KEY,), plural(candidate.context or "record"))
            elif not self.attach(candidate, key):
                if key and not (candidate.outcome.op.writes and self.is_held(candidate, key)):
                    self.found(candidate, key, plural(candidate.context or "record"))
                else:
                    waiting.append(candidate)
        # A read of one field of a table's records needs no table of its own.
        served = {one.outcome.op for one in by_name if any({*one.own} <= table.fields.keys() for table in self.known)}
        for op in [op for op in self.dataset.ops if op not in served]:
            if not op.writes and not any(candidate.scalar and candidate.outcome.op is op for candidate in waiting):
                self.keep_answers(op)
        for candidate in waiting:
            if not candidate.outcome.projections or candidate.scalar:
                self.attach(candidate, None)
        for op in self.dataset.ops:
            if not op.writes and op not in served:
                self.keep_answers(op)
        for outcome in outcomes:
            self.join_created(outcome)
        for projection in list(self.candidates):
            self.lift_children(projection)
        tables = {table: known.rows for table, known in self.known.items()}
        found = [one for table in tables for one in embeddings(table, self.candidates, tables)]
        # The copies are taken as observations, so they must not themselves hold anything that is stored as keys.
        holders = {(one.projection.table, one.projection.fields[one.name]) for one in found}
        for one in found:
            if not any((one.target, name) in holders for name in one.inner.own):
                self.embed(one)

    def embed(self, embedding: Embedding) -> None:
        projection, name, inner, target, is_mixed = embedding
        reduce_to_keys(self.candidates[projection], embedding)
        fields = {name: name for name in inner.own or target.fields if name[:1] != "_"}
        if inner.instances and not projection.outcome.op.writes:
            shown = self.add(inner, target, fields)
        else:
            shown = Projection(projection.outcome, inner.path, target, fields, list(fields), required={*target.key})
        shown.parent, projection.embeds[name] = projection, (shown, is_mixed)

    def join_paths(self, candidate: CandidatePath) -> bool:
        """Keep the records of a folder's listing under their whole paths, from which their names follow."""
        listing = listing_of(candidate, self.asked)
        if listing is not None:
            add_full_paths(candidate, listing)
            service = candidate.outcome.op.operation.service
            table = self.tree_of(service) or self.dataset.add_table("entries", ("path",), service)
            table.is_tree = True
            self.add(candidate, table, {FULL: "path"} | {name: name for name in candidate.own if name != listing.name})
        return listing is not None

    def join_stated(self, candidate: CandidatePath, stated: Sequence[TableSpec]) -> bool:
        """Keep a read's records in the table that a person has declared for them, under its key."""
        for spec in () if candidate.scalar or candidate.outcome.op.writes else stated:
            if key := stated_key(candidate, spec):
                service = candidate.outcome.op.operation.service
                table = self.dataset.tables.get(spec.name) or self.dataset.add_table(spec.name, spec.key, service)
                fields = {name: stored_name(name) for name in (*candidate.own, *scopes(candidate, key))}
                self.add(candidate, table, fields | dict(zip(key, spec.key)))
                return True
        return False

    def join_created(self, outcome: Outcome) -> None:
        """A call that takes a table's fields and answers with a bare new id has made that record."""
        op, events = outcome.op, outcome.events
        if not op.writes or op.verb not in priors.CREATES:
            return
        if any(type(one.value) not in (str, int) or one.value in one.args.values() for one in events):
            return
        names = [name for name in op.properties if any(name in one.args for one in events)]
        for table, known in self.known.items():
            if table.service != op.operation.service or len(table.key) != 1 or not priors.is_id(table.key[0]):
                continue
            shapes, keys = {*map(total("shape"), known.rows)}, [key_text(one.value) for one in events]
            is_new = all(total("shape")(key) in shapes for key in keys)
            is_new = is_new and not any(event.clean for key in keys for event, _ in known.rows.get(key, ()))
            shown = {(event.trace, key) for key in {*keys} for event, _ in known.rows.get(key, ())}
            if (
                is_new
                and len(shown) < 0.25 * len(events)
                and len(names) > 1
                and {*names} <= table.fields.keys() - {*table.key}
            ):
                instances = [with_arguments(one, {BARE: one.value}) for one in events]
                fields = {BARE: table.key[0]} | {f"${name}": name for name in names}
                self.add(CandidatePath(outcome, (), instances, scalar=True), table, fields)
                return

    def tree_of(self, service: str) -> Table | None:
        return next((table for table in self.known if table.is_tree and table.service == service), None)

    def is_held(self, candidate: CandidatePath, key: tuple[str, ...]) -> bool:
        """Whether the candidate only reports on records that the call names and a table already has."""
        named = [one.shown[key[0]] for one in candidate.instances if one.shown[key[0]] in one.event.args.values()]
        held = (known.rows for table, known in self.known.items() if table.key == key)
        return any(sum(key_text(value) in rows for value in named) > 0.7 * len(candidate.instances) for rows in held)

    def found(self, candidate: CandidatePath, key: tuple[str, ...], name: str) -> Projection:
        fields = {name: stored_name(name) for name in (*candidate.own, *key, *scopes(candidate, key))}
        service = candidate.outcome.op.operation.service
        return self.add(
            candidate, self.dataset.add_table(priors.identifier(name), tuple(map(stored_name, key)), service), fields
        )

    def add(self, candidate: CandidatePath, table: Table, fields: dict[str, str]) -> Projection:
        projection = Projection(
            candidate.outcome, candidate.path, table, fields, scalar=candidate.scalar, section=candidate.section
        )
        orders = dict.fromkeys(tuple(name for name in one.shown if name[:1] != "$") for one in candidate.instances)
        projection.order = merge_orders(list(orders), candidate.own)
        projection.keeps_order = any([name for name in projection.order if name in one] != list(one) for one in orders)
        projection.required = {name for name in candidate.own if candidate.names[name] == len(candidate.instances)}
        projection.variants = variants_of(candidate, projection)
        candidate.outcome.projections[candidate.path] = projection
        table.projections.append(projection)
        table.fields.update(dict.fromkeys(fields.values()))
        self.candidates[projection] = candidate
        self.known.setdefault(table, Known(self.dataset, table)).add(projection, candidate)
        return projection

    def keep_answers(self, op: Op) -> None:
        """Store a read that shows no records as a table of its answers, keyed by its arguments."""
        outcomes = [outcome for outcome in op.outcomes if not outcome.refused]
        events = [event for outcome in outcomes[:1] for event in outcome.events]
        if (
            not events
            or any(one.projections for one in outcomes)
            or all(one.value == events[0].value for one in events)
        ):
            return
        uses = Counter(name for event in events for name in event.args)
        window = find_window(events)
        bounds = window[1:] if window else ()
        key = tuple(f"${name}" for name in uses if uses[name] > 0.25 * len(events) and name not in bounds)
        bare = not all(type(event.value) is dict for event in events) or is_map([event.value for event in events])
        bare = bare or self.has_given_fields(
            CandidatePath(outcomes[0], (), [Instance(one, one.value) for one in events])
        )
        instances = [
            Instance(event, {**({BARE: event.value} if bare else event.value), **_arguments(event, bounds)})
            for event in events
            if all(f"${name}" in key or name in bounds for name in event.args)
            and (window is None or window.is_whole(event))
        ]
        candidate = CandidatePath(outcomes[0], (), instances, scalar=bare)
        tree = self.tree_of(op.operation.service) if len(key) == 1 else None
        paths = [key_text(one.shown.get(key[0])) for one in instances] if tree else []
        if tree and sum(path in self.known[tree].rows for path in paths) > 0.3 * len(events):
            self.add(
                candidate, tree, {key[0]: tree.key[0]} | {name: "content" if bare else name for name in candidate.own}
            )
        elif instances:
            name = plural(candidate.context) if key and not bare and candidate.context else candidate.context or op.name
            projection = self.found(candidate, key, name)
            projection.table.is_view, projection.window = True, window.node if window else None

    def has_given_fields(self, candidate: CandidatePath) -> bool:
        """Whether callers choose the fields' names, as in a map: writes take each as a value, never as an argument."""
        return not candidate.path and len(candidate.own) > 1 and {*candidate.own} <= self.written - self.parameters

    def attach(self, candidate: CandidatePath, key: tuple[str, ...] | None, strict: bool = False) -> Projection | None:
        """Make the candidate a projection of the table whose records it shows, if there is one."""
        # A bare value, or a verdict, says too little to be matched with another read's answers.
        is_slight = candidate.scalar or (len(candidate.own) < 3 and candidate.outcome.op.writes)
        tables = [table for table in self.known if table.key and not (table.is_view and is_slight)]
        tables = [table for table in tables if not self.known[table].is_apart(candidate)]
        offers = [(*offer, table) for table in tables for offer in self.known[table].offers(candidate)]
        # A record with an id of its own only refers to a table that has no such id.
        offers = [offer for offer in offers if not key or not _is_own_id(candidate, key[-1]) or key[-1] in offer[1]]
        if not offers and key and not strict:
            tables = [table for table, known in self.known.items() if not known.is_apart(candidate)]
            offers = [(0, fields, table) for table in tables if (fields := same_shape(candidate, key, table))]
        if not offers:
            return None
        _, fields, table = max(offers, key=lambda offer: offer[0])
        if strict and len([name for name in candidate.own if name not in fields]) > 0.25 * len(candidate.own):
            return None
        if not candidate.outcome.op.writes:
            own_key = tuple(name for name, stored in fields.items() if stored in table.key)
            for name in (*candidate.own, *scopes(candidate, own_key)):
                if name not in fields:
                    taken = stored_name(name) in table.fields and name[:1] != "$"
                    fields[name] = f"{name}_{len(table.projections) + 1}" if taken else stored_name(name)
        elif is_whole(candidate, table) and table.key[-1] in fields:
            extras = [name for name in candidate.own if name not in fields and name not in table.fields]
            fields |= {
                name: name for name in extras if not priors.is_bookkeeping(name) and self.known[table].lasts(candidate)
            }
        return self.add(candidate, table, fields)

    def lift_children(self, projection: Projection) -> None:
        """A list inside a record whose items are another table's rows, each under one parent, is a join."""
        candidate = self.candidates[projection]
        own_key = tuple(name for name, stored in projection.fields.items() if stored in projection.table.key)
        for name in [] if projection.scalar else candidate.own:
            children = [
                with_arguments(one.event, {**item, PARENT: one.shown.get(own_key[-1]) if own_key else ""})
                for one in candidate.instances
                for item in at(one.shown, (name, ITEM))
                if type(item) is dict
            ]
            inner = CandidatePath(candidate.outcome, (*candidate.path, name, ITEM), children)
            ids = [child for child in inner.own if priors.key_likeness(child, name) >= 3]
            is_stored = (
                name in projection.table.fields
                and name not in projection.table.derived
                and projection is not projection.table.projections[0]
            )
            parents: dict[str, set[str]] = defaultdict(set)
            for child in children if ids else ():
                if child.event.clean or (candidate.outcome.op.writes and not is_stored):
                    parents[f"{child.event.clean or child.event.trace}{child.shown.get(ids[0])}"].add(
                        repr(child.shown[PARENT])
                    )
            if parents and all(len(under) == 1 for under in parents.values()):
                lifted = self.attach(inner, None, strict=True)
                if lifted is not None:
                    lifted.parent = projection
                    projection.table.derived.add(projection.fields.get(name, name))


def _is_fixed_catalogue(candidate: CandidatePath) -> bool:
    """One large object that never changes, and has no key, is not a record."""
    is_fixed = all(one.event.value == candidate.instances[0].event.value for one in candidate.instances)
    return is_fixed and not candidate.many and len(candidate.own) > 12 and not any(map(priors.is_id, candidate.own))


def _shows_named_field(candidate: CandidatePath) -> bool:
    """Whether each result has a single field, whose name the call gave."""
    return (
        not candidate.path
        and len(candidate.own) > 1
        and all(
            len(event.value) == 1 and next(iter(event.value)) in event.args.values() for event, _ in candidate.instances
        )
    )


def _is_own_id(candidate: CandidatePath, name: str) -> bool:
    return priors.is_id(name) and (candidate.many or candidate.outcome.op.writes)


def _arguments(event: Event, but: tuple[str, ...]) -> dict[str, Json]:
    return {f"${name}": value for name, value in event.args.items() if name not in but}


def find_tables(dataset: Dataset, stated: Sequence[TableSpec] = ()) -> None:
    gatherer = _Gatherer(dataset)
    gatherer.gather(stated)
    sight(gatherer.candidates)
    mark_trees(dataset)
    for op in dataset.ops:
        if op.writes:
            op.log = dataset.add_table(priors.identifier(f"{op.name}_calls"), ("_step",), op.operation.service)
            op.log.is_log = True
    _index_values(dataset)


def _index_values(dataset: Dataset) -> None:
    held: dict[tuple[str, str, str], None] = {}

    def note(table: str, row: dict[str, Json], prefix: str = "") -> None:
        for name, value in row.items():
            if type(value) is dict and not prefix and not is_map([value]):
                note(table, value, f"{name}.")
            elif type(value) is list and not prefix:
                for item in [item for item in value[:30] if type(item) is dict]:
                    note(
                        table,
                        {part: item[part] for part in item if priors.key_likeness(part, name) >= 3},
                        f"{name}{NESTED}",
                    )
            elif type(value) is int or (type(value) is str and 0 < len(value) <= 200):
                held[key_text(value).lower(), table, prefix + name] = None

    for event in dataset.events():
        for observation in event.observations:
            note(observation.projection.table.name, observation.row)
        if event.wrote and event.op.log:
            note(event.op.log.name, event.args)
    for value, table, path in held:
        dataset.owners.setdefault(value, []).append((table, path))
