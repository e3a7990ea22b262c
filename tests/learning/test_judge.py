import json

from toolfarm.distributed.pools import parallel
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import TableSpec
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.learn.judge import Judge

TABLES = {"notes": TableSpec("notes", ("id",))}
ROWS = {"notes": {"old": {"id": "old", "text": "first"}}}
RULES = """
def create_note(args):
    note = {"id": fresh("[0-9a-f]{10}"), "text": args.text}
    put(db.notes, note)
    return answer(note)

def list_notes(args):
    return answer(db.notes)

def get_note(args):
    return answer(db.notes[args.id])
"""


def model(text=RULES):
    layouts = [{"error": False, "format": "json"}]
    rules = parse_rules(text, "rules", TABLES)
    return Model(
        TABLES,
        {
            one.operation: Operation(one.operation, "s", one.operation, layouts=layouts, rule=one.statements)
            for one in rules
        },
    )


def sessions(count, *, reset):
    notes, traces = [], []
    for number in range(count):
        note = {"id": f"{(number + 3) ** 9 * 7919 % 16**8:08x}a1", "text": f"note {number}"}
        notes = [*([] if reset else notes), note]
        calls = [
            ("create_note", {"text": note["text"]}, note),
            ("get_note", {"id": note["id"]}, note),
            ("list_notes", {}, [ROWS["notes"]["old"], *notes]),
        ]
        traces.append(Trace(str(number), [Call(*call[:2], text_result(json.dumps(call[2])), "s") for call in calls]))
    return traces


def test_made_up_ids_may_differ_and_are_carried_into_later_calls():
    verdict = Judge(sessions(6, reset=True)).play(model(), ROWS)
    assert (verdict.call_share, verdict.episode_share, verdict.score) == (1, 1, verdict.length)


def test_continuous_sessions_play_on_even_when_only_the_last_is_judged():
    traces = sessions(6, reset=False)
    assert Judge(traces).play(model(), ROWS).episode_share < 0.2
    verdict = Judge(traces, continuous={"s"}).play(model(), ROWS, [5])
    assert list(verdict.episodes) == [5] and len(verdict.calls) == 3 and not verdict.wrong


def test_a_missing_row_is_one_difference_and_costs_more_than_storing_it():
    judge = Judge(sessions(6, reset=True))
    verdict = judge.play(model(), {})
    [difference] = verdict.wrong[0].differences
    assert (difference.path, difference.leaves) == ("content[0]", 2)
    assert (difference.expected, difference.actual) == ("2 items, by text: first, note 0", "1 items, by text: note 0")
    assert verdict.score > judge.play(model(), ROWS).score


def test_a_lost_write_is_not_corrected_by_what_the_recording_shows():
    verdict = Judge(sessions(6, reset=True)).play(model(RULES.replace("put(db.notes, note)", "pass")), ROWS)
    assert [(call.kind, call.right) for call in verdict.episodes[0]] == [
        ("answer", True),
        ("miss", False),
        ("answer", False),
    ]


def test_the_verdict_is_the_same_on_several_cores(monkeypatch):
    monkeypatch.setattr("toolfarm.synth.learn.judge.playing._BATCH", 5)
    judge = Judge(sessions(6, reset=True))
    with parallel(2):
        spread = judge.play(model(), {})
    assert spread == judge.play(model(), {})
