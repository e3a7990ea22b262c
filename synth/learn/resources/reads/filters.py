"""The tests by which a listing may choose its records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from toolfarm.common.times import read_time
from toolfarm.common.values import Json, Path, is_number, key_text
from toolfarm.common.words import words
from toolfarm.environments.rules.syntax import Node, call, get, lit, var
from toolfarm.environments.store.state import Row
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.lookups import Link, children, follow, members, value_of
from toolfarm.synth.learn.resources.schema import Resource, Tool, argument, sample_of
from toolfarm.synth.learn.resources.values.forms import Form
from toolfarm.synth.learn.resources.values.questions import name_likeness

EACH = var("found")
WILDCARDS = ("all", "any", "both", "*", "", 0)
_LOWER = ("min", "after", "since", "from", "start", "first", "begin", "gte", "newer")
_UPPER = ("max", "before", "until", "to", "end", "last", "lte", "older")
_BOUNDS = {*_LOWER, *_UPPER}
SEARCHES = ("q", "query", "search", "keyword", "term", "text", "filter")


class Fields:
    """What can be asked about a record of one resource, its own columns first."""

    def __init__(self, resource: Resource, below: Sequence[Link]) -> None:
        self.resource = resource
        self.scalars: list[tuple[str, Node, Json]] = []
        self.lists: list[tuple[str, Node, Json]] = []
        self.texts: list[Node] = []
        self.further: list[Node] = []
        """The texts of its children and of the records that it lists."""
        for name, column in resource.columns.items():
            sample = sample_of(resource, name)
            if column.derived is None or not column.many:
                own = self.lists if column.many or type(sample) in (list, dict) else self.scalars
                own.append((name, value_of(column, EACH), sample))
            is_said = not column.hidden or (name not in resource.scope and column.role is None)
            if column.derived is None and is_said and not column.target and _is_text(sample):
                self.texts.append(get(EACH, name))
        for name, column in resource.columns.items():
            parent = column.role.resource if column.role else None
            for inner, other in parent.columns.items() if parent else ():
                sample = sample_of(parent, inner) if parent else None
                if parent is None or other.many or other.derived or not (inner in parent.naming or other.role):
                    continue
                if column.many:
                    node = call("pluck", members(resource, column, EACH), lit(inner))
                    self.lists.append((f"{name} {inner}", node, sample))
                    self.further += [node] * _is_text(sample)
                elif inner != parent.id and column.derived is None:
                    self.scalars.append((f"{name} {inner}", get(follow(resource, column, EACH), inner), sample))
        for link in below:
            for name, other in link.child.columns.items():
                if not other.hidden and other.derived is None and " " in str(sample_of(link.child, name)):
                    self.further.append(call("pluck", children(link, EACH), lit(name)))


def _is_text(sample: Json) -> bool:
    return (type(sample) is str and read_time(sample) is None) or (type(sample) is list and type(sample[0]) is str)


def argument_tests(tool: Tool, path: Path, source: Node, sample: Json, fields: Fields) -> Iterator[Form]:
    """The tests that use an argument's value. Those that names suggest cost less than nothing."""
    name, role = path[-1], tool.roles.get(path)
    said = set(words(name))
    plain = " ".join(word for word in words(name) if word not in {*_BOUNDS, "by", "only", "include", "filter"}) or name

    def cost(label: str, own: Json) -> float:
        column = fields.resource.columns[label.partition(" ")[0]]
        likeness = max(name_likeness(plain, label), name_likeness(plain, column.name))
        likeness = likeness or int(any(priors.is_inflection(a[:6], b) for a in said for b in words(column.name)))
        is_role = role is not None and (column.role == role if " " not in label else False)
        is_role |= bool(
            role and column.role and role.resource is column.role.resource and label.endswith(" " + role.column)
        )
        item = sample[0] if type(sample) is list and sample else sample
        is_fit = own is None or (type(item) is str) == (type(own[0] if type(own) is list else own) is str)
        return (
            0.4
            - 0.25 * likeness
            - (0.35 if path not in tool.required else 0.6) * is_role
            + 0.25 * (not is_fit)
            + 0.02 * (" " in label)
        )

    for label, node, own in fields.scalars:
        if type(sample) is list:
            yield call("holds", source, node), cost(label, own)
        elif type(sample) is bool:
            yield call("==", call("bool", node), source), cost(label, None) + 0.3 * ("include" in said)
        elif type(sample) is not dict:
            is_bound = bool(said & _BOUNDS)
            yield call("alike", node, source), cost(label, own) + 0.5 * is_bound
            yield from ((test, cost(label, None) + more) for test, more in _ranges(node, own, source, sample, said))
            if type(sample) is str and type(own) is str:
                yield call("mentions", node, source), cost(label, own) + 0.05 + 0.5 * is_bound
                yield call("starts", node, source), cost(label, own) + (-0.3 if "prefix" in said else 0.08 + is_bound)
                yield call("listed_in", node, source), cost(label, own) + 0.06 + 0.5 * is_bound
    for label, node, own in fields.lists:
        items = source if type(sample) is list else call("split", call("text", source), lit(","))
        yield call("includes", node, items), cost(label, own) + 0.01
        yield call("overlaps", node, items), cost(label, own) + 0.02
    if type(sample) is str or (type(sample) is list and said & {*SEARCHES}):
        query = source if type(sample) is str else call("join", source, lit(" "))
        flags = [argument(one) for one, schema in tool.arguments.items() if schema.get("type") == "boolean"]
        yield from _searches(query, fields, -0.1 if said & {*SEARCHES} else 0.45, flags[:3])
    if type(sample) is dict:
        yield call("fits", EACH, source), 0.2


def _ranges(node: Node, own: Json, source: Node, sample: Json, said: set[str]) -> Iterator[Form]:
    is_time = read_time(own) is not None and (read_time(sample) is not None or sample == "text")
    if is_time or (is_number(own) and is_number(sample)):
        left, right = (call("seconds", node), call("seconds", source)) if is_time else (node, source)
        for signs, named in (((">=", ">"), _LOWER), (("<=", "<"), _UPPER)):
            cost = (-0.3 if is_time else 0) if said & {*named} else 0.5
            yield from ((call(sign, left, right), cost + 0.02 * at) for at, sign in enumerate(signs))
        if is_time:
            yield call("by_day", node, source), (-0.27 if said & {*_UPPER} else 0.5)


def _searches(source: Node, fields: Fields, cost: float, flags: list[Node]) -> Iterator[Form]:
    """One of the `flags` may say whether every word has to be found."""
    texts = fields.texts[:12]
    prose = [node for node in texts if "url" not in words(node[3][1])]
    groups = [prose, texts, *([one] for one in texts), *([*prose, more] for more in fields.further[-6:])]
    groups += map(list, combinations(texts[:8], 2))
    for rank, group in enumerate(groups):
        whole = ("list", *group)
        more = 0.01 * min(rank, 3)
        yield call("mentions", whole, source), cost + more
        yield call("mentions_words", whole, source, lit(True)), cost + more + 0.005
        yield call("mentions_words", whole, source, lit(False)), cost + more + 0.3
        for flag in flags if rank < 2 else ():
            yield call("mentions_words", whole, source, call("bool", flag)), cost + more + 0.2
    yield call("where", EACH, source, lit(True)), 0.3
    meanings = {"": [node[3][1] for node in prose]} | {name: [name] for name, _, _ in fields.scalars if " " not in name}
    yield call("search", EACH, source, lit(meanings)), 0.4


def fixed_tests(resource: Resource, shown: Sequence[Row], others: Sequence[Row], said: str) -> Iterator[Form]:
    """Tests without an argument that all the shown records pass, and some of the others fail."""
    for name, column in resource.columns.items():
        if column.derived is not None or name == resource.id:
            continue
        own, rest = ({key_text(row.get(name)): row.get(name) for row in rows} for rows in (shown, others))
        node, cost = get(EACH, name), 0.6 - 0.2 * bool(name_likeness(said, name))
        if not any(own.values()) and any(rest.values()):
            yield call("not", node), cost
        elif all(own.values()) and not all(rest.values()):
            yield call("bool", node), cost + 0.05
        if len(own | rest) > 8 or column.many:
            continue
        for text, value in (own or rest).items() if len(own) <= 1 and rest.keys() - own.keys() else ():
            if type(value) in (str, int) and value and read_time(value) is None:
                yield call("==", node, lit(value)), cost + 0.1 - 0.3 * (text in words(said)) + 0.2 * (not own)
        for text in rest.keys() - own.keys() if len(own) > 1 else ():
            if type(rest[text]) is str and read_time(rest[text]) is None:
                yield call("!=", node, lit(rest[text])), cost + 0.3
