import json
import sys

import pytest
from model_server import Fail, Say, scripted
from source.cafe import FORMULA, SCORE, STAMP, record, score

import toolfarm
from toolfarm.errors import ModelError, RunError


@pytest.fixture
def repair(run, farm):
    def repair(tool, *replies, flags=()):
        with scripted(
            *(Say(f"Here:\n```python\n{it}\n```") if isinstance(it, str) else it for it in replies)
        ) as server:
            found = run(
                "repair", farm, "--model", "openai/small", "--base-url", server.url, "--tool", tool, "--json", *flags
            )
        return found["repairs"][0], [request["messages"][-1]["content"] for request in server.requests]

    return repair


def ask(farm):
    return toolfarm.Farm.open(farm).episode().call("get_score", {"text": "a b a"})


def test_a_model_is_shown_its_mistakes_and_its_accepted_rule_is_served_at_once_and_after_a_build(repair, farm):
    outcome, told = repair("get_score", "def f(:", SCORE % "len(args.text)", SCORE % FORMULA)
    assert (outcome["accepted"], outcome["proposals"], outcome["after"]) == (True, 3, outcome["held_out"])
    assert "not valid" in told[1] and "content[0].score: expected" in told[2]
    assert ask(farm).value == {"score": 10}
    toolfarm.build(record(), farm)
    assert ask(farm).value == {"score": 10}


def test_a_model_never_sees_a_sealed_episode_and_gains_nothing_by_listing_the_others(repair, farm, cafe):
    texts = [trace.calls[0].arguments["text"] for trace in record()]
    outcome, told = repair(
        "get_score", *[SCORE % f"{ {text: score(text) for text in texts} }[args.text]"] * 2, flags=["--attempts", 2]
    )
    assert not outcome["accepted"] and "listed answers" in outcome["reason"] and "listed answers" in told[1]
    assert "sealed" not in "".join(told)
    assert toolfarm.Farm.open(farm).fingerprint == cafe.fingerprint


def test_a_model_may_change_tables_and_rows(repair, farm):
    reply = f'table("rates", key=[])\nrows("rates", [{{"times": 1}}])\n{STAMP % f"db.rates[()].times * {FORMULA}"}'
    outcome, _ = repair("stamp_card", reply)
    episode = toolfarm.Farm.open(farm).episode()
    episode.call("stamp_card", {"card_id": "K100", "text": "a b a"})
    assert outcome["accepted"] and episode.call("get_card", {"card_id": "K100"}).value["points"] == 10


def test_a_models_text_is_never_run(repair, tmp_path):
    replies = [f"open({str(tmp_path / 'ran')!r}, 'w')", f"table('a', key=open({str(tmp_path / 'ran')!r}, 'w'))"]
    outcome, _ = repair("get_score", *replies, flags=["--attempts", 2])
    assert not outcome["accepted"] and not (tmp_path / "ran").exists()


def test_what_was_accepted_is_kept_when_the_endpoint_fails_later(repair, farm):
    with pytest.raises(ModelError):
        repair("get_score", SCORE % FORMULA, Fail(401), flags=["--tool", "stamp_card"])
    assert ask(farm).value == {"score": 10}


AGENT = """
import pathlib, re, sys
assert "AGENTS.md" in sys.stdin.read()
for path in pathlib.Path("rules").iterdir():
    path.write_text(re.sub(r"(?s)def get_score.*?(?=\\ndef |\\n@|\\Z)", lambda _: RULE, path.read_text()))
"""


def agent(tmp_path, rule):
    (tmp_path / "agent.py").write_text(f"RULE = {rule!r}{AGENT}")
    return "--command", f"{sys.executable} {tmp_path / 'agent.py'}", "--tool", "get_score", "--out", tmp_path / "work"


def test_a_command_edits_a_folder_without_the_sealed_episodes(run, farm, tmp_path):
    found = run("repair", farm, *agent(tmp_path, SCORE % FORMULA), "--json")
    assert found["accepted"] == 1 and found["sealed"]["after"]["calls"] > found["sealed"]["before"]["calls"]
    assert ask(farm).value == {"score": 10}
    lines = (tmp_path / "work/recorded/calls.jsonl").read_text().splitlines()
    assert len({json.loads(line)["episode"] for line in lines}) == 16


def test_work_that_lowers_the_sealed_score_is_not_applied(run, farm, cafe, tmp_path):
    flags = agent(tmp_path, SCORE % FORMULA)
    with (tmp_path / "agent.py").open("a") as file:
        file.write("pathlib.Path('rows/cards.jsonl').write_text('')")
    found = run("repair", farm, *flags, "--json")
    assert not found["accepted"] and "sealed episodes would rise" in found["repairs"][0]["reason"]
    assert toolfarm.Farm.open(farm).fingerprint == cafe.fingerprint


def test_a_command_that_fails_is_reported(run, farm):
    with pytest.raises(RunError, match="exited with status 3"):
        run("repair", farm, "--command", f"{sys.executable} -c 'exit(3)'")
