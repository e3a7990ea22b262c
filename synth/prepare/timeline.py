"""The recorded calls in order, reduced to what can be compared before anything has been learned.

Which tools write is not yet known, so every call is suspected of writing unless its annotation, its verb or the
look of its results clears it.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolfarm.common.values import JsonObject
from toolfarm.common.words import scalars_at, words
from toolfarm.replay.trace import Call, Trace, result_text

_VERBS = {
    "read": "get list read search find query fetch show view lookup describe count check retrieve inspect status",
    "create": "create add new insert post send book append place register make write save store upload",
    "session": "login signin authenticate connect",
    "write": "update set edit modify delete remove cancel close move mark toggle run execute",
}
_ROLES = {verb: role for role, verbs in _VERBS.items() for verb in verbs.split()}
_SELECTORS = ("action", "method", "operation", "op", "command")
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?|\d\d:\d\d:\d\d(\.\d+)?"
    r"|\b\d{8}T\d{6}Z?\b|\b1\d{9}(\d{3}|\.\d+)?\b"
)
_TOKEN = re.compile(r"\w+(?:[@.-]\w+)*")


def tokens(text: str) -> frozenset[str]:
    return frozenset(_TOKEN.findall(re.sub(r"\\[nrt]", " ", text).lower()))


def _answer(call: Call) -> str:
    """The result without its clock readings, which differ in any world."""
    return _TIME.sub("", result_text(call.result) or json.dumps(call.result.get("structuredContent") or ""))


def _given(call: Call) -> frozenset[str]:
    return tokens(_TIME.sub("", " ".join(str(leaf) for _, leaf in scalars_at(call.arguments))))


@dataclass
class Event:
    call: Call
    episode: int
    position: int
    role: str
    """`read`, `create`, `session`, `write`, or `failed` for any but a read that returned an error."""
    session: tuple[str, ...]
    """The episode's earlier logins, on which a read's answer may depend."""
    opening: bool
    """Nothing that may have written came before it in its episode."""
    written: dict[str, int]
    """Where in the episode a write, to any service, first held each token."""

    def wrote_earlier(self, token: str) -> bool:
        return self.written.get(token, self.position) < self.position

    @property
    def writes(self) -> bool:
        return self.role in ("create", "write")

    @cached_property
    def question(self) -> tuple[str, ...]:
        return self.call.service, self.call.tool, json.dumps(self.call.arguments, sort_keys=True), *self.session

    @cached_property
    def answer(self) -> str:
        return _answer(self.call)

    @cached_property
    def given(self) -> frozenset[str]:
        return _given(self.call)

    @cached_property
    def shown(self) -> frozenset[str]:
        return tokens(self.answer)


def _role(definition: JsonObject, otherwise: str = "write") -> str:
    annotations = definition.get("annotations")
    read_only = annotations.get("readOnlyHint") if isinstance(annotations, dict) else None
    said = (*words(definition["name"]), *words(str(definition.get("description") or "")[:40])[:1])
    roles = [_ROLES[word] for word in said if word in _ROLES]
    role = roles[0] if roles else otherwise
    return "read" if read_only else "write" if role == "read" and read_only is False else role


def _selected_role(call: Call) -> str | None:
    """That of the action which an argument chooses, if the tool is a dispatcher."""
    chosen = (value for name, value in call.arguments.items() if name in _SELECTORS and type(value) is str)
    return next((_ROLES[word] for value in chosen for word in words(value) if word in _ROLES), None)


def _role_by_results(calls: Sequence[Call]) -> str:
    """A read says much for what it is given, and a creation repeats what it is given beside something new."""
    answered = [(_given(call), tokens(_answer(call))) for call in calls[:50] if not call.result.get("isError")]
    if 2 * sum(len(given) > 3 and given < shown for given, shown in answered) > len(answered):
        return "create"
    is_read = 2 * sum(len(given) <= 3 and len(shown) > 20 for given, shown in answered) > len(answered)
    return "read" if is_read else "write"


def _restless_reads(traces: Sequence[Trace], roles: Mapping[tuple[str, str], str]) -> list[tuple[str, str]]:
    """Reads that change what is read, as by marking mail as seen: an answer changed with only reads in between."""
    spans = []
    for trace in traces:
        run: list[tuple[str, str]] = []
        last: dict[str, tuple[int, Call]] = {}
        for call in trace.calls:
            if roles[call.service, call.tool] != "read":
                run, last = [], {}
            elif not (call.damaged or call.result.get("isError")):
                question = json.dumps([call.service, call.tool, call.arguments], sort_keys=True)
                start, earlier = last.get(question, (0, call))
                if earlier.result != call.result and _answer(earlier) != _answer(call):
                    spans.append(dict.fromkeys(run[start:]))
                last[question] = len(run), call
                run.append((call.service, call.tool))
    restless = []
    while spans:
        restless.append(Counter(tool for span in spans for tool in span).most_common(1)[0][0])
        spans = [span for span in spans if restless[-1] not in span]
    return restless


def timeline(traces: Sequence[Trace], tools: Mapping[str, Sequence[JsonObject]]) -> list[Event]:
    calls: dict[tuple[str, str], list[Call]] = defaultdict(list)
    for call in (call for trace in traces for call in trace.calls):
        calls[call.service, call.tool].append(call)
    listed = [((service, tool["name"]), tool) for service, definitions in tools.items() for tool in definitions]
    # Results are a rough guide, so they count only in a service whose names mostly say nothing.
    unnamed = Counter((name[0], not _role(tool, "")) for name, tool in listed)
    roles = {
        name: _role(
            tool, _role_by_results(calls[name]) if unnamed[name[0], True] > unnamed[name[0], False] else "write"
        )
        for name, tool in listed
    }
    roles |= dict.fromkeys(_restless_reads(traces, roles), "write")
    events = []
    for episode, trace in enumerate(traces):
        sessions: dict[str, tuple[str, ...]] = {}
        written: dict[str, int] = {}
        opening = True
        for position, call in enumerate(trace.calls):
            role = _selected_role(call) or roles[call.service, call.tool]
            if call.result.get("isError") and role != "read":
                role = "failed"
            event = Event(call, episode, position, role, sessions.get(call.service, ()), opening, written)
            if not (call.damaged and role == "read"):
                events.append(event)
            if event.writes:
                opening = False
                written |= dict.fromkeys((event.given | event.shown) - written.keys(), position)
            if role == "session":
                sessions[call.service] = event.question[1:3]
    return events
