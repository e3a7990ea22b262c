"""Writes that the service accepts, but that nobody would ask for."""

from __future__ import annotations

from collections.abc import Sequence

from toolfarm.common.values import Json
from toolfarm.common.words import singular
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded, last_name, leaves, name_words, names_an_id, text_of
from toolfarm.synth.tasks.walks.walk import Found, Move, Ref, Stated, row_facts
from toolfarm.synth.tasks.words import PEOPLE

FINAL = frozenset({"close", "complete"})
"""After these, nothing more is done to the record."""
_UNDOING = frozenset({"cancel", "delete", "remove", "void", "discard"})


def require_plausible(move: Move, earlier: Sequence[Move]) -> None:
    """Raise Stuck if this write makes no sense, alone or after those."""
    verb, records = move.action.words[0], {found.ref.first for found in move.founds()}
    openers = [ref.move.action.words[0] for ref in records if ref.new]
    if (verb in _UNDOING and openers) or (verb == "close" and "open" in openers):
        raise Stuck("two writes cancel out")
    if any(found.ref.first in records for setup in move.setups for found in setup.founds() if found.is_id):
        raise Stuck("a write is addressed to whoever makes it")
    states = [folded(value) for ref in records if ref.place in move.places for value in ref.item.fields.values()]
    if {f"{verb}d", f"{verb}ed", f"{verb}led"}.intersection(states):
        raise Stuck("a write is repeated")
    ends = [(path[:-1], folded(value.value)) for path, value in move.values.items() if path[-1] in ("from", "to")]
    if len(set(ends)) < len(ends):
        raise Stuck("a write is addressed to whoever makes it")
    _require_useful_lists(move)
    _require_own_ids(move)
    for other in earlier:
        undoes = any(each.action.words[0] in _UNDOING for each in (other, move))
        if undoes and {_target(other)} & {_target(move)} - {None}:
            raise Stuck("two writes cancel out")
        former = other.action.words[0]
        is_shared = bool(_named(other) & _named(move))
        is_reversed = f"un{former}" == verb or f"un{verb}" == former
        is_wasted = verb == "close" and any(change.before is None for change in other.answer.changes)
        if is_shared and (is_reversed or is_wasted or former in FINAL):
            raise Stuck("two writes cancel out")
        made = {folded(change.key) for change in other.answer.changes if change.before is None}
        if any(isinstance(v, Stated) and names_an_id(at) and folded(v.value) in made for at, v in move.values.items()):
            raise Stuck("an argument has no origin")
        theirs = {found.ref.first for found in other.founds()}
        if other.action is move.action and (theirs <= records or records <= theirs):
            raise Stuck("a write is repeated")


def _require_useful_lists(move: Move) -> None:
    """No list names one thing twice, and every record of a batch has an effect."""
    listed = [(path[:-1], value) for path, value in move.values.items() if isinstance(path[-1], int)]
    stated = [(path, folded(value.value)) for path, value in listed if not isinstance(value, Found) or value.stated]
    if len(set(stated)) < len(stated):
        raise Stuck("a write is repeated")
    if len(move.sample.arguments) == 1 and move.answer.changes and all(len(path) > 2 for path in move.values):
        rows = [{value for _, value in (*row_facts(c.before), *row_facts(c.after))} for c in move.answer.changes]
        for members in move.arguments.values():
            for member in members if isinstance(members, list) else ():
                if members.count(member) > 1:
                    raise Stuck("a write is repeated")
                texts = {folded(value) for _, value in leaves(member) if isinstance(value, str)}
                if not any(texts <= row for row in rows) and len(members) > 1:
                    raise Stuck("a step had no effect, or an odd one")


def _require_own_ids(move: Move) -> None:
    """Ids of two tables may overlap by chance, so a record is changed only by an id that was shown as its own."""
    for change in (change for change in move.answer.changes if change.before is not None):
        for path, found in move.values.items():
            if isinstance(found, Found) and folded(found.value) == folded(change.key):
                source, place = found.ref.move.action.operation, found.ref.place
                theirs = found.ref.item.noun if found.is_id else last_name(found.field)
                ours = {singular(word) for word in (*name_words(last_name(path)), *name_words(change.table))} - {"id"}
                is_named = not ours.isdisjoint(map(singular, name_words(theirs)))
                is_listed = change.table == place[0] if place else change.table in source.reads | source.writes
                if not (is_listed and (found.is_id or place == (change.table, change.key))) and not is_named:
                    raise Stuck("an id comes from another table")


def _named(move: Move) -> set[Ref]:
    """The records that a write is given by id, other than the people whom it is for."""
    refs = [value.ref.first for value in move.values.values() if isinstance(value, Found) and value.is_id]
    return {ref for ref in refs if ref.item.head not in PEOPLE}


def _target(move: Move) -> Json:
    """The id of the record that a write changes, if it is given one."""
    keys = {change.key for change in move.answer.changes if change.before is not None}
    return next((value.value for value in move.values.values() if text_of(value.value) in keys), None)
