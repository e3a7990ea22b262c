"""The episodes that source is judged by. An author sees the open ones, and only the totals of the sealed ones."""

from __future__ import annotations

import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from toolfarm.common.values import KEY_SEPARATOR
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.store.state import Key, Row
from toolfarm.replay.definitions import Tools, resolve_tools
from toolfarm.replay.trace import Trace, result_text
from toolfarm.synth.learn.judge import Judge, Rows, Verdict
from toolfarm.synth.learn.trust import set_aside
from toolfarm.synth.prepare.continuity import Worlds, find_worlds
from toolfarm.synth.prepare.outages import marked_as_failed, transient_failures
from toolfarm.synth.prepare.training import TrainingTraces, arrange

SEALED_SHARE = 0.2
_WORD = re.compile(r"\\(?:[nrt]|u[0-9a-f]{4})|([A-Za-z0-9]+)")


@dataclass
class Recordings:
    traces: list[Trace]
    """What is no evidence, such as a transient failure, is marked as damaged."""
    continuous: frozenset[str]
    """The services whose sessions play on from one another."""
    sealed: frozenset[int] = frozenset()
    imported: frozenset[str] = frozenset()
    """Tables whose rows come from an export of the service's data."""

    @classmethod
    def of_farm(cls, farm: Farm) -> Recordings:
        traces, report = farm.traces(), farm.report()
        traces = marked_as_failed(traces, transient_failures(traces))
        worlds = Worlds(assumed=report["continuity"])
        if {"varied", "drifting"} & {*worlds.assumed.values()}:
            worlds.conflicts = find_worlds(traces, resolve_tools(traces)).conflicts
        training = arrange(traces, worlds)
        marked = training.restore([trace.calls for trace in training.traces], traces)
        for trace, calls in zip(traces, marked):
            trace.calls = [one if one.damaged else call for call, one in zip(trace.calls, calls)]
        continuous = frozenset(service for service, kind in worlds.assumed.items() if kind == "continuous")
        return cls(traces, continuous, imported=frozenset(each["table"] for each in report.get("state", ())))

    def sealing(self, share: float = SEALED_SHARE, seen: Collection[str] = ()) -> Recordings:
        """With the episodes sealed that the build's trial set aside first, of those that no author has `seen`."""
        calling = [number for number, trace in enumerate(self.traces) if trace.calls]
        unseen = [number for number in calling if self.traces[number].id not in seen] or calling
        wanted = share * len(calling)
        if len(unseen) < len(calling) and len(unseen) <= round(wanted):
            return self._with_sealed(unseen)
        chosen = set_aside(
            [self.traces[at] for at in unseen], wanted / len(unseen), is_continuous=bool(self.continuous)
        )
        return self._with_sealed(unseen[at] for at in chosen)

    def opening(self, ids: Collection[str]) -> Recordings:
        """With all but these episodes sealed."""
        return self._with_sealed(at for at, trace in enumerate(self.traces) if trace.calls and trace.id not in ids)

    def _with_sealed(self, numbers: Iterable[int]) -> Recordings:
        sealed = frozenset(numbers)
        return self if sealed == self.sealed else dataclasses.replace(self, sealed=sealed)

    @property
    def open(self) -> list[int]:
        return [number for number in range(len(self.traces)) if number not in self.sealed]

    @cached_property
    def tools(self) -> Tools:
        return resolve_tools(self.traces)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.traces, self.continuous)

    def arranged(self) -> TrainingTraces:
        return arrange(self.traces, Worlds(assumed=dict.fromkeys(self.continuous, "continuous")))

    def play_sealed(self, model: Model, rows: Rows) -> Verdict:
        """As new episodes would go: without the records that only sealed episodes show, which the learner kept.

        A record that open episodes need stays, though they never name it: a listing may count it.
        """
        shown, hidden = self._mentions
        fewer: dict[str, dict[Key, Row]] = {}
        for table, own in rows.items():
            if table in model.tables and not model.tables[table].incidental and table not in self.imported:
                known = {key: row for key, row in own.items() if shown.names(key) or not hidden.names(key)}
                fewer |= {table: known} if len(known) < len(own) else {}
        errors = cache(lambda: self.judge.play(model, rows, self.open).errors)

        def harms(change: Rows) -> bool:
            found = self.judge.play(model, {**rows, **change}, self.open).errors
            return found > 0 and found > errors()

        if fewer and harms(fewer):
            fewer = {table: known for table, known in fewer.items() if len(fewer) > 1 and not harms({table: known})}
        return self.judge.play(model, {**rows, **fewer}, self.sealed)

    @cached_property
    def _mentions(self) -> tuple[_Mentions, _Mentions]:
        return _Mentions([self.traces[at] for at in self.open]), _Mentions([self.traces[at] for at in self.sealed])


class _Mentions:
    """For each word, the calls that send or show it."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        calls = (call for trace in traces for call in trace.calls)
        self._calls = list(
            {(json.dumps(call.arguments), result_text(call.result) or str(call.result)) for call in calls}
        )
        self._numbers: dict[str, set[int]] = defaultdict(set)
        for number, (sent, shown) in enumerate(self._calls):
            for word in _words(f"{sent} {shown}"):
                self._numbers[word].add(number)

    def names(self, key: Key) -> bool:
        """Whether one call has all of the key's words. In JSON, a phrase must be a whole value."""
        having = [self._numbers.get(word, set()) for word in _words(key)]
        phrases = [json.dumps(part) for part in key.split(KEY_SEPARATOR) if " " in part and part.isascii()]
        return not having or any(
            shown[:1] not in "[{" or all(phrase in sent or phrase in shown for phrase in phrases)
            for sent, shown in map(self._calls.__getitem__, set.intersection(*having))
        )


def _words(text: str) -> Iterable[str]:
    return {*_WORD.findall(text.lower())} - {""}
