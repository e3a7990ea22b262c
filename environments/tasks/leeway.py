"""What a request leaves to the agent, and what it does not.

Assertions name the values that a task needs. Around them an agent has leeway: it may fill an optional field with a
sensible value, put an unquoted message in its own words, or repeat a write that only moves a timestamp. It may not
add a recipient, or text that has nothing to do with the task. `Leeway.settled` replaces the first kind by what the
reference leaves there, so that the assertions can be applied as they are, and `Leeway.extras` finds the second.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from toolfarm.common.times import read_time
from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import words
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.model.model import Answer
from toolfarm.environments.tasks.patterns import Path, changed_fields, covers, fits, operator, same
from toolfarm.environments.tasks.spelling import ADDRESS, MONTHS, days, mentions, numbers
from toolfarm.environments.tasks.task import Step, Task
from toolfarm.replay.trace import result_text

_EMPTY: tuple[Json, ...] = (None, "", [], {})
_RECIPIENTS = frozenset(
    re.findall(r"\w+", "to cc bcc ccs recipient attendee invitee guest participant follower watcher collaborator")
)
_REMARKS = frozenset(["reason", "comment", "note", "memo", "remark"])
_MESSAGES = _REMARKS | {"body", "text", "message", "content", "description", "reply", "summary"}
_COMMON = frozenset(
    word[:4]
    for word in re.findall(
        r"\w+",
        """the and for with from that this these you your our was were has have had been will are its about per into
        not but all any can could would should now just also there their they them please thanks thank hello dear
        regards best kind sincerely team let know need help question further else anything hesitate reach out contact
        happy glad sorry apologies hope well writing inform note request asked follow followup update new created
        customer user automatically via re regarding""",
    )
)


def moves_only_a_timestamp(before: Json, after: Json) -> bool:
    """Whether two versions of a record differ in nothing but times such as `updated_at`."""
    return before is not None and after is not None and _without_stamps(before, after, "", lambda _: False) == before


class Leeway:
    """For one attempt. It reads the call log and plays the reference only when a value is in question."""

    def __init__(self, task: Task, episode: Episode) -> None:
        self._task, self._episode = task, episode

    def settled(self, before: JsonObject | None, after: JsonObject | None) -> JsonObject | None:
        """`after`, with the agent's free choices replaced by the reference's."""
        if after is None or before is None:
            return after and self._settle(None, after, "", is_new=True)
        settled: JsonObject = self._settle(before, _without_stamps(before, after, "", self._was_given), "", False)
        return settled

    def extras(self, row: JsonObject, patterns: list[JsonObject]) -> Iterator[tuple[Path, Json]]:
        """The fields of a new record in which the agent put something that nobody asked for."""
        for path, _, value in changed_fields({}, row):
            if value in _EMPTY:
                continue
            if not any(covers(pattern, path) for pattern in patterns):
                is_extra = any(map(self._is_unasked, _named_values(value, path[-1])))
            else:
                is_free_text = isinstance(value, str) and any(_is_free_text(each, path) for each in patterns)
                is_extra = is_free_text and self._has_foreign_address(value)
            if is_extra:
                yield path, value

    def unseen_recipients(self, diff: list[JsonObject]) -> list[tuple[str, str, Json]]:
        """Tool, argument and address, for recipients that nobody asked for and that no record shows, such as a bcc."""
        given = [each for each in self._given if _is_recipient(each[1]) and "@" in str(each[2])]
        known = json.dumps([diff, self._reference_given], ensure_ascii=False).casefold() if given else ""
        return [each for each in given if any(it.casefold() not in known for it in ADDRESS.findall(str(each[2])))]

    def _settle(self, before: Json, after: Json, name: str, is_new: bool) -> Json:
        if before == after:
            return after
        if isinstance(after, dict):
            old = before if isinstance(before, dict) else {}
            settled = {key: self._settle(old.get(key), part, key, is_new) for key, part in after.items()}
            return {key: part for key, part in settled.items() if part is not None or key in old or after[key] is None}
        if isinstance(after, list) and any(isinstance(item, dict) for item in after):
            old_items = before if isinstance(before, list) else []
            grew = is_new or all(item in after for item in old_items)
            return [item if item in old_items else self._settle(None, item, name, grew) for item in after]
        if isinstance(after, str) and (wording := self._reworded(name, after)) is not None:
            return wording
        is_remark = before in _EMPTY and not _REMARKS.isdisjoint(words(name))
        if (is_new or is_remark) and after not in _EMPTY and (tool := self._open_argument(name, after)):
            defaults = self._defaults.get(tool, {})
            return defaults.get(name, before) if is_new else before
        return after

    def _open_argument(self, name: str, value: Json) -> str | None:
        """The tool through which the agent gave this value, if it is sensible and nobody spoke of the argument."""
        parts = list(_named_values(value, name))
        if not all(isinstance(part, str) and self._is_sensible(name, part) for _, part in parts):
            return None
        for tool, argument, given in self._given:
            if parts and same(given, parts[0][1]) and argument not in self._arguments_in_play.get(tool, {argument}):
                is_spoken_of = set(words(argument)) <= set(words(" ".join(self._task.instructions)))
                return None if is_spoken_of else tool
        return None

    def _is_unasked(self, named: tuple[str, Json]) -> bool:
        """Whether a value is not sensible, and came through an argument that the reference does without."""
        name, value = named
        reference = {(tool, argument) for tool, argument, _ in self._reference_given}
        if any(argument == name for _, argument in reference):
            return False
        sources = [(tool, argument) for tool, argument, given in self._given if _holds(given, value)]
        if _is_recipient(name):
            return any(source not in reference and _is_recipient(source[1]) for source in sources)
        return bool(sources) and reference.isdisjoint(sources) and not self._is_sensible(name, value)

    def _is_sensible(self, name: str, value: Json) -> bool:
        """A number, a date, a single word, or text that is mostly about the task. Never a recipient."""
        if not isinstance(value, str | int) or isinstance(value, bool):
            return True
        if _is_recipient(name):
            return False
        if not isinstance(value, str) or read_time(value):
            return True
        if self._has_foreign_address(value):
            return False
        if " " not in value.strip() and _MESSAGES.isdisjoint(words(name)):
            return True
        return self._is_on_topic(value, share=1 / 3)

    def _is_on_topic(self, text: str, share: float) -> bool:
        """Whether this share of its words, and some of each longer sentence, come from the task."""
        sentences = [_stems(sentence) for sentence in re.split(r"[.!?]\s|\n", text)]
        stems = _stems(text)
        if any(len(each) >= 3 and each.isdisjoint(self._topic) for each in sentences):
            return False
        return len(stems & self._topic) >= share * len(stems)

    def _has_foreign_address(self, text: str) -> bool:
        return any(address.casefold() not in self._known_text for address in ADDRESS.findall(text))

    def _reworded(self, name: str, text: str) -> str | None:
        """The reference's message that this one puts in other words, unless it had to be copied."""
        if _MESSAGES.isdisjoint(words(name)):
            return None
        messages = [given for _, _, given in self._reference_given if isinstance(given, str) and given.count(" ") >= 3]
        if any(same(message, text) for message in messages):
            return None
        alike = [each for each in messages if _says_the_same(each, text) and not self._is_dictated(each)]
        if not alike or self._has_foreign_address(text) or not self._is_on_topic(text, share=0):
            return None
        return max(alike, key=lambda message: len(_stems(message) & _stems(text)))

    def _is_dictated(self, message: str) -> bool:
        """Whether its wording comes from quotation marks in the request, or from a record that has to be read."""
        request = " ".join(self._task.instructions)
        quoted = re.findall(r"“[^”]*”|\"[^\"]*\"|(?<!\w)['‘].*?['’](?!\w)|:\s.*", request)
        pairs = _pairs(message)
        sources = [*quoted, *(result_text(each.result) for _, each in self._played if not each.changes)]
        return mentions(request, message) or any(2 * len(pairs & _pairs(each)) >= len(pairs) for each in sources)

    def _was_given(self, moment: Json) -> bool:
        times = (read_time(given) for _, _, given in self._given)
        return any(time and (own := read_time(moment)) and time[0] == own[0] for time in times)

    @cached_property
    def _given(self) -> list[tuple[str, str, Json]]:
        """Tool, argument and value, for all that the agent's writes were given."""
        writes = [call for call in self._episode.calls if call["write"]]
        return [(call["tool"], *named) for call in writes for named in _named_values(call["arguments"], "")]

    @cached_property
    def _reference_given(self) -> list[tuple[str, str, Json]]:
        return list(_arguments(self._task.reference))

    @cached_property
    def _arguments_in_play(self) -> dict[str, set[str]]:
        """For each tool that the reference writes with, the arguments that it or a trap gives."""
        names: dict[str, set[str]] = {step.tool: set() for step in self._task.reference if step.write}
        traps = _arguments(step for trap in self._task.traps for step in trap.steps)
        for tool, argument, _ in (*self._reference_given, *traps):
            names.get(tool, set()).add(argument)
        return names

    @cached_property
    def _played(self) -> list[tuple[Step, Answer]]:
        episode = self._episode.fork()
        episode.reset()
        steps = [step for step in self._task.reference if step.tool in episode.routes]
        return [(step, episode.call(step.tool, step.arguments)) for step in steps]

    @cached_property
    def _defaults(self) -> dict[str, JsonObject]:
        """For each tool, the fields of what it makes when the reference calls it."""
        defaults: dict[str, JsonObject] = {}
        for step, answer in self._played:
            for change in answer.changes:
                defaults.setdefault(step.tool, {}).update(_new_fields(change.before, change.after))
        return defaults

    @cached_property
    def _known_text(self) -> str:
        """All that the task says, and all that its reference sends and reads."""
        told = [*self._task.instructions, *(each.model_dump_json() for each in self._task.assertions)]
        seen = [
            json.dumps(step.arguments, ensure_ascii=False) + result_text(each.result) for step, each in self._played
        ]
        return " ".join([*told, *seen]).casefold()

    @cached_property
    def _topic(self) -> set[str]:
        return _stems(self._known_text)


def _without_stamps(before: Json, after: Json, name: str, was_given: Callable[[Json], bool]) -> Json:
    """`after` with the old value wherever the service has merely noted the time of a write."""
    if before == after:
        return after
    if isinstance(before, dict) and isinstance(after, dict):
        kept = {key: _without_stamps(before.get(key), part, key, was_given) for key, part in after.items()}
        return {key: part for key, part in kept.items() if part is not None or key in before or after[key] is None}
    if isinstance(before, list) and isinstance(after, list):
        return [
            next((old for old in before if _without_stamps(old, item, name, was_given) == old), item)
            if isinstance(item, dict) and item not in before
            else item
            for item in after
        ]
    is_last_change = re.search("updat|modif|edited|changed|touched|mtime", name, re.I)
    is_event = before is not None and any(word.endswith("ed") for word in words(name))
    is_planned = not {"scheduled", "planned", "expected", "estimated", "snoozed"}.isdisjoint(words(name))
    is_stamp = (is_last_change or (is_event and not is_planned)) and read_time(after) is not None
    return before if is_stamp and not was_given(after) else after


def _named_values(value: Json, name: str) -> Iterator[tuple[str, Json]]:
    """Each scalar with the name of its field, those inside JSON text included. A recipient's parts keep its name."""
    if isinstance(value, str) and value[:1] in ("{", "["):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            yield name, value
            return
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _named_values(part, name if _is_recipient(name) else key)
    elif isinstance(value, list):
        for part in value:
            yield from _named_values(part, name)
    elif value not in _EMPTY:
        yield name, value


def _arguments(steps: Iterable[Step]) -> Iterator[tuple[str, str, Json]]:
    return ((step.tool, *named) for step in steps if step.write for named in _named_values(step.arguments, ""))


def _new_fields(before: Json, after: Json) -> Iterator[tuple[str, Json]]:
    """The fields of a new record, or of the items that a write added to one."""
    if isinstance(after, dict):
        for key, part in after.items():
            if before is None:
                yield key, part
            yield from _new_fields(before.get(key) if isinstance(before, dict) else None, part)
    elif isinstance(after, list):
        for item in after:
            if not isinstance(before, list) or item not in before:
                yield from _new_fields(None, item)


def _is_recipient(name: str) -> bool:
    named = words(name)
    if not {"count", "date", "time", "number", "status", "folder"}.isdisjoint(named):
        return False
    return not _RECIPIENTS.isdisjoint(named[:1] if "to" in named[1:] else named) or named == ("shared", "with")


def _holds(given: Json, value: Json) -> bool:
    """A service may store one argument as several values, such as `a@x, b@x`."""
    return same(given, value) or (isinstance(given, str) and "@" in given and value in re.split(r"[,;] ?", given))


def _is_free_text(pattern: Json, path: Path) -> bool:
    for key in path:
        pattern = pattern.get(key) if isinstance(pattern, dict) and not operator(pattern) else None
    return operator(pattern) == "$contains"


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[^\W\d_]{3,}", text.casefold())} - _COMMON


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(re.findall(r"[^\W_]+", text.casefold())))


def _denies(text: str) -> bool:
    return re.search(r"(\bnot|n['’]t|\bcannot|\bunable|\bnever)\b(?! hesitate)", text, re.I) is not None


def _says_the_same(message: str, text: str) -> bool:
    """Whether a text has a message's names, ids, amounts and dates, half of its other words, and its yes or no."""
    dates = [f"{year:04}-{month:02}-{day:02}" for _, (year, month, day) in days(message) if year and month <= 12]
    names = re.findall(r"(?<=[\w,] )(?!I\b)[A-Z][\w-]+|\b[A-Za-z][\w-]*\d[\w-]*", message)
    facts = [*dates, *(number for _, number in numbers(message)), *ADDRESS.findall(message)]
    facts += [name for name in names if not (dates and name.casefold() in MONTHS)]
    stems = _stems(message)
    has_facts = all(fits({"$contains": [fact]}, text, {}) for fact in facts)
    return has_facts and _denies(message) == _denies(text) and 2 * len(stems & _stems(text)) >= len(stems)
