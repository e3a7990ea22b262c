"""Finding the reads that open the records which results refer to.

An argument takes its values from a field of some kind of record, if the recorded calls took theirs from there, or if
the names say so. A record also has the arguments of the call that showed it, such as its parent's key.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolfarm.common.values import KEY_SEPARATOR, Json, JsonObject, key_text
from toolfarm.common.words import words
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.rules.syntax import arguments_used, walk
from toolfarm.synth.explore.origins import as_type
from toolfarm.synth.explore.pages import is_paging
from toolfarm.synth.explore.seen_records import Record, records_in
from toolfarm.synth.explore.service import Tool
from toolfarm.synth.learn import priors
from toolfarm.synth.slots import Slot

_COVERED = 0.5
"""The share of an argument's recorded values that a field must hold, or of a field's that were sent."""
_CHANCE = 1000
"""Numbers below this are found in many fields by chance, so an id must hold all that were sent, and not many more."""
_FEW = 3


class Reference(NamedTuple):
    kind: str
    """The kind of record that gave the arguments."""
    arguments: JsonObject


def keys_in_tables(farm: Farm, service: str, tool: Tool) -> Iterator[Reference]:
    """Where a tool's rule looks a record up by its arguments: a call for each key that the table has or refers to."""
    slots = {part.name: part for part in tool.arguments.parts if part.required}
    for environment in farm.environments.values():
        operation = environment.model.operation_for(service, tool.name, {})
        for node in walk(operation.rule) if operation else ():
            names = [name for part in node[3:] for name in arguments_used(part)] if node[0] == "row" else []
            if names and len(names) == len(node[3:]) and {*names} == slots.keys():
                table = node[2]
                for key in (*sorted(environment.model.tables[table].unseen), *environment.base.rows(table)):
                    parts = key.split(KEY_SEPARATOR, len(names) - 1)
                    arguments = {name: as_type(part, slots[name]) for name, part in zip(names, parts)}
                    if len(arguments) == len(names) and None not in arguments.values():
                        yield Reference(f"table {table}", arguments)


class References:
    def __init__(self) -> None:
        self._records: dict[str, list[Record]] = defaultdict(list)
        self._values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._sent: dict[str, list[JsonObject]] = defaultdict(list)

    def add(self, tool: str, arguments: JsonObject, value: Json) -> None:
        """Note a successful call, and the records in its result."""
        self._sent[tool].append(arguments)
        self.add_records(tool, arguments, value)

    def add_records(self, tool: str, arguments: JsonObject, value: Json) -> None:
        given = {name: [item] for name, item in arguments.items() if type(item) in (str, int)}
        for record in records_in(value, " ".join(priors.nouns(tool))):
            record.fields = given | record.fields
            self._records[record.kind].append(record)
            for name, values in record.fields.items():
                self._values[record.kind][name].update(map(key_text, values))

    def calls(self, tool: Tool) -> Iterator[Reference]:
        """The calls that the records so far suggest, and those that were recorded, with their keys alone."""
        parts, sent = tool.arguments.parts, self._sent[tool.name]
        needed = [part for part in parts if part.required]
        optional = [part for part in parts if part.is_key and not part.required and not is_paging(part)]
        for slots in [needed, *([*needed, part] for part in optional if any(part.name in it for it in sent))]:
            recorded = [{slot.name: it[slot.name] for slot in slots} for it in sent if all(s.name in it for s in slots)]
            yield from (Reference("", arguments) for arguments in (recorded if slots else [{}]))
            for kind in self._records if slots else ():
                yield from (Reference(kind, arguments) for arguments in self._from(kind, tool, slots, recorded))

    def _from(self, kind: str, tool: Tool, slots: Sequence[Slot], recorded: list[JsonObject]) -> Iterator[JsonObject]:
        fields, constants = {}, {}
        for slot in slots:
            values = {key_text(arguments[slot.name]) for arguments in recorded}
            if found := self._fields(kind, tool, slot, values):
                fields[slot] = found
            elif len(values) == 1:
                constants[slot.name] = recorded[0][slot.name]
            else:
                return
        if not fields:
            return
        # Only the last argument takes every field that fits, as a message's sender and recipient both name a user.
        *parents, last = fields
        for record in self._records[kind]:
            own = {slot.name: as_type(record.fields.get(fields[slot][0], [None])[0], slot) for slot in parents}
            for value in (value for name in fields[last] for value in record.fields.get(name, ())):
                if None not in (arguments := constants | own | {last.name: as_type(value, last)}).values():
                    yield arguments

    def _fields(self, kind: str, tool: Tool, slot: Slot, sent: set[str]) -> list[str]:
        """The fields of a kind of record that may hold an argument's values, the best first."""
        about, own = priors.nouns(tool.name)[-1:], words(slot.name)
        scores = {}
        for name, values in self._values[kind].items():
            shared = sent & values
            covered = len(shared) / min(len(sent), len(values)) if shared else 0
            is_telling = any(not (text.isdigit() and int(text) < _CHANCE) for text in shared)
            is_telling |= priors.is_id(name) and shared == sent and len(sent) >= max(_FEW, len(values) / _FEW)
            # `id` of a user, `user_id` and the `id` of get_user all say the same.
            wanted, has = (_full_name(*each) for each in ((own, about), (words(name), kind.split()[-1:])))
            is_named = wanted == has or (own == words(name) and not priors.is_id(name) and bool(shared))
            if (is_named and (slot.is_key or shared)) or (is_telling and covered >= _COVERED):
                scores[name] = is_named + covered
        return sorted(scores, key=lambda name: -scores[name])


def _full_name(own: Sequence[str], noun: Sequence[str]) -> set[str]:
    return {*own, *noun} if len(own) == 1 else {*own}
