"""Judge whether a record that turns up in a trace was made there, and by which call."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from toolfarm.common.values import ABSENT, key_text
from toolfarm.common.words import words
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Dataset, Event, Op, Projection, RowId, RowObservation, texts_in
from toolfarm.synth.learn.schema.writes import WINDOW

CERTAIN = 3.0


def _inner_names(event: Event) -> list[str]:
    return [name for value in event.args.values() if type(value) is dict for name in value]


class InsertAttribution:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.given = {event: texts_in([event.args, _inner_names(event)]) for event in dataset.events() if event.wrote}
        self.said: dict[Event, set[str]] = {}
        self.addressed: dict[Event, set[str]] = {}
        """The values by which a write names something that already exists."""
        self.rates: dict[tuple[Op, str], float] = defaultdict(float)
        """How often an operation is seen to make a row of a table."""
        self._texts: dict[int, tuple[RowObservation, set[str]]] = {}
        self._subjects: dict[Event, list[tuple[str, set[str]]]] = {}
        self._first_met: dict[tuple[int, str], int] = {}
        self._announcing: dict[Projection, bool] = {}
        self._untouched = {one.place for event in dataset.events() if event.clean for one in event.observations}
        self._find_addresses()

    def _find_addresses(self) -> None:
        familiar: Counter[tuple[Op, str]] = Counter()
        used: Counter[tuple[Op, str]] = Counter()
        for trace in self.dataset.traces:
            met: set[str] = set()
            opened: set[str] = set()
            for event in trace:
                shown = texts_in(event.value) if not event.outcome.refused else set()
                if event.wrote:
                    words = {word for text in shown if len(text) < 600 for word in re.findall(r"[\w\-]+", text)}
                    self.said[event] = (shown | words) - self.given[event]
                    # An existing record's references are news only if it was seen without them.
                    unmet = [
                        one.row for one in event.observations if one.key in self.given[event] and one.key not in opened
                    ]
                    self.said[event] -= texts_in(unmet) | {text for text in self.said[event] & met if len(text) > 7}
                    for name, value in event.args.items():
                        used[event.op, name] += 1
                        familiar[event.op, name] += key_text(value) in met or key_text(value) in self.dataset.old_values
                for text in shown - met:
                    self._first_met[event.trace, text] = event.index
                opened |= {observation.key for observation in event.observations}
                met |= shown | {observation.key for observation in event.observations}
        for event in self.given:
            action = event.op.verb
            enough = 0.3 if action in priors.UPDATES or action in priors.REMOVES else 0.8
            names = [name for name in event.args if familiar[event.op, name] >= enough * used[event.op, name]]
            self.addressed[event] = texts_in([event.args[name] for name in names])
            if action in priors.REMOVES:
                self.addressed[event] = self.given[event]

    def score(self, write: Event, seen: Event, observation: RowObservation) -> float:
        """How strongly the call's arguments and result suggest that it made the record."""
        table, given, old = observation.projection.table, self.given[write], self.dataset.old_values
        parts = [key_text(observation.row.get(name, ABSENT)) for name in table.key]
        own = parts[-1] if parts else ""
        score = 4 * self.rates[write.op, table.name] - 2 * (table.service != write.op.operation.service)
        is_named = bool(parts) and all(part in given or any(part in text for text in given) for part in parts)
        if is_named and len(parts) == 1 and own in self.addressed[write]:
            # A child table under its parent's key may come into being with the first write to it.
            return score + bool((texts_in(observation.row) & given) - {own}) if table.is_view else -1
        is_old = own in old or self._first_met.get((write.trace, own), write.index) < write.index
        if is_old and len(own) > 7 and len(parts) == 1 and not is_named:
            return -1
        if is_named and (own in given or any(text.endswith(f"/{own}") for text in given)):
            score += CERTAIN
        elif any(other.place == observation.place for other in write.observations):
            score += CERTAIN + 2 if own not in old or own.isdecimal() else 1
        elif own in self.said[write] and (len(own) > 3 or priors.related(write.op.name, table.name)):
            score += CERTAIN if own not in old or len(own) < 4 else 0.5
        if id(observation) not in self._texts:
            self._texts[id(observation)] = observation, texts_in(observation.row)
        texts = self._texts[id(observation)][1]
        # A ledger's entry may spell out the name of the operation that it is for.
        title = {*words(write.op.name.rpartition("__")[2])}
        score += CERTAIN * (len(title) > 2 and any(title <= {*words(text)} for text in texts if len(text) < 80))
        if not any(other.projection.table is table for other in write.observations):
            # A notice or a log entry quotes the record that the call was about, and says what was done to it.
            action = write.op.verb[:6]
            quoted = self._about(write, table.name) & texts
            is_told = len(action) > 3 and any(action in one[:60].lower() for one in texts)
            earlier = self.dataset.traces[write.trace][max(0, write.index - WINDOW) : write.index]
            is_own = bool(quoted) and not any(quoted & self.given[one] for one in earlier if one.wrote)
            score += (len(quoted) > 1) * (CERTAIN + 1.5 if is_told else CERTAIN * is_own)
        elif all(other.place != observation.place for other in write.observations):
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
            trace, named = self.dataset.traces[write.trace], self.addressed[write]
            seen = [one for event in trace[max(0, write.index - WINDOW) : write.index] for one in event.observations]
            seen = [
                one for one in seen if one.key in named and one.projection.table.service == write.op.operation.service
            ]
            rows = {one.place: one.row for one in (*seen, *write.observations)}
            self._subjects[write] = [(at[0], {t for t in texts_in(row) if len(t) > 9}) for at, row in rows.items()]
        return {text for table, texts in self._subjects[write] if table != other_than for text in texts}

    def announces(self, write: Event, observation: RowObservation) -> bool:
        """Whether the record is shown where this operation nearly always shows one with a key that is new."""
        projection = observation.projection
        if projection not in self._announcing:
            shown = [
                (e, one) for e in projection.outcome.events for one in e.observations if one.projection is projection
            ]
            new = sum(self._is_new(event, one) for event, one in shown)
            self._announcing[projection] = projection.outcome.op.hint >= 0 and new > max(2, 0.75 * len(shown))
        return self._announcing[projection] and observation.key not in self.given[write]

    def _is_new(self, write: Event, observation: RowObservation) -> bool:
        earlier = self.dataset.traces[write.trace][max(0, write.index - WINDOW) : write.index]
        is_known = observation.key.rpartition(" | ")[2] in self.given[write] or observation.place in self._untouched
        return not is_known and not any(
            one.place == observation.place for event in earlier for one in event.observations
        )

    def maker(self, seen: Event, observation: RowObservation, since: int = -1) -> tuple[Event | None, float]:
        """The likeliest maker of the record among the writes after position `since`, and its score."""
        trace = self.dataset.traces[seen.trace]
        writes = [one for one in trace[max(since + 1, seen.index - WINDOW) : seen.index + 1] if one.wrote]
        writes = (
            [one for one in writes if one.op.hint >= 0 and not priors.is_session(one.op.name)]
            if observation.projection.table.key
            else []
        )
        if not writes:
            return None, 0
        table = observation.projection.table.name
        if seen in writes and self.announces(seen, observation):
            return seen, max(CERTAIN, self.score(seen, seen, observation))

        def merit(write: Event) -> float:
            made = sum(place[0] == table for place in write.born)
            is_batch = list in map(type, write.args.values())
            return self.score(write, seen, observation) - (0.2 if is_batch else 1.5) * bool(made)

        best = max(reversed(writes), key=merit)
        return best, self.score(best, seen, observation)

    def learn_rates(self, made: list[tuple[Event, RowId]]) -> None:
        counts = Counter((event.op, place[0]) for event, place in made)
        totals = Counter(event.op for event in self.given)
        self.rates = defaultdict(float, {pair: min(0.5, count / totals[pair[0]]) for pair, count in counts.items()})
