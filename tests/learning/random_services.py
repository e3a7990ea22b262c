"""A service drawn from a seed: its record types, names, keys, tools, refusals and layout are all random."""

import json
import random
from dataclasses import dataclass, field
from functools import partial

import yaml
from learning.exams import TYPES, WORDS, Service, need, phrase

from toolfarm.replay.trace import text_result

LAYOUTS = [json.dumps, partial(json.dumps, indent=2), partial(json.dumps, separators=(",", ":")), repr, yaml.safe_dump]
MISSING = ["{noun} not found", "No {noun} with id {key}", "Unknown {noun}: '{key}'"]
VERBS = {
    "get": ["get", "fetch", "show"],
    "list": ["list", "find"],
    "search": ["search"],
    "create": ["create", "add", "new"],
    "update": ["update", "edit", "amend"],
    "adjust": ["adjust", "bump"],
    "close": ["close", "retire", "archive"],
    "delete": ["delete", "remove", "drop"],
}


@dataclass
class Kind:
    """One record type. Its text, group, amount and state fields have made-up names."""

    noun: str
    key: str
    keys: str
    """`number`, `prefixed` or `random`."""
    text: str
    group: str
    groups: list
    amount: str
    state: str
    states: list
    parent: "Kind | None"
    cascades: bool
    """Deleting its parent deletes it too. Otherwise a parent with children cannot be deleted."""
    stamped: bool
    ordered: bool
    wrapped: bool
    missing: str
    tools: dict = field(default_factory=dict)

    @property
    def argument(self):
        return f"{self.noun}_id"


def random_service(seed):
    """Something that `exams.sit` can make the service from."""
    draw = random.Random(f"design {seed}")
    syllables = [first + second for first in "bdfgklmnprtvz" for second in "aeiou"]
    names = iter(draw.sample([first + second + "n" for first in syllables for second in syllables], 60))
    kinds = []
    for _ in range(draw.randint(1, 3)):
        noun = next(names)
        kind = Kind(
            noun=noun,
            key=draw.choice(["id", f"{noun}_id"]),
            keys=draw.choice(["number", "prefixed", "random"]),
            text=next(names),
            group=next(names),
            groups=[next(names) for _ in range(3)],
            amount=next(names),
            state=next(names),
            states=[next(names), next(names)],
            parent=kinds[0] if kinds and draw.random() < 0.8 else None,
            cascades=draw.random() < 0.5,
            stamped=draw.random() < 0.4,
            ordered=draw.random() < 0.4,
            wrapped=draw.random() < 0.5,
            missing=draw.choice(MISSING),
        )
        for action in ["get", "list", *draw.sample(list(VERBS)[2:], draw.randint(2, 4))]:
            kind.tools[action] = f"{draw.choice(VERBS[action])}_{noun}{'s' * (action in ('list', 'search'))}"
        kinds.append(kind)
    return partial(RandomService, kinds, draw.choice(LAYOUTS), draw.random() < 0.6)


class RandomService(Service):
    fresh = r"r_[0-9a-f]{10}"

    def __init__(self, kinds, layout, flags_errors, chance):
        self.kinds, self.layout, self.flags_errors = kinds, layout, flags_errors
        self.episodes = 30 + 20 * len(kinds)
        self.actions = {name: (action, kind) for kind in kinds for action, name in kind.tools.items()}
        super().__init__(chance)

    def start(self, draw):
        self.rows = {kind.noun: {} for kind in self.kinds}
        self.made = dict.fromkeys(self.rows, 0)
        for kind in self.kinds:
            for n in range(7):
                row = self._insert(kind, self._details(kind, draw), draw, f"2030-06-1{n}T09:3{n}:00Z")
                row[kind.state] = kind.states[n % 3 == 2]

    def answer(self, value):
        return text_result(self.layout(value))

    def refusal(self, message):
        return text_result(message, is_error=True) if self.flags_errors else self.answer({"error": message})

    def tools(self):
        return [{"name": name, "inputSchema": self._schema(*self.actions[name])} for name in self.actions]

    def _schema(self, action, kind):
        own = {kind.argument: int if kind.keys == "number" else str}
        parent = {kind.parent.argument: int if kind.parent.keys == "number" else str} if kind.parent else {}
        details = {kind.text: str, kind.group: str, kind.amount: int}
        required, optional = {
            "list": ({}, {kind.group: str, **parent, "limit": int}),
            "search": ({"query": str}, {}),
            "create": (details | parent, {}),
            "update": (own, details),
            "adjust": (own | {"by": int}, {}),
        }.get(action, (own, {}))
        properties = {name: {"type": TYPES[type_]} for name, type_ in (required | optional).items()}
        return {"type": "object", "properties": properties, "required": list(required)}

    def perform(self, name, arguments):
        action, kind = self.actions[name]
        return getattr(self, f"_{action}")(kind, arguments)

    def _find(self, kind, arguments):
        key = arguments[kind.argument]
        need(key in self.rows[kind.noun], kind.missing.format(noun=kind.noun, key=key))
        return self.rows[kind.noun][key]

    def _insert(self, kind, details, chance, time):
        number = self.made[kind.noun] = self.made[kind.noun] + 1
        key = {
            "number": 100 * (self.kinds.index(kind) + 1) + number,
            "prefixed": f"{kind.noun[:3].upper()}-{number:04}",
            "random": f"r_{chance.getrandbits(40):010x}",
        }[kind.keys]
        row = {kind.key: key, **details, kind.state: kind.states[0]} | ({"created": time} if kind.stamped else {})
        return self.rows[kind.noun].setdefault(key, row)

    def _one(self, kind, row):
        return {"ok": True, kind.noun: row} if kind.wrapped else row

    def _many(self, kind, rows):
        return {"count": len(rows), f"{kind.noun}s": rows} if kind.wrapped else rows

    def _get(self, kind, arguments):
        return self._one(kind, self._find(kind, arguments))

    def _list(self, kind, arguments):
        limit = arguments.pop("limit", None)
        rows = [row for row in self.rows[kind.noun].values() if arguments.items() <= row.items()]
        return self._many(kind, (sorted(rows, key=lambda row: row[kind.amount]) if kind.ordered else rows)[:limit])

    def _search(self, kind, arguments):
        query = arguments["query"].lower()
        return self._many(kind, [row for row in self.rows[kind.noun].values() if query in row[kind.text]])

    def _create(self, kind, arguments):
        if kind.parent:
            self._find(kind.parent, arguments)
        return self._one(kind, self._insert(kind, arguments, self.chance, self.now()))

    def _update(self, kind, arguments):
        row = self._find(kind, arguments)
        row.update({name: value for name, value in arguments.items() if name != kind.argument})
        return self._one(kind, row)

    def _adjust(self, kind, arguments):
        row = self._find(kind, arguments)
        need(row[kind.amount] + arguments["by"] >= 0, f"The {kind.amount} cannot go below zero")
        row[kind.amount] += arguments["by"]
        return self._one(kind, row)

    def _close(self, kind, arguments):
        row = self._find(kind, arguments)
        need(row[kind.state] == kind.states[0], f"This {kind.noun} is already {kind.states[1]}")
        row[kind.state] = kind.states[1]
        return self._one(kind, row)

    def _delete(self, kind, arguments):
        key = self._find(kind, arguments)[kind.key]
        children = [
            (child, row[child.key])
            for child in self.kinds
            if child.parent is kind
            for row in self.rows[child.noun].values()
            if row[kind.argument] == key
        ]
        need(all(child.cascades for child, _ in children), f"This {kind.noun} is in use")
        for owner, gone in [*children, (kind, key)]:
            del self.rows[owner.noun][gone]
        return {"deleted": key}

    def _key(self, kind, draw, strays=0.12):
        if self.rows[kind.noun] and draw.random() >= strays:
            return draw.choice(list(self.rows[kind.noun]))
        return draw.randrange(7000, 9999) if kind.keys == "number" else f"X{draw.randrange(700, 999)}"

    def _details(self, kind, draw, strays=0.0):
        details = {kind.text: phrase(draw), kind.group: draw.choice(kind.groups), kind.amount: draw.randrange(10, 900)}
        return details | ({kind.parent.argument: self._key(kind.parent, draw, strays)} if kind.parent else {})

    def errand(self, call, draw):
        for _ in range(6):
            kind = draw.choice(self.kinds)
            action, details = draw.choice(list(kind.tools)), self._details(kind, draw, 0.15)
            name, own = kind.tools[action], {kind.argument: self._key(kind, draw)}
            if action == "list":
                filters = {key: details[key] for key in details if key not in (kind.text, kind.amount)}
                filters["limit"] = draw.randint(1, 5)
                call(name, **{key: value for key, value in filters.items() if draw.random() < 0.4})
            elif action == "search":
                call(name, query=draw.choice([str.lower, str.title])(draw.choice(WORDS)[: draw.randint(3, 6)]))
            elif action == "create":
                call(name, **details)
            elif action == "update":
                changed = draw.sample([kind.text, kind.group, kind.amount], draw.randint(1, 2))
                call(name, **own, **{key: details[key] for key in changed})
            else:
                call(name, **own, **({"by": draw.randrange(-700, 300)} if action == "adjust" else {}))
            if action not in ("get", "list", "search"):
                call(kind.tools["get"], **own)
                if draw.random() < 0.5:
                    call(draw.choice(self.kinds).tools["list"])
