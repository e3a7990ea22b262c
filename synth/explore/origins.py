"""Where each slot's values come from. Names give the first odds, and the server's answers then correct them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from toolfarm.common.values import Json
from toolfarm.common.words import words
from toolfarm.synth.explore import generators
from toolfarm.synth.explore.seen_records import Column, Stock
from toolfarm.synth.explore.service import Tool
from toolfarm.synth.learn import priors
from toolfarm.synth.slots import Slot

MAX_EXAMPLES = 30
_SEARCHES = frozenset(["query", "q", "search", "keyword", "term", "pattern", "text", "contain"])
_STRANGER = 0.02
"""The fit of a column whose name has nothing to do with the slot's."""


class Origin(NamedTuple):
    way: str
    """`column`, `anchor`, `fragment`, `example`, `accepted`, `invented`, `given` or `omitted`."""
    detail: Hashable = None


INVENTED, FRAGMENT, ACCEPTED, OMITTED = map(Origin, ("invented", "fragment", "accepted", "omitted"))
ANCHOR, GIVEN = Origin("anchor"), Origin("given")


class Origins:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tries: Counter[tuple[Slot, Origin]] = Counter()
        self._successes: Counter[tuple[Slot, Origin]] = Counter()
        self._fits: dict[tuple[Slot, Column], float] = {}
        self._examples: dict[Slot, dict[Json, None]] = defaultdict(dict)
        self.accepted: dict[Slot, dict[Json, None]] = defaultdict(dict)
        """The values that each slot had in calls that succeeded."""
        for tool in tools:
            for slot in tool.arguments.leaves():
                stated = slot.schema["examples"] if isinstance(slot.schema.get("examples"), list) else []
                self.suggest(slot, [slot.schema.get("default"), *stated])
                said = f"{slot.description} {generators.said_about(slot.name, tool.description)}"
                self.suggest(slot, generators.examples_in(said))

    def suggest(self, slot: Slot, values: Iterable[Json]) -> None:
        examples = self._examples[slot]
        for value in values:
            if len(examples) < MAX_EXAMPLES and (fitted := as_type(value, slot)) is not None:
                examples[fitted] = None

    def credit(self, slot: Slot, origin: Origin, *, success: bool) -> None:
        self._tries[slot, origin] += 1
        self._successes[slot, origin] += success

    def rate(self, slot: Slot, origin: Origin) -> float:
        """How likely a call is to succeed when the slot's value has this origin."""
        return (self._successes[slot, origin] + 1) / (self._tries[slot, origin] + 2)

    def columns(self, tool: Tool, slot: Slot, stock: Stock) -> dict[Column, float]:
        """How well each column fits the slot, by name."""
        fits = {}
        for column, records in stock.columns.items():
            if (slot, column) not in self._fits:
                sample = next(iter(records.values())).fields[column[1]][0]
                self._fits[slot, column] = _fit(tool, slot, column, sample)
            if fit := self._fits[slot, column]:
                fits[column] = fit
        return fits

    def odds(self, tool: Tool, slot: Slot, stock: Stock) -> dict[Origin, float]:
        fits = self.columns(tool, slot, stock)
        weights = {Origin("column", column): fit**2 for column, fit in fits.items()}
        known = max(1.0, sum(weights.values()))
        refers = (
            priors.is_id(slot.name) or tool.removes or not tool.writes or (slot.is_key and not _names_new(tool, slot))
        )
        is_free = slot.type != "string" and not slot.is_key
        weights[INVENTED] = known * (
            1.0 if is_free or not refers or generators.form_of(slot).startswith("date") else 0.03
        )
        if slot.type == "string" and not tool.writes and stock.columns:
            weights[FRAGMENT] = known * (10 if slot.says(_SEARCHES) else 1 if "search" in words(tool.name) else 0.02)
        if self.accepted[slot]:
            weights[ACCEPTED] = known * 0.1
        for example in (examples := self._examples[slot]):
            weights[Origin("example", example)] = known * (0.1 if slot.is_key or is_free else 0.7) / len(examples)
        return {origin: prior * self.rate(slot, origin) ** 3 for origin, prior in weights.items()}


def as_type(value: Json, slot: Slot) -> Json:
    """The value as the slot takes it, or None."""
    if slot.type == "string":
        return str(value) if type(value) is str or (type(value) is int and slot.is_key) else None
    if type(value) is str and value.isascii() and value.isdigit() and len(value) < 19:
        return int(value)
    return value if type(value) is int or (type(value) is float and slot.type == "number") else None


def _names_new(tool: Tool, slot: Slot) -> bool:
    """Whether a label, such as a name, may be that of the record that the tool makes, rather than one it acts on."""
    is_own = len(words(slot.name)) == 1 or set(words(slot.name)[:-1]) <= set(priors.nouns(tool.name))
    return is_own and priors.verb(tool.name) in priors.WRITES - priors.UPDATES


def _fit(tool: Tool, slot: Slot, column: Column, sample: Json) -> float:
    name, kind, field = words(slot.name), set(words(column[0])), words(column[1])
    if not (name and field) or as_type(sample, slot) is None:
        return 0
    around = {*priors.nouns(tool.name), *words(" ".join(slot.within))}
    described = set(words(slot.description))
    is_key = priors.key_likeness(column[1], column[0]) >= 2 or field == ("name",)
    if name == field:
        if kind & around:
            return 12 if tool.removes else 5
        return 4 if len(name) > 1 else 3 if not is_key or kind & described else 1
    if name[-1] == field[-1]:
        if len(field) == 1 and kind & set(name):
            return 4
        return 2 if (len(name) == 1 and set(field[:-1]) & (around | described)) else 0.5
    if described.issuperset(field):
        return 2.5 if kind & described else 1.5
    if is_key:
        return 1.5 if kind & set(name) else 0.5 if slot.is_key and kind & around else 0.15
    return 0.5 if set(name) & set(field) else _STRANGER
