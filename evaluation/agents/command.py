"""Any program as an agent. It is run once for each of the user's messages, and what it prints is its reply."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from toolfarm.common.commands import split_command
from toolfarm.common.values import JsonObject
from toolfarm.errors import RunError
from toolfarm.evaluation.agent import Agent, Session
from toolfarm.evaluation.run.keys import without_secrets

_PLACEHOLDER = re.compile(r"\{(prompt|instruction|context|mcp_config|mcp_url|turn)\}")
_LONGEST_REPLY = 100_000
_LONGEST_VARIABLE = 100_000
"""Linux refuses to start a program if one argument or variable is above 128 kB."""


class CommandAgent(Agent):
    """Runs in an empty folder of the trial's own, without any variable that gives away a token or path in `hidden`."""

    name = "command"

    def __init__(self, command: str | Sequence[str], hidden: Iterable[str | Path] = ()) -> None:
        try:
            words = split_command(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise RunError(f"The command cannot be read: {error}.", "Check its quotes.") from None
        program = shutil.which(words[0]) if words else None
        if program is None:
            raise RunError(f"No program {words[0] if words else ''!r} was found.", "Check --command and PATH.")
        self._shown = without_secrets(shlex.join(words))
        # The program runs elsewhere, so the files that it is given by relative paths must still be found.
        self._words = [os.path.abspath(program), *(os.path.abspath(w) if _is_path(w) else w for w in words[1:])]
        hidden = list(hidden)
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith("TOOLFARM_") or name == "OLDPWD" or any(_reveals(value, it) for it in hidden))
        }

    @property
    def settings(self) -> JsonObject:
        return {"command": self._shown}

    async def respond(self, session: Session) -> str:
        if "folder" not in session.notes:
            scratch = tempfile.TemporaryDirectory(prefix="agent-", ignore_cleanup_errors=True)
            session.notes["folder"] = session.cleanup.enter_context(scratch)
        folder, messages = Path(session.notes["folder"]), session.messages
        config = folder / "mcp.json"
        config.write_text(json.dumps({"mcpServers": {"toolfarm": {"type": "http", "url": session.mcp_url}}}))
        given = {
            "prompt": _prompt(messages),
            "instruction": messages[-1]["content"],
            "context": messages[0]["content"] if messages[0]["role"] == "system" else "",
            "mcp_config": str(config),
            "mcp_url": session.mcp_url,
            "turn": str(session.turn),
        }
        # One pass over words that are already split, so that a task's text is never read as syntax.
        words = [_PLACEHOLDER.sub(lambda found: given[found[1]], word) for word in self._words]
        variables = {
            f"TOOLFARM_{name.upper()}": value
            for name, value in given.items()
            if len(value.encode()) < _LONGEST_VARIABLE
        }
        # Programs that take a prompt as an argument often add standard input to it.
        piped = "" if any("{prompt}" in word or "{instruction}" in word for word in self._words) else given["prompt"]
        return await _run(words, piped, folder, self._environment | variables | {"PWD": str(folder)})


async def _run(words: Sequence[str], piped: str, folder: Path, environment: dict[str, str]) -> str:
    # Files rather than pipes, which a child that the program leaves behind would hold open.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(piped.encode())
        stdin.seek(0)
        process = await asyncio.create_subprocess_exec(
            *words, stdin=stdin, stdout=stdout, stderr=stderr, cwd=folder, env=environment, start_new_session=True
        )
        try:
            status = await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        if status:
            raise RunError(f"The command exited with status {status}: {(_tail(stderr) or _tail(stdout))[-400:]}")
        return _tail(stdout)


def _tail(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _LONGEST_REPLY))
    return without_secrets(output.read().decode(errors="replace")).strip()


def _reveals(value: str, hidden: str | Path) -> bool:
    if isinstance(hidden, str):
        return hidden in value.split()
    # A file's name gives it away wherever it stands. A folder's, such as `run`, is too common a word.
    named = hidden.is_file() and bool(hidden.suffix) and hidden.name in value
    return named or os.path.realpath(value) == os.path.realpath(hidden)


def _is_path(word: str) -> bool:
    """A bare word such as `run` is more likely a subcommand, whatever this folder holds."""
    return ("." in word or os.sep in word) and os.path.exists(word)


def _prompt(messages: Sequence[JsonObject]) -> str:
    """All that a program with no memory needs: the context, what has happened, and the new message."""
    context = [message["content"] for message in messages if message["role"] == "system"]
    earlier = []
    for message in messages[len(context) : -1]:
        calls = [
            f"{call['function']['name']} {call['function']['arguments']}" for call in message.get("tool_calls", ())
        ]
        speaker = {"user": "User", "assistant": "You called" if calls else "You", "tool": "Result"}[message["role"]]
        earlier.append(f"{speaker}: {'; '.join(calls) or message['content']}")
    history = ["The conversation so far:", "\n".join(earlier), "The user now says:"] if earlier else []
    return "\n\n".join([*context, *history, messages[-1]["content"]])
