"""How new each recorded call is to a body of other recordings. No rule is involved, so nothing can leak."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

from toolfarm.replay.trace import Call, Trace, result_text, text_result
from toolfarm.synth.learn.judge.values import tokens_in
from toolfarm.synth.learn.splitting import question


class Novelty(enum.Enum):
    REPEAT = "the others have the same call with the same answer"
    FAMILIAR = "it holds no value that the others never show"
    ASKS_NEW = "only its arguments hold such values"
    UNSEEN = "its answer holds values that the others never show"
    UNCALLED = "the others never call its tool"


class Novelties:
    def __init__(self, traces: Sequence[Trace], fresh: Collection[str]) -> None:
        """`fresh` are the ids and times that the service made up, which are always new."""
        self._marks: list[list[tuple[Hashable, Hashable, frozenset[str], set[str]]]] = []
        self._holders: dict[Hashable, set[int]] = defaultdict(set)
        shown: dict[str, frozenset[str]] = {}
        for number, trace in enumerate(traces):
            sent, marks = set[str](), list[tuple[Hashable, Hashable, frozenset[str], set[str]]]()
            for call in trace.calls:
                text = result_text(call.result)
                if text not in shown:
                    shown[text] = frozenset(token for token in tokens_in(call.result) if token not in fresh)
                asked = {token for token in _sent(call) if token not in fresh}
                sent |= asked
                marks.append(((call.service, call.tool), (question(call), hash(text)), shown[text] - sent, asked))
            self._marks.append(marks)
            for mark in {mark for tool, whole, tokens, _ in marks for mark in (tool, whole, *tokens)} | sent:
                self._holders[mark].add(number)

    def of(self, episode: int, without: frozenset[int]) -> list[Novelty]:
        """For each call of the episode, against all episodes but these."""

        def is_new(mark: Hashable) -> bool:
            return self._holders[mark] <= without

        def novelty(tool: Hashable, whole: Hashable, tokens: frozenset[str], asked: set[str]) -> Novelty:
            if is_new(tool):
                return Novelty.UNCALLED
            if not is_new(whole):
                return Novelty.REPEAT
            if any(map(is_new, tokens)):
                return Novelty.UNSEEN
            return Novelty.ASKS_NEW if any(map(is_new, asked)) else Novelty.FAMILIAR

        return [novelty(*marks) for marks in self._marks[episode]]


def _sent(call: Call) -> set[str]:
    return tokens_in(text_result(question(call).decode(errors="replace")))
