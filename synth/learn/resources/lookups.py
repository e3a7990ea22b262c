"""Expressions that find records: by key, by name within a scope, through a reference, or as another's children."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from toolfarm.common.words import singular
from toolfarm.environments.rules.syntax import TRUE, Helper, Node, call, get, join, rewrite, var
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.schema import Column, Referent, Resource, Role, Service, Tool, argument, sample_of

ROW = var("row")


class Link(NamedTuple):
    """The records of `child` refer to those of `parent` through a column."""

    child: Resource
    column: Column
    parent: Resource


def find(resource: Resource, column: str, value: Node, scope: Mapping[str, Node], loose: bool = False) -> Node:
    parts = {**scope, column: value}
    if column == resource.id and parts.keys() >= {*resource.key}:
        row = ("row", "db", resource.name, *(parts[name] for name in resource.key))
        if scope.keys() <= {*resource.key}:
            return row
    names = {name: priors.identifier(name) + "_" * (name.strip("_") in ("each", "row")) for name in parts}
    each, title = var("each"), "_".join(["find", singular(resource.name), "by", *names.values()])
    tests = [_in_scope(resource, each, name, var(names[name])) for name in scope if name != column]
    if column == resource.id and parts.keys() >= {*resource.key}:
        rows: Node = ("list", ("row", "after", resource.name, *(var(names[name]) for name in resource.key)))
    else:
        rows = ("rows", "after", resource.name)
        tests.insert(0, call("alike" if loose else "==", get(each, column), var(names[column])))
        title += "_loosely" * loose
    title += "_where_known" * bool(resource.unplaced & scope.keys())
    body = get(("each", "each", rows, join("and", tests), each), 0)
    return ("use", Helper(title, tuple(names.values()), [("give", body)]), *parts.values())


def _in_scope(resource: Resource, row: Node, name: str, value: Node) -> Node:
    stored = call("default", get(row, name), value) if name in resource.unplaced else get(row, name)
    return call("alike", stored, value)


def scope_from(tool: Tool, resource: Resource) -> dict[str, Node]:
    """The tool's required arguments that say where to look for a record."""
    paths = {name: tool.argument_for(resource.columns[name].role) for name in resource.scope}
    return {name: argument(path) for name, path in paths.items() if path in tool.required}


def named(referent: Referent, value: Node | None = None) -> Node:
    """The record or records that an argument names, or the record that one of its items does."""
    scope = {name: argument(path) for name, path in referent.scope.items()}
    if referent.many and value is None:
        return ("each", "item", argument(referent.argument), TRUE, named(referent, var("item")))
    return find(referent.resource, referent.column, value or argument(referent.argument), scope, referent.loose)


def shared_scope(owner: Resource, row: Node, target: Resource) -> dict[str, Node]:
    """The scope of a record that `row` refers to, as far as the row says."""
    found = {}
    for name in target.scope:
        role = target.columns[name].role
        if role is not None and role.resource is owner:
            found[name] = get(row, role.column)
        elif own := next((one for one in owner.scope if owner.columns[one].role == role), None):
            found[name] = get(row, own)
    return found


def follow(owner: Resource, column: Column, row: Node = ROW, value: Node | None = None) -> Node:
    """The record that a column refers to, or, for a list, that one of its items does."""
    assert column.role is not None
    target, name = column.role
    assert target is not None
    scope = shared_scope(owner, row, target)
    if name == target.id:
        scope = {part: node for part, node in scope.items() if part in target.key}
    return find(target, name, value or get(row, column.name), scope, loose=True)


def members(owner: Resource, column: Column, row: Node = ROW) -> Node:
    """The records in a column that lists them, in the order in which results show them."""
    found = column.derived or ("each", "key", get(ROW, column.name), TRUE, follow(owner, column, ROW, var("key")))
    found = over(found, row)
    return call("sort", found, *(("lit", part) for part in column.order if part)) if column.order else found


def links(service: Service) -> Iterator[Link]:
    for child in service.resources:
        for column in child.columns.values():
            if column.role is not None and column.role.resource is not None and column.derived is None:
                yield Link(child, column, column.role.resource)


def is_implied(service: Service, resource: Resource) -> bool:
    """Whether its records are only the names that other records list, as tags often are, and no tool makes one."""
    own = Role(resource, resource.id)
    is_listed = any(link.column.role == own and link.column.many and not link.column.target for link in links(service))
    makers = [tool for tool, effect in service.effects() if effect.resource is resource and effect.kind == "create"]
    return is_listed and type(sample_of(resource, resource.id)) is str and all(tool.renames for tool in makers)


def children(link: Link, row: Node = ROW, test: Node | None = None) -> Node:
    """The records that refer to `row`. In `test`, each is `child`."""
    child, column, parent = link
    assert isinstance(column.role, Role)
    each, own = var("child"), get(row, column.role.column)
    tests = [call("holds" if column.many else "alike", get(each, column.name), own)]
    if column.role.column != parent.id or len(parent.key) > 1:
        scope = shared_scope(child, each, parent)
        tests += [call("alike", node, get(row, name)) for name, node in scope.items()]
    return ("each", "child", ("rows", "db", child.name), join("and", [*tests, *([test] if test else [])]), each)


def over(node: Node, row: Node) -> Node:
    """An expression about `row`, said of another record."""
    return node if row == ROW else rewrite(node, lambda part: row if part == ROW else None)


def afterwards(node: Node) -> Node:
    """The same expression, reading the tables as the call has left them."""

    def moved(part: Node) -> Node | None:
        return (part[0], "after", part[2], *map(afterwards, part[3:])) if part[0] in ("row", "rows") else None

    return rewrite(node, moved)


def value_of(column: Column, row: Node = ROW) -> Node:
    return over(column.derived, row) if column.derived is not None else get(row, column.name)


def scalar_sources(resource: Resource, row: Node) -> dict[str, Node]:
    """The columns of a record, each under its name and, for its id, under the resource's too."""
    found = {name: value_of(one, row) for name, one in resource.columns.items() if not (one.many and one.target)}
    return {f"{resource.name} {resource.id}": found.pop(resource.id)} | found if resource.id in found else found
