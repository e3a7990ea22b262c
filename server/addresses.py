"""The ids of episodes and the paths of their MCP endpoints. Both start with a number that leads to their worker.

/e/KEY/mcp    a created episode
/mcp/NAME     an environment's standing episode; /mcp is that of the whole farm
"""

from __future__ import annotations

import hmac
import re
import secrets

_STANDING = "standing"
_WORKER = re.compile(r"/(?:e|episodes)/([0-9]{1,4})-")


def new_id(worker: int) -> str:
    return f"{worker}-{secrets.token_hex(8)}"


def new_path(worker: int) -> str:
    return f"/e/{worker}-{secrets.token_hex(16)}/mcp"


def standing_id(environment: str | None) -> str:
    return _STANDING if environment is None else f"{_STANDING}-{environment}"


def is_standing(id: str) -> bool:
    return id.startswith(_STANDING)


def standing_path(environment: str | None, secret: str | None) -> str:
    """With a secret, a path that cannot be guessed and yet stays the same from one start to the next."""
    if secret is None:
        return "/mcp" if environment is None else f"/mcp/{environment}"
    return f"/e/0-{hmac.new(secret.encode(), standing_id(environment).encode(), 'sha256').hexdigest()[:32]}/mcp"


def is_mcp_path(path: str) -> bool:
    return path.startswith(("/e/", "/mcp/")) or path == "/mcp"


def number_of(path: str) -> int | None:
    """The number that the id or the key in this path starts with."""
    found = _WORKER.match(path)
    return int(found[1]) if found else None


def owner_of(path: str, workers: int) -> int | None:
    """The worker that must answer a request for this path, or None if any may."""
    if (number := number_of(path)) is not None:
        return number % workers
    return 0 if is_mcp_path(path) or path.startswith(f"/episodes/{_STANDING}") else None
