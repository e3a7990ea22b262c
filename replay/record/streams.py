"""Which request a message on a Streamable HTTP stream answers.

Some clients send the same id with every request, and clients without a session cannot be told apart. So an id counts
only within its own POST, unless the message comes on a GET stream.
"""

from __future__ import annotations

from collections import deque

from toolfarm.common.values import JsonObject
from toolfarm.replay import limits
from toolfarm.replay.formats.exchange import Exchange, Request, Server

_EVENTS_KEPT = 1000


class Streams:
    """The exchanges of one session, or of all the clients that have none."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._tasks: dict[str, Request] = {}
        self._open: list[Exchange] = []
        self._events: dict[Exchange, deque[str]] = {}
        """The latest event ids of each exchange that is open or may be resumed."""

    def open(self, last_event: str | None = None) -> Exchange:
        """The exchange of a new HTTP request: that of the stream which it resumes, or else a new one."""
        resumed = [exchange for exchange, events in self._events.items() if last_event and last_event in events]
        exchange = resumed[0] if len(resumed) == 1 else Exchange(self._server, self._open, self._tasks)
        self._open.append(exchange)
        self._events.setdefault(exchange, deque(maxlen=_EVENTS_KEPT))
        return exchange

    def note_event(self, exchange: Exchange, event_id: str) -> None:
        if exchange in self._events:
            self._events[exchange].append(event_id)

    def addressee(self, stream: Exchange, message: JsonObject) -> Exchange:
        """For a message on a GET stream: the only exchange that awaits its id, or else the stream's own."""
        waiting = [exchange for exchange in self._events if exchange.awaits(message.get("id"))]
        return waiting[0] if len(waiting) == 1 else stream

    def close(self, exchange: Exchange, *, resumable: bool) -> None:
        self._open.remove(exchange)
        if not (resumable and exchange.is_waiting) and exchange not in self._open:
            self._events.pop(exchange, None)
        elif len(self._events) > limits.MAX_OPEN:
            del self._events[next(iter(self._events))]
