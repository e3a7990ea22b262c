"""What each recorded statement shows of rows, and the writes that came before it in its episode."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from sqlglot import exp

from toolfarm.common.values import ABSENT, Json
from toolfarm.environments.sql.parsing import Tree, conjuncts, constant, is_aggregate, pinned, sources
from toolfarm.environments.sql.schema import Schema, Table
from toolfarm.environments.store.state import Row
from toolfarm.synth.sql.cells import plain, stored
from toolfarm.synth.sql.recordings import Recorded
from toolfarm.synth.sql.structure import unaltered

Place: TypeAlias = tuple[str, str]
"""An alias in a statement, and one of its table's columns."""

MAX_COUNTED = 50
"""A count stands for that many rows with unknown cells only up to here."""
_TESTS = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}


@dataclass(frozen=True)
class Past:
    """What an episode has done to one table so far."""

    inserted: tuple[Row | None, ...] = ()
    """The values that were given for each new row. None is a refused row, which may have used up a number."""
    updates: tuple[Tree, ...] = ()
    assigned: frozenset[str] = frozenset()
    has_deleted: bool = False
    grown: int | None = 0
    """Rows added less rows removed, if the results tell."""

    @property
    def has_same_rows(self) -> bool:
        return not self.has_deleted and all(row is None for row in self.inserted)


@dataclass
class Sighting:
    """The rows of one result. Each is the known cells of every alias."""

    tables: dict[str, Table]
    pasts: dict[str, Past]
    rows: list[dict[str, Row]] = field(default_factory=list)
    links: list[tuple[Place, Place]] = field(default_factory=list)
    """Pairs of cells that are equal in every row."""
    are_distinct: bool = True
    """No two of its rows come from the very same records."""
    is_whole: bool = False
    """It shows every row of its only table."""
    is_search: bool = False
    """It shows all the rows that meet a condition other than having some key."""
    is_scan: bool = False
    """It shows rows of its only table in their stored order."""


@dataclass
class Evidence:
    sightings: list[Sighting] = field(default_factory=list)
    totals: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By table, each time that its initial number of rows could be told."""
    starts: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By table, each time that the number of its first new row could be told."""
    written: dict[Place, list[Json]] = field(default_factory=lambda: defaultdict(list))
    """By table and column, the values that writes gave."""


def gather(episodes: Sequence[Sequence[Recorded]], schema: Schema) -> Evidence:
    evidence = Evidence()
    for episode in episodes:
        pasts: dict[str, Past] = defaultdict(Past)
        altered = {id(one): names for one, names in unaltered([episode])}
        for one in episode:
            for tree in one.trees:
                reader = _Reader(one, tree, schema, pasts, evidence)
                if one.refused:
                    reader.refused()
                elif not any(table.name in altered[id(one)] for table in tree.find_all(exp.Table)):
                    reader.succeeded()
    return evidence


class _Reader:
    def __init__(self, one: Recorded, tree: Tree, schema: Schema, pasts: dict[str, Past], evidence: Evidence) -> None:
        self.one, self.tree, self.schema, self.pasts, self.evidence = one, tree, schema, pasts, evidence
        is_insert = isinstance(tree, exp.Insert)
        self.sources = (
            [tree.this.find(exp.Table)]
            if is_insert
            else sources(tree)
            if isinstance(tree, exp.Select | exp.Update | exp.Delete)
            else []
        )
        found = {node.alias_or_name: schema.find(node.name) for node in self.sources if isinstance(node, exp.Table)}
        self.tables = {alias: table for alias, table in found.items() if table and not table.view}
        self.is_plain = len(self.tables) == len(self.sources) > 0 and not tree.args.get("with_")
        self.is_last = tree is one.trees[-1]

    def refused(self) -> None:
        said, dialect = self.one.said.lower(), self.schema.dialect
        words = ("duplicate", "foreign key") if dialect == "mysql" else ("violates", "constraint")
        if isinstance(self.tree, exp.Insert) and self.tables and dialect != "sqlite" and any(w in said for w in words):
            name = next(iter(self.tables.values())).name
            past = self.pasts[name]
            self.pasts[name] = Past((*past.inserted, None), past.updates, past.assigned, past.has_deleted, past.grown)

    def succeeded(self) -> None:
        if isinstance(self.tree, exp.TruncateTable):
            self.pasts.update({one.name: Past(has_deleted=True, grown=None) for one in self.tree.expressions})
        elif isinstance(self.tree, exp.Select):
            if self.is_plain and self.is_last and self.one.rows is not None:
                self.read(self.tree.selects, self.one.rows)
        elif self.tables:
            self.write(next(iter(self.tables.values())))

    def write(self, table: Table) -> None:
        tree, past = self.tree, self.pasts[table.name]
        count = self.one.count if len(self.one.trees) == 1 else None
        returned = self.one.rows if tree.args.get("returning") and self.is_last and self.is_plain else None
        count = count if returned is None else len(returned)
        if returned and isinstance(tree, exp.Delete):
            self.read(tree.args["returning"].expressions, returned)
        if isinstance(tree, exp.Insert):
            self.insert(table, past)
        else:
            if count and self.is_plain and len(self.tables) == 1:
                self.counted([({}, count)])
            assigned = {name for one in tree.expressions if (name := self.place(one.this)[1])}
            for one in tree.expressions:
                self.evidence.written[table.name, self.place(one.this)[1]].append(constant(one.expression))
            if count != 0 and isinstance(tree, exp.Update):
                self.pasts[table.name] = Past(
                    past.inserted, (*past.updates, tree), past.assigned | assigned, past.has_deleted, past.grown
                )
            elif count != 0:
                grown = None if count is None or past.grown is None else past.grown - count
                self.pasts[table.name] = Past(past.inserted, past.updates, past.assigned, True, grown)
                for child in self.schema.tables.values():
                    if any(link.target == table.name and link.on_delete for link in child.constraints):
                        old = self.pasts[child.name]
                        self.pasts[child.name] = Past(old.inserted, old.updates, old.assigned, True, None)
        if returned and not isinstance(tree, exp.Delete):
            self.read(tree.args["returning"].expressions, returned)

    def insert(self, table: Table, past: Past) -> None:
        tree, rows = self.tree, []
        columns = [table.column(name.name) for name in tree.this.expressions] or list(table.columns)
        for row in tree.expression.expressions if isinstance(tree.expression, exp.Values) else ():
            given = [(column, constant(cell)) for column, cell in zip(columns, row.expressions) if column]
            rows.append(
                {
                    one.name: value if value is ABSENT else stored(value, one, self.schema.dialect)
                    for one, value in given
                }
            )
            for name, value in rows[-1].items():
                self.evidence.written[table.name, name].append(value)
        is_simple = bool(rows) and not any(tree.args.get(name) for name in ("conflict", "ignore", "alternative"))
        if is_simple and self.one.last_id and not past.has_deleted and not rows[0].keys() & {*table.key}:
            within = 0 if self.schema.dialect == "mysql" else len(rows) - 1
            self.evidence.starts[table.name].append(self.one.last_id - len(past.inserted) - within)
        grown = past.grown + len(rows) if is_simple and past.grown is not None else None
        updates, assigned = past.updates, past.assigned
        if not is_simple and rows:
            updates, assigned = (*updates, tree), assigned | {*table.names} - {*table.key}
        self.pasts[table.name] = Past((*past.inserted, *(rows or [{}])), updates, assigned, past.has_deleted, grown)

    def place(self, node: Tree) -> Place:
        """Both parts are empty for anything but a column of one of the tables."""
        tables = self.tables.items() if isinstance(node, exp.Column) else ()
        found = [
            (alias, c.name) for alias, table in tables if node.table in ("", alias) and (c := table.column(node.name))
        ]
        return found[0] if found else ("", "")

    def sighting(self) -> tuple[Sighting, dict[Place, Json], bool]:
        """An empty one, the cells that the conditions fix, and whether the conditions say nothing else."""
        sighting = Sighting(self.tables, {alias: self.pasts[table.name] for alias, table in self.tables.items()})
        joins = self.tree.args.get("joins") or []
        conditions = [part for join in joins if not join.side for part in conjuncts(join.args.get("on"))]
        fixed, is_all = {}, True
        for condition in [*conditions, *conjuncts(self.tree.args.get("where"))]:
            sides = [self.place(side) for side in condition.iter_expressions()]
            if (pair := pinned(condition)) and self.place(pair[0])[0] and not self.is_loose(pair[1]):
                fixed[self.place(pair[0])] = pair[1]
            elif (
                isinstance(condition, exp.Is)
                and isinstance(condition.expression, exp.Null)
                and not condition.args.get("negate")
                and sides[0][0]
                and not joins
            ):
                fixed[sides[0]] = None
            elif isinstance(condition, exp.EQ) and all(alias for alias, _ in sides):
                sighting.links.append((sides[0], sides[1]))
            else:
                is_all = False
        if isinstance(self.tree, exp.Update) and any(self.tree in past.updates for past in sighting.pasts.values()):
            assigned = {self.place(one.this) for one in self.tree.expressions}
            fixed = {place: value for place, value in fixed.items() if place not in assigned}
        return sighting, fixed, is_all

    def is_loose(self, value: Json) -> bool:
        """MySQL ignores case, so a text that is all in one case may not be how the row has it."""
        return self.schema.dialect == "mysql" and type(value) is str and value.isupper() and value.isalpha()

    def row(self, cells: dict[Place, Json]) -> dict[str, Row]:
        row: dict[str, Row] = {alias: {} for alias in self.tables}
        for (alias, name), cell in cells.items():
            column = self.tables[alias].column(name) if alias else None
            if column and (value := stored(cell, column, self.schema.dialect)) is not ABSENT:
                row[alias][name] = value
        return row

    def read(self, items: list[Tree], rows: list[list[Json]]) -> None:
        shown: list[tuple[Tree, Place]] = []
        for item in items:
            starred = [
                (a, name) for a, table in self.tables.items() if item.text("table") in ("", a) for name in table.names
            ]
            shown += (
                [(item, place) for place in starred] if item.is_star else [(item.unalias(), self.place(item.unalias()))]
            )
        if rows and len(rows[0]) != len(shown):
            return
        places = [place for _, place in shown]
        if self.one.names and [name for _, name in places] != self.one.names == sorted(self.one.names):
            # The service sorts each row's fields by name.
            named = [(item.alias_or_name if not item.is_star else place[1], (item, place)) for item, place in shown]
            aliases = [item.parent.alias if isinstance(item.parent, exp.Alias) else name for name, (item, _) in named]
            if sorted(aliases) == self.one.names:
                shown = [pair for _, pair in sorted(zip(aliases, shown), key=lambda two: two[0])]
                places = [place for _, place in shown]
        tree, (sighting, fixed, is_all) = self.tree, self.sighting()
        folds = isinstance(tree, exp.Select) and is_aggregate(tree)
        if folds and len(self.tables) == 1:
            self.aggregates(shown, rows, is_all and not fixed)
        if folds and not tree.args.get("group"):
            return
        outer = {join.this.alias_or_name for join in tree.args.get("joins") or () if join.side}
        for cells in rows:
            row = self.row(fixed | dict(zip(places, cells)))
            sighting.rows.append(
                {a: own for a, own in row.items() if a not in outer or any(v is not None for v in own.values())}
            )
        sighting.are_distinct = not folds and not tree.args.get("distinct")
        if isinstance(tree, exp.Select) and len(self.tables) == 1 and sighting.are_distinct:
            limit = constant(tree.args["limit"].expression) if tree.args.get("limit") else None
            # A round number of rows may be where the service cut the result off.
            is_cut = len(rows) == limit or tree.args.get("offset") or (len(rows) >= 50 and len(rows) % 50 == 0)
            sighting.is_whole, sighting.is_scan = not tree.args.get("where") and not is_cut, not tree.args.get("order")
            pins = {name for _, name in fixed}
            is_lookup = any(pins >= {*key} for table in self.tables.values() for key in table.unique_sets())
            sighting.is_search = not is_cut and not is_lookup and (len(rows) != 1 or not fixed)
        self.evidence.sightings.append(sighting)

    def aggregates(self, shown: list[tuple[Tree, Place]], rows: list[list[Json]], is_unfiltered: bool) -> None:
        ((alias, table),) = self.tables.items()
        past, places = self.pasts[table.name], [place for _, place in shown]
        is_overall = is_unfiltered and not self.tree.args.get("group") and len(rows) == 1
        for at, (item, _) in enumerate(shown):
            numbers = [int(text) for row in rows if (text := str(plain(row[at]))).isdigit()]
            is_key = isinstance(item, exp.Count | exp.Max) and (self.place(item.this)[1],) == table.key
            if isinstance(item, exp.Min | exp.Max) and not is_key and (own := self.place(item.this))[0]:
                extremes = [dict(zip(places, row)) | {own: row[at]} for row in rows if row[at] is not None]
                self.counted([(cells, 1) for cells in extremes])
            if len(numbers) < len(rows):
                continue
            if isinstance(item, exp.Count) and (is_key or isinstance(item.this, exp.Star)):
                self.counted([(dict(zip(places, row)), number) for row, number in zip(rows, numbers)])
                is_total = is_unfiltered and not any(self.tree.args.get(name) for name in ("limit", "having"))
                if is_total and past.grown is not None:
                    self.evidence.totals[table.name].append(sum(numbers) - past.grown)
            elif is_key and is_overall and past.has_same_rows:
                self.evidence.sightings.append(
                    Sighting(self.tables, {alias: past}, [{alias: {table.key[0]: numbers[0]}}])
                )
            elif is_key and is_overall and not past.has_deleted and past.inserted[-1] is not None:
                self.evidence.starts[table.name].append(numbers[0] + 1 - len(past.inserted))

    def counted(self, groups: list[tuple[dict[Place, Json], int]]) -> None:
        """At least so many rows have these cells."""
        sighting, fixed, _ = self.sighting()
        for cells, count in groups:
            sighting.rows += [self.row(fixed | cells) for _ in range(count if count <= MAX_COUNTED else 0)]
        self.evidence.sightings.append(sighting)


def undone(cells: Row, initial: Row, past: Past, table: Table, dialect: str) -> Row:
    """The cells as they were before the episode's updates, without those for which that cannot be told."""
    known = initial | {name: value for name, value in cells.items() if name not in past.assigned}
    restored = dict(cells)
    for at, update in reversed(list(enumerate(past.updates))):
        if isinstance(update, exp.Insert):
            return {name: value for name, value in cells.items() if name in table.key}
        earlier = {one.this.name.lower() for other in past.updates[:at] for one in other.expressions}
        stable = {name.lower(): value for name, value in known.items() if name.lower() not in earlier}
        tests = list(_tests(update, stable, table, dialect))
        for assignment in () if False in tests else update.expressions:
            column = table.column(assignment.this.name)
            if column is None or column.name not in restored:
                continue
            value, change = restored.pop(column.name), assignment.expression
            step = (
                constant(change.expression)
                if isinstance(change, exp.Add | exp.Sub) and change.this == assignment.this
                else None
            )
            if all(tests) and type(step) in (int, float) and type(value) in (int, float):
                restored[column.name] = round(value - step if isinstance(change, exp.Add) else value + step, 9)
    return restored


def _tests(update: Tree, row: Row, table: Table, dialect: str) -> Iterator[bool | None]:
    """Whether the row meets each condition of an update, or None where that cannot be told."""
    for condition in conjuncts(update.args.get("where")):
        column = table.column(condition.this.name) if isinstance(condition.this, exp.Column) else None
        others = condition.expressions if isinstance(condition, exp.In) else [condition.args.get("expression")]
        values = [
            ABSENT if column is None or (one := constant(other)) is ABSENT else stored(one, column, dialect)
            for other in others
        ]
        test = operator.eq if isinstance(condition, exp.In) else _TESTS.get(type(condition))
        if column is None or test is None or column.name.lower() not in row or ABSENT in values or not values:
            yield None
            continue
        own, *wanted = (
            v.lower() if dialect == "mysql" and type(v) is str else v for v in (row[column.name.lower()], *values)
        )
        try:
            yield own is not None and any(test(own, value) for value in wanted)
        except TypeError:
            yield None
