"""CSV whose cells hold JSON, with any common separator and any title above its header."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from toolfarm.common.values import JsonObject
from toolfarm.replay import limits
from toolfarm.replay.files.cursor import Cursor

_SEPARATORS = ",;\t|"
_JSON_CELL = re.compile(r"""\s*(?:\[\s*)?\{\s*(?:["']\w[\w.$-]*["']\s*:|\}\s*$)""")
_ROWS_TRIED = 50


@dataclass(slots=True)
class Table:
    separator: str
    header: list[str]
    spaced: bool
    """A space follows each separator. Otherwise a space there is part of the cell."""


def find_table(head: str) -> Table | None:
    """How to read a file that starts like this, if it is CSV."""
    csv.field_size_limit(max(csv.field_size_limit(), min(limits.max_record(), 2**31 - 1)))
    best = None
    for separator in _SEPARATORS:
        above: list[list[str]] = []
        for row in itertools.islice(
            csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True), _ROWS_TRIED
        ):
            if not any(map(_JSON_CELL.match, row)):
                above.append(row)
                continue
            headers = [cells for cells in above if len(cells) >= len(row) and "{" not in "".join(cells)]
            header = max(headers, key=lambda cells: sum(map(bool, cells)), default=[])
            # A line of text above JSON Lines is not a table of one column, in which quotes would be doubled.
            quoted = re.search(r"""^"\s*(?:\[\s*)?\{\s*(?:""|')""", head, re.MULTILINE)
            is_row = quoted or not _JSON_CELL.match(row[0]) or (separator == "\t" and len(row) > 1)
            if any(header) and is_row and (best is None or len(row) > best[0]):
                best = len(row), Table(separator, header, separator.join(header) not in head.replace('"', ""))
            break
    return best[1] if best else None


def read_rows(cursor: Cursor, table: Table) -> Iterator[tuple[int, JsonObject | str]]:
    """Each row's line, with its filled cells by column or else what is wrong with it."""
    rows = csv.reader(iter(cursor.take_line, ""), delimiter=table.separator, skipinitialspace=table.spaced, strict=True)
    names, started = [name.strip() for name in table.header], False
    needed = max(place for place, name in enumerate(["?", *names]) if name)
    while True:
        line = cursor.line
        try:
            row = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise cursor.too_long() from None
            yield line, "a CSV row that is cut short or has an unmatched quote"
            continue
        if row == table.header:
            started = True
        elif not started or not any(cell.strip() for cell in row):
            continue
        elif any(row[len(names) :]) or (len(row) < needed and not any(map(_JSON_CELL.match, row))):
            yield line, f"a CSV row of {len(row)} cells, where the header has {len(names)}"
        else:
            yield line, {name: cell for name, cell in zip(names, row) if cell}
