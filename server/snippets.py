"""What each MCP client needs in order to reach a farm, in its own dialect."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from toolfarm.common.values import JsonObject
from toolfarm.errors import NotFoundError, ServerError
from toolfarm.server.addresses import standing_path


@dataclass(frozen=True)
class Snippet:
    config: JsonObject
    place: str
    """Where the configuration goes."""
    command: str | None = None
    """A shell command that does the same, if the client has one."""


@dataclass(frozen=True)
class _Target:
    name: str
    url: str | None
    command: Sequence[str]

    def entry(self, *, http_type: str | None = "http", stdio_type: str | None = "stdio") -> JsonObject:
        kind = http_type if self.url else stdio_type
        where = {"url": self.url} if self.url else {"command": self.command[0], "args": list(self.command[1:])}
        return {self.name: {"type": kind, **where} if kind else where}


def _claude_code(target: _Target) -> Snippet:
    words = ["--transport", "http", target.name, target.url] if target.url else [target.name, "--", *target.command]
    command = shlex.join(["claude", "mcp", "add", *words])
    return Snippet({"mcpServers": target.entry()}, ".mcp.json at the root of your project", command)


def _claude_desktop(target: _Target) -> Snippet:
    if not target.command:
        raise ServerError("Claude Desktop's configuration file starts commands and takes no URL.", "Leave out --url.")
    entry = _Target(target.name, None, target.command).entry(stdio_type=None)
    return Snippet({"mcpServers": entry}, "claude_desktop_config.json (Settings > Developer > Edit Config)")


def _cursor(target: _Target) -> Snippet:
    return Snippet({"mcpServers": target.entry(http_type=None)}, ".cursor/mcp.json in your project")


def _vscode(target: _Target) -> Snippet:
    return Snippet({"servers": target.entry()}, ".vscode/mcp.json in your workspace")


def _inspector(target: _Target) -> Snippet:
    place = f"a file, then run: npx @modelcontextprotocol/inspector --config FILE --server {shlex.quote(target.name)}"
    return Snippet({"mcpServers": target.entry(http_type="streamable-http")}, place)


CLIENTS: dict[str, Callable[[_Target], Snippet]] = {
    "claude-code": _claude_code,
    "claude-desktop": _claude_desktop,
    "cursor": _cursor,
    "vscode": _vscode,
    "inspector": _inspector,
}


def snippet(client: str, name: str, *, url: str | None = None, command: Sequence[str] = ()) -> Snippet:
    """The configuration that makes `client` reach the MCP endpoint `url`, or else start `command`."""
    spellings = {known.replace("-", ""): write for known, write in CLIENTS.items()}
    write = spellings.get("".join(filter(str.isalnum, client.lower())))
    if write is None:
        raise NotFoundError(f"There is no snippet for the client {client!r}.", f"Choose from {', '.join(CLIENTS)}.")
    return write(_Target(name, url, command))


def endpoint(url: str, environment: str | None = None) -> str:
    """An MCP URL as it is; for a server's own URL, that of a standing episode."""
    if not url.startswith(("http://", "https://")):
        raise ServerError(f"{url!r} is not an HTTP URL.", "Give the URL that `toolfarm serve` printed.")
    url = url.rstrip("/")
    return url if "mcp" in url.split("/")[3:] else url + standing_path(environment, None)
