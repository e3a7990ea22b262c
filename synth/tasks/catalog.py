"""What the synthesizer knows of a farm before it runs anything: its operations, its graph and its initial records."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import singular
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.environment import Environment
from toolfarm.environments.model.model import Answer
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.store.state import Row
from toolfarm.synth.tasks.values import folded, leaves, name_words

TRUSTED = ("replay", "state")

_PREPOSITIONS = frozenset({"by", "for", "from", "to", "with", "in", "on", "of"})
_FILLERS = frozenset({"details", "detail", "detailed", "info", "information", "id", "all", "multiple", "many"})
_FILLERS |= {"history", "sent"}
_VERBS = "get list find search read view lookup query fetch show create add send post update edit modify delete remove"


def trusted(answer: Answer) -> bool:
    return answer.source in TRUSTED


@dataclass(eq=False)
class Action:
    """An operation, with the words that a person has for it."""

    operation: Operation
    environment: str
    definition: JsonObject
    description: str
    """Without the preamble that all of the service's tools share. Empty behind a dispatcher."""
    key_names: list[str]
    """The fields that key the tables which it touches."""
    brand: str
    """The service's name, if it is a product's: one that all of its tools carry."""

    @property
    def name(self) -> str:
        return self.operation.name

    @property
    def service(self) -> str:
        return self.operation.service

    @cached_property
    def own_name(self) -> str:
        return " ".join(map(str, self.operation.selector.values())) or self.operation.tool

    @cached_property
    def words(self) -> list[str]:
        """The name's words, verb first, without the service's name."""
        own, service = name_words(self.own_name), name_words(self.service)
        words = [word for word in own if not word.isdigit()] or list(own) or ["call"]
        if tuple(words[: len(service)]) == service and len(words) > len(service):
            words = words[len(service) :]
        if words[0] not in _VERBS.split() and words[-1] in _VERBS.split():
            words = [words[-1], *words[:-1]]
        if len(words) == 1 and f"create {words[0]}" in self.description.casefold():
            words = ["create", *words]
        return words

    @cached_property
    def noun(self) -> str:
        """What the name says that it gives or acts on, in the singular. Empty if it does not say."""
        phrases: list[list[str]] = [[]]
        for word in self.words[1:]:
            if word in _PREPOSITIONS:
                phrases.append([])
            elif word not in _FILLERS:
                phrases[-1].append(word)
        words = next(filter(None, phrases), [""])
        owners = {"user", "my", *(name_words(name)[0] for name in self.parameters if name_words(name))}
        if len(words) > 1 and words[0] in owners and self.words[-1] != singular(self.words[-1]):
            words = words[1:]
        return " ".join([*words[:-1], singular(words[-1])])

    @cached_property
    def parameters(self) -> JsonObject:
        schema = self.definition.get("inputSchema")
        properties = schema.get("properties") if isinstance(schema, dict) and not self.operation.selector else None
        return properties if isinstance(properties, dict) else {}

    @cached_property
    def vocabulary(self) -> str:
        """Everything that an agent can read in the tool's definition."""
        return json.dumps(self.definition, ensure_ascii=False).casefold()

    def defines(self, value: Json) -> bool:
        """Whether an agent can take this value from the tool's definition."""
        text = folded(value)
        return (
            not text.isdigit()
            and re.search(rf"(?:(?<!\w)|(?<=\\n)){re.escape(text)}(?!\w)", self.vocabulary) is not None
        )

    def is_choice(self, name: str, value: Json) -> bool:
        """Whether the schema lists this value for the parameter."""
        schema = self.parameters.get(name)
        return isinstance(schema, dict) and value in schema.get("enum", ())

    def call(self, episode: Episode, inner: JsonObject) -> Answer:
        return episode.call(self.served_name(episode), self.operation.wrap(inner))

    def served_name(self, episode: Episode) -> str:
        return episode.served_name(self.service, self.operation.tool)


@dataclass(eq=False)
class Table:
    """The initial rows of a table, found by any value that they hold."""

    name: str
    environment: str
    rows: dict[str, Row]
    values: dict[str, set[str]] = field(default_factory=dict)
    holders: dict[str, set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, row in self.rows.items():
            self.values[key] = {folded(value) for _, value in leaves(row)}
            for value in self.values[key]:
                self.holders.setdefault(value, set()).add(key)

    def holding(self, values: Iterable[str]) -> set[str]:
        keys = sorted((self.holders.get(value, set()) for value in values), key=len)
        return keys[0].intersection(*keys[1:]) if keys else set(self.rows)


class Catalog:
    def __init__(self, farm: Farm) -> None:
        self.farm = farm
        self.actions: dict[str, Action] = {}
        self.tables: dict[str, Table] = {}
        self._owners: dict[str, list[tuple[Table, str]]] = defaultdict(list)
        for environment in farm.environments.values():
            self._add_actions(environment)
            self._add_tables(environment)
        self.selectors = {folded(v) for action in self.actions.values() for v in action.operation.selector.values()}
        self._speakers: dict[str, set[str]] = defaultdict(set)
        for action in self.actions.values():
            self._speakers[action.noun.rpartition(" ")[2]].add(action.service)
        self._weights = {(edge["source"], edge["target"]): math.log1p(edge["count"]) for edge in farm.graph()["edges"]}

    def weight(self, first: Action, second: Action) -> float:
        """ln(1 + how often the second followed the first)."""
        return self._weights.get((first.name, second.name), 0.0)

    def service_name(self, action: Action, noun: str) -> str:
        """What to call the action's service. Empty where it has no brand, and no other service has such things."""
        shared = self._speakers.get(noun.rpartition(" ")[2], set()) - {action.service}
        return action.brand or (" ".join(name_words(action.service)) if shared else "")

    def neighbours(self, environments: Collection[str]) -> list[str]:
        """The other environments that the graph joins to these, the most closely joined first."""
        ties: dict[str, float] = defaultdict(float)
        for names, weight in self._weights.items():
            ends = {self.actions[name].environment for name in names if name in self.actions}
            if len(outside := ends.difference(environments)) == 1 and len(ends) == 2:
                ties[outside.pop()] += weight
        return sorted(ties, key=lambda name: (-ties[name], name))

    def locate(self, identity: Json, fields: Iterable[Json]) -> tuple[Table, str] | None:
        """The initial row that a result shows, given the result's id for it and its other values."""
        owners, values = self._owners.get(folded(identity), []), set(map(folded, fields))
        best = max(owners, key=lambda owner: len(values & owner[0].values[owner[1]]), default=None)
        return best if best and 2 * len(values & best[0].values[best[1]]) > len(values) else None

    def knows(self, value: Json) -> bool:
        """Whether some initial row holds this value."""
        return any(folded(value) in table.holders for table in self.tables.values())

    def _add_actions(self, environment: Environment) -> None:
        definitions = dict(zip(environment.members, environment.tools))
        texts = {member: str(definition.get("description") or "") for member, definition in definitions.items()}
        for operation in environment.model.operations.values():
            member = operation.service, operation.tool
            if member in definitions:
                peers = [text for (service, _), text in texts.items() if service == operation.service]
                alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*peers))
                shared = "".join(letters[0] for letters in alike) if len(peers) > 1 else ""
                preamble = max(shared.rfind(". "), shared.rfind(": ")) + 1
                description = "" if operation.selector else texts[member][preamble:].strip()
                specs = [spec for name, spec in environment.model.tables.items() if name in operation.reads]
                keys = [spec.key[0] for spec in specs if len(spec.key) == 1 and not spec.incidental]
                prefix = name_words(operation.service)
                names = [name_words(tool) for service, tool in definitions if service == operation.service]
                brand = " ".join(prefix).title() if all(name[: len(prefix)] == prefix for name in names) else ""
                action = Action(operation, environment.name, definitions[member], description, keys, brand)
                self.actions[operation.name] = action

    def _add_tables(self, environment: Environment) -> None:
        state = self.farm.episode([environment.name]).state(environment.name)
        for name, spec in environment.model.tables.items():
            if not spec.incidental:
                table = self.tables[name] = Table(name, environment.name, dict(state.rows(name)))
                for key, row in table.rows.items():
                    parts = [row.get(part) for part in spec.key if not isinstance(row.get(part), dict | list)]
                    for identity in dict.fromkeys(map(folded, [*parts, row.get("id", key)])):
                        self._owners[identity].append((table, key))
