"""One finished call a record, as home-made logs and spreadsheets have them."""

from __future__ import annotations

from collections.abc import Iterator

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.conversation import NO_RESULT, Conversations
from toolfarm.replay.formats.reader import Place, Reader, first, session_of
from toolfarm.replay.trace import Trace

_TOOL = ("tool", "tool_name", "toolname", "function", "name")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "params", "parameters")
_RESULT = ("result", "output", "response", "tool_response", "tool_output")


def _fields(record: JsonObject) -> JsonObject:
    return {name.lower().replace(" ", "_"): value for name, value in record.items()}


class CallRows(Reader):
    name = "one call a row"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._open = Conversations(place)

    @staticmethod
    def matches(record: JsonObject) -> bool:
        fields = _fields(record)
        found = sum(any(name in fields for name in names) for names in (_ARGUMENTS, _RESULT))
        # All sorts of things have a `name` and an `input`.
        return isinstance(first(fields, *_TOOL), str) and (
            found > 0 if first(fields, *_TOOL[:3]) else found == 2 and bool(fields.keys() & {"arguments", "args"})
        )

    def read(self, record: JsonObject) -> Iterator[Trace]:
        fields = _fields(record)
        output, error = first(fields, *_RESULT), first(fields, "is_error", "iserror", "error")
        flag = str(error).strip().lower()
        failed = flag not in ("none", "null", "false", "no", "0", "")
        if failed and flag not in ("true", "yes", "1") and error is not fields.get("error"):
            self.place.skip("a call whose error flag is neither true nor false")
            return
        if output is None and not (failed and isinstance(fields.get("error"), (str, dict))):
            self.place.skip(NO_RESULT)
            return
        conversation = self._open[session_of(fields)]
        conversation.next_batch()
        conversation.finished(
            first(fields, *_TOOL).strip(),
            first(fields, *_ARGUMENTS),
            fields["error"] if output is None else output,
            is_error=failed,
            service=str(first(fields, "service", "server") or "").strip(),
        )
        yield from self._open.overflow()

    def end_of_list(self) -> Iterator[Trace]:
        return self._open.close()
