"""A trace file that grows call by call, and is a valid one, an episode a line, after each.

Several recorders may share it. An episode that is being recorded is normally the last line, so adding a call
rewrites only that line's last three bytes. Any other change replaces the file in one step.
"""

from __future__ import annotations

import contextlib
import gzip
import mmap
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from filelock import FileLock

from toolfarm.common.values import to_json
from toolfarm.errors import TraceError
from toolfarm.replay.files.values import parse_json
from toolfarm.replay.formats.native import Native, call_to_json, finished_part, is_own_line, trace_to_json
from toolfarm.replay.formats.reader import Place
from toolfarm.replay.reading import replacing
from toolfarm.replay.redaction.stand_ins import TOKEN
from toolfarm.replay.report import FileReport
from toolfarm.replay.trace import Call, Trace

_LINE_END = b"]}\n"


class TraceFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._zipped = path.suffix == ".gz"
        # The lock is a file of its own, because the trace file gets replaced.
        self._lock = FileLock(path.resolve().with_name(f".{path.resolve().name}.lock"))
        self._left_as = (0, 0)
        self._changed_by_others = False
        self._stand_ins: set[str] = set()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._locked() as file:
                first = next(filter(bytes.strip, self._lines(file)), b"")
        except (OSError, EOFError) as error:
            reason = getattr(error, "strerror", None) or error
            raise TraceError(f"{path} cannot be recorded into: {reason}.", "Choose another --out.") from None
        if first and not (first.startswith(b"{") and (b'"calls"' in first or b'"toolfarm"' in first)):
            raise TraceError(f"{path} exists and is not a trace file.", "Choose another --out.")

    def append(self, episode: str, call: Call) -> bool:
        """Adds a call in place, if the episode is the file's last line."""
        if self._zipped:
            return False
        with self._locked() as file:
            if not os.fstat(file.fileno()).st_size:
                return False
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                start, opening = text.rfind(b"\n", 0, len(text) - 1) + 1, _opening(episode)
                if text[start : start + len(opening)] != opening or text[-4:] != b"}" + _LINE_END:
                    return False
            _write_end(file, b"," + to_json(call_to_json(call)) + _LINE_END, over=_LINE_END)
        return True

    def merge(self, addition: Trace, finish: Callable[[Trace], Trace]) -> None:
        """Adds calls and definitions to an episode, or starts it. `finish` is applied to the joined episode."""
        opening = _opening(addition.id)
        with self._locked() as file:
            old = next((line for line in self._lines(file) if line.startswith(opening)), None)
            earlier = self._parse(old) if old else None
            line = to_json(trace_to_json(finish(_joined(earlier, addition)) if earlier else addition)) + b"\n"
            if old is None and not self._zipped:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(0, size - 1))
                _write_end(file, line if file.read(1) in (b"", b"\n") else b"\n" + line)
                return
            with replacing(self.path) as stream:
                stream.writelines(kept.rstrip(b"\n") + b"\n" for kept in self._lines(file) if kept != old)
                stream.write(line)
                # Windows cannot replace a file that is open.
                file.close()

    def stand_ins(self) -> set[str]:
        """The credentials' stand-ins that other recorders, now or earlier, put in the file."""
        with self._locked() as file:
            if self._changed_by_others:
                self._stand_ins = {
                    token for line in self._lines(file) for token in TOKEN.findall(line.decode(errors="replace"))
                }
                self._changed_by_others = False
        return self._stand_ins

    def revise(self, texts: list[str], change: Callable[[Trace], Trace]) -> None:
        """Changes the recorded episodes that hold any of these texts."""
        spellings = [to_json(text)[1:-1] for text in texts]

        def is_stale(line: bytes) -> bool:
            return any(spelling in line for spelling in spellings) and is_own_line(line.decode(errors="replace"))

        with self._locked() as file:
            if not any(map(is_stale, self._lines(file))):
                return
            with replacing(self.path) as stream:
                for line in self._lines(file):
                    trace = self._parse(line) if is_stale(line) else None
                    stream.write(to_json(trace_to_json(change(trace))) + b"\n" if trace else line)
                file.close()

    def _lines(self, file: IO[bytes]) -> Iterator[bytes]:
        file.seek(0)
        return iter(gzip.GzipFile(fileobj=file, mode="rb") if self._zipped else file)

    def _parse(self, line: bytes) -> Trace | None:
        text = line.decode(errors="replace")
        try:
            record = parse_json(text)
        except ValueError:
            record = finished_part(text)
        return next(Native(Place(FileReport(str(self.path)), "")).read(record)) if record else None

    @contextlib.contextmanager
    def _locked(self) -> Iterator[IO[bytes]]:
        with self._lock:
            if not self.path.exists():
                self.path.touch()
            self._changed_by_others |= self._stamp() != self._left_as
            with self.path.open("r+b") as file:
                yield file
            self._left_as = self._stamp()

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


def _opening(episode: str) -> bytes:
    return b'{"id":' + to_json(episode) + b',"toolfarm":'


def _write_end(file: IO[bytes], data: bytes, over: bytes = b"") -> None:
    """Writes the end of the file. If the disk fills, the file is put back as it was."""
    descriptor = file.fileno()
    at = os.lseek(descriptor, -len(over), os.SEEK_END)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        os.ftruncate(descriptor, at + len(over))
        os.lseek(descriptor, at, os.SEEK_SET)
        os.write(descriptor, over)
        raise


def _joined(earlier: Trace, addition: Trace) -> Trace:
    for lookup in addition.lookups:
        if (placed := replace(lookup, after=lookup.after + len(earlier.calls))) not in earlier.lookups:
            earlier.lookups.append(placed)
    earlier.calls += addition.calls
    earlier.tools |= addition.tools
    earlier.instructions |= addition.instructions
    earlier.stand_ins |= addition.stand_ins
    return earlier
