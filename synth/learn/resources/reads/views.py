"""Write each way of showing a record as a helper that rules share."""

from __future__ import annotations

import re

from toolfarm.common.values import Path
from toolfarm.common.words import free_name, singular
from toolfarm.environments.rules.syntax import NOTHING, SPREAD, TRUE, Helper, Node, call, get, lit, var
from toolfarm.synth.learn.resources.lookups import ROW, afterwards, follow, members, value_of
from toolfarm.synth.learn.resources.schema import Column, Place, Resource, argument

_PLAIN_NAME = re.compile(r"[^=?!]+")


class Views:
    def __init__(self, deletable: set[Resource]) -> None:
        self._deletable = deletable
        self._by_body: dict[str, Helper] = {}
        self._by_place: dict[Place, Helper] = {}
        self._open: set[Place] = set()

    def show(self, place: Place, row: Node) -> Node:
        if place not in self._by_place:
            self._open.add(place)
            paths = [path for path in place.shown if path != place.id_path or not place.hides_id]
            body = afterwards(self._object(place, paths, 0))
            self._open.remove(place)
            if repr(body) not in self._by_body:
                name = free_name(f"{singular(place.resource.name)}_view", {one.name for one in self._by_body.values()})
                self._by_body[repr(body)] = Helper(name, ("row",), [("give", body)])
            self._by_place[place] = self._by_body[repr(body)]
        whole: Node = ("use", self._by_place[place], row)
        return _chosen(place, whole) if place.chooser else whole

    def _object(self, place: Place, paths: list[Path], depth: int) -> Node:
        parts: list[Node] = []
        for name in dict.fromkeys(path[depth] for path in paths):
            own = [path for path in paths if path[depth] == name]
            column, is_optional = place.shown[own[0]], own[0] in place.optional and not place.chooser
            if len(own[0]) > depth + 1:
                parts += [lit(name), self._object(place, own, depth + 1)]
            elif place.quotes_id and own[0] == place.id_path:
                parts += [lit(name), call("text", value_of(column))]
            elif own[0] in place.omits_null and column.target is None:
                parts += [lit(name), call("default", value_of(column), NOTHING)]
            elif column.target is not None or column.derived is not None or not _PLAIN_NAME.fullmatch(name):
                parts += [lit(name), self._value(place, own[0], column)]
            else:
                field = lit((name if name == column.name else f"{name}={column.name}") + "?" * is_optional)
                if parts[-2:-1] == [SPREAD]:
                    parts[-1] = (*parts[-1], field)
                else:
                    parts += [SPREAD, call("view", ROW, field)]
        return parts[1] if len(parts) == 2 and parts[0] == SPREAD else ("dict", *parts)

    def _value(self, place: Place, path: Path, column: Column) -> Node:
        resource, value = place.resource, value_of(column)
        inner = place.nested.get(path) or self._like(place, path, column)
        if column.target is None:
            return value
        if column.many:
            empty = place.empty.get(path, [])
            if inner is None:
                return lit(empty)
            shown = ("each", "member", members(resource, column), TRUE, self.show(inner, var("member")))
            return shown if empty == [] else ("if", column.derived or value, shown, lit(empty))
        missing = NOTHING if path in place.optional else lit(None)
        if inner is None:
            return missing
        record = follow(resource, column, ROW, value)
        test = ("and", call("exists", value), record) if column.target in self._deletable else call("exists", value)
        return ("if", test, self.show(inner, record), missing)

    def _like(self, place: Place, path: Path, column: Column) -> Place | None:
        """How other places show the records in a column that was always empty here."""
        others = [one.nested[path] for one in place.resource.places if path in one.nested and one.shown[path] is column]
        return next((one for one in others if one not in self._open and len(self._open) < 4), None)


def _chosen(place: Place, whole: Node) -> Node:
    """Only the fields that the caller asks for, and those that always come."""
    asked, key = argument((place.chooser,)), get(var("field"), "key")
    always = [path[0] for path in place.shown if path not in place.optional]
    test = ("or", call("in", key, lit(always)), call("in", key, call("split", asked, lit(","))))
    return ("if", asked, call("object", ("each", "field", call("entries", whole), test, var("field"))), whole)
