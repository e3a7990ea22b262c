"""Infer the ways of calling each read. A wrong one costs only time, since a call is run before it is relied on."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from toolfarm.common.values import Json, JsonObject
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.profile.profile import Read
from toolfarm.synth.tasks.profile.records import Records, members, stored
from toolfarm.synth.tasks.profile.writes import nearness
from toolfarm.synth.tasks.recorded import Played
from toolfarm.synth.tasks.values import folded, name_words, names_an_id

_MOST_CALLS = 100
_WAYS = 8
"""Kept for one operation and table."""
_SIZES = frozenset({"limit", "max", "size", "per", "top", "count"})
_PAGING = _SIZES | {"page", "offset", "cursor", "skip"}
_SEARCHING = frozenset({"query", "q", "search", "keyword", "term", "text", "title", "name", "pattern"})
_FRAMED = re.compile(r"""[^'"]*['"]([^'"]+)['"][^'"]*|\w+:(\S+)""")
_LARGE_PAGE = 50


def describe_reads(records: Records, action: Action, calls: list[Played]) -> list[Read]:
    distinct = list({repr(call.arguments): call.arguments for call in calls}.values())
    needed = {name for name in distinct[0] if all(name in arguments for arguments in distinct)}
    distinct = distinct[:: len(distinct) // _MOST_CALLS + 1]
    matches = [dict(_matches(records, action, arguments)) for arguments in distinct]
    votes = Counter(
        (table, name, path)
        for found in matches
        for table, paths in found.items()
        for name in paths
        for path in paths[name]
    )
    most: Counter[str] = Counter()
    for (_, name, _), count in votes.items():
        most[name] = max(most[name], count)
    ways: dict[str | None, Counter[str]] = defaultdict(Counter)
    for arguments, found in zip(distinct, matches):
        for table, paths in [("", {}), *found.items()]:
            copies = {}
            for name, options in paths.items():
                path = min(options, key=lambda path: (-votes[table, name, path], nearness(name, path)))
                # Small numbers match by chance, so only the path that explains the most calls counts.
                if not str(arguments[name]).isdigit() or votes[table, name, path] >= 0.9 * most[name]:
                    copies[name] = path
            for read in _ways(action, table, arguments, copies, needed):
                ways[read.table][read.model_dump_json()] += 1
    reads = [Read.model_validate_json(text) for each in ways.values() for text, _ in each.most_common(_WAYS)]
    return [*reads, *(wider for read in reads if (wider := _widened(action, read, distinct)))]


def _inner(value: Json) -> Json:
    """The value that an argument is about: the only item of a list, or what a query quotes."""
    value = value[0] if type(value) is list and value else value
    found = _FRAMED.fullmatch(value) if type(value) is str else None
    return (found[1] or found[2]) if found else value


def _matches(records: Records, action: Action, arguments: JsonObject) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """For each table, the paths at which one of its records has the most arguments."""
    texts = {
        name: folded(inner)
        for name, value in arguments.items()
        if type(inner := _inner(value)) in (str, int) and not _PAGING.intersection(name_words(name))
        if not action.is_choice(name, value)
    }
    candidates: dict[str, dict[str, None]] = defaultdict(dict)
    for text in sorted(texts.values(), key=lambda text: len(records.holders.get(text, ()))):
        for table, key in records.holders.get(text, ()):
            kind = records.type_of(table, records.rows(table)[key])
            if records.homes[table] == action.environment and len(candidates[kind]) < 16:
                candidates[kind][key] = None
    for kind, keys in candidates.items():
        table, options = stored(kind), []
        for key in keys:
            paths: dict[str, list[str]] = defaultdict(list)
            for path, value in records.flat(table, records.rows(table)[key]).items():
                held = {folded(each) for each in members(value)[:8]}
                is_id = path in records.specs[table].key or names_an_id((path.rpartition(".")[2],))
                for name in (
                    name
                    for name, text in texts.items()
                    if text in held and (is_id or not text.isdigit() or len(text) > 3)
                ):
                    paths[name].append(path)
            options.append(dict(paths))
        best = [each for each in options if each and len(each) == max(map(len, options))]
        if best:
            yield kind, {name: list({path: 0 for each in best for path in each.get(name, ())}) for name in best[0]}


def _ways(
    action: Action, table: str, arguments: JsonObject, copies: dict[str, str], needed: set[str]
) -> Iterator[Read]:
    """The call as it was recorded, and with its needed arguments alone. A value that nothing explains is left out."""
    for names in (list(arguments), [name for name in arguments if name in needed]):
        read = Read(operation=action.name)
        for name in sorted(names):
            value, words = arguments[name], name_words(name)
            if name in copies and words[-1:] != ("field",):
                read.table, read.copies[name] = table, copies[name]
                read.lists += [name] * (type(value) is list)
                if type(value) is str and _inner(value) != value:
                    read.frames[name] = "{}".join(value.rsplit(_inner(value), 1))
            elif _PAGING.intersection(words) and type(value) is int:
                read.fixed |= {name: _LARGE_PAGE if _SIZES.intersection(words) else value} if name in needed else {}
            elif type(value) is bool or (type(value) is str and (action.defines(value) or words[-1:] == ("field",))):
                read.fixed[name] = value
            elif type(value) is str and _SEARCHING.intersection(words) and _inner(value) == value and not read.search:
                read.search = name
            elif name in needed:
                break
        else:
            yield read


def _widened(action: Action, read: Read, recorded: list[JsonObject]) -> Read | None:
    """The same read with a large page, for a list that is longer than the default one."""
    sizes = {n for each in recorded for n in each if _SIZES.intersection(name_words(n)) and type(each[n]) is int}
    if not sizes or sizes & read.fixed.keys():
        return None
    name = min(sizes)
    most = action.parameters.get(name, {}).get("maximum", _LARGE_PAGE)
    return read.model_copy(update={"fixed": read.fixed | {name: min(most, _LARGE_PAGE)}})
