"""The edge of the evidence: what was true of all the recorded calls that an operation's rule gets right.

Agents seldom provoke a refusal, so a rule without a guard proves nothing about the calls that were never made. Each
function here proposes facts of one kind. A fact becomes a condition with the values that it was seen to have.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations

from toolfarm.common.values import ABSENT, Json, JsonObject, dig, key_text
from toolfarm.common.words import scalars_at, words
from toolfarm.environments.model.facts import MISSING, NO, OTHER_CASE, YES, Fact, Situation, Subject, spelled
from toolfarm.environments.model.limits import Condition
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import arguments_used
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.trust import listings
from toolfarm.synth.learn.trust.phrases import sentence
from toolfarm.synth.learn.trust.subjects import is_chance, paths_of

_STATUS = frozenset(words("status state stage phase"))
_MAX_VALUES = 8
"""A field with more values than this holds data, not a kind of state."""
_COINCIDENCE = 0.002
"""A field's values are a condition if the records of the calls would so seldom all have them by chance."""
_SAMPLE = 12
_UNUSUAL = frozenset({"repeats", "overdraws", "idles", "strays", "invents", "extra"})
"""Facts that are a condition only if they were never true."""


@dataclass
class Evidence:
    """The recorded calls of one operation."""

    model: Model
    operation: Operation
    schema: JsonObject
    """Of each argument."""
    is_write: bool
    successes: Sequence[Situation]
    """The calls that the service did not refuse, and that the rule gets right if it gets any."""
    refusals: Mapping[str, Sequence[Situation]]
    """Those that it refused, by the ending that the rule reached."""
    subjects: Sequence[Subject]
    written: dict[str, dict[str, set[str]]]
    """For each table, the values that any recorded write gave to each field of an existing record."""
    sessions: Sequence[str]
    """The tables that the service's logins fill."""

    @cached_property
    def paths(self) -> list[str]:
        return paths_of(self.successes)


def conditions_of(evidence: Evidence) -> tuple[list[Condition], list[Condition]]:
    """Those for its successes, and those for its refusals."""
    successes, calls = evidence.successes, [*evidence.successes, *chain(*evidence.refusals.values())]
    refusing = _conditions(_presence(evidence, calls), calls, presence_only=True) if calls else []
    if not successes:
        return [], refusing
    existence = [("exists", subject) for subject in evidence.subjects if subject[0] == "named"]
    # A guard on a record's field also holds for a record that is not there, though the service would say so.
    for ending, refused in evidence.refusals.items():
        refusing += [one._replace(ending=ending) for one in _conditions(existence, refused) if one.seen == (YES,)]
    agreements = list(_agreements(evidence))
    states = list(_states(evidence))
    facts = [
        *(("follows", table) for table in evidence.sessions),
        *existence,
        *states,
        *agreements,
        *_presence(evidence, successes),
        *_choices(evidence, {fact[1] for fact in agreements}),
        *_relations(evidence),
        *_harms(evidence),
    ]
    listing = [] if evidence.is_write else listings.conditions(evidence.model, evidence.operation, successes)
    return _conditions(facts, successes) + [condition(*one) for one in listing], refusing + _conditions(states, calls)


def _conditions(facts: Iterable[Fact], calls: Sequence[Situation], *, presence_only: bool = False) -> list[Condition]:
    conditions = []
    for fact in dict.fromkeys(facts):
        seen = {value for at in calls if (value := at.test(fact)) is not None}
        if fact[0] == "agrees":
            seen |= {YES} if OTHER_CASE in seen else set()
        seen |= {NO} if fact[0] == "strays" else set()
        if presence_only and fact[0] == "kind" and seen != {"left out"}:
            continue
        is_open = {YES, NO} <= seen or (fact[0] == "words" and len(seen) > 1)
        is_open = is_open or (fact[0] in _UNUSUAL and YES in seen)
        is_open = is_open or (fact[0] in ("follows", "echoes") and NO in seen)
        if not is_open and (seen or fact[0] == "value"):
            conditions.append(condition(fact, seen))
    return conditions


def condition(fact: Fact, seen: Iterable[str]) -> Condition:
    values = tuple(sorted(seen))
    return Condition(fact, values, sentence(fact, values))


def _presence(evidence: Evidence, calls: Sequence[Situation]) -> Iterator[Fact]:
    """Which arguments were given, and what kind of value each had."""
    paths = paths_of(calls)
    for path in dict.fromkeys([*evidence.schema, *paths]):
        values = [value for at in calls if (value := dig(at.args, path)) is not ABSENT]
        yield "kind", path
        if values and all(type(value) is dict and all(map(str.isidentifier, value)) for value in values):
            names = Counter(name for value in values for name in value)
            # Names that keep being new are data.
            if len(values) < 3 or sum(count == 1 for count in names.values()) <= len(values) / 3:
                yield "extra", path, tuple(sorted(names))
    if evidence.operation.selector or not evidence.schema:
        yield "extra", "", tuple(path for path in paths if "." not in path)


def _choices(evidence: Evidence, explained: set[str]) -> Iterator[Fact]:
    """Arguments that pick among a few behaviours, and those that a lookup's rule ignores."""
    operation, calls = evidence.operation, evidence.successes
    keys = {subject[2] for subject in evidence.subjects if subject[0] == "named"}
    used = arguments_used(operation.rule)
    for path in evidence.paths:
        values = [value for at in calls if (value := dig(at.args, path)) not in (ABSENT, None)]
        if any(type(value) is list for value in values):
            yield from [("repeats", path)] * evidence.is_write
        if path in keys or not values or any(type(value) in (dict, list, bool) for value in values):
            continue
        counts = Counter(map(key_text, values))
        is_few = len(counts) <= max(2, min(_MAX_VALUES, len(values) / 3))
        is_listed = "enum" in evidence.schema.get(path, {}) or (is_few and bool(_STATUS & set(words(path)[-1:])))
        is_default = all(value == operation.defaults.get(path, ABSENT) for value in values)
        is_ignored = bool(used) and not evidence.is_write and path.partition(".")[0] not in used | explained
        is_choice = (is_listed and len(counts) <= 2 * _MAX_VALUES) or (is_default and path not in used)
        if is_choice or (is_ignored and not _is_irrelevant(path, used, calls)):
            yield "value", path
        elif not evidence.is_write and path in used and type(values[0]) is str and not priors.is_id(path):
            yield "words", path


def _is_irrelevant(path: str, used: set[str], calls: Sequence[Situation]) -> bool:
    """Whether calls that differ in this argument, and in none that the rule uses, have had the same answer."""
    values: dict[str, set[str]] = defaultdict(set)
    for at in calls:
        values[key_text([[at.args.get(name) for name in sorted(used)], at.value])].add(spelled(dig(at.args, path)))
    return sum(len(found) - 1 for found in values.values()) >= 2


def _relations(evidence: Evidence) -> Iterator[Fact]:
    """Two lists of one length, two dates in one order, two records that are never the same."""
    calls = evidence.successes
    for first, second in combinations(evidence.paths[:20], 2) if evidence.is_write else ():
        seen = Counter(at.test(("compares", first, second)) for at in calls)
        del seen[None]
        tables = [{s[1] for s in evidence.subjects if s[0] == "named" and s[2] == path} for path in (first, second)]
        are_peers = (priors.related(first, second) and priors.is_id(first)) or bool(tables[0] & tables[1])
        if seen.total() >= 2 and "." not in first + second:
            is_ordered = seen.keys() <= {"before", "the same as"} and "before" in seen
            lengths = {len(items) for at in calls if type(items := at.args.get(first)) is list}
            are_paired = seen.keys() == {"as long as"} and (are_peers or len(lengths) > 1)
            if is_ordered or are_paired or (are_peers and seen.keys() == {"other than"}):
                yield "compares", first, second


def _states(evidence: Evidence) -> Iterator[Fact]:
    """For a write, the fields of its records that look like a kind of state."""
    for subject in evidence.subjects if evidence.is_write else ():
        table = subject[1]
        records = {key: row for at in evidence.successes for key, row in at.records(subject).items() if row}
        population = list(evidence.successes[0].state.base.rows(table).values())[:2000]
        for name in dict.fromkeys(name for row in records.values() for name in row if not name.startswith("_")):
            lengths = {len(items) if type(items := row.get(name)) is list else None for row in records.values()}
            if len(lengths) == 1 and None not in lengths and len(records) > 2 and subject[0] != "via":
                yield from [("size", subject, name)] * (name in evidence.written.get(table, {}))
            if any(type(row.get(name)) in (dict, list, float) for row in records.values()):
                continue
            counts = Counter(spelled(row.get(name, ABSENT)) for row in population)
            written = evidence.written.get(table, {}).get(name, set())
            seen = {at.test(("field", subject, name)) for at in evidence.successes}
            if len(counts.keys() | written) > _MAX_VALUES or name in evidence.model.tables[table].marks:
                continue
            is_direct = subject[0] != "via"
            is_status = bool(_STATUS & set(words(name)[-1:])) and is_direct
            is_switch = is_direct and bool(written & {"true", "false"})
            share = sum(counts[value] for value in seen if value) / len(population) if population else 1
            is_kind = 2 * len(counts) <= len(population)
            if is_status or is_switch or (is_kind and 0 < share < 1 and share ** len(records) < _COINCIDENCE):
                yield "field", subject, name


def _agreements(evidence: Evidence) -> Iterator[Fact]:
    """Where an argument's value stood in a record of the call, or where a write put it and it did not stand before."""
    calls = evidence.successes
    for subject in evidence.subjects:
        with_rows = [at for at in calls if at.rows(subject)]
        sample = with_rows[:: max(1, len(with_rows) // _SAMPLE)]
        held = [(at, _places(at.rows(subject)), _places(_written(at, subject))) for at in sample]
        for argument in evidence.paths:
            # A record agrees with its own key, and with those that it refers to.
            source = subject[3] if subject[0] == "via" else subject
            if source[0] == "named" and source[2] == argument:
                continue
            given = [(key_text(one).casefold(), old, new) for at, old, new in held for one in at.given(argument)[:1]]
            yield from _agreed(evidence, subject, argument, given)


def _agreed(
    evidence: Evidence,
    subject: Subject,
    argument: str,
    given: list[tuple[str, dict[str, set[str]], dict[str, set[str]]]],
) -> Iterator[Fact]:
    if not given or any(type(dig(at.args, argument)) is dict for at in evidence.successes):
        return
    texts = {text for text, _, _ in given}
    spec = evidence.model.tables[subject[1]]
    before = set.intersection(*(places.get(text, set()) for text, places, _ in given))
    after = set.intersection(*(places.get(text, set()) for text, _, places in given))
    if not evidence.is_write and argument.partition(".")[0] in arguments_used(evidence.operation.rule):
        return
    is_stored = evidence.is_write and len(texts) == 1 and not priors.is_id(argument)
    for path in _likeliest(before - set(spec.key), argument) if not is_stored else ():
        is_telling = priors.related(path, argument) or (len(texts) > 2 and not all(map(is_chance, texts)))
        fact: Fact = ("agrees", argument, subject, path)
        if is_telling and all(at.test(fact) != NO for at in evidence.successes):
            yield fact
            return
    if not evidence.is_write:
        return
    sometimes = set[str]().union(*(places.get(text, ()) for text, places, _ in given))
    for path in _likeliest(sometimes, argument)[:1] if priors.is_id(argument) else ():
        yield from _but_for_one_kind(evidence, ("agrees", argument, subject, path))
    filled = {path for _, places, _ in given for paths in places.values() for path in paths}
    for path in sorted((after - before) & filled, key=lambda path: (len(path), path))[:1]:
        # Setting a text to what it already is seldom matters. Adding a member twice, or repeating a move, does.
        if "*" in path or priors.is_id(argument) or (path == argument and _STATUS & set(words(path))):
            fact = ("agrees", argument, subject, path)
            yield from [fact] * all(at.test(fact) in (NO, None, MISSING) for at in evidence.successes)


def _likeliest(paths: Iterable[str], argument: str) -> list[str]:
    return sorted(paths, key=lambda path: (-len({*words(path)} & {*words(argument)}), len(path), path))


def _but_for_one_kind(evidence: Evidence, fact: Fact) -> Iterator[Fact]:
    """An agreement that fails only for ids of one kind, which their prefix tells."""
    prefixes: dict[str | None, list[str]] = defaultdict(list)
    for at in evidence.successes:
        prefixes[at.test(fact)] += [re.split(r"\d", str(value))[0] for value in at.given(fact[1])]
    exempt = set(prefixes[NO])
    if (
        len(exempt) == 1
        and "" not in exempt
        and len(prefixes[NO]) > 1 < sum(one not in exempt for one in prefixes[YES])
    ):
        yield *fact, *exempt


def _written(at: Situation, subject: Subject) -> list[Json]:
    return [one.after for one in at.changes if one.table == subject[1] and one.key in at.records(subject)]


def _places(rows: Iterable[Json]) -> dict[str, set[str]]:
    """For each value, folded, the paths at which the records hold it."""
    places: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for path, value in scalars_at(row):
            if type(value) in (str, int, float):
                places[key_text(value).casefold()].add(path)
    return places


def _harms(evidence: Evidence) -> Iterator[Fact]:
    calls, operation = evidence.successes, evidence.operation
    named = [subject for subject in evidence.subjects if subject[0] == "named"]
    for argument in evidence.paths:
        is_key = priors.is_id(argument) or any(subject[2] == argument for subject in named)
        first = next((at for at in calls if len(at.given(argument)) == 1), None)
        if is_key and first is not None and type(first.value) is dict:
            keys = {name for table in operation.reads for name in evidence.model.tables[table].key}
            paths = _places([first.value]).get(key_text(first.given(argument)[0]).casefold(), set())
            for path in sorted(path for path in paths if "*" not in path and path.count(".") < 2):
                last = path.rpartition(".")[2]
                if last == argument or (last in keys and len({key_text(at.given(argument)) for at in calls}) > 2):
                    yield "echoes", argument, path
    if not evidence.is_write:
        return
    if any(one.before and one.after for at in calls for one in at.changes):
        yield from [("overdraws",), ("idles",)]
    yield from (("strays", subject) for subject in named if subject[1] in operation.writes)
    for table in sorted(operation.writes):
        rows = list(calls[0].state.base.rows(table).values())[:200]
        is_updated = any(one.table == table and one.before is not None for at in calls for one in at.changes)
        if len(rows) > 1 and is_updated:
            usual = [name for name in rows[0] if not name.startswith("_") and all(name in row for row in rows)]
            yield "invents", table, tuple(usual)
