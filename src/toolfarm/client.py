"""A client for a running farm: the control API, and enough MCP to list and call an episode's tools."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Self
from urllib.parse import quote

import httpx

from toolfarm.common.values import Json, JsonObject
from toolfarm.errors import NotFoundError, ServerError

# A farm's endpoints keep no session, so a request of this revision needs no handshake before it.
_MCP_HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}


class FarmClient:
    """One may be shared between threads. The token defaults to $TOOLFARM_TOKEN."""

    def __init__(self, url: str, *, token: str | None = None, timeout: float = 60.0) -> None:
        self.url = url.rstrip("/")
        self._token = token = token or os.environ.get("TOOLFARM_TOKEN")
        self._timeout = timeout
        self._authorization = {"Authorization": f"Bearer {token}"} if token else {}
        # A proxy named in the environment cannot reach this machine's loopback.
        direct: dict[str, httpx.BaseTransport | None] = {f"all://{h}": None for h in ("127.0.0.1", "localhost")}
        self._http = httpx.Client(timeout=timeout, mounts=direct)

    def __reduce__(self) -> tuple[Callable[[], FarmClient], tuple[()]]:
        return functools.partial(FarmClient, self.url, token=self._token, timeout=self._timeout), ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def environments(self) -> list[JsonObject]:
        return list(self._control("GET", "/environments"))

    def tasks(self) -> list[JsonObject]:
        return list(self._control("GET", "/tasks"))

    def farm(self) -> JsonObject:
        """The farm's `fingerprint` and `forecast`, and an outline of each of its `tasks`."""
        return dict(self._control("GET", "/farm"))

    def episode(
        self,
        environments: Sequence[str] | None = None,
        *,
        task: str | None = None,
        seed: int | None = None,
        faults: Json = None,
        max_calls: int | None = None,
    ) -> RemoteEpisode:
        """Start an episode of the named environments, of a task, or else of the whole farm."""
        names = [environments] if isinstance(environments, str) else environments
        wanted = {"environments": names, "task": task, "seed": seed, "faults": faults}
        wanted |= {} if max_calls is None else {"max_calls": max_calls}
        return RemoteEpisode(self, self._control("POST", "/episodes", wanted))

    def attach(self, id: str) -> RemoteEpisode:
        """An episode that exists already, such as a standing one."""
        return RemoteEpisode(self, self._control("GET", f"/episodes/{quote(id, safe='')}"))

    def _control(self, method: str, path: str, body: Json = None) -> Json:
        return self._send(method, self.url + path, body, self._authorization)

    def _send(self, method: str, url: str, body: Json, headers: dict[str, str]) -> Json:
        try:
            response = self._http.request(method, url, json=body, headers=headers)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            cause = f"No answer from the farm at {self.url} ({error or type(error).__name__})."
            raise ServerError(cause, "Check the URL, and that `toolfarm serve` is running.") from error
        if response.status_code == 204:
            return None
        if response.is_success and response.headers.get("content-type") == "application/vnd.sqlite3":
            return response.content
        try:
            document = response.json()
        except ValueError:
            document = None
        if response.is_success and document is not None:
            return document
        problem = document.get("error") if isinstance(document, dict) else None
        if problem is None:
            raise ServerError(f"{self.url} answered HTTP {response.status_code}, and not as a farm.", "Check the URL.")
        kind = NotFoundError if response.status_code == 404 else ServerError
        raise kind(problem.get("message", "") if isinstance(problem, dict) else problem, document.get("hint", ""))


class RemoteEpisode:
    """An episode in a running farm. Give `mcp_url` to an agent. Leaving a `with` block deletes the episode."""

    def __init__(self, client: FarmClient, created: JsonObject) -> None:
        self._client = client
        self.id: str = created["id"]
        self.mcp_url: str = created["mcp_url"]
        self.instruction: str | None = created.get("instruction")
        self.context: str | None = created.get("context")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def tools(self) -> list[JsonObject]:
        return list(self._mcp("tools/list", {})["tools"])

    def call(self, tool: str, arguments: JsonObject | None = None) -> JsonObject:
        """The tool's MCP CallToolResult."""
        return self._mcp("tools/call", {"name": tool, "arguments": arguments or {}})

    def turn(self) -> str | None:
        """End the turn, and get the next instruction if there is one."""
        instruction: str | None = self._control("POST", "/turn")["instruction"]
        return instruction

    def reset(self) -> None:
        self._control("POST", "/reset")

    def fork(self) -> RemoteEpisode:
        return RemoteEpisode(self._client, self._control("POST", "/fork"))

    def summary(self) -> JsonObject:
        return dict(self._control("GET", ""))

    def diff(self) -> list[JsonObject]:
        return list(self._control("GET", "/diff"))

    def database(self, environment: str | None = None) -> bytes:
        """A SQLite file with the tables of one environment, or of them all, as they are now."""
        query = "" if environment is None else f"?environment={quote(environment, safe='')}"
        return bytes(self._control("GET", f"/database{query}"))

    def calls(self) -> list[JsonObject]:
        return list(self._control("GET", "/calls"))

    def grade(self, answer: str | None = None) -> JsonObject:
        return dict(self._control("POST", "/grade", {"answer": answer}))

    def close(self) -> None:
        """Delete the episode, unless it is gone already."""
        with contextlib.suppress(NotFoundError):
            self._control("DELETE", "")

    def _control(self, method: str, action: str, body: Json = None) -> Json:
        return self._client._control(method, f"/episodes/{quote(self.id, safe='')}{action}", body)

    def _mcp(self, method: str, params: JsonObject) -> JsonObject:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply = self._client._send("POST", self.mcp_url, request, _MCP_HEADERS)
        if error := reply.get("error"):
            raise (NotFoundError if error["code"] == -32602 else ServerError)(error["message"])
        result: JsonObject = reply["result"]
        return result
