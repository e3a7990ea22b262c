"""Mine the recordings: each call that worked becomes a sample that knows where its arguments came from."""

from __future__ import annotations

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from toolfarm.common.values import ABSENT, Json, JsonObject
from toolfarm.common.words import singular
from toolfarm.environments.model.model import Answer
from toolfarm.replay.trace import Trace, result_text
from toolfarm.synth.tasks.catalog import Action, Catalog
from toolfarm.synth.tasks.recorded import Played, fresh_values
from toolfarm.synth.tasks.values import (
    Path,
    folded,
    is_code,
    is_date,
    last_name,
    leaves,
    name_words,
    names_an_id,
    text_of,
)
from toolfarm.synth.tasks.walks.items import Item, View

_LONGEST_SEARCH = 3


@dataclass(frozen=True, slots=True)
class Link:
    """A value that an earlier result gave."""

    sample: Sample
    item: Item
    field: Path
    pinned: bool = False
    """The recording stated this id, and another recording shows how to find it. No other item will do."""


Origin: TypeAlias = Link | list[str | Link] | None
"""A link, a text made of links, or None for a value that the requester gave."""


@dataclass(eq=False)
class Sample:
    action: Action
    arguments: JsonObject
    """Behind a dispatcher, the inner ones; JSON inside strings is decoded."""
    packed: list[Path]
    view: View
    write: bool
    fresh: set[str]
    origins: dict[Path, Origin] = field(default_factory=dict)
    setups: list[Sample] = field(default_factory=list)
    """Earlier calls, such as a login, that this one may have needed."""
    changed: set[str] = field(default_factory=set)
    """The keys of the existing records that it changed."""
    causes: list[Sample] = field(default_factory=list)
    """Earlier writes that its texts report, as "the meeting is cancelled" does."""

    @property
    def is_setup(self) -> bool:
        return not self.write and bool(self.action.operation.writes)

    def links(self) -> Iterator[Link]:
        for origin in self.origins.values():
            yield from (part for part in (origin if isinstance(origin, list) else [origin]) if isinstance(part, Link))

    def quotations(self) -> Iterator[Link]:
        """The links inside its texts."""
        texts = (origin for origin in self.origins.values() if isinstance(origin, list))
        return (part for text in texts for part in text if isinstance(part, Link))

    def lineage(self) -> Iterator[tuple[Sample, Item]]:
        """Every item that the arguments depend on, nearest first."""
        queue, seen = [self], {self}
        for sample in queue:
            for link in sample.links():
                item: Item | None = link.item
                while item is not None:
                    yield link.sample, item
                    item = item.parent
                if link.sample not in seen:
                    seen.add(link.sample)
                    queue.append(link.sample)


class Samples:
    """The samples of a farm, indexed for the walker."""

    def __init__(self, catalog: Catalog, traces: list[Trace], recorded: list[list[Played]]) -> None:
        self.catalog = catalog
        self.traces = traces
        self._views: dict[tuple[str, str, str], View] = {}
        self.values: dict[tuple[Action, str], Counter[Json]] = defaultdict(Counter)
        """What each parameter was given."""
        played = [[self._sample(call) for call in calls] for calls in recorded]
        for samples in played:
            for position, sample in enumerate(samples):
                self._explain(sample, samples[:position])
        everything = [sample for samples in played for sample in samples]
        self._attach_finders(played, everything)
        _acquit(everything)
        self.writes: dict[Action, list[Sample]] = defaultdict(list)
        self.reads: dict[Action, list[Sample]] = defaultdict(list)
        for sample in everything:
            if not sample.is_setup:
                (self.writes if sample.write else self.reads)[sample.action].append(sample)

    def view(self, action: Action, arguments: JsonObject, answer: Answer) -> View:
        key = action.name, repr(arguments), result_text(answer.result) or repr(answer.value)
        if (view := self._views.get(key)) is None:
            view = View(action, arguments, answer.value)
            if not answer.changes:
                self._views[key] = view
        return view

    def _sample(self, call: Played) -> Sample:
        action, answer, defaults = call.action, call.answer, call.action.operation.defaults
        if answer.changes:  # Nobody spells out a default.
            call = replace(call, arguments={k: v for k, v in call.arguments.items() if defaults.get(k, ABSENT) != v})
        view, fresh = self.view(action, call.arguments, answer), fresh_values(answer, call.arguments)
        sample = Sample(action, call.arguments, call.packed, view, bool(answer.changes), fresh)
        sample.changed = {folded(change.key) for change in answer.changes if change.before is not None}
        for path, value in leaves(call.arguments):
            self.values[action, last_name(path)][value] += 1
        return sample

    def _explain(self, sample: Sample, earlier: list[Sample]) -> None:
        sample.setups = _setups(sample, earlier)
        sources = [] if sample.is_setup else [each for each in earlier if not each.is_setup]
        arguments = dict(leaves(sample.arguments))
        for path, value in arguments.items():
            sample.origins[path] = self._link(sample, path, value, sources)
        linked = list(sample.links())
        for path, value in arguments.items():
            if sample.origins[path] is None:
                sample.origins[path] = _beside(linked, path, value) or _template(value, sources)
        quoted = {folded(link.item.identity) for link in sample.quotations() if link.item.id_field} - sample.changed
        reported = [each for each in sources if sample.write and each.changed & quoted]
        sample.causes = reported[-1:]

    def _link(self, sample: Sample, path: Path, value: Json, sources: list[Sample]) -> Link | None:
        text, name = folded(value), last_name(path)
        if sample.action.is_choice(name, value):
            return None
        uses = self.values[sample.action, name]
        rare = isinstance(value, str) and len(value) >= 3 and uses[value] * 4 <= uses.total()
        distinctive = isinstance(value, str) and (is_code(value) or "@" in value or (rare and " " in value))
        options = []
        for position, source in enumerate(sources):
            for item, place in source.view.index.get(text, ()):
                is_id, alike = place == item.id_field, _alike(path, (item.noun, *place))
                alike |= is_id and path == ("id",) and source.action.service == sample.action.service
                if not (distinctive or (is_id and len(text) >= 3) or (alike and (rare or names_an_id(place)))):
                    continue
                if is_id or not any(text == folded(given) for _, given in leaves(source.arguments)):
                    stale = source.write and text not in source.fresh
                    rank = stale, item.envelope, item.is_scalar and item.is_listed, not is_id, not alike
                    options.append(((*rank, position if is_id or distinctive else -position), source, item, place))
        return Link(*min(options, key=lambda option: option[0])[1:]) if options else None

    def _attach_finders(self, played: list[list[Sample]], everything: list[Sample]) -> None:
        """Where a recording stated an id, borrow another recording's way of finding it."""
        finders: dict[str, list[Link]] = defaultdict(list)
        seen: set[View] = set()
        for samples in played:
            for sample in samples:
                if sample.write or sample.is_setup or any(sample.links()) or sample.view in seen:
                    continue
                seen.add(sample.view)
                given = " ".join(folded(value) for _, value in leaves(sample.arguments))
                for item in sample.view.items:
                    listed_id = item.is_scalar and item.is_listed
                    if item.id_field is not None and not listed_id and folded(item.identity) not in given:
                        finders[folded(item.identity)].append(Link(sample, item, item.id_field, pinned=True))
        draw = random.Random(0)
        for sample in everything:
            for path, value in leaves(sample.arguments):
                options = finders.get(folded(value), []) if sample.origins[path] is None else []
                if options and (len(folded(value)) >= 4 or names_an_id(path)):
                    linked = [link.sample for link in sample.links()]
                    link = draw.choice([each for each in options if each.sample in linked] or options)
                    fits = len(folded(value)) >= 4 or _alike(path, (link.item.noun,))
                    chain = {link.sample, *(source for source, _ in link.sample.lineage())}
                    if fits and sample not in chain and len(chain) <= _LONGEST_SEARCH:
                        sample.origins[path] = link


def _acquit(samples: list[Sample]) -> None:
    """A text reports an earlier write only if texts that open in the same way nearly always follow such a write."""
    alike: dict[tuple[Action, str], list[Sample]] = defaultdict(list)
    for sample in samples:
        texts = [origin for origin in sample.origins.values() if isinstance(origin, list)]
        fixed = [next((part for part in text if isinstance(part, str)), "") for text in texts]
        alike[sample.action, "|".join(" ".join(part.split()[:2]) for part in fixed)].append(sample)
    for group in alike.values():
        counts = Counter(cause.action for sample in group for cause in sample.causes)
        for sample in group:
            sample.causes = [cause for cause in sample.causes if counts[cause.action] >= 0.6 * len(group)]


def _setups(sample: Sample, earlier: list[Sample]) -> list[Sample]:
    selected = list(sample.action.operation.selector.values())
    latest: dict[Action, Sample] = {}
    for each in earlier:
        if each.is_setup and each.action.operation.writes & sample.action.operation.reads:
            old = latest.get(each.action)
            if old is None or not any(value in selected for value in old.arguments.values()):
                latest[each.action] = each
    return list(reversed(latest.values()))


def _alike(argument: Path, place: Path) -> bool:
    """Whether an argument and a field are named for the same thing."""
    wanted = {singular(word) for word in name_words(last_name(argument))} - {"id"}
    own = name_words(last_name(place))
    if own == ("id",):
        own = name_words(str(place[0]))
    return bool(wanted) and wanted <= {singular(word) for word in own}


def _beside(linked: list[Link], path: Path, value: Json) -> Link | None:
    """A value too plain to trace alone, such as a country, that stands in an item which gave other arguments."""
    for link in linked:
        for place, other in link.item.fields.items():
            if other != value or type(value) is not str or place[:-1] != link.field[:-1] or not _alike(path, place):
                continue
            if link.field != link.item.id_field or names_an_id(place) or is_date(value):
                return Link(link.sample, link.item, place)
    return None


def _template(value: Json, sources: list[Sample]) -> list[str | Link] | None:
    """A text that quotes earlier results, split into its fixed parts and what it quotes."""
    if not isinstance(value, str) or len(value) < 8 or not re.search("[ :=]", value) or is_date(value):
        return None
    openers = re.findall(r"(?:^|\. )([A-Za-z]+) ", value)
    quoting: list[tuple[int, int, list[Link]]] = []
    for position, source in enumerate(sources):
        for item in source.view.items:
            texts = {place: text_of(part) for place, part in item.fields.items() if type(part) in (str, int)}
            places = [place for place, text in texts.items() if len(text) >= 3 and text in value and text != value]
            # A plain word that opens a sentence, such as "Closed", is the writer's own even if a record has it too.
            places = [p for p in places if p == item.label_field or texts[p] not in openers]
            telling = (p in (item.id_field, item.label_field) or "@" in texts[p] for p in places)
            if places and not item.envelope and not item.is_scalar and any(telling):
                links = [Link(source, item, place) for place in sorted(places, key=lambda place: -len(texts[place]))]
                covered = sum(map(len, {texts[place] for place in places}))
                quoting.append((covered, position if source.write else -position - 1, links))
    parts: list[str | Link] = [value]
    for *_, links in sorted(quoting, key=lambda option: option[:2], reverse=True):
        for link in links:
            quoted = re.compile(rf"(?<![\w-])(?<!\w@){re.escape(text_of(link.item.fields[link.field]))}(?![\w@-])")
            for index, part in enumerate(parts):
                if isinstance(part, str) and (found := quoted.search(part)):
                    parts[index : index + 1] = [part[: found.start()], link, part[found.end() :]]
                    break
    return [part for part in parts if part != ""] if len(parts) > 1 else None
