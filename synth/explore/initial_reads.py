"""Reading as much of the initial world as can be found, before anything writes to it."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import Json
from toolfarm.synth.explore.drawing import Draft, Filling
from toolfarm.synth.explore.generators import neighbours
from toolfarm.synth.explore.origins import GIVEN, as_type
from toolfarm.synth.explore.service import Tool
from toolfarm.synth.explore.session import Session, call_key
from toolfarm.synth.slots import Slot

PATIENCE = 8
"""A tool is left alone after this many draws in a row that show nothing new."""
TRIES = 3
"""A column is taken not to hold a tool's keys once this many of its values, and most of those tried, have failed."""


def survey(session: Session) -> Iterator[Draft]:
    """The reads to make, each of which must have been made before the next is asked for."""
    while True:
        known = _news(session)
        yield from _wander(session)
        for tool in session.reads:
            needed = [part for part in tool.arguments.parts if part.required]
            if len(needed) == 1 and needed[0].is_key:
                yield from _sweep(session, tool, needed[0])
        if known == _news(session):
            return


def _news(session: Session) -> int:
    return sum(reply.news for reply in session.initial.reads.values())


def _wander(session: Session) -> Iterator[Draft]:
    """Call each read with arguments that have not been tried, for as long as that shows new records."""
    world = session.initial
    idle = dict.fromkeys(session.reads, 0)
    for tool in idle:
        bare = Draft(tool, {})
        if not any(part.required for part in tool.arguments.parts) and call_key(bare) not in world.reads:
            yield bare
    while eager := [tool for tool in session.reads if idle[tool] < PATIENCE]:
        for tool in eager:
            idle[tool] += 1
            draft = session.drawer.draw(tool, world.stock, wide=True)
            if call_key(draft) not in world.reads:
                yield draft
                if (reply := world.reads.get(call_key(draft))) and reply.news:
                    idle[tool] = 0


def _sweep(session: Session, tool: Tool, slot: Slot) -> Iterator[Draft]:
    """Open every record whose key has been seen, and then those next to them where keys are counted."""
    world, found = session.initial, []

    def opens(key: Json) -> Iterator[Draft]:
        arguments = {slot.name: key}
        draft = Draft(tool, arguments, [Filling(slot, GIVEN, arguments, slot.name)])
        if call_key(draft) not in world.reads and tool in session.tools:
            yield draft
        if (reply := world.reads.get(call_key(draft))) and reply.useful:
            found.append(key)

    fits = session.drawer.origins.columns(tool, slot, world.stock)
    for column in [column for column, fit in fits.items() if fit >= 2]:
        before = len(found)
        keys = [key for value in world.stock.values(column) if (key := as_type(value, slot)) is not None]
        for tried, key in enumerate(keys, 1):
            yield from opens(key)
            if tried - (len(found) - before) >= max(TRIES, tried / 2):
                break
    asked = set(found)
    for key in found:
        for near in neighbours(key):
            if near not in asked:
                asked.add(near)
                yield from opens(near)
