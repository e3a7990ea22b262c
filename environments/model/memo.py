"""Answers that were given in the initial state. Rollouts of one task mostly open with the same reads."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

import orjson

from toolfarm.environments.model.model import Answer

MAX_BYTES = 1 << 22
"""Of questions and results as text. Beyond this, the memo starts afresh."""
_MAX_ENTRY_BYTES = 1 << 16
_OVERHEAD_BYTES = 200


class Memo:
    """One serves a whole farm. Each caller gets a result of its own, which it may change."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Hashable, str], tuple[bytes, Answer]] = {}
        self._size = 0

    def recall(self, setting: Hashable, question: str) -> Answer | None:
        found = self._kept.get((setting, question))
        if found is None:
            return None
        text, first = found
        result = orjson.loads(text)
        return Answer(result, first.source, first.operation, first.refused, [], first.value, reason=first.reason)

    def keep(self, setting: Hashable, question: str, answer: Answer) -> None:
        """The answer must have changed nothing, and follow from the setting and the question alone."""
        if answer.minted or answer.nearest:
            return
        try:
            text = orjson.dumps(answer.result)
        except TypeError:  # a huge integer or a lone surrogate
            return
        size = len(text) + len(question) + _OVERHEAD_BYTES
        if size > _MAX_ENTRY_BYTES or orjson.loads(text) != answer.result:
            return
        if self._size + size > MAX_BYTES:
            self._kept, self._size = {}, 0
        self._kept[setting, question] = text, dataclasses.replace(answer, result={})
        self._size += size
