"""Whether a result reads as a refusal, judged from it alone. Many services never set `isError`."""

from __future__ import annotations

import re

from toolfarm.common.values import Json

_OPENING = re.compile(r"\W{0,4}(\w*(error|exception)\b|failed|failure|invalid|cannot|unable|could not|❌)", re.I)
_COMPLAINT = re.compile(r"\W*unknown\b|.{0,80}\b(not found|not exist|already)\b", re.I)


def opens_as_failure(text: str) -> bool:
    return _OPENING.match(text) is not None


def flags_failure(value: Json) -> bool:
    """Whether it is an object with an error in it, or with a verdict that is false."""
    flags = ("ok", "success", "found")
    return type(value) is dict and (bool(value.get("error")) or any(value.get(flag) is False for flag in flags))


def reads_as_refusal(value: Json) -> bool:
    if type(value) is list and len(value) == 1 and type(value[0]) is dict:
        return flags_failure(value[0])
    return opens_as_failure(value) or bool(_COMPLAINT.match(value)) if type(value) is str else flags_failure(value)
