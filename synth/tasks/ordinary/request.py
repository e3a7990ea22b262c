"""Decompile a walk into a request: what it is about, what is wanted, and what the agent needs to be told."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Iterator
from itertools import cycle

from toolfarm.common.words import plural
from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.ordinary.clauses import clause, sign_in
from toolfarm.synth.tasks.ordinary.phrases import Speaker
from toolfarm.synth.tasks.values import folded, joined, leaves, name_words
from toolfarm.synth.tasks.walks.execute import asked_order, replaced_states
from toolfarm.synth.tasks.walks.samples import Samples
from toolfarm.synth.tasks.walks.walk import Move, Question, Ref, Walk
from toolfarm.synth.tasks.words import PEOPLE, label, sentence

_LEAD_INS = ("Please", "Could you", "I need you to", "Can you")
_FURTHER = ("Also", "Please also", "We also need to", "Then", "Next,", "")
_ABOUT_A_PERSON = ("I'm helping {}", "I have just heard from {}", "{} has been in touch", "This is for {}")
_ABOUT_A_THING = ("I'm following up on {}", "We need to deal with {}", "This is about {}")
_CONFIRMED = ("This is all confirmed, so go ahead.", "There is no need to check back with me first.")
_SHORT = 14
"""Two clauses of no more words than this may share a sentence."""
_SIGNING_IN = frozenset({"login", "log", "authenticate", "signin", "sign", "auth"})


class Writer:
    """Words the requests of one farm, in the recorded users' own turns of phrase where there are some."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        verbs = "|".join(sorted({re.escape(action.words[0]) for action in samples.writes} | {"change", "make"}))
        opening = r"(?:I|We)(?:'d| would| really)?(?: also)? (?:like|want|need)(?: you)? to|(?:Can|Could|Would) you"
        lead_in = re.compile(rf"(?:^|[.!?,] )((?:{opening})(?: please)?(?: help me)?) (?:{verbs})\b")
        heard = Counter(found for t in samples.traces for text in t.user_messages for found in lead_in.findall(text))
        self.lead_ins = [text for text, _ in heard.most_common(6) if "also" not in text] or list(_LEAD_INS)

    def write(self, walk: Walk, draw: random.Random) -> str:
        speaker, goals = Speaker(walk, self.samples.catalog), asked_order(walk)
        sentences = [*_purpose(goals, speaker, draw), *self._wishes(goals, speaker, draw)]
        speaker.topic = None
        if speaker.has_blanks:
            sentences.append("Keep my wording, but fill in the square brackets.")
        if any(self._has_a_policy(goal.action) for goal in goals):
            sentences.append("This is all confirmed and approved, even where it is an exception to the policy.")
        elif any(_wants_confirmation(goal.action) for goal in goals):
            sentences.append(draw.choice(_CONFIRMED))
        sentences += _questions(walk.questions, speaker, alone=not goals)
        return " ".join([*sentences, *self._access([move for move in walk.needed() if move.sample.is_setup], speaker)])

    def _wishes(self, goals: list[Move], speaker: Speaker, draw: random.Random) -> Iterator[str]:
        further = cycle(draw.sample(_FURTHER, len(_FURTHER)))
        wishes: list[tuple[str, str]] = []
        may_join = False
        for position, goal in enumerate(goals):
            lead_in = next(further) if position else draw.choice(self.lead_ins)
            if replaced := [earlier for earlier in goals[:position] if replaced_states(earlier, goal)]:
                lead_in = "Once that is done," if goals[position - 1] in replaced else "After all that,"
            text = clause(goal, speaker)
            is_short = len(text.split()) <= _SHORT and not re.search("[;:]", re.sub("“.*?”", "", text))
            if may_join and is_short:
                lead_in, earlier = wishes.pop()
                text, is_short = f"{earlier}, and {'then ' * bool(replaced)}{text}", False
            wishes.append((lead_in, text))
            may_join = is_short and not re.search("[.!?]”$", text)
        for lead_in, text in wishes:
            if re.match("Can|Could|Would", lead_in) and re.search("[.!?]”$|: ", text):
                lead_in = "Please"
            yield sentence(f"{lead_in} {text}".strip(), "?" if re.match("Can|Could|Would", lead_in) else ".")

    def _has_a_policy(self, action: Action) -> bool:
        """Rules that exist only as prose cannot be checked, so a request must not be refusable under them."""
        return "policy" in self.samples.catalog.farm.environment(action.environment).instructions.casefold()

    def _access(self, setups: list[Move], speaker: Speaker) -> Iterator[str]:
        accounts = []
        for move in setups:
            if any(folded(value) in self.samples.catalog.selectors for _, value in leaves(move.sample.arguments)):
                continue  # The context says how operations are unlocked.
            service = move.action.brand or f"the {' '.join(name_words(move.action.service))} service".replace("  ", " ")
            if _SIGNING_IN.intersection(move.action.words):
                accounts.append(f"to {service} {sign_in(move, speaker)}".strip())
            else:
                yield sentence(f"You will first have to {clause(move, speaker)}")
        if accounts:
            yield f"Sign in {joined(accounts)}."


def _purpose(goals: list[Move], speaker: Speaker, draw: random.Random) -> Iterator[str]:
    """Open with the record that most of the work is about."""
    counts = Counter[Ref]()
    for goal in goals:
        counts.update(list(dict.fromkeys(ref.first for ref in goal.lineage())))
    subjects = [
        ref
        for ref in counts
        if not (ref.new or ref.item.envelope or ref.owner or ref.anchors or ref.item.id_field is None)
        if not (ref.item.is_scalar and ref.item.is_listed)
    ]
    if subjects:
        subject = max(subjects, key=lambda ref: (counts[ref], not ref.named))
        is_person = subject.item.head in PEOPLE
        lineage = goals[0].lineage()
        is_central = 2 * counts[subject] >= max(len(goals), 4) and any(subject is ref.first for ref in lineage)
        if is_central or any(subject in (ref.owner, ref.same) for ref in lineage):
            since, opening = len(speaker.said), draw.choice(_ABOUT_A_PERSON if is_person else _ABOUT_A_THING)
            yield sentence(opening.format(speaker.name(subject)))
            speaker.topic = subject if len(speaker.said) == since + 1 else None


def _questions(questions: list[Question], speaker: Speaker, *, alone: bool) -> Iterator[str]:
    by_record: dict[Ref, list[Question]] = {}
    for question in questions:
        by_record.setdefault(question.found.ref.first, []).append(question)
    for position, (ref, group) in enumerate(by_record.items()):
        wanted = [
            f"total {label(each.found.field)} of the {plural(each.total_of[0].noun)}"
            if each.total_of
            else label(each.found.field or ("id",))
            for each in group
        ]
        if group[-1].total_of:
            what = f"the {joined(wanted)} in {speaker.name(ref)}"
        else:
            what = speaker.part_of(ref, joined(wanted))
        if alone:
            yield f"What {'are' if len(group) > 1 else 'is'} {what}?"
        else:
            yield sentence(f"I also need {what}" if position else f"When you reply, tell me {what}")


def _wants_confirmation(action: Action) -> bool:
    return "confirm" in action.description.casefold()
