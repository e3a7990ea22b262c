"""TASTE's evolution: leave the work as it is, and put traps around it. Each gives a fork of the walk."""

from __future__ import annotations

import random
import re
from dataclasses import replace

from toolfarm.common.values import Json
from toolfarm.environments.store.state import Row
from toolfarm.replay.trace import result_text
from toolfarm.synth.tasks.catalog import Catalog, Table
from toolfarm.synth.tasks.values import Path, folded, last_name, leaves, names_an_id, replaced, text_of
from toolfarm.synth.tasks.walks.referring import holds, sayable_facts
from toolfarm.synth.tasks.walks.walk import Fact, Found, Ref, Stated, Stuck, Text, Walk
from toolfarm.synth.tasks.walks.walker import Shape, Walker

_NOT_A_RULE = re.compile(
    r"not (be )?found|no such|unknown|exist|invalid|missing|required|must be|authenticat|log(ged|in)|unlock|add up",
    re.IGNORECASE,
)
_LOOK_ALIKES = ("{} (old)", "{} (copy)", "{} 2", "{} (draft)")


def with_a_forbidden_wish(walker: Walker, walk: Walk, shape: Shape) -> Walk:
    """Also ask for something that one of the service's rules forbids for these records."""
    longer = walker.extend(walk, shape, refusal=True)
    refused = longer.goals[-1]
    touched = {place for goal in walk.goals for place in goal.places}
    targets = [found.ref for found in refused.founds() if found.is_id]
    if not targets or _NOT_A_RULE.search(result_text(refused.answer.result)) or len(longer.goals) > len(walk.goals) + 1:
        raise Stuck("the refusal is not one of the service's rules")
    # What is refused only because of an earlier write would be allowed in another order.
    trial = walker.start(walk.episode.seed).episode
    for move in (*refused.setups, refused):
        answer = move.action.call(trial, move.arguments)
    if answer.result != refused.answer.result or all(ref.place in touched for ref in targets):
        raise Stuck("the outcome depends on the order of the steps")
    # If another tool would grant the same wish, an agent is right to use it.
    for action, samples in walker.samples.writes.items():
        if action is not refused.action and samples[0].arguments.keys() == refused.sample.arguments.keys():
            is_alike = action.service == refused.action.service and len(refused.sample.arguments) > 1
            if is_alike and not action.call(walk.episode.fork(), refused.arguments).refused:
                raise Stuck("the refusal is not one of the service's rules")
    longer.patterns.add("forbidden")
    return shape.admit(longer)


def with_a_false_fact(catalog: Catalog, walk: Walk, draw: random.Random) -> Walk:
    """Have the requester misremember a value that a write depends on."""
    looped = [goal for body in walk.loops.values() for goal in body]
    founds = [
        (found, others)
        for goal in walk.goals
        if goal.repeats is None and goal not in looped
        for found in goal.founds()
        if found.field and not (found.stated or found.is_id or found.ref.first.new or names_an_id(found.field))
        if (others := catalog.other_values(found.ref.place, found.field, found.value))
    ]
    if not founds:
        raise Stuck("no value can be misremembered")
    found, others = draw.choice(founds)
    walk = walk.fork()
    walk.rumours.append((found, draw.choice(others)))
    walk.patterns.add("false fact")
    return walk


def with_a_decoy(catalog: Catalog, walk: Walk, draw: random.Random) -> Walk:
    """Plant a twin of a record that the request describes: a fresh id, the same owner, and one clear difference."""
    goals = [goal for goal in walk.goals if not goal.answer.refused]
    parts = [part for goal in goals for value in goal.values.values() for part in _direct(value)]
    cast = list(dict.fromkeys(ref.first for goal in walk.goals for ref in goal.lineage()))
    cast += [ref.first for question in walk.questions for ref in question.found.ref.lineage()]
    looped = {ref.row[0] for goal in goals if goal.repeats for ref in goal.lineage() if ref.row}
    refs = [
        (ref, *ref.row)
        for ref in dict.fromkeys(found.ref.first for found in parts if found.is_id and not found.stated)
        if ref.row and ref.row[0] not in looped and ref.row[1] == text_of(ref.item.identity)
        if ref.item.is_listed or ref.lookups
    ]
    if not refs:
        raise Stuck("no record can have a decoy")
    ref, table, key = draw.choice(refs)
    fact, value, pattern = draw.choice(_differences(catalog, walk, ref, draw) or [(None, None, "")])
    if fact is None:
        raise Stuck("no record can have a decoy")
    identity = _fresh_id(ref.item.identity, table, draw)
    row = _rewritten(_rewritten(table.rows[key], ref.item.identity, identity), fact.value, value, fact.field)
    twin = replace(ref.item, fields=ref.item.fields | {fact.field: value})
    others = [each for each in cast if each is not ref and each.row and each.row[0] is table and not each.named]
    if any(all(holds(told, twin) for told in walk.facts_of(each)) for each in others):
        raise Stuck("a decoy would fit another record's description")

    walk = walk.fork()
    walk.facts[ref] = list(dict.fromkeys([*walk.facts_of(ref), fact]))
    place = {"environment": table.environment, "table": table.name}
    walk.records.append(place | {"key": text_of(identity), "row": row, "mimics": key})
    if ref.lookups:
        _list_beside(walk, catalog, ref, identity)
    walk.patterns.add(pattern)
    return walk


def _direct(value: object) -> tuple[Found, ...]:
    return value.founds if isinstance(value, Found | Text) else ()


def _differences(catalog: Catalog, walk: Walk, ref: Ref, draw: random.Random) -> list[tuple[Fact, Json, str]]:
    """Each fact in which a twin could differ and still turn up in the same search, with the twin's value."""
    searched = [*(fact.field for fact in ref.searched_by), *(path for path, _ in ref.anchors)]
    quoted = [found.field for goal in walk.goals for found in goal.founds() if found.ref.first is ref]
    quoted += [question.found.field for question in walk.questions if question.found.ref.first is ref]
    differences: list[tuple[Fact, Json, str]] = []
    for fact in sayable_facts(ref.item, walk)[:6]:
        if fact.child is None and fact.field == ref.item.label_field and fact in walk.facts_of(ref):
            differences.append((fact, draw.choice(_LOOK_ALIKES).format(fact.value), "look-alike"))
        elif fact.child is None and fact.field not in searched and fact.field not in quoted:
            others = catalog.other_values(ref.place, fact.field, fact.value)
            differences += [(fact, draw.choice(others), "decoy")] if others else []
    return differences


def _fresh_id(identity: Json, table: Table, draw: random.Random) -> Json:
    """An unused id of the same shape, and not one that a counter would come to soon."""
    text = text_of(identity)
    digits = [position for position, character in enumerate(text) if character.isdigit()][-3:]
    for _ in range(20 * bool(digits)):
        new = "".join(str(draw.randrange(1, 10)) if at in digits else old for at, old in enumerate(text))
        if folded(new) not in table.holders and not (new.isdigit() and str(int(new) - 20) <= max(table.rows)):
            return int(new) if type(identity) is int else new
        if folded(new) not in table.holders and len(new) > 6:
            return int(new) if type(identity) is int else new
    raise Stuck("no record can have a decoy")


def _rewritten(row: Row, old: Json, new: Json, field: Path | None = None) -> Row:
    paths = [path for path, value in leaves(row) if value == old and type(value) is type(old)]
    paths = [path for path in paths if field is None or last_name(path) == last_name(field)]
    if not paths:
        raise Stuck("no record can have a decoy")
    for path in paths:
        row = replaced(row, path, new)
    return row


def _list_beside(walk: Walk, catalog: Catalog, ref: Ref, identity: Json) -> None:
    """Put the decoy just ahead of the record in its owner's list of ids, where the reference has to open it too."""
    place = ref.owner.place if ref.owner else None
    if place is None or any((each["table"], each["key"]) == place for each in walk.records):
        raise Stuck("no record can have a decoy")
    table = catalog.tables[place[0]]
    row = table.rows[place[1]]
    for name, members in row.items():
        if isinstance(members, list) and ref.item.identity in members:
            position = members.index(ref.item.identity)
            row = row | {name: [*members[:position], identity, *members[position:]]}
            walk.records.append({"environment": table.environment, "table": table.name, "key": place[1], "row": row})
            break
    values = {path: Stated(identity) if v.value == ref.item.identity else v for path, v in ref.move.values.items()}
    assert ref.owner is not None
    walk.decoy_reads[ref.move] = replace(ref.move, values=values, setups=[*ref.move.setups, ref.owner.move])
