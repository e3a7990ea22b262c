"""Doubt that outlasts a call: which records a write may have left otherwise than the real service would.

It is kept as rows of a reserved table in the episode's own state, so forks and stored episodes have it too. There is a
row for each table in doubt, for each operation in doubt (`NAME()`), and for a write of which nothing is known (`*`):

    {"keys": {key: operation}, "undo": {key: [operation, fields]}, "more": operation, "all": operation, "mark": digest}

Each part names the operation that cast the doubt. The records in `keys` may be anything. Those in `undo` are as the
rules left them, or else have these `fields` instead, or do not exist if that is null. `more` says that the table may
have further records, and `all` that any record may have changed.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from toolfarm.common.values import ABSENT, dig, key_text, leaves
from toolfarm.environments.model.facts import Situation
from toolfarm.environments.model.limits import Limits
from toolfarm.environments.model.watching import Reads
from toolfarm.environments.rules.run import Run
from toolfarm.environments.store.state import Change, Key, Layer, Row, State

TABLE = "__doubt"
ANY = "*"
_MAX_KEYS = 256
"""Beyond this many records the whole table is in doubt, which bounds what an episode stores."""


@dataclass(slots=True)
class Reach:
    """What one write puts in doubt in one table."""

    keys: list[Key] = field(default_factory=list)
    undo: dict[Key, Row | None] = field(default_factory=dict)
    more: bool = False
    all: bool = False


def effect_of(change: Change) -> str:
    return f"{'add' if change.before is None else 'delete' if change.after is None else 'update'} {change.table}"


def reach(
    limits: Limits, at: Situation, *, guessed: bool, understood: bool, refused: bool, rival: Run | None = None
) -> dict[str, Reach]:
    """What a call leaves in doubt. It is `understood` if the service did either what the rule did, or nothing.

    A `rival` is what the rule does instead if earlier doubtful changes were never made.
    """
    found: dict[str, Reach] = {}
    if not limits.may_change or (refused and understood and not guessed):
        return found
    made = {change[:2]: change.after for change in at.changes}
    for table, key in dict.fromkeys([*made, *rival.written]) if rival else ():
        assert rival is not None
        _differ(found, table, key, made.get((table, key), at.state.get(table, key)), State.get(rival.after, table, key))
    for change in at.changes:
        table, key, before, after = change
        if not at.state.is_change(change) and not at.state.base.specs[table].incidental:
            continue
        if not understood or effect_of(change) in limits.refuted:
            found.setdefault(table, Reach()).keys.append(key)
        elif (guessed and not rival) or effect_of(change) in limits.unconfirmed:
            earlier = at.state.layer(TABLE).changed.get(table, {}).get("undo", {}).get(key)
            _differ(found, table, key, after, _instead(before, earlier[1]) if earlier else before)
    for subject in limits.may_touch:
        if keys := at.records(subject).keys() - {one.key for one in at.changes if one.table == subject[1]}:
            found.setdefault(subject[1], Reach()).keys += sorted(keys)
    found |= {f"{name}()": Reach(all=True) for name in limits.disturbs}
    for table in () if understood else limits.may_change:
        one = found.setdefault(table, Reach())
        one.keys += _named(table, at)
        # A rule that made some change has at least told which records the call is about.
        one.more = table == ANY or (table in limits.may_add and not at.changes)
        one.all = not (one.keys or one.more or at.changes)
    return {name: one for name, one in found.items() if one.keys or one.undo or one.more or one.all}


def _differ(found: dict[str, Reach], table: str, key: Key, row: Row | None, other: Row | None) -> None:
    if row != other:
        found.setdefault(table, Reach()).undo[key] = None if other is None else edits(row, other)


def edits(before: Row | None, after: Row) -> Row:
    """The fields in which a record differs from another. One that it lacks is null."""
    old = before or {}
    return {name: after.get(name) for name in old | after if old.get(name, ABSENT) != after.get(name, ABSENT)}


def _instead(row: Row | None, fields: Row | None) -> Row | None:
    return None if fields is None else (row or {}) | fields


def _named(table: str, at: Situation) -> Iterator[Key]:
    given = [key_text(leaf) for leaf in leaves(at.args) if type(leaf) in (str, int) and len(str(leaf)) < 200]
    if table == ANY:
        yield from given
        return
    yield from at.reads.asked.get(table, ())
    yield from at.records(("found", table))
    spec = at.state.base.specs[table]
    yield from (key for key in given if key in spec.unseen or at.state.get(table, key) is not None)


def spread(state: State, operation: str, call: bytes, reached: dict[str, Reach]) -> None:
    """Add to the doubt. This is no change to the records, so it moves neither the clock nor the ids."""
    if not reached:
        return
    rows = dict(state.layer(TABLE).changed)
    for name, one in reached.items():
        old: Row = rows.get(name, {"keys": {}, "mark": 0})
        row: Row = old | {
            "keys": dict.fromkeys(one.keys, operation) | old["keys"],
            "mark": zlib.crc32(call, old["mark"] + 1),
        }
        if one.undo:
            row["undo"] = old.get("undo", {}) | {key: [operation, fields] for key, fields in one.undo.items()}
        if one.more:
            row.setdefault("more", operation)
        if one.all or "all" in row or len(row["keys"]) + len(row.get("undo", ())) > _MAX_KEYS:
            row |= {"keys": {}, "undo": {}, "all": row.get("all", operation)}
        rows[name] = row
    state.layers = {**state.layers, TABLE: Layer(rows)}


def marks(state: State, operation: str, tables: Iterable[str]) -> list[tuple[str, int]]:
    """A digest of the calls that cast each doubt that bears on this operation."""
    rows = state.layer(TABLE).changed
    return [(name, rows[name]["mark"]) for name in (*tables, f"{operation}()", ANY) if name in rows] if rows else []


def cast_by(state: State, operation: str, reads: Reads) -> str | None:
    """The operation whose write has put in doubt something that this call read."""
    rows = state.layer(TABLE).changed
    if own := rows.get(f"{operation}()"):
        return str(own["all"])
    for table in sorted(reads.tables()) if rows else ():
        for row in filter(None, (rows.get(table), rows.get(ANY))):
            if cause := row.get("all") or _cause(state, table, row, reads):
                return str(cause)
    return None


def undone(state: State, reads: Reads) -> tuple[str, State] | None:
    """The state as it would be if the doubtful changes to what this call read were never made, and who made one."""
    rows, other, causes = state.layer(TABLE).changed, state.fork(), []
    for table in sorted(reads.tables() & rows.keys()):
        is_listed = table in reads.scanned or table in reads.searched
        for key, (cause, fields) in rows[table].get("undo", {}).items():
            if is_listed or key in reads.asked[table]:
                causes.append(cause)
                if (row := _instead(state.get(table, key), fields)) is None:
                    other.delete(table, key)
                else:
                    other.put(table, key, row)
    return (causes[0], other) if causes else None


def _cause(state: State, table: str, doubt: Row, reads: Reads) -> str | None:
    keys, more = doubt["keys"], doubt.get("more")
    if table in reads.scanned:
        return more or next(iter(keys.values()), None)
    for key, row in reads.asked.get(table, {}).items():
        if cause := keys.get(key) or (more if row is None else None):
            return str(cause)
    for path, value, _ in reads.searched.get(table, ()):
        wanted = key_text(value).lower()
        for key, cause in keys.items():
            # The record may be as the rule left it, or as it was at first.
            versions = (state.get(table, key), state.base.rows(table).get(key))
            if any(row is not None and key_text(dig(row, path)).lower() == wanted for row in versions):
                return str(cause)
    return more if table in reads.searched else None
