"""One call while its rule runs, and the operators that need to know about it."""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Callable

from toolfarm.common.times import write_time
from toolfarm.common.values import ABSENT, Json, key_text
from toolfarm.environments.rules.sql import database_operators
from toolfarm.environments.store.state import Key, State

WORK_LIMIT = 5_000_000
"""Loop turns that one call may take."""
UNSURE = "_unsure"
"""A field on rows with values that were inferred, not seen. It lists those fields, or is true for all."""


class Unanswerable(Exception):
    """The rule cannot answer this call. The message says why."""


class Run:
    __slots__ = (
        "after",
        "blind",
        "db",
        "doubt",
        "given",
        "kept",
        "minted",
        "names",
        "partial",
        "path",
        "salt",
        "unsure",
        "work",
        "written",
    )

    def __init__(self, state: State, names: dict[str, Json], salt: str = "") -> None:
        self.db = self.after = state
        self.names = names
        self.salt = salt
        self.doubt = False
        self.partial = False
        """Whether it has searched, or missed a key in, a table of which the recordings show only a part."""
        self.blind = False
        """Whether it has followed a reference to a record that no recording shows."""
        self.unsure = False
        """Whether it shows a record whose values were inferred."""
        self.work = 0
        self.path: dict[str, None] = {}
        """The parts of the rule that it reached, in order."""
        self.minted: list[Json] = []
        self.given: dict[int, Json] = {}
        """Values to mint in place of made-up ones, by position: a recording's own, when it is replayed."""
        self.written: dict[tuple[str, Key], None] = {}
        self.kept: tuple[State, dict[tuple[str, Key], None]] | None = None

    def keep(self) -> None:
        """The writes so far will last even if the call is refused."""
        self.kept = self.after.fork(), dict(self.written)

    def roll_back(self) -> None:
        self.after, self.written = self.kept or (self.db, {})

    def writable(self, table: str, key: Key) -> State:
        if self.after is self.db:
            self.after = self.db.fork()
        self.written[table, key] = None
        return self.after

    def spend(self, turns: int) -> None:
        self.work += turns
        if self.work > WORK_LIMIT:
            raise Unanswerable(f"it needs more than {WORK_LIMIT:,} steps")

    def mint(self, value: Json) -> Json:
        self.minted.append(self.given.get(len(self.minted), value))
        return self.minted[-1]

    @property
    def ticks(self) -> int:
        return self.db.base.elapsed.ticks + self.db.ticks

    def noise(self, size: int, position: int) -> bytes:
        return hashlib.shake_128(f"{self.db.seed}/{self.ticks}/{self.salt}/{position}".encode()).digest(size)


@functools.lru_cache(maxsize=512)
def _alphabets(pattern: str) -> list[str]:
    """For each character of a pattern such as `T-[0-9a-f]{8}`, what it may be."""
    alphabets = []
    for members, count, plain in re.findall(r"\[((?:\\.|[^]])+)\](?:\{(\d{1,3})\})?|\\?(.)", pattern, re.DOTALL):
        spans = re.findall(r"(\w)-(\w)|\\?(.)", members)
        letters = "".join(one or "".join(map(chr, range(ord(low), ord(high) + 1))) for low, high, one in spans)
        alphabets += [plain or letters] * int(count or 1)
    return alphabets


def _fresh(run: Run, pattern: str, numeric: bool = False) -> Json:
    alphabets = _alphabets(pattern)
    noise = run.noise(len(alphabets), len(run.minted))
    made = "".join([letters[byte % len(letters)] for letters, byte in zip(alphabets, noise)])
    return run.mint(int(made) if numeric else made)


def _now(run: Run, spelling: str, start: float) -> Json:
    """The clock starts at `start`, in seconds since 1970, and moves a second with each change."""
    fraction = (int.from_bytes(run.noise(3, -1)) % 900_000 + 1001 * min(90, len(run.minted) + 1)) / 1e6
    return run.mint(write_time(max(start, run.db.base.elapsed.clock) + run.db.ticks + fraction, spelling))


def _view(run: Run, row: Json, *fields: str) -> Json:
    """These fields of a record, in this order: `name` or `shown=stored`, then `?` if it may be absent, or `!` for null.

    With no fields, all but the hidden ones, in the record's own order.
    """
    if UNSURE in row and (row[UNSURE] is True or not fields or any(one[1] in row[UNSURE] for one in _columns(fields))):
        run.doubt = run.unsure = True
    if not fields:
        return {name: value for name, value in row.items() if not name.startswith("_")}
    shown = {}
    for name, stored, if_absent in _columns(fields):
        if stored in row:
            shown[name] = row[stored]
        elif if_absent == "!":
            shown[name] = None
        elif not if_absent:
            run.doubt = True
    return shown


@functools.lru_cache(maxsize=4096)
def _columns(fields: tuple[str, ...]) -> list[tuple[str, str, str]]:
    marked = [(name[:-1], name[-1]) if name.endswith(("?", "!")) else (name, "") for name in fields]
    parts = [(*name.partition("="), if_absent) for name, if_absent in marked]
    return [(shown, stored or shown, if_absent) for shown, _, stored, if_absent in parts]


def _lookup(run: Run, listed: dict[str, Json], key: Json) -> Json:
    """A value from a list of those that were seen. Any other key is beyond the evidence."""
    run.doubt |= key_text(key) not in listed
    return listed.get(key_text(key), ABSENT)


def _added(run: Run, table: str, so_far: bool = False) -> int:
    return run.db.base.elapsed.added.get(table, 0) + (run.after if so_far else run.db).layer(table).added


def _known(run: Run, value: Json) -> Json:
    if value is ABSENT:
        raise Unanswerable("the recordings never showed what it asks for")
    return value


RUN_FUNCTIONS: dict[str, Callable[..., Json]] = {
    "fresh": _fresh,
    "now": _now,
    "view": _view,
    "lookup": _lookup,
    "known": _known,
    "step": lambda run: run.ticks + 1,
    "added": _added,
    **database_operators(Unanswerable),
}
