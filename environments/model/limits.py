"""Where an operation's evidence ends. The builder works this out, and each call is checked against it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.model.facts import Fact, Situation, Subject


class Condition(NamedTuple):
    """A fact, and the values that it had in the recorded calls."""

    fact: Fact
    seen: tuple[str, ...]
    says: str
    """The same in words."""
    ending: str = ""
    """The one refusal that it applies to, if not to all."""


class Loan(NamedTuple):
    """A refusal in another operation's rule, which no recorded success of this one would have met."""

    operation: str
    ending: str


@dataclass
class Limits:
    sure: list[str] = field(default_factory=list)
    """The parts of the rule, as `branches` names them, whose answers are `state`."""
    refuted: list[str] = field(default_factory=list)
    """Parts and effects that got too many recorded calls wrong. Any other has merely had too few."""
    overeager: list[str] = field(default_factory=list)
    """Those parts that only ever went ahead where the service changed nothing."""
    covered: list[str] = field(default_factory=list)
    """The endings that records which the recordings never showed are unlikely to change."""
    answering: list[Condition] = field(default_factory=list)
    refusing: list[Condition] = field(default_factory=list)
    loans: list[Loan] = field(default_factory=list)
    varies: bool = False
    """The service has often answered one call in one state in different ways."""

    may_change: list[str] = field(default_factory=list)
    """The tables that it may write to, or ["*"] for a write of which nothing is known. Empty for a read."""
    may_add: list[str] = field(default_factory=list)
    """Those of them to which it may add records."""
    only_adds: list[str] = field(default_factory=list)
    """Those in which it has only ever added records, under keys of its own making."""
    unconfirmed: list[str] = field(default_factory=list)
    """The effects, such as "update orders", that later calls have not borne out."""
    may_touch: list[Subject] = field(default_factory=list)
    """Related records that its rule leaves alone, though later calls have not shown that the service does."""
    disturbs: list[str] = field(default_factory=list)
    """Operations whose answers it puts in doubt."""
    spoils: list[str] = field(default_factory=list)
    """Those of them whose rules were seen to go wrong after it. They must share its environment, and so its doubt."""

    @cached_property
    def sure_parts(self) -> frozenset[str]:
        return frozenset(self.sure)

    @cached_property
    def follows(self) -> frozenset[str]:
        """The tables of logins that came before all its recorded successes."""
        return frozenset(one.fact[1] for one in self.answering if one.fact[0] == "follows")

    @cached_property
    def tables(self) -> frozenset[str]:
        """Those that the conditions look at."""
        facts = [one.fact for one in (*self.answering, *self.refusing)]
        named = {fact[1] for fact in facts if fact[0] in ("follows", "invents")}
        return frozenset(named | {subject[1] for subject in _subjects((*facts, *self.may_touch))})

    @cached_property
    def needs_reads(self) -> bool:
        """Whether checking a call takes the list of the records that its rule looked at."""
        facts = tuple(one.fact for one in (*self.answering, *self.refusing))
        is_found = any(subject[0] == "found" for subject in _subjects(facts))
        return bool(self.may_change) or is_found or any(fact[0] == "places" for fact in facts)

    def without(self, parts: set[str]) -> Limits:
        """The same limits, with these parts of the rule no longer sure."""
        return replace(self, sure=sorted({*self.sure} - parts))

    def unmet(self, at: Situation, refusal: str = "") -> list[Condition]:
        """`refusal` is the ending with which the rule refused, if it did."""
        conditions = [one for one in self.refusing if one.ending in ("", refusal)] if refusal else self.answering
        return [one for one in conditions if (value := at.test(one.fact)) is not None and value not in one.seen]

    @classmethod
    def from_json(cls, stored: JsonObject) -> Limits:
        typed: JsonObject = {
            name: [Condition(*_frozen(one)) for one in stored[name]] for name in ("answering", "refusing")
        }
        typed["loans"] = [Loan(*one) for one in stored["loans"]]
        typed["may_touch"] = list(_frozen(stored["may_touch"]))
        return cls(**stored | typed)


def _frozen(value: Json) -> Json:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _subjects(parts: tuple[Json, ...]) -> Iterator[Subject]:
    for part in parts:
        if type(part) is tuple and part:
            if part[0] in ("named", "found", "shown", "via") and len(part) > 1:
                yield part
            yield from _subjects(part[:2] if part[0] in ("extra", "invents") else part)
