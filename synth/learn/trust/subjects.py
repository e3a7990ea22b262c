"""Which records an operation's calls are about: those that its arguments name, and those that they refer to."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from toolfarm.common.values import JsonObject, key_text
from toolfarm.environments.model.facts import Situation, Subject
from toolfarm.environments.model.model import STEP, Model
from toolfarm.environments.model.operation import Operation
from toolfarm.synth.learn import priors

_DEPTH = 2


def argument_paths(args: JsonObject, prefix: str = "") -> Iterator[str]:
    """The dotted path of each argument, and of each field of an object or a list of objects in one."""
    for name, value in args.items():
        yield prefix + name
        items = value if type(value) is list else [value]
        for item in items if prefix.count(".") < _DEPTH else ():
            if type(item) is dict and all(map(str.isidentifier, item)):
                yield from argument_paths(item, f"{prefix}{name}.")


def paths_of(calls: Sequence[Situation]) -> list[str]:
    return list(dict.fromkeys(path for at in calls for path in argument_paths(at.args)))


def is_chance(key: str) -> bool:
    """Whether two tables may well both have this key by coincidence."""
    return len(key.lstrip("0")) < 5 and (key.isdecimal() or len(key) < 3)


def readers_of(operations: Mapping[str, Operation]) -> dict[str, list[str]]:
    """For each table, the operations whose rules read it."""
    readers: dict[str, list[str]] = defaultdict(list)
    for name, operation in operations.items():
        for table in operation.consults:
            readers[table].append(name)
    return readers


def keyed_tables(model: Model) -> dict[str, list[str]]:
    """For each service, its tables that have a key of one field."""
    used: dict[str, set[str]] = defaultdict(set)
    for operation in model.operations.values():
        used[operation.service] |= operation.tables
    keyed = [name for name, spec in model.tables.items() if len(spec.key) == 1]
    return {service: [name for name in keyed if name in own] for service, own in used.items()}


def named(model: Model, tables: Sequence[str], calls: Sequence[Situation]) -> list[Subject]:
    """An argument names a table's records if the rule looks them up by it, or if its values keep being their keys.

    Small numbers are keys of many tables, so for them that is not enough: the names must agree too.
    """
    subjects: list[Subject] = []
    for path in paths_of(calls):
        given = [(at, key_text(value)) for at in calls for value in at.given(path)]
        keys, last = {key for _, key in given}, path.rpartition(".")[2]
        asked = Counter(table for at, key in given for table, own in at.reads.asked.items() if key in own)
        is_long = len(keys) > 1 and not any(map(is_chance, keys))
        for table in tables if given else ():
            spec = model.tables[table]
            if asked[table] >= 0.6 * len(given):
                share = 0.6
            elif priors.related(last, table) or (spec.key[0] != "id" and priors.related(last, spec.key[0])):
                share = 0.9
            elif is_long and priors.key_likeness(last, table) > 0:
                share = 1
            else:
                continue
            held = sum(key in spec.unseen or at.state.get(table, key) is not None for at, key in given)
            if held >= share * len(given) and spec.key != (STEP,):
                subjects.append(("named", table, path))
    return subjects


def found(model: Model, operation: Operation, calls: Sequence[Situation], known: Sequence[Subject]) -> list[Subject]:
    """The tables in which the rule picks out records by other means than one argument."""
    subjects: list[Subject] = []
    for table in sorted(operation.reads | operation.writes):
        spec = model.tables[table]
        if spec.key and spec.key != (STEP,) and not any(one[1] == table for one in known):
            candidates = [("found", table), ("shown", table)]
            subjects += [one for one in candidates if sum(bool(at.rows(one)) for at in calls) > len(calls) / 2][:1]
    return subjects


def shown(tables: Sequence[str], calls: Sequence[Situation], known: Sequence[Subject]) -> list[Subject]:
    """The record whose key is a lookup's whole answer, even if the rule takes that key from elsewhere."""
    keys = [at.value for at in calls if type(at.value) is str and not is_chance(at.value)]
    if len(keys) < len(calls):
        return []
    homes = Counter(table for table in tables for key in keys if calls[0].state.get(table, key) is not None)
    return [("shown", table) for table in homes if homes[table] > len(keys) / 2 and all(s[1] != table for s in known)]


def referred(model: Model, calls: Sequence[Situation], known: Sequence[Subject]) -> list[Subject]:
    """The single records that the subjects' own fields refer to, such as an order's customer."""
    candidates = [
        ("via", target, path, subject)
        for subject in known
        for path, target in model.tables[subject[1]].references.items()
        if target in model.tables and "." not in path and len(model.tables[target].key) == 1
        if not any(type(row.get(path)) in (list, dict) for at in calls for row in at.rows(subject))
    ]
    return [one for one in candidates if not any(_is_same(one, other, calls) for other in known)]


def _is_same(one: Subject, other: Subject, calls: Sequence[Situation]) -> bool:
    return one[1] == other[1] and all(at.records(one).keys() == at.records(other).keys() for at in calls)


def words_for(subject: Subject) -> str:
    kind, table = subject[:2]
    if kind == "named":
        return f"the record of {table} that {subject[2]} names"
    if kind == "via":
        return f"the record of {table} that {subject[3][1]}.{subject[2]} refers to"
    return f"the record of {table} that it {'finds' if kind == 'found' else 'answers with'}"
