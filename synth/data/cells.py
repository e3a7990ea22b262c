"""Reading an export's cells as the types, and in the spellings, that the recordings show for their field."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from toolfarm.common.values import ABSENT, Json
from toolfarm.replay.files.values import parse_json, parse_repr

_NULLS = {"", "null", "none", "n/a", "na", "nan", "#n/a", "\\n", "-"}
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(["false", "f", "no", "n", "0"], False)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?")
_DAY_SPELLINGS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_TIME_SPELLINGS = ("", " %H:%M:%S", "T%H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")


class Unreadable(ValueError):
    """A cell cannot be read as its field's type. The message says what was expected."""


class CellReader:
    """Reads one column."""

    def __init__(
        self, recorded: Sequence[Json], cells: Sequence[Json], *, optional: bool, flat: bool, is_key: bool = False
    ) -> None:
        """`recorded` holds the field's recorded values, and `optional` says that some records lack it."""
        self._recorded = [value for value in recorded if value is not None]
        self._types = Counter(map(type, self._recorded))
        self._texts = [cell.strip() for cell in cells if isinstance(cell, str) and cell.strip().lower() not in _NULLS]
        self._trims = flat and _is_padded(self._recorded, cells, is_key)
        self._flat = flat
        self._null = None if None in recorded or not optional else ABSENT
        blanks: list[Json] = ["", [], {}]
        self._blank = next((blank for blank in blanks if blank in recorded), self._null)
        if str in self._types and self._null is None and None not in recorded:
            self._blank = ""

    def read(self, cell: Json) -> Json:
        """The field's value, or ABSENT."""
        if cell is None:
            return self._null if self._flat else None
        if not isinstance(cell, str):
            return self._convert(cell)
        if self._trims or (self._flat and self._types and (str not in self._types or self._date_model)):
            cell = cell.strip()
        if cell == "" and self._flat:
            return self._blank
        if str in self._types:
            # A word such as "none" can be a value, so only a database's own spellings of null count.
            is_null = self._flat and cell in ("NULL", "\\N", "#N/A") and cell not in self._recorded
            return self._null if is_null else self._text(cell)
        if not self._types:
            return _guess(cell) if self._flat else cell
        if cell.lower() in _NULLS:
            return self._null
        if bool in self._types:
            if cell.lower() not in _TRUTHS:
                raise Unreadable("true or false")
            return _TRUTHS[cell.lower()]
        return self._convert(self._number(cell)) if self._types.keys() <= {int, float} else self._nested(cell)

    def _convert(self, value: Json) -> Json:
        if type(value) in self._types or type(value) not in (int, float):
            return value
        if bool in self._types and value in (0, 1):
            return bool(value)
        if float in self._types:
            return float(value)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return self._text(str(value)) if str in self._types else value

    def _text(self, cell: str) -> str:
        if cell.isascii() and cell.isdigit() and self._padding:
            return cell.zfill(self._padding)
        return self._date(cell) if self._date_model and cell else cell

    @cached_property
    def _padding(self) -> int:
        """The width of codes whose leading zeros a spreadsheet may have dropped."""
        widths = {len(value) if isinstance(value, str) and value.isdigit() else 0 for value in self._recorded}
        return widths.pop() if len(widths) == 1 and any(str(value)[:1] == "0" for value in self._recorded) else 0

    @cached_property
    def _date_model(self) -> re.Match[str] | None:
        found = [_ISO.fullmatch(value) if isinstance(value, str) else None for value in self._recorded if value]
        return found[0] if found and all(found) else None

    @cached_property
    def _date_spellings(self) -> list[str]:
        """The spellings that every date in the column fits."""
        texts = [text for text in dict.fromkeys(self._texts) if not _ISO.fullmatch(text)]
        spellings = (day + time for day in _DAY_SPELLINGS for time in _TIME_SPELLINGS)
        return [spelling for spelling in spellings if all(_parse_date(text, spelling) for text in texts)]

    def _date(self, cell: str) -> str:
        assert self._date_model
        separator, _, zone = self._date_model.groups()
        if own := _ISO.fullmatch(cell):
            return cell[:10] + separator + cell[11:] + ("" if own[3] else zone or "") if separator and own[1] else cell
        moments = {moment for spelling in self._date_spellings if (moment := _parse_date(cell, spelling))}
        if len(moments) != 1:
            raise Unreadable(f"a date that can be read only one way, such as {self._date_model[0]}")
        moment = moments.pop()
        return moment.isoformat(separator) + (zone or "") if separator else moment.date().isoformat()

    @cached_property
    def _decimal_marks(self) -> str:
        """The decimal marks that the column's numbers allow: 1,234 alone allows both."""
        marks = "".join(mark for mark in ".," if all(_parse_number(text, mark) is not None for text in self._texts))
        return marks or "."

    def _number(self, cell: str) -> int | float:
        readings = [number for mark in self._decimal_marks if (number := _parse_number(cell, mark)) is not None]
        if float not in self._types:
            readings = [number for number in readings if number == int(number)] or readings
        if not readings or (len(set(readings)) > 1 and "," in cell):
            raise Unreadable("a number that can be read only one way, such as 1234.5")
        return readings[0]

    def _nested(self, cell: str) -> Json:
        for parse in (parse_json, parse_repr):
            with contextlib.suppress(ValueError, RecursionError):
                if type(value := parse(cell)) in self._types:
                    return value
        lists = [value for value in self._recorded if isinstance(value, list)]
        if lists and cell[0] not in "[{" and all(isinstance(item, str) for value in lists for item in value):
            return [item.strip() for item in re.split("[,;|]", cell) if item.strip()]
        raise Unreadable("JSON, as the field is nested")


def _is_padded(recorded: Sequence[Json], cells: Sequence[Json], is_key: bool) -> bool:
    """Whether the space round a column's cells is no part of their values. Only a key or the recordings show that."""
    texts = {value for value in recorded if isinstance(value, str)}
    if any(text != text.strip() for text in texts):
        return False
    return is_key or any(isinstance(cell, str) and cell not in texts and cell.strip() in texts for cell in cells)


def _parse_date(text: str, spelling: str) -> datetime | None:
    try:
        return datetime.strptime(text, spelling)
    except ValueError:
        return None


def _parse_number(text: str, mark: str) -> int | float | None:
    group = "," if mark == "." else r"\."
    text = re.sub(r"[\s'$€£¥]", "", text).replace("−", "-")
    text = f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text
    whole = rf"\d{{1,40}}|[1-9]\d{{0,2}}(?:{group}\d{{3}}){{1,12}}"
    if not re.fullmatch(rf"[+-]?(?:{whole}|(?=\{mark}\d))(?:\{mark}\d+)?(?:[eE][+-]?\d\d?)?", text, re.ASCII):
        return None
    plain = re.sub(group, "", text).replace(mark, ".")
    return int(plain) if re.fullmatch(r"[+-]?\d+", plain) else float(plain)


def _guess(cell: str) -> Json:
    """A cell of a field that the recordings give no type for."""
    with contextlib.suppress(ValueError, RecursionError):
        return parse_json(cell)
    return cell
