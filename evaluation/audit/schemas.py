"""Layer 2: Schema-F1, between the tools that are expected and those that are offered."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import networkx

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import words
from toolfarm.evaluation.audit.targets import Offered

Member: TypeAlias = tuple[str, str]
"""A service and a tool's name."""

_SIMILAR = 0.6
"""Tools of different names are paired from this similarity up."""


@dataclass(frozen=True, slots=True)
class SchemaScore:
    tool_f1: float
    argument_f1: float
    pairs: dict[Member, Member]
    """For each expected tool that has one, the offered tool that stands for it."""
    problems: list[str]

    @property
    def f1(self) -> float:
        return (self.tool_f1 + self.argument_f1) / 2


def score_schemas(expected: Offered, offered: Offered, *, complete: bool) -> SchemaScore:
    """If `expected` is not `complete`, having been inferred from calls, further tools and arguments cost nothing."""
    wanted, got = ({(service, tool["name"]): tool for service, tool in side} for side in (expected, offered))
    pairs = _by_name(wanted, got)
    similarity = dict.fromkeys(pairs, 1.0)
    problems = []
    if complete:
        for one, other, weight in _by_similarity(wanted, got, pairs):
            pairs[one], similarity[one] = other, weight
            problems.append(f"{one[1]} is offered as {other[1]}.")
    problems += [f"{member[1]} is missing." for member in wanted if member not in pairs]
    extra = [member for member in got if complete and member not in pairs.values()]
    problems += [f"{member[1]} is not expected." for member in extra]

    matched, total = 0, sum(len(_arguments(got[member])) for member in extra)
    for member, tool in wanted.items():
        own, theirs = _arguments(tool), _arguments(got[pairs[member]]) if member in pairs else {}
        theirs = theirs if complete else {key: theirs[key] for key in own if key in theirs}
        total += len(own) + len(theirs)
        flaws = {key: _flaw(own.get(key), theirs.get(key), complete) for key in own | theirs}
        matched += sum(flaw is None for flaw in flaws.values())
        problems += [f"{member[1]}: {flaw}" for flaw in flaws.values() if flaw and member in pairs]
    tools = len(wanted) + len(pairs) + len(extra)
    tool_f1 = 2 * sum(similarity.values()) / tools if tools else 0.0
    return SchemaScore(tool_f1, 2 * matched / total if total else float(bool(pairs)), pairs, problems)


@dataclass(frozen=True, slots=True)
class _Argument:
    name: str
    types: frozenset[str]
    """Empty if any will do."""
    required: bool


def _plain(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()


def _by_name(wanted: dict[Member, JsonObject], got: dict[Member, JsonObject]) -> dict[Member, Member]:
    tests: list[Callable[[Member], list[object]]] = [
        lambda member: [member],
        lambda member: [member[1]],
        lambda member: [_plain(member[1]), _plain(member[0] + member[1])],
    ]
    pairs: dict[Member, Member] = {}
    for keys in tests:
        taken = set(pairs.values())
        free = {keys(member)[0]: member for member in reversed(got) if member not in taken}
        for member in wanted:
            if member not in pairs and (key := next((key for key in keys(member) if key in free), None)):
                pairs[member] = free.pop(key)
    return pairs


def _by_similarity(
    wanted: dict[Member, JsonObject], got: dict[Member, JsonObject], pairs: dict[Member, Member]
) -> list[tuple[Member, Member, float]]:
    taken = set(pairs.values())
    lone = [member for member in wanted if member not in pairs]
    spare = [member for member in got if member not in taken]
    graph: networkx.Graph[int] = networkx.Graph()
    for left, one in enumerate(lone):
        for right, other in enumerate(spare, len(lone)):
            if (weight := _similarity(wanted[one], got[other])) >= _SIMILAR:
                graph.add_edge(left, right, weight=weight)
    chosen = sorted(map(sorted, networkx.max_weight_matching(graph)))
    return [(lone[left], spare[right - len(lone)], graph.edges[left, right]["weight"]) for left, right in chosen]


def _similarity(one: JsonObject, other: JsonObject) -> float:
    def overlap(first: set[str], second: set[str]) -> float:
        return len(first & second) / len(first | second) if first | second else 0.5

    names = difflib.SequenceMatcher(None, _plain(one["name"]), _plain(other["name"])).ratio()
    descriptions = overlap(*({*words(tool.get("description") or "")} for tool in (one, other)))
    return (names + 2 * descriptions + overlap({*_arguments(one)}, {*_arguments(other)})) / 4


def _arguments(tool: JsonObject) -> dict[str, _Argument]:
    schema = tool.get("inputSchema") or {}
    properties, required = schema.get("properties"), schema.get("required")
    return {
        _plain(name): _Argument(name, frozenset(_types(part)), isinstance(required, list) and name in required)
        for name, part in (properties.items() if isinstance(properties, dict) else ())
    }


def _types(schema: Json) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    own, choices = schema.get("type"), schema.get("anyOf") or schema.get("oneOf")
    found = {name for name in (own if isinstance(own, list) else [own]) if isinstance(name, str)}
    found = found.union(*map(_types, choices if isinstance(choices, list) else ()))
    return {"number" if name == "integer" else name for name in found} - {"null"}


def _flaw(wanted: _Argument | None, got: _Argument | None, complete: bool) -> str | None:
    if got is None:
        return f"the argument {wanted and wanted.name} is missing."
    if wanted is None:
        return f"the argument {got.name} is not expected."
    if wanted.types and got.types and not wanted.types & got.types:
        return f"{got.name} takes {' or '.join(sorted(got.types))}, not {' or '.join(sorted(wanted.types))}."
    if complete and wanted.required != got.required:
        return f"{got.name} should be {'required' if wanted.required else 'optional'}."
    return None
