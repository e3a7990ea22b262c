"""One agent's private copy of some environments. MCP, task walks and training all go through `Episode.call`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.calllog import CallLog, MemoryLog
from toolfarm.environments.episode.faults import Faults, fault_result
from toolfarm.environments.model.model import SOURCE, Answer
from toolfarm.environments.model.schemas import within_schema
from toolfarm.environments.model.toolset import Route, Toolset, did_you_mean
from toolfarm.environments.sql.declared import declared_tables
from toolfarm.environments.store.deltas import apply, delta
from toolfarm.environments.store.export import Export
from toolfarm.environments.store.state import Change, State
from toolfarm.errors import NotFoundError, SuiteError
from toolfarm.replay.trace import text_result

FAULT = "toolfarm/fault"


class Episode:
    """Made by `Farm.episode`. It holds only what its calls changed, and is not safe to share between threads."""

    __slots__ = (
        "_attempts",
        "_faults",
        "_logged",
        "_records",
        "_states",
        "_toolset",
        "call_count",
        "doubtful_calls",
        "log",
        "seed",
    )

    def __init__(self, toolset: Toolset, seed: int, records: Sequence[JsonObject], faults: Faults | None) -> None:
        for record in records:
            _check_record(record, toolset)
        self._toolset = toolset
        self._records = records
        self._faults = faults
        self.seed = seed
        self.reset()

    def __repr__(self) -> str:
        return f"<Episode of {len(self._toolset.routes)} tools, seed {self.seed}, after {self.call_count} calls>"

    @property
    def environments(self) -> list[str]:
        return list(self._toolset.environments)

    @property
    def tools(self) -> dict[str, JsonObject]:
        """MCP definitions by served name. Episodes share them, so do not change them."""
        return self._toolset.tools

    @property
    def routes(self) -> dict[str, Route]:
        """The environment, service and recorded name behind each served name."""
        return self._toolset.routes

    @property
    def instructions(self) -> str:
        return self._toolset.instructions

    @property
    def calls(self) -> list[JsonObject]:
        """The call log. In a very long episode it loses its oldest entries, but the two counters stay exact."""
        return self.log.entries()

    @property
    def history(self) -> list[Change]:
        """Every change that a call made to a record, in order."""
        return list(self.changes())

    def changes(self) -> Iterator[Change]:
        """`history` one change at a time, since all the versions of a growing record may take much memory."""
        states: dict[str, State] = {}
        for environment, deltas in _deltas(self.log.steps()):
            if environment not in states:
                states[environment] = self._initial(environment)
            yield from filter(states[environment].is_change, apply(states[environment], deltas))

    def served_name(self, service: str, tool: str) -> str:
        return self._toolset.served_names[service, tool]

    def redact(self, arguments: JsonObject) -> JsonObject:
        """The arguments as `call` takes them, with stand-ins for secrets. Keep these, never the originals."""
        return self._toolset.redact(arguments)

    def reset(self) -> None:
        """Go back to the initial state, with the same seed."""
        self._states: dict[str, State] = {}
        self._attempts: dict[str, tuple[int, bool]] = {}
        self._logged: dict[str, State] = {}
        """Each state as the steps in the log leave it."""
        self.log: CallLog = MemoryLog()
        self.call_count = 0
        self.doubtful_calls = 0

    def fork(self) -> Episode:
        """An independent episode that goes on from here."""
        twin = Episode(self._toolset, self.seed, (), self._faults)
        twin._records = self._records
        twin._states = {name: state.fork() for name, state in self._states.items()}
        twin._attempts = dict(self._attempts)
        twin._logged = dict(self._logged)
        twin.log = self.log.fork()
        twin.call_count, twin.doubtful_calls = self.call_count, self.doubtful_calls
        return twin

    def state(self, environment: str) -> State:
        """The live records of one environment."""
        state = self._states.get(environment)
        if state is None:
            if environment not in self._toolset.environments:
                raise NotFoundError(f"This episode has no environment {environment!r}.", "Create one that has.")
            state = self._states[environment] = self._initial(environment)
            self._logged[environment] = state.fork()
        return state

    def call(self, tool: str, arguments: JsonObject | None = None) -> Answer:
        """Answer a call. A refusal or a miss is an answer too; only an unknown tool raises."""
        if tool not in self._toolset.routes:
            raise NotFoundError(
                f"Unknown tool: {tool}.", f"{did_you_mean(tool, self.routes)}List the tools to see their names."
            )
        # Records may come to hold parts of the arguments, which the caller is free to change afterwards.
        return self.take(tool, _copied(self.redact(arguments or {})))

    def take(self, tool: str, arguments: JsonObject) -> Answer:
        """`call` for a server: the tool is known, and the arguments are redacted and will never be changed."""
        route = self._toolset.routes[tool]
        fault = self._fault(self._faults, tool, route) if self._faults else None
        answer = fault or self._answer(route, arguments)
        entry = {
            "index": self.call_count,
            "tool": tool,
            "arguments": arguments,
            "result": answer.result,
            "source": answer.source,
            "refused": answer.refused,
            "write": bool(answer.changes),
        }
        if answer.reason:
            entry["reason"] = answer.reason
        if answer.nearest:
            entry["nearest"] = answer.nearest
        if fault:
            entry["fault"] = True
        elif answer.source in ("guess", "miss"):
            self.doubtful_calls += 1
        self.log.add(entry, self._step(tool, route.environment), self.doubtful_calls)
        self.call_count += 1
        return answer

    def diff(self) -> list[JsonObject]:
        """The changes to records since the initial state."""
        return [
            {
                "environment": environment,
                "table": change.table,
                "key": change.key,
                "op": "create" if change.before is None else "delete" if change.after is None else "update",
                "before": change.before,
                "after": change.after,
            }
            for environment in sorted(self._states)
            for change in self._changes(environment)
        ]

    def database(self, environment: str | None = None) -> bytes:
        """A SQLite file with the tables of one environment, or of them all, as they are now."""
        names = self.environments if environment is None else [environment]
        with contextlib.closing(Export({name: self.state(name) for name in names}, declared_tables)) as export:
            return export.connection.serialize()

    def restore(self, steps: Sequence[JsonObject]) -> None:
        """Go on as if the calls with these steps had been made. The log and the counters are left to the caller."""
        for step in steps:
            if "attempt" in step:
                tool, count, struck = step["attempt"]
                self._attempts[tool] = count, struck
        for environment, deltas in _deltas(steps):
            state = self.state(environment)
            for _ in apply(state, deltas):
                pass
            self._logged[environment] = state.fork()

    def _step(self, tool: str, environment: str) -> JsonObject | None:
        """What the call that was just answered did to the episode."""
        step = {"attempt": [tool, *self._attempts[tool]]} if self._faults else None
        state = self._states.get(environment)
        if state is None or state.layers is self._logged[environment].layers:
            return step
        before, self._logged[environment] = self._logged[environment], state.fork()
        return {**(step or {}), "environment": environment, "delta": delta(before, state)}

    def _initial(self, environment: str) -> State:
        state = State(self._toolset.environments[environment].base, self.seed)
        stocked = state.fork()
        for record in self._records:
            if record["environment"] == environment and record["row"] is None:
                stocked.delete(record["table"], record["key"])
            elif record["environment"] == environment:
                stocked.put(record["table"], record["key"], record["row"])
        # Recordings of these tables no longer hold, but ids and the clock stay as they are without the records.
        state.commit(stocked, b"records")
        state.ticks = 0
        return state

    def _changes(self, environment: str) -> list[Change]:
        state = self._states[environment]
        own = {(r["table"], r["key"]): r["row"] for r in self._records if r["environment"] == environment}
        if not own:
            return state.diff()
        others = [change for change in state.diff() if (change.table, change.key) not in own]
        return others + list(filter(state.is_change, (Change(*at, row, state.get(*at)) for at, row in own.items())))

    def _answer(self, route: Route, arguments: JsonObject) -> Answer:
        state, toolset = self.state(route.environment), self._toolset
        if state.layers:
            return self._work_out(route, state, arguments)
        # A rule may echo its arguments, so their order and 1 against 1.0 count here.
        setting, question = (toolset.environments[route.environment].model, route, self.seed), repr(arguments)
        answer = toolset.memo.recall(setting, question)
        if answer is None:
            answer = self._work_out(route, state, arguments)
            if not state.layers:
                toolset.memo.keep(setting, question, answer)
        return answer

    def _work_out(self, route: Route, state: State, arguments: JsonObject) -> Answer:
        environment, service, tool = self._toolset.environments[route.environment], route.service, route.tool
        check = environment.checks[service, tool]
        if breaches := check.breaches(arguments):
            trial = environment.model.answer(state.fork(), service, tool, arguments)
            if not check.stands(breaches, trial.source, refused=trial.refused):
                message = f"Invalid arguments for {tool}: {'; '.join(breaches.values())}"
                # A guess, since the real service would put it in its own words, or might not mind.
                return _refusal(text_result(message, is_error=True), {SOURCE: "guess"}, trial.operation)
        if (output := environment.output_checks.get((service, tool))) is None:
            return environment.model.answer(state, service, tool, arguments)
        before = state.fork()
        answer = within_schema(environment.model.answer(state, service, tool, arguments), output)
        if answer.source == "miss":
            self._states[route.environment] = before
        return answer

    def _fault(self, faults: Faults, tool: str, route: Route) -> Answer | None:
        attempt, just_failed = self._attempts.get(tool, (0, False))
        strikes = not just_failed and faults.strikes(self.seed, tool, attempt)
        self._attempts[tool] = attempt + 1, strikes
        if not strikes:
            return None
        recorded = self._toolset.environments[route.environment].recorded_faults(route.service, route.tool)
        meta = {SOURCE: "replay" if recorded else "guess", FAULT: True}
        return _refusal(fault_result(recorded, self.seed, tool, attempt), meta, route.tool)


def _deltas(steps: Iterable[JsonObject]) -> Iterator[tuple[str, Iterator[JsonObject]]]:
    """Each run of consecutive deltas to one environment."""
    for environment, some in groupby((step for step in steps if "delta" in step), lambda step: step["environment"]):
        yield environment, (step["delta"] for step in some)


def _copied(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _copied(item) for name, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


def _refusal(result: JsonObject, meta: JsonObject, operation: str) -> Answer:
    return Answer(result={**result, "_meta": meta}, source=meta[SOURCE], operation=operation, refused=True)


def _check_record(record: JsonObject, toolset: Toolset) -> None:
    kinds: JsonObject = {"environment": str, "table": str, "key": str, "row": dict | None}
    if not isinstance(record, dict) or not all(isinstance(record.get(name, 0), kind) for name, kind in kinds.items()):
        raise SuiteError(
            f"{record!r:.200} is not an initial record.", "Give `environment`, `table` and `key` as text, and a `row`."
        )
    environment = toolset.environments.get(record["environment"])
    if environment is None or record["table"] not in environment.model.tables:
        raise SuiteError(
            f"An initial record is for {record['environment']}.{record['table']}, which is no table of this episode.",
            "`toolfarm show FARM ENVIRONMENT` lists the tables.",
        )
