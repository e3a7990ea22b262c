"""Finding the ids and times that a service made up, from its recordings alone.

A value is *born* where an episode first shows it without having sent it. Its *role* is the tool that showed it, the
label that it stood under, and its form. A value of the initial world is born before any write in some episode, or at
least again and again, and so is a counter's. One that was made up is born after a write, and differs each time.
"""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import Json
from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.learn.judge.values import TIME, TOKEN, meaning, texts
from toolfarm.synth.learn.priors import READS, is_id, verb

_ONLY_READS = READS - {"convert", "report", "check"}
"""Without the verbs that may also name an action."""
_LABEL = re.compile(r"([A-Za-z][A-Za-z_]*)[^A-Za-z]*$")
_SELECTOR = re.compile(r"tool|action|operation|method|command", re.IGNORECASE)
_ROUND = re.compile(r"\d\d:\d\d:00(\.0+)?(Z|[+-][\d:]+)?$|[T ]\d\d:\d[05]$")
_CHECKSUM = re.compile(r"checksum|digest|crc", re.IGNORECASE)
"""It looks random, but follows from the content."""
_PREFIX = re.compile(r"(?:[A-Za-z]+_)*")
_PURE = 0.9
"""A role that makes values up shows at least this share of values that the initial world is not known to hold."""
_VARIED = 0.25
"""Below this share of distinct ids, a role hands out a fixed series."""
_FEW = 5
_CACHED = 400
"""Texts up to this length recur often enough to keep their tokens."""
_DAY = 86_400


class _Role(NamedTuple):
    tool: str
    label: str
    kind: str
    """`id`, `time`, `date`, or `word` for what may be an id that happens to have no digit."""
    form: str


@dataclass(frozen=True, slots=True)
class _Birth:
    episode: int
    token: str
    role: _Role
    question: bytes
    early: bool
    """Nothing had been written yet."""
    by_read: bool
    asked_for: bool
    """A round time on a day that the call named, so more likely worked out than read off a clock."""


def find_fresh(traces: Sequence[Trace]) -> list[set[str]]:
    """For each episode, the values that would differ if it were run again. More episodes give a surer answer."""
    old: set[str] = set()
    births = [birth for episode, trace in enumerate(traces) for birth in _births(episode, trace, old)]
    roles: dict[_Role, list[_Birth]] = defaultdict(list)
    for birth in births:
        roles[birth.role].append(birth)
    episodes = Counter(birth.token for birth in births)
    for members in roles.values():
        if not _tells_the_time(members, episodes):
            old |= {birth.token for birth in members if birth.early}

    asked = Counter(question for trace in traces for question in {_question(call) for call in trace.calls})
    ids = [it for role, members in roles.items() if role.kind == "id" for it in _ids(members, old, episodes, asked)]
    times = _times([members for role, members in roles.items() if role.kind == "time"], old, episodes)
    # A date or a word says too little by itself, but the others tell which day it was and where ids stand.
    days = {birth.token[:10] for birth in times}
    places = {(birth.role.tool, birth.role.label, len(birth.token)) for birth in ids}
    likewise = [
        birth
        for birth in births
        if (birth.role.kind == "date" and birth.token in days and not birth.early)
        or (birth.role.kind == "word" and episodes[birth.token] == 1 and (*birth.role[:2], len(birth.token)) in places)
    ]
    fresh: list[set[str]] = [set() for _ in traces]
    for birth in (*ids, *times, *likewise):
        fresh[birth.episode].add(birth.token)
    return fresh


def _ids(members: Sequence[_Birth], old: set[str], episodes: Counter[str], asked: Counter[bytes]) -> list[_Birth]:
    new = [birth for birth in members if birth.token not in old]
    if len(new) >= _PURE * len(members):
        if not members[0].by_read:
            return [] if _is_series(new, episodes) else new
        # A record that a read shows in some episodes and not in others was made there.
        passing = sum(episodes[birth.token] < max(2, asked[birth.question]) for birth in new)
        if passing > len(new) / 2 and not _is_series(new, episodes):
            return new
    # The role shows old records too. That a value is seen once says something only if theirs are seen often.
    once = [birth for birth in new if episodes[birth.token] == 1]
    early = [birth for birth in members if birth.early]
    sparse = sum(episodes[birth.token] == 1 for birth in early) > len(early) / 4
    return [] if sparse or len(once) < (len(members) - len(early)) / 5 else once


def _is_series(new: Sequence[_Birth], episodes: Counter[str]) -> bool:
    """Whether the values come from a counter, a fixed list or a checksum, which a farm must follow exactly."""
    counts = Counter(birth.token for birth in new)
    if all(episodes[token] == 1 for token in counts):
        return False
    if not is_id(new[0].role.label) and "_" not in new[0].role.form:
        return True
    if len(counts) < _VARIED * len(new) or max(counts.values()) > len({birth.episode for birth in new}) / 2:
        return True
    numbers = [int(ending[0]) for token in counts if (ending := re.search(r"(?<![0-9a-f])\d{1,18}$", token))]
    return len(numbers) == len(counts) and max(numbers) - min(numbers) < 3 * len(numbers)


def _times(roles: Sequence[Sequence[_Birth]], old: set[str], episodes: Counter[str]) -> list[_Birth]:
    """The readings that are surely the clock's tell when the recordings began, and nothing before that is fresh."""
    sure, unsure = [], []
    for members in roles:
        # A clock, too, now and then shows a round time on a day that the call named.
        by_chance = sum(birth.asked_for for birth in members) <= (1 - _PURE) * len(members)
        new = [birth for birth in members if birth.token not in old and (by_chance or not birth.asked_for)]
        constant = len(new) > 1 and len({birth.token for birth in new}) == 1
        if constant or sum(bool(_ROUND.search(birth.token)) for birth in new) > len(new) / 2:
            continue
        once = [birth for birth in new if episodes[birth.token] == 1]
        if len(new) >= _PURE * len(members) and not members[0].by_read:
            sure += new
        elif len(once) >= _PURE * len(members):
            sure += once
        else:
            unsure += new
    dated = [birth for birth in sure if read_time(birth.token)]
    if dated:
        start = min(seconds(it.token) for it in [it for it in dated if episodes[it.token] == 1] or dated) - _DAY
    else:
        # Only reads show the time. Old times that are seen just once are then few, and spread out.
        lone = sorted(seconds(it.token) for it in unsure if episodes[it.token] == 1 and read_time(it.token))
        if len(lone) < 3 or lone[-1] - lone[len(lone) // 2] > _DAY:
            return sure
        start = lone[len(lone) // 2] - _DAY
    return [
        birth
        for birth in (*sure, *unsure)
        if (seconds(birth.token) >= start if read_time(birth.token) else episodes[birth.token] == 1)
    ]


def _tells_the_time(members: Sequence[_Birth], episodes: Counter[str]) -> bool:
    """Whether a role shows the time of the call, as a read may too.

    It never shows the same twice, and rises; or one question to the initial world gets ever other answers.
    """
    tokens = [birth.token for birth in members]
    if members[0].role.kind != "time" or len(tokens) < _FEW:
        return False
    if all(episodes[token] == 1 for token in tokens) and tokens == sorted(tokens):
        return True
    early = [birth for birth in members if birth.early]
    asked = Counter(question for question, _ in {(birth.question, birth.episode) for birth in early})
    changed = [episodes[birth.token] < asked[birth.question] for birth in early if asked[birth.question] > 1]
    return len(changed) >= _FEW and sum(changed) >= _PURE * len(changed)


def _births(episode: int, trace: Trace, old: set[str]) -> Iterator[_Birth]:
    """Also adds to `old` the values that a caller sent without having been shown them."""
    seen: set[str] = set()
    early = True
    for call in trace.calls:
        sent = {token for _, token in _tokens(call.arguments)}
        old |= sent - seen
        seen |= sent
        name, question = _name(call), _question(call)
        by_read = verb(name) in _ONLY_READS
        early = early and (by_read or bool(call.result.get("isError")))
        days = {token[:10] for token in sent}
        said = meaning(call.result)
        for label, token in _tokens([said["content"], said["structuredContent"]]):
            if token not in seen and (kind := _kind(label, token)):
                seen.add(token)
                asked_for = token[:10] in days and bool(_ROUND.search(token))
                role = _Role(name, label, kind, _form(token))
                yield _Birth(episode, token, role, question, early, by_read, asked_for)


def _question(call: Call) -> bytes:
    return encoded([call.tool, call.arguments])


def _name(call: Call) -> str:
    """The tool's name, after the operation's if the tool is a dispatcher."""
    chosen = [value for name, value in call.arguments.items() if isinstance(value, str) and _SELECTOR.search(name)]
    return " ".join([*(value for value in chosen if value.isidentifier()), call.tool])


def _tokens(value: Json) -> Iterator[tuple[str, str]]:
    """Each token with its label: the word before it in a text, or else its field's name."""
    for field, text in dict.fromkeys(texts(value)):
        yield from _labelled(field, text) if len(text) > _CACHED else _cached_labelled(field, text)


def _labelled(field: str, text: str) -> list[tuple[str, str]]:
    tokens = []
    for found in TOKEN.finditer(text):
        if len(found[0]) > 3:
            word = found.start() and _LABEL.search(text, max(0, found.start() - 40), found.start())
            tokens.append((word[1] if word else field, found[0]))
    return tokens


_cached_labelled = functools.lru_cache(maxsize=1 << 15)(_labelled)


@functools.lru_cache(maxsize=1 << 15)
def _kind(label: str, token: str) -> str | None:
    if TIME.fullmatch(token):
        return "date" if len(token) == 10 else "time"
    if token.isdigit():
        # Any other number could be an amount, which must be right.
        return "id" if is_id(label) else "time" if len(token) == 10 and read_time(token) else None
    if len(token) < 6 or _CHECKSUM.search(label):
        return None
    return "id" if any(map(str.isdigit, token)) or is_id(label) else "word"


def _form(token: str) -> str:
    prefix = _PREFIX.match(token)
    return f"{prefix and prefix[0]}{len(token) // 4}"
