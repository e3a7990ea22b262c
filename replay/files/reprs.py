"""Reading what `str` and `repr` give for Python objects, such as pydantic models. Nothing in the text is run."""

from __future__ import annotations

import ast
import json
import re
import warnings

from toolfarm.common.values import Json
from toolfarm.replay import limits
from toolfarm.replay.files.values import parse_json

# The closing quote is optional, or a text that breaks off would be scanned again from each quote in it.
_STRING = r"""'(?:[^'\\\n]++|\\.)*+'?|"(?:[^"\\\n]++|\\.)*+"?"""
# Strings are matched only so that nothing inside them is.
_NOT_PYTHON = re.compile(rf"{_STRING}|(?P<gap>(?<!,) )(?=\w+=)|<[\w.]+: (?P<member>{_STRING})>|(?P<other><\w[^<>]*>)")


def parse_object_repr(text: str) -> Json:
    """`Name(a=1, b=Other(c=2))` or `a=1 b=Other(c=2)` as nested objects. Raises ValueError for any other text."""
    if len(text) > limits.MAX_LITERAL:
        raise ValueError("too long")
    source = _NOT_PYTHON.sub(_as_python, text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"_({source})" if re.match(r"\w+=", source) else source, mode="eval")
        return parse_json(json.dumps(_value(tree.body), default=str))
    except (SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
        raise ValueError("not the repr of an object") from None


def _as_python(match: re.Match[str]) -> str:
    return ", " if match["gap"] else "None" if match["other"] else match["member"] or match[0]


def _value(node: ast.expr | None) -> Json:
    if isinstance(node, ast.Call):
        # A wrapper such as AnyUrl('...') stands for what it holds.
        if len(node.args) == 1 and not node.keywords:
            return _value(node.args[0])
        return {keyword.arg: _value(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.List | ast.Tuple):
        return list(map(_value, node.elts))
    if isinstance(node, ast.Dict):
        return {_value(key): _value(value) for key, value in zip(node.keys, node.values)}
    return None if node is None or isinstance(node, ast.Name | ast.Attribute) else ast.literal_eval(node)
