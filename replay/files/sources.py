"""Finding the files that a user means, and opening them as text whatever their compression and encoding."""

from __future__ import annotations

import codecs
import contextlib
import glob
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TypeAlias, cast

from toolfarm.errors import TraceError
from toolfarm.replay import limits
from toolfarm.replay.files.archives import CHUNK, GZIP, ZIP, ZSTD, unpack

Source: TypeAlias = "str | os.PathLike[str]"

STDIN = "-"
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_FILES = {
    b"\xfd7zXZ": "compressed with xz",
    b"BZh9": "compressed with bzip2",
    b"PAR1": "a Parquet file",
    b"SQLite format 3": "a SQLite database",
}


def find_files(sources: Iterable[Source]) -> list[tuple[str, bool]]:
    """Each file once, in a stable order, with whether the user named it (rather than its folder or a pattern)."""
    found: dict[str, tuple[str, bool]] = {}
    for given in sources:
        source = os.fspath(given)
        if source == STDIN or (os.path.exists(source) and not os.path.isdir(source)):
            found[os.path.realpath(source)] = source, True
            continue
        matches = [source] if os.path.isdir(source) else sorted(glob.glob(os.path.expanduser(source), recursive=True))
        if not matches:
            cause = "no file matches this pattern" if glob.has_magic(source) else "no such file or folder"
            raise TraceError(f"{source}: {cause}.", "Check the path, or make a recording with `toolfarm record`.")
        files = [file for match in matches for file in (_files_under(match) if os.path.isdir(match) else [match])]
        if not files:
            raise TraceError(f"{source}: the folder holds no files.", "Name a recording, or a folder of recordings.")
        for file in files:
            found.setdefault(os.path.realpath(file), (file, False))
    return list(found.values())


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)


def stem(path: str) -> str:
    """A file's name without its extensions, for naming episodes that have no id."""
    return "stdin" if path == STDIN else Path(Path(path).name.removesuffix(".gz").removesuffix(".zst")).stem


def read_text(path: str) -> Iterator[str]:
    """The file's text in pieces, with line ends as `\\n`."""
    return _with_plain_line_ends(_decoded(read_bytes(path), path))


def read_bytes(path: str) -> Iterator[bytes]:
    """The file's content in pieces, unpacked if it is compressed. Raises CutShort where the compression breaks off."""
    with contextlib.ExitStack() as stack:
        try:
            stream = sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb"))
            yield from _unpacked(stream, path)
        except OSError as error:
            raise TraceError(f"{path}: {error.strerror or error}.", "Check the path and its permissions.") from None


class _Rewound:
    """A stream whose first bytes were already read, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = head, rest

    def read(self, size: int) -> bytes:
        taken, self._head = self._head[:size], self._head[size:]
        return taken + self._rest.read(size - len(taken))


def _unpacked(stream: IO[bytes], path: str) -> Iterator[bytes]:
    head = stream.read(4)
    rewound = cast("IO[bytes]", _Rewound(head, stream))
    if not head.startswith((GZIP, ZSTD, ZIP)):
        yield from iter(lambda: rewound.read(CHUNK), b"")
        return
    allowed, total = limits.max_unpacked(), 0
    for chunk in unpack(rewound, head, path):
        total += len(chunk)
        if total > allowed:
            raise TraceError(
                f"{path}: unpacks to more than {allowed >> 20:,} MB.",
                f"If it really is a recording, raise {limits.UNPACKED_SETTING}.",
            )
        yield chunk


def _encoding(head: bytes, path: str) -> str:
    for bom, name in _BOMS:
        if head.startswith(bom):
            return name
    for magic, kind in _OTHER_FILES.items():
        if head.startswith(magic):
            raise TraceError(f"{path}: this is {kind}.", "Unpack it or export it as JSON; only gzip and zstd are read.")
    if len(head) >= 4 and head[1] == head[3] == 0 != head[0]:
        return "utf-16-le"
    if len(head) >= 4 and head[0] == head[2] == 0 != head[1]:
        return "utf-16-be"
    if head.count(b"\0", 0, 256) > 2:
        raise TraceError(f"{path}: this is not a text file.", "Export the recording as JSON or JSON Lines.")
    return "utf-8-sig"


def _decoded(chunks: Iterator[bytes], path: str) -> Iterator[str]:
    decoder = None
    for chunk in chunks:
        if decoder is None:
            encoding = _encoding(chunk, path)
            # A byte that is not UTF-8 becomes a lone surrogate, so that only its own record is refused.
            decoder = codecs.getincrementaldecoder(encoding)("surrogateescape" if "8" in encoding else "replace")
        try:
            yield decoder.decode(chunk)
        except UnicodeError:
            raise TraceError(f"{path}: the text's encoding is broken.", "Save the file as UTF-8.") from None


def _with_plain_line_ends(pieces: Iterator[str]) -> Iterator[str]:
    after_return = False
    for piece in filter(None, pieces):
        text = piece[1:] if after_return and piece[0] == "\n" else piece
        after_return = piece[-1] == "\r"
        yield text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
