"""Infer a farm's profile from what its operations do when the recordings are played."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from toolfarm.common.times import read_time
from toolfarm.environments.model.model import Answer
from toolfarm.synth.tasks.catalog import Action, Catalog, trusted
from toolfarm.synth.tasks.profile.customs import subjects_of
from toolfarm.synth.tasks.profile.profile import Profile, Setup
from toolfarm.synth.tasks.profile.reads import describe_reads
from toolfarm.synth.tasks.profile.records import Records
from toolfarm.synth.tasks.profile.tables import describe_tables
from toolfarm.synth.tasks.profile.writes import describe_write
from toolfarm.synth.tasks.recorded import Played
from toolfarm.synth.tasks.values import folded, leaves
from toolfarm.synth.tasks.words import PEOPLE

_EVIDENCE = 5
"""Episodes with several writes that it takes to believe that an episode serves one subject."""


def infer_profile(catalog: Catalog, records: Records, recorded: list[list[Played]]) -> Profile:
    calls: dict[Action, list[Played]] = defaultdict(list)
    for call in (call for episode in recorded for call in episode):
        calls[call.action].append(call)
    changing = {action: [call for call in each if call.answer.changes] for action, each in calls.items()}
    writes = {action.name: describe_write(records, each) for action, each in changing.items() if each}
    others = [action for action in calls if action.name not in writes]
    preparing = [a for a in others if any(records.specs[table].incidental for table in a.operation.writes)]
    setups = list(_setups(catalog, calls, preparing))
    reading = [action for action in others if action not in preparing]
    profile = Profile(
        today=_today(recorded),
        tables=describe_tables(catalog, records, writes),
        writes=writes,
        reads=[read for action in reading for read in describe_reads(records, action, calls[action])],
        setups=setups,
    )
    profile.subject = _subject(records, profile, recorded)
    return profile


def _setups(catalog: Catalog, calls: dict[Action, list[Played]], preparing: list[Action]) -> Iterator[Setup]:
    """A call is a setup for the operations that it unlocks by name, or that answer otherwise without it."""
    for action in preparing:
        counts = Counter(repr(call.arguments) for call in calls[action])
        distinct = {repr(call.arguments): call.arguments for call in calls[action]}
        is_default = True
        for arguments in (distinct[text] for text, _ in counts.most_common()):
            named = {folded(value) for _, value in leaves(arguments)} & catalog.selectors
            before = [each.name for each in calls if named & {*map(folded, each.operation.selector.values())}]
            if is_default and not named:
                is_default, prepared = False, catalog.farm.episode()
                action.call(prepared, arguments)
                for other in calls:
                    if other.environment == action.environment and other not in preparing:
                        tries = [call.arguments for call in calls[other][:4]]
                        plain = (other.call(catalog.farm.episode(), each) for each in tries)
                        later = (other.call(prepared.fork(), each) for each in tries)
                        before += [other.name] * any(_differ(*pair) for pair in zip(plain, later))
            if before:
                yield Setup(operation=action.name, arguments=arguments, before=before)


def _differ(first: Answer, second: Answer) -> bool:
    """Made-up ids and times differ anyway, since the setup has moved the clock."""
    if first.minted and second.minted:
        return first.refused != second.refused
    return bool(first.value != second.value or first.refused != second.refused or trusted(first) != trusted(second))


def _today(recorded: list[list[Played]]) -> str | None:
    minted = (value for episode in recorded[:40] for call in episode for value in call.answer.minted)
    times = (read_time(value) for value in minted if type(value) is str and not value.isdigit())
    days = Counter(time[0].date().isoformat() for time in times if time is not None)
    return next((day for day, _ in days.most_common(1)), None)


def _subject(records: Records, profile: Profile, recorded: list[list[Played]]) -> str | None:
    """A table of people, to one of whom all the writes of an episode belonged, in every episode but a stray one."""
    for name, table in profile.tables.items():
        if table.noun in PEOPLE and name in records.specs and len(records.rows(name)) >= _EVIDENCE:
            served = [
                [subjects_of(records, name, call.answer.changes) for call in episode if call.answer.changes]
                for episode in recorded
            ]
            writes = [each for episode in served for each in episode]
            several = [set().union(*episode) for episode in served if sum(map(bool, episode)) > 1]
            is_one_each = sum(len(each) > 1 for each in several) <= len(several) // 25
            if sum(map(bool, writes)) >= 0.7 * len(writes) and len(several) >= _EVIDENCE and is_one_each:
                return name if len(set().union(*several)) >= _EVIDENCE - 2 else None
    return None
