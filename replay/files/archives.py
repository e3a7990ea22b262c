"""Unpacking gzip, zstd and Inspect's .eval archives, a piece at a time."""

from __future__ import annotations

import gzip
import sys
import zlib
from collections.abc import Iterator
from typing import IO

from toolfarm.errors import TraceError

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

CHUNK = 1 << 18
GZIP, ZSTD, ZIP = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"
_EVAL_MARKS = {"header.json", "_journal/start.json"}


class CutShort(Exception):
    """A compressed file ends early or is corrupt from here on. What came before it is good."""


def unpack(stream: IO[bytes], head: bytes, path: str) -> Iterator[bytes]:
    """The content of a file whose first bytes, `head`, are one of GZIP, ZSTD and ZIP."""
    try:
        if head.startswith(ZIP):
            yield from _eval_samples(path)
            return
        with gzip.GzipFile(fileobj=stream, mode="rb") if head.startswith(GZIP) else zstd.ZstdFile(stream) as packed:
            yield from iter(lambda: packed.read1(CHUNK), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError, zipfile.BadZipFile) as error:
        raise CutShort from error


def _eval_samples(path: str) -> Iterator[bytes]:
    """The samples of an Inspect log, as one JSON document after another."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError):
        raise TraceError(
            f"{path}: this is a zip archive that is cut short or comes through a pipe.",
            "Name a whole copy of the file.",
        ) from None
    with archive:
        # A sample that was run again is added under the same name, which then opens the later one.
        names = dict.fromkeys(archive.namelist())
        if "xl/workbook.xml" in names:
            raise TraceError(f"{path}: this is an Excel workbook.", "Save each sheet as CSV.")
        if not _EVAL_MARKS & names.keys():
            raise TraceError(f"{path}: this is a zip archive, but no Inspect log.", "Unpack it, and name the folder.")
        for name in names:
            if name.startswith("samples/") and name.endswith(".json"):
                with archive.open(name) as sample:
                    yield from iter(lambda: sample.read(CHUNK), b"")
                yield b"\n"
