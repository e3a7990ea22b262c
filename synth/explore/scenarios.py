"""What an episode does: look things up, write, read back what was written, and now and then get it wrong."""

from __future__ import annotations

from collections import Counter

from toolfarm.common.values import key_text
from toolfarm.synth.explore.drawing import Draft, weighted
from toolfarm.synth.explore.selection import Aim
from toolfarm.synth.explore.service import Tool
from toolfarm.synth.explore.session import Reply, Session, View, call_key
from toolfarm.synth.learn import priors

LENGTH = 12
"""An episode ends with the scenario that takes it to this many calls."""
SPOILED = 0.13
REPEATED = 0.07
CANDIDATES = 5
"""How many calls an aimed episode chooses each of its own from."""


class Scenarios:
    def __init__(self, session: Session) -> None:
        self._session, self._rng = session, session.rng
        self._turns: Counter[Tool] = Counter()
        self._looks: Counter[tuple[Tool, Tool]] = Counter()
        self._sights: Counter[tuple[Tool, Tool]] = Counter()
        """How often a read, made after a write, showed what the write had done."""

    def play(self, aim: Aim | None = None) -> None:
        session, rng = self._session, self._rng
        focus: list[str] = []
        while len(session.calls) < LENGTH:
            tool = weighted(
                {one: self._weight(one) * (aim.weight(one.name) if aim else 1) for one in session.tools}, rng
            )
            self._turns[tool] += 1
            draft = self._choose(tool, focus if rng.random() < 0.45 else [], aim)
            focus = self._write(draft) if tool.writes else _subjects(session.call(draft))

    def _weight(self, tool: Tool) -> float:
        """A tool waits for records to act on, and goes at once if only this episode has them. None is left behind."""
        session = self._session
        readiness = 0.1 if not self._is_ready(tool, session.view) else 1 if self._is_ready(tool, session.initial) else 4
        return readiness * (2.5 if tool.writes else 1) * (1 if tool.arguments.parts else 0.15) / (2 + self._turns[tool])

    def _is_ready(self, tool: Tool, view: View) -> bool:
        """Whether there is a record for each id that it needs."""
        needed = [slot for slot in tool.arguments.leaves() if slot.required and priors.is_id(slot.name)]
        fits = (self._session.drawer.origins.columns(tool, slot, view.stock).values() for slot in needed)
        return all(max(fit, default=0) >= 1 for fit in fits)

    def _choose(self, tool: Tool, focus: list[str], aim: Aim | None) -> Draft:
        session, spoiled = self._session, self._rng.random() < SPOILED
        drafts = [session.drawer.draw(tool, session.view.stock, focus) for _ in range(CANDIDATES if aim else 1)]
        for draft in drafts if spoiled else ():
            session.drawer.spoil(draft)
        if aim is None or self._rng.random() < 0.3:
            return drafts[0]
        aim.follow(session.calls)
        return max(drafts, key=lambda draft: aim.doubt(tool.name, draft.arguments))

    def _write(self, draft: Draft) -> list[str]:
        session, rng, write = self._session, self._rng, draft.tool
        looks = self._reads_about(write, draft.subjects(), 1) if rng.random() < 0.3 else []
        for look in looks:
            session.call(look)
        reply = session.call(draft)
        if reply.refused and rng.random() < 0.9:
            return draft.subjects()
        if rng.random() < REPEATED:
            session.call(Draft(write, draft.arguments))
        subjects = _subjects(reply)
        looks += self._reads_about(write, subjects, rng.choice([0, 1, 1, 1, 2, 2]) - len(looks))
        for look in looks:
            before = session.view.reads.get(call_key(look))
            after = session.call(look)
            shown = before.text != after.text if before else after.useful and any(s in after.text for s in subjects)
            self._looks[write, look.tool] += 1
            self._sights[write, look.tool] += shown
        return subjects

    def _reads_about(self, write: Tool, subjects: list[str], count: int) -> list[Draft]:
        """Reads by different tools that are likely to show what the write does to these records."""
        session, rng = self._session, self._rng
        candidates: dict[Tool, list[Draft]] = {}
        for tool in [one for one in session.reads if count > 0 and self._is_ready(one, session.view)]:
            drawn = [session.drawer.draw(tool, session.view.stock, subjects) for _ in range(3)]
            about = [one for one in drawn if _mentions(one, subjects)]
            if again := self._earlier_read(tool, subjects):
                about = [again] if rng.random() < 0.5 or not about else about
            if fitting := about or [one for one in drawn if not any(part.required for part in tool.arguments.parts)]:
                candidates[tool] = fitting
        chosen: list[Draft] = []
        while candidates and len(chosen) < count:
            odds = {one: (self._sights[write, one] + 0.5) / (self._looks[write, one] + 1) for one in candidates}
            tool = weighted({one: odds[one] ** 2 * (1 if one.arguments.parts else 0.4) for one in odds}, rng)
            chosen.append(candidates.pop(tool)[0])
        return chosen

    def _earlier_read(self, tool: Tool, subjects: list[str]) -> Draft | None:
        """One that has shown these values. The rarer a value, the more it says."""
        drafts, odds = {}, Counter[tuple[str, bytes]]()
        for subject in subjects:
            reads = self._session.shown_by.get(subject, {})
            for key, draft in reads.items():
                if draft.tool is tool and key in self._session.view.reads:
                    drafts[key] = draft
                    odds[key] += 1 + 1000 // len(reads)
        return drafts[weighted(odds, self._rng)] if drafts else None


def _mentions(draft: Draft, subjects: list[str]) -> bool:
    values = [key_text(one.value).lower() for one in draft.fillings if one.slot.is_key or isinstance(one.value, str)]
    return any(value and value in subject.lower() for value in values for subject in subjects)


def _subjects(reply: Reply) -> list[str]:
    """The values that later calls may take up: the call's own, and the keys of the first records that it showed."""
    keys = [record.key for record in reply.records[:3] if record.key]
    return list(dict.fromkeys(filter(None, [*reply.draft.subjects(), *keys])))
