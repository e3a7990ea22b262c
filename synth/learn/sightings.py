"""How each site shows a record, and what each recorded result therefore says about one."""

from __future__ import annotations

from collections import defaultdict

from toolfarm.environments.values import ABSENT, key_text
from toolfarm.synth.learn.keys import key_from
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.spots import Instance, Spot
from toolfarm.synth.learn.study import Sighting, Site, Table


def variants_of(spot: Spot, site: Site) -> tuple[str, dict[str, list[str]]] | None:
    """The argument that best tells which fields one and the same record is shown with."""
    key = tuple(name for name, stored in site.fields.items() if stored in site.table.key)
    best, most = None, 0.7
    for argument in [] if spot.outcome.op.writes else [name for name in spot.names if name[:1] == "$"]:
        by_value: dict[str, set[str]] = defaultdict(set)
        sizes: dict[tuple[str, ...], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for one in spot.instances:
            value = key_text(one.shown.get(argument, ABSENT))
            own = [name for name in one.shown if name[:1] != "$"]
            by_value[value].update(own)
            sizes[key_from(one, key)][value].add(len(own))
        both = [list(seen.values()) for seen in sizes.values() if len(seen) > 1]
        share = sum(max(map(len, seen)) == 1 < len(set().union(*seen)) for seen in both) / max(1, len(both))
        if len(by_value) <= 6 and len(set(map(frozenset, by_value.values()))) > 1 and share > most:
            shown = {value: [name for name in site.order if name in names] for value, names in by_value.items()}
            best, most = (argument[1:], shown), share
    return best


def _variant(site: Site, instance: Instance) -> str:
    value = key_text(instance.shown.get(f"${site.variants[0]}", ABSENT)) if site.variants else ""
    return value if site.variants and site.variants[1][value] != site.order else ""


def _find_nulls(table: Table, spots: dict[Site, Spot]) -> None:
    """A field that is null in one view and left out of another is stored as absent."""
    groups: dict[tuple[Site, str], list[Instance]] = defaultdict(list)
    for site in table.sites:
        for instance in spots[site].instances:
            groups[site, _variant(site, instance)].append(instance)
    omitted: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    nulls: list[tuple[Site, str, str, set[tuple[str, ...]]]] = []
    for (site, variant), instances in groups.items():
        key = tuple(name for name, stored in site.fields.items() if stored in table.key)
        for name in [name for name in site.order if name in site.fields]:
            lacking = [one for one in instances if name not in one.shown]
            if len(lacking) < len(instances):
                omitted[site.fields[name]] |= {key_from(one, key) for one in lacking}
            blank = {key_from(one, key) for one in instances if one.shown.get(name, ABSENT) is None}
            if blank and not lacking:
                nulls.append((site, variant, name, blank))
    for site, variant, name, blank in nulls:
        if len(blank & omitted[site.fields[name]]) > 0.02 * len(blank):
            site.nulls.add((variant, name))


def _widen(table: Table, spots: dict[Site, Spot]) -> None:
    """A site that has never left out a record's field would show those that it happened not to meet."""
    held: dict[str, set[str]] = defaultdict(set)
    keys: dict[Site, set[str]] = defaultdict(set)
    for site in table.sites:
        for _, shown in spots[site].instances:
            row = {stored: shown[name] for name, stored in site.fields.items() if name in shown}
            keys[site].add(table.spec.key_of(row))
            held[table.spec.key_of(row)].update(name for name in row if name[:1] != "_")
    orders = [[name for name in site.order if site.fields.get(name) == name] for site in table.sites]
    for site in [
        site
        for site in table.sites
        if not (site.scalar or site.variants or site.parent or site.section) and len(site.order) > 3
    ]:
        own = set(site.fields.values())
        always = set.intersection(*(held[key] for key in held))
        met = always.union(*(held[key] for key in keys[site])) - table.derived
        # What only writes show, no read has had the chance to leave out.
        met &= {name for one in table.sites if not one.outcome.op.writes for name in one.fields.values()} or met
        unmet = [name for order in orders for name in order if name not in own and name not in site.order]
        unmet = [
            name for name in unmet if name not in table.derived and not any(name in one.embeds for one in table.sites)
        ]
        usual = {site.fields[name] for name in site.required if name in site.fields}
        alike = set().union(*(fields for fields in held.values() if len(usual & fields) >= 0.7 * len(usual)))
        unmet = [name for name in unmet if name in alike]
        if unmet and met <= own | {*site.order}:
            site.fields.update({name: name for name in unmet})
            names = list(dict.fromkeys((*site.order, *unmet)))
            site.order = merge_orders([site.order, *([name for name in one if name in names] for one in orders)], names)


def sight(spots: dict[Site, Spot]) -> None:
    for table in dict.fromkeys(site.table for site in spots):
        _find_nulls(table, spots)
        _widen(table, spots)
    for site, spot in spots.items():
        site.fields = {name: stored for name, stored in site.fields.items() if stored not in site.table.derived}
        is_whole = all(other.required <= {*site.order} for other in site.table.sites if not other.scalar)
        speaks = [stored for name, stored in site.fields.items() if name[:1] != "$"]
        speaks_for = tuple(speaks) if is_whole or not spot.outcome.op.writes else ()
        for instance in spot.instances:
            shown, variant = instance.shown, _variant(site, instance)
            row = {site.fields[name]: value for name, value in shown.items() if name in site.fields}
            covers = tuple(row) if site.variants else tuple(dict.fromkeys((*row, *speaks_for)))
            for name in [name for one, name in site.nulls if one == variant and shown[name] is None]:
                del row[site.fields[name]]
            instance.event.sightings.append(Sighting(site, site.table.spec.key_of(row), row, covers))
