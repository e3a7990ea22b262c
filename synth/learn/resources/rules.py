"""Put a tool's lookups, refusals, effects and results together as its rule."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import SPREAD, Block, Node, call, join, lit, rewrite, var, variables, walk
from toolfarm.replay.table import ReplayTable
from toolfarm.synth.learn.dataset import Event
from toolfarm.synth.learn.resources.lookups import Link, named
from toolfarm.synth.learn.resources.reads.refusals import Branch, Condition, Lender, conditions, missing, separate
from toolfarm.synth.learn.resources.reads.responses import Responder
from toolfarm.synth.learn.resources.schema import Effect, Referent, Resource, argument, given
from toolfarm.synth.learn.resources.structure.arrivals import arrival_statements
from toolfarm.synth.learn.resources.world import generated_name
from toolfarm.synth.learn.resources.writes.counters import changed_name


def write_operation(
    responder: Responder, refusals: list[Branch], lender: Lender, below: Mapping[Resource, list[Link]]
) -> Operation:
    tool, layouts = responder.tool, list[JsonObject]()

    def returning(kind: str, layout: JsonObject, value: Node) -> Node:
        layouts.extend([layout] * (layout not in layouts))
        return ("return", kind, layouts.index(layout), value)

    endings: Block = []
    guards: Block = []
    answered: list[Referent] = []
    is_upsert = any(effect.condition for effect in tool.effects)
    for condition, events in _successes(responder, below):
        ending = returning("answer", tool.op.operation.layouts[events[0].outcome.layout], responder.respond(events))
        if condition is not None and condition.missing is not None and not condition.missing.many and not is_upsert:
            guards.append(("when", condition.node, [ending], []))
            answered.append(condition.missing)
        else:
            endings.insert(len(endings) - 1, ending if condition is None else ("when", condition.node, [ending], []))
    for referent in _often_unknown(responder, refusals, endings):
        guards.append(("when", missing(referent).node, [("doubt",)], []))
        answered.append(referent)
        for effect in [one for one in tool.effects if one.target == var(referent.name)]:
            effect.is_optional = True
    for branch in _with_untested(responder, refusals, lender):
        if branch.condition.missing in answered and (branch.is_guess or not branch.layout):
            continue
        if branch.layout:
            ending = returning("refuse", branch.layout, branch.value)
        else:
            ending = ("return", "miss", 0, branch.value)
        guards.append(("when", branch.condition.node, [*[("doubt",)] * branch.is_guess, ending], []))
    effects = _defined_first([one for effect in tool.effects for one in _statements(effect)])
    effects += tool.counting + tool.polling
    unexplained = [
        argument(path) for one in responder.selections for path in one.unexplained if path not in tool.required
    ]
    doubts: Block = [("when", join("or", [call("exists", one) for one in unexplained]), [("doubt",)], [])]
    defaults = tool.op.operation.defaults
    if any(path[0] in defaults for one in responder.selections for path in one.unexplained):
        tests = [
            call("!=", argument(path), lit(defaults[path[0]]))
            if path[0] in defaults
            else call("exists", argument(path))
            for one in responder.selections
            for path in one.unexplained
            if path not in tool.required
        ]
        doubts = [("when", join("or", tests), [("doubt",)], [])]
    rule = [*guards, *doubts * bool(unexplained), *effects, *responder.statements, *endings]
    rule = [one for at, one in enumerate(rule) if one[0] != "let" or _is_used(one, rule[at + 1 :])]
    rule = _with_lookups(tool.referents, rule, len(guards)) if tool.op.events else []
    rule = _tidied(rule)
    shows = sorted({place.resource.name for place in tool.places})
    return dataclasses.replace(tool.op.operation, layouts=layouts, rule=rule, shows=shows, replay=ReplayTable())


def _tidied(rule: Block) -> Block:
    """Without the tests for records that are sure to exist, and the loops that keep every item as it is."""
    present: list[Node] = []
    deletes = any(node[0] == "delete" for node in walk(rule))

    def plainer(node: Node) -> Node | None:
        match node:
            case ("if", ("call", "exists", record), shown, ("lit", _)) if record in present:
                return rewrite(shown, plainer)
            case ("if", ("call", "exists", ("row", "after", _, ("call", "get", record, _))), shown, ("lit", _)):
                return rewrite(shown, plainer) if record in present and not deletes else None
            case ("each", name, ("rows", when, table), ("lit", True), ("var", item)) if item == name:
                return ("rows", when, table)
        return None

    tidied = []
    for statement in rule:
        tidied.append(rewrite(statement, plainer))
        match statement:
            case ("let", name, value):
                present = [one for one in present if name not in variables(one)] + [var(name)] * (value[0] == "dict")
            case ("when", ("call", "not", ("call", "exists", record)), [*_, ("return", *_)], []):
                present.append(record)
    return tidied


def _defined_first(statements: Block) -> Block:
    """A new record may hold the id of one that is made after it. That id is then made earlier."""
    ordered: Block = []
    pending = list(statements)

    def place(statement: Node) -> None:
        pending.remove(statement)
        needed = variables(statement)
        for other in [one for one in pending if one[0] == "let" and one[1] in needed]:
            if other in pending and all(one[:2] != other[:2] for one in ordered):
                place(other)
        ordered.append(statement)

    while pending:
        place(pending[0])
    return ordered


def _is_used(statement: Node, later: Block) -> bool:
    return statement[1] in variables(later)


def _with_lookups(referents: list[Referent], rule: Block, guards: int) -> Block:
    """Each record is looked up just before the first guard that needs it, or else before anything is changed."""
    for referent in referents:
        first = next((at for at, statement in enumerate(rule) if referent.name in variables(statement)), None)
        if first is not None:
            first, guards = min(first, guards), guards + 1
            rule = [*rule[:first], ("let", referent.name, named(referent)), *rule[first:]]
    return rule


def _successes(
    responder: Responder, below: Mapping[Resource, list[Link]]
) -> Iterator[tuple[Condition | None, list[Event]]]:
    """The calls of the usual kind of answer, and then those of each other kind with its condition."""
    tool, groups = responder.tool, defaultdict[object, list[Event]](list)
    shown = {event for place in tool.places for event, _ in place.objects}
    for event in tool.successes:
        is_worded = tool.op.writes and not tool.places and len(event.outcome.events) > 1
        groups[event.outcome.layout, type(event.value), is_worded and id(event.outcome)].append(event)
    kinds = sorted(groups.values(), key=lambda events: (shown.isdisjoint(events), -len(events)))
    if kinds:
        yield None, kinds[0]
    if len(kinds) > 1:
        counts = [node[2] for name, node in responder.sources.items() if name == "count"]
        candidates = [Condition(call("not", page), -0.1) for page in counts]
        candidates += [Condition(call("==", call("len", page), lit(1)), 0.3) for page in counts]
        candidates += [Condition(call("bool", argument(path)), 0.3) for path in tool.arguments]
        yield from separate(responder, kinds[1:], kinds[0], [*candidates, *conditions(tool, below)])


def _often_unknown(responder: Responder, refusals: list[Branch], endings: Block) -> Iterator[Referent]:
    """Where writes have succeeded on records that no result shows, the next such write most likely does too."""
    tool, needed = responder.tool, variables([*responder.statements, *endings])
    for referent in tool.parents if tool.op.writes and not tool.renames else ():
        is_refused = any(branch.condition.missing is referent for branch in refusals)
        is_free = referent.name not in needed and not any(one.condition for one in tool.effects)
        if is_free and not is_refused and not all(responder.names[event][referent.name] for event in tool.successes):
            yield referent


def _with_untested(responder: Responder, refusals: list[Branch], lender: Lender) -> list[Branch]:
    """A call that names a missing record must not go on, even if no recording shows how the tool refuses it."""
    tool, branches = responder.tool, list(refusals)
    is_upsert = {one.resource for one in tool.effects if one.kind == "create" and one.condition}
    for rank, referent in enumerate(tool.referents):
        if (
            any(branch.condition.missing is referent for branch in branches)
            or referent.resource in is_upsert
            or referent in (tool.unlinks, *tool.implied)
            or any(_renames(effect, referent) for effect in tool.effects)
        ):
            continue
        used = [event for event in tool.successes if given(event, referent.argument)]
        is_found = all(responder.names[event][referent.name] for event in used)
        is_target = any(effect.target == var(referent.name) and not effect.many for effect in tool.effects)
        subject = tool.subject
        is_shown = subject is not None and not subject.many and subject.resource is referent.resource
        is_shown = is_shown and subject is not None and len(subject.objects) == len(tool.successes)
        is_needed = any(referent.name in variables(list(effect.fields.values())) for effect in tool.effects)
        if not (is_target or is_shown or (is_found and (referent.required or is_needed))):
            continue
        reason = lit(f"no recording shows how it answers when {referent.argument[-1]} names no known record")
        branch = lender.lend(tool, referent) or Branch(missing(referent), {}, reason)
        later = [one for one in tool.referents[rank + 1 :] if referent.argument in one.scope.values()]
        # A record in a missing scope is missing too, and the recorded refusal of that is the better evidence.
        if not branch.layout and any(one.required for one in later):
            continue
        covered = [at for at, one in enumerate(branches) if one.condition.missing in later]
        if covered and any(missing_too(responder, referent, event) for event in tool.op.events):
            continue
        branches.insert(min(covered, default=len(branches)), branch)
    return branches


def _renames(effect: Effect, referent: Referent) -> bool:
    """Whether the argument is a new value for the column, which no record need have yet."""
    is_stored = effect.fields.get(referent.column) == argument(referent.argument)
    return effect.kind == "update" and effect.resource is referent.resource and is_stored


def missing_too(responder: Responder, referent: Referent, event: Event) -> bool:
    return event.outcome.refused and not responder.names[event][referent.name]


def _statements(effect: Effect) -> Block:
    """New ids stand outside an effect's condition, since another new record may hold them."""
    table, row = effect.resource.name, var(effect.name)
    fields = [node for name, value in effect.fields.items() for node in (lit(name), value)]
    ids: Block = [("let", generated_name(effect, name), node) for name, node in effect.generated.items()]
    if effect.target is None:
        body: Block = [("let", effect.name, ("dict", *fields)), *arrival_statements(effect)]
        body += [("put", table, row), *effect.counting]
    elif effect.kind == "delete":
        body = [("delete", table, row)]
    elif effect.many:
        body = [("put", table, ("dict", SPREAD, row, *fields))]
    else:
        body = [
            ("let", changed_name(effect), ("dict", SPREAD, row, *fields)),
            ("put", table, var(changed_name(effect))),
        ]
    if effect.target is not None and effect.many:
        body = [("for", effect.name, effect.target, body)]
    elif effect.target is not None and effect.target != row:
        body = [("let", effect.name, effect.target), ("when", call("exists", row), body, [])]
    elif effect.target is not None and effect.is_optional:
        body = [("when", call("exists", row), body, [])]
    return ids + (body if effect.condition is None else [("when", effect.condition, body, [])])
