"""YAML, read as plain data and within bounds."""

from __future__ import annotations

import json
import re

import yaml

from toolfarm.common.values import Json
from toolfarm.replay import limits
from toolfarm.replay.files.values import parse_json

_START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+(?:---|%YAML|- |[\w-]+:\s)")
_NESTING = re.compile(r"^(?: *- (?:- )?[\w-]+:(?: |$)|[\w-]+:\n +[\w-]+:\s)", re.MULTILINE)


class _Loader(yaml.SafeLoader):
    """Leaves dates as the text that they were written as, and gives bytes as `{"base64": text}`."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:binary", lambda _, node: {"base64": node.value})
# vcrpy's cassettes may hold these.
_Loader.add_constructor("tag:yaml.org,2002:python/unicode", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:python/str", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.yaml_constructors["tag:yaml.org,2002:seq"])


def looks_like_yaml(head: str) -> bool:
    return bool(_START.match(head) and _NESTING.search(head))


def parse_yaml(text: str) -> list[Json]:
    """The documents in the text. Raises ValueError with the cause."""
    if len(text) > limits.MAX_LITERAL:
        raise ValueError(f"YAML of more than {limits.MAX_LITERAL >> 20} MB; convert it to JSON Lines")
    try:
        _check_bounds(text)
        return [parse_json(json.dumps(document)) for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"YAML that is broken or holds more than plain data{line}; mend it") from None
    except (yaml.YAMLError, TypeError, LookupError, AttributeError):
        raise ValueError("YAML that holds more than plain data; convert it to JSON") from None


def _check_bounds(text: str) -> None:
    """Measures the value without building it, since a few lines of aliases can stand for gigabytes."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 0)
        if len(opened) > limits.MAX_DEPTH:
            raise ValueError(f"YAML nested more than {limits.MAX_DEPTH} levels deep")
        if total > 2 * limits.MAX_LITERAL:
            raise ValueError(f"YAML whose aliases expand to more than {limits.MAX_LITERAL >> 19} MB")
