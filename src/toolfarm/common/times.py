"""Times in the spellings that services use.

A format is strftime's, with `%3` for milliseconds, or one of the epoch counts in EPOCHS.
"""

from __future__ import annotations

import contextlib
import functools
import re
from datetime import UTC, datetime, timedelta

from toolfarm.common.values import Json

EPOCHS = ("seconds", "milliseconds", "fraction", "seconds text", "milliseconds text", "fraction text")
_START = datetime(1970, 1, 1)
_ZONE = re.compile(r"([-+])(\d\d):?(\d\d)?$")
_SPELLINGS = (
    "%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%d.%m.%Y", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y",
    "%m/%d/%Y %H:%M", "%m/%d/%Y %H:%M:%S", "%m/%d/%Y, %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT",
    "%a, %d %b %Y %H:%M:%S +0000", "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%SZ",
)  # fmt: skip


@functools.lru_cache(maxsize=16384, typed=True)
def _read(value: str | float) -> tuple[datetime, str] | None:
    if isinstance(value, str):
        if not 8 <= len(value) <= 40:
            return None
        if value[:4].isdigit() and value[4] == "-":
            return _read_iso(value)
        if value.replace(".", "", 1).isdecimal():
            counted = _read(float(value) if "." in value else int(value))
            return counted and (counted[0], counted[1] + " text")
        if sum(map(str.isdigit, value)) >= 5:
            for spelling in _SPELLINGS:
                with contextlib.suppress(ValueError):
                    return datetime.strptime(value, spelling), spelling
        return None
    if 1e9 <= value < 2.2e9:
        return _START + timedelta(seconds=value), "seconds" if isinstance(value, int) else "fraction"
    return (_START + timedelta(milliseconds=value), "milliseconds") if 1e12 <= value < 2.2e12 else None


def _read_iso(text: str) -> tuple[datetime, str] | None:
    try:
        moment = datetime.fromisoformat(text)
        utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    spelling, rest = "%Y-%m-%d", text[10:]
    if rest:
        spelling, rest = f"{spelling}{rest[0]}%H:%M", rest[6:]
    if rest[:1] == ":":
        spelling, rest = spelling + ":%S", rest[3:]
    if rest[:1] == ".":
        zone = rest[1:].lstrip("0123456789")
        spelling, rest = spelling + (".%3" if len(rest) - len(zone) == 4 else ".%f"), zone
    return utc, spelling + rest


def read_time(value: Json) -> tuple[datetime, str] | None:
    """The moment that a value names, in UTC, and its format."""
    return _read(value) if type(value) in (str, int, float) else None


def seconds(value: Json) -> float:
    """Seconds since 1970."""
    found = read_time(value)
    if found is None:
        raise ValueError("not a time")
    return (found[0] - _START).total_seconds()


def write_time(count: float, spelling: str) -> Json:
    """The moment that is `count` seconds after 1970."""
    if spelling in EPOCHS:
        if spelling.startswith("fraction"):
            return f"{count:.6f}" if spelling.endswith("text") else round(count, 6)
        whole = int(round(count * 1000, 2) if spelling.startswith("milli") else count)
        return str(whole) if spelling.endswith("text") else whole
    moment = _START + timedelta(seconds=count)
    if zone := _ZONE.search(spelling):
        moment += int(zone[1] + "1") * timedelta(hours=int(zone[2]), minutes=int(zone[3] or 0))
    return moment.strftime(spelling.replace("%3", f"{moment.microsecond // 1000:03}"))
