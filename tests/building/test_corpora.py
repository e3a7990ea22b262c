"""Public recordings, as their makers saved them, built with no flag. Each build takes some seconds."""

import pytest
from serving.wire import serve_process

import toolfarm
from toolfarm.client import FarmClient
from toolfarm.replay.trace import result_text

pytestmark = pytest.mark.peers


def reproduced(farm, start):
    """For each recorded call, whether a new episode of its own gives the recorded text."""
    verdicts = []
    for trace in farm.traces():
        episode = start()
        for call in trace.calls:
            answer = episode.call(call.tool, call.arguments)
            verdicts.append(result_text(getattr(answer, "result", answer)) == result_text(call.result))
    print(f"{sum(verdicts)} of {len(verdicts)} calls reproduced")
    return verdicts


@pytest.fixture(scope="module")
def airline(shared, tmp_path_factory):
    farm = toolfarm.build(shared / "corpora/tau-airline-gpt4o/gpt-4o-airline.json.gz", tmp_path_factory.mktemp("farm"))
    with serve_process(farm.path) as server, FarmClient(server.url) as client:
        yield farm, client


def test_the_served_airline_farm_reproduces_its_recordings(airline):
    farm, client = airline
    verdicts = reproduced(farm, client.episode)
    assert len(verdicts) == 1164
    assert sum(verdicts) >= 0.98 * len(verdicts)


def test_a_cancellation_lasts_in_its_episode_and_its_fork_alone(airline):
    farm, client = airline
    calls = [call for trace in farm.traces() for call in trace.calls]
    cancelled = {call.arguments["reservation_id"] for call in calls if call.tool == "cancel_reservation"}
    read = {call.arguments["reservation_id"] for call in calls if "payment_history" in result_text(call.result)
            and call.tool == "get_reservation_details"}  # fmt: skip

    def is_cancelled(episode, reservation):
        return '"status": "cancelled"' in result_text(episode.call("get_reservation_details", reservation))

    for key in min(read & cancelled), min(read - cancelled):
        reservation, episode, other = {"reservation_id": key}, client.episode(), client.episode()
        episode.call("cancel_reservation", reservation)
        fork = episode.fork()
        assert [is_cancelled(one, reservation) for one in (episode, fork, other)] == [True, True, False]
        episode.reset()
        assert [is_cancelled(one, reservation) for one in (episode, fork)] == [False, True]


@pytest.mark.parametrize(("name", "share"), [("retail", 0.98), ("airline", 0.98), ("telecom", 0.5)])
def test_tau2_runs_build_and_are_reproduced(shared, tmp_path, name, share):
    """Each telecom task starts from a world of its own, and the farm can start from only one."""
    farm = toolfarm.build(shared / f"corpora/tau2-runs/{name}.json.gz", tmp_path / "farm")
    verdicts = reproduced(farm, farm.episode)
    assert sum(verdicts) >= share * len(verdicts)


def test_a_method_and_an_address_select_an_operation_behind_the_recorded_tool(shared, tmp_path):
    farm = toolfarm.build(shared / "corpora/formats/responses-automationbench.jsonl", tmp_path / "farm")
    operations = [node["name"] for node in farm.graph()["nodes"] if node["tool"] == "api_fetch"]
    assert len(operations) > 5
    assert "api_fetch" in farm.episode().tools
    assert {*operations} & farm.episode().tools.keys() <= {"api_fetch"}
