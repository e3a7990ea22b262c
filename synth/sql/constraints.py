"""Recovering constraints from refusals.

All that the recorded rows and writes are consistent with is first assumed. A refusal then confirms the assumption that
its statement breaks, or spells the constraint out, and a success disproves it. What stays assumed refuses nothing, but
makes a write that breaks it a guess.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
import string
from collections.abc import Iterator, Sequence

from sqlglot import exp

from toolfarm.common.values import ABSENT, Json, is_number
from toolfarm.environments.sql.database import unsure_columns
from toolfarm.environments.sql.definitions import check_of, with_constraint
from toolfarm.environments.sql.failures import WORDINGS, SqlError, Unsupported
from toolfarm.environments.sql.lexing import WRITES, literal, tokens
from toolfarm.environments.sql.parsing import parse
from toolfarm.environments.sql.schema import Constraint, Schema, Table
from toolfarm.synth.sql.recordings import Recorded
from toolfarm.synth.sql.sightings import Evidence
from toolfarm.synth.sql.world import Trial, World

_FEW_VALUES = 6
_ROUNDS = 3
_KINDS = {
    "foreign": r"foreign key",
    "unique": r"unique|duplicate",
    "not_null": r"not.null|cannot be null|default value",
    "check": r"check constraint|constraint \S+ failed",
}


def recover_constraints(world: World, episodes: Sequence[Sequence[Recorded]], evidence: Evidence) -> None:
    """Changes the world's tables."""
    dialect = world.settings["dialect"]
    for contents in world.contents.values():
        if not contents.table.ddl:
            assumed = [dataclasses.replace(one, assumed=True) for one in _assumptions(world, contents.table, evidence)]
            contents.table = dataclasses.replace(contents.table, constraints=(*contents.table.constraints, *assumed))
    writing = [[one for one in episode if one.verb != "select"] for episode in episodes]
    for _ in range(_ROUNDS):
        before = [contents.table for contents in world.contents.values()]
        for trial in list(world.play(writing)):
            if trial.result and trial.recorded.refused and trial.recorded.verb in WRITES:
                _confirm(world, trial, Schema(dialect, "", {}))
            elif trial.result and not trial.recorded.refused:
                _disprove(world, trial.broken)
        if before == [contents.table for contents in world.contents.values()]:
            break
    if world.settings.get("foreign_keys"):  # A database that has one of these has most likely declared them all.
        for name, contents in world.contents.items():
            for link in [one for one in contents.table.constraints if one.target and one.assumed]:
                _settle(world, name, link, "", Schema(dialect, "", {}))


def _assumptions(world: World, table: Table, evidence: Evidence) -> Iterator[Constraint]:
    dialect = world.settings["dialect"]
    for column in table.columns:
        name, shown = column.name, exp.to_identifier(column.name).sql(dialect, identify=not column.name.islower())
        held = [row[name] for row in world.contents[table.name].rows if name not in unsure_columns(table, row)]
        seen = held + [value for value in evidence.written[table.name, name] if value is not ABSENT]
        values: list[Json] = [value for value in seen if value is not None]
        if (name,) == table.key or not values:
            continue
        if column.assumed and not column.required and None not in seen:
            yield Constraint("check", (name,), check=f"{shown} IS NOT NULL")
        if target := _target_of(name, table, world):
            yield Constraint("foreign", (name,), target=target.name, target_columns=target.key)
        elif all(map(is_number, values)):
            yield from (
                Constraint("check", (name,), check=f"{shown} {sign} 0")
                for sign, holds in ((">=", min(values) >= 0), (">", min(values) > 0))
                if holds
            )
        elif all(type(value) is str for value in values):
            distinct = list(dict.fromkeys(values))
            if len(distinct) <= min(_FEW_VALUES, len(values) / 2) and None not in seen:
                yield Constraint(
                    "check", (name,), check=f"{shown} IN ({', '.join(literal(v, dialect) for v in distinct)})"
                )
            if len({*held}) == len(held) and (name,) not in table.unique_sets():
                yield Constraint("unique", (name,))


def _target_of(column: str, table: Table, world: World) -> Table | None:
    """The table that a column such as `order_id` refers to by its name."""
    stem = re.sub(r"_?id$", "", column.lower())
    plurals = (stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies") if stem != column.lower() else ()
    tables = (one.table for name, one in world.contents.items() if name.lower() in plurals and name != table.name)
    return next((one for one in tables if len(one.key) == 1), None)


def _disprove(world: World, broken: Sequence[tuple[str, Constraint]]) -> None:
    """SQLite enforces either all foreign keys or none."""
    is_off = world.settings["dialect"] == "sqlite" and any(one.target for _, one in broken)
    for name, contents in world.contents.items():
        wrong = [one for one in contents.table.constraints if (name, one) in broken or (is_off and one.target)]
        kept = tuple(one for one in contents.table.constraints if one not in wrong)
        contents.table = dataclasses.replace(contents.table, constraints=kept)


def _confirm(world: World, trial: Trial, schema: Schema) -> None:
    assert trial.result is not None
    said = trial.recorded.said
    kind = next((kind for kind, words in _KINDS.items() if re.search(words, said, re.IGNORECASE)), None)
    if kind is None or trial.result.table not in world.contents:
        return
    facts, table = _facts(said, schema.dialect), world.contents[trial.result.table].table
    words = set(re.findall(r"\w+", said.partition("\nDETAIL:  Failing")[0].partition("[SQL:")[0]))
    name = facts.get("constraint", "")
    named = tuple(column for column in table.names if column in words or f"_{column}_" in name)
    if kind == "not_null":
        required = [dataclasses.replace(one, required=True) if one.name in named else one for one in table.columns]
        world.contents[table.name].table = dataclasses.replace(table, columns=tuple(required))
        return
    if kind == "check" and (spelled := facts.get("check") or facts.get("constraint_or_check")):
        # The service's own words may follow it.
        for end in reversed([token.end() for token in tokens(spelled)][:60]):
            with contextlib.suppress(SqlError, Unsupported):
                if isinstance(
                    condition := parse(spelled[:end], schema.dialect), exp.Predicate | exp.Connector | exp.Not
                ):
                    _settle(world, table.name, check_of(condition, table, schema.dialect), "", schema)
                    return
        name = re.split(r"\W", spelled)[0]
    broken = [(owner, one) for owner, one in trial.broken if one.kind == kind and "IS NOT NULL" not in one.check]
    broken.sort(
        key=lambda pair: (
            not (pair[1].columns[0] in named or f"_{pair[1].columns[0]}_" in name or pair[0] in words - {table.name})
        )
    )
    world.settings |= {"foreign_keys": True} if kind == "foreign" else {}
    if kind == "unique" and named and not (broken and broken[0][1].columns == named):
        _settle(world, table.name, Constraint("unique", named), name, schema)
    elif broken:
        _settle(world, *broken[0], name, schema)


def _settle(world: World, table: str, constraint: Constraint, name: str, schema: Schema) -> None:
    """Make it a known constraint, in place of any assumption that says the same."""
    contents = world.contents[table]
    alike = [
        one
        for one in contents.table.constraints
        if (one.kind, one.columns, one.check) == (constraint.kind, constraint.columns, constraint.check)
    ]
    if all(one.assumed for one in alike):
        kept = tuple(one for one in contents.table.constraints if one not in alike)
        known = dataclasses.replace(constraint, name=name, assumed=False)
        contents.table = with_constraint(dataclasses.replace(contents.table, constraints=kept), known, schema)


def _facts(said: str, dialect: str) -> dict[str, str]:
    """The slots of the database's own wording, if the text holds it."""
    found = (pattern.search(said) for pattern in _patterns(dialect))
    return next((match.groupdict() for match in found if match), {})


@functools.cache
def _patterns(dialect: str) -> list[re.Pattern[str]]:
    patterns = []
    for kind in ("unique", "check", "foreign_key", "referenced"):
        pieces = list(string.Formatter().parse(WORDINGS[dialect][kind][2]))
        ends = ["?"] * (len(pieces) - 1) + [""]
        ends = ["" if name == "check" else end for (_, name, _, _), end in zip(pieces, ends)]
        parts = (
            re.escape(text) + (f"(?P<{name}>.*{end})" if name else "") for (text, name, _, _), end in zip(pieces, ends)
        )
        patterns.append(re.compile("".join(parts)))
    return patterns
