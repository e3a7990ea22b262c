"""Trying a rule on a farm's own recordings, with nothing answered from memory."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.environment import Environment
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import Block, Node, tables_read, tables_written, variables
from toolfarm.environments.store.state import Base, TableSpec
from toolfarm.replay.canonical import canonical
from toolfarm.replay.table import ReplayTable
from toolfarm.replay.trace import Trace
from toolfarm.synth.compare import Compared, replay, responder


@dataclass(frozen=True, slots=True)
class Case:
    """A recorded call of the operation, and the first thing that a rule got wrong because of it."""

    recorded: Compared
    earlier: list[Compared]
    """The writes before it in its episode."""
    held_out: bool
    mistake: Compared | None = None
    """Its own answer, or a later call's that shows what it wrote."""
    doubted: bool = False


def memories(model: Model, operation: Operation) -> set[str]:
    """The tables of its own recorded answers, keyed by its arguments. They hold the held-out answers too."""
    own = {*operation.shows} - {table for one in model.operations.values() for table in one.writes}
    keys = {table: model.tables[table].key for table in own if table in model.tables}
    return {table for table, key in keys.items() if key and all(name.startswith("_") for name in key)}


class Bench:
    """For one operation. A third of its distinct calls are held out."""

    def __init__(
        self,
        farm: Farm,
        environment: Environment,
        operation: Operation,
        traces: Sequence[Trace],
        fresh: Sequence[set[str]],
    ) -> None:
        self.farm, self.environment, self.operation = farm, environment, operation
        self.memories = memories(environment.model, operation)
        member = operation.service, operation.tool
        self._episodes = [
            (trace, own)
            for trace, own in zip(traces, fresh)
            if any((it.service, it.tool) == member for it in trace.calls)
        ]
        self._recorded = self._play(operation)
        questions = {self._question(one) for episode in self._recorded for one in episode if self._is_own(one)}
        self.held_out = set(sorted(questions)[::3])

    def cases(self, rule: Block) -> list[Case]:
        """An episode counts up to its first mistake, after which its state cannot be trusted."""
        cases: list[Case] = []
        # The build keeps an overridden operation's log of calls, since other rules may rely on it.
        tables, written = self.environment.model.tables, tables_written(rule)
        logs = [it for it in self.operation.rule if it[0] == "put" and _is_log(it, tables) and it[1] not in written]
        rule, emptied = [*logs, *rule], self.memories & tables_read(rule)
        tried = self._play(dataclasses.replace(self.operation, rule=rule, replay=ReplayTable()), emptied)
        for recorded, episode in zip(self._recorded, tried):
            own: list[Case] = []
            writes: list[Compared] = []
            for before, now in zip(recorded, episode):
                if self._is_own(before):
                    own.append(Case(before, list(writes), self._question(before) in self.held_out, None, now.doubted))
                if own and not now.exact and (before.exact or self._is_own(before)):
                    own[-1] = dataclasses.replace(own[-1], mistake=now)
                    if not self._is_own(before) or _wrote(before) or _wrote(now):
                        break
                writes += [before] * _wrote(before)
            cases += own
        return cases

    def _play(self, operation: Operation, emptied: Collection[str] = ()) -> list[list[Compared]]:
        """Reads lose their recordings too, which would hide a write's wrong effects."""
        model = self.environment.model
        operations = {
            name: one if one.writes else dataclasses.replace(one, replay=ReplayTable())
            for name, one in model.operations.items()
        }
        farm = Farm.open(self.farm.path)
        twin = farm.environments[self.environment.name]
        twin.model = Model(model.tables, operations | {operation.name: operation})
        twin.base = Base(model.tables, lambda table: {} if table in emptied else self.environment.base.rows(table))
        return [replay(trace, fresh, responder(farm.episode())) for trace, fresh in self._episodes]

    def _is_own(self, one: Compared) -> bool:
        call, operation = one.call, self.operation
        found = self.environment.model.operation_for(call.service, call.tool, call.arguments)
        return found is operation

    def _question(self, one: Compared) -> bytes:
        return hashlib.sha256(canonical(self.operation.unwrap(one.call.arguments), self.operation.defaults)).digest()


def _is_log(statement: Node, tables: dict[str, TableSpec]) -> bool:
    return tables[statement[1]].incidental and variables(statement) <= {"args"}


def _wrote(one: Compared) -> bool:
    return bool(one.answer and one.answer.changes)
