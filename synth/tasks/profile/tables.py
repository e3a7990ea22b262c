"""Infer what a table's records are called, and which of their fields is a title, a person, a date or a status."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from itertools import islice

from toolfarm.common.times import read_time
from toolfarm.common.values import Json
from toolfarm.common.words import singular
from toolfarm.synth.tasks.catalog import Catalog
from toolfarm.synth.tasks.profile.profile import Field, Role, Table, Write
from toolfarm.synth.tasks.profile.records import Records, members, stored
from toolfarm.synth.tasks.values import folded, is_code, is_prose, name_words, names_an_id
from toolfarm.synth.tasks.words import PEOPLE, label

_SAMPLE = 300
_TITLES = ("title", "subject", "summary", "real name", "display name", "name", "full name", "filename", "file name")
_LOGINS = ("login", "username", "user")
_STATUSES = ("status", "state", "stage", "stage name")
_PERSONS = PEOPLE | {"owner", "assignee", "assigned", "requester", "author", "reporter", "organizer", "attendee"}
_PERSONS |= {"manager", "creator", "by", "reviewer", "participant", "agent", "sender", "username"}
_FINAL = re.compile(
    "closed|solved|done|complete|finished|cancel|won|lost|archived|deleted|converted|rejected|merged|refunded|expired"
)
_UNSPOKEN = frozenset({"url", "uri", "link", "href", "color", "colour", "avatar", "hash", "sha", "etag", "token"})
_UNSPOKEN |= {
    "updated",
    "modified",
    "password",
    "zip",
    "phone",
    "timezone",
    "zone",
    "version",
    "index",
    "position",
    "country",
    "size",
    "first",
    "last",
}
_VAGUE = frozenset({"result", "record", "data", "entry", "value", "field", "candidate", "call", "detail", "list", ""})
_NUMBER = re.compile(r"\$?\d[\d,]*(\.\d+)?")


def is_amount(value: Json) -> bool:
    return type(value) in (int, float) or (type(value) is str and bool(_NUMBER.fullmatch(value)))


def is_status(path: str) -> bool:
    return " ".join(name_words(path.rpartition(".")[2])) in _STATUSES and "address" not in path.casefold()


def describe_tables(catalog: Catalog, records: Records, writes: dict[str, Write]) -> dict[str, Table]:
    kept = [name for name, spec in records.specs.items() if not spec.incidental and spec.key]
    names = [records.type_of(table, row) for table in kept for row in records.rows(table).values()]
    names = list(dict.fromkeys([*names, *(table for table in kept if table not in records.splits)]))
    columns = {name: _columns(records, name) for name in names}
    tables = {name: _named(catalog, records, name, writes) for name in names}
    for name, table in tables.items():
        table.title = _title(columns[name], table.noun, len(records.of_type(name)))
    for name, table in tables.items():
        for path, values in columns[name].items():
            if (field := _field(records, tables, name, path, values, columns[name])) is not None:
                table.fields[path] = field
        for path in [path for path in table.fields if path.startswith("_")]:
            if any(columns[name][path] == columns[name][other] for other in table.fields if other[0] != "_"):
                del table.fields[path]  # A hidden copy of a field that is shown.
        if table.noun == "row" and table.title and (heading := table.fields[table.title[0]].label) != "name":
            # A sheet's rows are what its first column says that they are.
            table.noun, table.fields[table.title[0]] = heading, Field(role="title", label="name")
        taken = Counter(field.label for field in table.fields.values())
        for path in sorted(table.fields, key=lambda path: -path.count(".")):
            if taken[word := table.fields[path].label] > 1:  # Two fields with one name: the nearer one has it.
                taken[word] -= 1
                del table.fields[path]
        statuses = [each for path in table.with_role("status") for each in columns[name][path]]
        for write in (write for write in writes.values() if write.table == name):
            statuses += write.effects.values()
            for argument in (argument for argument, setting in write.sets.items() if is_status(setting.path)):
                statuses += write.examples.get(argument, ())
        words = {each for each in statuses if isinstance(each, str) and not re.match("(?i)un|not|open", each)}
        table.final = sorted(word for word in words if _FINAL.search(word.casefold()))
    return tables


def _columns(records: Records, table: str) -> dict[str, list[Json]]:
    """Each path's values that are not empty."""
    columns: dict[str, list[Json]] = defaultdict(list)
    for row in islice(records.of_type(table).values(), _SAMPLE):
        for path, value in records.flat(stored(table), row).items():
            if members(value):
                columns[path].append(value)
    return dict(columns)


def _named(catalog: Catalog, records: Records, table: str, writes: dict[str, Write]) -> Table:
    """Tables are named by the learner, so the operations that make and change their records have a say too."""
    own = [singular(word) for word in name_words(stored(table)) if not word.isdigit()] or [""]
    kind = table.partition(":")[2]
    votes = Counter({" ".join(name_words(kind)): 90} if kind.isalpha() else {own[-1]: 15})
    for name, write in writes.items():
        changes_it = write.deletes or write.effects or any(each.how == "replaces" for each in write.sets.values())
        if write.creates == table or (write.table == table and changes_it):
            votes[catalog.actions[name].noun.rpartition(" ")[2]] += 10
        for words in (name_words(argument) for argument in write.names if write.table == table):
            if len(words) == 2 and words[1] == "id":
                votes[words[0]] += 6
    for words in map(name_words, records.specs[stored(table)].key):
        if len(words) == 2 and words[1] == "id":
            votes[words[0]] += 10
    noun = next((word for word, _ in votes.most_common() if word not in _VAGUE), "record")
    readers = [action for action in catalog.actions.values() if stored(table) in action.operation.reads]
    several = len({action.service for action in catalog.actions.values()}) > 1
    service = (readers[0].brand if several else "") or catalog.service_name(readers[0], noun) if readers else ""
    return Table(noun=noun, service="" if noun in service.casefold() else service)


def _title(columns: dict[str, list[Json]], noun: str, count: int) -> list[str]:
    texts = {
        path: values
        for path, values in columns.items()
        if all(type(value) is str and len(value) <= 120 and "\n" not in value for value in values)
    }
    named = {" ".join(name_words(path)): path for path in texts}
    titles = (*_TITLES[3:], *_LOGINS) if noun in PEOPLE else _TITLES  # A person's title is a job's.
    for name in (f"{noun} name", *titles, *(name for name in named if name.startswith("cells "))):
        values = texts.get(named.get(name, ""), [])
        if len(set(values)) > 0.6 * len(values) and len(values) >= 0.7 * min(count, _SAMPLE):
            return [named[name]]
    for prefix in ("", "name "):
        if f"{prefix}first name" in named and f"{prefix}last name" in named:
            return [named[f"{prefix}first name"], named[f"{prefix}last name"]]
    return []


def _field(
    records: Records,
    tables: dict[str, Table],
    table: str,
    path: str,
    values: list[Json],
    columns: dict[str, list[Json]],
) -> Field | None:
    parts, references = path.split("."), records.specs[stored(table)].references
    is_list = any(type(value) is list for value in values)
    scalars = [each for value in values for each in members(value)]
    if path in tables[table].title:
        return Field(role="title", label=label(tuple(parts)))
    through = next((name for name in references if path.startswith(f"{name}.")), None)
    holder = through or ".".join(parts[:-1])
    if through or (holder and any(name_words(name) == ("id",) for name in _siblings(columns, holder))):
        # Of another record, whether it is referred to or embedded, only the name is spoken of.
        other = _referred(records, tables, table, through, columns) if through else None
        inner = {name: columns[f"{holder}.{name}"] for name in _siblings(columns, holder)}
        title = other.title if other else [next((n for t in (*_TITLES, *_LOGINS) for n in inner if folded(n) == t), "")]
        if [path.removeprefix(f"{holder}.")] != title or (is_list and "." in (through or holder)):
            return None
        words = label(tuple(holder.split("."))).removesuffix(" ids").removesuffix(" id")
        is_person = singular(words.rpartition(" ")[2]) in _PERSONS or bool(other and other.noun in PEOPLE)
        return Field(role="person" if is_person else "tags" if is_list else "category", label=words)
    if path in references and any(name.startswith(f"{path}.") for name in columns):
        other = _referred(records, tables, table, path, columns)
        if other is None or (other.title and other.title != list(records.specs[references[path]].key)):
            return None
    role = _role(path, scalars, is_list=is_list, is_key=(path,) == records.specs[stored(table)].key)
    if is_list and all(map(is_amount, scalars)) and parts[-1] in ("price", "cost") and f"{holder}.name" in columns:
        return Field(role="amount", label=f"total {parts[-1]}")
    if path == records.splits.get(stored(table)):
        return None
    if is_list and parts[-1] == "name" and len(parts) == 2:
        return Field(role="tags", label=label((holder,)))
    words = label(tuple(parts)).removesuffix(" name").removesuffix(" email" * is_list)
    if role is None or (role == "date" and words.startswith("end") and any("start" in name for name in columns)):
        return None
    if words.startswith("address ") and words != "address city":
        return None
    return Field(role=role, label="creation date" if role == "date" and words.startswith("creat") else words)


def _referred(
    records: Records, tables: dict[str, Table], table: str, path: str, columns: dict[str, list[Json]]
) -> Table | None:
    target = records.specs[stored(table)].references[path]
    rows = (records.get(target, key) for value in columns.get(path, ()) for key in members(value))
    return next((tables.get(records.type_of(target, row)) for row in rows if row is not None), None)


def _siblings(columns: dict[str, list[Json]], holder: str) -> list[str]:
    names = (path.removeprefix(f"{holder}.") for path in columns if path.startswith(f"{holder}."))
    return [name for name in names if "." not in name]


def _role(path: str, values: list[Json], *, is_list: bool, is_key: bool) -> Role | None:
    words = name_words(path.rpartition(".")[2])
    if is_key or not words or words[-1].isdigit() or _UNSPOKEN.intersection(words) or path.count(".") > 1:
        return None
    if all(type(value) is bool for value in values):
        return None if is_list else "flag"
    if names_an_id((path.rpartition(".")[2],)):
        return None
    if all(type(value) is str and re.match(r"\d{4}-\d\d-\d\d", value) and read_time(value) for value in values):
        return None if is_list else "date"
    if all(map(is_amount, values)):
        return None if is_list or {"date", "time", "at", "timestamp"}.intersection(words) else "amount"
    if not all(type(value) is str and value[0] not in "[{" for value in values):
        return None
    if is_status(path) and not is_list:
        return "status"
    if singular(words[-1]) in _PERSONS or words[0] == "assigned":
        return "person"
    if all("@" in value[1:] and " " not in value for value in values):
        return "email"
    if 2 * sum(map(is_prose, values)) > len(values):
        return "text"
    if 2 * sum(map(is_code, values)) > len(values) or len(set(values)) > 0.75 * len(values):
        return None
    return "tags" if is_list else "category"
