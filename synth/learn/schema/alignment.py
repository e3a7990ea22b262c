"""Decide whether a place in results shows a table's records, and which field is which."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from toolfarm.common.values import ABSENT, KEY_SEPARATOR, Json, key_text
from toolfarm.common.words import words
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import ITEM, Dataset, Event, Projection, Table, texts_in
from toolfarm.synth.learn.schema.candidates import BARE, PARENT, CandidatePath, Instance, is_scalar
from toolfarm.synth.learn.schema.keys import key_from, scopes
from toolfarm.synth.learn.schema.writes import WINDOW


def stored_name(name: str) -> str:
    """Arguments and parents' keys are stored as hidden fields."""
    return {PARENT: "_parent", "$#": "_key"}.get(name) or (f"_{name[1:]}" if name.startswith("$") else name)


class Known:
    """What a table's projections have shown so far."""

    def __init__(self, dataset: Dataset, table: Table) -> None:
        self.dataset, self.table = dataset, table
        self.rows: dict[str, list[tuple[Event, dict[str, Json]]]] = defaultdict(list)
        self.values: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, projection: Projection, candidate: CandidatePath) -> None:
        for event, shown in candidate.instances:
            row = {stored: shown[name] for name, stored in projection.fields.items() if name in shown}
            self.rows[projection.table.spec.key_of(row)].append((event, row))
            for name, value in row.items():
                self.values[name][key_text(value) if is_scalar(value) else str(len(value))] += 1

    def beside(self, key: str, event: Event) -> dict[str, Json]:
        """The record as it most likely was at this call."""
        seen = self.rows.get(key, [])
        near = [one for one in seen if one[0].trace == event.trace]
        near.sort(key=lambda one: (one[0].index >= event.index, -abs(one[0].index - event.index)))
        return {
            name: value for _, row in near or [one for one in seen if one[0].clean][:8] for name, value in row.items()
        }

    def is_telling(self, name: str) -> bool:
        counts = self.values[name]
        return max(counts.values()) < 0.7 * counts.total() or len(self.rows) < 3

    def lasts(self, candidate: CandidatePath) -> bool:
        """Whether what a write alone shows may be stored: no read has shown the record without it afterwards."""
        return not any(
            other.trace == event.trace and other.index > event.index and not other.op.writes
            for event, shown in candidate.instances
            for other, _ in self.rows.get(self.table.spec.key_of(shown), ())
        )

    def is_apart(self, candidate: CandidatePath) -> bool:
        """Whether the candidate and the table are whole listings that both grow, and never share a record.

        They are then two tables, even if they have the same fields and take their ids from one sequence.
        """
        table = self.table
        outcomes = [candidate.outcome, *(projection.outcome for projection in table.projections)]
        if candidate.path.count(ITEM) != 1 or not table.key or not {*table.key} <= candidate.names.keys():
            return False
        if not all(not one.op.writes and any(not event.call.arguments for event in one.events) for one in outcomes):
            return False
        ours = {(event.trace, key) for key, seen in self.rows.items() for event, _ in seen}
        theirs = {(one.event.trace, table.spec.key_of(one.shown)) for one in candidate.instances}
        both = {trace for trace, _ in ours} & {trace for trace, _ in theirs}
        # A key that is in one listing in some episodes, and in the other in others, was given to a new record.
        is_contested = not self.rows.keys().isdisjoint(key for _, key in theirs)
        return len(both) >= 5 and is_contested and ours.isdisjoint(theirs)

    def offers(self, candidate: CandidatePath) -> Iterator[tuple[float, dict[str, str]]]:
        table = self.table
        sample = candidate.instances[:: max(1, len(candidate.instances) // 150)]
        choices: list[list[str]] = []
        for part in table.key:
            held = self.values[part]
            hits = {
                name: sum(key_text(one.shown.get(name, ABSENT)) in held for one in sample) for name in candidate.names
            }
            fitting = [name for name in hits if hits[name] >= 0.15 * len(sample) and name != PARENT]
            fitting = [name for name in fitting if name[:1] != "$" or not candidate.many or part != table.key[-1]]
            if (
                candidate.names[part] == len(candidate.instances)
                and priors.key_likeness(part, "") >= 2
                and candidate.many
            ):
                fitting = [name for name in fitting if name == part or len(table.key) > 1]
            if all(len(text) < 4 for text in held):
                # Small numbers overlap by chance.
                fitting = [name for name in fitting if _may_refer(candidate, name, part, table)]
            choices.append(sorted(fitting, key=lambda name: (stored_name(name) != part, name[:1] == "$", -hits[name])))
        if not all(choices):
            return
        for last in choices[-1][:3]:
            names = (*(choice[0] for choice in choices[:-1]), last)
            if len(set(names)) < len(names) or any(
                candidate.names[name] < 0.9 * len(candidate.instances) for name in names
            ):
                continue
            pairs = [(one, self.beside(KEY_SEPARATOR.join(key_from(one, names)), one.event)) for one in sample]
            offer = self.compare(candidate, names, [(one, row) for one, row in pairs if row], len(sample))
            if not offer and candidate.outcome.op.writes:
                fresh = [(one, row) for one, row in pairs if self.is_seen_next(one, names)]
                offer = self.compare(candidate, names, fresh, len(fresh)) if len(fresh) > 1 else None
            if offer:
                yield offer

    def is_seen_next(self, instance: Instance, names: tuple[str, ...]) -> bool:
        """Whether a read shows the record after this write, before another write names it."""
        event, key = instance.event, KEY_SEPARATOR.join(key_from(instance, names))
        readers = {other for other, _ in self.rows.get(key, ()) if not other.op.writes}
        later = self.dataset.traces[event.trace][event.index + 1 : event.index + WINDOW]
        return (
            next((one for one in later if one in readers or (one.wrote and key in texts_in(one.args))), None) in readers
        )

    def rates(
        self, candidate: CandidatePath, name: str, pairs: list[tuple[Instance, Json]], taken: dict[str, str]
    ) -> dict[str, float]:
        """How often a shown field agrees with each stored one that is still free."""
        rates = {}
        for stored in self.table.fields:
            both = [_agrees(one.shown[name], row[stored]) for one, row in pairs if name in one.shown and stored in row]
            if both and stored not in taken.values():
                rates[stored] = sum(both) / len(both)
        reads = [projection for projection in self.table.projections if not projection.outcome.op.writes]
        is_expected = (
            name in self.table.fields and bool(reads) and all(name in projection.fields for projection in reads)
        )
        if candidate.outcome.op.writes and len(pairs) > 2 and is_expected:
            # Every read would show it, and none did for these records.
            rates.setdefault(name, 0)
        return rates

    def least_rate(
        self, candidate: CandidatePath, name: str, key: tuple[str, ...], pairs: list[tuple[Instance, Json]]
    ) -> float:
        """The agreement above which a field is its stored namesake. Writes may account for any disagreement."""
        if candidate.outcome.op.writes:
            return -1 if key == self.table.key and is_whole(candidate, self.table) else 0.5
        if key != self.table.key:
            return 0.3
        texts = [(one.shown.get(name), row.get(name)) for one, row in pairs]
        is_cut = any(type(a) is type(b) is str and a != b and len(a) > 12 and a[:12] == b[:12] for a, b in texts)
        return 0.1 if is_cut or any(one.event.clean and name in row for one, row in pairs) else -1

    def compare(
        self, candidate: CandidatePath, key: tuple[str, ...], pairs: list[tuple[Instance, Json]], sampled: int
    ) -> tuple[float, dict[str, str]] | None:
        """Match the candidate's fields with the table's, by what they hold for the same records."""
        table, fields = self.table, dict(zip(key, self.table.key))
        agreed = clashed = 0
        hidden = scopes(candidate, key) if pairs else []
        for name in sorted((*candidate.own, *hidden), key=lambda name: name not in table.fields):
            if name in fields:
                continue
            rates = self.rates(candidate, name, pairs, fields)
            is_free = name in table.fields and name not in fields.values()
            if is_free and rates.get(name, 1) > self.least_rate(candidate, name, key, pairs):
                fields[name] = name
                agreed += name in rates and self.is_telling(name)
                continue
            twins = [stored for stored in rates if rates[stored] >= 0.8 and stored not in candidate.names]
            twins = [stored for stored in twins if self.is_telling(stored) or priors.related(name, stored)]
            if twins:
                fields[name] = max(twins, key=lambda stored: (priors.related(name, stored), rates[stored]))
                agreed += len({repr(one.shown.get(name)) for one, _ in pairs}) > 2 and name[:1] != "$"
            elif name in rates and self.is_telling(name) and not priors.is_bookkeeping(name):
                clashed += 1
        overlap = len(pairs) / sampled
        is_same_service = table.service == candidate.outcome.op.operation.service
        if not pairs or clashed > agreed or (candidate.scalar and overlap < 0.5):
            return None
        if not agreed:
            # Nothing but the key is shared, as when one tool shows a part of a record that no other does.
            is_named = priors.related(candidate.context, table.name) or candidate.scalar
            is_covered = (not candidate.outcome.op.writes or len(key) > 1) and set(candidate.own) <= fields.keys()
            if not (is_same_service and overlap > 0.3 and (is_covered or (is_named and key[-1][:1] != "$"))):
                return None
            if candidate.outcome.op.writes and len(fields) == len(key) and not (len(key) > 1 and key == table.key):
                return None
        elif not is_same_service and (agreed < 2 or key[-1] != table.key[-1]):
            return None
        return agreed + overlap + (key[-1] == table.key[-1]) - clashed, fields


def _may_refer(candidate: CandidatePath, name: str, key: str, table: Table) -> bool:
    said = f"{candidate.outcome.op.name}_{candidate.path[-2:-1]}" if name == BARE else name
    return priors.related(said, key) or "id" in words(said) or (name != BARE and priors.related(name, table.name))


def is_whole(candidate: CandidatePath, table: Table) -> bool:
    """Whether the candidate shows everything that some read of the table does."""
    return any(
        len(projection.required & candidate.names.keys()) > max(3, 0.85 * len(projection.required))
        for projection in table.projections
    )


def _agrees(first: Json, second: Json) -> bool:
    """Equal, or the same object after a few of its fields have changed."""
    if type(first) is dict and type(second) is dict and len(first) > 2 and first.keys() == second.keys():
        return 2 * sum(first[name] == second[name] for name in first) > len(first)
    return bool(first == second)


def same_shape(candidate: CandidatePath, key: tuple[str, ...], table: Table) -> dict[str, str] | None:
    """Records that were never seen elsewhere still belong to a table that has their fields."""
    if tuple(map(stored_name, key)) != table.key or table.service != candidate.outcome.op.operation.service:
        return None
    shared = [name for name in candidate.own if name in table.fields]
    has_more = any(candidate.names[name] == len(candidate.instances) and name not in shared for name in candidate.own)
    is_near = len(shared) >= max(6, 0.8 * len(candidate.own))
    if (
        has_more
        and not is_near
        and not any(projection.required <= candidate.names.keys() for projection in table.projections)
    ):
        return None
    is_named = priors.related(candidate.context, table.name)
    if len(shared) < (0.6 if is_named else 0.85) * len(candidate.own) or len(shared) < (2 if is_named else 6):
        return None
    return {name: stored_name(name) for name in (*shared, *key)}
