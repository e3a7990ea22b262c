"""Keeping keys out of what a run saves."""

from __future__ import annotations

import os
import re

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SHORTEST = 8
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+@")


def without_secrets(text: str) -> str:
    """The text with each key from the environment replaced by its variable's name, and no login in any URL."""
    secrets = {value.strip(): name for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    for value in sorted(secrets, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, f"${secrets[value]}")
    return _URL_LOGIN.sub("", text)
