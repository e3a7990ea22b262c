"""An input schema as a tree of slots: the places in a call's arguments that need a value."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import words
from toolfarm.synth.learn import priors

MAX_DEPTH = 5
_TYPES = ("string", "integer", "number", "boolean", "array", "object")


@dataclass(eq=False)
class Slot:
    name: str
    """An item of a list has the list's name."""
    type: str
    schema: JsonObject
    required: bool = True
    within: tuple[str, ...] = ()
    """The names of the slots around this one."""
    parts: list[Slot] = field(default_factory=list)
    """An object's properties, or a list's item."""

    @cached_property
    def description(self) -> str:
        return str(self.schema.get("description") or "")

    @cached_property
    def choices(self) -> list[Json]:
        listed = [self.schema["const"]] if "const" in self.schema else self.schema.get("enum")
        return [choice for choice in listed if choice is not None] if isinstance(listed, list) else []

    @cached_property
    def is_key(self) -> bool:
        """Whether its name reads like that of an id or a label that picks a record out."""
        return self.type in ("string", "integer") and not self.choices and priors.key_likeness(self.name, "") > 0

    def says(self, names: frozenset[str]) -> bool:
        return not names.isdisjoint(words(self.name))

    def bound(self, keyword: str, otherwise: float) -> float:
        value = self.schema.get(keyword)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else otherwise

    def leaves(self) -> list[Slot]:
        return [leaf for part in self.parts for leaf in part.leaves()] if self.type in ("array", "object") else [self]


def parse(schema: Json) -> Slot:
    """The slot for a tool's arguments. What cannot be understood of a schema is taken for text."""
    root = schema if isinstance(schema, dict) else {}
    return _slot("", {**_flat(root, root), "type": "object"}, root, required=True, within=(), depth=0)


def _slot(name: str, schema: JsonObject, root: JsonObject, required: bool, within: tuple[str, ...], depth: int) -> Slot:
    slot = Slot(name, _type(schema), schema, required, within)
    if depth >= MAX_DEPTH:
        return slot
    if slot.type == "array":
        item = {"description": slot.description} | _flat(schema.get("items"), root)
        slot.parts = [_slot(name, item, root, True, within, depth + 1)]
    elif slot.type == "object" and isinstance(properties := schema.get("properties"), dict):
        needed = schema["required"] if isinstance(schema.get("required"), list) else []
        around = (*within, name) if name else within
        slot.parts = [
            _slot(key, _flat(part, root), root, key in needed, around, depth + 1) for key, part in properties.items()
        ]
    return slot


def _type(schema: JsonObject) -> str:
    given = schema.get("type")
    named = [kind for kind in (given if isinstance(given, list) else [given]) if kind in _TYPES]
    return (
        str(named[0]) if named else "object" if "properties" in schema else "array" if "items" in schema else "string"
    )


def _flat(schema: Json, root: JsonObject, depth: int = 0) -> JsonObject:
    """A schema with local references followed, `allOf` merged, and the first alternative that is not null taken."""
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return {}
    merged: list[Json] = list(schema["allOf"]) if isinstance(schema.get("allOf"), list) else []
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        target: Json = root
        for step in reference.split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        merged.append(target)
    for keyword in ("anyOf", "oneOf"):
        if isinstance(alternatives := schema.get(keyword), list):
            merged += [one for one in alternatives if isinstance(one, dict) and one.get("type") != "null"][:1]
    flat: JsonObject = {}
    for part in [*(_flat(one, root, depth + 1) for one in merged), schema]:
        for keyword, value in part.items():
            joins = keyword in ("properties", "required") and type(value) is type(flat.get(keyword))
            if joins and isinstance(value, dict | list):
                value = flat[keyword] | value if isinstance(value, dict) else flat[keyword] + value
            flat[keyword] = value
    return flat
