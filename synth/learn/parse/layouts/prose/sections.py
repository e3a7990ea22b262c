"""Lists that things move between, such as the columns of a board, are one list whose items say where they are."""

from __future__ import annotations

from itertools import combinations

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import plural

SECTION = "section"
_Values = dict[int, Json]


def join_sections(template: JsonObject, values: _Values) -> _Values:
    """The values with such lists joined. The template is told how to part them again."""
    nodes = {node["each"]: node for node in template["lines"] if "each" in node}
    if len(nodes) < 2:
        return values
    lists = {
        key: {n: [{node["only"]: one} if "only" in node else one for one in value[key]] for n, value in values.items()}
        for key, node in nodes.items()
    }
    keys = _shared_keys(lists)
    if not keys:
        return values
    name = next((own for key, own in keys.items() if "only" in nodes[key]), next(iter(keys.values())))
    fields = {
        field for key, own in keys.items() for some in lists[key].values() for one in some for field in {*one} - {own}
    }
    whole = "items" if name in ("text", "id", "name", "title", "number") else plural(name.removesuffix("_id"))
    if fields & {name, SECTION} or any(whole in value and whole not in keys for value in values.values()):
        return values
    # Where every section is in order, how they stand to each other is the template's affair alone.
    columns = [[one[own] for one in some] for key, own in keys.items() for some in lists[key].values()]
    is_sorted = all(column == sorted(column, key=str) for column in columns)
    joined = {}
    for number, value in values.items():
        items = [
            {name: one[own], SECTION: key} | {field: item for field, item in one.items() if field != own}
            for key, own in keys.items()
            for one in lists[key][number]
        ]
        rest = {key: item for key, item in value.items() if key not in keys}
        joined[number] = rest | {whole: sorted(items, key=lambda one: str(one[name])) if is_sorted else items}
    for key in keys:
        nodes[key].pop("only", None)
    template["sections"] = {"list": whole, "by": SECTION, "key": name, "keys": keys}
    return joined


def _shared_keys(lists: dict[str, dict[int, list[JsonObject]]]) -> dict[str, str]:
    """For each list that has items of another, the field that names them."""
    columns: dict[tuple[str, str], set[tuple[int, Json]]] = {}
    for key, own in lists.items():
        items = [(number, one) for number, some in own.items() for one in some]
        for field in items[0][1] if items else ():
            named = {(number, one[field]) for number, one in items if type(one.get(field)) in (str, int)}
            if len(named) == len(items):
                columns[key, field] = named
    keys: dict[str, str] = {}
    for first, second in combinations(columns, 2):
        ours, theirs = ({value for _, value in columns[column]} for column in (first, second))
        moved, at_once = len(ours & theirs), len(columns[first] & columns[second])
        if first[0] != second[0] and not at_once and moved >= max(2, 0.3 * min(len(ours), len(theirs))):
            keys = dict([first, second]) | keys
    return {key: keys[key] for key in lists if key in keys}
