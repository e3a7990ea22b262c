import contextlib
import random
import sqlite3

import pytest
from prometheus_client.parser import text_string_to_metric_families
from serving.wire import ORDER, status, tool_call

from toolfarm.client import FarmClient
from toolfarm.errors import NotFoundError, ServerError
from toolfarm.server import Settings, running


def test_a_write_shows_in_its_episode_and_its_fork_and_nowhere_else(client):
    episode, other = client.episode(), client.episode()
    early = episode.fork()
    episode.call("cancel_order", ORDER)
    late = episode.fork()
    assert [status(each) for each in (episode, late, early, other)] == ["cancelled", "cancelled", "pending", "pending"]
    assert [(change["op"], change["after"]["status"]) for change in episode.diff()] == [("update", "cancelled")]
    assert [call["tool"] for call in episode.calls()] == ["cancel_order", "get_order"]
    episode.reset()
    assert (episode.diff(), episode.calls()) == ([], [])
    assert (status(episode), status(late)) == ("pending", "cancelled")


def test_an_episodes_database_opens_in_sqlite(client, http, tmp_path):
    episode = client.episode()
    episode.call("cancel_order", ORDER)
    (tmp_path / "now.sqlite").write_bytes(episode.database("shop"))
    with contextlib.closing(sqlite3.connect(tmp_path / "now.sqlite")) as connection:
        assert connection.execute("SELECT status FROM orders WHERE id = 'O501'").fetchall() == [("cancelled",)]
    assert http.get(f"/episodes/{episode.id}/database").content == episode.database("shop")
    with pytest.raises(NotFoundError, match="no environment 'other'"):
        episode.database("other")


def test_each_environment_has_a_standing_episode_at_a_plain_url(client, server, farm):
    listed = {entry["name"]: entry for entry in client.environments()}
    assert listed.keys() == farm.environments.keys()
    entry = listed["shop"]
    assert (entry["kind"], entry["mcp_url"]) == ("operation", f"{server.url}/mcp/{entry['name']}")
    standing = client.attach(entry["episode"])
    assert [tool["name"] for tool in standing.tools()] == entry["tools"]
    standing.call("cancel_order", ORDER)
    assert status(standing.fork()) == "cancelled"
    standing.close()
    assert status(standing) == "pending"


def test_a_deleted_episode_is_gone_from_both_of_its_addresses(client):
    with client.episode() as episode:
        assert episode.id not in episode.mcp_url
    for use in (episode.diff, episode.tools, lambda: status(episode)):
        with pytest.raises(NotFoundError, match="was deleted"):
            use()


def test_a_task_is_graded_and_its_episode_stays_usable(client):
    assert [sorted(task) for task in client.tasks()] == [["environments", "id", "instruction"]] * 2
    episode = client.episode(task="cancel", seed=7)
    assert (episode.instruction, episode.context) == ("Cancel O501.", "Be brief.")
    assert not episode.grade()["passed"]
    episode.call("cancel_order", ORDER)
    verdict = episode.grade("Done.")
    assert (verdict["passed"], verdict["reward"], verdict["doubtful_calls"]) == (True, 1, 0)
    assert episode.fork().grade()["passed"]


def test_turns_are_delivered_one_by_one_and_start_again_after_a_reset(client):
    episode = client.episode(task="twice")
    episode.call("cancel_order", ORDER)
    assert episode.turn() == "Now O503."
    episode.call("cancel_order", {"order_id": "O503"})
    assert episode.turn() is None
    assert episode.grade()["passed"]
    episode.reset()
    assert episode.turn() == "Now O503."


def test_faults_fail_a_call_and_let_its_retry_through(client):
    episode = client.episode(faults=1)
    assert episode.call("cancel_order", ORDER)["isError"]
    assert episode.diff() == []
    assert not episode.call("cancel_order", ORDER).get("isError")


@pytest.mark.parametrize(
    ("body", "code", "says"),
    [
        ('{"task": "cancel", "seed": 8}', 422, "its own seed"),
        ('{"task": "cancel", "environments": ["x"]}', 422, "its own environments"),
        ('{"task": "nothing"}', 404, "no task 'nothing'"),
        ('{"environments": ["nowhere"]}', 404, "no environment 'nowhere'"),
        ('{"environments": []}', 422, "environments"),
        ('{"environment": ["x"]}', 422, "environment: Extra"),
        ('{"seed": "1"}', 422, "seed"),
        ('{"faults": 2}', 422, "rate"),
        ('{"task": "\\ud800"}', 404, "no task"),
        ("{", 422, "JSON"),
        ("[" * 100_000, 400, "body"),
    ],
    ids=lambda part: str(part)[:40],
)
def test_a_bad_request_for_an_episode_says_what_is_wrong(http, body, code, says):
    response = http.post("/episodes", content=body)
    assert (response.status_code, sorted(response.json())) == (code, ["error", "hint"])
    assert says in response.json()["error"]


def test_a_wrong_method_is_told_all_the_right_ones(http):
    assert http.put("/episodes").headers["allow"] == "GET, POST"


def test_a_body_may_be_missing_or_sent_as_curl_sends_it(http):
    assert http.post("/episodes").status_code == 201
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert "instruction" in http.post("/episodes", content='{"task": "cancel"}', headers=form).json()


def test_an_episode_without_a_task_has_no_turns_and_no_grade(client):
    episode = client.episode()
    assert episode.turn() is None
    with pytest.raises(ServerError, match="no task"):
        episode.grade()


def test_the_episodes_used_last_are_listed_first(start):
    client, http = start()
    first, second = client.episode(seed=3), client.episode(task="cancel")
    status(first)
    listed = http.get("/episodes").json()
    assert [(e["id"], e["task"], e["seed"], e["calls"]) for e in listed] == [
        (first.id, None, 3, 1),
        (second.id, "cancel", 7, 0),
    ]


def test_256_interleaved_episodes_each_give_the_transcript_that_they_give_alone(http, farm):
    def script(seed):
        draw = random.Random(seed)
        customer, order = {"customer_id": f"C10{draw.randrange(8)}"}, {"order_id": f"O50{draw.randrange(4)}"}
        calls = [
            ("cancel_order", order),
            ("get_order", order),
            ("create_order", {**customer, "sku": "SKU-10", "quantity": seed % 9 + 1}),
            ("list_orders", customer),
        ]
        return draw.sample(calls, len(calls))

    seeds = range(256)
    urls = [http.post("/episodes", json={"seed": seed}).json()["mcp_url"] for seed in seeds]
    turns = [seed for seed in seeds for _ in script(seed)]
    random.Random(0).shuffle(turns)
    transcripts = [[] for _ in seeds]
    for seed in turns:
        call = script(seed)[len(transcripts[seed])]
        transcripts[seed].append(http.post(urls[seed], **tool_call(*call)).json()["result"])
    for seed in seeds:
        alone = farm.episode(seed=seed)
        assert transcripts[seed] == [alone.call(*call).result for call in script(seed)]


def test_metrics_count_calls_episodes_and_refusals(start):
    client, http = start()
    source = client.episode().call("get_order", ORDER)["_meta"]["toolfarm/source"]
    http.get("/episodes/none")
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["toolfarm_calls_total", "get_order", source] == 1
    assert samples["toolfarm_refusals_total", "404"] == 1
    assert samples["toolfarm_episodes",] == samples["toolfarm_call_seconds_count",] == 1


def test_a_port_in_use_names_the_flag_that_changes_it(server, farm):
    taken = Settings(port=int(server.url.rpartition(":")[2]))
    with pytest.raises(ServerError, match=r"is in use.*--port"), running(farm, settings=taken):
        pass


def test_the_client_says_so_when_the_server_has_stopped(farm):
    with running(farm.path) as stopped:
        pass
    with FarmClient(stopped.url) as client, pytest.raises(ServerError, match="No answer from the farm"):
        client.episode()
