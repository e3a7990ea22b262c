"""Reading recordings in any supported format, and writing them as traces."""

from __future__ import annotations

import contextlib
import gzip
import logging
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, cast

from toolfarm.common.values import to_json
from toolfarm.errors import TraceError
from toolfarm.replay.damage import is_damaged
from toolfarm.replay.files.records import END_OF_LIST, TOO_DEEP, Record, read_records
from toolfarm.replay.files.sources import Source, find_files, stem
from toolfarm.replay.formats.native import is_too_deep, trace_to_json
from toolfarm.replay.formats.reader import Place, Reader
from toolfarm.replay.formats.table import FORMATS
from toolfarm.replay.report import FileReport, ReadReport
from toolfarm.replay.trace import Trace

__all__ = ["ReadReport", "read_traces", "write_traces"]

_UNKNOWN = "a record in no format that toolfarm knows"
_MISSHAPEN = "a record whose fields do not have the types that its format gives them"
_NEXT_STEP = "`toolfarm import --help` lists the formats that are read, and `toolfarm record` makes a recording."

_log = logging.getLogger("toolfarm")


def read_traces(
    sources: Source | Iterable[Source], report: ReadReport | None = None, *, exclude: Source | None = None
) -> Iterator[Trace]:
    """The episodes in files, folders, globs or standard input (`-`), one at a time. Formats are told by content.

    What cannot be used is skipped and counted in `report`, or logged as warnings if there is none. A named file that
    gives nothing raises TraceError; one that was found in a folder or by a pattern is only reported. `exclude` is
    the caller's own output, which a folder or pattern may hold from an earlier run.
    """
    reading = report or ReadReport()
    for path, named in find_files([sources] if isinstance(sources, (str, os.PathLike)) else sources):
        if exclude and not named and Path(path).resolve().is_relative_to(Path(exclude).resolve()):
            continue
        file = FileReport(path)
        reading.files.append(file)
        try:
            for trace in _FileReading(file).traces():
                reading.services.update(call.service for call in trace.calls)
                yield trace
        except TraceError as error:
            if named or file.episodes:
                raise
            file.skipped.clear()
            file.skip(f"the file: {error.cause.removeprefix(path).lstrip(':, ').rstrip('.')}")
        if report is None:
            for warning in file.warnings():
                _log.warning("%s", warning)
    if not reading.calls:
        reasons = "".join(f"\n  {warning}" for warning in reading.warnings()[:10])
        names = ", ".join(file.path for file in reading.files[:3]) + (", ..." if len(reading.files) > 3 else "")
        raise TraceError(f"{names or 'The input'}: no tool call with a result was found.{reasons}", _NEXT_STEP)


class _FileReading:
    """Hands each record of one file to the reader of its format."""

    def __init__(self, report: FileReport) -> None:
        self._report = report
        self._place = Place(report, stem(report.path))
        self._readers = [format(self._place) for format in FORMATS]
        self._used: list[Reader] = []

    def traces(self) -> Iterator[Trace]:
        report = self._report
        for record in read_records(report.path, report):
            self._place.line, self._place.prefix = record.line or self._place.line, record.prefix
            self._place.trusted = False
            yield from self._guarded(self._read(record))
        for reader in self._used:
            yield from self._guarded(self._finish(reader))
        if not report.episodes:
            reasons = "".join(f"\n  skipped {entry}" for entry in list(report.skipped.values())[:5])
            if self._used:
                cause = (
                    f"read as {' and '.join(report.formats) or 'chat messages'}, it holds no tool call with a result"
                )
            else:
                cause = "this is not a recording in a known format" if reasons else "the file is empty"
            raise TraceError(f"{report.path}: {cause}.{reasons}", _NEXT_STEP)

    def _finish(self, reader: Reader) -> Iterator[Trace]:
        yield from reader.finish()

    def _read(self, record: Record) -> Iterator[Trace]:
        if record is END_OF_LIST:
            for reader in self._used:
                yield from reader.end_of_list()
            return
        for reader in self._readers:
            if record.broken:
                traces = reader.salvage(record.value)
            else:
                traces = (
                    reader.read(record.value)
                    if isinstance(record.value, dict) and reader.matches(record.value)
                    else None
                )
            if traces is not None:
                if reader not in self._used:
                    self._used.append(reader)
                    if not reader.names_itself:
                        self._place.found(reader.name)
                yield from traces
                return
        if not (isinstance(record.value, dict) and any(reader.claims(record.value) for reader in self._used)):
            self._place.skip(record.broken or _UNKNOWN)

    def _guarded(self, traces: Iterator[Trace]) -> Iterator[Trace]:
        try:
            for trace in traces:
                for _ in range(trace.drop_calls(is_too_deep) + sum(map(is_too_deep, trace.lookups))):
                    self._place.skip(TOO_DEEP)
                trace.lookups = [lookup for lookup in trace.lookups if not is_too_deep(lookup)]
                if not self._place.trusted:
                    for call in trace.calls:
                        call.damaged = call.damaged or is_damaged(call.result)
                if trace.calls or trace.tools or trace.lookups:
                    self._report.episodes += 1
                    self._report.calls += len(trace.calls)
                    self._report.damaged += sum(call.damaged for call in trace.calls)
                    yield trace
        except RecursionError:
            self._place.skip(TOO_DEEP)
        except (TypeError, AttributeError, LookupError, ValueError):
            # Any field of a foreign log may hold anything. One such record must not cost the rest of the file.
            _log.debug("%s, line %d", self._report.path, self._place.line, exc_info=True)
            self._place.skip(_MISSHAPEN)


def write_traces(traces: Iterable[Trace], path: Source) -> int:
    """Writes episodes as JSON Lines, gzipped if the name ends in `.gz`, and returns how many.

    The same episodes give the same bytes. If anything fails, a file that was already there stays whole.
    """
    count = 0
    with replacing(Path(path)) as stream:
        for trace in traces:
            stream.write(to_json(trace_to_json(trace)) + b"\n")
            count += 1
    return count


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose content takes the file's place only once all of it is written."""
    if path.is_dir():
        raise TraceError(f"{path} is a folder.", f"Name a file to write, such as {path / 'traces.jsonl'}.")
    if path.exists() and not path.is_file():
        # A pipe or device, such as /dev/stdout, has to be written to, not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            if path.suffix == ".gz":
                with gzip.GzipFile("", "wb", 6, stream, mtime=0) as zipped:
                    yield cast("IO[bytes]", zipped)
            else:
                yield stream
        draft.replace(target)
    except OSError as error:
        raise TraceError(
            f"{path} cannot be written: {error.strerror or error}.",
            "Check the path, its permissions and the free space.",
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
