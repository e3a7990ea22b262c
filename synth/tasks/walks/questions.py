"""Questions about what a walk has read. Their answers are the output that a task requires."""

from __future__ import annotations

import contextlib
import random

from toolfarm.common.values import Json
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import Path, folded, is_code, is_date, last_name, name_words, names_an_id, tokens
from toolfarm.synth.tasks.walks.items import Item
from toolfarm.synth.tasks.walks.walk import Found, Question, Ref, Walk


def ask_about(walk: Walk, ref: Ref, draw: random.Random) -> None:
    """Add a question or two whose answers stand in this item, and which no write of the walk bears on."""
    is_a_record = ref.item.id_field or ref.item.label_field or ref.item.parent or len(ref.item.fields) > 3
    is_a_record = is_a_record and bool(ref.item.id_field or ref.item.label_field or ref.owner or not ref.anchors)
    if ref.first.new or ref.move.is_goal or not (is_a_record or ref.item.is_scalar):
        raise Stuck("a result has nothing to ask about")
    if (total := _total(walk, ref)) is not None and draw.random() < 0.4:
        walk.questions.append(total)
        walk.patterns.add("calculation")
        return
    told = {folded(value.value) for move in walk.moves.values() for value in move.values.values()}
    item = ref.item
    paths = [path for path, value in item.fields.items() if is_an_answer(item, path) and folded(value) not in told]
    asked = [question.found.field for question in walk.questions]
    founds = [found for found in hidden_fields(walk, ref, paths) if found.field not in asked]
    kinds = ("source", "kind")  # The request names a thing by its kind.
    founds = [found for found in founds if not found.is_id and last_name(found.field) not in kinds] or founds[:1]
    if not founds or last_name(founds[0].field) in kinds:
        raise Stuck("a result has nothing to ask about")
    # A small number or a short word is too easily guessed to stand alone.
    chosen = draw.sample(founds, min(len(founds), draw.choice([1, 2])))
    if len(chosen) == 1 and len(folded(chosen[0].value)) < 3:
        chosen = draw.sample(founds, min(len(founds), 2))
    walk.questions += [Question(found) for found in chosen]


def hidden_fields(walk: Walk, ref: Ref, paths: list[Path]) -> list[Found]:
    """Those of an item's fields that the request can speak of, and whose values it does not give."""
    founds = []
    for path in paths:
        with contextlib.suppress(Stuck):
            founds.append(walk.found(ref, path))
    return [found for found in founds if not found.stated]


def is_an_answer(item: Item, path: Path) -> bool:
    value = item.fields[path]
    if type(value) not in (str, int, float) or not tokens(value) or last_name(path).startswith("_"):
        return False
    if (
        len(str(value)) > 60
        or "{" in str(value)
        or (is_date(value) and len(value) > 10)
        or any(is_code(key) for key in path)
    ):
        return False
    is_a_part = name_words(last_name(path)) in (("first", "name"), ("last", "name")) and item.label_field
    if is_a_part or (last_name(path) in ("from", "to") and not item.label_field):
        return False
    return path == item.id_field or not names_an_id(path)


def _total(walk: Walk, ref: Ref) -> Question | None:
    if ref.place is not None and any(altered[:2] == ref.place for altered in walk.altered):
        return None
    for child in ref.item.children:
        for path in child.fields:
            numbers: list[Json] = [sibling.fields.get(path) for sibling in child.siblings]
            are_amounts = bool(path) and not names_an_id(path) and all(type(n) in (int, float) for n in numbers)
            if are_amounts and 2 <= len(numbers) <= 6 and sum(numbers) >= 10:
                return Question(Found(ref, path, round(sum(numbers), 2)), tuple(child.siblings))
    return None
