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
from toolfarm.synth.tasks.walks.execute import Turns, replaced_states
from toolfarm.synth.tasks.walks.samples import Samples
from toolfarm.synth.tasks.walks.walk import Move, Question, Ref, Walk, closure
from toolfarm.synth.tasks.wording.words import PEOPLE, label, literal, sentence

_LEAD_INS = ("Please", "Could you", "I need you to", "Can you")
_FURTHER = ("Also", "Please also", "We also need to", "Then", "Next,", "")
_ABOUT_A_PERSON = ("I'm helping {}", "I have just heard from {}", "{} has been in touch", "This is for {}")
_ABOUT_A_THING = ("I'm following up on {}", "We need to deal with {}", "This is about {}")
_NEXT_TURN = ("Thanks.", "Good.", "Thanks, there is a bit more.", "That helps.")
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

    def write(self, walk: Walk, turns: Turns, draw: random.Random) -> list[str]:
        """The instruction of each turn, given the writes that each asks for."""
        speaker = Speaker(walk, self.samples.catalog)
        told: list[Move] = []
        texts = []
        for number, goals in enumerate(turns):
            is_last = number == len(turns) - 1
            speaker.has_blanks, speaker.topic = False, None
            sentences = [draw.choice(_NEXT_TURN)] if number else list(_purpose(walk, goals, speaker, draw))
            sentences += self._wishes(walk, goals, speaker, draw)
            speaker.topic = None
            if speaker.has_blanks:
                sentences.append("Keep my wording, but fill in the square brackets.")
            for found, belief in walk.rumours:
                if any(found in goal.founds() for goal in goals) and not any(found in g.founds() for g in told):
                    sentences.append(f"I think {speaker.field(found)} is {literal(belief)}, but go by the record.")
            if any(goal.answer.refused for goal in goals):
                sentences.append("If the system does not allow some part of this, skip that part; no workarounds.")
            if any(self._has_a_policy(goal.action) for goal in goals):
                sentences.append("This is all confirmed and approved, even where it is an exception to the policy.")
            elif any(_wants_confirmation(goal.action) for goal in goals):
                sentences.append(draw.choice(_CONFIRMED))
            sentences += _questions(walk.questions, speaker, alone=not walk.goals) if is_last else ()
            repeats = [goal for goal in walk.goals if goal.repeats in goals]
            needed = closure([*goals, *repeats, *(walk.asked() if is_last else ())])
            sentences += self._access([move for move in needed if move.sample.is_setup and move not in told], speaker)
            told += needed
            texts.append(" ".join(sentences))
        return texts

    def _wishes(self, walk: Walk, goals: list[Move], speaker: Speaker, draw: random.Random) -> Iterator[str]:
        looped = {goal: ref for ref, body in walk.loops.items() for goal in body}
        further = cycle(draw.sample(_FURTHER, len(_FURTHER)))
        wishes: list[tuple[str, str]] = []
        may_join, members = False, ""
        for position, goal in enumerate(goals):
            ref, lead_in = looped.get(goal), next(further) if position else draw.choice(self.lead_ins)
            replaced = [earlier for earlier in goals[:position] if replaced_states(earlier, goal)]
            waits = bool(replaced)
            if ref is not None and goal is walk.loops[ref][0]:
                members = speaker.describe(ref, "each")
                lead_in = f"For {members},"
                speaker.said.append(ref)
                speaker.topic = ref
            elif ref is not None:
                lead_in = f"In each case, {'then' if waits else 'also'}"
            elif waits:
                lead_in = "Once that is done," if goals[position - 1] in replaced else "After all that,"
            if ref is None and position and goals[position - 1] in looped:
                speaker.topic, lead_in = None, "After that,"
            text = clause(goal, speaker)
            if ref is not None and len(walk.loops[ref]) == 1 and (simple := re.fullmatch(r"(\w+) it(,.*)?", text)):
                lead_in, text = "Please", f"{simple[1]} {members}{simple[2] or ''}"
            is_short = len(text.split()) <= _SHORT and not re.search("[;:]", re.sub("“.*?”", "", text))
            if may_join and is_short and looped.get(goals[position - 1]) is ref:
                lead_in, earlier = wishes.pop()
                text, is_short = f"{earlier}, and {'then ' * waits}{text}", False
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
