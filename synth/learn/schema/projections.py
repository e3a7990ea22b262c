"""How each projection shows a record, and what each recorded result therefore says about one."""

from __future__ import annotations

from collections import defaultdict

from toolfarm.common.values import ABSENT, key_text
from toolfarm.synth.learn.dataset import Projection, RowObservation, Table
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.schema.candidates import CandidatePath, Instance
from toolfarm.synth.learn.schema.keys import key_from


def variants_of(candidate: CandidatePath, projection: Projection) -> tuple[str, dict[str, list[str]]] | None:
    """The argument that best tells which fields one and the same record is shown with."""
    key = tuple(name for name, stored in projection.fields.items() if stored in projection.table.key)
    best, most = None, 0.7
    for argument in [] if candidate.outcome.op.writes else [name for name in candidate.names if name[:1] == "$"]:
        by_value: dict[str, set[str]] = defaultdict(set)
        sizes: dict[tuple[str, ...], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for one in candidate.instances:
            value = key_text(one.shown.get(argument, ABSENT))
            own = [name for name in one.shown if name[:1] != "$"]
            by_value[value].update(own)
            sizes[key_from(one, key)][value].add(len(own))
        both = [list(seen.values()) for seen in sizes.values() if len(seen) > 1]
        share = sum(max(map(len, seen)) == 1 < len(set().union(*seen)) for seen in both) / max(1, len(both))
        if len(by_value) <= 6 and len(set(map(frozenset, by_value.values()))) > 1 and share > most:
            shown = {value: [name for name in projection.order if name in names] for value, names in by_value.items()}
            best, most = (argument[1:], shown), share
    return best


def _variant(projection: Projection, instance: Instance) -> str:
    value = key_text(instance.shown.get(f"${projection.variants[0]}", ABSENT)) if projection.variants else ""
    return value if projection.variants and projection.variants[1][value] != projection.order else ""


def _find_nulls(table: Table, candidates: dict[Projection, CandidatePath]) -> None:
    """A field that is null in one view and left out of another is stored as absent."""
    groups: dict[tuple[Projection, str], list[Instance]] = defaultdict(list)
    for projection in table.projections:
        for instance in candidates[projection].instances:
            groups[projection, _variant(projection, instance)].append(instance)
    omitted: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    nulls: list[tuple[Projection, str, str, set[tuple[str, ...]]]] = []
    for (projection, variant), instances in groups.items():
        key = tuple(name for name, stored in projection.fields.items() if stored in table.key)
        for name in [name for name in projection.order if name in projection.fields]:
            lacking = [one for one in instances if name not in one.shown]
            if len(lacking) < len(instances):
                omitted[projection.fields[name]] |= {key_from(one, key) for one in lacking}
            blank = {key_from(one, key) for one in instances if one.shown.get(name, ABSENT) is None}
            if blank and not lacking:
                nulls.append((projection, variant, name, blank))
    for projection, variant, name, blank in nulls:
        if len(blank & omitted[projection.fields[name]]) > 0.02 * len(blank):
            projection.nulls.add((variant, name))


def _widen(table: Table, candidates: dict[Projection, CandidatePath]) -> None:
    """A projection that has never left out a record's field would show those that it happened not to meet."""
    held: dict[str, set[str]] = defaultdict(set)
    keys: dict[Projection, set[str]] = defaultdict(set)
    for projection in table.projections:
        for _, shown in candidates[projection].instances:
            row = {stored: shown[name] for name, stored in projection.fields.items() if name in shown}
            keys[projection].add(table.spec.key_of(row))
            held[table.spec.key_of(row)].update(name for name in row if name[:1] != "_")
    orders = [
        [name for name in projection.order if projection.fields.get(name) == name] for projection in table.projections
    ]
    for projection in [
        projection
        for projection in table.projections
        if not (projection.scalar or projection.variants or projection.parent or projection.section)
        and len(projection.order) > 3
    ]:
        own = set(projection.fields.values())
        always = set.intersection(*(held[key] for key in held))
        met = always.union(*(held[key] for key in keys[projection])) - table.derived
        # What only writes show, no read has had the chance to leave out.
        met &= {name for one in table.projections if not one.outcome.op.writes for name in one.fields.values()} or met
        unmet = [name for order in orders for name in order if name not in own and name not in projection.order]
        unmet = [
            name
            for name in unmet
            if name not in table.derived and not any(name in one.embeds for one in table.projections)
        ]
        usual = {projection.fields[name] for name in projection.required if name in projection.fields}
        alike = set().union(*(fields for fields in held.values() if len(usual & fields) >= 0.7 * len(usual)))
        unmet = [name for name in unmet if name in alike]
        if unmet and met <= own | {*projection.order}:
            projection.fields.update({name: name for name in unmet})
            names = list(dict.fromkeys((*projection.order, *unmet)))
            projection.order = merge_orders(
                [projection.order, *([name for name in one if name in names] for one in orders)], names
            )


def sight(candidates: dict[Projection, CandidatePath]) -> None:
    for table in dict.fromkeys(projection.table for projection in candidates):
        _find_nulls(table, candidates)
        _widen(table, candidates)
    for projection, candidate in candidates.items():
        projection.fields = {
            name: stored for name, stored in projection.fields.items() if stored not in projection.table.derived
        }
        is_whole = all(
            other.required <= {*projection.order} for other in projection.table.projections if not other.scalar
        )
        speaks = [stored for name, stored in projection.fields.items() if name[:1] != "$"]
        speaks_for = tuple(speaks) if is_whole or not candidate.outcome.op.writes else ()
        for instance in candidate.instances:
            shown, variant = instance.shown, _variant(projection, instance)
            row = {projection.fields[name]: value for name, value in shown.items() if name in projection.fields}
            covers = tuple(row) if projection.variants else tuple(dict.fromkeys((*row, *speaks_for)))
            for name in [name for one, name in projection.nulls if one == variant and shown[name] is None]:
                del row[projection.fields[name]]
            instance.event.observations.append(
                RowObservation(projection, projection.table.spec.key_of(row), row, covers)
            )
