"""Functions of other databases that SQLite lacks. Each gives NULL for a NULL argument."""

from __future__ import annotations

import calendar
import datetime
import json
import math
import re
import statistics
from collections.abc import Callable

from toolfarm.common.values import Json
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.types import Type, as_text, coerce, exact, moment

_MONTHS = {"month": 1, "mon": 1, "quarter": 3, "year": 12}
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")


def _unit(name: str) -> str:
    return name.lower().removesuffix("s")


def _shift(value: str, amount: float, unit: str) -> str:
    time, unit = moment(value), _unit(unit)
    if unit in _MONTHS:
        year, month = divmod(time.year * 12 + time.month - 1 + int(amount) * _MONTHS[unit], 12)
        time = time.replace(year, month + 1, min(time.day, calendar.monthrange(year, month + 1)[1]))
    else:
        time += datetime.timedelta(seconds=float(amount) * _SECONDS[unit])
    return time.isoformat(" ")


def _truncate(value: str, unit: str) -> str:
    time, unit = moment(value), _unit(unit)
    if unit == "week":
        time, unit = time - datetime.timedelta(days=time.weekday()), "day"
    elif unit == "quarter":
        time, unit = time.replace(month=(time.month - 1) // 3 * 3 + 1, day=1), "month"
    least: dict[str, Json] = {name: int(name in ("month", "day")) for name in _FIELDS[_FIELDS.index(unit) + 1 :]}
    return time.replace(**least).isoformat(" ")


def _part(value: str, unit: str) -> float:
    time, unit = moment(value), _unit(unit)
    others = {
        "quarter": (time.month + 2) // 3,
        "week": time.isocalendar().week,
        "dow": time.isoweekday() % 7,
        "isodow": time.isoweekday(),
        "doy": time.timetuple().tm_yday,
        "epoch": time.replace(tzinfo=datetime.UTC).timestamp(),
    }
    return getattr(time, unit) if unit in _FIELDS else others[unit]


def _between(later: str, earlier: str, unit: str) -> int:
    """The boundaries of this unit that lie between two times."""
    end, start = (moment(_truncate(one, unit)) for one in (later, earlier))
    if _unit(unit) in _MONTHS:
        return ((end.year - start.year) * 12 + end.month - start.month) // _MONTHS[_unit(unit)]
    return int((end - start).total_seconds() / _SECONDS[_unit(unit)])


def _cast(value: Json, kind: str, scale: int | None, was: str, had_scale: int | None) -> Json:
    try:
        known = Type(was, had_scale)
        return as_text(coerce(value, known), known) if kind == "text" else coerce(value, Type(kind, scale))
    except ValueError:
        raise SqlError("bad_value", type="numeric" if kind == "decimal" else kind, value=str(value)) from None


def _divisor(value: Json) -> Json:
    if value == 0:
        raise SqlError("division")
    return value


def _pad(text: str, length: int, filling: str, on_left: bool) -> str:
    if length > 10_000:
        raise Unsupported("it pads a text to more than 10,000 characters")
    padding = (filling * length)[: max(0, length - len(text))]
    return (padding + text if on_left else text + padding)[:length]


def _sorted_join(pairs: str, separator: str, falling: str, is_distinct: bool) -> str | None:
    rows = [row for row in json.loads(pairs) if row[0] is not None]
    for place in reversed(range(len(falling))):
        rows.sort(key=lambda row: (row[place + 1] is None, row[place + 1]), reverse=falling[place] == "1")
    texts = [str(row[0]) for row in rows]
    return separator.join(dict.fromkeys(texts) if is_distinct else texts) if texts else None


def _strict(function: Callable[..., Json]) -> Callable[..., Json]:
    return lambda *arguments: None if None in arguments else function(*arguments)


_STRICT: dict[str, Callable[..., Json]] = {
    "tf_shift": _shift,
    "tf_truncate": _truncate,
    "tf_part": _part,
    "tf_between": _between,
    "tf_format": lambda value, layout: moment(value).strftime(layout),
    "tf_round": lambda value, digits: value if type(value) is int and digits >= 0 else float(exact(value, digits)),
    "tf_divisor": _divisor,
    "tf_pad": lambda text, *rest: _pad(str(text), *rest),
    "tf_sorted_join": _sorted_join,
    "tf_left": lambda text, length: str(text)[:length],
    "tf_right": lambda text, length: str(text)[-length:] if length else "",
    "regexp": lambda pattern, text: re.search(pattern, str(text)) is not None,
    "split_part": lambda text, separator, number: "".join(text.split(separator)[number - 1 : number or None]),
    "starts_with": str.startswith,
    "initcap": str.title,
    "reverse": lambda text: text[::-1],
    "lower": lambda text: str(text).lower(),
    "upper": lambda text: str(text).upper(),
    "ceil": math.ceil,
    "floor": math.floor,
}
FUNCTIONS: dict[str, Callable[..., Json]] = {name: _strict(function) for name, function in _STRICT.items()} | {
    "tf_cast": lambda value, *types: None if value is None else _cast(value, *types)
}
AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "stddev": statistics.stdev,
    "stddev_samp": statistics.stdev,
    "stddev_pop": statistics.pstdev,
    "variance": statistics.variance,
    "variance_pop": statistics.pvariance,
    "median": statistics.median,
}


def aggregate(function: Callable[[list[float]], float]) -> Json:
    """The class that sqlite3 wants for an aggregate of all the values that are not NULL."""

    class Gathered(list[float]):
        def step(self, value: float | None) -> None:
            self.extend([] if value is None else [value])

        def finalize(self) -> float | None:
            try:
                return function(self)
            except statistics.StatisticsError:
                return None

    return Gathered


def collate_as_english(left: str, right: str) -> int:
    """Letters first, and case only between texts that are otherwise equal, as in the locale en_US."""
    first, second = ((text.casefold(), text.swapcase()) for text in (left, right))
    return (first > second) - (first < second)
