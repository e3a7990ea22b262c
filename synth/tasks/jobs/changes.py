"""The changes that the profile's writes can make to a scope's records, as meanings and as code."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from toolfarm.common.values import Json
from toolfarm.synth.tasks.jobs.code import call, constant, prose, trap
from toolfarm.synth.tasks.jobs.conditions import amount, leaning_of, listings, measure
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.profile.profile import Field, Setting, Write
from toolfarm.synth.tasks.profile.records import Flat, members, stored
from toolfarm.synth.tasks.values import folded, is_code, names_an_id
from toolfarm.synth.tasks.wording.meaning import Change, Test
from toolfarm.synth.tasks.words import label

_PROGRESS: tuple[str, ...] = (
    "new|not.?started|to.?do|prospect|draft|backlog",
    "open|qualif|analys|discover",
    "progress|working|propos|active",
)
_PROGRESS += ("negotiat|review|pending|hold|wait|blocked",)
"""The usual order of statuses. Nobody asks to move many records backwards."""
_MONEY = frozenset({"amount", "price", "value", "total", "budget", "cost"})
_FEW_CHOICES = 5
_HANDLING = "urgent|priorit|stale|need|triage|review|follow|vip|wont|block|hold|escalat"
"""Tags that say how to treat a record. The others say what it is, which no rule can decide."""
_EARNED = r"\b(won|paid|approved|delivered|signed)\b"
"""Statuses that a record has to earn, and is never swept into."""


def is_money(field: Field) -> bool:
    return field.role == "amount" and not _MONEY.isdisjoint(field.label.split())


def writes_on(scope: Scope) -> dict[str, Write]:
    """The writes that single out a record of the scope."""
    keys = scope.records.specs[stored(scope.kind)].key
    return {
        name: write
        for name, write in scope.world.profile.writes.items()
        if write.table == scope.kind
        and (not write.deletes or any(path in keys[-1:] or path == "id" for path in write.names.values()))
    }


def changes_for(scope: Scope, draw: random.Random) -> list[Change]:
    """One change for each thing that can be done, with its value drawn at random."""
    found = []
    for name, write in writes_on(scope).items():
        if (write.effects or write.deletes) and (bare := completed(name, write, set(), draw)):
            found.append(replace(bare, value=scope.world.catalog.actions[name].words[0], leaning=-1))
        for argument in write.sets if not write.effects else ():
            if (bare := setter(scope, name, argument, draw)) and (options := list(_valued(scope, write, bare))):
                found += draw.sample(options, min(len(options), 2 if bare.path == scope.status else 1))
    return found


def completed(operation: str, write: Write, supplied: set[str], draw: random.Random) -> Change | None:
    """A change with the operation's other required arguments filled in, if they all can be."""
    change = Change(operation, "verb")
    for name in (name for name in write.required if name not in supplied):
        examples, setting = write.examples.get(name, []), write.sets.get(name)
        if name in write.among and examples and type(examples[0]) is not list:
            change = replace(change, copied=(*change.copied, name))
        elif 0 < len(examples) <= _FEW_CHOICES and all(type(each) is str and not is_code(each) for each in examples):
            change = replace(change, given=(*change.given, (name, draw.choice(examples))))
        elif setting is not None and setting.is_text and not setting.is_list:
            change = replace(change, written=(*change.written, name))
        else:
            return None
    return change


def setter(scope: Scope, operation: str, argument: str, draw: random.Random) -> Change | None:
    """The change, still without its value, that an argument makes to a field that can be spoken of."""
    write, fields = scope.world.profile.writes[operation], scope.table.fields
    setting = write.sets[argument]
    holder, _, last = setting.path.rpartition(".")
    holder = holder if names_an_id((last,)) or holder in scope.records.specs[stored(scope.kind)].references else ""
    near = (path for path in fields if path.rpartition(".")[0] in {setting.path, holder} - {""})
    path = setting.path if setting.path in fields else next(near, None)
    bare = completed(operation, write, {argument}, draw)
    if path is None or bare is None or setting.how not in ("replaces", "adds") or setting.is_text:
        return None
    if fields[path].role not in ("status", "category", "person", "tags", "amount", "date", "email"):
        return None
    if path != setting.path and fields[path].role != "person" and listings(scope):
        return None  # Each listing may have ids of its own for such things, as repositories do for labels.
    is_list = any(type(flat.get(path)) is list for flat in scope.rows.values())
    if is_list != setting.is_list or (fields[path].role == "email" and not is_list):
        return None
    return replace(bare, how="add" if is_list else "set", argument=argument, path=path, field=fields[path])


def choices(scope: Scope, change: Change) -> list[Json]:
    """The values that a field can be set to: those in use, and those that were recorded if they need no lookup."""
    write = scope.world.profile.writes[change.operation]
    used = [each for flat in scope.rows.values() for each in members(flat.get(change.path))]
    recorded = [each for value in write.examples.get(change.argument, []) for each in members(value)]
    is_direct = write.sets[change.argument].path == change.path
    if not is_direct or (change.field and change.field.role in ("person", "email", "tags")):
        return list(dict.fromkeys(used))
    return [each for each in dict.fromkeys(recorded) if each in used or len(recorded) <= 8]


def _valued(scope: Scope, write: Write, bare: Change) -> Iterator[Change]:
    field, values = bare.field, choices(scope, bare)
    assert field is not None
    if field.role == "date":
        if all(len(flat.get(bare.path) or "") in (0, 10) for flat in scope.rows.values()):
            yield from (replace(bare, how="shift", value=days, leaning=-1) for days in (3, 7, 14))
    elif is_money(field):
        yield from (replace(bare, how="scale", value=percent) for percent in (5, 10, -5, -10, -15))
    elif field.role == "amount":
        numbers = sorted(each for each in values if type(each) is int)
        for at, number in enumerate(numbers):
            yield replace(bare, value=number, leaning=1 if 2 * at >= len(numbers) else -1)
    else:
        flags = [scope.table.fields[path].label for path in scope.table.with_role("flag")]
        values = [each for each in values if type(each) is str and not re.search(_EARNED, folded(each))]
        for value in (each for each in values if field.role != "tags" or re.search(_HANDLING, folded(each))):
            is_final = value in scope.table.final
            # A flag such as "is closed" would have to be set too, and a request could not say so naturally.
            if not (is_final and any(word in flag.split() for word in folded(value).split() for flag in flags)):
                is_waiting = field.role == "status" and re.search("hold|wait|pending", folded(value)) is not None
                yield replace(bare, value=value, leaning=-1 if is_final or is_waiting else leaning_of(value))


def progress(status: Json) -> int | None:
    return next((at for at, words in enumerate(_PROGRESS) if re.search(words, folded(status))), None)


def live_test(scope: Scope, changes: list[Change], draw: random.Random, *, widest: bool = False) -> Test | None:
    """The statuses in which the changes make sense, and in which the service was seen to allow them."""
    if scope.status is None:
        return None
    statuses = list(dict.fromkeys(flat[scope.status] for flat in scope.rows.values() if flat.get(scope.status)))
    statuses = unfinished = [each for each in statuses if each not in scope.table.final]
    for change in changes:
        write = scope.world.profile.writes[change.operation]
        statuses = [each for each in statuses if each in write.when.get(scope.status, [each])]
        target = change.value if change.path == scope.status else write.effects.get(scope.status)
        if target is not None and (goal := progress(target)) is not None:
            statuses = [each for each in statuses if (own := progress(each)) is None or own < goal]
        statuses = [each for each in statuses if each != target]
    field = scope.table.fields[scope.status]
    if statuses == unfinished and scope.table.final and len(statuses) > 2 - (field.label == "stage"):
        return Test(
            scope.status, field, "is", tuple(statuses), rather_than=tuple(sorted(scope.table.final, reverse=True))
        )
    if len(statuses) > 2 and not widest:
        statuses = draw.sample(statuses, 2)
    statuses.sort(key=lambda each: progress(each) or 0)
    return Test(scope.status, field, "is", tuple(statuses))


def takes_effect(change: Change, flat: Flat) -> bool:
    held = members(flat.get(change.path))
    return bool(held) if change.how in ("scale", "shift") else change.how == "verb" or change.value not in held


def backfires(change: Change, flats: Iterable[Flat]) -> bool:
    """Whether it would lower a record that it is meant to raise, or the reverse, which no request could intend."""
    if change.how != "set" or change.field is None or change.field.role == "status":
        return False
    rank = amount if change.field.role == "amount" else leaning_of
    held = (rank(flat.get(change.path)) for flat in flats)
    return any(each is not None and (each - (rank(change.value) or 0)) * change.leaning > 0 for each in held)


def effect_code(scope: Scope, change: Change, variable: str | None = None) -> list[str]:
    """`takes_effect` as code."""
    held = scope.get(change.path, variable) if change.path else ""
    if change.how in ("scale", "shift"):
        return [f"exists({held})"]
    return [] if change.how == "verb" else [f"not holds({held}, {constant(change.value)})"]


def value_code(scope: Scope, change: Change, value: Json) -> str:
    """The code of the argument that stands for a value. An id is looked up in a record that has it."""
    stored_at = scope.world.profile.writes[change.operation].sets[change.argument].path
    key = next((key for key, flat in scope.rows.items() if value in members(flat.get(change.path))), None)
    if stored_at == change.path or key is None:
        return constant(value)
    titles, ids = scope.get(change.path, scope.row(key)), scope.get(stored_at, scope.row(key))
    return f"paired({titles}, {ids}, {constant(value)})" if change.how == "add" else ids


def write_code(
    scope: Scope, change: Change, variable: str | None = None, *, value: str = "", caller: str = "do"
) -> str:
    """The call that makes the change. `value` is the code of the argument, if it is not the change's own."""
    write = scope.world.profile.writes[change.operation]
    arguments = other_arguments(scope, change, variable)
    if change.argument:
        arguments[change.argument] = value or _new_value(scope, change, write.sets[change.argument], variable)
    return call(caller, change.operation, arguments)


def other_arguments(scope: Scope, change: Change, variable: str | None = None) -> dict[str, str]:
    write = scope.world.profile.writes[change.operation]
    arguments = {name: scope.get(path, variable) for name, path in write.names.items()}
    arguments |= {name: constant(value) for name, value in change.given}
    arguments |= {name: f"only(unique({scope.get(write.among[name], variable)}))" for name in change.copied}
    return arguments | {name: prose(f"No further {label((name,))} is needed.") for name in change.written}


def _new_value(scope: Scope, change: Change, setting: Setting, variable: str | None) -> str:
    if change.how == "scale":
        return f"round({measure(scope, change.path, variable)} * {1 + change.value / 100:g}, 2)"
    if change.how == "shift":
        return f"day({scope.get(change.path, variable)}, {change.value})"
    code = value_code(scope, change, change.value)
    if change.how == "set":
        return code
    field: Field | None = change.field
    kept = f"union(default({scope.get(setting.path, variable)}, []), [{code}])"
    lost = f"drops the other {field.label if field else 'items'}"
    return f"[{code}]" if setting.how == "adds" else trap(lost, kept, f"[{code}]")
