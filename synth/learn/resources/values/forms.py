"""The ways in which a service turns an argument into a stored or shown value."""

from __future__ import annotations

import re
from collections.abc import Iterator

from toolfarm.common.times import read_time
from toolfarm.common.values import Json, Path, is_number
from toolfarm.environments.rules.syntax import SPREAD, TRUE, Node, call, get, lit, var
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.lookups import find, scope_from
from toolfarm.synth.learn.resources.schema import Column, Tool, argument

Form = tuple[Node, float]
"""An expression, and how unlikely it is beforehand, in wrong examples."""
_ITEM = var("item")
SAMPLES = {"string": "text", "integer": 1, "number": 1.5, "boolean": True, "array": ["text"], "object": {}}


def forms(
    tool: Tool, path: Path, sample: Json, wanted: Json, column: Column | None, old: Node | None
) -> Iterator[Form]:
    """`sample` is a value of the argument, or None if it was never given, and `wanted` one that is to be made."""
    if sample is None:
        sample = SAMPLES.get(str(tool.arguments[path].get("type")), "text")
    if column is not None and column.target is not None:
        made = list(_references(tool, path, sample, column))
    else:
        made = list(_conversions(argument(path), sample, wanted))
        made += list(_fields_of_referent(tool, path, wanted))
    is_list = column.many if column is not None and column.target else type(wanted) is list
    verb = tool.op.verb
    removes = verb in priors.UNLINKS or path[-1].startswith("remove")
    adds = verb in ("add", "attach", "join", "grant", "append") or path[-1].startswith("add")
    for node, cost in made:
        yield node, cost + 0.15 * (is_list and old is not None and (removes or adds or type(sample) is not list))
        if old is not None and is_list:
            earlier = call("default", old, lit([]))
            yield call("union", earlier, node), cost + 0.1 * (not adds) + 0.05 * removes
            yield call("without", earlier, node), cost + 0.12 * (not removes)
            if column is None or column.target is None:
                yield call("sort", call("union", earlier, node)), cost + 0.15
                yield call("+", earlier, node), cost + 0.15
    if old is not None and is_number(sample) and is_number(wanted):
        for sign in "+-":
            total = call(sign, old, argument(path))
            yield total if type(wanted) is int else call("round", total, lit(8)), 0.2
    if old is not None and type(sample) is dict:
        yield ("dict", SPREAD, old, SPREAD, argument(path)), 0.1
    if old is not None and type(sample) is str and type(wanted) is str:
        for glue in ("", "\n", "\n\n", " "):
            yield call("text", old, lit(glue), argument(path)), 0.3


def _references(tool: Tool, path: Path, sample: Json, column: Column) -> Iterator[Form]:
    """The keys of the records that the argument names."""
    target, source = column.target, argument(path)
    assert target is not None
    role, scope = tool.roles.get(path), scope_from(tool, target)
    referent = next((one for one in tool.referents if one.argument == path and one.resource is target), None)
    if referent is not None:
        keys = (
            call("pluck", var(referent.name), lit(target.id)) if referent.many else get(var(referent.name), target.id)
        )
        yield _fitted(keys, referent.many, column), 0
    item = sample[0] if type(sample) is list and sample else sample
    for rank, name in enumerate(target.naming[:4] if referent is None else ()):
        cost = 0.02 + 0.01 * rank + 0.05 * ((type(item) is int) != (name == target.id)) + 0.05 * (role is not None)
        picks = [get(_ITEM, field) for field in item if field in target.naming] if type(item) is dict else [_ITEM]
        if type(sample) is list or (column.many and type(sample) is str and "," in sample):
            items = source if type(sample) is list else call("split", source, lit(","))
            for pick in picks:
                found = get(find(target, name, pick, scope, loose=True), target.id)
                yield _fitted(("each", "item", items, TRUE, found), True, column), cost
        elif type(sample) is not dict:
            yield _fitted(get(find(target, name, source, scope, loose=True), target.id), False, column), cost
    if type(item) is not dict:
        yield _fitted(source, type(sample) is list, column), 0.12


def _fitted(keys: Node, are_many: bool, column: Column) -> Node:
    if column.many:
        return keys if are_many else ("list", keys)
    return call("default", get(keys, 0) if are_many else keys, lit(None))


def _fields_of_referent(tool: Tool, path: Path, wanted: Json) -> Iterator[Form]:
    for referent in tool.referents:
        for name in referent.resource.naming if referent.argument == path else ():
            if referent.many:
                yield call("pluck", var(referent.name), lit(name)), 0.1
            else:
                own = get(var(referent.name), name)
                yield ("list", own) if type(wanted) is list else own, 0.1


def _conversions(source: Node, sample: Json, wanted: Json) -> Iterator[Form]:
    if type(wanted) is list and type(sample) is not list:
        yield ("list", source), 0.02
        for separator in ", " if type(sample) is str else "":
            yield call("split", source, lit(separator)), 0.05
        return
    yield source, 0.06 * (type(wanted) is str and is_number(sample))
    if type(sample) is list:
        yield from _list_conversions(source, sample, wanted)
    elif moment := read_time(wanted):
        yield call("time", call("seconds", source), lit(moment[1])), 0.05
    if type(sample) is str and type(wanted) is str:
        for name in ("strip", "lower", "upper", "capitalize", "base64", "url_encode"):
            yield call(name, source), 0.1
        if re.fullmatch(r"([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}=+)?", sample):
            yield call("from_base64", source), 0.1
        for separator in "-_":
            yield call("slug", source, lit(separator)), 0.1
        if sample[:1] and not sample[0].isalnum():
            bare = call("replace_first", source, lit(sample[0]), lit(""))
            yield from ((bare, 0.1), (call("lower", bare), 0.12))
    elif type(sample) is not type(wanted) and type(sample) in (str, int, float, bool):
        if type(wanted) is str:
            yield call("text", source), 0.05
            yield call("spell", source, lit(f".{min(9, len(wanted.partition('.')[2]))}f")), 0.1
            if type(sample) is bool:
                yield ("if", source, lit("1"), lit("0")), 0.1
        elif type(wanted) is bool:
            yield call("bool", source), 0.1
        elif is_number(wanted):
            yield ("if", source, lit(1), lit(0)) if type(sample) is bool else call("number", source), 0.05
    if type(sample) is str and type(wanted) is int:
        yield from ((call("len", source), 0.2), (call("bytes", source), 0.2))
        for part in "YmdHM" if read_time(sample) else "":
            yield call("number", call("time", call("seconds", source), lit(f"%{part}"))), 0.1
    if is_number(sample) and is_number(wanted):
        yield call("-", lit(0), source), 0.2
    if type(sample) is bool:
        yield call("not", source), 0.2
    if type(wanted) is dict and type(sample) is dict and wanted.keys() > sample.keys():
        yield ("dict", SPREAD, lit({name: wanted[name] for name in wanted}), SPREAD, source), 0.3


def _list_conversions(source: Node, sample: list[Json], wanted: Json) -> Iterator[Form]:
    yield call("unique", source), 0.05
    yield call("sort", call("unique", source)), 0.06
    yield call("sort", call("unique", source), lit(""), lit("fold")), 0.07
    yield call("sort", ("each", "item", source, TRUE, call("lower", _ITEM))), 0.1
    yield get(source, 0), 0.15
    if type(wanted) is int:
        yield call("len", source), 0.1
    for separator in (",", ", ", " ") if type(wanted) is str else ():
        yield call("join", source, lit(separator)), 0.1
