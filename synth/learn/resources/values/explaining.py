"""Explain one value, such as a column that a write sets, from examples."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from toolfarm.common.values import ABSENT, Json, Path, is_number, leaves
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import Node, call, lit, walk
from toolfarm.synth.learn.resources.schema import argument, given, value_at
from toolfarm.synth.learn.resources.values.forms import Form, forms
from toolfarm.synth.learn.resources.values.parts import by_parts
from toolfarm.synth.learn.resources.values.plain import best_plain
from toolfarm.synth.learn.resources.values.questions import (
    Example,
    Question,
    cheapest,
    clock,
    errors,
    information,
    is_choice,
    name_likeness,
)
from toolfarm.synth.learn.resources.world import evaluate


def explain(
    question: Question, examples: Sequence[Example], skipped: frozenset[Path] = frozenset(), depth: int = 0
) -> Form:
    """A decision list over the arguments that are given, which ends in an expression that needs none."""
    plain = best = best_plain(question, examples)
    ranked = []
    is_open = plain[1] >= 0.7 or (
        information(one.wanted for one in examples if one.wanted) >= 5 and not _is_now(plain[0])
    )
    for path in question.tool.arguments if depth < 3 else ():
        for is_truthy in (False, True) if path not in skipped and (is_open or _likeness(question, path)) else ():
            own = [one for one in examples if _is_given(one, path, is_truthy)]
            if is_truthy and len(own) == sum(given(one.event, path) for one in examples):
                continue
            node, cost = _from_argument(question, path, own)
            ranked.append((cost - errors(question, plain[0], own), path, is_truthy, node, cost + 0.1 * is_truthy))
    ranked.sort(key=lambda one: one[0])
    for gain, path, is_truthy, node, cost in ranked[: 1 if depth else 2]:
        if gain > 0.4:
            continue
        rest = [one for one in examples if not _is_given(one, path, is_truthy)]
        if path in question.tool.required and not rest:
            found = node, cost
        else:
            other, more = explain(question, rest, skipped | {path}, depth + 1)
            found = _either(argument(path), is_truthy, node, other), cost + more
        best = min(best, found, key=lambda one: one[1])
    if not depth and (best[1] >= 0.7 or best[0][0] == "lit"):
        best = min(
            [best, *by_parts(question, examples, partial(_explain_part, question, skipped))], key=lambda one: one[1]
        )
    if best[1] >= 0.7:
        best = min([best, *_cases(question, examples, skipped)], key=lambda one: one[1])
    # Where most examples stay wrong, an elaborate expression is only a worse guess.
    return plain if best[1] > 1 + sum(one.weight for one in examples) / 2 else best


def _explain_part(
    whole: Question,
    skipped: frozenset[Path],
    name: str,
    examples: list[Example],
    old: Node | None = None,
    sources: dict[str, Node] | None = None,
) -> Form:
    sample = next(filter(None, (one.wanted for one in examples)), None)
    question = Question(whole.tool, name, (sources or {}) | whole.sources, old, tests=whole.tests, sample=sample)
    question.trusts_names = whole.trusts_names
    return explain(question, examples, skipped if old else frozenset())


def _is_now(node: Node) -> bool:
    return node[:2] == ("call", "now")


def _is_given(example: Example, path: Path, is_truthy: bool) -> bool:
    return bool(value_at(example.event.args, path)) if is_truthy else given(example.event, path)


def _either(source: Node, is_truthy: bool, node: Node, other: Node) -> Node:
    if node == source and not is_truthy:
        return call("default", source, other)
    return ("if", source if is_truthy else call("exists", source), node, other)


def _likeness(question: Question, path: Path) -> int:
    tool, column, role = question.tool, question.column, question.tool.roles.get(path)
    likeness = max(name_likeness(name, question.name) for name in (path[-1], "_".join(path)))
    if column is None or role is None or column.role is None or path not in tool.required:
        return likeness
    if role == column.role and (column.hidden or column.target) and not column.many and path == tool.argument_for(role):
        return 2
    is_scope = any(path in one.scope.values() for one in tool.referents)
    if role.resource is column.role.resource and not is_scope:
        return max(likeness, 2 if column.many else 1)
    return likeness


def _from_argument(question: Question, path: Path, examples: Sequence[Example]) -> Form:
    tool, column, likeness = question.tool, question.column, _likeness(question, path)
    values = [value_at(one.event.args, path) for one in examples]
    if likeness == 2 and question.trusts_names:
        prior = -0.5
    elif not examples:
        return lit(None), math.inf
    elif likeness or min(information(values), information(one.wanted for one in examples if one.wanted)) >= 5:
        prior = 0.03 if not question.trusts_names or not any(one.wanted for one in examples) else -0.05 * (1 + likeness)
    else:
        prior = 0.9
    recorded = [value_at(event.args, path) for event in tool.op.events if given(event, path)]
    sample = next((value for value in (*values, *recorded) if value), recorded[0] if recorded else None)
    wanted = next((one.wanted for one in examples if one.wanted), question.sample)
    candidates = list(forms(tool, path, sample, wanted, column, question.old))
    if examples and path not in tool.required:
        candidates += [(node, cost + 0.5 - min(0, prior)) for node, cost in _fixed_forms(examples)]
    if examples and path not in tool.required and question.old is not None:
        candidates.append((question.old, 0.4 - min(0, prior)))
    candidates += _with_fixed_charge(question, candidates, examples)
    if examples and all(one.wanted is ABSENT for one in examples):
        candidates = [(lit(ABSENT), 0.5)]
    node, cost = cheapest(question, candidates, examples)
    if cost > 0.6 and type(sample) is str and type(wanted) is str and any(str(value) in wanted for value in values):
        found, more = best_plain(replace(question, old=None, hints=[]), examples)
        node, cost = (found, more) if found[:2] == ("call", "text") and more < cost else (node, cost)
    if likeness < 2 and examples and cost >= sum(one.weight for one in examples) and errors(question, node, examples):
        return node, math.inf
    if not likeness and _builds_on_old(question, node):
        prior = max(prior, 0.1)
    if likeness < 2 and node != argument(path) and len({repr(one.wanted) for one in examples}) == 1:
        prior = max(prior, 0.35 - 0.2 * likeness)
    return node, cost + prior if cost < 0.9 + sum(one.weight for one in examples) / 2 else math.inf


def _builds_on_old(question: Question, node: Node) -> bool:
    return any(part == question.old for part in walk(node))


def _with_fixed_charge(question: Question, candidates: list[Form], examples: Sequence[Example]) -> list[Form]:
    """A change by an amount, and by the same sum each time besides."""
    found = []
    numeric = [one for one in examples if is_number(one.wanted)]
    for node, cost in [one for one in candidates if len(numeric) > 3 and _builds_on_old(question, one[0])]:
        compiled = expression(node)
        values = [(one.wanted, evaluate(compiled, one.state, one.names)) for one in numeric]
        if left := [round(wanted - value, 8) for wanted, value in values if is_number(value)]:
            found.append((call("+", node, lit(max(left, key=left.count))), cost + 0.6))
    return found


def _fixed_forms(examples: Sequence[Example]) -> Iterator[Form]:
    wanted = [one.wanted for one in examples]
    if now := clock(wanted):
        yield now, 0.2
    elif type(wanted[0]) is bool or wanted[0] is None or wanted[0] is ABSENT:
        yield lit(wanted[0]), 0.3


def _cases(question: Question, examples: Sequence[Example], skipped: frozenset[Path]) -> Iterator[Form]:
    """One expression for each side of a test, or for each value of an argument."""
    for test in question.tests:
        compiled = expression(test)
        sides = [
            [one for one in examples if bool(evaluate(compiled, one.state, one.names)) is way] for way in (True, False)
        ]
        if all(sides):
            (then, cost), (otherwise, more) = (explain(replace(question, tests=[]), side, skipped) for side in sides)
            yield ("if", test, then, otherwise), cost + more
    for path in question.tool.arguments:
        is_scope = question.old is None and any(path in one.scope.values() for one in question.tool.referents)
        is_scope = is_scope and question.column is not None and question.column.target is not None
        if path in skipped or not (is_scope or is_choice(question.tool, path)):
            continue
        groups: dict[Json, list[Example]] = defaultdict(list)
        for one in examples:
            groups[value_at(one.event.args, path) if given(one.event, path) else None].append(one)
        rest = groups.pop(None, [])
        if not 0 < len(groups) <= 12:
            continue
        rest = rest or ([] if question.old else groups.pop(max(groups, key=lambda value: len(groups[value]))))
        node, total = best_plain(question, rest)
        default = node
        for value, own in groups.items():
            found, cost = best_plain(question, own)
            cost += (
                0.2 * sum(1 for _ in leaves(found[1])) if found[0] == "lit" and type(found[1]) in (list, dict) else 0
            )
            # One call says little about a value that the tool's definition does not offer.
            is_offered = type(value) is bool or "enum" in question.tool.arguments[path] or is_scope
            cost += 0.9 * (len(own) == 1 and not is_offered and found[0] == "lit")
            usual = errors(question, default, own)
            if cost + 0.1 < usual:
                node = ("if", call("==", argument(path), lit(value)), found, node)
            total += min(cost + 0.1, usual)
        yield node, total
