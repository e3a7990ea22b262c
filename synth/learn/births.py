"""Judge whether a record that turns up in a trace was made there, and by which call."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from toolfarm.environments.values import ABSENT, key_text
from toolfarm.synth.learn import naming
from toolfarm.synth.learn.study import Event, Op, Place, Sighting, Site, Study
from toolfarm.synth.learn.writes import WINDOW, texts_in
from toolfarm.synth.words import words

CERTAIN = 3.0


def _inner_names(event: Event) -> list[str]:
    return [name for value in event.args.values() if type(value) is dict for name in value]


class Births:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.given = {event: texts_in([event.args, _inner_names(event)]) for event in study.events() if event.wrote}
        self.said: dict[Event, set[str]] = {}
        self.addressed: dict[Event, set[str]] = {}
        """The values by which a write names something that already exists."""
        self.rates: dict[tuple[Op, str], float] = defaultdict(float)
        """How often an operation is seen to make a row of a table."""
        self._texts: dict[int, tuple[Sighting, set[str]]] = {}
        self._subjects: dict[Event, list[tuple[str, set[str]]]] = {}
        self._first_met: dict[tuple[int, str], int] = {}
        self._announcing: dict[Site, bool] = {}
        self._untouched = {one.place for event in study.events() if event.clean for one in event.sightings}
        self._find_addresses()

    def _find_addresses(self) -> None:
        familiar: Counter[tuple[Op, str]] = Counter()
        used: Counter[tuple[Op, str]] = Counter()
        for trace in self.study.traces:
            met: set[str] = set()
            opened: set[str] = set()
            for event in trace:
                shown = texts_in(event.value) if not event.outcome.refused else set()
                if event.wrote:
                    words = {word for text in shown if len(text) < 600 for word in re.findall(r"[\w\-]+", text)}
                    self.said[event] = (shown | words) - self.given[event]
                    # An existing record's references are news only if it was seen without them.
                    unmet = [
                        one.row for one in event.sightings if one.key in self.given[event] and one.key not in opened
                    ]
                    self.said[event] -= texts_in(unmet) | {text for text in self.said[event] & met if len(text) > 7}
                    for name, value in event.args.items():
                        used[event.op, name] += 1
                        familiar[event.op, name] += key_text(value) in met or key_text(value) in self.study.old_values
                for text in shown - met:
                    self._first_met[event.trace, text] = event.index
                opened |= {sighting.key for sighting in event.sightings}
                met |= shown | {sighting.key for sighting in event.sightings}
        for event in self.given:
            action = naming.verb(event.op.name.rpartition("__")[2])
            enough = 0.3 if action in naming.UPDATES or action in naming.REMOVES else 0.8
            names = [name for name in event.args if familiar[event.op, name] >= enough * used[event.op, name]]
            self.addressed[event] = texts_in([event.args[name] for name in names])
            if action in naming.REMOVES:
                self.addressed[event] = self.given[event]

    def score(self, write: Event, seen: Event, sighting: Sighting) -> float:
        """How strongly the call's arguments and result suggest that it made the record."""
        table, given, old = sighting.site.table, self.given[write], self.study.old_values
        parts = [key_text(sighting.row.get(name, ABSENT)) for name in table.key]
        own = parts[-1] if parts else ""
        score = 4 * self.rates[write.op, table.name] - 2 * (table.service != write.op.operation.service)
        is_named = bool(parts) and all(part in given or any(part in text for text in given) for part in parts)
        if is_named and len(parts) == 1 and own in self.addressed[write]:
            # A child table under its parent's key may come into being with the first write to it.
            return score + bool((texts_in(sighting.row) & given) - {own}) if table.is_view else -1
        is_old = own in old or self._first_met.get((write.trace, own), write.index) < write.index
        if is_old and len(own) > 7 and len(parts) == 1 and not is_named:
            return -1
        if is_named and (own in given or any(text.endswith(f"/{own}") for text in given)):
            score += CERTAIN
        elif any(other.place == sighting.place for other in write.sightings):
            score += CERTAIN + 2 if own not in old or own.isdecimal() else 1
        elif own in self.said[write] and (len(own) > 3 or naming.related(write.op.name, table.name)):
            score += CERTAIN if own not in old or len(own) < 4 else 0.5
        if id(sighting) not in self._texts:
            self._texts[id(sighting)] = sighting, texts_in(sighting.row)
        texts = self._texts[id(sighting)][1]
        # A ledger's entry may spell out the name of the operation that it is for.
        title = {*words(write.op.name.rpartition("__")[2])}
        score += CERTAIN * (len(title) > 2 and any(title <= {*words(text)} for text in texts if len(text) < 80))
        if not any(other.site.table is table for other in write.sightings):
            # A notice or a log entry quotes the record that the call was about, and says what was done to it.
            action = naming.verb(write.op.name)[:6]
            quoted = self._about(write, table.name) & texts
            is_told = len(action) > 3 and any(action in one[:60].lower() for one in texts)
            earlier = self.study.traces[write.trace][max(0, write.index - WINDOW) : write.index]
            is_own = bool(quoted) and not any(quoted & self.given[one] for one in earlier if one.wrote)
            score += (len(quoted) > 1) * (CERTAIN + 1.5 if is_told else CERTAIN * is_own)
        elif all(other.place != sighting.place for other in write.sightings):
            score -= 1.5 * (list not in map(type, write.args.values()))
        for text in sorted(texts):
            if text in given and text != own:
                score += (
                    CERTAIN
                    if len(text) > 5 and text not in old and text not in self.addressed[write]
                    else 0.4 + (len(text) > 30)
                )
            elif len(text) > 8 and text not in old:
                score += any(len(part) > 5 and part in text for part in given)
        return score

    def _about(self, write: Event, other_than: str) -> set[str]:
        """The longer texts of the records, in other tables, that a write names or shows."""
        if write not in self._subjects:
            trace, named = self.study.traces[write.trace], self.addressed[write]
            seen = [one for event in trace[max(0, write.index - WINDOW) : write.index] for one in event.sightings]
            seen = [one for one in seen if one.key in named and one.site.table.service == write.op.operation.service]
            rows = {one.place: one.row for one in (*seen, *write.sightings)}
            self._subjects[write] = [(at[0], {t for t in texts_in(row) if len(t) > 9}) for at, row in rows.items()]
        return {text for table, texts in self._subjects[write] if table != other_than for text in texts}

    def announces(self, write: Event, sighting: Sighting) -> bool:
        """Whether the record is shown where this operation nearly always shows one with a key that is new."""
        site = sighting.site
        if site not in self._announcing:
            shown = [(e, one) for e in site.outcome.events for one in e.sightings if one.site is site]
            new = sum(self._is_new(event, one) for event, one in shown)
            self._announcing[site] = site.outcome.op.hint >= 0 and new > max(2, 0.75 * len(shown))
        return self._announcing[site] and sighting.key not in self.given[write]

    def _is_new(self, write: Event, sighting: Sighting) -> bool:
        earlier = self.study.traces[write.trace][max(0, write.index - WINDOW) : write.index]
        is_known = sighting.key.rpartition(" | ")[2] in self.given[write] or sighting.place in self._untouched
        return not is_known and not any(one.place == sighting.place for event in earlier for one in event.sightings)

    def maker(self, seen: Event, sighting: Sighting, since: int = -1) -> tuple[Event | None, float]:
        """The likeliest maker of the record among the writes after position `since`, and its score."""
        trace = self.study.traces[seen.trace]
        writes = [one for one in trace[max(since + 1, seen.index - WINDOW) : seen.index + 1] if one.wrote]
        writes = (
            [one for one in writes if one.op.hint >= 0 and not naming.is_session(one.op.name)]
            if sighting.site.table.key
            else []
        )
        if not writes:
            return None, 0
        table = sighting.site.table.name
        if seen in writes and self.announces(seen, sighting):
            return seen, max(CERTAIN, self.score(seen, seen, sighting))

        def merit(write: Event) -> float:
            made = sum(place[0] == table for place in write.born)
            is_batch = list in map(type, write.args.values())
            return self.score(write, seen, sighting) - (0.2 if is_batch else 1.5) * bool(made)

        best = max(reversed(writes), key=merit)
        return best, self.score(best, seen, sighting)

    def learn_rates(self, made: list[tuple[Event, Place]]) -> None:
        counts = Counter((event.op, place[0]) for event, place in made)
        totals = Counter(event.op for event in self.given)
        self.rates = defaultdict(float, {pair: min(0.5, count / totals[pair[0]]) for pair, count in counts.items()})
