"""Block YAML as PyYAML writes it."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import yaml

from toolfarm.common.values import Json, JsonObject

TAG = "tag:yaml.org,2002:"
_UNFOLDED = 1 << 30
_QuickDumper: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_RESOLVER: Any = yaml.resolver.Resolver()


class _IndentingDumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def is_timestamp(text: str) -> bool:
    """Whether YAML reads this text as a date or a time when it has no quotes."""
    return text[:4].isdigit() and bool(_RESOLVER.resolve(yaml.ScalarNode, text, (True, False)) == TAG + "timestamp")


def yaml_writer(style: JsonObject) -> Callable[[Json], str]:
    """Compile a style with the keys `width`, `unicode`, `indented_lists`, `quoted_times` (keys) and `end`."""
    quoted = frozenset(style.get("quoted_times", ()))
    options = {"width": style.get("width") or _UNFOLDED, "allow_unicode": style.get("unicode", False)}
    end: str = style.get("end", "")
    scalars = yaml.representer.SafeRepresenter()

    def node(value: Json, key: str) -> yaml.Node:
        if isinstance(value, dict):
            pairs = [(yaml.ScalarNode(TAG + "str", name), node(item, name)) for name, item in value.items()]
            return yaml.MappingNode(TAG + "map", pairs, flow_style=False)
        if isinstance(value, list):
            return yaml.SequenceNode(TAG + "seq", [node(item, key) for item in value], flow_style=False)
        if isinstance(value, str):
            return yaml.ScalarNode(TAG + ("timestamp" if key not in quoted and is_timestamp(value) else "str"), value)
        return scalars.represent_data(value)

    @lru_cache(maxsize=2048)
    def entry(serialized: str) -> str:
        root = node(json.loads(serialized), "")
        if style.get("indented_lists"):
            text = yaml.serialize(root, Dumper=_IndentingDumper, **options)
        # libyaml folds double-quoted strings differently, and cannot write a lone surrogate.
        elif "\\ud" in serialized or "\\" in (text := yaml.serialize(root, Dumper=_QuickDumper, **options)):
            text = yaml.serialize(root, Dumper=yaml.SafeDumper, **options)
        return str(text.removesuffix("...\n") if text.endswith("\n...\n") else text)

    def write(value: Json) -> str:
        # The entries of a block do not affect one another, and the same records come back in result after result.
        entries: list[Json] = [value]
        if value and isinstance(value, list):
            entries = [[item] for item in value]
        elif value and isinstance(value, dict):
            entries = [{key: item} for key, item in value.items()]
        return "".join(entry(json.dumps(one, default=str)) for one in entries)[:-1] + end

    return write
