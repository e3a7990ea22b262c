"""A real MCP server, started from a command or found at a URL, and called one tool at a time."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import IO, Any, Self, TypeVar

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp_types import Tool
from pydantic import BaseModel

from toolfarm.common.values import JsonObject
from toolfarm.errors import ServerError
from toolfarm.replay.formats.tools import service_name
from toolfarm.replay.trace import text_result

MAX_PAGES = 1000
_START_SECONDS = 60.0
_RESULT_PARTS = ("content", "structuredContent", "isError")
BACKOFF = (1.0, 2.0, 4.0, 8.0)
"""Seconds to wait before each further try, where the server does not say."""
MAX_WAIT = 300
_BUSY = (429, 503)
_NO_ANSWERS = (401, 403, 502, 504, *_BUSY)
"""HTTP statuses that come from a gate in front of the tools."""
T = TypeVar("T")


class AccessError(ServerError):
    """The credentials were refused, so no further call will do better."""


class LiveServer:
    """A blocking client of a stdio server, which runs for the length of a `with` block.

    A command of one word that starts with `http://` or `https://` is the URL of a server that is already running.

    `reset` is a command that puts the server's data back. It runs before the server starts, and again on `reset()`,
    between stopping the server and starting it again. With `keep_running` the server stays up meanwhile, which is
    quicker but right only for one that holds nothing in memory. Both commands inherit this process's environment.

    `headers` go with every HTTP request, and `rate` is the most calls in a second. A request that gets HTTP 429 or 503
    is sent again when `Retry-After` says.
    """

    def __init__(
        self,
        command: Sequence[str],
        reset: Sequence[str] | None = None,
        *,
        keep_running: bool = False,
        timeout: float = 30,
        headers: Mapping[str, str] | None = None,
        rate: float | None = None,
    ) -> None:
        if not command:
            raise ServerError("The server's command is empty.", "Give it after `--`, such as: -- python server.py")
        self._command, self._reset, self._keep_running, self._timeout = command, reset, keep_running, timeout
        self._is_url = len(command) == 1 and command[0].startswith(("http://", "https://"))
        if headers and not self._is_url:
            raise ServerError(
                "Headers are for an HTTP server.", "Give a stdio server its credentials in the environment."
            )
        self._headers, self._interval, self._next_call = dict(headers or {}), 1 / rate if rate else 0.0, 0.0
        self._turned_away: httpx2.Response | None = None
        self._running = ExitStack()
        self._broken = False
        self.name = ""
        """What the server calls itself, as a service's name."""
        self.instructions = ""
        self.tools: list[JsonObject] = []

    def __enter__(self) -> Self:
        self._run_reset()
        self._patiently(self._start)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def call(self, tool: str, arguments: JsonObject) -> JsonObject:
        """The CallToolResult. If the server hangs or exits, this raises ServerError, and `reset` starts it again."""
        return self._patiently(lambda: self._call(tool, arguments))

    def _patiently(self, send: Callable[[], T]) -> T:
        pauses = iter(BACKOFF)
        while True:
            try:
                return send()
            except ServerError:
                response, self._turned_away = self._turned_away, None
                if response is None:
                    raise
            said = f"The server at {response.url.host} answered HTTP {response.status_code} {response.reason_phrase}"
            if response.status_code in (401, 403):
                kind = AccessError if response.status_code == 401 else ServerError
                raise kind(f"{said}.", 'Give it valid credentials, as in --header "Authorization: Bearer TOKEN".')
            pause = next(pauses, None)
            if response.status_code not in _BUSY or pause is None:
                raise ServerError(f"{said}.", "Try later, or lower --rate.")
            if (wait := _seconds(response.headers.get("retry-after", ""), pause)) > MAX_WAIT:
                raise ServerError(f"{said}, and asks for a wait of {wait:.0f} s.", "Try again then.")
            time.sleep(wait)

    def _call(self, tool: str, arguments: JsonObject) -> JsonObject:
        time.sleep(max(0, self._next_call - time.monotonic()))
        self._next_call, self._turned_away = time.monotonic() + self._interval, None
        try:
            result = _wire(self._portal.call(self._client.call_tool, tool, arguments, self._timeout))
        except RequestTimeoutError:
            raise self._failure(f"did not answer {tool} within {self._timeout:g} s", "Raise --timeout.") from None
        except ConnectionClosedError:
            raise self._failure(f"exited during a call to {tool}") from None
        except MCPError as error:
            if self._turned_away:
                raise ServerError(error.message) from None
            # Many servers refuse by throwing, which reaches the client as a protocol error.
            return text_result(error.message, is_error=True)
        except Exception as error:  # A result that is not valid, or whatever the transport raises.
            raise self._failure(f"gave no result for {tool} ({_innermost(error)!s:.200})") from None
        return {part: result[part] for part in _RESULT_PARTS if part in result}

    def reset(self) -> None:
        """Begin a new episode. Without a reset command this only restarts the server."""
        if self._reset and self._keep_running and not self._broken:
            self._run_reset()
            return
        self._stop()
        self.__enter__()

    def _start(self) -> None:
        program, *arguments = self._command
        parameters = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        self._log: IO[str] = self._running.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
        client = Client(
            self._http(program) if self._is_url else stdio_client(parameters, self._log),
            read_timeout_seconds=max(self._timeout, _START_SECONDS),
            validate_tool_results=False,
            cache=None,
        )
        try:
            self._portal = self._running.enter_context(start_blocking_portal())
            self._client = self._running.enter_context(self._portal.wrap_async_context_manager(client))
            self.tools = self._portal.call(self._list_tools)
        except BaseException as error:
            cause = _innermost(error)
            failure = self._failure(f"could not be started or reached ({getattr(cause, 'strerror', None) or cause})")
            self._stop()
            raise (failure if isinstance(error, Exception) else error) from None
        self._broken = False
        self.name = service_name(client.server_info.name) if client.server_info else ""
        self.instructions = client.instructions or ""

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        """The SDK reports a bad status as a protocol error, like a tool's own refusal, so the status is noted here."""

        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST" and response.status_code in _NO_ANSWERS:
                self._turned_away = response

        timeout = httpx2.Timeout(_START_SECONDS, read=None)
        async with (
            httpx2.AsyncClient(headers=self._headers, timeout=timeout, event_hooks={"response": [note]}) as client,
            streamable_http_client(url, http_client=client) as streams,
        ):
            yield streams

    async def _list_tools(self) -> list[JsonObject]:
        return list({tool.name: _wire(tool) for tool in await list_tools(self._client)}.values())

    def _stop(self) -> None:
        # A server that has failed makes the client fail again as it closes, which says nothing new.
        with suppress(Exception):
            self._running.close()

    def _run_reset(self) -> None:
        if not self._reset:
            return
        shown, limit = shlex.join(self._reset), max(self._timeout, _START_SECONDS)
        try:
            done = subprocess.run(
                self._reset, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=limit
            )
        except OSError as error:
            raise ServerError(
                f"The reset command `{shown}` cannot be started: {error.strerror}.",
                "It is run without a shell. For a pipe or several commands, use sh -c '...'.",
            ) from None
        except subprocess.TimeoutExpired:
            raise ServerError(f"The reset command `{shown}` took over {limit:g} s.", "Raise --timeout.") from None
        if done.returncode:
            raise ServerError(
                f"The reset command `{shown}` exited with status {done.returncode}.{_last_words(done.stderr)}",
                "It must succeed every time, also before the server's first start.",
            )

    def _failure(self, what: str, hint: str = "Check that the command or URL is that of an MCP server.") -> ServerError:
        self._broken = True
        self._log.seek(0)
        return ServerError(f"The server `{shlex.join(self._command)}` {what}.{_last_words(self._log.read())}", hint)


def _seconds(retry_after: str, otherwise: float) -> float:
    """The header holds a number of seconds, or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return otherwise


async def list_tools(client: Client) -> list[Tool]:
    """The tools on every page. An empty cursor is a cursor too, though some servers send one with their last page."""
    tools: list[Tool] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= MAX_PAGES:
        try:
            page = await client.list_tools(cursor=cursors[-1])
        except MCPError as error:
            if cursors[-1] != "" or isinstance(error, ConnectionClosedError | RequestTimeoutError):
                raise
            break
        tools += page.tools
        if page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    return tools


def _wire(message: BaseModel) -> JsonObject:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True)


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _last_words(output: str) -> str:
    lines = output.strip().splitlines()
    return f" Its last words: {lines[-1]:.300}" if lines else ""
