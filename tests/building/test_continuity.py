import json
import random

import pytest
import shop

from toolfarm.errors import FarmError
from toolfarm.replay.definitions import resolve_tools
from toolfarm.replay.reading import read_traces
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.prepare.continuity import Worlds, find_worlds
from toolfarm.synth.prepare.training import arrange


def judged(traces, continuity="auto"):
    return find_worlds(traces, resolve_tools(traces), continuity)


def episodes(*calls):
    """Each argument is an episode: a list of (tool, arguments, value)."""
    return [
        Trace(f"e{n}", [Call(tool, given, text_result(json.dumps(value)), "s") for tool, given, value in episode])
        for n, episode in enumerate(calls)
    ]


def plans(*names):
    return episodes(*([("get_plan", {"user": "u1"}, {"plan": name})] for name in names))


@pytest.mark.parametrize("count", [5, 40])
@pytest.mark.parametrize("seed", range(3))
def test_reset_and_continuing_episodes_are_told_apart(count, seed):
    reset, continuing = judged(shop.record(count, seed)), judged(shop.record(count, seed, reset=False))
    assert (set(reset.assumed.values()), reset.conflicts) == ({"reset"}, [])
    assert (continuing.assumed["shop"], continuing.conflicts) == ("continuous", [])


def test_each_service_is_judged_by_its_own_evidence():
    draw, tickets, traces = random.Random(0), shop.Shop(), []
    for number in range(40):
        world = shop.Shop()
        world.tickets, world.next_ticket = tickets.tickets, tickets.next_ticket
        traces.append(shop.record_episode(f"e{number}", tickets := world, draw))
    worlds = judged(traces)
    assert (worlds.assumed["shop"], worlds.assumed["desk"]) == ("reset", "continuous")
    training = arrange(traces, worlds)
    assert {call.service for call in training.traces[-1].calls} == {"desk"}
    restored = training.restore([[call.result for call in trace.calls] for trace in training.traces], traces)
    assert restored == [[call.result for call in trace.calls] for trace in traces]


def test_a_creation_that_a_later_episode_reads_is_enough():
    traces = episodes([("add_note", {"text": "buy oats"}, "ok")], [("list_notes", {}, ["buy oats"])])
    assert judged(traces).assumed == {"s": "continuous"}


def test_varied_worlds_keep_the_commonest_answer_and_report_the_others():
    traces = plans("gold", "free", "trial", "free", "gold", "free")
    worlds = judged(traces)
    assert worlds.assumed == {"s": "varied"}
    [conflict] = worlds.conflicts
    assert [answer["episodes"] for answer in conflict.to_json(traces)["answers"]] == [
        ["e1", "e3", "e5"],
        ["e0", "e4"],
        ["e2"],
    ]
    assert [trace.calls[0].damaged for trace in arrange(traces, worlds).traces] == [
        True,
        False,
        True,
        False,
        True,
        False,
    ]
    assert "disagree on 1 read" in worlds.notes[-1]


def test_a_drifting_world_keeps_the_latest_answer():
    worlds = judged(plans("free", "free", "free", "trial", "trial", "trial", "gold"))
    assert worlds.assumed == {"s": "drifting"}
    assert worlds.conflicts[0].kept.episode == 6


def test_clocks_and_request_ids_are_no_conflict():
    traces = episodes(
        *(
            [("get_time", {}, f"2031-01-0{n + 1}T10:00:0{n}Z"), ("get_plan", {}, {"plan": "free", "request": f"r{n}x"})]
            for n in range(6)
        )
    )
    assert (judged(traces).assumed, judged(traces).conflicts) == ({"s": "reset"}, [])


def test_the_flag_overrules_the_evidence_and_the_notes_say_what_it_was():
    worlds = judged(shop.record(20, reset=False), "reset")
    assert set(worlds.assumed.values()) == {"reset"}
    assert worlds.conflicts
    assert any("shop look continuous" in note for note in worlds.notes)
    with pytest.raises(FarmError, match="Choose from"):
        judged(plans("free"), "sometimes")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("exams/office/learn.jsonl.gz", "reset"),
        ("corpora/tau2-runs/airline.json.gz", "reset"),
        ("corpora/tau2-runs/telecom.json.gz", "varied"),
    ],
)
def test_real_recordings_are_judged_as_they_were_made(shared, path, expected):
    assert set(judged(list(read_traces(shared / path))).assumed.values()) == {expected}


def test_numbers_that_are_used_again_are_no_sign_of_a_reset():
    draw, titles, sessions = random.Random(0), ["first"], []
    for number in range(30):
        sessions.append([("list_items", {}, [*titles])])
        for _ in range(draw.choice([1, 2])):
            titles.append(f"item{number}x{len(titles)}")
            sessions[-1].append(("add_item", {"title": titles[-1]}, {"position": len(titles)}))
        sessions[-1] = sessions[-1][number % 4 > 0 :]
        for _ in range(draw.choice([0, 0, 2])):
            sessions[-1].append(("delete_item", {"position": 1}, {"deleted": titles.pop(0)}))
    worlds = judged(episodes(*sessions))
    assert worlds.assumed == {"s": "continuous"} and "had gone" not in worlds.notes[0]


def test_a_call_of_a_joined_log_is_named_by_its_own_session():
    call = Call("ping", {}, text_result("pong"), "desk")
    sessions = [Trace("monday", [call, call]), Trace("tuesday", [call, call])]
    [joined] = arrange(sessions, Worlds(assumed={"desk": "continuous"})).traces
    assert joined.origin(2) == ("tuesday", 0)
    assert sessions[0].origin(1) == ("monday", 1)
