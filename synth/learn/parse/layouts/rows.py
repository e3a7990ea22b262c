"""Lists of tuples, as database drivers give them, are records whose fields have no names."""

from __future__ import annotations

from toolfarm.common.values import Json
from toolfarm.synth.learn.parse.layouts.notations import Readings
from toolfarm.synth.learn.parse.layouts.prose.columns import known_name
from toolfarm.synth.learn.parse.layouts.vocabulary import Vocabulary


def name_columns(found: Readings, known: Vocabulary) -> Readings:
    """Make records of the rows, if all have the same columns. Each is named for the argument that takes its values."""
    tables = {text: (style, value) for text, (style, value) in found.items() if _is_table(value)}
    rows = [row for _, value in tables.values() for row in value]
    if len({len(row) for row in rows}) != 1:
        return found
    columns = list(zip(*rows))
    kinds = [{float if type(cell) is int else type(cell) for cell in column} - {type(None)} for column in columns]
    is_tuple = all(style.get("kinds", {}).get("[]") == "tuple" for style, _ in tables.values())
    # A grid of like cells is more likely a sheet or a matrix, in which position is all that matters.
    if any(len(own) > 1 for own in kinds) or not (is_tuple or len(set().union(*kinds)) > 1):
        return found
    names: list[str] = []
    for position, column in enumerate(columns, 1):
        name = known_name({cell for cell in column if type(cell) is str}, known)
        names.append(name if name and name not in names else f"column_{position}")
    others = [text for text, (_, value) in found.items() if text not in tables and value != []]
    empty = {} if others else {text: found[text] for text in found.keys() - tables.keys()}
    return found | {
        text: (style | {"row": names}, [dict(zip(names, row)) for row in value])
        for text, (style, value) in (tables | empty).items()
    }


def _is_table(value: Json) -> bool:
    return (
        type(value) is list
        and bool(value)
        and all(type(row) is list and len(row) > 1 and not {dict, list} & {*map(type, row)} for row in value)
    )
