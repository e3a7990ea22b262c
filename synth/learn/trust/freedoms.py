"""How many recorded calls a rule's fitted numbers and special cases could explain away, even if it is wrong."""

from __future__ import annotations

from toolfarm.common.values import is_number
from toolfarm.environments.model.branches import is_ending, noted
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import Node, helpers_used, operator_of, walk

_CALLS = 2
"""For each number or case in an answer. A write's need one later read each."""
_ARITHMETIC = ("+", "-", "*", "/")


def freedoms_of(operation: Operation) -> dict[str, int]:
    """By ending, for its answer, and by table, for what is written there."""
    found: dict[str, int] = {}
    for node in walk(noted(operation.rule)):
        if node[0] == "noted" and is_ending(node[1]):
            found[node[1]] = _CALLS * _in_answer(_own_parts(node[2]))
        elif node[0] == "put":
            found[node[1]] = max(found.get(node[1], 0), _in_row(_own_parts(node[2])))
    return found


def _own_parts(node: Node) -> list[Node]:
    """Helpers are left out, since all their users' calls bear on them."""
    return list(walk(node, {*helpers_used(node)}))


def _in_answer(parts: list[Node]) -> int:
    terms = [term for part in parts if operator_of(part) in _ARITHMETIC for term in part[2:]]
    cases = sum(part[0] == "if" and operator_of(part[1]) in ("==", "!=", "in") for part in parts)
    return cases + sum(term[0] == "lit" and is_number(term[1]) for term in terms)


def _in_row(parts: list[Node]) -> int:
    """Adding one term to a stored number is plain. Each further term, and each case within a sum, was fitted."""
    terms = [term for part in parts if operator_of(part) in _ARITHMETIC for term in part[2:]]
    return sum(operator_of(term) in _ARITHMETIC for term in terms) + 3 * sum(term[0] == "if" for term in terms)
