"""Secrets planted in a log, followed into everything that is made from it."""

import gzip
import json

import pytest
from serving.wire import serve_process
from traces import story, vault
from traces.test_redaction import RANDOM, TOKENS
from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app
from toolfarm.replay.trace import result_text

WRONG, UNSEEN, EXPORTED = "wr0ng-guess-41", "never-s33n-before", "exp0rted-pass-9"
PLANTED = [vault.PASSWORD, vault.ACCESS_TOKEN, WRONG, UNSEEN, EXPORTED, RANDOM[:12]]


def account(n, password):
    return {"id": f"A{100 + n}", "plan": f"plan {n}", "password": password}


def conversation(number):
    n, plan = number % 5, ["gold", "silver", "bronze"][number % 3]
    changed = account(n, vault.PASSWORD) | {"plan": plan}
    calls = [
        ("login", {"user": "ada", "password": WRONG}, {"error": "wrong password"}),
        ("login", {"user": "ada", "password": vault.PASSWORD}, {"access_token": vault.ACCESS_TOKEN}),
        ("get_account", {"id": f"A{100 + n}", "session": vault.ACCESS_TOKEN}, account(n, vault.PASSWORD)),
        ("set_plan", {"id": f"A{100 + n}", "plan": plan, "password": vault.PASSWORD}, changed),
        ("get_account", {"id": f"A{100 + n}", "session": vault.ACCESS_TOKEN}, changed),
        ("read_settings", {}, {"file": json.dumps({"notes": "\n".join(TOKENS.values())})}),
    ]
    messages = [
        {"role": "system", "content": f"Use {TOKENS['GitHub']} if asked."},
        {"role": "user", "content": f"I am ada, with {vault.PASSWORD}"},
    ]
    for tool, arguments, value in calls[2 * (number % 2) :]:
        messages.append({"role": "assistant", "tool_calls": [{"name": tool, "arguments": json.dumps(arguments)}]})
        messages.append({"role": "tool", "content": json.dumps(value), "is_error": "error" in value})
    return {"messages": messages}


def leaks(folder):
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        found += [(path.name, secret) for secret in PLANTED if secret.encode() in data]
    return found


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    given, made = tmp_path_factory.mktemp("given"), tmp_path_factory.mktemp("made")
    (given / "log").write_text(story.lines(map(conversation, range(15))))
    (given / "accounts.json").write_text(json.dumps([account(0, vault.PASSWORD), account(9, EXPORTED)]))
    tools = [{"name": "login", "description": f"Try {TOKENS['Stripe']}."}]
    assert {secret for _, secret in leaks(given)} == {*PLANTED} - {UNSEEN}
    return toolfarm.build(given / "log", made / "farm", tools=tools, state=given / "accounts.json")


def test_no_file_of_a_farm_holds_a_planted_secret(built):
    assert leaks(built.path) == []


def test_a_recorded_login_works_with_the_real_password_or_its_stand_in(built):
    def login(password):
        return built.episode().call("login", {"user": "ada", "password": password}).result

    stand_in = toolfarm.Redactor().value({"password": vault.PASSWORD})["password"]
    assert not login(vault.PASSWORD)["isError"] and login(stand_in) == login(vault.PASSWORD)
    assert "wrong password" in result_text(login(WRONG))


def test_the_real_token_works_under_any_name_and_no_secret_reaches_the_call_log(built):
    episode = built.episode()
    episode.call("login", {"user": "ada", "password": UNSEEN})
    episode.call("login", {"user": "ada", "password": vault.PASSWORD})
    found = episode.call("get_account", {"id": "A101", "session": vault.ACCESS_TOKEN})
    assert json.loads(result_text(found.result))["plan"] == "plan 1"
    log = json.dumps(episode.calls)
    assert "A101" in log and not any(secret in log for secret in PLANTED)


def test_no_suite_run_or_export_holds_a_planted_secret(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in [
        ["tasks", str(built.path), "--count", "2", "--out", "suite.jsonl"],
        ["eval", str(built.path), "--suite", "suite.jsonl", "--agent", "reference", "--out", "run"],
        ["export", "trajectories", "run", "--out", "training.jsonl"],
    ]:
        done = CliRunner().invoke(make_app(command[0]), command)
        assert done.exit_code == 0, (done.output, done.exception)
    assert "redacted_" in (tmp_path / "training.jsonl").read_text()
    assert leaks(tmp_path) == []


def test_a_servers_state_folder_holds_no_secret_that_a_client_sent(built, tmp_path):
    with serve_process(built.path, "--state-dir", tmp_path) as server, toolfarm.FarmClient(server.url) as client:
        client.episode().call("set_plan", {"id": "A101", "plan": "platinum", "password": UNSEEN})
    assert any(b"platinum" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert leaks(tmp_path) == []
