"""Explain one value, such as a column that a write sets, from examples. Costs are counted in wrong examples."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations, product
from urllib.parse import parse_qsl

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import ABSENT, Json, Path, is_number, key_text, leaves, same
from toolfarm.common.words import words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.functions import FUNCTIONS, select
from toolfarm.environments.rules.run import Run, Unanswerable
from toolfarm.environments.rules.syntax import TRUE, Node, call, get, lit, var, walk
from toolfarm.environments.store.state import State
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.resources.forms import Form, forms
from toolfarm.synth.learn.resources.lookups import named, scalar_sources
from toolfarm.synth.learn.resources.schema import Column, Tool, argument, given, value_at
from toolfarm.synth.learn.resources.templates import find_template
from toolfarm.synth.learn.resources.world import evaluate
from toolfarm.synth.learn.schema.candidates import is_map
from toolfarm.synth.learn.search.generated import pattern_of

EXAMPLES = 80
_TOKEN = re.compile(r"(?=.*(\d|[a-z][A-Z].*[a-z][A-Z].*[A-Z]))(?=.*[A-Za-z])[\w\-]{16,}")
_QUERY = re.compile(r"[^\s?]*\?[^\s=]+=\S*")
_UNITS = (1, 60, 3600, 86400)
_EARLIEST_CLOCK = 946684800
"""A time before the year 2000 is a placeholder, and never the time of a call."""


@dataclass(slots=True)
class Example:
    event: Event
    state: State
    names: dict[str, Json]
    wanted: Json
    weight: float = 1
    is_stale: bool = False
    """The value is the one that the record had before the episode, so this call's clock cannot have given it."""


@dataclass
class Question:
    tool: Tool
    name: str
    sources: dict[str, Node] = field(default_factory=dict)
    """Values at hand other than arguments, each under a name that describes it."""
    old: Node | None = None
    """For an update: the value as it was."""
    column: Column | None = None
    hints: list[Form] = field(default_factory=list)
    """What names suggest, and so wins where the examples leave it open."""
    tests: list[Node] = field(default_factory=list)
    """Conditions on which the value may depend, such as whether anything was found."""
    trusts_names: bool = True
    sample: Json = None
    """A value of the right kind."""
    fallback: Json = None
    """The value where an argument that every example gives is left out."""


def explain(
    question: Question, examples: Sequence[Example], skipped: frozenset[Path] = frozenset(), depth: int = 0
) -> Form:
    """A decision list over the arguments that are given, which ends in an expression that needs none."""
    plain = best = _plain(question, examples)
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
        best = min([best, *_by_parts(question, examples, skipped)], key=lambda one: one[1])
    if best[1] >= 0.7:
        best = min([best, *_cases(question, examples, skipped)], key=lambda one: one[1])
    # Where most examples stay wrong, an elaborate expression is only a worse guess.
    return plain if best[1] > 1 + sum(one.weight for one in examples) / 2 else best


def _by_parts(question: Question, examples: Sequence[Example], skipped: frozenset[Path]) -> Iterator[Form]:
    """An object field by field, and a list item by item. It is as doubtful as its most doubtful part."""
    old, wanted = question.old, [one.wanted for one in examples]
    if not any(wanted) or (question.column is not None and question.column.target is not None):
        return

    def part(name: str, own: list[Example], before: Node | None = None, more: dict[str, Node] | None = None) -> Form:
        inner = Question(question.tool, name, (more or {}) | question.sources, before, tests=question.tests)
        inner.trusts_names, inner.sample = question.trusts_names, next(filter(None, (one.wanted for one in own)), None)
        return explain(inner, own, skipped if before else frozenset())

    if all(type(value) is dict for value in wanted) and not is_map([value for value in wanted if value]):
        orders = list(dict.fromkeys(map(tuple, wanted)))
        parts = {
            name: part(
                name, [replace(one, wanted=one.wanted.get(name, ABSENT)) for one in examples], old and get(old, name)
            )
            for name in merge_orders(orders, list(dict.fromkeys(name for order in orders for name in order)))
        }
        if any(node[0] != "lit" for node, _ in parts.values()):
            fields = (one for name, (node, _) in parts.items() for one in (lit(name), node))
            yield ("dict", *fields), max(cost for _, cost in parts.values()) - 0.02
    if all(type(value) is str for value in wanted) and any(_QUERY.fullmatch(value) for value in wanted):
        # An address that repeats the call's arguments.
        base, cost = part(question.name, [replace(one, wanted=one.wanted.partition("?")[0]) for one in examples])
        asked = [dict(parse_qsl(value.partition("?")[2])) for value in wanted]
        pairs = []
        for name in merge_orders(
            [list(one) for one in asked], list(dict.fromkeys(name for one in asked for name in one))
        ):
            node, more_cost = part(
                name, [replace(one, wanted=_typed(own.get(name))) for one, own in zip(examples, asked)]
            )
            is_flag = any(own.get(name) in ("true", "false") for own in asked)
            written = call("lower", call("text", node)) if is_flag else call("url_encode", call("text", node))
            pairs, cost = [*pairs, call("text", lit(f"{name}="), written)], max(cost, more_cost)
        query = call("join", ("list", *pairs), lit("&"))
        yield ("if", query, call("text", base, lit("?"), query), base), cost + 0.1
    lists = [one for one in examples if type(one.wanted) is list]
    if len(lists) < len(examples):
        return
    lengths = [len(value) for value in wanted]
    if 0 < (length := max(lengths, key=lengths.count)) <= 3:
        usual = [one for one in lists if len(one.wanted) == length]
        items = [part(question.name, [replace(one, wanted=one.wanted[n]) for one in usual]) for n in range(length)]
        if any(node[0] != "lit" for node, _ in items):
            more_cost = len(lists) - len(usual) + 0.3 * (old is not None) - 0.02
            yield ("list", *(node for node, _ in items)), max(cost for _, cost in items) + more_cost
    for path in question.tool.arguments:
        own = [(one, value_at(one.event.args, path) or []) for one in lists]
        for start, earlier in [([0] * len(own), None)] + [(_lengths(old, lists), old)] * (old is not None):
            if all(type(items) is list and n + len(items) == len(one.wanted) for n, (one, items) in zip(start, own)):
                inner = [
                    replace(one, names=one.names | {"entry": item}, wanted=value)
                    for n, (one, items) in zip(start, own)
                    for item, value in zip(items, one.wanted[n:])
                ]
                names = {name for one in inner if type(item := one.names["entry"]) is dict for name in item}
                more = {path[-1]: var("entry")} | {name: get(var("entry"), name) for name in sorted(names)}
                node, cost = part(question.name, inner, None, more | _named_by(question.tool, path))
                made = ("each", "entry", call("default", argument(path), lit([])), TRUE, node)
                yield made if earlier is None else call("+", earlier, made), cost - 0.05 if inner else math.inf
    if old is not None:
        grown = [(one, n) for one, n in zip(lists, _lengths(old, lists)) if len(one.wanted) > n]
        missed = sum(one.weight for one in lists) - sum(one.weight for one, _ in grown)
        for is_last in (True, False) if grown else ():
            own = [replace(one, wanted=one.wanted[n if is_last else -n - 1]) for one, n in grown]
            node, cost = part(question.name, own)
            earlier, added = call("default", old, lit([])), ("list", node)
            yield call("+", *(earlier, added)[:: 1 if is_last else -1]), cost + missed + 0.1 * (not is_last)
        fields = {name for value in wanted for item in value[:1] if type(item) is dict for name in item}
        for name, path in product(sorted(fields), question.tool.required):
            picked = [(one, select(one.wanted, name, value_at(one.event.args, path))) for one in lists]
            if all(len(found) == 1 for _, found in picked) and information(one[0][name] for _, one in picked) >= 5:
                node, cost = part(question.name, [replace(one, wanted=found[0]) for one, found in picked])
                placed = call("upsert", call("default", old, lit([])), node, lit(name))
                is_sorted = all(value == FUNCTIONS["sort"](value, name) for value in wanted)
                yield call("sort", placed, lit(name)) if is_sorted else placed, cost - 0.01
        tests = [
            call("!=", get(var("entry"), name), argument(path))
            for name in sorted(fields)
            for path in question.tool.required
        ]
        yield _cheapest(question, [(("each", "entry", old, test, var("entry")), 0.4) for test in tests], examples)


def _typed(text: str | None) -> Json:
    return (
        ABSENT
        if text is None
        else int(text)
        if text.isdecimal()
        else {"true": True, "false": False}.get(text.lower(), text)
    )


def _lengths(node: Node | None, examples: Sequence[Example]) -> list[int]:
    compiled = expression(call("len", node or lit([])))
    return [evaluate(compiled, one.state, one.names) or 0 for one in examples]


def _named_by(tool: Tool, path: Path) -> dict[str, Node]:
    """The columns of the record that an item of a list argument names."""
    referent = next((one for one in tool.referents if one.argument == path and one.many), None)
    return scalar_sources(referent.resource, named(referent, var("entry"))) if referent else {}


def _is_now(node: Node) -> bool:
    return node[:2] == ("call", "now")


def _is_given(example: Example, path: Path, is_truthy: bool) -> bool:
    return bool(value_at(example.event.args, path)) if is_truthy else given(example.event, path)


def _either(source: Node, is_truthy: bool, node: Node, other: Node) -> Node:
    if node == source and not is_truthy:
        return call("default", source, other)
    return ("if", source if is_truthy else call("exists", source), node, other)


def errors(question: Question, node: Node, examples: Sequence[Example], limit: float = math.inf) -> float:
    compiled, total = expression(node), 0.0
    is_set = question.column is not None and question.column.many
    for one in examples:
        run = Run(one.state, one.names)
        try:
            value = compiled(run)
        except Unanswerable:
            value = ABSENT
        if node[:2] == ("call", "fresh"):
            total += one.weight * (one.is_stale or type(one.wanted) is not str or len(one.wanted) < 16)
            continue
        if run.minted and value == run.minted[-1]:
            # A time that moves when the service's does not is a wrong answer, and one that stays is hardly noticed.
            total += one.weight * (2 if one.is_stale else not is_clock(one.wanted))
        elif is_set and type(value) is list and type(one.wanted) is list:
            total += one.weight * ({*map(key_text, value)} != {*map(key_text, one.wanted)})
        elif not same(value, one.wanted):
            total += one.weight * (0.3 if node == question.old and is_clock(value) and is_clock(one.wanted) else 1)
        if total >= limit:
            break
    return total


def _cheapest(question: Question, candidates: Iterable[Form], examples: Sequence[Example]) -> Form:
    best: Form = (lit(None), math.inf)
    for node, cost in candidates:
        if cost < best[1] and (total := cost + errors(question, node, examples, best[1] - cost)) < best[1]:
            best = node, total
    return best


def is_clock(value: Json) -> bool:
    return read_time(value) is not None and seconds(value) > _EARLIEST_CLOCK


def clock(values: Iterable[Json]) -> Node | None:
    moments = [(seconds(value), found[1]) for value in values if is_clock(value) and (found := read_time(value))]
    if not moments:
        return None
    spellings = [spelling for _, spelling in moments]
    return call("now", lit(max(spellings, key=spellings.count)), lit(int(max(moments)[0]) + 1))


def _plain(question: Question, examples: Sequence[Example]) -> Form:
    best = _cheapest(question, _plain_forms(question, examples), examples)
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
                best = min(best, _cheapest(question, [(template, cost)], examples), key=lambda one: one[1])
    return best


def _plain_forms(question: Question, examples: Sequence[Example]) -> Iterator[Form]:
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
        yield lit(max(wanted[:30], key=wanted.count)), 0.3 if old is None else 0.6
    if _is_random(question, wanted) and not _is_at_hand(question, examples[-1]):
        yield call("fresh", lit(pattern_of(wanted)[0])), 0.295 if old is None else 0.65
    yield from _arithmetic(question, examples)
    is_telling = information(wanted) >= 5
    for name, node in question.sources.items() if wanted else ():
        likeness = name_likeness(name, question.name)
        yield (
            node,
            0.28 - 0.1 * likeness
            if is_telling or (likeness > (type(wanted[0]) is bool) and any(wanted))
            else 0.9 - 0.3 * likeness,
        )
    if old is not None and wanted and type(wanted[0]) is bool:
        yield call("not", old), 0.55 if "toggle" in words(question.tool.op.name) else 0.65
    if old is not None and wanted and type(wanted[0]) is int:
        yield from ((call(sign, old, lit(1)), 0.5) for sign in "+-")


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


def information(values: Iterable[Json]) -> float:
    """Roughly how many bits of coincidence it would take for something unrelated to have these values."""
    distinct = {key_text(value): value for value in values if value is not None and value is not ABSENT}
    return sum(1 if type(value) is bool or not value else min(8, 2.5 * len(text)) for text, value in distinct.items())


def name_likeness(first: str, second: str) -> int:
    """2 if they are the same but for a word such as `id`, 1 if they share a word, else 0."""
    ignored = ("id", "uid", "is", "new", "add", "remove")
    one, other = (
        [word for word in words(name) if word not in ignored] or list(words(name)) for name in (first, second)
    )
    return 2 if one == other else int(priors.related(first, second))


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
    node, cost = _cheapest(question, candidates, examples)
    if cost > 0.6 and type(sample) is str and type(wanted) is str and any(str(value) in wanted for value in values):
        found, more = _plain(replace(question, old=None, hints=[]), examples)
        node, cost = (found, more) if found[:2] == ("call", "text") and more < cost else (node, cost)
    if not likeness and question.old in walk(node):
        prior = max(prior, 0.1)
    if likeness < 2 and node != argument(path) and len({repr(one.wanted) for one in examples}) == 1:
        prior = max(prior, 0.35 - 0.2 * likeness)
    return node, cost + prior if cost < 0.9 + sum(one.weight for one in examples) / 2 else math.inf


def _with_fixed_charge(question: Question, candidates: list[Form], examples: Sequence[Example]) -> list[Form]:
    """A change by an amount, and by the same sum each time besides."""
    found = []
    numeric = [one for one in examples if is_number(one.wanted)]
    for node, cost in [one for one in candidates if len(numeric) > 3 and question.old in walk(one[0])]:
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


def is_choice(tool: Tool, path: Path) -> bool:
    """Whether an argument takes one of a few words or flags."""
    values = [value_at(event.args, path) for event in tool.op.events if given(event, path)]
    if "enum" in tool.arguments[path] or all(type(value) is bool for value in values):
        return all(type(value) in (str, int, bool) for value in values)
    is_word = all(type(value) is str and len(value) <= 24 and " " not in value for value in values)
    role = tool.roles.get(path)
    is_word = is_word and not priors.is_id(path[-1]) and not any(map(read_time, values))
    return is_word and len(set(values)) <= max(2, min(8, len(values) / 2)) and (role is None or not role.resource)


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
        node, total = _plain(question, rest)
        default = node
        for value, own in groups.items():
            found, cost = _cheapest(question, _plain_forms(question, own), own)
            cost += (
                0.2 * sum(1 for _ in leaves(found[1])) if found[0] == "lit" and type(found[1]) in (list, dict) else 0
            )
            usual = errors(question, default, own)
            if cost + 0.1 < usual:
                node = ("if", call("==", argument(path), lit(value)), found, node)
            total += min(cost + 0.1, usual)
        yield node, total


def spread_out(examples: list[Example]) -> list[Example]:
    return examples if len(examples) <= EXAMPLES else examples[:: math.ceil(len(examples) / EXAMPLES)]
