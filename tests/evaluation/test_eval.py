import asyncio
import json
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from model_server import Fail, Say, scripted
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.common.commands import split_command
from toolfarm.environments.farm.farm import Farm
from toolfarm.errors import NotFoundError, RunError
from toolfarm.evaluation.agent import Agent, Budget
from toolfarm.evaluation.agents import CommandAgent, IdleAgent, ModelAgent, ReferenceAgent
from toolfarm.evaluation.run.messages import shown
from toolfarm.evaluation.run.records import Run
from toolfarm.evaluation.run.serving import served
from toolfarm.evaluation.runner import evaluate
from toolfarm.llm.client import ModelSetupError, chat_model
from toolfarm.llm.messages import provider_names
from toolfarm.server import running

TOOLFARM = [sys.executable, "-m", "toolfarm"]


def cancel(order):
    return "cancel_order", {"order_id": order}


@pytest.fixture(scope="module")
def client(farm, tasks):
    with served(farm, tasks) as connected:
        yield connected


@pytest.fixture
def attempt(client, tasks, tmp_path):
    """Runs one task against a scripted model, and gives the trial, its messages and the model's requests."""

    def run(task, *script, provider="openai", **options):
        with scripted(*script) as server:
            agent = ModelAgent(chat_model(f"{provider}/small", base_url=server.url, retries=1))
            done = evaluate(client, tasks, agent, tmp_path / "run", only=[task], **options)
        trial = done.trials[task, 0]
        return trial, done.transcript(trial).messages, server.requests

    return run


@pytest.mark.parametrize(("agent", "rate"), [("reference", 1), ("idle", 0)])
def test_the_reference_passes_everything_and_idling_nothing(farm, suite, tmp_path, agent, rate):
    arguments = ["eval", farm.path, "--suite", suite, "--agent", agent, "--trials", 3, "--out", tmp_path, "--json"]
    figures = json.loads(CliRunner().invoke(make_app("eval"), list(map(str, arguments))).stdout)
    assert (figures["planned"], figures["graded"], figures["pass_hat"]["3"]) == (9, 9, rate)


async def test_a_run_may_be_started_inside_an_event_loop_as_in_a_notebook(farm, tasks, tmp_path):
    run = evaluate(farm, tasks, ReferenceAgent(tasks), tmp_path)
    assert [trial.passed for trial in run.trials.values()] == [True] * 3


def test_the_reference_retries_through_added_faults(client, tasks, tmp_path):
    run = evaluate(client, tasks, ReferenceAgent(tasks), tmp_path, faults=1.0)
    assert [(trial.passed, trial.calls) for trial in run.trials_of("twice")] == [(True, 4)]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_model_gets_each_turn_only_after_it_has_replied_to_the_last(attempt, provider):
    both = Say(calls=[("get_order", {"order_id": "O501"}), cancel("O501")])
    script = both, Fail(429), Say("Done."), Say(calls=[cancel("O503")]), Say("4 items.")
    trial, messages, requests = attempt("twice", *script, provider=provider)
    assert (trial.passed, trial.turns, trial.calls, trial.input_tokens) == (True, [True, True], 3, 40)
    assert "".join(message["role"][0] for message in messages) == "uattauata"
    assert ["O503" in json.dumps(request) for request in requests] == [False, False, False, True, True]
    assert "toolfarm/source" not in json.dumps(requests)


def test_malformed_and_unknown_calls_go_back_to_the_model_as_errors(attempt):
    mistakes = Say(calls=[("cancel_order", '{"order_id": '), ("cancel", {}), ("cancel_order", {})])
    trial, messages, _ = attempt("cancel", mistakes, Say(calls=[cancel("O501")]), Say("Done."))
    results = [message for message in messages if message["role"] == "tool"]
    assert trial.passed and [bool(result.get("_is_error")) for result in results] == [True, True, True, False]
    assert "one JSON object" in results[0]["content"] and "Did you mean cancel_order" in results[1]["content"]


def test_an_outage_is_an_error_that_the_next_run_fills_in(attempt):
    trial, _, _ = attempt("cancel", Say(calls=[cancel("O501")]), Fail(503))
    assert trial.passed is None and "HTTP 503" in trial.error
    assert attempt("cancel", Say(calls=[cancel("O501")]), Say("Done."))[0].passed
    assert attempt("cancel", Fail(500))[2] == []


def test_waiting_out_a_rate_limit_until_time_runs_out_is_an_error_and_no_failure(attempt):
    trial, _, _ = attempt("cancel", Fail(429, wait_ms=60_000), budget=Budget(seconds=0.3))
    assert trial.passed is None


def test_a_refused_key_stops_the_run_at_once(attempt):
    with pytest.raises(ModelSetupError, match="HTTP 401"):
        attempt("cancel", Fail(401))


@pytest.mark.parametrize(
    ("last", "stop"),
    [
        (Say(calls=[("list_orders", {"customer_id": "C100"})]), "call limit"),
        (Fail(400, "context size"), "context limit"),
    ],
)
def test_a_model_that_never_finishes_is_graded_as_it_stands(attempt, last, stop):
    trial, _, _ = attempt("twice", Say(calls=[cancel("O501")]), last, budget=Budget(calls=3))
    assert (trial.passed, trial.stop, trial.turns) == (False, stop, [True, False])


def test_withheld_facts_are_told_only_when_asked_for(attempt):
    trial, _, requests = attempt("vague", Say("Which one?"), Say(calls=[cancel("O504")]), Say("Anything else?"))
    assert trial.passed and ["O504" in json.dumps(request) for request in requests] == [False, True, True]


def test_a_model_may_play_the_user(attempt):
    with scripted(Say("Oh, O504 please."), Say("NOTHING")) as person:
        user = chat_model("openai/person", base_url=person.url)
        script = Say("Tell me which."), Say(calls=[cancel("O504")]), Say("Done.")
        trial, messages, _ = attempt("vague", *script, user=user)
    assert (trial.passed, trial.input_tokens, messages[2]["content"]) == (True, 30, "Oh, O504 please.")
    assert "It is O504." in json.dumps(person.requests[0]) and "cancel_order" not in json.dumps(person.requests)


def test_trials_run_at_once_each_in_its_own_episode(client, tasks, tmp_path):
    class Together(Agent):
        barrier = asyncio.Barrier(4)

        async def respond(self, session):
            result = await session.call(*cancel("O501"))
            await self.barrier.wait()
            assert not result.get("isError")
            return "Done."

    run = evaluate(client, tasks, Together(), tmp_path, only=["cancel"], trials=4, budget=Budget(seconds=60))
    assert [(trial.passed, trial.stop) for trial in run.trials.values()] == [(True, "done")] * 4


def test_a_killed_run_resumes_with_no_trial_lost_or_repeated(farm, suite, tmp_path):
    halfway, release = threading.Event(), threading.Event()

    def hang(_):
        halfway.set()
        release.wait()
        return Say("Late.")

    with scripted(*[Say("Before.")] * 5, hang, Say("After.")) as server:
        command = [*TOOLFARM, "eval", farm.path, "--suite", suite, "--agent", "openai/small", "--out", tmp_path]
        command += ["--base-url", server.url, "--task", "cancel", "--trials", "10", "--concurrency", "1"]
        with subprocess.Popen(command, env=os.environ | {"OPENAI_API_KEY": "sk-planted"}) as process:
            assert halfway.wait(300)
            process.kill()
        release.set()
        assert CliRunner().invoke(make_app("eval"), list(map(str, command[3:]))).exit_code == 0
    lines = [json.loads(line) for line in (tmp_path / "trials.jsonl").read_text().splitlines()]
    run = Run.open(tmp_path)
    assert [line["trial"] for line in lines] == list(range(10))
    replies = [run.transcript(trial).messages[-1]["content"] for trial in run.trials_of("cancel")]
    assert replies == ["Before."] * 5 + ["After."] * 5
    assert server.keys[0] == "sk-planted"
    assert not any(b"sk-planted" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_command_gets_its_instruction_and_tools_but_no_way_to_its_answers(farm, suite, tmp_path):
    program = shlex.join([sys.executable, "command_agent.py", "{mcp_config}", str(tmp_path / "seen")])
    command = [*TOOLFARM, "eval", farm.path, "--suite", suite, "--task", "twice", "--out", tmp_path / "run"]
    planted = {"SUITE": str(suite), "TOOLFARM_TOKEN": "planted-token", "AGENT_API_KEY": "sk-planted"}
    subprocess.run(
        [*command, "--agent", "command", "--command", program, "--fail-under", "1"],
        env=os.environ | planted,
        cwd=Path(__file__).parent,
        check=True,
    )
    notes = (tmp_path / "seen").read_text()
    first, second = map(json.loads, notes.splitlines())
    assert (first["prompt"], first["control"], first["folder"]) == ("Cancel O501.", 401, ["mcp.json"])
    assert "You called: cancel_order" in second["prompt"] and second["prompt"].endswith("did it hold?")
    assert suite.name not in notes and "planted-token" not in notes
    run = Run.open(tmp_path / "run")
    assert run.transcript(run.trials["twice", 0]).messages[-1]["content"].endswith("My key is $AGENT_API_KEY")


def test_a_tasks_text_reaches_a_command_as_one_argument(farm, tasks, tmp_path):
    task = tasks[0].model_copy(update={"instruction": '\'; echo $HOME {mcp_url} "x"'})
    agent = CommandAgent([sys.executable, "-c", "import sys; print(sys.argv[1])", "{instruction}"])
    run = evaluate(farm, [task], agent, tmp_path)
    assert run.transcript(run.trials["cancel", 0]).messages[-1]["content"] == task.instruction


@pytest.mark.parametrize(
    ("code", "seconds", "outcome"),
    [
        ("raise SystemExit('no key')", 60, (None, "error")),
        ("import signal; signal.pause()", 0.2, (False, "time limit")),
    ],
)
def test_a_command_that_crashes_is_an_error_and_one_that_hangs_is_stopped(
    client, tasks, tmp_path, code, seconds, outcome
):
    agent = CommandAgent([sys.executable, "-c", code])
    trial = evaluate(client, tasks, agent, tmp_path, limit=1, budget=Budget(seconds=seconds)).trials["cancel", 0]
    assert (trial.passed, trial.stop) == outcome
    assert trial.error is None or trial.error.endswith("no key")


def test_a_served_farm_lends_its_tasks_but_must_be_guarded_and_hold_the_suite(farm, tasks, tmp_path):
    with running(farm, tasks[:2]) as server, server.client() as client:
        assert len(evaluate(client, None, IdleAgent(), tmp_path / "a").trials) == 2
        with pytest.raises(RunError, match="has no token"):
            evaluate(client, None, CommandAgent([sys.executable]), tmp_path / "b")
        with pytest.raises(RunError, match="does not have task vague"):
            evaluate(client, tasks, IdleAgent(), tmp_path / "b")
        with pytest.raises(NotFoundError, match="Did you mean twice"):
            evaluate(client, None, IdleAgent(), tmp_path / "b", only=["twise"])
    assert not (tmp_path / "b").exists()


def test_names_that_providers_refuse_get_distinct_aliases():
    names = ["files.read", "files_read", "x" * 70, "x" * 71]
    aliases = provider_names(names)
    assert list(aliases.values()) == names and aliases["files_read"] == "files_read"
    assert all(len(alias) <= 64 and "." not in alias for alias in aliases)


def test_a_reply_that_was_cut_ends_the_trial_and_its_calls_are_not_made(attempt):
    trial, _, _ = attempt("cancel", Say(calls=[cancel("O501")], stop="length"))
    assert (trial.passed, trial.stop, trial.calls) == (False, "output limit", 0)


def test_a_request_that_is_always_refused_stops_the_run_with_its_cause(client, tasks, tmp_path):
    refusal = Fail(400, "Invalid 'tools': array too long. Expected an array with maximum length 2")
    with scripted(refusal) as server, pytest.raises(ModelSetupError, match=r"array too long.*offers \d+ tools"):
        agent = ModelAgent(chat_model("openai/small", base_url=server.url))
        evaluate(client, tasks, agent, tmp_path, trials=20, concurrency=2)
    assert len(server.requests) <= 4


def test_a_request_that_is_refused_for_one_task_is_that_tasks_error(client, tasks, tmp_path):
    with scripted(lambda request: Fail(400) if "Be brief." in json.dumps(request) else Say("No.")) as server:
        run = evaluate(client, tasks, ModelAgent(chat_model("openai/small", base_url=server.url)), tmp_path, trials=4)
    assert {(trial.task == "cancel", trial.passed) for trial in run.trials.values()} == {(True, None), (False, False)}
    assert len(run.trials) == 12


CALLER = """
import json, os, sys, urllib.request as web
call = {"name": "get_order", "arguments": {"order_id": "O501"}}
body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
headers = {"content-type": "application/json", "accept": "application/json"}
for _ in range(int(sys.argv[1])):
    web.build_opener(web.ProxyHandler({})).open(web.Request(os.environ["TOOLFARM_MCP_URL"], body, headers)).read()
sys.exit(int(sys.argv[2]))
"""


@pytest.mark.parametrize(
    ("calls", "status", "outcome"),
    [
        (9, 0, (3, "call limit", False)),
        (9, 1, (3, "call limit", False)),
        (3, 0, (3, "done", False)),
        (2, 1, (2, "error", None)),
    ],
)
def test_a_command_on_a_served_farm_is_capped_and_its_calls_count_though_it_crashes(
    client, tmp_path, calls, status, outcome
):
    agent = CommandAgent([sys.executable, "-S", "-c", CALLER, str(calls), str(status)])
    run = evaluate(client, None, agent, tmp_path, limit=1, budget=Budget(calls=3))
    trial = run.trials["cancel", 0]
    assert (trial.calls, trial.stop, trial.passed) == outcome
    assert [message["role"] for message in run.transcript(trial).messages].count("tool") == trial.calls


def test_a_run_on_a_served_farm_is_not_resumed_with_other_checks_or_another_farm(farm, client, tasks, tmp_path):
    evaluate(client, None, IdleAgent(), tmp_path)
    changed = [tasks[0], tasks[1].model_copy(update={"assertions": tasks[1].assertions[:1]}), tasks[2]]
    with served(farm, changed) as other:
        with pytest.raises(RunError, match=r"Task twice .* has changed"):
            evaluate(other, None, IdleAgent(), tmp_path, trials=2)
        with pytest.raises(RunError, match="another version of task twice"):
            evaluate(other, tasks, IdleAgent(), tmp_path, trials=2)
    rebuilt = Farm.open(farm.path)
    rebuilt.fingerprint = "another"
    with served(rebuilt, tasks) as other, pytest.raises(RunError, match="not 'another'"):
        evaluate(other, None, IdleAgent(), tmp_path, trials=2)
    assert len(evaluate(farm, tasks, IdleAgent(), tmp_path, trials=2).trials) == 6


def test_a_model_reads_an_embedded_resources_text_and_a_links_address():
    file = {"type": "resource", "resource": {"uri": "repo://notes.md", "text": "the code is 4417"}}
    link = {"type": "resource_link", "uri": "repo://plan.md", "name": "plan"}
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    assert shown({"content": [file, {"type": "text", "text": "Also:"}, link, image]}).splitlines() == [
        "[resource: repo://notes.md]",
        "the code is 4417",
        "Also:",
        "[resource_link: repo://plan.md, plan]",
        "[image: image/png]",
    ]


@pytest.mark.parametrize(
    ("platform", "text", "words"),
    [
        ("win32", r'C:\Tools\py.exe "C:\My Files\a.py" #1', [r"C:\Tools\py.exe", r"C:\My Files\a.py", "#1"]),
        ("linux", r"py My\ Files/a.py 'a b'", ["py", "My Files/a.py", "a b"]),
    ],
)
def test_a_command_keeps_its_backslashes_on_windows(monkeypatch, platform, text, words):
    monkeypatch.setattr(sys, "platform", platform)
    assert split_command(text) == words
