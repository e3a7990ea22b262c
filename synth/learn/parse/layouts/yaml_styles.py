"""Recognise YAML that a serializer wrote, as against prose that happens to parse."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import yaml

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.codecs.yaml_text import TAG, is_timestamp
from toolfarm.synth.learn.parse.layouts.notations import Readings, cover
from toolfarm.synth.learn.parse.layouts.vocabulary import leaves

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_OPENING = re.compile(r"(?:- )*[^\s:]+:(?:\s|$)|- |(?:\[\]|\{\})\n?$")
_ENTRY = re.compile(r"\n(?=- )")
_FIELD = re.compile(r"^[ -]*[a-z_]\w*:(?: |$)", re.MULTILINE)
_QUOTED = re.compile(r"^[ -]*(?:\w+: |- )(?:'|null$|\[\]$)", re.MULTILINE)
_SAMPLE = 25
_MAX_INDENT = 200


def read_yaml(texts: Sequence[str]) -> Readings:
    """All or nothing: when a fair share of the texts is not exact YAML, the rest only looks like it."""
    blocks = [text for text in texts if "\n" in text.strip()]
    marked = sum(1 for text in blocks if _OPENING.match(text) and (_FIELD.search(text) or _QUOTED.search(text)))
    if not blocks or marked < 0.8 * len(blocks):
        return {}
    reader = _Reader()
    values = reader.values(blocks)
    keys = {key for value in values.values() for key, _ in leaves(value)}
    for text, value in reader.values([text for text in texts if "\n" not in text.strip()]).items():
        # "Error: no such user" is YAML too.
        if all(key in keys for key, _ in leaves(value)):
            values[text] = value
    if len(values) < 0.8 * len(blocks):
        return {}
    # Without a long line to tell, sorted keys point to PyYAML's defaults.
    first = next(iter(values.values()))
    names = list(first[0] if isinstance(first, list) and first and isinstance(first[0], dict) else first)
    widths = (
        (80, None, 120, 100) if all(map(str.__le__, map(str, names), map(str, names[1:]))) else (None, 80, 120, 100)
    )
    base: JsonObject = {
        "format": "yaml",
        "quoted_times": sorted(reader.quoted_times),
        "end": "\n" * blocks[0].endswith("\n"),
    }
    base["unicode"] = not all(text.isascii() for text in values)
    styles = [base | {"width": width, "indented_lists": inset} for inset, width in product((False, True), widths)]
    ranked = sorted(values, key=len, reverse=True)
    sample = {text: values[text] for text in ranked[:: len(ranked) // _SAMPLE + 1]}
    chosen = [style for style, _ in cover(((style, sample) for style in styles), len(sample)).values()]
    if not chosen:
        return {}
    best = max(chosen, key=chosen.count)
    found = cover([(best, values)], len(values))
    if len(found) < 0.98 * len(values):
        found = cover(((style, values) for style in styles), len(values))
    exact = sum(text in found for text in blocks)
    return found if exact >= (0.8 if any(map(_QUOTED.search, found)) else 1) * len(blocks) else {}


class _Reader:
    def __init__(self) -> None:
        self.quoted_times: set[str] = set()
        self._entries: dict[str, Json] = {}
        self._scalars = yaml.constructor.SafeConstructor()

    def values(self, texts: Sequence[str]) -> dict[str, Json]:
        found: dict[str, Json] = {}
        for text in texts:
            # libyaml recurses in C, so deep nesting must not reach it.
            too_deep = text.count("[") + text.count("{") > 5000 or " " * _MAX_INDENT in text or "- " * 100 in text
            if too_deep or not _OPENING.match(text):
                continue
            try:
                if text.startswith("- "):
                    found[text] = [item for entry in _ENTRY.split(text) for item in self._entry(entry)]
                elif isinstance(value := self._entry(text), dict | list):
                    found[text] = value
            except (yaml.YAMLError, ValueError, RecursionError):
                continue
        return found

    def _entry(self, text: str) -> Json:
        if text not in self._entries:
            self._entries[text] = self._value(yaml.compose(text, _Loader), "", set())
        return self._entries[text]

    def _value(self, node: yaml.Node | None, key: str, seen: set[int]) -> Json:
        if node is None or id(node) in seen:
            raise ValueError("an alias or an empty document cannot be written back from a value")
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            return {str(name.value): self._value(item, str(name.value), seen) for name, item in node.value}
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, key, seen) for item in node.value]
        if node.tag == TAG + "str" and is_timestamp(node.value):
            self.quoted_times.add(key)
        if node.tag not in (TAG + "int", TAG + "float", TAG + "bool", TAG + "null"):
            return node.value
        try:
            value = self._scalars.construct_document(node)
        except (KeyError, IndexError) as error:
            raise ValueError("a tag that does not suit its text") from error
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("not a JSON number")
        return value
