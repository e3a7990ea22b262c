import json
import random
import shutil

import pytest
from model_server import Say, scripted
from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app
from toolfarm.replay.trace import Call, Trace, text_result

SCORE = "def get_score(args):\n    return answer({'score': %s})"
RIGHT = SCORE % "len(unique(words(args.text))) * len(args.text)"
STAMP = """
def stamp_card(args):
    card = db.cards[args.card_id]
    put(db.cards, {**card, "points": %s})
    return answer({"ok": True})
"""


def score(text):
    return len(set(text.split())) * len(text)


def record():
    """Two tools whose arithmetic is beyond the learner: a read, and a write whose answer does not show its effect."""
    draw, traces = random.Random(0), []
    for number in range(12):
        text = " ".join(draw.choices(["ox", "hen", "goat", "horse"], k=draw.randint(2, 9)))
        card = {"id": f"K{100 + number}", "points": draw.randrange(50)}
        calls = [
            ("get_score", {"text": text}, {"score": score(text)}),
            ("get_card", {"card_id": card["id"]}, card),
            ("stamp_card", {"card_id": card["id"], "text": f"{text} ox"}, {"ok": True}),
            ("get_card", {"card_id": card["id"]}, card | {"points": score(f"{text} ox")}),
        ]
        traces.append(
            Trace(f"e{number}", [Call(*call[:2], text_result(json.dumps(call[2])), "cafe") for call in calls])
        )
    return traces


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return toolfarm.build(record(), tmp_path_factory.mktemp("cafe") / "farm")


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built.path, tmp_path / "farm")


def repair(folder, tool, *replies, flags=()):
    with scripted(*(Say(f"Here:\n```python\n{it}\n```") if isinstance(it, str) else it for it in replies)) as server:
        options = ["--model", "openai/small", "--base-url", server.url, "--tool", tool, "--json", *flags]
        done = CliRunner().invoke(make_app("repair"), ["repair", str(folder), *options], catch_exceptions=False)
    (outcome,) = json.loads(done.stdout)["repairs"]
    return outcome, [request["messages"][-1]["content"] for request in server.requests]


def test_a_model_is_shown_its_mistakes_and_its_accepted_rule_is_served_after_a_build(folder):
    assert toolfarm.Farm.open(folder).episode().call("get_score", {"text": "a b a"}).source in ("guess", "miss")
    (folder / "overrides.txt").write_text("# Mine.")
    outcome, told = repair(folder, "get_score", "def f(:", SCORE % "len(args.text)", RIGHT)
    assert (outcome["accepted"], outcome["proposals"], outcome["after"]) == (True, 3, outcome["held_out"])
    assert "not a valid rule" in told[1] and "differs at content[0].score: expected" in told[2]
    assert (folder / "overrides.txt").read_text().startswith("# Mine.\n\n\n# Proposed by openai/small")
    answer = toolfarm.build(record(), folder).episode().call("get_score", {"text": "a b a"})
    assert (answer.value, answer.source) == ({"score": 10}, "state")
    assert repair(folder, "get_score", RIGHT) == (outcome | ANYWAY, [])


ANYWAY = {"accepted": False, "reason": "it has an override already", "after": None, "rule": None} | dict.fromkeys(
    ("proposals", "held_out", "before"), 0
)


def test_a_rule_that_lists_all_that_the_model_was_shown_fails_on_the_held_out_calls(folder):
    def memorise(request):
        said = "".join(message["content"] for message in request["messages"])
        texts = [trace.calls[0].arguments["text"] for trace in record()]
        return Say(SCORE % f"{ {text: score(text) for text in texts if json.dumps(text) in said} }[args.text]")

    outcome, told = repair(folder, "get_score", memorise)
    assert (outcome["accepted"], outcome["reason"], len(told)) == (False, "wrong on 4 of 4 held-out calls", 1)
    assert not (folder / "overrides.txt").exists()


def test_a_write_is_judged_by_what_later_reads_show(folder):
    right = STAMP % "len(unique(words(args.text))) * len(args.text)"
    outcome, told = repair(folder, "stamp_card", STAMP % "card.points + 1", right, flags=["--dry-run"])
    assert "Afterwards, get_card" in told[1]
    assert outcome["accepted"] and not (folder / "overrides.txt").exists()


def test_a_models_text_is_never_run_and_cannot_lean_on_stored_answers(folder, built, tmp_path):
    (environment,) = (it for it in built.environments.values() if "get_score" in it.model.operations)
    (stored,) = environment.model.operations["get_score"].reads
    replies = [
        f"open({str(tmp_path / 'ran')!r}, 'w')",
        SCORE % f"db.{stored}[args.text].score",
        "def get_score(args):\n    return answer(1, layout=7)",
    ]
    outcome, told = repair(folder, "get_score", *replies)
    assert not outcome["accepted"] and not (tmp_path / "ran").exists()
    assert "only remembers" in told[2] and "numbered from 0" in told[3]
