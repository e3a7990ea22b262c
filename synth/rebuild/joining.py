"""Putting services that were learned apart into one model, in which no two tables or operations share a name."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from itertools import count

from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import Block, Helper, Node, lit, rewrite
from toolfarm.environments.store.state import Key, Row
from toolfarm.synth.learn import Learned


def joined(
    kept: Model, rows: Mapping[str, dict[Key, Row]], part: Learned, earlier: Model
) -> tuple[Model, dict[str, dict[Key, Row]]]:
    """The part's operations keep the names that they had in the `earlier` model. The result must be finished again."""
    tables, operations, rows = dict(kept.tables), dict(kept.operations), dict(rows)
    names: dict[str, str] = {}
    for name in part.model.tables:
        names[name] = _free(name, {*tables, *names.values(), *part.model.tables.keys() - {name}})
    for name, spec in part.model.tables.items():
        references = {path: names[target] for path, target in spec.references.items()}
        tables[names[name]] = dataclasses.replace(spec, name=names[name], references=references)
        rows[names[name]] = part.rows.get(name, {})
    known = {_identity(one): name for name, one in earlier.operations.items()}
    for one in part.model.operations.values():
        name = known.get(_identity(one)) or _free(one.name, {*operations, *earlier.operations})
        shows = [names[table] for table in one.shows]
        operations[name] = dataclasses.replace(one, name=name, shows=shows, rule=_renamed(one.rule, names))
    return Model(tables, operations), rows


def _identity(operation: Operation) -> str:
    return repr((operation.service, operation.tool, operation.selector))


def _free(name: str, taken: Collection[str]) -> str:
    return next(option for number in count(1) if (option := name + f"_{number}" * (number > 1)) not in taken)


def _renamed(rule: Block, names: Mapping[str, str]) -> Block:
    helpers: dict[Helper, Helper] = {}

    def replace(node: Node) -> Node | None:
        if node[0] in ("row", "rows"):
            head = (*node[:2], names[node[2]])
        elif node[0] in ("put", "delete"):
            head = (node[0], names[node[1]])
        elif node[:2] == ("call", "added"):
            head = (*node[:2], lit(names[node[2][1]]))
        elif node[0] == "use":
            if (old := node[1]) not in helpers:
                helpers[old] = Helper(old.name, old.parameters, [rewrite(one, replace) for one in old.body])
            head = ("use", helpers[old])
        else:
            return None
        return (*head, *(rewrite(one, replace) for one in node[len(head) :]))

    return [rewrite(statement, replace) for statement in rule]
