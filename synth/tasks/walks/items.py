"""Read a tool's result as a person does: as things, such as orders and their items, that have fields."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import singular
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.values import Path, folded, is_code, last_name, name_words, names_an_id

_LABELS = ("name", "title", "subject", "summary", "filename", "real name", "display name", "label", "content", "text")
_BOILERPLATE = frozenset({"success", "ok", "found", "count", "total", "result count", "status code"})
_VAGUE = frozenset({"", "result", "record", "data", "entry", "value", "object", "response", "list", "node", "hit"})
_KIND_ARGUMENTS = frozenset({"object", "object type", "type", "table", "entity", "kind", "collection", "resource"})
_MOST_ITEMS = 400


@dataclass(eq=False)
class Item:
    """A thing in a result. Items never change once made, so walks share them."""

    path: Path
    slot: Path
    """Where it sits in its parent, whatever its position. Items with one parent and slot are siblings."""
    parent: Item | None
    noun: str = ""
    fields: dict[Path, Json] = field(default_factory=dict)
    """Its scalars by path. An item that is itself a scalar has the one path ()."""
    children: list[Item] = field(default_factory=list)
    id_field: Path | None = None
    envelope: bool = False
    """A wrapper such as `{"ok": true, "results": [...]}`, which is no thing in itself."""

    @property
    def head(self) -> str:
        return self.noun.rpartition(" ")[2]

    @property
    def is_scalar(self) -> bool:
        return () in self.fields

    @property
    def is_listed(self) -> bool:
        return "*" in self.slot

    @property
    def is_a_part(self) -> bool:
        """Whether it is in a list within a list, as a leg is in one of several journeys."""
        return len(self.path) > 1 and all(isinstance(key, int) for key in self.path[-2:])

    @property
    def identity(self) -> Json:
        return None if self.id_field is None else self.fields[self.id_field]

    @cached_property
    def entity(self) -> str | None:
        """Equal for two sightings of one record. A short id is unique only among its own kind."""
        if self.id_field is None:
            return None
        text = folded(self.identity)
        return text if len(text) >= 4 else f"{self.head} {text}"

    @cached_property
    def label_field(self) -> Path | None:
        """The field that people call it by."""
        names = {" ".join(name_words(last_name(path))): path for path in reversed(self.fields) if len(path) <= 2}
        for name in (*_LABELS, f"{self.head} name"):
            value = self.fields[names[name]] if name in names else None
            if isinstance(value, str) and 0 < len(value) <= 80 and "\n" not in value and names[name] != self.id_field:
                return names[name]
        return None

    @cached_property
    def siblings(self) -> list[Item]:
        """Itself included."""
        return [self] if self.parent is None else [each for each in self.parent.children if each.slot == self.slot]


class View:
    """The items of one result."""

    def __init__(self, action: Action, arguments: JsonObject, value: Json) -> None:
        self.items: list[Item] = []
        self._key_names = action.key_names
        self.root = self._add(value, (), (), None)
        noun = action.noun
        if noun in _VAGUE:
            kinds = (v for name, v in arguments.items() if " ".join(name_words(name)) in _KIND_ARGUMENTS)
            noun = next((_noun_of(kind) for kind in kinds if isinstance(kind, str)), noun)
        self._name(noun, arguments)

    @cached_property
    def index(self) -> dict[str, list[tuple[Item, Path]]]:
        index: dict[str, list[tuple[Item, Path]]] = {}
        for item in self.items:
            for path, value in item.fields.items():
                if value is not None and value != "" and not isinstance(value, bool):
                    index.setdefault(folded(value), []).append((item, path))
        return index

    def _add(self, value: Json, path: Path, slot: Path, parent: Item | None) -> Item:
        item = Item(path, slot, parent, _noun_of(last_name(tuple(key for key in slot if key != "*"))))
        self.items.append(item)
        if parent:
            parent.children.append(item)
        self._fill(item, value, ())
        return item

    def _fill(self, item: Item, value: Json, path: Path) -> None:
        if isinstance(value, list) or (isinstance(value, dict) and _is_keyed(value)):
            self._add_members(item, value, path, (*path, "*"))
        elif isinstance(value, dict):
            for key, part in value.items():
                if isinstance(part, dict) and len(part) > 1 and not _is_keyed(part) and _has_id(part):
                    self._add(part, (*item.path, *path, key), (*path, key), item)
                else:
                    self._fill(item, part, (*path, key))
        else:
            item.fields[path] = value

    def _add_members(self, item: Item, members: Json, path: Path, slot: Path) -> None:
        for key, member in members.items() if isinstance(members, dict) else enumerate(members):
            if isinstance(member, list):
                self._add_members(item, member, (*path, key), slot)
            elif len(self.items) < _MOST_ITEMS:
                self._add(member, (*item.path, *path, key), slot, item)
            else:
                item.children = []  # Nothing can be shown to be unique in a list that is only partly read.
                return

    def _name(self, noun: str, arguments: JsonObject) -> None:
        root = self.root
        root.noun = noun or "result"
        telling = [path for path in root.fields if " ".join(name_words(last_name(path))) not in _BOILERPLATE]
        root.envelope = not root.is_scalar and (
            any(child.head == root.head or child.noun in _VAGUE for child in root.children)
            or (bool(root.children) and len(telling) < 2 and _id_field(root, self._key_names) is None)
        )
        alone = len({child.slot for child in root.children}) == 1
        for item in self.items[1:]:
            if item.parent is root and root.envelope and noun not in _VAGUE and (alone or item.noun in _VAGUE):
                item.noun = noun
            item.noun = item.noun or "entry"
            item.id_field = _id_field(item, self._key_names)
        if not root.envelope:
            root.id_field = _id_field(root, self._key_names)
            if root.id_field is None and len(arguments) == 1 and len(telling) > 1:
                # Some getters leave out the id that they were given.
                [(name, value)] = arguments.items()
                if name_words(name) in (("id",), (root.head, "id")) and isinstance(value, str | int):
                    root.id_field = (name,)
                    root.fields[root.id_field] = value


def _noun_of(name: str) -> str:
    words = [word for word in name_words(name) if word not in ("id", "ids")]
    return " ".join([*words[:-1], singular(words[-1])]) if words else ""


def _is_keyed(value: JsonObject) -> bool:
    return bool(value) and all(isinstance(part, dict) and key in part.values() for key, part in value.items())


def _has_id(value: JsonObject) -> bool:
    return any(name_words(key) in (("id",), ("ts",), ("uuid",)) for key in value)


def _id_field(item: Item, key_names: list[str]) -> Path | None:
    if item.is_scalar:
        return () if is_code(item.fields[()]) else None
    usable = [at for at, value in item.fields.items() if len(at) == 1 and type(value) in (str, int) and value != ""]
    names = {name_words(str(path[0])): path for path in reversed(usable)}
    if item.is_listed and isinstance(key := item.path[-1], str):
        return next((path for path in usable if item.fields[path] == key), None)
    own = [(item.head, "id"), (*item.noun.split(), "id"), (item.head, "number")]
    for name in (("id",), *own, ("record", "id"), ("uuid",), ("key",), ("sku",), ("ts",), ("path",)):
        if name in names:
            return names[name]
    for path in usable:
        if names_an_id(path) if len(item.fields) == 1 else path[0] in key_names and not names_an_id(path):
            return path
    return None
