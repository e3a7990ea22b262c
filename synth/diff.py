"""What differs between two farms: their tools, tables, initial records and rules."""

from __future__ import annotations

import dataclasses
import difflib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from toolfarm.common.values import ABSENT, Json, JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.printer import show_rules
from toolfarm.environments.store.state import Key, Row, TableSpec

T = TypeVar("T")
_EXCERPT = 100


@dataclass
class Changes:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: dict[str, list[str]] = field(default_factory=dict)
    """For each, lines that say how."""

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


@dataclass
class FarmDiff:
    same: bool
    """They answer every call alike. Farms may differ in their replay tables or labels alone."""
    environments: Changes
    tools: Changes
    tables: Changes
    records: dict[str, Changes]
    """By table."""
    rules: Changes


def diff(old: Farm, new: Farm) -> FarmDiff:
    before, after = _rows(old), _rows(new)
    records = {name: _compare(before.get(name, {}), after.get(name, {}), _values) for name in {**before, **after}}
    return FarmDiff(
        same=old.fingerprint == new.fingerprint,
        environments=_compare(_members(old), _members(new), _moved),
        tools=compare_tools(tools_of(old), tools_of(new)),
        tables=_compare(_tables(old), _tables(new), _values),
        records={name: changes for name, changes in records.items() if changes},
        rules=_compare(_rules(old), _rules(new), _lines),
    )


def tools_of(farm: Farm) -> dict[tuple[str, str], JsonObject]:
    return {member: tool for one in farm.environments.values() for member, tool in zip(one.members, one.tools)}


def compare_tools(old: Mapping[tuple[str, str], JsonObject], new: Mapping[tuple[str, str], JsonObject]) -> Changes:
    is_one_service = len({service for service, _ in (*old, *new)}) == 1
    before, after = ({"/".join(member[is_one_service:]): tool for member, tool in side.items()} for side in (old, new))
    return _compare(before, after, _values)


def _compare(old: Mapping[str, T], new: Mapping[str, T], how: Callable[[T, T], Iterator[str]]) -> Changes:
    changed = {name: lines for name in new if name in old and (lines := list(how(old[name], new[name])))}
    return Changes([name for name in new if name not in old], [name for name in old if name not in new], changed)


def _values(old: Json, new: Json, path: str = "") -> Iterator[str]:
    if type(old) is dict and type(new) is dict:
        for name in {**old, **new}:
            yield from _values(old.get(name, ABSENT), new.get(name, ABSENT), f"{path}.{name}" if path else name)
    elif repr(old) != repr(new):
        texts = ["(nothing)" if value is ABSENT else json.dumps(value, ensure_ascii=False) for value in (old, new)]
        same = next((at for at, (one, other) in enumerate(zip(*texts)) if one != other), min(map(len, texts)))
        start = max(0, same - _EXCERPT // 3) if max(map(len, texts)) > _EXCERPT else 0
        cut = ["..." * bool(start) + it[start:][:_EXCERPT] + "..." * (len(it) > start + _EXCERPT) for it in texts]
        yield f"{path}: {cut[0]} -> {cut[1]}"


def _lines(old: str, new: str) -> Iterator[str]:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))
    return ("..." if line.startswith("@@") else line for line in lines[3:])


def _moved(old: list[str], new: list[str]) -> Iterator[str]:
    yield from (f"+ {tool}" for tool in new if tool not in old)
    yield from (f"- {tool}" for tool in old if tool not in new)


def _members(farm: Farm) -> dict[str, list[str]]:
    return {name: [tool for _, tool in one.members] for name, one in farm.environments.items()}


def _tables(farm: Farm) -> dict[str, JsonObject]:
    return {name: _table(spec) for one in farm.environments.values() for name, spec in one.model.tables.items()}


def _table(spec: TableSpec) -> JsonObject:
    return dataclasses.asdict(spec) | {"unseen": sorted(spec.unseen)}


def _rows(farm: Farm) -> dict[str, dict[Key, Row]]:
    return {name: one.base.rows(name) for one in farm.environments.values() for name in one.model.tables}


def _rules(farm: Farm) -> dict[str, str]:
    return {name: _rule(it) for one in farm.environments.values() for name, it in one.model.operations.items()}


def _rule(operation: Operation) -> str:
    """With the helpers that it uses."""
    return show_rules({operation.name: operation.rule})
