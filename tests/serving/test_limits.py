import gc
import http.client
import tracemalloc

import pytest
from serving.wire import LEGACY, MODERN, ORDER, status, tool_call

from toolfarm.environments.model.model import Model
from toolfarm.errors import NotFoundError, ServerError
from toolfarm.server import Limits, Settings
from toolfarm.server.episodes.registry import Registry


def test_the_episode_limit_refuses_creates_and_forks_until_one_is_deleted(start):
    client, http = start(max_episodes=2)
    first, _ = client.episode(), client.episode()
    for path in ("/episodes", f"/episodes/{first.id}/fork"):
        refused = http.post(path)
        assert (refused.status_code, "--max-episodes" in refused.json()["hint"]) == (429, True)
    first.close()
    assert status(client.episode()) == "pending"


def test_the_call_limit_lasts_until_a_reset(start):
    episode = start(max_calls=2)[0].episode()
    assert status(episode) == status(episode)
    with pytest.raises(ServerError, match="--max-calls"):
        episode.call("cancel_order", ORDER)
    assert episode.diff() == []
    episode.reset()
    assert status(episode) == "pending"


def test_a_large_body_is_refused_before_it_is_sent_and_also_without_a_length(start):
    client, web = start(max_body=1000)
    url = client.episode().mcp_url
    connection = http.client.HTTPConnection(web.base_url.host, web.base_url.port, timeout=30)
    connection.request("POST", "/episodes", headers={"content-length": "1000000000"})
    assert connection.getresponse().status == 413
    connection.close()
    chunked = web.post(url, content=iter([b" " * 600] * 2))
    assert (chunked.status_code, "--max-body" in chunked.json()["error"]["message"]) == (413, True)
    assert web.post("/episodes", content=b"{}".ljust(1000)).status_code == 201


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_nesting_is_limited(start, version):
    client, http = start(max_depth=3)
    url = client.episode().mcp_url
    assert "result" in http.post(url, **tool_call("shout", {"text": [[1]]}, version)).json()
    assert "--max-depth" in http.post(url, **tool_call("shout", {"text": [[[1]]]}, version)).json()["error"]["message"]
    headers = tool_call("shout", {}, version)["headers"] | {"content-type": "application/json"}
    assert http.post(url, content="[" * 200_000, headers=headers).json()["error"]["code"] == -32700


def spin():
    while True:
        pass


@pytest.mark.parametrize(("mishap", "says"), [(spin, "--max-call-seconds"), (lambda: 1 / 0, "server's log")])
@pytest.mark.parametrize("durable", [False, True])
def test_a_call_that_overruns_or_crashes_after_writing_is_undone(start, monkeypatch, tmp_path, mishap, says, durable):
    answer = Model.answer

    def answer_then_fail(model, state, service, tool, arguments):
        found = answer(model, state, service, tool, arguments)
        return mishap() if arguments == ORDER and tool == "cancel_order" else found

    monkeypatch.setattr(Model, "answer", answer_then_fail)
    episode = start(max_call_seconds=0.3, state_dir=tmp_path if durable else None)[0].episode()
    episode.call("cancel_order", {"order_id": "O503"})
    before = episode.diff()
    with pytest.raises((ServerError, NotFoundError), match=says):
        episode.call("cancel_order", ORDER)
    assert (episode.diff(), len(episode.calls()), status(episode)) == (before, 1, "pending")


@pytest.mark.parametrize("name", vars(Limits()))
def test_a_limit_must_be_above_zero(name):
    with pytest.raises(ServerError, match=name.replace("_", "-")):
        Limits(**{name: 0})


def test_an_idle_episode_expires_and_its_url_gives_an_error_rather_than_a_fresh_world(start, farm, tmp_path):
    client, http = start(idle_timeout=0.05, state_dir=tmp_path)
    standing = client.attach("standing-shop")
    standing.call("cancel_order", ORDER)
    episode = client.episode()
    while len(http.get("/episodes").json()) > 1:
        pass
    with pytest.raises(NotFoundError, match="expired"):
        status(episode)
    assert status(standing) == "cancelled"
    assert "toolfarm_episodes 1.0" in http.get("/metrics").text


@pytest.fixture
def timed(farm):
    """A registry whose episodes expire after 10 s, and the list that holds its time."""
    now = [0.0]
    registry = Registry(farm, [], Settings(limits=Limits(idle_timeout=10)), clock=lambda: now[0])
    yield registry, now
    registry.close()


def test_use_by_either_address_keeps_an_episode_from_expiring(timed):
    registry, now = timed
    called, controlled, _ = registry.create(), registry.create(), registry.create()
    now[0] = 8
    registry.at(called.path), registry.get(controlled.id)
    now[0] = 12
    list(registry.tidy())
    assert set(registry.sessions.used_last(9)) == {called, controlled}


def test_memory_levels_off_when_nobody_closes_anything(timed):
    registry, now = timed

    def held_after(rounds):
        for _ in range(rounds):
            for _ in range(40):
                registry.call(registry.create(), "cancel_order", ORDER)
            now[0] += 6
            list(registry.tidy())
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    tracemalloc.start()
    try:
        early, late = held_after(4), held_after(16)
    finally:
        tracemalloc.stop()
    assert len(registry) == 40
    assert late < early * 1.2
