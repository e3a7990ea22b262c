"""Telling calls to a tool that does not exist, such as one that a model made up, from a real tool's refusals."""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolfarm.common.values import JsonObject
from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import Call, result_text

_KIND = r"(?:tool|function|action)"
# NAME stands for the tool's own name. A dispatcher says these things of the operation that it was given.
_NO_SUCH_TOOL = re.compile(
    rf"(?:unknown|invalid|unrecogni[sz]ed|unsupported|undefined|no such|no|not find|t find) (?:{_KIND}|call)"
    rf"(?: (?:name|named|called|available|found|with|requested|for))*:? NAME"
    rf"|{_KIND}(?: (?:with )?named?)? NAME (?:is |was )?(?:not (?:found|defined|registered|known)|does ?n.t exist)"
    rf"|{_KIND} not found:? NAME|NAME is not (?:a valid|an available|a known) {_KIND}"
    rf"|^\W*(?:error\W*)?(?:unknown tool|tool not found|no such tool)\W*$"
)
_ERROR = re.compile(r"\W*(?:tool_use_)?error\b", re.IGNORECASE)
_OPENING = 300


def _marked(tool: str, result: JsonObject) -> str:
    """The start of the result in lower case and without quotes, with NAME where it names the tool."""
    text = re.sub(r"""['"`\\]""", "", result_text(result)[:_OPENING].lower())
    return re.sub(rf"(?<![\w-])(?:mcp__\S+?__)?{re.escape(tool.lower())}(?![\w-])", "NAME", text)


def says_no_such_tool(tool: str, result: JsonObject) -> bool:
    return _NO_SUCH_TOOL.search(_marked(tool, result)) is not None


def is_made_up(calls: Sequence[Call], *, others_defined: bool) -> bool:
    """Whether a tool that nothing defines does not exist, given all the calls to it.

    Each client words that in its own way. So where the recordings define the service's other tools, any error will do
    that names the tool, or that is the same whatever the arguments.
    """
    if all(says_no_such_tool(call.tool, call.result) for call in calls):
        return True
    texts = {_marked(call.tool, call.result) for call in calls}
    if not others_defined or len(texts) > 1:
        return False
    (text,) = texts
    failed = _ERROR.match(text) or all(call.result.get("isError") for call in calls)
    return bool(failed) and ("NAME" in text or len({encoded(call.arguments) for call in calls}) > 1)
