"""Turning the messages that pass a proxy into episodes on disk."""

from __future__ import annotations

import itertools
import logging
import os
import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from toolfarm.common.values import JsonObject, to_json
from toolfarm.errors import ToolfarmError
from toolfarm.replay.files.values import parse_json
from toolfarm.replay.formats.exchange import Exchange, Server
from toolfarm.replay.formats.native import is_too_deep, trace_to_json
from toolfarm.replay.formats.reader import dig, objects
from toolfarm.replay.formats.tools import service_name
from toolfarm.replay.record.trace_file import TraceFile
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.trace import Call, Lookup, Trace

EPISODE_META = "toolfarm/episode"
"""A client can name a call's episode with this key of the request's `_meta`."""

_log = logging.getLogger("toolfarm")


class Recorder:
    """Records one server into a trace file, adding to what is there.

    Recorders that are given the same file and `episode` record into one episode, in the order that calls finish.
    `service` defaults to the name that the server gives itself.
    """

    def __init__(
        self, out: str | os.PathLike[str], *, service: str = "", episode: str = "", redactor: Redactor | None = None
    ) -> None:
        self._file = TraceFile(Path(out))
        self._redactor = redactor or Redactor()
        self._service = service
        self._episode = episode
        self.server = Server()
        self._listings: list[Lookup] = []
        """Those that wait, as definitions do, for an episode's first call."""
        self._sessions: dict[str, str] = {}
        self._headers: dict[str, Trace] = {}
        """For each episode, everything but the calls that is already in the file."""
        self._learned: dict[str, int] = {}
        self._watched: set[str] = set()
        # Batch numbers come from these, and must differ between recorders that share an episode.
        self._numbers = itertools.count(time.time_ns() // 1000)
        self._lock = threading.Lock()
        self.calls = 0
        self.lookups = 0
        self.lost = 0
        """Finished calls that could not be written."""
        self.refusals = Counter[int]()
        """Requests that HTTP refused, by status. They are not recorded."""

    def connect(self) -> Exchange:
        """A connection's own request ids."""
        return Exchange(self.server)

    def watch(self, credentials: Iterable[str]) -> None:
        """Names credentials that the server is given on the side, in case it repeats one in a result."""
        with self._lock:
            self._watched.update(word for text in credentials for word in re.findall(r"[\w.~+/-]{8,}=*", text))

    def from_client(self, exchange: Exchange, data: bytes) -> None:
        with self._lock:
            for message in parse_messages(data):
                exchange.request(message, next(self._numbers))

    def from_server(self, exchange: Exchange, data: bytes) -> None:
        """Call this before passing the data on: then no client ever sees a result that is not on disk."""
        for message in parse_messages(data):
            self.answered(exchange, message)

    def answered(self, exchange: Exchange, message: JsonObject, session: str = "") -> None:
        """`from_server` for one parsed message."""
        with self._lock:
            if (finished := exchange.response(message)) is None:
                return
            request, answer = finished
            label = dig(request.params, "_meta", EPISODE_META)
            episode = label if isinstance(label, str) and label else self._episode_of(session)
            if isinstance(answer, Call):
                self._save(episode, [answer], [])
            elif episode in self._headers or not answer.method.endswith("/list"):
                self._save(episode, [], [answer])
            elif answer not in self._listings:
                self._listings.append(answer)

    def close(self) -> None:
        """Keeps what was listed after the last call, or with no call at all."""
        with self._lock:
            if self._listings:
                self._save(self._episode_of(""), [], [])
            elif self.server.tools:
                self._save(next(reversed(self._headers), None) or self._episode_of(""), [], [])

    def _episode_of(self, session: str) -> str:
        made_up = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(3)}"
        return self._episode or self._sessions.setdefault(session, made_up)

    def _save(self, episode: str, calls: list[Call], lookups: list[Lookup]) -> None:
        if episode not in self._headers or not (calls or lookups):
            lookups, self._listings = self._listings + lookups, []
        try:
            if any(map(is_too_deep, calls)) or any(map(is_too_deep, lookups)):
                raise RecursionError("it is nested too deeply")
            self._write(episode, calls, lookups)
            self.calls += len(calls)
            self.lookups += len(lookups)
        except (OSError, EOFError, RecursionError, ToolfarmError) as error:
            # The client's work matters more than the recording of it.
            self.lost += len(calls)
            _log.error("toolfarm record: a call was passed on but not saved in %s: %s", self._file.path, error)

    def _write(self, episode: str, calls: list[Call], lookups: list[Lookup]) -> None:
        server, redactor = self.server, self._redactor
        service = self._service or service_name(server.name)
        for call in calls:
            call.service = service
        for lookup in lookups:
            lookup.service = service
        tools = {service: list(server.tools.values())} if server.tools else {}
        header = Trace(episode, [], tools, {service: server.instructions} if server.instructions else {})
        saved = self._headers.get(episode)
        known = saved is not None and (saved.tools, saved.instructions) == (header.tools, header.instructions)
        addition = Trace(episode, calls) if known else Trace(episode, calls, header.tools, header.instructions)
        addition.lookups = lookups
        addition = self._redacted(addition)
        # A secret that was just recognised may stand in the episode's earlier calls.
        unchanged = (
            known and saved and addition.stand_ins <= saved.stand_ins and self._learned[episode] == redactor.learned
        )
        if lookups or not (unchanged and all(self._file.append(addition.id, call) for call in addition.calls)):
            self._file.merge(addition, redactor.trace)
        header.stand_ins = addition.stand_ins | (saved.stand_ins if saved else set())
        self._headers[episode], self._learned[episode] = header, redactor.learned

    def _redacted(self, addition: Trace) -> Trace:
        """A secret must be in no part of the file, whichever recorder came to recognise it, and whenever."""
        redactor, text = self._redactor, to_json(trace_to_json(addition)).decode()
        known = len(redactor.secrets)
        for secret in filter(text.__contains__, self._watched):
            redactor.note_secret(secret)
        redactor.note_originals(text, self._file.stand_ins())
        addition = redactor.trace(addition)
        if new := list(itertools.islice(redactor.secrets, known, None)):
            self._file.revise(new, redactor.trace)
        return addition


def parse_messages(data: bytes) -> list[JsonObject]:
    """One JSON-RPC message, or those of a batch."""
    try:
        value = parse_json(data.decode(errors="replace"))
    except ValueError:
        return []
    return objects(value if isinstance(value, list) else [value])
