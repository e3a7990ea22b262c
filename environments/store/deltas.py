"""What a call did to a `State`, as JSON, and doing it again without the rule.

    {"ticks": 3, "tables": {"orders": {"added": 0, "mark": 81, "deleted": [key], "rows": {key: patch}}}}

A delta covers every table, with or without a `TableSpec`. Its deletions come before its rows, so a key in both is a row
that was made anew and moves to the end.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from toolfarm.common.values import JsonObject
from toolfarm.environments.store.patches import patch, patched
from toolfarm.environments.store.state import Change, Key, Layer, State


def delta(before: State, after: State) -> JsonObject:
    """`after` must have come from `before`."""
    tables = {}
    for table, new in after.layers.items():
        old = before.layer(table)
        if new is old:
            continue
        deleted = [] if new.gone is old.gone else _deleted(old, new)
        anew, earlier = set(deleted), old.changed.get
        rows = {
            key: [row] if key in anew else patch(before.get(table, key), row)
            for key, row in new.changed.items()
            if earlier(key) is not row or key in anew
        }
        tables[table] = {"added": new.added, "mark": new.mark, "deleted": deleted, "rows": rows}
    return {"ticks": after.ticks, "tables": tables}


def _deleted(old: Layer, new: Layer) -> list[Key]:
    """The keys that went, with those that came back and so lost their place."""
    order, stayed = iter(old.changed), set()
    for key in new.changed:
        if (key in new.gone and key not in old.gone) or key not in order:
            break
        stayed.add(key)
    return sorted((new.gone - old.gone) | (old.changed.keys() - stayed))


def apply(state: State, deltas: Iterable[JsonObject]) -> Iterator[Change]:
    """Bring the state forward, giving each row's change on the way. Do not use the state until the last is given."""
    # Each layer is copied once and then changed in place, which keeps the work linear in the deltas.
    copied: dict[str, Layer] = {}
    for one in deltas:
        state.ticks = one["ticks"]
        for table, part in one["tables"].items():
            if table not in copied:
                shared = state.layer(table)
                copied[table] = Layer(dict(shared.changed), shared.gone)
                state.layers = {**state.layers, table: copied[table]}
            layer = copied[table]
            layer.added, layer.mark = part["added"], part["mark"]
            before = {key: state.get(table, key) for key in (*part["deleted"], *part["rows"])}
            for key in part["deleted"]:
                layer.changed.pop(key, None)
            if part["deleted"]:
                layer.gone = layer.gone.union(part["deleted"])
            for key, change in part["rows"].items():
                layer.changed[key] = patched(before[key], change)
            for key, row in before.items():
                yield Change(table, key, row, layer.changed.get(key))
