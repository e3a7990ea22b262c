"""What the tasks for one database are made from: its rows, the tools that take each verb, and the recorded writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from toolfarm.common.values import ABSENT, Json, JsonObject
from toolfarm.environments.model.environment import Environment
from toolfarm.environments.rules.run import Run
from toolfarm.environments.rules.syntax import arguments_used, operator_of, walk
from toolfarm.environments.sql.database import UNSURE, Database
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.lexing import WRITES, literal, verb
from toolfarm.environments.sql.parsing import Tree, constant, parse
from toolfarm.environments.sql.schema import Table
from toolfarm.environments.store.state import Row, State
from toolfarm.replay.trace import Trace

_LABELS = ("name", "title", "subject", "label", "email")


class Increase(NamedTuple):
    amount: float


@dataclass(frozen=True)
class Write:
    """A recorded write that the farm accepts, without the rows that it was aimed at."""

    verb: str
    table: Table
    values: dict[str, Json]


class Survey:
    def __init__(self, environment: Environment, schema_table: str, traces: Sequence[Trace]) -> None:
        self.environment = environment
        self.database = Database(Run(State(environment.base), {}), schema_table)
        self.schema = self.database.schema
        self.senders: dict[str, tuple[str, str, JsonObject]] = {}
        """By verb: a tool that takes it, the argument for the statement, and the other arguments."""
        self.writes: list[Write] = []
        holders = {
            (one.service, one.tool): next(iter(arguments_used(node[3])), "")
            for one in environment.model.operations.values()
            for node in walk(one.rule)
            if operator_of(node) in ("sql", "sql_read")
        }
        for call in (call for trace in traces for call in trace.calls):
            text = call.arguments.get(name := holders.get((call.service, call.tool), ""))
            if type(text) is not str or (verb(text) == "select" and "select" in self.senders):
                continue
            answer = environment.model.answer(State(environment.base), call.service, call.tool, call.arguments)
            if not answer.refused and answer.source != "miss":
                others = {key: value for key, value in call.arguments.items() if not isinstance(value, list | dict)}
                self.senders.setdefault(verb(text), (call.tool, name, others))
                self.writes += self._read(text) if verb(text) in WRITES and answer.changes else []

    def _read(self, text: str) -> list[Write]:
        try:
            tree = parse(text, self.schema.dialect)
        except (SqlError, Unsupported):
            return []
        table = self.schema.find(tree.find(exp.Table).name)
        if isinstance(tree, exp.Insert) and isinstance(tree.expression, exp.Values):
            names = [one.name for one in tree.this.expressions] or (table.names if table else [])
            values = dict(zip(names, map(constant, tree.expression.expressions[0].expressions)))
        else:
            values = {one.this.name: _assigned(one) for one in tree.expressions}
        is_usable = table and len(table.key) == 1 and ABSENT not in values.values() and None not in values.values()
        is_usable = (
            is_usable and (values or verb(text) == "delete") and values.keys() <= {*(table.names if table else ())}
        )
        return [Write(verb(text), table, values)] if table and is_usable else []

    def rows(self, table: Table) -> list[Row]:
        return [row for row in self.database.rows(table.name).values() if UNSURE not in row]

    def label(self, table: Table) -> str | None:
        """The column by which people know a row."""
        rows = self.rows(table)
        texts = [name for name in table.names if all(type(row.get(name)) is str for row in rows)]
        distinct = [name for name in texts if len({row[name].lower() for row in rows}) == len(rows) > 1]
        return next((name for word in _LABELS for name in distinct if word in name.lower()), None)

    def parents(self, table: Table) -> dict[str, Table]:
        """By column, the tables that it refers to."""
        links = (one for one in table.constraints if one.target in self.schema.tables and len(one.columns) == 1)
        return {one.columns[0]: self.schema.tables[one.target] for one in links}

    def name(self, name: str) -> str:
        return str(exp.to_identifier(name).sql(self.schema.dialect, identify=not name.islower()))

    def value(self, value: Json) -> str:
        return literal(value, self.schema.dialect)

    def where(self, cells: Row) -> str:
        return " AND ".join(f"{self.name(name)} = {self.value(value)}" for name, value in cells.items())


def _assigned(assignment: Tree) -> Json:
    change = assignment.expression
    if isinstance(change, exp.Add | exp.Sub) and change.this == assignment.this:
        amount = constant(change.expression)
        return Increase(amount if isinstance(change, exp.Add) else -amount) if type(amount) in (int, float) else ABSENT
    return constant(change)
