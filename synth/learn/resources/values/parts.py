"""Explain an object, a list or a link by its parts."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from urllib.parse import parse_qsl

from toolfarm.common.values import ABSENT, Json, JsonObject, Path
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.functions import FUNCTIONS, select
from toolfarm.environments.rules.syntax import TRUE, Node, call, get, lit, var, variables
from toolfarm.synth.learn.ordering import merge_orders
from toolfarm.synth.learn.resources.lookups import named, scalar_sources
from toolfarm.synth.learn.resources.schema import Tool, argument, given, value_at
from toolfarm.synth.learn.resources.values.forms import Form
from toolfarm.synth.learn.resources.values.questions import Example, Question, cheapest, information
from toolfarm.synth.learn.resources.world import evaluate
from toolfarm.synth.learn.schema.candidates import is_map

_QUERY = re.compile(r"[^\s?]*\?[^\s=]+=\S*")
Part = Callable[..., Form]
"""Explains one part, given its name, its examples, and optionally its old value and more sources."""


def by_parts(question: Question, examples: Sequence[Example], part: Part) -> Iterator[Form]:
    """An object field by field, and a list item by item. It is as doubtful as its most doubtful part."""
    wanted = [one.wanted for one in examples]
    if not any(wanted) or (question.column is not None and question.column.target is not None):
        return
    kinds = set(map(type, wanted))
    if kinds == {dict} and not is_map([value for value in wanted if value]):
        yield from _object(question, examples, part)
    elif dict in kinds and not any(value for value in wanted if type(value) is not dict):
        yield from _optional_object(question, examples, part)
    elif kinds == {str} and any(map(_QUERY.fullmatch, wanted)):
        yield _address(question, examples, part)
    elif kinds == {list}:
        yield from _fixed_list(question, examples, part)
        yield from _list_per_item(question, examples, part)
        if question.old is not None:
            yield from _grown_list(question, question.old, examples, part)
            yield from _edited_list(question, question.old, examples, part)


def _names_in(objects: Sequence[JsonObject]) -> list[str]:
    orders = list(dict.fromkeys(map(tuple, objects)))
    return merge_orders(orders, list(dict.fromkeys(name for order in orders for name in order)))


def _object(question: Question, examples: Sequence[Example], part: Part) -> Iterator[Form]:
    parts = {}
    for name in _names_in([one.wanted for one in examples]):
        own = [replace(one, wanted=one.wanted.get(name, ABSENT)) for one in examples]
        parts[name] = part(name, own, question.old and get(question.old, name))
    if any(node[0] != "lit" for node, _ in parts.values()):
        fields = (one for name, (node, _) in parts.items() for one in (lit(name), node))
        yield ("dict", *fields), max(cost for _, cost in parts.values()) - 0.02


def _optional_object(question: Question, examples: Sequence[Example], part: Part) -> Iterator[Form]:
    """An object that is there only if some argument is."""
    own, rest = ([one for one in examples if bool(one.wanted) is way] for way in (True, False))
    for path in question.tool.arguments if rest and not is_map([one.wanted for one in own]) else ():
        if all(given(one.event, path) for one in own) and not any(given(one.event, path) for one in rest):
            for node, cost in _object(replace(question, old=None), own, part):
                yield ("if", call("exists", argument(path)), node, question.old or lit(rest[0].wanted)), cost


def _address(question: Question, examples: Sequence[Example], part: Part) -> Form:
    """A link whose query repeats the call's arguments, as that of a next page does."""
    base, cost = part(question.name, [replace(one, wanted=one.wanted.partition("?")[0]) for one in examples])
    asked = [dict(parse_qsl(one.wanted.partition("?")[2])) for one in examples]
    pairs = []
    for name in _names_in(asked):
        node, more = part(name, [replace(one, wanted=_typed(own.get(name))) for one, own in zip(examples, asked)])
        is_flag = any(own.get(name) in ("true", "false") for own in asked)
        pairs.append(call("text", lit(f"{name}="), call("lower" if is_flag else "url_encode", call("text", node))))
        cost = max(cost, more)
    query = call("join", ("list", *pairs), lit("&"))
    return ("if", query, call("text", base, lit("?"), query), base), cost + 0.1


def _fixed_list(question: Question, examples: Sequence[Example], part: Part) -> Iterator[Form]:
    lengths = [len(one.wanted) for one in examples]
    if 0 < (length := max(lengths, key=lengths.count)) <= 12:
        usual = [one for one in examples if len(one.wanted) == length]
        items = [part(question.name, [replace(one, wanted=one.wanted[n]) for one in usual]) for n in range(length)]
        if any(node[0] != "lit" for node, _ in items):
            more = len(examples) - len(usual) + 0.3 * (question.old is not None) - 0.02
            yield ("list", *(node for node, _ in items)), max(cost for _, cost in items) + more


def _list_per_item(question: Question, examples: Sequence[Example], part: Part) -> Iterator[Form]:
    """One item for each item of an argument, alone or after those that the list had."""
    for path, earlier in product(question.tool.arguments, [None, question.old][: 1 + bool(question.old)]):
        lists = [value_at(one.event.args, path) or [] for one in examples]
        cases = list(zip(examples, _lengths(earlier, examples), lists))
        if all(type(items) is list and start + len(items) == len(one.wanted) for one, start, items in cases):
            inner = [
                replace(one, names=one.names | {"entry": item}, wanted=value)
                for one, start, items in cases
                for item, value in zip(items, one.wanted[start:])
            ]
            names = {name for items in lists for item in items if type(item) is dict for name in item}
            sources = {path[-1]: var("entry")} | {name: get(var("entry"), name) for name in sorted(names)}
            node, cost = part(question.name, inner, None, sources | _named_by(question.tool, path))
            cost += 0.1 * ("entry" not in variables(node))
            made = ("each", "entry", call("default", argument(path), lit([])), TRUE, node)
            yield made if earlier is None else call("+", earlier, made), cost - 0.05 if inner else math.inf


def _grown_list(question: Question, old: Node, examples: Sequence[Example], part: Part) -> Iterator[Form]:
    """One more item, at either end."""
    grown = [(one, length) for one, length in zip(examples, _lengths(old, examples)) if len(one.wanted) > length]
    missed = sum(one.weight for one in examples) - sum(one.weight for one, _ in grown)
    for is_last in (True, False) if grown else ():
        node, cost = part(
            question.name, [replace(one, wanted=one.wanted[n if is_last else -n - 1]) for one, n in grown]
        )
        earlier, added = call("default", old, lit([])), ("list", node)
        yield call("+", earlier, added) if is_last else call("+", added, earlier), cost + missed + 0.1 * (not is_last)


def _edited_list(question: Question, old: Node, examples: Sequence[Example], part: Part) -> Iterator[Form]:
    """The item that an argument names is set, or removed."""
    fields = {name for one in examples for item in one.wanted[:1] if type(item) is dict for name in item}
    removals = []
    for name, path in product(sorted(fields), question.tool.required):
        is_other = call("!=", get(var("entry"), name), argument(path))
        removals.append((("each", "entry", old, is_other, var("entry")), 0.4))
        picked = [select(one.wanted, name, value_at(one.event.args, path)) for one in examples]
        if all(len(found) == 1 for found in picked) and information(found[0][name] for found in picked) >= 5:
            node, cost = part(question.name, [replace(one, wanted=found[0]) for one, found in zip(examples, picked)])
            placed = call("upsert", call("default", old, lit([])), node, lit(name))
            is_sorted = all(one.wanted == FUNCTIONS["sort"](one.wanted, name) for one in examples)
            yield call("sort", placed, lit(name)) if is_sorted else placed, cost - 0.01
    yield cheapest(question, removals, examples)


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
