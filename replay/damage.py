"""Telling a service's own answer from one that a client cut short or put something else in place of."""

from __future__ import annotations

import json
import re

from toolfarm.common.values import JsonObject
from toolfarm.replay.trace import result_text

CUT_MARK = re.compile(
    r"[\[(<…][. ]*\d[\d,]* (?:more )?(?:chars|characters|tokens|lines|bytes) (?:truncated|omitted)[. ]*[\])>…]"
)
"""What Claude Desktop, Claude Code, Codex and others put where they took text out."""

TRANSPORT_ERROR = re.compile(
    r"(?:Error: )?(?:MCP error -?\d+: )?(?:Streamable HTTP error|Error POSTing to endpoint|SSE error"
    r"|Server returned an error response|Session terminated|Connection closed\Z|HTTP (?:401|429|503)\Z)"
    r"|(?:Error: )?MCP error -320(?:2[012]|42):"
)
"""How the MCP SDKs and bridges report that a request did not reach the tool."""

_CUT_NOTE = re.compile(
    r"\[OUTPUT TRUNCATED|Observation truncated due to length|<response clipped>"
    r"|(?:\.\.\.|…|\n) ?[\[(<](?:output |content |result )?truncated[^\n\])>]{0,40}[\])>][. ]*\s*\Z",
    re.IGNORECASE,
)
_REPLACEMENT = re.compile(
    r"\s*(?:<persisted-output>|<tool_use_error>|\[Old tool result content cleared\]|\[Request interrupted by user"
    r"|.{0,120}exceeds maximum allowed tokens|Tool result (?:is )?too large|The user doesn't want to (?:proceed|take)"
    r"|Permission to use \S+ .{0,200}has been denied|Claude requested permissions to|aborted(?: by user.*)?\Z"
    r"|The output of your call to \S+ was too long|(?:Error: )?MCP error -32001"
    r"|user (?:cancelled|rejected) MCP tool call"
    # The repr of a result is still here only if it breaks off.
    r"|(?:CallToolResult\()?(?:meta=None,? )?content=\[TextContent\((?s:(?!.*is_?[eE]rror=)))"
)
_LONG = 500


def is_damaged(result: JsonObject) -> bool:
    text = result_text(result)
    if _REPLACEMENT.match(text) or TRANSPORT_ERROR.match(text):
        return True
    if any(word in text for word in ("runcated", "omitted", "TRUNCATED", "clipped")):
        return bool(CUT_MARK.search(text) or _CUT_NOTE.search(text)) or _is_cut_json(text)
    return _is_cut_json(text)


def _is_cut_json(text: str) -> bool:
    """Many loggers keep the first so many characters and say nothing. Only in JSON does that show."""
    dotted = text.endswith(("...", "…"))
    if not text.startswith(("{", "[")) or not (dotted or len(text) >= _LONG):
        return False
    closer = "}" if text[0] == "{" else "]"
    if text[-8:].rstrip().endswith(closer) and text.count(text[0]) == text.count(closer):
        return False
    kept = text.rstrip(".… \n")
    try:
        json.loads(kept)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or (
            error.msg != "Extra data" and error.pos >= max(len(kept) - 5, 8)
        )
    except (ValueError, RecursionError):
        return False
    return False
