"""Stand-ins that a farm remembers, because an argument's name and shape would not give their originals away."""

from __future__ import annotations

import re
from collections.abc import Iterable

from toolfarm.common.values import Json
from toolfarm.replay.redaction import credentials, personal
from toolfarm.replay.redaction.stand_ins import TOKEN, StandIns, key_id

_CANDIDATE = re.compile(rf"{personal.PATTERN.pattern}|{personal.JOINED_NAME.pattern}|\w[\w-]*", re.ASCII)


class RecordedStandIns:
    def __init__(self, values: Iterable[str] = (), key_ids: Iterable[str] = ()) -> None:
        self.values: set[str] = set()
        self.key_ids = set(key_ids)
        self._has_look_alikes = False
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            self.values.add(value)
            self._has_look_alikes |= not TOKEN.fullmatch(value)

    def note(self, arguments: Json, name: str = "") -> None:
        """Takes a recorded call's redacted arguments."""
        if isinstance(arguments, str):
            for token in TOKEN.findall(arguments):
                self.key_ids.add(key_id(token))
                if not credentials.is_secret(name, ""):
                    self.values.add(token)
        elif isinstance(arguments, dict):
            for key, item in arguments.items():
                self.note(item, key)
        elif isinstance(arguments, list):
            for item in arguments:
                self.note(item, name)

    def swapped_in(self, value: Json, make: StandIns, name: str = "") -> Json:
        """Replaces what has one of these stand-ins. New values stay as they are, so tasks need no key."""
        if isinstance(value, dict):
            return {key: self.swapped_in(item, make, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.swapped_in(item, make, name) for item in value]
        if type(value) is int:
            recorded = self._recorded(str(value), make)
            return int(recorded) if recorded.isdigit() else value
        if not isinstance(value, str) or value in self.values:
            return value
        if (recorded := self._recorded(value, make, 2 if personal.is_personal(name) else 5)) != value:
            return recorded
        return _CANDIDATE.sub(lambda match: self._recorded(match[0], make), value) if len(value) < 2000 else value

    def _recorded(self, text: str, make: StandIns, shortest: int = 5) -> str:
        # Among short texts, a stranger's stand-in would too often be one of the farm's by chance.
        if shortest <= len(text) <= 400 and text not in self.values:
            if (token := make.token(text)) in self.values:
                return token
            if self._has_look_alikes and (look_alike := personal.disguised(text, make)) in self.values:
                return look_alike
        return text
