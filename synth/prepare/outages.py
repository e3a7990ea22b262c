"""Finding the recorded calls that met a rate limit or an outage. They are faults, and say nothing of the tool."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from toolfarm.common.values import JsonObject, leaves
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.trace import Call, Trace, result_text
from toolfarm.synth.prepare.training import Place

_SERVICE = r"(?:service|server|api|upstream|backend|database|gateway|system|site)"
_OUTAGE = re.compile(
    r"too many (?:requests|connections)|rate ?limited|throttl(?:ed|ing ?exception)|resource exhausted"
    r"|(?:rate ?|request )limits?(?: (?:was|is|has been))? ?(?:exceeded|reached|hit|error)|rate exceeded"
    r"|(?:exceeded|reached|hit|over)(?: \w+){0,3} rate ?limit|^\W*(?:error\W*)?rate ?limit\W*$"
    r"|(?:http(?: error|/[\d.]+)?|status(?: code)?|error(?: code)?|code|returned|responded with)"
    r"[^\w.]{0,4}(?:429|50[234]|529)\b(?!\W*(?:\w+ )?not found)|^(?:429|50[234])(?:$|: )"
    r"|bad gateway|gateway time ?out|overloaded error|(?:down for|under|undergoing) (?:scheduled )?maintenance"
    rf"|{_SERVICE} ?(?:is |was )?(?:temporarily |currently )?"
    r"(?:unavailable|overloaded|(?:too )?busy|down\b|unreachable)"
    rf"|(?:request|connection|connect|read|{_SERVICE}) (?:timed out|timeout(?! (?:must|should|is)))"
    r"|connection (?:refused|reset|aborted)|econn(?:refused|reset)|etimedout|eai again|socket hang up"
    r"|temporary failure in name resolution|database is locked"
)
_ERROR_OPENING = re.compile(r"\W*(?:[\w.]*(?:error|exception)(?:\b|s\.)|failed to\b|http\b|(?:429|50[234])\W+[a-z])")
_ERROR_FIELDS = {
    *("error", "errors", "errorcode", "errormessage", "errordescription", "message", "msg", "detail", "details"),
    *("code", "status", "statuscode", "ok", "success", "type", "title", "reason", "retryafter", "retryable"),
    *("requestid", "documentationurl"),
}
_UNFLAGGED_LENGTH = 500


def transient_failures(traces: Sequence[Trace]) -> list[Place]:
    """The calls that failed for a while only. There are three kinds of evidence.

    The result says that it is a rate limit or an outage. Or the call, sent again at once and unchanged, succeeded. Or
    its message, which names no argument, is one that a retry got past on most occasions, and at least twice.
    """
    places: set[Place] = set()
    occasions, overcome = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    by_message: dict[tuple[str, str], list[Place]] = {}
    for episode, trace in enumerate(traces):
        places.update((episode, n) for n, call in enumerate(trace.calls) if not call.damaged and is_outage(call))
        for positions, succeeded in _runs_of_errors(trace.calls):
            if succeeded:
                places.update((episode, position) for position in positions)
            messages = {n: _message(trace.calls[n]) for n in positions if not _names_argument(trace.calls[n])}
            occasions.update(set(messages.values()))
            overcome.update(set(messages.values()) if succeeded else ())
            for position, message in messages.items():
                by_message.setdefault(message, []).append((episode, position))
    for message, count in overcome.items():
        if count >= 2 and 2 * count > occasions[message]:
            places.update(by_message[message])
    return sorted(places)


def marked_as_failed(traces: Sequence[Trace], faults: Iterable[Place]) -> list[Trace]:
    """Copies of the traces in which these calls are errors, so that they wrote nothing, and are no evidence."""
    marked = [replace(trace, calls=list(trace.calls)) for trace in traces]
    for episode, position in faults:
        call = marked[episode].calls[position]
        marked[episode].calls[position] = replace(call, result=call.result | {"isError": True}, damaged=True)
    return marked


def without_faults(traces: Sequence[Trace]) -> list[Trace]:
    """Copies of the traces without their transient failures, for playing them again."""
    faults = {id(traces[episode].calls[position]) for episode, position in transient_failures(traces)}
    copies = list(map(replace, traces))
    for trace in copies:
        trace.drop_calls(lambda call: id(call) in faults)
    return copies


def is_outage(call: Call) -> bool:
    """Whether the result is an error that speaks of a rate limit or an outage, in words that the call did not give."""
    text, flagged = result_text(call.result), call.result.get("isError")
    if not flagged and len(text) > _UNFLAGGED_LENGTH:
        return False
    words = _plain(text[:2000])
    if not _OUTAGE.search(words):
        return False
    for value in leaves(call.arguments):
        if len(given := _plain(str(value))) > 2:
            words = re.sub(rf"\b{re.escape(given)}\b", "?", words)
    found = _OUTAGE.search(words)
    if found is None or flagged:
        return found is not None
    # Many logs and servers flag no errors. But a record may well tell of an outage elsewhere.
    body = unpacked(text)
    if isinstance(body, dict):
        return _is_error_body(body)
    is_whole_clause = not found.start() and re.match(r"$|[.,:;!]| \(", words[found.end() :])
    return not (text.isdigit() or isinstance(body, list)) and bool(_ERROR_OPENING.match(words) or is_whole_clause)


def _plain(text: str) -> str:
    return re.sub("[_-]", " ", text.lower())


def _is_error_body(body: JsonObject) -> bool:
    fields = {_plain(name).replace(" ", "") for name, value in body.items() if value is not None}
    status = str(body.get("status", "error")).lower()
    # A status such as "failed" is a job's, and its error is what the tool reports.
    is_own = (status == "error" or status.isdigit()) and body.get("ok", body.get("success")) is not True
    return is_own and fields <= _ERROR_FIELDS and fields != {"title"}


def _runs_of_errors(calls: Sequence[Call]) -> Iterator[tuple[list[int], bool]]:
    """The positions of each run of errors from one repeated call, and whether its next repeat succeeded."""
    for _, repeats in groupby(range(len(calls)), lambda n: (calls[n].service, calls[n].tool, calls[n].arguments)):
        run: list[int] = []
        for position in repeats:
            if not calls[position].result.get("isError"):
                if run:
                    yield run, True
                run = []
            elif not calls[position].damaged:
                run.append(position)
        if run:
            yield run, False


def _names_argument(call: Call) -> bool:
    text = result_text(call.result)
    return any(re.search(rf"\b{re.escape(str(value))}\b", text) for value in leaves(call.arguments) if value != "")


def _message(call: Call) -> tuple[str, str]:
    """Request ids and waiting times differ between two tellings of one failure."""
    return call.service, re.sub(r"\w*\d\w*", "0", result_text(call.result)[:500])
