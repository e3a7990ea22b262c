"""The trace file that an exploration adds to. Each episode is on disk, redacted, as soon as it ends."""

from __future__ import annotations

import dataclasses
import gzip
import os
from pathlib import Path

from toolfarm.common.values import JsonObject, to_json
from toolfarm.errors import TraceError
from toolfarm.replay.formats.native import trace_to_json
from toolfarm.replay.reading import ReadReport, read_traces
from toolfarm.replay.redaction import Redactor
from toolfarm.replay.redaction.credentials import is_secret
from toolfarm.replay.trace import Trace

_OWN_FORMAT = "toolfarm traces"


def without_own_secrets(trace: Trace, redactor: Redactor) -> Trace:
    """The redacted trace. A server inherits this process's credentials, and may repeat one."""
    text = to_json(trace_to_json(trace)).decode()
    for variable, value in os.environ.items():
        if len(value) >= 8 and value in text and is_secret(variable, ""):
            redactor.note_secret(value)
    return redactor.trace(trace)


class TraceWriter:
    def __init__(self, path: Path, redactor: Redactor) -> None:
        self.path, self._redactor = path, redactor
        self.earlier = self._read() if path.exists() and (path.is_dir() or path.stat().st_size) else []
        self.added: list[Trace] = []
        self._header = Trace("", [])
        if not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise TraceError(f"{path} cannot be written.", "Name a file in a folder that exists and may be written to.")

    def _read(self) -> list[Trace]:
        if self.path.is_dir():
            raise TraceError(
                f"{self.path} is a folder.", f"Name a file to write, such as {self.path / 'traces.jsonl'}."
            )
        report = ReadReport()
        traces = list(read_traces([self.path], report))
        if report.files[0].formats != [_OWN_FORMAT] or not self._content().lstrip(b"\xef\xbb\xbf").startswith(b'{"'):
            raise TraceError(
                f"{self.path} is not a file of toolfarm's own traces, so no episodes can be added to it.",
                f"Convert it first: toolfarm import {self.path} --out traces.jsonl",
            )
        return traces

    def _content(self) -> bytes:
        return gzip.decompress(self.path.read_bytes()) if self._is_zipped() else self.path.read_bytes()

    def _is_zipped(self) -> bool:
        if not (self.path.exists() and self.path.stat().st_size):
            return self.path.suffix == ".gz"
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    def describe(self, service: str, tools: list[JsonObject], instructions: str) -> None:
        """Say what the first new episode is to carry."""
        self._header = Trace("", [], {service: tools}, {service: instructions} if instructions else {})

    def add(self, trace: Trace) -> None:
        taken = {each.id for each in [*self.earlier, *self.added]}
        name = next(name for number in range(1, len(taken) + 2) if (name := f"explore-{number:04}") not in taken)
        trace = dataclasses.replace(trace if self.added else self._header, id=name, calls=trace.calls)
        trace = without_own_secrets(trace, self._redactor)
        line = to_json(trace_to_json(trace)) + b"\n"
        if self.earlier and not self.added and not self._content().endswith(b"\n"):
            line = b"\n" + line
        data = gzip.compress(line, mtime=0) if self._is_zipped() else line
        with self.path.open("ab") as file:
            file.write(data)
        self.added.append(trace)
