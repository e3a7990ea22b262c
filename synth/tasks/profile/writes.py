"""Infer what each write does from what its recorded calls did: which record, and which argument sets which field."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, TypeAlias

from toolfarm.common.values import Json
from toolfarm.environments.store.state import Change, Row
from toolfarm.synth.tasks.profile.profile import Setting, Write
from toolfarm.synth.tasks.profile.records import Flat, Records, members, stored
from toolfarm.synth.tasks.profile.tables import is_status
from toolfarm.synth.tasks.recorded import Played
from toolfarm.synth.tasks.values import folded, is_prose, name_words, names_an_id

How: TypeAlias = Literal["replaces", "adds", "removes", "creates"]

_MOST_CALLS = 120
_EXAMPLES = 12


def argument_values(arguments: Json, path: str = "") -> Flat:
    """A call's values by name. Of a list of objects, only the first item counts."""
    if type(arguments) is dict and (arguments or not path):
        parts = (argument_values(part, f"{path}.{name}" if path else name) for name, part in arguments.items())
        return {name: value for part in parts for name, value in part.items()}
    if type(arguments) is list and arguments and type(arguments[0]) in (dict, list):
        return argument_values(arguments[0], f"{path}[]")
    return {path: arguments}


def alike(first: Json, second: Json) -> bool:
    return bool(members(first)) and sorted(map(folded, members(first))) == sorted(map(folded, members(second)))


def nearness(argument: str, path: str) -> tuple[bool, int, int]:
    """Orders the paths that explain an argument equally well: one of the same name, then the shortest."""
    return not {*name_words(argument)} & {*name_words(path)}, path.count("."), len(path)


def describe_write(records: Records, calls: list[Played]) -> Write:
    calls, everything = calls[:_MOST_CALLS], calls
    given = [argument_values(call.arguments) for call in calls]
    targets = [dict(_targets(records, call, values)) for call, values in zip(calls, given)]
    changed = Counter(t for call, found in zip(calls, targets) for t in found if _change(call, found[t]))
    counts = changed if 2 * changed.total() >= sum(map(bool, targets)) else Counter(t for f in targets for t in f)
    table = next((table for table, count in counts.most_common(1) if 5 * count >= len(calls)), None)
    created = ([c for c in call.answer.changes if c.before is None] for call in calls)
    made = Counter(records.type_of(c.table, c.after or {}) for changes in created for c in changes)
    write = Write(table=table, creates=next((name for name, _ in made.most_common(1)), None))
    votes: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    effects, tried = Counter[tuple[str, Json]](), Counter[str]()
    for call, values, found in zip(calls, given, targets):
        row = found.get(table or "")
        change = _change(call, row) if row else None
        before = records.flat(stored(table), row) if table and row else {}
        after = records.flat(change.table, change.after) if change and change.after else before
        new = [records.flat(c.table, c.after) for c in call.answer.changes if c.after and c.before is None]
        write.deletes |= change is not None and change.after is None
        tried.update([*values, ""] if row else [])
        for name, value in values.items():
            votes[name].update(_explanations(value, before, after, new))
        effects.update((p, v) for p, v in after.items() if is_status(p) and type(v) is str and v != before.get(p))
    for name, options in votes.items():
        recorded = [each[name] for each in given if name in each]
        _assign(write, name, options, tried[name], recorded)
        if name in write.names and tried[name] < 0.8 * tried[""]:
            del write.names[name]
        if name not in write.names:
            seen = Counter(map(repr, recorded))
            write.examples[name] = sorted({repr(v): v for v in recorded}.values(), key=lambda v: -seen[repr(v)])
            write.examples[name] = write.examples[name][:_EXAMPLES]
            write.required += [name] * (len(recorded) == len(calls))
    set_paths = {setting.path for setting in write.sets.values()}
    write.effects = {p: v for (p, v), n in effects.items() if n >= 0.9 * tried[""] and p not in set_paths}
    write.when = _statuses(stored(table), everything) if table and table in changed else {}
    write.table = table if write.names else None
    for name, path in list(write.names.items()):
        # One of a group of fields that the others change, such as an address's country, is set like them.
        if "." in path and any(each.rpartition(".")[0] == path.rpartition(".")[0] for each in set_paths):
            write.sets[name] = Setting(how="replaces", path=write.names.pop(name))
            write.required.append(name)
    return write


def _change(call: Played, row: Row) -> Change | None:
    return next((change for change in call.answer.changes if change.before is row), None)


def _targets(records: Records, call: Played, values: Flat) -> Iterator[tuple[str, Row]]:
    """The records that the arguments single out, of which the last in each table is the likeliest."""
    texts = [folded(each) for value in values.values() for each in members(value)[:1] if type(each) is not bool]
    for text in [*texts, *(text[1:] for text in texts if text.startswith("#"))]:
        holders = records.holders.get(text, [])
        counts = Counter(table for table, _ in holders)
        for table, key in holders:
            is_only = counts[table] == 1 and not text.isdigit() and not is_prose(text)
            if (is_only or folded(key) == text) and (row := records.get(table, key)) is not None:
                home = records.homes[table] == call.action.environment
                if (home and (folded(key) == text or "@" in text or text in _names(row))) or "@" in text:
                    yield records.type_of(table, row), row
    for change in call.answer.changes:
        if change.before is not None:
            own = records.flat(change.table, change.before)
            keys = records.specs[change.table].key
            ids = [v for path, v in own.items() if path in keys or ("." not in path and names_an_id((path,)))]
            if any(folded(value) in texts for value in ids):
                yield records.type_of(change.table, change.before), change.before


def _names(row: Row) -> list[str]:
    return [folded(value) for name, value in row.items() if {"name", "title", "id"} & {*name_words(name)}]


def _explanations(value: Json, before: Flat, after: Flat, new: list[Flat]) -> Iterator[tuple[str, str]]:
    ours = {folded(each) for each in members(value)}
    for path in {**before, **after} if ours else ():
        old, now = ({folded(each) for each in members(flat.get(path))} for flat in (before, after))
        is_list = type(before.get(path)) is list or type(after.get(path)) is list
        if is_list and ours <= old:
            yield "among", path
        if old == now:
            if ours == old and not is_list:
                yield "names", path
            continue
        if ours == now:
            yield "replaces", path
        if is_list and now == old | ours:
            yield "adds", path
        if is_list and now == old - ours:
            yield "removes", path
    for flat in new:
        yield from (("creates", path) for path, held in flat.items() if alike(value, held))


def _assign(write: Write, name: str, options: Counter[tuple[str, str]], tried: int, values: list[Json]) -> None:
    def best(*kinds: str, share: float) -> tuple[str, str] | None:
        fitting = [each for each, count in options.items() if each[0] in kinds and count >= share * max(tried, 1)]
        return min(fitting, key=lambda each: (-options[each], nearness(name, each[1])), default=None)

    is_list = any(type(value) is list for value in values)
    is_text = 2 * sum(is_prose(each) for value in values for each in members(value)[:1]) > len(values)
    changing, naming = best("replaces", "adds", "removes", share=0.3), best("names", share=0.4)
    if naming and type(values[0]) is not bool and (changing is None or options[naming] >= 0.9 * tried):
        write.names[name] = naming[1]
        if created := best("creates", share=0.8):
            write.sets[name] = Setting(how="creates", path=created[1])
        return
    if setting := changing or best("creates", share=0.3):
        how: How = setting[0]  # type: ignore[assignment]  # `best` was asked for these kinds alone.
        write.sets[name] = Setting(how=how, path=setting[1], is_list=is_list, is_text=is_text)
    lists = [path for (kind, path), count in options.items() if kind == "among" and count >= 0.4 * tried]
    if lists and names_an_id((name,)) and not (setting and setting[0] == "removes"):
        path = min(lists, key=lambda path: (path.count("."), nearness(name, path)))
        (write.swaps if is_list and path.count(".") > 1 else write.among)[name] = path


def _statuses(table: str, calls: list[Played]) -> dict[str, list[Json]]:
    seen: dict[str, dict[Json, None]] = defaultdict(dict)
    for change in (change for call in calls for change in call.answer.changes if change.table == table):
        for path, value in (change.before or {}).items():
            if is_status(path) and type(value) is str:
                seen[path][value] = None
    return {path: list(values) for path, values in seen.items()}
