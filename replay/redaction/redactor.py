"""Applying redaction to traces, and to the arguments that a served farm receives."""

from __future__ import annotations

import dataclasses
import json
import logging
import pickle
import re
import secrets
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from urllib.parse import quote

from toolfarm.common.values import Json, JsonObject, to_json
from toolfarm.errors import TraceError
from toolfarm.replay.files.values import parse_json, parse_repr
from toolfarm.replay.formats.native import trace_to_json
from toolfarm.replay.redaction import credentials, personal
from toolfarm.replay.redaction.key import KEY_SETTING, key_place, load_key
from toolfarm.replay.redaction.known import KnownValues
from toolfarm.replay.redaction.recorded import RecordedStandIns
from toolfarm.replay.redaction.stand_ins import NUMBERS, PREFIX, TOKEN, StandIns
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Call, Lookup, Trace

_ESCAPED_STRING = re.compile(rf"(?<!\\){credentials.QUOTED}|(?:(?<=[:,] )|(?<=[\[{{])){credentials.SINGLE_QUOTED}")
_WORDS = re.compile(r"""[^\s"'\\]{6,}"""), re.compile(r"\w[\w.~+-]{4,}\w")
_PASSES = 8
_VERBATIM = ("type", "mimeType", "data", "blob")

_log = logging.getLogger("toolfarm")


class Redactor:
    """Replaces credentials, and on request personal data and the user's own patterns, with keyed stand-ins.

    Equal values get equal stand-ins, and redacting twice changes nothing. Without a `key`, the user's own is used.
    """

    def __init__(
        self,
        key: bytes | None = None,
        *,
        credentials: bool = True,
        personal: bool = False,
        patterns: Iterable[str] = (),
    ) -> None:
        self._make = StandIns(load_key if key is None else lambda: key)
        self._credentials = credentials
        self._personal = personal
        self._patterns = list(map(_compile, patterns))
        self._secrets = KnownValues()
        self._people = KnownValues()
        self._plain_secrets = KnownValues()
        """Secrets that could be ordinary words, and so are looked for only in what people said."""
        self._made: set[str | int] = set()
        self._recorded = RecordedStandIns()
        self._kept: set[str] = set()
        """The look-alike stand-ins of the trace in hand."""
        self._serving = False

    @classmethod
    def serving(cls, settings: JsonObject | None) -> Redactor:
        """The redactor for a farm's incoming arguments, from what `settings()` gave at its build."""
        settings = settings or {}
        redactor = cls(credentials=settings.get("credentials", True))
        redactor._make = StandIns(_any_key)
        redactor._recorded = RecordedStandIns(settings.get("stand_ins", ()), settings.get("key_ids", ()))
        redactor._serving = True
        return redactor

    def settings(self) -> JsonObject:
        """What a farm keeps. It holds no key, no original value and none of the user's patterns."""
        key_ids, stand_ins = sorted(self._recorded.key_ids), sorted(self._recorded.values)
        used = {"credentials": self._credentials, "personal": self._personal, "patterns": len(self._patterns)}
        return {**used, "key_ids": key_ids, "stand_ins": stand_ins}

    @property
    def replaced(self) -> int:
        """How many different values have been replaced."""
        return len(self._made)

    def summary(self) -> str:
        """A sentence for the user, or "" if nothing was replaced."""
        return (
            f"Replaced {counted(self.replaced, 'value')} with stand-ins. The key is {key_place()}."
            if self._made
            else ""
        )

    def traces(self, traces: Iterable[Trace]) -> Iterator[Trace]:
        """Redacted copies. A secret that only a later trace gives away is taken out of the earlier ones too."""
        if isinstance(traces, Sequence):
            first = [(self.trace(trace), self.learned) for trace in traces]
            yield from (self._caught_up(*pair) for pair in first)
            return
        # A file without a name keeps memory flat, and nothing else can write to it.
        with tempfile.TemporaryFile() as spool:
            count = 0
            for trace in traces:
                pickle.dump((self.trace(trace), self.learned), spool)
                count += 1
            spool.seek(0)
            yield from (self._caught_up(*pickle.load(spool)) for _ in range(count))

    @property
    def learned(self) -> int:
        """Grows when a value is recognised that traces redacted before may still hold."""
        return len(self._secrets.stand_ins) + len(self._people.stand_ins) + len(self._plain_secrets.stand_ins)

    def _caught_up(self, trace: Trace, learned: int) -> Trace:
        if learned == self.learned:
            return trace
        text = to_json(trace_to_json(trace)).decode()
        is_stale = any(known.candidates(text) for known in (self._secrets, self._people, self._plain_secrets))
        return self._trace(trace) if is_stale else trace

    def trace(self, trace: Trace) -> Trace:
        """A redacted copy. Values that were recognised in earlier traces are replaced in this one too."""
        self._kept = set(trace.stand_ins)
        if self._personal:
            self._note_people([[call.arguments, call.result] for call in trace.calls])
            self._note_people([[lookup.params, lookup.result] for lookup in trace.lookups])
        learned = self.learned
        return self._caught_up(self._trace(trace), learned)

    def value(self, value: Json) -> Json:
        """A redacted copy of any JSON, such as an export of a service's data. Give the traces first."""
        self._kept = set()
        if self._personal:
            self._note_people(value)
        redacted = self._value(self._value(value))
        self._recorded.add(self._kept)
        return redacted

    def tools(self, tools: dict[str, list[JsonObject]]) -> dict[str, list[JsonObject]]:
        """Definitions by service, without the secrets in their examples and defaults."""
        return {service: list(map(self._definition, definitions)) for service, definitions in tools.items()}

    def arguments(self, arguments: JsonObject) -> JsonObject:
        """A call's arguments as the recordings have them. With nothing to replace, this is the same object."""
        if self._recorded.values:
            arguments = self._recorded.swapped_in(arguments, self._make)
        if not (self._credentials and credentials.worth_a_look(arguments)):
            return arguments
        redacted: JsonObject = self._value(arguments)
        return redacted

    def note_secret(self, secret: str) -> None:
        """Has a credential replaced from now on that nothing in the traces marks as one, such as a header's value."""
        if self._credentials:
            credentials.hidden(secret, self._hide)

    def note_originals(self, text: str, stand_ins: Collection[str]) -> None:
        """Has the words of a text replaced from now on that another redactor with this key made stand-ins for."""
        if self._credentials and stand_ins:
            for word in dict.fromkeys(word for pattern in _WORDS for word in pattern.findall(text)):
                if credentials.is_distinctive(word) and self._make.token(word) in stand_ins:
                    self._hide(word)

    @property
    def secrets(self) -> Collection[str]:
        """The credentials that are replaced wherever they turn up, in the order that they were recognised."""
        return self._secrets.stand_ins.keys()

    def _trace(self, trace: Trace) -> Trace:
        self._kept = set(trace.stand_ins)
        calls = list(map(self._call, trace.calls))
        said = [self._spread(self._plain_secrets, self._text(text)) for text in trace.user_messages]
        instructions = {service: self._text(text) for service, text in trace.instructions.items()}
        redacted = Trace(self._text(trace.id), calls, self.tools(trace.tools), instructions, said, self._kept)
        redacted.lookups = list(map(self._lookup, trace.lookups))
        self._recorded.add(self._kept)
        self._kept = set()
        return redacted

    def _call(self, call: Call) -> Call:
        arguments = self._value(call.arguments)
        self._recorded.note(arguments)
        result = {key: item if key == "content" else self._value(item) for key, item in call.result.items()}
        result["content"] = list(map(self._block, call.result.get("content", ())))
        return dataclasses.replace(call, arguments=arguments, result=result)

    def _lookup(self, lookup: Lookup) -> Lookup:
        params = self._value(lookup.params)
        self._recorded.note(params)
        result = {key: self._part(key, item) for key, item in lookup.result.items()}
        return dataclasses.replace(lookup, params=params, result=result)

    def _part(self, key: str, value: Json) -> Json:
        """Part of a resource or a prompt, in which content blocks may stand at any depth."""
        if key in ("contents", "messages", "content") and isinstance(value, list):
            return [self._part(key, item) for item in value]
        if key == "messages" and isinstance(value, dict):
            return {name: self._part(name, item) for name, item in value.items()}
        return self._block(value) if key in ("contents", "content") and isinstance(value, dict) else self._value(value)

    def _block(self, block: JsonObject) -> JsonObject:
        return {
            key: self._block(item)
            if isinstance(item, dict) and key == "resource"
            else item
            if key in _VERBATIM
            else self._value(item)
            for key, item in block.items()
        }

    def _definition(self, value: Json, name: str = "") -> Json:
        # A schema's `password` describes a field and holds none, unless it has a default.
        if isinstance(value, dict):
            return {
                key: self._value(item, name)
                if key in ("default", "const", "examples") and name != "properties"
                else item
                if key in ("name", "type", "required") and name != "properties"
                else self._definition(item, key)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._definition(item, name) for item in value]
        return self._text(value, named=False) if isinstance(value, str) else value

    def _value(self, value: Json, name: str = "") -> Json:
        if isinstance(value, str):
            if self._credentials and name and credentials.is_secret(name, value):
                return credentials.hidden(value, self._hide)
            return self._text(value)
        if isinstance(value, dict):
            if self._credentials and credentials.is_secret_pair(value.get("name"), value.get("value")):
                value = {**value, "value": credentials.hidden(value["value"], self._hide)}
            return {self._text(key): self._value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, name) for item in value]
        if type(value) is int:
            if self._credentials and value not in NUMBERS and credentials.is_secret(name, ""):
                return self._hide_number(value)
            if self._personal or self._patterns:
                return int(self._text(str(value)))
        return value

    def _text(self, text: str, named: bool = True) -> str:
        suspect = self._credentials and credentials.may_hold_secret(text)
        if not (suspect or self._personal or self._patterns or self._secrets.candidates(text)):
            return text
        if "\\" in text:
            text = _ESCAPED_STRING.sub(lambda match: self._literal(match[0], named), text)
        # A stand-in and the text beside it can look like another secret, which a second redaction would replace.
        for _ in range(_PASSES):
            before = text
            if suspect:
                text = credentials.hide_in_text(text, self._hide, self._hide_number, named=named)
            text = self._spread(self._secrets, text)
            if text == before:
                break
        return self._disguise(text) if self._personal or self._patterns else text

    def _literal(self, literal: str, named: bool) -> str:
        """Looks inside a string of JSON or Python text, which may itself be such text."""
        if "\\" not in literal:
            return literal
        try:
            inner = parse_json(literal) if literal[0] == '"' else parse_repr(literal)
        except ValueError:
            return literal
        redacted = self._text(inner, named)
        if redacted == inner:
            return literal
        return json.dumps(redacted, ensure_ascii=literal.isascii()) if literal[0] == '"' else repr(redacted)

    def _spread(self, known: KnownValues, text: str) -> str:
        if not known.stand_ins or not (pattern := known.pattern_for(text)):
            return text
        return re.sub(f"{TOKEN.pattern}|{pattern}", lambda match: known.stand_ins.get(match[0], match[0]), text)

    def _hide(self, secret: str) -> str:
        stand_in = self._make.token(secret)
        if self._serving:
            self._check_key()
            return stand_in
        self._made.add(stand_in)
        if credentials.is_distinctive(secret):
            for spelling in secret, quote(secret, safe="", errors="replace"):
                self._secrets.add(spelling, stand_in)
        elif len(secret) > 3:
            self._plain_secrets.add(secret, stand_in)
        return stand_in

    def _hide_number(self, secret: int) -> int:
        stand_in = self._make.number(secret)
        if not self._serving:
            self._made.add(stand_in)
            if secret > 999:
                self._plain_secrets.add(str(secret), str(stand_in))
        return stand_in

    def _check_key(self) -> None:
        if self._recorded.key_ids and self._make.key_id not in self._recorded.key_ids:
            self._recorded.key_ids = set()
            _log.warning(
                "This farm was redacted with another key, so recorded credentials work only as their stand-ins. "
                "To use the real ones, set %s to that key.",
                KEY_SETTING,
            )

    def _note_people(self, value: Json) -> None:
        for found in personal.named_values(value):
            if len(found) > 1 and not self._is_stand_in(found):
                self._people.add(found, personal.disguised(found, self._make))

    def _is_stand_in(self, text: str) -> bool:
        return text in self._kept or PREFIX in text or any(word in self._kept for word in re.split(r"\s", text))

    def _disguise(self, text: str) -> str:
        spans = [match.span(min(1, pattern.groups)) for pattern in self._patterns for match in pattern.finditer(text)]
        if self._personal:
            spans += [match.span() for match in personal.PATTERN.finditer(text) if personal.passes_its_check(match[0])]
            if known := self._people.pattern_for(text):
                spans += [match.span() for match in re.finditer(known, text)]
        if not spans:
            return text
        spans += [match.span() for match in TOKEN.finditer(text)]
        pieces, done = [], 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if done <= start < end:
                pieces += [text[done:start], self._look_alike(text[start:end])]
                done = end
        return "".join(pieces) + text[done:]

    def _look_alike(self, found: str) -> str:
        if found in self._kept or PREFIX in found:
            return found
        stand_in = self._people.stand_ins.get(found) or personal.disguised(found, self._make)
        self._kept.add(stand_in)
        self._made.add(stand_in)
        return stand_in


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise TraceError(f"{pattern!r} is not a regular expression: {error}.", "Use Python's syntax.") from None


def _any_key() -> bytes:
    """A server with no key of its own, such as one in a read-only container, still keeps secrets out of its logs."""
    try:
        return load_key()
    except TraceError:
        return secrets.token_bytes(32)
