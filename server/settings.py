"""How a farm is served: where, to whom, and within which limits."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from toolfarm.common.values import JsonObject
from toolfarm.errors import ServerError

DEFAULT_PORT = 8470


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def http_url(host: str, port: int) -> str:
    """The URL at which this machine reaches a listener bound to `host`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Runs(Protocol):
    """Evaluation runs for the console to show. `toolfarm.evaluation.report.store` reads them from a folder."""

    def summaries(self) -> list[JsonObject]: ...
    def run(self, name: str) -> JsonObject: ...
    def trial(self, name: str, task: str, number: int) -> JsonObject: ...


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one process allows. Each is a flag of `toolfarm serve`."""

    max_episodes: int = 250_000
    idle_timeout: float = 3600.0
    """Seconds without a request after which an episode is deleted."""
    max_calls: int = 10_000
    """Calls in one episode between resets."""
    max_body: int = 1 << 20
    """Bytes in a request's body."""
    max_depth: int = 32
    """Levels of nesting in a call's arguments."""
    max_call_seconds: float = 5.0
    """CPU time for one call, grading or diff."""
    cache_mb: float = 128.0
    """Memory for the episodes in use. The others are only in the database."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value > 0:
                raise ServerError(f"--{name.replace('_', '-')} is {value}.", "Give a number above zero.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 0
    """Zero takes any free port."""
    token: str | None = field(default=None, repr=False)
    """Guards everything but `/healthz` and the MCP URLs."""
    public_url: str | None = None
    """What MCP URLs start with. `{port}` stands for the port of the worker that holds the episode."""
    allow_hosts: tuple[str, ...] = ()
    allow_origins: tuple[str, ...] = ()
    standing: bool = True
    """Whether to serve the standing episodes, in which an agent under test could rehearse unseen."""
    state_dir: Path | None = None
    sync: bool = False
    """Whether a call must reach the disk itself before it is answered, so as to outlast a loss of power."""
    runs: Runs | None = None
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if not 0 <= self.port <= 65535:
            raise ServerError(f"{self.port} is not a port.", "Give --port a number from 0 to 65535.")
        if self.token is not None and not (self.token and all("!" <= letter <= "~" for letter in self.token)):
            raise ServerError(
                "The token is empty, or cannot travel in an HTTP header.", "Use printable ASCII without spaces."
            )
        if not self.token and not is_loopback(self.host):
            raise ServerError(
                f"Serving on {self.host} would open the control API to other machines.",
                "Give --token or set TOOLFARM_TOKEN, or leave --host at 127.0.0.1.",
            )
        if self.sync and self.state_dir is None:
            raise ServerError("--sync needs a folder to keep episodes in.", "Give --state-dir too.")
        if self.public_url is not None and not self.public_host:
            raise ServerError(f"{self.public_url!r} is not an HTTP URL.", "Write --public-url as https://HOST[/PATH].")

    @property
    def public_host(self) -> str | None:
        try:
            parts = urlsplit((self.public_url or "").replace("{port}", "1"))
        except ValueError:
            return None
        return parts.hostname if parts.scheme in ("http", "https") else None
