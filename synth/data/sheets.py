"""Finding which learned table a sheet of an export holds, and which column is which field."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice

from toolfarm.common.values import ABSENT, KEY_SEPARATOR, Json, JsonObject, key_text, same
from toolfarm.common.words import words
from toolfarm.environments.store.state import Key, Row, TableSpec
from toolfarm.errors import TraceError
from toolfarm.synth.data.cells import CellReader, Unreadable
from toolfarm.synth.data.exports import OWN_KEY, Sheet

_SAMPLE = 50
"""How many records that both sides have are compared."""


def _plain(name: str) -> str:
    return "".join(words(name)) + "".join(filter(str.isdigit, name))


class Match:
    """One sheet, read as one table."""

    def __init__(self, sheet: Sheet, spec: TableSpec, rows: Mapping[Key, Row]) -> None:
        self.sheet, self.spec, self.recorded = sheet, spec, rows
        self.fields = list(dict.fromkeys([*(field for row in rows.values() for field in row), *spec.key]))
        self.lines = [self._nest(line) for line in sheet.rows] if sheet.flat else sheet.rows
        self.available = list(dict.fromkeys(column for line in self.lines for column in line))
        self._readers: dict[tuple[str, str], CellReader] = {}
        self.columns: dict[str, str] = {}
        """Column by field."""
        self._match_names()
        self._match_keys()
        if self.has_key:
            self._match_values()

    @property
    def has_key(self) -> bool:
        return all(field in self.columns for field in self.spec.key) and (bool(self.spec.key) or len(self.lines) == 1)

    @cached_property
    def shared(self) -> list[tuple[JsonObject, Row]]:
        """Some of the lines whose records were recorded, each with that record."""
        keys = (
            KEY_SEPARATOR.join(key_text(self._try(f, self.columns[f], line)) for f in self.spec.key)
            for line in self.lines
        )
        return list(
            islice(((line, self.recorded[k]) for line, k in zip(self.lines, keys) if k in self.recorded), _SAMPLE)
        )

    @cached_property
    def score(self) -> float:
        """How likely it is that the sheet holds this table: 0 for not at all."""
        if not self.has_key:
            return 0
        named = bool(words(self.sheet.name)) and {*words(self.sheet.name)} <= {*words(self.spec.name)}
        named = named or (bool(words(self.spec.name)) and {*words(self.spec.name)} <= {*words(self.sheet.name)})
        shown = [field for field in self.fields if not field.startswith("_") and field not in self.spec.key]
        matched = [field for field in shown if field in self.columns]
        covered = len(matched) / len(shown) if shown else float(named)
        agreement = sum(self._agreement(field, self.columns[field]) for field in matched) / max(1, len(matched))
        convincing = (
            (named and covered >= 0.3) or (covered >= 0.5 and agreement >= 0.5) or (covered >= 0.8 and len(matched) > 1)
        )
        return named + covered + 2 * agreement + len(matched) / 100 if convincing else 0

    def records(self) -> Iterator[tuple[int, Row]]:
        """Each line's number, and its fields in the order and types of the recordings."""
        columns = {field: self.columns[field] for field in self.fields if field in self.columns}
        columns |= {column: column for column in self.unmatched if column not in self.hidden}
        for number, line in enumerate(self.lines):
            row = {}
            for field, column in columns.items():
                try:
                    value = self._read(field, column, line)
                except Unreadable as expected:
                    raise TraceError(
                        f"{self.sheet.place(number)}: {column} is {line[column]!r:.60}, but should be {expected}.",
                        "Mend the export, or save it as JSON.",
                    ) from None
                if value is not ABSENT:
                    row[field] = value
            yield number, row

    @property
    def unmatched(self) -> list[str]:
        taken = {*self.columns.values(), *self.fields, OWN_KEY}
        return [column for column in self.available if column not in taken]

    @cached_property
    def hidden(self) -> list[str]:
        """Columns that the service does not show. One that is empty in every recorded record may be optional."""
        return [
            column
            for column in self.unmatched
            if not self.shared or any(line.get(column) not in (None, "") for line, _ in self.shared)
        ]

    def _nest(self, line: JsonObject) -> JsonObject:
        """Gather columns such as `address.city` or `address_city` into the object that the recordings have."""
        nested = {column: cell for column, cell in line.items() if column not in self._parts}
        for column, (field, part, reader) in self._parts.items():
            try:
                value = reader.read(line.get(column))
            except Unreadable:
                value = line[column]
            if value is not ABSENT:
                nested.setdefault(field, {})[part] = value
        return nested

    @cached_property
    def _parts(self) -> dict[str, tuple[str, str, CellReader]]:
        spare = {_plain(column): column for column in self.sheet.rows[0]}
        parts = {}
        for field in self.fields:
            objects = [row[field] for row in self.recorded.values() if isinstance(row.get(field), dict)]
            for part in dict.fromkeys(part for each in objects for part in each) if _plain(field) not in spare else ():
                column = spare.get(_plain(f"{field}.{part}")) or spare.get(_plain(part))
                if column and column not in self.fields:
                    values, cells = (
                        [each[part] for each in objects if part in each],
                        self._cells(column, self.sheet.rows),
                    )
                    parts[column] = (
                        field,
                        part,
                        CellReader(values, cells, optional=len(values) < len(objects), flat=True),
                    )
        return parts

    def _match_names(self) -> None:
        subjects = ["", _plain(self.sheet.name), *words(self.spec.name)[-1:]]
        self.columns = {field: field for field in self.fields if field in self.available}
        for subject in subjects:
            for field in self.fields:
                wanted = _plain(field).removeprefix(subject)
                for column in self.unmatched if wanted and field not in self.columns else ():
                    if _plain(column).removeprefix(subject) == wanted:
                        self.columns.setdefault(field, column)

    def _match_keys(self) -> None:
        """A key that no name gave away is the column that holds most of the recorded keys."""
        for field in (field for field in self.spec.key if field not in self.columns):
            known = {key_text(row.get(field)) for row in self.recorded.values()}
            candidates = [*self.unmatched, *([OWN_KEY] if OWN_KEY in self.available else [])]
            hits = {c: len(known & {key_text(line.get(c)) for line in self.lines}) for c in candidates}
            if any(hits.values()):
                self.columns[field] = max(hits, key=hits.__getitem__)
            elif OWN_KEY in self.available and len(self.spec.key) == 1:
                self.columns[field] = OWN_KEY

    def _match_values(self) -> None:
        """A field that was renamed is the column that agrees with it, provided that its values vary."""
        for field in (field for field in self.fields if field not in self.columns):
            if len({key_text(row.get(field)) for _, row in self.shared}) > 1:
                for column in self.unmatched:
                    if self._agreement(field, column) >= 0.9:
                        self.columns.setdefault(field, column)

    def _agreement(self, field: str, column: str) -> float:
        pairs = [(self._try(field, column, line), row[field]) for line, row in self.shared if field in row]
        return sum(same(*pair) for pair in pairs) / len(pairs) if pairs else 0

    def _try(self, field: str, column: str, line: JsonObject) -> Json:
        try:
            return self._read(field, column, line)
        except Unreadable:
            return ABSENT

    def _read(self, field: str, column: str, line: JsonObject) -> Json:
        if (field, column) not in self._readers:
            values = [row[field] for row in self.recorded.values() if field in row]
            optional = len(values) < len(self.recorded)
            cells = self._cells(column, self.lines)
            self._readers[field, column] = CellReader(
                values, cells, optional=optional, flat=self.sheet.flat, is_key=field in self.spec.key
            )
        return self._readers[field, column].read(line[column]) if column in line else ABSENT

    @staticmethod
    def _cells(column: str, lines: list[JsonObject]) -> list[Json]:
        return [line.get(column) for line in lines]


def best_match(sheet: Sheet, specs: Mapping[str, TableSpec], rows: Mapping[str, Mapping[Key, Row]]) -> Match | None:
    matches = (Match(sheet, spec, rows.get(name, {})) for name, spec in specs.items() if not spec.incidental)
    return max((match for match in matches if match.score), key=lambda match: match.score, default=None)
