"""A suite as Harbor task folders. The farm runs in a second container, so the agent can reach only its tools."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.folder import ENVIRONMENTS, MANIFEST
from toolfarm.environments.tasks.suite import write_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import SuiteError
from toolfarm.evaluation.run.records import file_name

_PORT = 8470
_URL = f"http://farm:{_PORT}"
_ANSWER = "/app/answer.txt"

_AGENT_IMAGE = "FROM python:3.12-slim\nWORKDIR /app\n"
_FARM_IMAGE = f"""FROM {{image}}
COPY farm /task/farm
COPY task.jsonl /task/task.jsonl
ENTRYPOINT ["python", "-m", "toolfarm.evaluation.exports.sidecar"]
CMD ["/task/farm", "/task/task.jsonl", "0.0.0.0", "{_PORT}"]
"""
_COMPOSE = f"""services:
  main:
    depends_on:
      farm:
        condition: service_healthy
  farm:
    build:
      context: ./farm
    expose:
      - "{_PORT}"
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:{_PORT}/healthz')"]
      interval: 2s
      timeout: 5s
      retries: 30
"""
_SCRIPT = f"""#!/bin/bash
exec python3 -I - <<'PYTHON'
import json, os, pathlib, urllib.request

answer = pathlib.Path(os.environ.get("ANSWER_FILE", "{_ANSWER}"))


def post(path, body):
    headers = {{"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}}
    request = urllib.request.Request(os.environ.get("FARM_URL", "{_URL}") + path, json.dumps(body).encode(), headers)
    return urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(request).read()


"""
_VERIFY = """said = answer.read_text(errors="replace") if answer.is_file() else None
rewards = post("/finish", {"turn": TURN, "answer": said})
pathlib.Path(os.environ.get("REWARD_FILE", "/logs/verifier/reward.json")).write_bytes(rewards)
"""
_SOLVE = """for number, params in enumerate(json.loads(CALLS)):
    post("/mcp", {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})
answer.write_text(REPLY, encoding="utf-8")
"""


def export_harbor(farm: Farm, tasks: Sequence[Task], out: Path, *, image: str = "toolfarm") -> list[Path]:
    """Write a folder for each task into `out`, which must be new or empty. `image` has toolfarm installed."""
    if not re.fullmatch(r"\w[\w.:/@-]*", image):
        raise SuiteError(f"{image!r} is not the name of an image.", "Write --image like toolfarm:latest.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SuiteError(f"{out} already exists.", "Give an --out folder that is new or empty.")
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.absolute().parent) as scratch:
        for task in tasks:
            _write_task(farm, task, Path(scratch, file_name(task.id)), image)
        out.mkdir(exist_ok=True)
        return [Path(shutil.move(Path(scratch, file_name(task.id)), out)) for task in tasks]


def _write_task(farm: Farm, task: Task, folder: Path, image: str) -> None:
    files = {
        "task.toml": _config(task),
        "environment/Dockerfile": _AGENT_IMAGE,
        "environment/docker-compose.yaml": _COMPOSE,
        "environment/farm/Dockerfile": _FARM_IMAGE.format(image=image),
    }
    for turn in range(len(task.instructions)):
        place = f"steps/turn-{turn + 1}/" if task.turns else ""
        calls = [{"name": step.tool, "arguments": step.arguments} for step in task.reference if step.turn == turn]
        reply = (task.answer or "") if turn == len(task.turns) else ""
        files[f"{place}instruction.md"] = _instruction(task, turn)
        files[f"{place}tests/test.sh"] = _script(_VERIFY, TURN=turn)
        files[f"{place}solution/solve.sh"] = _script(_SOLVE, CALLS=json.dumps(calls), REPLY=reply)
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
        if name.endswith(".sh"):
            path.chmod(0o755)
    # The recordings and the other environments stay behind, since serving this task needs neither.
    sidecar = folder / "environment/farm"
    for name in task.served_environments:
        shutil.copytree(farm.environments[name].path, sidecar / "farm" / ENVIRONMENTS / name)
    shutil.copy(farm.path / MANIFEST, sidecar / "farm")
    write_suite(sidecar / "task.jsonl", [task], farm)


def _script(body: str, **constants: str | int) -> str:
    """Each constant is a Python literal on one line, so no text can end the here-document."""
    return _SCRIPT + "".join(f"{name} = {value!a}\n" for name, value in constants.items()) + body + "PYTHON\n"


def _instruction(task: Task, turn: int) -> str:
    """Harbor starts the agent afresh at each step, and it has no one to ask, so each step says all that is known."""
    earlier = [f"Earlier request, already handled: {text}" for text in task.instructions[:turn]]
    asked = any(assertion.kind == "answer" for assertion in task.assertions) and turn == len(task.turns)
    closing = "Use the tools of the MCP server `toolfarm`." + f" Write your answer to {_ANSWER}." * asked
    return "\n\n".join(filter(None, [task.context, *earlier, task.instructions[turn], task.withheld, closing])) + "\n"


def _config(task: Task) -> str:
    metadata = {"task": task.id, "environments": task.environments, "tags": task.patterns}
    lines = [
        'schema_version = "1.4"',
        *['multi_step_reward_strategy = "final"'] * bool(task.turns),
        "\n[metadata]",
        # JSON's strings and lists are TOML's too, but for the delete character.
        *(f"{k} = {json.dumps(v, ensure_ascii=False)}".replace("\x7f", "\\u007f") for k, v in metadata.items()),
        "\n[agent]\ntimeout_sec = 900.0",
        "\n[verifier]\ntimeout_sec = 60.0",
        f'\n[[environment.mcp_servers]]\nname = "toolfarm"\ntransport = "streamable-http"\nurl = "{_URL}/mcp"',
        *(f'\n[[steps]]\nname = "turn-{turn + 1}"' for turn in range(len(task.instructions)) if task.turns),
    ]
    return "\n".join(lines) + "\n"
