"""Point to a record by facts that fit it alone, proved against its siblings and against the whole table."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeAlias

from toolfarm.common.values import Json
from toolfarm.synth.tasks.catalog import Catalog
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import (
    Path,
    folded,
    is_code,
    is_date,
    is_prose,
    last_name,
    name_words,
    names_an_id,
    tokens,
)
from toolfarm.synth.tasks.walks.items import Item
from toolfarm.synth.tasks.walks.walk import Fact, Found, Move, Ref, Text, Walk

Opener: TypeAlias = Callable[[Move, Path, Item], Move]
"""Makes a call again, with one argument taken from another item."""

_KINDS = (("status",), ("type",), ("kind",), ("source",), ("category",))
"""Fields that a person mentions first, even where other facts would do."""
_SECRETS = frozenset({"password", "pin", "cvv", "token", "secret"})
_MOST_FACTS = 4
_MOST_LOOKUPS = 12
_LONGEST_FACT = 70
_VAGUE = "no facts pick out the record"


def point_to(ref: Ref, walk: Walk, catalog: Catalog, opener: Opener) -> None:
    """Fill in how the request will refer to the item. If no facts will do, it gives the id, or the walk is stuck."""
    item = ref.item
    if item.envelope:
        return
    if item.id_field is not None and ref.owner is None:
        ref.row = catalog.locate(item.identity, item.fields.values())
    if (ref.owner is None or ref.move.is_goal) and _is_known(ref, walk):
        return
    try:
        if ref.move.is_goal:
            raise Stuck(_VAGUE)
        if item.is_scalar and item.is_listed:
            ref.named = len(item.siblings) > 1
            return
        ref.rivals = _others(item, item.siblings)
        if ref.owner is None:
            _read_the_search(ref, walk, opener)
        if not (ref.same or ref.named):
            _tell_apart(ref, walk)
    except Stuck:
        if item.id_field is None:
            raise
        ref.named, ref.facts, ref.scope, ref.lookups, ref.anchors, ref.owner = True, [], [], [], [], None
        if ref.move.is_goal or not _was_opened_by_id(ref):
            # The search that gave it is of no use now, so only its id may be used.
            ref.item = Item(item.path, item.slot, item.parent, item.noun, id_field=item.id_field)
            ref.item.fields[item.id_field] = item.identity


def holds(fact: Fact, item: Item) -> bool:
    wanted = folded(fact.value)
    holders = [item] if fact.child is None else [each for each in item.children if each.slot == fact.child.slot]
    if fact.relation == "mentions":
        return any(wanted in folded(value) for holder in holders for value in holder.fields.values())
    return any(fact.field in holder.fields and folded(holder.fields[fact.field]) == wanted for holder in holders)


def sayable_facts(item: Item, walk: Walk) -> list[Fact]:
    """What a person might know of an item, the most natural first."""
    altered, fresh = walk.altered_names, walk.fresh
    return [fact for fact, name, text in _ranked_facts(item) if name not in altered and text not in fresh]


@lru_cache(maxsize=4096)
def _ranked_facts(item: Item) -> list[tuple[Fact, str, str]]:
    ranked: list[tuple[int, Fact]] = []
    for holder in (item, *item.children):
        for path, value in holder.fields.items():
            if path == holder.label_field:
                rank = 0 if holder is item else 2
            elif holder.is_scalar or path == holder.id_field or names_an_id(path):
                continue
            else:
                rank = _awkwardness(path, value) + (0 if holder is item else 3)
            if rank < 20:
                ranked.append((rank, Fact(path, value, child=None if holder is item else holder)))
    return [(fact, last_name(fact.field), folded(fact.value)) for _, fact in sorted(ranked, key=lambda pair: pair[0])]


def unlisted_rivals(ref: Ref, facts: list[Fact]) -> set[str]:
    """The rows that a search left out and that these facts do not rule out."""
    if ref.row is None or not ref.unlisted:
        return set()
    table, keys = ref.row[0], ref.unlisted
    for fact in facts:
        wanted = folded(fact.value)
        if fact.relation == "mentions":
            keys = {key for key in keys if any(wanted in value for value in table.values[key])}
        elif wanted in table.values[ref.row[1]]:
            keys = keys & table.holders[wanted]
    return keys


def _awkwardness(path: Path, value: Json) -> int:
    name = last_name(path)
    if value is None or value == "" or name.startswith("_") or any(is_code(key) for key in path):
        return 20
    if _SECRETS.intersection(name_words(name)) or "{" in str(value):
        return 20
    if not isinstance(value, str):
        return 9 if isinstance(value, bool) else 6 if abs(value) < 10**8 else 20
    if len(value) > _LONGEST_FACT or "\n" in value or (is_code(value) and len(value) > 10):
        return 20
    if name_words(name) in _KINDS:
        return 1
    return 7 if is_date(value) and len(value) > 10 else 5 if "address" in path or len(value) > 30 else 3


def _others(item: Item, items: list[Item]) -> list[Item]:
    return [other for other in items if other is not item and other.fields != item.fields]


def _is_known(ref: Ref, walk: Walk) -> bool:
    item = ref.item
    fresh = item.id_field is not None and folded(item.identity) in walk.fresh
    if item.entity is not None and (fresh or ref.row is not None or not item.is_listed):
        earlier = (other for other in walk.refs.values() if other.item.entity == item.entity and other is not ref)
        ref.same = next((other for other in earlier if not _is_a_mention(other)), None)
    if ref.same is None and fresh:
        if folded(item.identity) not in ref.move.fresh:
            raise Stuck(_VAGUE)
        ref.new, ref.owner = True, None
    return ref.new or ref.same is not None


def _is_a_mention(ref: Ref) -> bool:
    """Whether it is a bare id in a list, or a part of another record that has its id, as a booked flight does."""
    return ref.item.is_listed and (ref.item.is_scalar or ref.owner is not None)


def _was_opened_by_id(ref: Ref) -> bool:
    return any(folded(value.value) == folded(ref.item.identity) for value in ref.move.values.values())


def _read_the_search(ref: Ref, walk: Walk, opener: Opener) -> None:
    """Turn the arguments of the call that gave the item into things to say about it."""
    item, move = ref.item, ref.move
    if item.id_field is not None and not names_an_id(item.id_field) and not item.is_scalar:
        raise Stuck(_VAGUE)  # Its key is a name, which is how people speak of it anyway.
    for path, value in move.values.items():
        if isinstance(value, Found) and value.ref.item.is_scalar and value.ref.item.is_listed:
            _open_the_list(ref, path, value.ref, opener)
            return
    if item.is_a_part:
        ref.scope = [Fact(path, value.value) for path, value in move.values.items()]
        return
    for path, value in move.values.items():
        shown_otherwise = path in item.fields and folded(value.value) not in folded(item.fields[path])
        if shown_otherwise and item.is_listed and not is_prose(value.value):
            raise Stuck(_VAGUE)  # It is a part of what was searched for, so the search's terms would mislead.
        for part in value.parts if isinstance(value, Text) else [value]:
            if isinstance(part, Found) and not (part.stated and not part.is_id):
                shown = (own for own, other in item.fields.items() if folded(other) == folded(part.value))
                own = item.id_field if folded(item.identity) == folded(part.value) else None
                ref.anchors.append((own or next(shown, path), part))
            else:
                _read_a_literal(ref, path, part if isinstance(part, str) else part.value, isinstance(value, Text))
    for setup in move.setups:
        given = [value.value for value in setup.values.values()]
        ref.facts += [Fact(path, value) for path, value in item.fields.items() if item.is_listed and value in given]
    if any(last_name(fact.field) in walk.altered_names for fact in ref.facts):
        raise Stuck(_VAGUE)
    ref.facts = list(dict.fromkeys(ref.facts))
    ref.searched_by = list(ref.facts)
    if any(path == item.id_field for path, _ in ref.anchors):
        ref.rivals = []
    elif ref.row is not None:
        table, key = ref.row
        anchored = {folded(found.value) for _, found in ref.anchors} & table.values[key]
        if not ref.scope and (anchored or not ref.anchors):
            listed = {folded(other.identity) for other in item.siblings}
            ref.unlisted = {other for other in table.holding(anchored) if other != key and folded(other) not in listed}
            ref.unlisted = {other for other in ref.unlisted if table.rows[other].keys() & table.rows[key].keys()}


def _read_a_literal(ref: Ref, path: Path, value: Json, is_part: bool) -> None:
    item, text = ref.item, folded(value).strip()
    if value is None or isinstance(value, bool) or not tokens(text):
        return
    if item.id_field is not None and text == folded(item.identity):
        raise Stuck(_VAGUE)
    fields = {own: folded(other) for own, other in _by_preference(item) if type(other) in (str, int, float)}
    familiar = " ".join([ref.move.action.vocabulary, item.noun, *(last_name(own).casefold() for own in item.fields)])
    mechanical = not isinstance(value, str) or all(word in familiar for word in tokens(text))
    named_alike = [own for own in fields if name_words(last_name(own)) == name_words(last_name(path))]
    equal = [own for own in (named_alike if not isinstance(value, str) else fields) if fields[own] == text]
    around = [own for own, other in fields.items() if len(text) >= 3 and text in other]
    within = [own for own, other in fields.items() if len(other) >= 3 and re.search(rf"\b{re.escape(other)}\b", text)]
    if equal:
        ref.facts.append(Fact(equal[0], item.fields[equal[0]]))
    elif around and not (mechanical and around[0] != item.label_field):
        whole = item.fields[around[0]]
        brief = len(str(whole)) <= _LONGEST_FACT and "\n" not in str(whole)
        ref.facts.append(Fact(around[0], whole) if brief else Fact(around[0], value, "mentions"))
    elif within:
        familiar += " ".join(fields[own] for own in within)
        if not all(word in familiar for word in tokens(text)):
            raise Stuck(_VAGUE)
        ref.facts += [Fact(own, item.fields[own]) for own in within]
    elif len(item.fields) <= 1 or is_date(value) or (not mechanical and not is_part and text.isalnum()):
        ref.scope.append(Fact(path, value))
    elif not mechanical:
        raise Stuck(_VAGUE)


def _by_preference(item: Item) -> Iterator[tuple[Path, Json]]:
    if item.label_field is not None:
        yield item.label_field, item.fields[item.label_field]
    yield from ((path, value) for path, value in item.fields.items() if path != item.id_field)


def _open_the_list(ref: Ref, path: Path, member: Ref, opener: Opener) -> None:
    """The owner lists only ids, so every one of them is a candidate, and must be one that the farm can show."""
    if member.owner is None or len(member.item.siblings) > _MOST_LOOKUPS or ref.item.is_listed:
        raise Stuck(_VAGUE)
    ref.lookups = list(dict.fromkeys(opener(ref.move, path, sibling) for sibling in member.item.siblings))
    ref.owner = member.owner
    alike = [each for move in ref.lookups for each in move.view.items if each.path == ref.item.path]
    if len(alike) != len(ref.lookups) or ref.move not in ref.lookups:
        raise Stuck(_VAGUE)
    ref.rivals = [each for each in alike if each is not ref.item]


def _tell_apart(ref: Ref, walk: Walk) -> None:
    item, options = ref.item, sayable_facts(ref.item, walk)
    required = list(ref.facts)
    is_one_of_many = item.is_listed and not (ref.anchors and not ref.rivals)
    if is_one_of_many and options and options[0].field == item.label_field and options[0].child is None:
        required = list(dict.fromkeys([options[0], *required]))

    def left(facts: list[Fact]) -> int:
        return sum(all(holds(fact, rival) for fact in facts) for rival in ref.rivals) + len(unlisted_rivals(ref, facts))

    chosen: list[Fact] = []
    remaining = left(required)
    for option in options:
        if remaining and (fewer := left([*required, *chosen, option])) < remaining:
            chosen.append(option)
            remaining = fewer
    for fact in reversed(chosen[1:] if chosen and name_words(last_name(chosen[0].field)) in _KINDS else chosen):
        if left([*required, *(other for other in chosen if other is not fact)]) == 0:
            chosen.remove(fact)
    ref.facts = [*required, *chosen]
    if not (ref.facts or ref.owner or ref.anchors or ref.scope) and item.is_listed:
        ref.facts = options[:1]
    if remaining or len(chosen) > _MOST_FACTS:
        raise Stuck(_VAGUE)
