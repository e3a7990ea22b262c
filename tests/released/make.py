"""Stores what a release writes, for test_stored.py. Run it once for each release, with that release on the path:

    git worktree add ../release COMMIT
    PYTHONPATH=../release/src python tests/released/make.py tests/released/NAME.tar.gz

It uses only what the manual documents, and the service of tests/shop.py.
"""

import inspect
import json
import os
import pkgutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ |= {"TOOLFARM_REDACTION_KEY": "the tests' key", "TOOLFARM_JOBS": "1"}

import shop
import typer
from released.options import options_of

import toolfarm
from toolfarm.cli import make_app
from toolfarm.replay.trace import text_result

TOOLFARM = [sys.executable, "-m", "toolfarm"]
PASSWORD = "correct-horse-battery-9"
OVERRIDES = """\
# A rule for a tool that was never called, and one in place of a learned rule.
def ship_order(args):
    order = db.orders[args.order_id]
    if not exists(order):
        return refuse("Error: order not found")
    put(db.orders, {**order, "status": "shipped"})
    return answer({"shipped": order.id})

def shout(args):
    return answer(upper(args.text))
"""
DOCUMENTED = {
    "toolfarm": "build parallel read_suite read_traces Call Trace Redactor FarmClient ToolfarmError",
    "toolfarm:Farm": "open episode graph report traces",
    "toolfarm:Episode": "call diff fork reset",
    "toolfarm:FarmClient": "environments tasks episode attach close",
    "toolfarm.client:RemoteEpisode": "tools call turn reset fork diff calls grade close",
    "toolfarm.server": "running",
    "toolfarm.synth.tasks.synthesis": "synthesize",
    "toolfarm.evaluation.advantages": "group_advantages turn_advantages",
    "toolfarm.evaluation.agent:Agent": "respond",
    "toolfarm.evaluation.runner": "evaluate",
    "toolfarm.evaluation.stepping": "TaskEnv",
    "toolfarm.evaluation.stepping:TaskEnv": "reset step fork",
    "toolfarm.evaluation.harnesses.trl": "dataset_rows environment_factory",
}


def run(*arguments):
    subprocess.run([*TOOLFARM, *arguments], check=True)


def write_lines(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def store_traces():
    """Every optional field of the trace format is in one of these episodes."""
    tools = {**shop.TOOLS, "shop": [*shop.TOOLS["shop"], shop.tool("ship_order", "Ship an order.", order_id="string")]}
    episodes = [
        {"id": trace.id, "calls": [{key: getattr(call, key) for key in call.__slots__} for call in trace.calls]}
        for trace in shop.record(25)
    ]
    login = {"service": "door", "tool": "log_in", "arguments": {"password": PASSWORD}, "result": text_result("Welcome")}
    shout = {"service": "text", "tool": "shout", "arguments": {"text": "hi"}, "result": text_result("HI")}
    cut = {**shout, "arguments": {"text": "long"}, "result": text_result("LO[output truncated]")}
    calls = [{**login, "by_user": True}, {**shout, "batch": 0}, {**cut, "batch": 0}]
    extras = {"tools": tools, "instructions": shop.INSTRUCTIONS, "user_messages": ["Greet Malmö."]}
    write_lines("log.jsonl", [{"id": "extras", **extras, "calls": calls}, *episodes])
    run("import", "log.jsonl", "--out", "traces.jsonl")
    os.remove("log.jsonl")


def store_farm():
    Path("farm").mkdir()
    Path("farm/overrides.txt").write_text(OVERRIDES)
    farm = toolfarm.build("traces.jsonl", "farm")
    unseen = [[(call.tool, call.arguments) for call in trace.calls] for trace in shop.record(6, seed=1)]
    overridden = [("ship_order", {"order_id": "O500"}), ("get_order", {"order_id": "O500"}), ("shout", {"text": "é"})]
    played = []
    for calls in [[*overridden, ("log_in", {"password": PASSWORD})], *unseen]:
        episode = farm.episode()
        for tool, arguments in calls:
            episode.call(tool, arguments)
        answers = [{**entry, "arguments": arguments} for entry, (_, arguments) in zip(episode.calls, calls)]
        played.append({"calls": answers, "diff": episode.diff()})
    write_lines("played.jsonl", played)


def store_episodes():
    task = json.loads(Path("suite.jsonl").read_text().splitlines()[0])
    command = [*TOOLFARM, "serve", "farm", "--suite", "suite.jsonl", "--state-dir", "state", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            with toolfarm.FarmClient(
                json.loads(b"".join(iter(server.stdout.readline, b"}\n")) + b"}")["url"]
            ) as client:
                solved, free = client.episode(task=task["id"]), client.episode(seed=3)
                for step in task["reference"]:
                    solved.call(step["tool"], step["arguments"])
                free.call("create_ticket", {"order_id": "O501", "subject": "Wrong colour"})
                kept = [
                    {"id": each.id, "path": urlsplit(each.mcp_url).path, "diff": each.diff(), "calls": each.calls()}
                    for each in (solved, free)
                ]
        finally:
            server.terminate()
    write_lines("episodes.jsonl", [{**kept[0], "answer": task["answer"]}, kept[1]])


def store_interface():
    """The parameters of each documented callable, and the options of each command."""
    signatures = {
        f"{owner}{'.' if ':' in owner else ':'}{name}": [
            {"name": each.name, "kind": each.kind.name, "required": each.default is each.empty}
            for each in inspect.signature(getattr(pkgutil.resolve_name(owner), name)).parameters.values()
        ]
        for owner, names in DOCUMENTED.items()
        for name in names.split()
    }
    commands = dict(options_of(typer.main.get_command(make_app())))
    Path("interface.json").write_text(json.dumps({"signatures": signatures, "commands": commands}))


def main():
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive, "w:gz") as files:
        os.chdir(folder)
        store_traces()
        store_farm()
        run("tasks", "farm", "--count", "4", "--seed", "1", "--out", "suite.jsonl")
        run("eval", "farm", "--suite", "suite.jsonl", "--agent", "reference", "--out", "run")
        store_episodes()
        store_interface()
        for name in sorted(os.listdir()):
            files.add(name)


if __name__ == "__main__":
    main()
