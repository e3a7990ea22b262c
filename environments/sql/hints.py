"""What PostgreSQL and DuckDB add to an error: the place in the query, and the names that may have been meant."""

from __future__ import annotations

import re

from toolfarm.common.values import JsonObject

_WIDTH, _RIGHT_MARGIN = 60, 10


def _line_at(query: str, position: int) -> tuple[int, str, int]:
    """The number and the text of a position's line, and its place in that line."""
    start = query.rfind("\n", 0, position) + 1
    return query.count("\n", 0, start) + 1, re.split(r"[\r\n]", query[start:])[0], position - start


def _caret(number: int, line: str, at: int, first: int, last: int) -> str:
    prefix = f"LINE {number}: " + "..." * bool(first)
    return f"\n{prefix}{line[first:last]}{'...' * (last < len(line))}\n{' ' * (len(prefix) + at - first)}^"


def postgres_pointer(query: str, position: int | None) -> str:
    """Cut to size as libpq cuts it."""
    if position is None:
        return ""
    number, line, at = _line_at(query.replace("\t", " "), position)
    last = min(len(line), max(_WIDTH, at + _RIGHT_MARGIN))
    return _caret(number, line, at, max(0, last - _WIDTH), last)


def duckdb_pointer(query: str, position: int | None) -> str:
    if position is None:
        return ""
    number, line, at = _line_at(query, position)
    first, last = (at - _WIDTH + 1 if at >= _WIDTH else 0), (at + _WIDTH - 2 if len(line) - at >= _WIDTH else len(line))
    # It cuts no word in two.
    while 0 < first < at and re.match(r"\w", line[first]):
        first += 1
    while at < last < len(line) and re.match(r"\w", line[last]):
        last -= 1
    return "\n" + _caret(number, line, at, first, last)


def postgres_hint(kind: str, facts: JsonObject) -> str:
    """It suggests the one or two columns that are within three edits, and half the length, of the name."""
    if kind == "depended_on":
        return "Use DROP ... CASCADE to drop the dependent objects too."
    if kind != "no_column":
        return ""
    wanted, qualifier = facts["column"], facts["qualifier"]
    near = [
        (edits + (_edits(qualifier, alias) if qualifier else 0), f'the column "{alias}.{name}"')
        for alias, name in facts["choices"]
        if (edits := _edits(wanted, name)) <= len(wanted) // 2
    ]
    best = [text for edits, text in near if edits == min(near)[0] <= 3]
    return f"Perhaps you meant to reference {' or '.join(best)}." if 0 < len(best) < 3 else ""


def duckdb_hint(kind: str, facts: JsonObject) -> str:
    wanted = (facts["column"] or facts["table"]).lower()
    if kind == "grouping":
        return (
            f'\nEither add it to the GROUP BY list, or use "ANY_VALUE({wanted})" if the exact value of "{wanted}" is '
            "not important."
        )
    names = [name for alias, name in facts["choices"] if facts["qualifier"] in ("", alias)]
    if not names:
        return ""
    if kind == "no_column" or kind.startswith("no_table"):
        costs, most = {name: -_jaro_winkler(name.lower(), wanted) for name in names}, -0.5
    else:
        costs, most = {name: _edits(name.lower()[: len(wanted)], wanted, 3) for name in names}, 5
    best, *others = sorted(names, key=lambda name: (costs[name], len(name), name))[:5]
    listed = ", ".join(f'"{name}"' for name in [best, *(name for name in others if costs[name] <= most)])
    openings = {"no_column": "\nCandidate bindings: ", "no_qualified_column": "\n\nCandidate bindings: : "}
    return (
        f'\nDid you mean "{best}"?'
        if kind.startswith("no_table")
        else openings.get(kind, "\n\nDid you mean: ") + listed
    )


def _edits(left: str, right: str, replacing: int = 1) -> int:
    costs = list(range(len(right) + 1))
    for row, letter in enumerate(left[:64], 1):
        above, costs = costs, [row]
        for place, other in enumerate(right):
            costs.append(min(above[place + 1] + 1, costs[place] + 1, above[place] + replacing * (letter != other)))
    return costs[-1]


def _jaro_winkler(left: str, right: str) -> float:
    reach, taken = max(0, max(len(left), len(right)) // 2 - 1), dict[int, None]()
    for at, letter in enumerate(left):
        near = range(max(0, at - reach), min(len(right), at + reach + 1))
        taken |= dict.fromkeys([place for place in near if right[place] == letter and place not in taken][:1])
    if not taken:
        return 0
    swapped = sum(right[one] != right[other] for one, other in zip(taken, sorted(taken))) // 2
    jaro = (len(taken) / len(left) + len(taken) / len(right) + 1 - swapped / len(taken)) / 3
    prefix = next(
        (at for at, (one, other) in enumerate(zip(left[:4], right)) if one != other), min(4, len(left), len(right))
    )
    return jaro + 0.1 * prefix * (1 - jaro) if jaro > 0.7 else jaro
