"""Expressions for a value that no single argument gives: constants, clocks, copies, arithmetic and templates."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import permutations

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import Json, is_number, key_text, same
from toolfarm.common.words import words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import call, lit
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.schema import argument, value_at
from toolfarm.synth.learn.resources.values.forms import Form
from toolfarm.synth.learn.resources.values.questions import (
    Example,
    Question,
    cheapest,
    clock,
    information,
    is_clock,
    name_likeness,
)
from toolfarm.synth.learn.resources.values.templates import find_template
from toolfarm.synth.learn.resources.world import evaluate
from toolfarm.synth.learn.search.generated import pattern_of

_TOKEN = re.compile(r"(?=.*(\d|[a-z][A-Z].*[a-z][A-Z].*[A-Z]))(?=.*[A-Za-z])[\w\-]{16,}")
_UNITS = (1, 60, 3600, 86400)


def best_plain(question: Question, examples: Sequence[Example]) -> Form:
    best = cheapest(question, plain_forms(question, examples), examples)
    texts = [one for one in examples if type(one.wanted) is str]
    if texts and best[1] > 0.25 and (question.column is None or question.column.target is None):
        arguments = list(map(argument, question.tool.arguments))
        spaced = [path for path in question.tool.arguments if " " in str(value_at(texts[0].event.args, path))]
        slugs = [call("slug", argument(path), lit("-")) for path in spaced]
        for sources in arguments, [*arguments, *question.sources.values(), *slugs]:
            compiled = list(map(expression, sources))
            values = [[evaluate(source, one.state, one.names) for source in compiled] for one in texts[:40]]
            template = find_template([one.wanted for one in texts[:40]], sources, values)
            if template is not None and len(template) > 3:
                # Of two that fit, the one that leaves less text unexplained.
                cost = 0.24 + min(0.05, sum(len(part[1]) for part in template[2:] if part[0] == "lit") / 10_000)
                cost += 0.0005 * (sources is not arguments)
                best = min(best, cheapest(question, [(template, cost)], examples), key=lambda one: one[1])
    return best


def plain_forms(question: Question, examples: Sequence[Example]) -> Iterator[Form]:
    old, wanted = question.old, [one.wanted for one in examples]
    yield from question.hints
    if old is not None:
        yield old, 0
    if not examples and old is None:
        yield lit(question.fallback), 0.3
    if now := clock(wanted):
        is_fixed = len(wanted) > 3 and len({*map(key_text, wanted)}) == 1 and old is None
        yield now, 0.4 if is_fixed else -0.05 if priors.is_change_time(question.name) and question.trusts_names else 0.2
        if old is not None:
            yield call("default", old, now), 0.22
    if wanted:
        # A write seldom sets an amount to the same number each time.
        usual = max(wanted[:30], key=wanted.count)
        yield lit(usual), 0.3 if old is None else 1.5 if is_number(usual) and usual > 1 else 0.6
    if _is_random(question, wanted) and not _is_at_hand(question, examples[-1]):
        yield call("fresh", lit(pattern_of(wanted)[0])), 0.295 if old is None else 0.65
    yield from _arithmetic(question, examples)
    is_telling = information(wanted) >= 5
    for name, node in question.sources.items() if wanted else ():
        likeness = name_likeness(name, question.name)
        yield (
            node,
            0.28 - 0.1 * likeness
            if is_telling or (likeness > (type(wanted[0]) is bool or len(key_text(wanted[0])) < 2) and any(wanted))
            else 0.9 - 0.3 * likeness,
        )
    for name, node in question.sources.items() if wanted and is_number(wanted[0]) else ():
        if old is not None and node != old and name_likeness(name, question.name):
            yield from ((call(sign, old, node), 0.5) for sign in "+-")
    for node in question.sources.values() if question.column and question.column.many and old is None else ():
        yield ("list", node), 0.29 if is_telling else 0.9
    yield from _partial_counts(question, examples)
    if old is not None and wanted and type(wanted[0]) is bool:
        yield call("not", old), 0.55 if "toggle" in words(question.tool.op.name) else 0.65
    if old is not None and wanted and type(wanted[0]) is int:
        yield from ((call(sign, old, lit(1)), 0.5) for sign in "+-")


def _partial_counts(question: Question, examples: Sequence[Example]) -> Iterator[Form]:
    """A count that changes with the known records, and is larger by those that no recording shows."""
    if all(type(one.wanted) is int for one in examples) and len({one.wanted for one in examples}) > 1:
        for name, node in [one for one in question.sources.items() if one[1][:2] == ("call", "len")]:
            compiled = expression(node)
            unseen = [one.wanted - (evaluate(compiled, one.state, one.names) or 0) for one in examples]
            if (usual := max(unseen, key=unseen.count)) > 0:
                yield call("+", node, lit(usual)), 1.25 - 0.3 * name_likeness(name, question.name)


def _is_at_hand(question: Question, example: Example) -> bool:
    nodes = question.sources.values()
    return any(evaluate(expression(node), example.state, example.names) == example.wanted for node in nodes)


def _is_random(question: Question, wanted: list[Json]) -> bool:
    is_token = all(type(value) is str and " " not in value for value in wanted)
    is_token = is_token and sum(bool(_TOKEN.fullmatch(value)) for value in wanted) > 0.8 * len(wanted)
    is_said = len(wanted) > 1 or (priors.is_id(question.name) and question.column is None)
    is_token = is_token and (question.column is None or question.column.role is None)
    return bool(wanted) and is_token and is_said and len(set(wanted)) == len(wanted)


def _arithmetic(question: Question, examples: Sequence[Example]) -> Iterator[Form]:
    """A number made of two others, or the time between two moments, and a moment at a distance from another."""
    first = next((one for one in examples if one.wanted), None)
    is_time = first is not None and is_clock(first.wanted)
    if first is None or not (is_time or is_number(first.wanted)) or information(one.wanted for one in examples) < 7:
        return
    nodes = [*map(argument, question.tool.arguments), *question.sources.values()]
    values = [(node, evaluate(expression(node), first.state, first.names)) for node in nodes[:80]]
    moments = [(call("seconds", node), seconds(value)) for node, value in values if is_clock(value)]
    numbers = [(node, value) for node, value in values if is_number(value) and value and not is_clock(value)]
    if is_time:
        spelling, wanted = lit((read_time(first.wanted) or ("", ""))[1]), seconds(first.wanted)
        for node, moment in moments:
            steps = [call("*", one, lit(unit)) for one, n in numbers for unit in _UNITS if moment + n * unit == wanted]
            steps += [lit(int(wanted - moment))] * (wanted != moment and (wanted - moment) % 900 == 0)
            yield from ((call("time", call("+", node, step), spelling), 0.19) for step in steps)
        return
    whole = type(first.wanted) is int
    for (left, one), (right, other) in permutations(moments, 2):
        for unit in [unit for unit in (0.001, *_UNITS) if same((one - other) / unit, first.wanted)]:
            span = call("/", call("-", left, right), lit(unit))
            yield call("round", span) if whole else span, 0.29
    for (left, one), (right, other) in permutations(numbers, 2):
        for sign, value in ("*", one * other), ("+", one + other), ("-", one - other):
            if same(round(value, 2), first.wanted):
                yield call(sign, left, right) if whole else call("round", call(sign, left, right), lit(2)), 0.55
