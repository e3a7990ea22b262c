"""The table of text formats. A style is a format's name and its options."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.codecs.csv_text import csv_writer
from toolfarm.environments.codecs.json_text import json_writer
from toolfarm.environments.codecs.prose import prose_writer
from toolfarm.environments.codecs.python_text import python_writer
from toolfarm.environments.codecs.table_text import table_writer
from toolfarm.errors import FarmError

Style: TypeAlias = JsonObject
Writer: TypeAlias = Callable[[Json], str]


def _plain(value: Json) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _yaml_writer(style: Style) -> Writer:
    # Most farms have no YAML, and importing PyYAML would slow every start.
    from toolfarm.environments.codecs.yaml_text import yaml_writer

    return yaml_writer(style)


_FORMATS: dict[str, Callable[[Style], Writer]] = {
    "text": lambda style: _plain,
    "json": json_writer,
    "repr": python_writer,
    "yaml": _yaml_writer,
    "csv": csv_writer,
    "table": table_writer,
    "prose": lambda style: prose_writer(style, writer),
}


def writer(style: Style) -> Writer:
    """Compile a style into a function from a value to its text."""
    if style.get("format") not in _FORMATS:
        raise FarmError(f"A layout has the unknown format {style.get('format')!r}.", "Build the farm again.")
    write = _FORMATS[style["format"]](style)
    if "row" in style:
        return lambda value: write(_rows(value, style["row"]))
    return (lambda value: write(_sorted(value))) if style.get("sort_keys") else write


def _rows(value: Json, names: list[str]) -> Json:
    if not isinstance(value, list):
        return value
    return [[item.get(name) for name in names] if isinstance(item, dict) else item for item in value]


def _sorted(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value, key=str)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value
