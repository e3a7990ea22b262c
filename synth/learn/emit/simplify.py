"""Make a rule easier to read and quicker to run, by naming the lookups that it repeats."""

from __future__ import annotations

from toolfarm.common.words import singular
from toolfarm.environments.rules.functions import FUNCTIONS
from toolfarm.environments.rules.run import RUN_FUNCTIONS
from toolfarm.environments.rules.syntax import Block, Node, rewrite, var, variables, walk
from toolfarm.synth.learn import priors

_WORTH_A_NAME = ("resolve", "select", "sum", "sort", "slice", "round", "*", "-")


def _name(node: Node) -> str:
    is_row = node[0] == "row" or node[1] == "resolve"
    table = next((part[2] for part in walk(node) if part[0] in ("row", "rows")), None)
    if node[0] == "call" and node[1] in ("sum", "round", "*", "-"):
        return "amount"
    return "found" if table is None else priors.identifier(singular(table) if is_row else table)


def _is_lookup(node: Node, known: set[str]) -> bool:
    if not (node[0] in ("row", "each") or (node[0] == "call" and node[1] in _WORTH_A_NAME)):
        return False
    moves = any(
        part[1] == "after" or part[1] in ("fresh", "now", "view", "added")
        for part in walk(node)
        if part[0] in ("row", "rows", "call")
    )
    return not moves and variables(node) <= known


def name_repeats(rule: Block) -> Block:
    """Each name is given just before the first statement that needs it."""
    known = {"args"}
    taken = {node[1] for node in walk(rule) if node[0] in ("var", "let")} | {*FUNCTIONS, *RUN_FUNCTIONS, "db", "after"}
    position = 0
    while position < len(rule):
        later = [repr(node) for node in walk(rule[position:]) if node[0] in ("row", "each", "call")]
        statement = rule[position]
        is_reused = set(map(repr, walk(rule[position + 1 :])))
        repeated = [node for node in walk(statement) if _is_lookup(node, known) and later.count(repr(node)) > 1]
        # What only a guard's own branch uses must not be worked out, and perhaps doubted, on every call.
        tested = set(map(repr, walk(statement[1]))) if statement[0] == "when" else None
        repeated = [node for node in repeated if tested is None or repr(node) in tested or repr(node) in is_reused]
        if not repeated or len(known) > 24:
            position += 1
            continue
        node = min(repeated, key=lambda one: len(repr(one)))
        name = next(
            free for count in range(1, 99) if (free := _name(node) + (str(count) if count > 1 else "")) not in taken
        )
        known.add(name)
        taken.add(name)
        named = [rewrite(one, lambda part, n=node, v=name: var(v) if part == n else None) for one in rule[position:]]  # type: ignore[misc]
        rule = [*rule[:position], ("let", name, node), *named]
        position += 1
    return rule
