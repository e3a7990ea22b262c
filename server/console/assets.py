"""The console's files, and the headers that keep a browser from loading or running anything else."""

from __future__ import annotations

import base64
import functools
import hashlib
import re
from pathlib import Path

from fastapi import Response

from toolfarm.errors import NotFoundError

_FOLDER = Path(__file__).with_name("static")
# The system's own table is not to be trusted: Windows may call a script text/plain, which browsers refuse to run.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@functools.cache
def _files() -> dict[str, Path]:
    return {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _TYPES}


@functools.cache
def _policy() -> str:
    """The import map has to be inline, so it is allowed by its digest. The graph library brings a style element."""
    import_map = re.findall(r'<script type="importmap">(.*?)</script>', _files()["index.html"].read_text("utf-8"), re.S)
    digest = base64.b64encode(hashlib.sha256(import_map[0].encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


def asset(name: str) -> Response:
    path = _files().get(name)
    if path is None:
        raise NotFoundError("The console has no such file.", "Open the console at /.")
    headers = {"content-security-policy": _policy(), "x-content-type-options": "nosniff", "cache-control": "no-cache"}
    return Response(path.read_bytes(), headers=headers, media_type=_TYPES[path.suffix])
