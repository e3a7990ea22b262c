"""Improving the world where results say something only indirectly: by what they leave out, add up to, or put first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolfarm.common.values import Json, is_number
from toolfarm.environments.sql.database import key_of, unsure_columns
from toolfarm.environments.sql.engine import execute
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.store.state import Row, State
from toolfarm.synth.sql.cells import plain
from toolfarm.synth.sql.recordings import Recorded
from toolfarm.synth.sql.world import Trial, World, agrees

_RUNS = 3000
"""How many statements the search may run."""
_CANDIDATES = 12


def refine_cells(world: World, trials: Sequence[Trial]) -> bool:
    """Give each cell that was never shown the value with which most reads agree. It stays a guess."""
    reads = {
        one.recorded.text: one
        for one in trials
        if one.result and one.recorded.rows is not None and one.recorded.verb == "select"
        if not any(name.lower() in one.recorded.text.lower() for name in one.before.layers)
    }
    search, is_changed = _Search(world, list(reads.values())), False
    for name, contents in world.contents.items():
        for at, row in enumerate(contents.rows):
            for column in (one for one in unsure_columns(contents.table, row) if one not in contents.table.key):
                better = search.improved(name, contents.rows[at], column)
                is_changed, contents.rows[at] = is_changed or better is not contents.rows[at], better
    return is_changed


class _Search:
    def __init__(self, world: World, reads: list[Trial]) -> None:
        self.world, self.state, self.runs = world, world.initial(), 0
        self.reads = {one.recorded: one for one in reads}

    def run(self, recorded: Recorded, state: State) -> Trial:
        self.runs += 1
        try:
            return Trial(recorded, state, execute(self.world.database(state), recorded.text))
        except (SqlError, Unsupported):
            return Trial(recorded, state)

    def improved(self, table: str, row: Row, column: str) -> Row:
        if self.runs > _RUNS:
            return row
        texts = {one: one.text.lower() for one in self.reads if table.lower() in one.text.lower()}
        own = [one for one, text in texts.items() if column.lower() in text or "*" in text]
        wrong = [one for one in own if not agrees(self.reads[one])]
        for value in self.candidates(table, row, column, wrong) if wrong else ():
            state, trial = self.state.fork(), row | {column: value}
            state.put(self.world.stored_name(table), key_of(self.world.contents[table].table, row), trial)
            if any(agrees(self.run(one, state)) for one in wrong[:8]):
                again = {one: self.run(one, state) for one in own}
                if sum(not agrees(one) for one in again.values()) < len(wrong):
                    self.state, self.reads = state, self.reads | again
                    return trial
        return row

    def candidates(self, table: str, row: Row, column: str, wrong: list[Recorded]) -> list[Json]:
        """What would make up the difference in a sum, and then the column's other values."""
        gaps = [gap for one in wrong[:8] for gap in _gaps(self.reads[one])]
        held = [other[column] for other in self.world.contents[table].rows[:1000]]
        shifted = (
            [round((row[column] or 0) + gap, 6) for gap in gaps]
            if any(map(is_number, held)) and type(row[column]) is not str
            else []
        )
        if not any(type(value) is float for value in held):
            shifted = [int(value) for value in shifted if value == int(value)]
        return [value for value in dict.fromkeys([*shifted[:4], *held]) if value != row[column]][:_CANDIDATES]


def _gaps(trial: Trial) -> Iterator[float]:
    for theirs, ours in zip(trial.recorded.rows or (), trial.result.rows if trial.result else ()):
        for shown, value in zip(map(plain, theirs), ours):
            if is_number(value) and str(shown).replace(".", "", 1).isdecimal() and float(shown) != value:
                yield float(shown) - value


def learn_orders(world: World, trials: Sequence[Trial]) -> bool:
    """A database that groups by hashing gives the groups in an order of its own, which is the same each time."""
    orders: dict[str, list[Json]] = {}
    for one in trials:
        if one.result and one.recorded.rows and "order by" not in one.recorded.text.lower() and not agrees(one):
            ours = {str(row[0]): row[0] for row in one.result.rows}
            theirs = [str(plain(row[0])) for row in one.recorded.rows]
            is_permuted = len(ours) == len(one.result.rows) and sorted(ours) == sorted(theirs) and list(ours) != theirs
            if is_permuted and len(theirs) > len(orders.get(one.result.columns[0], ())):
                orders[one.result.columns[0]] = [ours[name] for name in theirs]
    world.settings |= {"orders": orders} if orders else {}
    return bool(orders)
