"""Decide which branches and effects are sure, by blaming each wrong answer on its likeliest cause.

An answer rests on several *grounds*: the parts of its rule that it reached, the kinds of argument that it was given,
the earlier writes whose effects it read, and the belief that the other earlier writes left it alone. Grounds that
explain wrong answers are given up one by one, the most telling first. What is left must pass the bound.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeAlias

from toolfarm.common.values import KEY_SEPARATOR, key_text, leaves
from toolfarm.environments.model import doubt
from toolfarm.environments.model.branches import ending_of, is_ending
from toolfarm.environments.model.limits import Limits
from toolfarm.environments.model.model import digest
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import helpers_used
from toolfarm.environments.store.state import Change, Key
from toolfarm.replay.trace import result_text
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.trust.bounds import FEWEST, TOLERATED, Bound, chance_of
from toolfarm.synth.learn.trust.conditions import condition
from toolfarm.synth.learn.trust.freedoms import freedoms_of
from toolfarm.synth.learn.trust.playing import Played
from toolfarm.synth.learn.trust.subjects import readers_of

Ground: TypeAlias = tuple[Any, ...]
"""("part", operation, name), ("value", operation, fact, value), ("effect", writer, effect), ("spares", writer, subject)
or ("apart", writer, reader). A part of a helper that is no ending belongs to the operation ""."""

_BY_CHANCE = {"value": 0.25, "part": 0.1, "effect": 0.1, "spares": 0.1, "apart": 0.02}
"""A ground takes the blame if so many of its answers would be wrong by chance less often than this. Giving up a kind of
argument is cheap, and each answer has many unrelated writes before it, one of which always looks guilty."""
_OFTEN = 0.25
"""A branch with this share of wrong answers explains them all by itself."""
_MANY = 20
_RECENT = 30
"""How many calls back a write is looked for that may have disturbed a read."""


@dataclass(slots=True)
class _Answer:
    played: Played
    grounds: list[Ground]
    confirms: list[Ground]
    """Those of the grounds that it would have shown to be false."""
    is_excused: bool
    """It would not be `state` whatever is decided here."""

    @property
    def branch(self) -> Ground:
        return "part", self.played.operation.name, ending_of(self.played.run)


@dataclass
class Tally:
    right: set[int] = field(default_factory=set)
    """A digest of each different right answer."""
    repeats: int = 0
    """Further right answers that were the same as one of those."""
    wrong: int = 0
    idle: int = 0
    """Those of the wrong answers for which the service changed nothing."""


def settle(
    operations: Mapping[str, Operation], episodes: Sequence[Sequence[Played]], limits: Mapping[str, Limits]
) -> dict[Ground, Tally]:
    """Narrow the draft limits to what the recordings bear out."""
    answers = [answer for played in episodes for answer in _answers(played, limits)]
    blamed = _blame([answer for answer in answers if not answer.is_excused])
    tallies: dict[Ground, Tally] = defaultdict(Tally)
    sizes = Counter(answer.branch for answer in answers)
    errors = Counter(answer.branch for answer in answers if not answer.played.right)
    erring = {branch for branch, count in errors.items() if count > max(1, 2 * TOLERATED * sizes[branch])}
    for answer in answers:
        one = answer.played
        if one.right:
            # Where wrong answers are let off, right ones of the same kind cannot count for the branch.
            is_let_off = answer.branch in erring and (answer.is_excused or not blamed.isdisjoint(answer.grounds))
            # A call without arguments can only differ in what came before it.
            mark = hash((one.key, digest(one.returned), () if one.args else tuple(one.before.layers)))
            for ground in {*answer.confirms} - {answer.branch} if is_let_off else answer.confirms:
                tallies[ground].repeats += mark in tallies[ground].right
                tallies[ground].right.add(mark)
        elif not answer.is_excused:
            for ground in [ground for ground in answer.grounds if ground in blamed] or answer.confirms:
                tallies[ground].wrong += 1
                tallies[ground].idle += one.refused or _changes_nothing(one)
    endings = [tally for ground, tally in tallies.items() if _is_branch(ground)]
    bound = Bound.fitted((len(tally.right), tally.wrong) for tally in endings)

    freedoms = {name: freedoms_of(operation) for name, operation in operations.items()}

    # The successes that got past such a guard bear it out too.
    guards = {answer.branch for answer in answers} - {one.branch for one in answers if not _is_validation(one.played)}

    def is_sure(ground: Ground) -> bool:
        tally = tallies.get(ground, Tally())
        if ground in blamed:
            return False
        if _is_branch(ground):
            # A repeat cannot show that a rule is exact, but it does bear on how often a flawed one errs.
            right = len(tally.right) + (tally.repeats if tally.wrong else 0)
            right += ground in guards
            return bound.is_sure(right - freedoms[ground[1]].get(ground[2], 0), tally.wrong)
        # Any wrong answer counts against the ending too, so here it is enough to have been borne out.
        right = len(tally.right) + tally.repeats
        fitted = freedoms[ground[1]].get(_table_of(ground[2]), 0) if ground[0] == "effect" else 0
        return len(tally.right) >= (1 if ground[0] == "part" else 2 + fitted) and right >= 10 * tally.wrong

    calls: dict[str, list[Played]] = defaultdict(list)
    for answer in answers:
        calls[answer.played.operation.name].append(answer.played)
    read = {table for operation in operations.values() for table in operation.reads}
    reads = {name: played for name, played in calls.items() if not limits[name].may_change}
    shown = {table for name in reads for table in operations[name].reads}
    unsure = {
        name
        for name, played in reads.items()
        if not any(is_sure(("part", name, ending_of(one.run))) for one in played if not one.refused)
    }

    readers, spoiled = readers_of(operations), defaultdict[str, list[str]](list)
    for ground in sorted(ground for ground in blamed if ground[0] == "apart"):
        spoiled[ground[1]].append(ground[2])
    # A read of no table that has no sure rule, or no arguments, is little more than a recording.
    recorded = {
        name
        for name, played in reads.items()
        if not operations[name].consults and (name in unsure or not any(one.args for one in played))
    }

    def disturbed(writer: Operation) -> Iterator[str]:
        """The operations that it has too seldom been seen to leave alone. A login bears on all."""
        near = recorded | {name for table in writer.reads for name in readers[table] if name in unsure}
        gated = {name for name in operations if not priors.is_session(name)} if priors.is_session(writer.name) else ()
        for name in near.union(gated) - {writer.name}:
            is_apart = operations[name].service == writer.service and not writer.writes & operations[name].consults
            needed = FEWEST if name in unsure and name in near else 1
            if is_apart and len(tallies.get(("apart", writer.name, name), Tally()).right) < needed:
                yield name

    reached: dict[str, list[Ground]] = defaultdict(list)
    for ground in tallies:
        if ground[0] == "part":
            reached[ground[1] or ground[2].rpartition(": ")[0] + ":"].append(ground)
    for name, own in limits.items():
        played, helpers = calls[name], (f"{helper.name}:" for helper in helpers_used(operations[name].rule))
        parts = [ground for owner in (name, *helpers) for ground in reached[owner]]
        own.sure = sorted(ground[2] for ground in parts if is_sure(ground))
        own.refuted = sorted(ground[2] for ground in parts if tallies[ground].wrong and not is_sure(ground))
        own.overeager = sorted(ground[2] for ground in parts if 0 < tallies[ground].idle == tallies[ground].wrong)
        effects = {doubt.effect_of(change) for one in played for change in one.at.changes}
        effects = {effect for effect in effects if own.may_change and _table_of(effect) in read}
        # No read shows a counter. It is borne out by the records that took their ids from it.
        if len(played) >= _MANY and all(is_sure(("effect", name, one)) for one in effects if _table_of(one) in shown):
            effects = {
                one for one in effects if _table_of(one) in shown or tallies.get(("effect", name, one), Tally()).wrong
            }
        own.unconfirmed = sorted(effect for effect in effects if not is_sure(("effect", name, effect)))
        own.refuted += [effect for effect in own.unconfirmed if tallies.get(("effect", name, effect), Tally()).wrong]
        own.may_touch = [
            subject
            for subject in own.may_touch
            if not is_sure(("spares", name, subject)) and not all(_writes_to(one, subject) for one in played)
        ]
        own.spoils = spoiled[name]
        own.disturbs = sorted({*own.spoils, *disturbed(operations[name])}) if own.may_change else []
        for index, (fact, seen, *_) in enumerate(own.answering):
            if lost := {value for value in seen if ("value", name, fact, value) in blamed}:
                own.answering[index] = condition(fact, set(seen) - lost)
    return tallies


def _table_of(effect: str) -> str:
    return effect.partition(" ")[2]


def _is_validation(one: Played) -> bool:
    """A refusal that no record's absence led to, so that unseen records cannot make it wrong."""
    found = [row for asked in one.reads.asked.values() for key, row in asked.items() if key]
    lists = [rows for searches in one.reads.searched.values() for _, _, rows in searches]
    return one.refused and all(found) and all(lists) and not one.reads.scanned


def _changes_nothing(one: Played) -> bool:
    return bool(one.at.changes) and all(change.before == change.after for change in one.at.changes)


def _writes_to(one: Played, subject: tuple[Any, ...]) -> bool:
    written = {change.key for change in one.at.changes if change.table == subject[1]}
    return one.refused or one.at.records(subject).keys() <= written


def _answers(played: Sequence[Played], limits: Mapping[str, Limits]) -> Iterator[_Answer]:
    causes: dict[str, dict[Key, list[Ground]]] = defaultdict(dict)
    """For each record, the effects on it so far, and the writes that were about it and left it alone."""
    writers: dict[str, int] = {}
    doubted = played[0].before.fork() if played else None
    for position, one in enumerate(played):
        assert doubted is not None
        name, own = one.operation.name, limits[one.operation.name]
        if one.is_judged and one.returned.kind != "miss":
            refuses = one.returned.kind == "refuse"
            parts = [("part", "" if ": " in part and not is_ending(part) else name, part) for part in one.run.path]
            read, shown = _read(one, causes)
            shown += [("effect", name, doubt.effect_of(change)) for change in one.at.changes if _is_shown(change, one)]
            recent = [("apart", writer, name) for writer, at in writers.items() if position - at <= _RECENT]
            values = [
                ("value", name, fact, one.at.test(fact))
                for fact, seen, *_ in (() if refuses else own.answering)
                if len(seen) > 1
            ]
            is_excused = (
                one.run.doubt
                or (one.run.partial and ending_of(one.run) not in own.covered)
                or own.unmet(one.at, ending_of(one.run) if refuses else "")
                or doubt.cast_by(doubted, name, one.reads)
            )
            yield _Answer(one, [*parts, *values, *read, *recent], [*parts, *shown, *recent], bool(is_excused))
        if one.refused or not own.may_change:
            continue
        writers[name] = position
        for change in one.at.changes:
            causes[change.table].setdefault(change.key, []).append(("effect", name, doubt.effect_of(change)))
        for subject in own.may_touch:
            written = {change.key for change in one.at.changes if change.table == subject[1]}
            for key in sorted(one.at.records(subject).keys() - written):
                causes[subject[1]].setdefault(key, []).append(("spares", name, subject))
        if not one.is_explained:
            bare = Limits(may_change=own.may_change, may_add=own.may_add)
            doubt.spread(doubted, name, b"", doubt.reach(bare, one.at, guessed=True, understood=False, refused=False))


def _read(one: Played, causes: Mapping[str, Mapping[Key, list[Ground]]]) -> tuple[list[Ground], list[Ground]]:
    """The earlier writes that this call may have read, and those among them whose record it plainly shows or lacks."""
    reads, read, shown = one.reads, dict[Ground, None](), dict[Ground, None]()
    text = result_text(one.call.result) if causes else ""
    for table in sorted(reads.tables() & causes.keys()):
        is_listed = table in reads.scanned or table in reads.searched
        spec = one.before.base.specs[table]
        for key, grounds in list(causes[table].items())[-200:]:
            is_asked = key in reads.asked.get(table, ())
            if is_asked or is_listed:
                read |= dict.fromkeys(grounds)
                row = one.before.get(table, key)
                is_plain = row is None or spec.incidental or key.rpartition(KEY_SEPARATOR)[2] in text
                # A write that carries a value on without showing it, as a counter's is, tells nothing of it.
                own = next((change for change in one.at.changes if change[:2] == (table, key)), None)
                if spec.incidental and own is not None and not _is_shown(own, one):
                    continue
                if is_asked or is_plain or _mentions(text, row):
                    shown |= dict.fromkeys(grounds)
    return list(read), list(shown)


def _mentions(text: str, row: object) -> bool:
    return any(type(leaf) is str and len(leaf) > 5 and leaf in text for leaf in leaves(row))


def _is_shown(change: Change, one: Played) -> bool:
    """Whether the write's own answer shows the record that it left."""
    if change.after is None or type(one.value) not in (dict, list):
        return False
    before, said = change.before or {}, set(map(key_text, leaves(one.value)))
    new = [value for name, value in change.after.items() if before.get(name) != value and not name.startswith("_")]
    return bool(new) and all(key_text(leaf) in said for leaf in leaves(new))


def _blame(answers: list[_Answer]) -> set[Ground]:
    """First the grounds on which wrong answers crowd more than their branches' own errors explain, then branches."""
    resting: dict[Ground, set[int]] = defaultdict(set)
    suspects = {ground for answer in answers if not answer.played.right for ground in answer.grounds}
    for number, answer in enumerate(answers):
        for ground in suspects.intersection(answer.grounds):
            resting[ground].add(number)
    wrong = {number for number, answer in enumerate(answers) if not answer.played.right}
    blamed: set[Ground] = set()
    while True:
        counts = Counter(ground for number in sorted(wrong) for ground in dict.fromkeys(answers[number].grounds))
        rates = {ground: count / len(resting[ground]) for ground, count in counts.items()}
        chances = {}
        for ground, count in counts.items():
            if rates[ground] > TOLERATED and not _is_branch(ground) and (count > 1 or ground[0] == "value"):
                usual = fmean(rates.get(answers[number].branch, 0) for number in sorted(resting[ground]))
                chances[ground] = chance_of(count, len(resting[ground]), usual) / _BY_CHANCE[ground[0]]
        # Among equals the first wins, and a rule's own parts come first.
        worst = min(chances, key=chances.__getitem__, default=None)
        if worst is None or chances[worst] > 1:
            often = (ground for ground, count in counts.items() if count > max(1, _OFTEN * len(resting[ground])))
            return blamed | set(filter(_is_branch, often))
        blamed.add(worst)
        covered = resting.pop(worst)
        wrong -= covered
        for numbers in resting.values():
            numbers -= covered


def _is_branch(ground: Ground) -> bool:
    return ground[0] == "part" and is_ending(ground[2])
