"""Decompile a walk into a request: what it is about, what is wanted, and what the agent needs to be told."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Iterator
from itertools import cycle

from toolfarm.synth.tasks.catalog import Action
from toolfarm.synth.tasks.clauses import clause, details
from toolfarm.synth.tasks.performance import Turns, replaced_states
from toolfarm.synth.tasks.phrases import PEOPLE, Speaker, label, literal
from toolfarm.synth.tasks.samples import Samples
from toolfarm.synth.tasks.values import folded, joined, leaves, name_words, plural
from toolfarm.synth.tasks.walk import Move, Question, Ref, Walk, closure

_LEAD_INS = ("Please", "Could you", "I need you to", "Can you")
_FURTHER = ("Also", "Please also", "While you are at it,", "On top of that,", "", "", "Please", "")
_ABOUT_A_PERSON = ("I'm helping {}.", "I have just heard from {}.", "We need to sort something out for {}.")
_ABOUT_A_THING = ("I'm following up on {}.", "We need to deal with {}.", "There is news on {}.")
_NEXT_TURN = ("Thanks.", "Good.", "Thanks, there is more.", "That helps.")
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

    def write(self, walk: Walk, turns: Turns, draw: random.Random) -> list[str]:
        """The instruction of each turn, given the writes that each asks for."""
        speaker = Speaker(walk, self.samples.catalog)
        told: list[Move] = []
        texts = []
        for number, goals in enumerate(turns):
            is_last = number == len(turns) - 1
            speaker.has_blanks = False
            sentences = [draw.choice(_NEXT_TURN)] if number else list(_purpose(walk, goals, speaker, draw))
            sentences += self._wishes(walk, goals, speaker, draw)
            sentences += _questions(walk.questions, speaker, alone=not walk.goals) if is_last else ()
            for found, belief in walk.rumours:
                if any(found in goal.founds() for goal in goals) and not any(found in g.founds() for g in told):
                    sentences.append(
                        f"From memory, {speaker.field(found)} is {literal(belief)}, but the record decides."
                    )
            repeats = [goal for goal in walk.goals if goal.repeats in goals]
            needed = closure([*goals, *repeats, *(walk.asked() if is_last else ())])
            sentences += self._access([move for move in needed if move.sample.is_setup and move not in told], speaker)
            told += needed
            if speaker.has_blanks:
                sentences.append("Fill in the square brackets, and keep the rest of the wording.")
            if any(_wants_confirmation(goal.action) for goal in goals):
                sentences.append("This is all confirmed, so go ahead.")
            texts.append(" ".join(sentences))
        return texts

    def _wishes(self, walk: Walk, goals: list[Move], speaker: Speaker, draw: random.Random) -> Iterator[str]:
        looped = {goal: ref for ref, body in walk.loops.items() for goal in body}
        further = cycle(draw.sample(_FURTHER, len(_FURTHER)))
        for position, goal in enumerate(goals):
            ref = looped.get(goal)
            if ref is not None and goal is walk.loops[ref][0]:
                members = speaker.describe(ref, "each")
                speaker.said.append(ref)
                yield f"For {members}, {clause(goal, speaker)}."
                continue
            waits = any(replaced_states(earlier, goal) for earlier in goals[:position])
            text = clause(goal, speaker)
            if ref is not None:
                yield f"For each of them, {'then' if waits else 'also'} {text}."
            elif waits:
                yield f"Once that is done, {text}."
            elif re.match(r"(regarding|in) ", text) or ". Use " in text:
                yield f"{_capital(text)}."
            else:
                lead_in = next(further) if position else draw.choice(self.lead_ins)
                yield _capital(f"{lead_in} {text}".strip()) + ("?" if re.match("Can|Could|Would", lead_in) else ".")
        if any(goal.answer.refused for goal in goals):
            yield "If the system does not allow some part of this, skip that part rather than work around it."

    def _access(self, setups: list[Move], speaker: Speaker) -> Iterator[str]:
        for move in setups:
            if any(folded(value) in self.samples.catalog.selectors for _, value in leaves(move.sample.arguments)):
                continue  # The context says how operations are unlocked.
            service = move.action.brand or f"the {' '.join(name_words(move.action.service))} service".replace("  ", " ")
            if _SIGNING_IN.intersection(move.action.words):
                yield f"You can sign in to {service}{details(move, speaker).removeprefix(',')}."
            else:
                yield f"You will first have to {clause(move, speaker)}."


def _purpose(walk: Walk, goals: list[Move], speaker: Speaker, draw: random.Random) -> Iterator[str]:
    """Open with the record that most of the work is about."""
    counts = Counter[Ref]()
    for goal in goals:
        counts.update(list(dict.fromkeys(ref.first for ref in goal.lineage())))
    subjects = [
        ref
        for ref in counts
        if not (ref.new or ref.item.envelope or ref.owner or ref.anchors or ref.item.id_field is None)
        if ref not in walk.loops and not (ref.item.is_scalar and ref.item.is_listed)
    ]
    if subjects:
        subject = max(subjects, key=lambda ref: (counts[ref], not ref.named))
        is_person = subject.item.head in PEOPLE
        if counts[subject] > 1 or any(subject is ref.owner or ref.same is subject for ref in goals[0].lineage()):
            yield draw.choice(_ABOUT_A_PERSON if is_person else _ABOUT_A_THING).format(speaker.name(subject))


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
        what = f"the {joined(wanted)} {'in' if group[-1].total_of else 'of'} {speaker.name(ref)}"
        if alone:
            yield f"What {'are' if len(group) > 1 else 'is'} {what}?"
        else:
            yield f"I also need {what}." if position else f"In your reply, tell me {what}."


def _wants_confirmation(action: Action) -> bool:
    return "confirm" in action.description.casefold()


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
