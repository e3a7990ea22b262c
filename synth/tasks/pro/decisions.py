"""Make a value depend on what is read: a calculation, a condition, or two sources to reconcile."""

from __future__ import annotations

import random

from toolfarm.common.values import Json
from toolfarm.synth.tasks.ordinary.details import is_postal
from toolfarm.synth.tasks.values import (
    Path,
    folded,
    is_code,
    is_date,
    is_prose,
    last_name,
    leaves,
    name_words,
    names_an_id,
)
from toolfarm.synth.tasks.walks.fitting import echoes
from toolfarm.synth.tasks.walks.growth import Editor
from toolfarm.synth.tasks.walks.questions import hidden_fields, is_an_answer
from toolfarm.synth.tasks.walks.samples import Sample, Samples
from toolfarm.synth.tasks.walks.walk import Chosen, Computed, Found, Ref, Stated, Value, Walk

_FEW = 8
"""A parameter that was given no more different values than this is a choice."""


class Decisions:
    """Editors for a write's arguments. One that finds nothing to decide leaves them as they are."""

    def __init__(self, samples: Samples, draw: random.Random) -> None:
        self.samples, self.draw = samples, draw
        self.deciding = {
            action
            for action, writes in samples.writes.items()
            for sample in writes[:10]
            for path, value in leaves(sample.arguments)
            if sample.origins[path] is None and self._alternatives(sample, path, Stated(value))
        }
        """The writes that take a choice."""

    def calculation(self) -> Editor:
        """A new amount is given as a change to the current one."""

        def edit(walk: Walk, sample: Sample, values: dict[Path, Value]) -> None:
            for path, value in values.items():
                if isinstance(value, Stated) and _is_an_amount(path, value.value):
                    for base in _readable(walk, _targets(values)):
                        alike = name_words(last_name(base.field)) == name_words(last_name(path))
                        if alike and _is_an_amount(base.field, base.value) and base.value != value.value:
                            offset = round(value.value - base.value, 2)
                            values[path] = Computed(base, int(offset) if offset == int(offset) else offset)
                            walk.patterns.add("calculation")
                            return

        return edit

    def condition(self, source: Ref | None) -> Editor:
        """A choice turns on a field of `source`, or else of the record that is written to."""

        def edit(walk: Walk, sample: Sample, values: dict[Path, Value]) -> None:
            choices = [(path, others) for path in values if (others := self._alternatives(sample, path, values[path]))]
            own = _readable(walk, _targets(values))
            tested = _readable(walk, [source]) if source else own
            if not choices or not tested:
                return
            path, others = self.draw.choice(choices)
            pairs = [(one, other) for one in tested for other in own if _comparable(one, other)]
            varies = self.samples.catalog.other_values
            pairs = [pair for pair in pairs if varies(pair[0].ref.place, pair[0].field, pair[0].value)]
            if pairs:
                test = Chosen(None, None, (pair := self.draw.choice(pairs))[0], "is", pair[1])
            elif tests := list(filter(None, map(self._test, tested))):
                test = self.draw.choice(tests)
            else:
                return
            outcomes = [values[path].value, self.draw.choice(others)][:: 1 if test.holds else -1]
            values[path] = Chosen(outcomes[0], outcomes[1], test.tested, test.relation, test.against)
            walk.patterns.add("reconcile" if pairs else "condition")

        return edit

    def _alternatives(self, sample: Sample, path: Path, value: Value) -> list[Json]:
        if not isinstance(value, Stated) or names_an_id(path) or type(value.value) not in (str, int):
            return []
        if (
            not all(isinstance(key, str) for key in path)
            or is_postal(path)
            or path[-1] in ("name", "title")
            or is_date(value.value)
        ):
            return []
        if any(echo.path == path for echo in echoes(sample)):
            return []  # It has to agree with a record.
        given = self.samples.values[sample.action, last_name(path)]
        if len(given) > _FEW or is_prose(value.value) or is_code(value.value) or given.total() < 2 * len(given):
            return []
        return [other for other in given if type(other) is type(value.value) and folded(other) != folded(value.value)]

    def _test(self, found: Found) -> Chosen | None:
        """A test of a field that is as likely to hold as not."""
        value, holds = found.value, self.draw.random() < 0.5
        if _is_an_amount(found.field, value):
            margin = max(1, round(abs(value) * self.draw.uniform(0.05, 0.3)))
            threshold = int(value) - margin if holds else int(value) + margin
            return Chosen(None, None, found, "is above", Stated(threshold)) if threshold >= 0 else None
        others = self.samples.catalog.other_values(found.ref.place, found.field, value)
        if isinstance(value, str) and 0 < len(others) < _FEW and not is_date(value):
            return Chosen(None, None, found, "is", Stated(value if holds else self.draw.choice(others)))
        return None


def _targets(values: dict[Path, Value]) -> list[Ref]:
    return [value.ref for value in values.values() if isinstance(value, Found) and value.is_id]


def _readable(walk: Walk, refs: list[Ref]) -> list[Found]:
    """The fields of these records that a read has shown and the request does not give."""
    sightings = [each for ref in refs if not ref.first.new for each in walk.sightings(ref) if not each.move.is_goal]
    return [
        found
        for ref in sightings
        for found in hidden_fields(walk, ref, [path for path in ref.item.fields if is_an_answer(ref.item, path)])
        if not found.is_id and found.field
    ]


def _comparable(one: Found, other: Found) -> bool:
    """Whether two records each have their own say on one matter."""
    names = [name_words(last_name(found.field)) for found in (one, other)]
    searched = [found.field for each in (one, other) for ref in each.ref.lineage() for _, found in ref.anchors]
    is_apart = one.ref.first is not other.ref.first and one.ref.item.head != other.ref.item.head
    is_open = one.field not in searched and other.field not in searched and one.field != one.ref.item.label_field
    if names[0] != names[1] or names[0][-1:] == ("name",):
        return False
    ours = {value for value in one.ref.item.fields.values() if isinstance(value, str) and len(value) > 7}
    is_one_matter = any(value in ours and not is_date(value) for value in other.ref.item.fields.values())
    return is_one_matter and is_apart and is_open and type(one.value) is type(other.value)


def _is_an_amount(path: Path, value: Json) -> bool:
    return type(value) in (int, float) and not names_an_id(path)
