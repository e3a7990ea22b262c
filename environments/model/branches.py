"""Naming the parts of a rule that a call may or may not reach, so that each can have its own evidence.

    "answer 2"        the rule's second `return`, which answers; likewise "refuse 1" and "miss 3"
    "part 4"          a write, or one arm of an `if`
    "user: part 1"    the same within the helper `user`

The numbers follow the order of the text, so they are the same after the rule is printed and parsed again.
"""

from __future__ import annotations

import functools
import itertools

from toolfarm.environments.rules.run import Run
from toolfarm.environments.rules.syntax import Block, Helper, Node, rewrite


def is_ending(name: str) -> bool:
    return not name.rpartition(": ")[2].startswith("part")


def ending_of(run: Run) -> str:
    """The `return` that ended the run. One that only began, and called a helper that ended it, comes earlier."""
    return next(filter(is_ending, reversed(run.path)), "")


def noted(rule: Block, prefix: str = "") -> Block:
    """The same rule, which now adds the name of each part that it reaches to `Run.path`."""
    endings, parts = itertools.count(1), itertools.count(1)

    def part(node: Node) -> Node:
        return ("noted", f"{prefix}part {next(parts)}", rewrite(node, replace))

    def arm(statement: Node) -> Node:
        is_bare = statement[0] in ("let", "give", "do")
        return (*statement[:-1], part(statement[-1])) if is_bare else rewrite(statement, replace)

    def replace(node: Node) -> Node | None:
        match node:
            case ("return", kind, layout, value):
                return ("return", kind, layout, ("noted", f"{prefix}{kind} {next(endings)}", rewrite(value, replace)))
            case ("put" | "delete" as how, table, row):
                return (how, table, part(row))
            case ("if", condition, then, otherwise):
                return ("if", rewrite(condition, replace), part(then), part(otherwise))
            case ("when", condition, then, otherwise):
                return ("when", rewrite(condition, replace), list(map(arm, then)), list(map(arm, otherwise)))
            case ("use", helper, *arguments):
                return ("use", _noted_helper(helper), *(rewrite(one, replace) for one in arguments))
        return None

    return [rewrite(statement, replace) for statement in rule]


@functools.lru_cache(maxsize=1024)
def _noted_helper(helper: Helper) -> Helper:
    return Helper(helper.name, helper.parameters, noted(helper.body, f"{helper.name}: "))
