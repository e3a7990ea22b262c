"""The key that stand-ins are made with. It never lies in a trace or a farm."""

from __future__ import annotations

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from toolfarm.errors import TraceError

KEY_SETTING = "TOOLFARM_REDACTION_KEY"


def key_path() -> Path:
    # Not XDG_CONFIG_HOME: MCP clients start `toolfarm record` with few variables, and it must find the shell's key.
    return Path.home() / ".config" / "toolfarm" / "redaction.key"


def key_place() -> str:
    return f"${KEY_SETTING}" if os.environ.get(KEY_SETTING, "").strip() else str(key_path())


def load_key() -> bytes:
    """The key from the environment, or else this user's, which is made on first use."""
    if key := os.environ.get(KEY_SETTING, "").strip():
        return os.fsencode(key)
    hint = f"Set {KEY_SETTING} to a long random text, and keep it for later builds."
    try:
        path = key_path()
        if not path.exists():
            _create(path)
        stored = path.read_bytes().strip()
    except (OSError, RuntimeError) as error:
        raise TraceError(f"The redaction key cannot be read or made: {error}.", hint) from None
    if not stored:
        raise TraceError(f"The redaction key {path} is empty.", f"Restore or delete it. Or: {hint}")
    return stored


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "w") as stream:
            stream.write(secrets.token_hex(32) + "\n")
        # Several recorders may start at once. A link never replaces a file, so they all end up with the first key.
        with contextlib.suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)
