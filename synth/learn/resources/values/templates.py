"""Find a text's template: literal pieces with known values between them."""

from __future__ import annotations

from collections.abc import Sequence

from toolfarm.common.values import Json
from toolfarm.environments.rules.syntax import Node, call, lit
from toolfarm.environments.rules.texts import text

_LONGEST = 1500
_Example = tuple[str, list[str]]
"""A text, and how each source is written in that case, or nothing where it has no value."""


def find_template(texts: Sequence[str], sources: Sequence[Node], values: Sequence[Sequence[Json]]) -> Node | None:
    """The template that gives most of the texts, if it uses a source. Earlier sources are preferred."""
    cases = [(one, tuple(map(_written, own))) for one, own in zip(texts, values) if len(one) <= _LONGEST]
    distinct = [(one, list(own)) for one, own in dict.fromkeys(cases)][:200]
    count = len(distinct)
    samples = [range(0, count, max(1, count // 6)), range(min(3, count)), range(max(0, count - 3), count)]
    samples += [range(count // 2, min(count, count // 2 + 2)), range(count)[:1], range(count)[-1:]]
    best: tuple[int, list[int | str]] = (0, [])
    for sample in dict.fromkeys(samples):
        parts = _align([distinct[at] for at in sample]) if sample else None
        if parts and any(type(part) is int for part in parts):
            fits = sum(one == "".join(p if type(p) is str else own[int(p)] for p in parts) for one, own in distinct)
            best = max(best, (fits, parts), key=lambda one: one[0])
            if fits == count:
                break
    return call("text", *(lit(p) if type(p) is str else sources[int(p)] for p in best[1])) if best[0] else None


def _written(value: Json) -> str:
    return text(value) if type(value) in (str, int, float, list) and value != [] else ""


def _align(examples: list[_Example]) -> list[int | str] | None:
    """Walk through all the texts together, taking a source wherever each continues with its value."""
    stack: list[tuple[tuple[int, ...], list[int | str]]] = [((0,) * len(examples), [])]
    usable = [at for at in range(len(examples[0][1])) if all(own[at] and own[at] in one for one, own in examples)]
    usable.sort(key=lambda at: -min(len(own[at]) for _, own in examples))
    visited: set[tuple[int, ...]] = set()
    while stack and usable and len(visited) < 4 * _LONGEST:
        positions, parts = stack.pop()
        if positions in visited:
            continue
        visited.add(positions)
        following = {one[at : at + 1] for (one, _), at in zip(examples, positions)}
        if following == {""}:
            return parts
        if len(following) == 1:
            last = parts[-1] if parts else 0
            joined = [*parts[:-1], last + following.pop()] if type(last) is str else [*parts, following.pop()]
            stack.append((tuple(at + 1 for at in positions), joined))
        for source in reversed(usable):
            if all(_stands_at(one, own[source], at) for (one, own), at in zip(examples, positions)):
                moved = tuple(at + len(own[source]) for (_, own), at in zip(examples, positions))
                stack.append((moved, [*parts, source]))
    return None


def _stands_at(whole: str, part: str, start: int) -> bool:
    """Whether the part stands here, and not as a piece of a word or of a dotted number."""
    end = start + len(part)
    if not whole.startswith(part, start):
        return False
    if (
        part.isdigit()
        and len(part) < 4
        and any(
            len(side) == 2 and side[0] == "." and side[1].isdigit()
            for side in (whole[max(0, start - 2) : start][::-1], whole[end : end + 2])
        )
    ):
        return False
    before, behind = whole[start - 1 : start] if start else "", whole[end : end + 1]
    return not (before.isalnum() and part[0].isalnum()) and not (behind.isalnum() and part[-1].isalnum())
