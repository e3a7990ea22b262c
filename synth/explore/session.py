"""Calling the real server: the budget, the recordings, and what has been seen in the initial world and since."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random

from toolfarm.errors import ServerError
from toolfarm.replay.canonical import canonical
from toolfarm.replay.live import AccessError
from toolfarm.replay.trace import Call, Trace, result_text
from toolfarm.synth.explore import seen_records
from toolfarm.synth.explore.drawing import Draft, Drawer
from toolfarm.synth.explore.generators import DATE
from toolfarm.synth.explore.seen_records import Record, Stock
from toolfarm.synth.explore.service import Service, Tool, answered
from toolfarm.synth.learn import priors
from toolfarm.synth.prepare.continuity import Continuity

MAX_FAILURES = 3
"""A tool that has hung or ended the server this often is not called again."""
MAX_DATES = 200


class EpisodeOver(Exception):
    """The budget is spent, or the server gave no answer."""


@dataclass(slots=True)
class Reply:
    draft: Draft
    text: str
    refused: bool
    empty: bool
    records: list[Record]
    news: bool = False
    """It showed a record, or a field of one, for the first time."""

    @property
    def useful(self) -> bool:
        return not (self.refused or self.empty)


def call_key(draft: Draft) -> tuple[str, bytes]:
    return draft.tool.name, canonical(draft.arguments, {})


class View:
    """What is known of the world at some moment."""

    def __init__(self, earlier: View | None = None) -> None:
        self.stock: Stock = Stock(earlier.stock if earlier else None)
        self.reads: dict[tuple[str, bytes], Reply] = dict(earlier.reads) if earlier else {}
        """The latest reply to each read."""


class Session:
    def __init__(
        self,
        service: Service,
        name: str,
        tools: Sequence[Tool],
        budget: int,
        rng: Random,
        keep: Callable[[Trace], None],
    ) -> None:
        """`keep` is given each episode as it ends."""
        self.tools, self.rng, self.drawer = list(tools), rng, Drawer(tools, rng)
        self.name, self.budget, self.spent = name, budget, 0
        self.initial = self.view = View()
        """Until an episode's first write, these are one."""
        self.shown_by: dict[str, dict[tuple[str, bytes], Draft]] = defaultdict(dict)
        """For each value, the reads that have shown it."""
        self.continuity: Continuity = "auto"
        self.calls: list[Call] = []
        """This episode's."""
        self.failures: dict[str, list[str]] = defaultdict(list)
        self.successes: Counter[str] = Counter()
        self._service, self._keep = service, keep
        self._dirty = self._broken = False
        self._witness: tuple[Reply, Reply] | None = None
        """A read, as it was in the initial world and as the last episode left it."""

    @property
    def reads(self) -> list[Tool]:
        return [tool for tool in self.tools if not tool.writes]

    def begin(self) -> None:
        """Begin an episode, and find out, until that is settled, whether resetting puts the data back."""
        last = self.view
        if self._broken or (self._dirty and self.continuity != "continuous"):
            self._service.reset()
        self._dirty = self._broken = False
        if self.continuity == "continuous":
            return
        self.view = self.initial
        if self.continuity == "auto" and self._witness:
            (before, after), self._witness = self._witness, None
            text = self.call(before.draft).text
            if text == before.text:
                self.continuity = "reset"
            elif text == after.text:
                self.continuity, self.view = "continuous", last

    def end(self) -> None:
        calls, self.calls = self.calls, []
        if calls:
            self._keep(Trace("", calls))

    def call(self, draft: Draft) -> Reply:
        tool = draft.tool
        if self.spent >= self.budget or tool not in self.tools:
            raise EpisodeOver
        self.spent += 1
        arguments = copy.deepcopy(draft.arguments)
        try:
            call = answered(self._service, Call(tool.name, arguments, {}, self.name), is_read=not tool.writes)
        except AccessError:
            raise
        except ServerError as error:
            self._note_failure(tool, error)
            raise EpisodeOver from error
        self.calls.append(call)
        result = call.result
        value, kind = seen_records.decode(result), " ".join(priors.nouns(tool.name))
        refused = seen_records.is_refusal(result, value)
        records = [] if refused else list(islice(seen_records.records_in(value, kind), seen_records.MAX_RECORDS))
        reply = Reply(draft, result_text(result), refused, seen_records.is_empty(result, value), records)
        self.drawer.learn(draft, success=reply.useful, complaint=reply.text if refused else "")
        self.successes[tool.name] += not refused
        if tool.writes:
            self._note_write(reply, kind)
        else:
            self._note_read(reply)
        return reply

    def _note_failure(self, tool: Tool, error: ServerError) -> None:
        self._broken = True
        self.failures[tool.name].append(error.cause)
        if len(self.failures[tool.name]) >= MAX_FAILURES:
            self.tools.remove(tool)
        if not self.tools:
            raise error

    def _note_write(self, reply: Reply, kind: str) -> None:
        self._dirty, self._witness = True, None
        if self.view is self.initial:
            self.view = View(self.initial)
        if reply.useful and not reply.draft.tool.removes:
            # A write that only acknowledges has still made something that later calls can name.
            for record in [*seen_records.records_in(reply.draft.arguments, kind), *reply.records]:
                self.view.stock.add(record)

    def _note_read(self, reply: Reply) -> None:
        key, arguments = call_key(reply.draft), reply.draft.arguments
        given = [
            one for one in reply.draft.fillings if one.slot.is_key and one.slot.required and one.holder is arguments
        ]
        before = self.initial.reads.get(key)
        if self._dirty and before and before.text != reply.text:
            self._witness = before, reply
        self.view.reads[key] = reply
        for record in reply.records:
            # A record that was listed under a parent may name it nowhere else.
            parents = {one.slot.name: [one.value] for one in given if [one.value] not in record.fields.values()}
            record.fields |= {name: value for name, value in parents.items() if name not in ("id", *record.fields)}
            reply.news |= self.view.stock.add(record)
            for text in record.texts():
                self.shown_by[text][key] = reply.draft
                if len(self.drawer.dates) < MAX_DATES and DATE.match(text):
                    self.drawer.dates.append(text)
