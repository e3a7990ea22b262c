"""Drawing a call's arguments from its schema and from what earlier results have shown."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from random import Random
from typing import TypeVar, cast

from toolfarm.common.values import Json, JsonObject, dig, key_text, leaves
from toolfarm.replay.trace import Call
from toolfarm.synth.explore import generators
from toolfarm.synth.explore.origins import (
    ACCEPTED,
    ANCHOR,
    FRAGMENT,
    GIVEN,
    INVENTED,
    OMITTED,
    Origin,
    Origins,
    as_type,
)
from toolfarm.synth.explore.seen_records import Column, Record, Stock, decode, is_refusal
from toolfarm.synth.explore.service import Tool
from toolfarm.synth.slots import Slot

ATTEMPTS = 6
"""How often arguments are drawn again because they break the schema."""
MAX_ITEMS = 20
T = TypeVar("T")


def weighted(odds: Mapping[T, float], rng: Random) -> T:
    return rng.choices(list(odds), list(odds.values()))[0]


@dataclass(slots=True)
class Filling:
    """A scalar among the arguments."""

    slot: Slot
    origin: Origin
    holder: Json
    at: str | int

    @property
    def value(self) -> Json:
        return self.holder[self.at]


@dataclass(slots=True)
class Draft:
    """A call that has not been made yet."""

    tool: Tool
    arguments: JsonObject
    fillings: list[Filling] = field(default_factory=list)
    options: list[tuple[Slot, Origin]] = field(default_factory=list)
    """The other choices that were made, such as whether to give each optional argument."""

    def subjects(self) -> list[str]:
        """The values that say which records the call is about."""
        named = [one for one in self.fillings if one.slot.is_key or (type(one.value) is str and not one.slot.choices)]
        return [key_text(one.value) for one in named]


@dataclass(slots=True)
class _Context:
    draft: Draft
    stock: Stock
    focus: Collection[str]
    wide: bool
    copies: bool
    """Whether every argument that a chosen record has a field for takes that field's value."""


class Drawer:
    def __init__(self, tools: Iterable[Tool], rng: Random) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self.origins = Origins(self._tools.values())
        self.dates: list[str] = []
        """Dates that the service has shown, which say what its present is."""
        self._rng = rng

    def recall(self, calls: Iterable[Call]) -> None:
        """Take the arguments of earlier recordings as examples, which helps most where a value is hard to make up."""
        for call in calls:
            if call.tool in self._tools and not is_refusal(call.result, decode(call.result)):
                for slot in self._tools[call.tool].arguments.leaves():
                    self.origins.suggest(slot, leaves(dig(call.arguments, ".".join([*slot.within, slot.name]))))

    def draw(self, tool: Tool, stock: Stock, focus: Collection[str] = (), *, wide: bool = False) -> Draft:
        """Arguments that favour the records with a value in `focus`. `wide` ones ask for as much as can be had."""
        # Some calls must repeat what a record says, such as its total and currency, and others must change it.
        odds = 0.15 * (self.origins.rate(tool.arguments, ANCHOR) / self.origins.rate(tool.arguments, GIVEN)) ** 3
        copies = self._rng.random() < odds / (1 + odds)
        for _ in range(ATTEMPTS):
            draft = Draft(tool, {}, options=[(tool.arguments, ANCHOR if copies else GIVEN)])
            self._fill_object(draft.arguments, tool.arguments, _Context(draft, stock, focus, wide, copies), {})
            if not tool.check.breaches(draft.arguments):
                break
        return draft

    def spoil(self, draft: Draft) -> None:
        """Make a call one that may be refused. Now and then it gets two faults, to show which refusal comes first."""
        rng = self._rng
        odds = [3 if one.slot.is_key else 0.15 if one.slot.choices else 1 for one in draft.fillings]
        for one in rng.choices(draft.fillings, odds, k=1 + (rng.random() < 0.15)) if odds else ():
            one.holder[one.at] = generators.spoil(one.value, one.slot, rng)
        draft.options = []
        draft.fillings = [Filling(one.slot, GIVEN, one.holder, one.at) for one in draft.fillings]

    def learn(self, draft: Draft, *, success: bool, complaint: str) -> None:
        """Credit the origins of a call's values. A refusal that names some of them is held against those alone."""
        blamed = [one for one in draft.fillings if _is_named(one, complaint)]
        for one in blamed or draft.fillings:
            self.origins.credit(one.slot, one.origin, success=success)
            if success:
                self.origins.accepted[one.slot][one.value] = None
            elif blamed and not one.slot.is_key:
                offered = generators.examples_in(complaint)
                self.origins.suggest(one.slot, [text for text in offered if text not in (one.value, one.slot.name)])
        for slot, origin in draft.options:
            self.origins.credit(slot, origin, success=success)

    def _fill_object(self, holder: JsonObject, slot: Slot, context: _Context, anchors: dict[str, Record]) -> None:
        """Fields that come from one kind of record come from the same one, its anchor, so that they belong together."""
        if slot.name and not slot.parts and "properties" not in slot.schema:
            text = Slot("", "string", {})
            holder[generators.invent(text, (), self._rng).split()[-1]] = generators.invent(text, (), self._rng)
        for part in slot.parts:
            if part.required or self._includes(part, len(slot.parts), context):
                self._fill(holder, part.name, part, context, anchors)

    def _includes(self, slot: Slot, among: int, context: _Context) -> bool:
        share = min(0.45, 2.5 / among)
        if slot.schema.get("default") is True:
            share = 0.7
        if context.wide:
            share = 0.8 if slot.says(generators.LIMITS) else share / 2
        given = share * self.origins.rate(slot, GIVEN)
        included = self._rng.random() < given / (given + (1 - share) * self.origins.rate(slot, OMITTED))
        context.draft.options.append((slot, GIVEN if included else OMITTED))
        return included

    def _fill(self, holder: Json, at: str | int, slot: Slot, context: _Context, anchors: dict[str, Record]) -> None:
        rng = self._rng
        if slot.type == "object":
            holder[at] = {}
            self._fill_object(holder[at], slot, context, {})
        elif slot.type == "array":
            count = max(slot.bound("minItems", 0), min(rng.choice([1, 1, 1, 1, 2, 2, 3]), slot.bound("maxItems", 3)))
            holder[at] = items = [None] * min(int(count), MAX_ITEMS) * bool(slot.parts)
            for index in range(len(items)):
                # A list of keys names several records, whereas other lists hold several values of one.
                shared = {} if slot.parts[0].is_key else anchors
                again = replace(context, focus=()) if index else context
                self._fill(items, index, slot.parts[0], again, shared)
        else:
            origin, holder[at] = self._scalar(slot, context, anchors)
            context.draft.fillings.append(Filling(slot, origin, holder, at))

    def _scalar(self, slot: Slot, context: _Context, anchors: dict[str, Record]) -> tuple[Origin, Json]:
        rng, tool = self._rng, context.draft.tool
        own = [record.fields[slot.name][0] for record in anchors.values() if slot.name in record.fields]
        if context.copies and own and (copied := as_type(own[-1], slot)) is not None:
            return ANCHOR, copied
        if slot.choices:
            return GIVEN, rng.choice(slot.choices)
        if slot.type == "boolean":
            default = slot.schema.get("default")
            return GIVEN, not default if isinstance(default, bool) and rng.random() < 0.8 else rng.random() < 0.5
        if context.wide and slot.type == "integer" and slot.says(generators.LIMITS):
            return GIVEN, int(min(slot.bound("maximum", 200), rng.choice([50, 200])))
        origin, value = weighted(self.origins.odds(tool, slot, context.stock), rng), None
        if origin.way == "column":
            value = self._from_column(cast(Column, origin.detail), slot, context, anchors)
        elif origin.way == "example":
            value = origin.detail
        elif origin == ACCEPTED:
            value = rng.choice(list(self.origins.accepted[slot]))
        elif origin == FRAGMENT:
            value = self._fragment(context)
        return (INVENTED, generators.invent(slot, self.dates, rng)) if value is None else (origin, value)

    def _from_column(self, column: Column, slot: Slot, context: _Context, anchors: dict[str, Record]) -> Json:
        rng, tool, (kind, name) = self._rng, context.draft.tool, column
        # A write that took its new values from the record that it changes would change nothing.
        anchored = (tool.removes or not tool.writes or slot.is_key) and rng.random() < 0.92
        if anchored and kind in anchors and name in anchors[kind].fields:
            record = anchors[kind]
        else:
            record = self._pick(list(context.stock.columns[column].values()), context.focus)
            anchors.setdefault(kind, record)
        values = record.fields[name]
        return as_type(rng.choice([value for value in values if key_text(value) in context.focus] or values), slot)

    def _fragment(self, context: _Context) -> str | None:
        columns = {column: len(records) ** 0.5 for column, records in context.stock.columns.items()}
        if context.focus and self._rng.random() < 0.7:
            return generators.fragment(self._rng.choice(list(context.focus)), self._rng)
        if context.wide and self._rng.random() < 0.3:
            return self._rng.choice(["an", "in", "er", "ar", "on", "al", "a", "e"])
        for _ in range(ATTEMPTS):
            value = self._rng.choice(context.stock.values(weighted(columns, self._rng)))
            if isinstance(value, str) and not generators.DATE.match(value):
                return generators.fragment(value, self._rng)
        return None

    def _pick(self, records: list[Record], focus: Collection[str]) -> Record:
        if focus and self._rng.random() < 0.9:
            own = [record for record in records if record.key in focus]
            records = own or [record for record in records if any(text in focus for text in record.texts())] or records
        return self._rng.choice(records)


def _is_named(filling: Filling, complaint: str) -> bool:
    value = key_text(filling.value)
    return bool(complaint) and (filling.slot.name in complaint or (len(value) > 2 and value in complaint))
