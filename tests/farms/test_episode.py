import copy
import json

import pytest

from toolfarm.environments.episode.calllog import MAX_BYTES
from toolfarm.environments.model import memo
from toolfarm.environments.model.model import Model
from toolfarm.errors import FaultError, NotFoundError, SuiteError
from toolfarm.replay.trace import result_text, text_result

DECOY = {"environment": "pad", "table": "notes", "key": "5", "row": {"id": 5, "text": "decoy"}}


def text_of(episode, number=1):
    return episode.call("get", {"id": number}).value["text"]


def test_a_write_shows_in_its_episode_and_fork_but_not_elsewhere_or_after_a_reset(pack):
    farm = pack()
    episode = farm.episode()
    episode.call("save", {"id": 1, "text": "second"})
    fork = episode.fork()
    assert (text_of(episode), text_of(fork), text_of(farm.episode())) == ("second", "second", "first")
    fork.call("save", {"id": 1, "text": "third"})
    assert text_of(episode) == "second"
    assert [change.after["text"] for change in fork.history] == ["second", "third"]
    episode.reset()
    assert (episode.diff(), episode.calls, episode.history) == ([], [], [])
    assert (text_of(episode), text_of(fork)) == ("first", "third")


def test_the_diff_holds_net_changes(pack):
    episode = pack().episode()
    for tool, number in [("save", 2), ("save", 3), ("drop", 3), ("drop", 1)]:
        episode.call(tool, {"id": number, "text": "new"})
    place = {"environment": "pad", "table": "notes"}
    assert episode.diff() == [
        {**place, "key": "2", "op": "create", "before": None, "after": {"id": 2, "text": "new"}},
        {**place, "key": "1", "op": "delete", "before": {"id": 1, "text": "first"}, "after": None},
    ]


def test_names_get_their_service_only_where_an_episode_has_a_clash(pack, notes):
    farm = pack(notes("pad"), notes("jotter", text="other"))
    both = farm.episode()
    assert both.tools["jotter__get"]["name"] == both.served_name("jotter", "get") == "jotter__get"
    assert both.call("jotter__get", {"id": 1}).value["text"] == "other"
    assert both.instructions == "# pad\n\nMind pad.\n\n# jotter\n\nMind jotter."
    assert text_of(farm.episode(["jotter"])) == "other"
    with pytest.raises(NotFoundError, match="Unknown tool: get"):
        both.call("get", {"id": 1})


def test_a_tasks_own_records_are_there_from_the_start_and_in_no_diff(pack):
    episode = pack().episode(records=[DECOY])
    assert (text_of(episode, 5), episode.diff()) == ("decoy", [])
    episode.call("drop", {"id": 5})
    assert [(change["op"], change["before"]) for change in episode.diff()] == [("delete", DECOY["row"])]
    fork = episode.fork()
    fork.reset()
    assert text_of(fork, 5) == "decoy"


@pytest.mark.parametrize("record", [{**DECOY, "table": "nothing"}, {**DECOY, "key": 5}, "text"])
def test_a_record_that_does_not_fit_is_refused(pack, record):
    with pytest.raises(SuiteError, match="initial record"):
        pack().episode(records=[record])


def test_changing_arguments_after_a_call_changes_no_record(pack):
    episode, tags = pack().episode(), ["a"]
    episode.call("save", {"id": 1, "text": tags})
    tags.append("b")
    assert text_of(episode) == ["a"]


def test_a_miss_is_logged_with_the_nearest_recordings(pack):
    episode = pack().episode()
    assert episode.call("echo", {"id": 2}).result["isError"]
    [entry] = episode.calls
    assert (entry["source"], entry["nearest"]) == ("miss", [{"arguments": {"id": "one"}, "differs": ["id"]}])
    assert episode.doubtful_calls == 1


def test_the_log_is_bounded_and_its_counters_are_not(pack):
    episode = pack().episode()
    episode.call("save", {"id": 2**80, "text": "x" * MAX_BYTES})
    assert episode.calls[0]["omitted"] == ["arguments"]
    for _ in range(100):
        episode.call("echo", {"id": 2, "text": "\ud800" + "x" * 20_000})
    assert len(json.dumps(episode.calls)) < 1.1 * MAX_BYTES
    assert (episode.calls[-1]["index"], episode.call_count, episode.doubtful_calls) == (100, 101, 100)


def test_invalid_arguments_get_a_clear_error_and_change_nothing(pack):
    episode = pack().episode()
    for arguments, problem in [({"id": "x", "text": ""}, 'id: "x" is not of type'), ({"text": ""}, "required")]:
        answer = episode.call("save", arguments)
        assert answer.result["isError"] and problem in result_text(answer.result)
    assert episode.diff() == []


def test_recordings_and_the_services_own_refusals_come_before_the_schema(pack, notes):
    episode = pack(notes("pad", breaches={"accepted": ["properties/id/type"]})).episode()
    assert episode.call("save", {"id": "2", "text": "lenient"}).changes
    episode = pack().episode()
    assert result_text(episode.call("get", {"id": "x"}).result) == "no such note"
    assert episode.call("echo", {"id": "one"}).source == "replay"


@pytest.mark.parametrize("schema", [{"type": 7}, {"$ref": "elsewhere.json"}, {"$ref": "#/nowhere"}, "text", None])
def test_a_schema_that_cannot_be_used_forbids_nothing(pack, notes, schema):
    assert pack(notes("pad", schema=schema)).episode().call("save", {"id": 3, "text": ""}).changes


def test_a_fault_changes_nothing_and_a_retry_gets_through(pack, notes):
    busy = text_result("429: slow down", is_error=True)
    episode = pack(notes("pad", faults=[busy])).episode(faults={"rate": 1, "tools": ["save"]})
    fault = episode.call("save", {"id": 1, "text": "second"})
    assert fault.result == {**busy, "_meta": {"toolfarm/source": "replay", "toolfarm/fault": True}}
    assert text_of(episode) == "first"
    assert episode.call("save", {"id": 1, "text": "second"}).changes


def test_faults_follow_the_seed_whatever_other_tools_are_called(pack):
    farm = pack()

    def failures(seed, between=0):
        episode = farm.episode(seed=seed, faults=0.3)
        for _ in range(100):
            episode.call("get", {"id": 1})
            for _ in range(between):
                episode.call("drop", {"id": 9})
        assert episode.doubtful_calls == 0
        return ["fault" in call for call in episode.calls if call["tool"] == "get"]

    assert failures(1) == failures(1, between=2) != failures(2)
    assert 10 < sum(failures(1)) < 40


@pytest.mark.parametrize("setting", [2, "often", {"rate": True}, {"chance": 1}, {"tools": ["x"]}, {"tools": "get"}])
def test_a_bad_fault_setting_says_what_is_allowed(pack, setting):
    with pytest.raises(FaultError, match="a rate from 0 to 1"):
        pack().episode(faults=setting)


def test_a_read_of_the_initial_state_is_worked_out_once_and_each_caller_gets_its_own_result(pack, monkeypatch):
    farm, worked_out, answer = pack(), [], Model.answer
    monkeypatch.setattr(Model, "answer", lambda *given: worked_out.append(given) or answer(*given))
    first = farm.episode().call("get", {"id": 1})
    expected = copy.deepcopy(first)
    for _ in range(2):
        first.result["content"].clear()
        first = farm.episode().call("get", {"id": 1})
        assert (first, len(worked_out)) == (expected, 1)
    farm.episode(seed=1).call("get", {"id": 1})
    assert len(worked_out) == 2
    assert text_of(farm.episode(records=[DECOY | {"key": "1"}])) == "decoy"


def test_a_write_is_made_in_each_episode_that_asks_for_it(pack):
    farm = pack()
    for episode in (farm.episode(), farm.episode()):
        episode.call("save", {"id": 1, "text": "second"})
        assert text_of(episode) == "second"


def test_kept_answers_take_bounded_memory(pack, monkeypatch):
    monkeypatch.setattr(memo, "MAX_BYTES", 3000)
    farm = pack()
    for number in range(200):
        farm.episode().call("get", {"id": number})
    assert 0 < len(farm._memo._kept) < 15
