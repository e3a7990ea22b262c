"""Find the condition under which a tool gives each of its refusals, and lend them to tools that showed none."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from os.path import commonpath

from toolfarm.common.times import read_time
from toolfarm.common.values import Json, JsonObject, Path, is_number, key_text, leaves
from toolfarm.common.words import singular
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.syntax import ARGS, TRUE, Node, call, get, lit, rewrite, var, variables
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.lookups import (
    Link,
    children,
    find,
    named,
    scalar_sources,
    scope_from,
    value_of,
)
from toolfarm.synth.learn.resources.reads.responses import Responder
from toolfarm.synth.learn.resources.schema import Referent, Resource, Tool, argument, distinct_values, given, value_at
from toolfarm.synth.learn.resources.values.questions import is_choice, name_likeness
from toolfarm.synth.learn.resources.world import evaluate

_MISSING = re.compile(r"not.?found|not exist|n.t exist|no such|could ?n.t (be )?f|cannot find|unknown|404", re.I)
_LIST = re.compile(r"""[\w-]+(?:['"`]?(?:(?:,|,? or|,? and) | ?\| ?)['"`]?(?!or |and )[\w-]+)+""")


@dataclass
class Condition:
    node: Node
    cost: float
    missing: Referent | None = None
    """The record that it finds to be missing."""
    sources: dict[str, Node] = field(default_factory=dict)


@dataclass
class Branch:
    condition: Condition
    layout: JsonObject
    value: Node
    is_guess: bool = False


def missing(referent: Referent) -> Condition:
    source = argument(referent.argument)
    if not referent.many:
        test = call("not", call("exists", var(referent.name)))
        return Condition(test if referent.required else ("and", source, test), 0, referent)
    lacking = ("each", "item", source, call("not", call("exists", named(referent, var("item")))), var("item"))
    return Condition(call("bool", lacking), 0, referent, {"missing": get(lacking, 0), "all missing": lacking})


def conditions(tool: Tool, below: Mapping[Resource, list[Link]]) -> Iterator[Condition]:
    for rank, referent in enumerate(tool.referents):
        found = missing(referent)
        found.cost = 0.01 * rank
        yield found
    for path in tool.arguments:
        yield from _about_argument(tool, path)
    for effect in [one for one in tool.effects if one.kind != "delete"]:
        resource = effect.resource
        for name, node in effect.fields.items():
            if variables(node) >= {"args"} and not resource.columns[name].many and "'now'" not in repr(node):
                value = node[2] if effect.kind == "update" and node[:2] == ("call", "default") else node
                for scope in ({}, scope_from(tool, resource)):
                    other = find(resource, name, value, scope, loose=True)
                    test = (
                        call("exists", other)
                        if effect.kind == "create"
                        else ("and", other, call("!=", other, var(effect.name)))
                    )
                    if variables(test) <= {"args", *(one.name for one in tool.referents)}:
                        yield Condition(
                            test,
                            0.1 + 0.3 * (name not in resource.naming) - 0.02 * bool(scope),
                            None,
                            scalar_sources(resource, other),
                        )
    for referent in [one for one in tool.referents if not one.many]:
        yield from _about_record(tool, referent, below.get(referent.resource, []))


def _about_argument(tool: Tool, path: Path) -> Iterator[Condition]:
    source, schema = argument(path), tool.arguments[path]
    accepted = [value_at(event.args, path) for event in tool.successes if given(event, path)]

    refused = [value_at(event.args, path) for event in tool.op.events if event.outcome.refused]

    def unless(test: Node, cost: float) -> Condition:
        return Condition(("and", call("exists", source), call("not", test)), cost)

    yield Condition(call("not", call("exists", source)), 0.3)
    yield Condition(("or", call("==", source, lit("")), call("==", source, lit([]))), 0.15)
    if type(schema.get("enum")) is list:
        yield unless(call("in", source, lit(schema["enum"])), 0.1)
    if accepted:
        yield unless(call("==", call("kind", source), call("kind", lit(accepted[0]))), 0.35)
    if accepted and all(map(is_number, accepted)):
        yield from (Condition(call(sign, source, lit(0)), cost) for sign, cost in (("<", 0.3), ("<=", 0.29)))
        yield from _bounds(tool, source, [value for value in refused if is_number(value)], accepted)
    if accepted and all(type(value) is str for value in accepted):
        yield unless(call("is_email", source), 0.3)
        yield unless(call("is_iso", source), 0.3)
        yield unless(call("contains", source, lit("://")), 0.3)
        yield unless(call("find", source, lit("^#?[0-9A-Fa-f]+$")), 0.35)
        yield unless(call("find", source, lit(r"^[\w.\-]+$")), 0.45)
        lengths = [len(value) for value in refused if type(value) is str]
        yield from _bounds(tool, call("len", source), lengths, list(map(len, accepted)))
        if prefix := commonpath(accepted)[:4]:
            yield unless(call("starts", source, lit(prefix)), 0.6)
        if listed := _listed_choices(tool, path, {*accepted}):
            yield unless(call("in", source, lit(listed)), 0.2)
        if is_choice(tool, path):
            yield unless(call("in", source, lit(sorted(set(accepted)))), 0.4)
    for other in tool.arguments:
        if other < path and tool.roles.get(other) == tool.roles.get(path) and path in tool.roles:
            yield Condition(call("==", source, argument(other)), 0.3)
        if other != path and accepted and read_time(accepted[0]):
            yield Condition(call("<", source, argument(other)), 0.5)


def _listed_choices(tool: Tool, path: Path, accepted: set[Json]) -> list[str]:
    """The words of a list in a refusal or in the argument's description, if every accepted value is among them."""
    refusals = (leaf for one in tool.op.outcomes if one.refused for leaf in leaves(one.events[0].value))
    for text in (*refusals, tool.arguments[path].get("description")):
        for found in _LIST.finditer(text if type(text) is str else ""):
            if accepted <= {*(listed := re.findall(r"[\w-]+", re.sub(r"\s(?:or|and)\s", " ", found[0])))}:
                return listed
    return []


def _bounds(tool: Tool, node: Node, refused: Sequence[float], accepted: Sequence[float]) -> Iterator[Condition]:
    """A limit that a refusal states, or else the one that refuses the least."""
    texts = {key_text(event.value) for event in tool.op.events if event.outcome.refused}
    stated = sorted({int(number) for text in texts for number in re.findall(r"\d{1,9}", text)})[:20]
    if below := [value for value in refused if value < min(accepted)]:
        yield from (Condition(call("<", node, lit(n)), 0.5) for n in stated if max(below) < n <= min(accepted))
        yield Condition(call("<=", node, lit(max(below))), 0.8)
    if above := [value for value in refused if value > max(accepted)]:
        yield from (Condition(call(">", node, lit(n)), 0.5) for n in stated if max(accepted) <= n < min(above))
        yield Condition(call(">=", node, lit(min(above))), 0.8)


def _about_record(tool: Tool, referent: Referent, links: list[Link]) -> Iterator[Condition]:
    row, resource = var(referent.name), referent.resource
    changed = {name for effect in tool.effects if effect.target == row for name in effect.fields}
    for name, column in resource.columns.items():
        own, cost = value_of(column, row), 0.3 if name in changed else 0.5
        values = distinct_values(resource, name)
        for other in tool.referents:
            if other is not referent and column.role and column.role.resource is other.resource and not other.many:
                test = call("holds", own, get(var(other.name), column.role.column))
                yield from (Condition(("and", row, var(other.name), node), 0.2) for node in (test, call("not", test)))
        if column.many:
            continue
        if len({bool(value) for value in values}) > 1:
            yield from (Condition(("and", row, node), cost + 0.05) for node in (own, call("not", own)))
        for value in values if 1 < len(values) <= 6 else ():
            if type(value) is str and value and read_time(value) is None:
                yield Condition(call("==", own, lit(value)), cost + 0.02)
                yield Condition(("and", row, call("!=", own, lit(value))), cost + 0.01)
        for path in tool.arguments:
            if name_likeness(path[-1], name) and path != referent.argument:
                yield Condition(("and", row, call("==", own, argument(path))), 0.4)
            if any(is_number(value) for value in values) and not column.role and path not in tool.roles:
                yield Condition(call(">", argument(path), own), cost + 0.05)
    for link in links:
        yield Condition(call("bool", children(link, row)), 0.45)


def separate(
    responder: Responder, groups: Sequence[list[Event]], others: Sequence[Event], candidates: Sequence[Condition]
) -> Iterator[tuple[Condition, list[Event]]]:
    """A decision list: conditions in the order in which to test them, each with the calls that it accounts for."""
    states, events = responder.service.before, [event for group in groups for event in group]

    def holding(condition: Condition, among: Sequence[Event]) -> Iterator[Event]:
        compiled = expression(condition.node)
        return (event for event in among if evaluate(compiled, states[event], responder.names[event]))

    usable = []
    for condition in candidates if events else ():
        if hits := set(holding(condition, events)):
            # A record that no recording shows may exist all the same.
            false = len(list(islice(holding(condition, others), 4 * len(hits)))) * (0.3 if condition.missing else 1.5)
            is_odd = condition.missing and not _sounds_missing(condition.missing, [*filter(hits.__contains__, events)])
            usable.append((condition, hits, false + 0.6 * bool(is_odd)))
    left = set(events)
    while usable and left:
        ranked = [
            (len(hits & left & own) - 0.5 * len(hits & left - own) - false - condition.cost, at, number)
            for at, (condition, hits, false) in enumerate(usable)
            for number, own in enumerate(map(set, groups))
        ]
        # Conditions that take no other refusal's calls go first, and of those the likeliest causes.
        pure = [one for one in ranked if one[0] > 0 and usable[one[1]][1] & left <= set(groups[one[2]])]
        likely = [one for one in pure if _sounds_missing(usable[one[1]][0].missing, groups[one[2]])]
        gain, at, number = (
            min(likely, key=lambda one: one[1]) if likely else max(pure or ranked, key=lambda one: (one[0], -one[1]))
        )
        if gain <= 0:
            return
        condition, hits, _ = usable.pop(at)
        yield condition, [event for event in groups[number] if event in hits & left]
        left -= hits


def _sounds_missing(referent: Referent | None, events: Sequence[Event]) -> bool:
    """One or two calls that name an unknown record may be refused for any reason, unless the refusal says so."""
    if referent is None or len(events) > 2 or not events[0].outcome.refused:
        return referent is not None
    said = key_text(events[0].value).lower()
    names = [*leaves(value_at(events[0].args, referent.argument)), *priors.subject_words(referent.argument[-1])]
    return _MISSING.search(said) is not None or any(key_text(name).lower() in said for name in names)


def fit_refusals(responder: Responder, below: Mapping[Resource, list[Link]]) -> list[Branch]:
    tool = responder.tool
    groups = [one.events for one in tool.op.outcomes if one.refused and one.events]
    branches = []
    for condition, events in separate(
        responder, groups, tool.successes[:400], list(conditions(tool, below)) if groups else []
    ):
        sources = dict(condition.sources)
        for referent in tool.referents:
            if not referent.many:
                sources |= scalar_sources(referent.resource, var(referent.name))
            if referent is condition.missing:
                sources |= dict(_known_names(tool, referent))
        layout = tool.op.operation.layouts[events[0].outcome.layout]
        branches.append(Branch(condition, layout, responder.respond(events, sources)))
    return branches


def _known_names(tool: Tool, referent: Referent) -> Iterator[tuple[str, Node]]:
    """A refusal may list what the caller could have named."""
    tests = [call("alike", get(var("each"), name), node) for name, node in scope_from(tool, referent.resource).items()]
    rows = ("rows", "db", referent.resource.name)
    names = (
        "each",
        "each",
        rows,
        ("and", *tests) if len(tests) > 1 else tests[0] if tests else TRUE,
        get(var("each"), referent.column),
    )
    for label, node in (("sorted", call("sort", names)), ("known", names)):
        yield label, node
        yield f"{label} joined", call("join", node, lit(", "))


class Lender:
    """The refusals of missing records that tools showed, for use by their siblings."""

    def __init__(self, branches: Mapping[Tool, list[Branch]]) -> None:
        self.by_resource: dict[Resource | None, list[tuple[Tool, Branch]]] = defaultdict(list)
        for tool, found in branches.items():
            for branch in found:
                if branch.condition.missing is not None:
                    self.by_resource[branch.condition.missing.resource].append((tool, branch))
                    self.by_resource[None] += [(tool, branch)] * (len(self.by_resource[None]) < 20)

    def lend(self, tool: Tool, referent: Referent) -> Branch | None:
        def likeness(offer: tuple[Tool, Branch]) -> tuple[bool, ...]:
            other = offer[1].condition.missing
            assert other is not None
            return other.required == referent.required, offer[0].op.writes == tool.op.writes

        offers = self.by_resource.get(referent.resource) or self.by_resource[None]
        offers = [one for one in offers if one[1].condition.missing and one[1].condition.missing.many == referent.many]
        for lender, branch in sorted(offers, key=likeness, reverse=True):
            value = _reworded(branch, lender, tool, referent)
            assert branch.condition.missing is not None
            is_own = branch.condition.missing.resource is referent.resource
            if variables(value) <= {"args"} and (is_own or _MISSING.search(repr(value))):
                return Branch(missing(referent), branch.layout, value, is_guess=True)
        return None


def _reworded(branch: Branch, lender: Tool, tool: Tool, referent: Referent) -> Node:
    assert branch.condition.missing is not None
    paths = {path: tool.argument_for(role) for path, role in lender.roles.items()}
    paths[branch.condition.missing.argument] = referent.argument
    arguments = {repr(argument(path)): argument(own) for path, own in paths.items() if own}

    theirs, ours = (singular(one.resource.name) for one in (branch.condition.missing, referent))

    def renamed(value: Json) -> Json:
        if type(value) is dict:
            return {name: renamed(item) for name, item in value.items()}
        if type(value) is not str:
            return value
        value = value.replace(lender.op.operation.tool, tool.op.operation.tool)
        for spell in (str.lower, str.capitalize):
            value = re.sub(rf"\b{re.escape(spell(theirs))}\b", spell(ours), value)
        return value

    def replace(node: Node) -> Node | None:
        if node[:3] == ("call", "get", ARGS) and repr(node) not in arguments:
            return call("default", node, lit(""))
        return lit(renamed(node[1])) if node[0] == "lit" else arguments.get(repr(node))

    return rewrite(branch.value, replace)
