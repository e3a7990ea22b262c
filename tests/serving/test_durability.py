import contextlib
import json
import os
import random
import resource
import signal
import socket
import sqlite3
import subprocess
import threading
from urllib.parse import urlsplit

import pytest
from serving.wire import ORDER, serve_process, status, value

from toolfarm.client import FarmClient
from toolfarm.environments.model.model import Model
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.errors import NotFoundError, ServerError
from toolfarm.server import Limits, Settings
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.episodes.statedir import StateDir

NEW_ORDER = {"customer_id": "C100", "sku": "SKU-10", "quantity": 2}


def test_every_answered_write_survives_sigkill_and_sigterm_drains(farm, suite, tmp_path):
    flags = farm.path, "--suite", suite, "--state-dir", tmp_path
    with serve_process(*flags) as first, FarmClient(first.url) as client:
        task, reset, deleted = client.episode(task="twice"), client.episode(), client.episode()
        standing, faulty = client.attach("standing-shop"), client.episode(faults=0.5)
        for episode in (task, reset, standing, *[faulty] * 5):
            episode.call("cancel_order", ORDER)
        task.turn(), reset.reset(), deleted.close()
        fork = task.fork()
        fork.call("cancel_order", {"order_id": "O503"})
        kept = task, reset, standing, faulty, fork
        before = [(episode.diff(), episode.calls()) for episode in kept]

        busy, answered, under_way = client.episode(), [], threading.Event()

        def write_until_killed():
            with contextlib.suppress(ServerError):
                for _ in range(2000):
                    answered.append(value(busy.call("create_order", NEW_ORDER))["id"])
                    if len(answered) == 30:
                        under_way.set()

        writers = [threading.Thread(target=write_until_killed) for _ in range(3)]
        for writer in writers:
            writer.start()
        assert under_way.wait(60)
        first.kill()
        for writer in writers:
            writer.join()
        first.wait()

        port = urlsplit(first.url).port
        with serve_process(*flags, "--port", port, stderr=subprocess.PIPE) as second:
            assert value(busy.call("get_order", {"order_id": answered[-1]}))["quantity"] == 2
            assert len(set(answered)) == len(answered), "concurrent calls in one episode take turns"
            assert set(answered) <= {change["after"]["id"] for change in busy.diff()}
            assert [(episode.diff(), episode.calls()) for episode in kept] == before
            assert (fork.grade()["passed"], task.grade()["passed"], task.turn()) == (True, False, None)
            with pytest.raises(NotFoundError):
                status(deleted)

            with (
                socket.create_connection(("127.0.0.1", port)) as slow,
                socket.create_connection(("127.0.0.1", port)) as idle,
            ):
                slow.sendall(
                    b"POST /episodes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
                )
                assert b"100 Continue" in slow.recv(999)
                second.terminate()
                with contextlib.suppress(ConnectionResetError):
                    assert idle.recv(1) == b""
                slow.sendall(b"{}")
                assert b"201 Created" in slow.recv(999)
            assert second.wait(60) == 0
            assert [json.loads(line)["event"] for line in second.stderr] == ["started", "stopped"]


@pytest.fixture
def reopen(farm, tasks, tmp_path):
    """Closes the last registry on one state folder, and opens another."""
    opened = []

    def again(suite=tasks, **options):
        if opened:
            opened.pop().close()
        opened.append(Registry(farm, suite, Settings(state_dir=tmp_path), **options))
        return opened[0]

    yield again
    opened[0].close()


def written(registry, **options):
    session = registry.create(**options)
    registry.call(session, "cancel_order", ORDER)
    return session


@contextlib.contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        # The limit would apply to pytest's captured output too.
        patch.setattr("toolfarm.server.logs.logger.disabled", True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def view(session):
    episode = session.episode
    return episode.diff(), episode.calls, episode.history, episode.call_count, episode.doubtful_calls


def steps_kept(registry):
    list(registry.tidy())
    return registry.sessions._databases[0]._read("SELECT count(*) FROM steps")[0][0]


def test_a_full_disk_refuses_every_call_of_the_commit_and_harms_nothing(reopen):
    registry, outcomes = reopen(), []
    sessions = [written(registry), written(registry, task="twice")]
    before = list(map(view, sessions))
    with files_limited_to(10):
        for session in sessions * 2:
            registry.stage(session, "create_order", NEW_ORDER, outcomes.append)
        registry.sessions.commit()
        for request in (registry.fork, registry.reset, registry.end_turn, lambda one: registry.delete(one.id)):
            with pytest.raises(ServerError, match=r"cannot be saved.*Make room"):
                request(sessions[1])
    assert [outcome.status for outcome in outcomes] == [507] * 4
    assert (list(map(view, sessions)), len(registry), sessions[1].attempt.turn) == (before, 2, 0)
    registry.call(sessions[0], "create_order", NEW_ORDER)
    before = view(sessions[0])
    assert view(reopen().get(sessions[0].id)) == before


def test_a_restart_runs_no_rule_and_listing_loads_no_episode(reopen, monkeypatch):
    registry = reopen()
    session = written(registry, faults=0.2, seed=1)
    fork, before = registry.fork(session), view(session)
    monkeypatch.setattr(Model, "answer", None)
    registry = reopen()
    listed = registry.sessions.used_last(5)
    assert [(one.id, registry.summary(one)["calls"], one.is_loaded) for one in listed] == [
        (fork.id, 1, False),
        (session.id, 1, False),
    ]
    assert view(registry.at(fork.path)) == before


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_dropped_swept_or_restarted_each_episode_stays_like_its_twin_in_memory(reopen, farm, tasks, seed):
    draw, registry, twins = random.Random(seed), reopen(), {}
    for _ in range(250):
        action = draw.choices(
            ["new", "call", "fork", "turn", "reset", "delete", "drop", "restart"], [1, 20, 4, 1, 1, 3, 3, 0.3]
        )
        if not twins or action == ["new"]:
            twins[registry.create(task="twice", faults=0.3).id] = Attempt.start(farm, tasks[1], faults=0.3)
        id = draw.choice(list(twins))
        session, twin = registry.get(id), twins[id]
        match action[0]:
            case "call":
                order = {"order_id": draw.choice(["O501", "O503"])}
                call = draw.choice([("create_order", NEW_ORDER), ("cancel_order", order), ("get_order", order)])
                assert registry.call(session, *call) == twin.episode.call(*call).result
            case "fork":
                twins[registry.fork(session).id] = twin.fork()
            case "turn":
                assert registry.end_turn(session) == twin.end_turn()
            case "reset":
                registry.reset(session), twin.reset()
            case "delete":
                registry.delete(id), twins.pop(id), list(registry.tidy())
            case "drop":
                registry.sessions.cache.drop(session)
            case "restart":
                registry = reopen()
    registry = reopen()
    for id, twin in twins.items():
        assert (view(registry.get(id)), registry.grade(registry.get(id), None)) == (view(twin), twin.grade())
    for id in twins:
        registry.delete(id)
    assert (len(registry), steps_kept(registry)) == (0, 0)


def test_forks_share_their_past_on_disk_and_after_a_restart_in_memory(reopen):
    registry = reopen()
    parent = registry.create()
    for _ in range(300):
        registry.call(parent, "create_order", NEW_ORDER)
    forks = [registry.fork(parent).id for _ in range(3)]
    registry.call(parent, "create_order", NEW_ORDER)
    assert steps_kept(registry) == 301
    registry.delete(parent.id)
    assert steps_kept(registry) == 300
    registry = reopen()
    assert len(list(registry.get(forks[0]).load())) > 0, "a long episode is loaded with pauses"
    rows = [registry.get(fork).episode.diff()[299]["after"] for fork in forks]
    assert rows[0] is rows[1] is rows[2]


def test_a_table_without_a_spec_and_values_that_json_strains_at_come_back_exactly(reopen, monkeypatch):
    row, answer = {"b": [2**70, 1.0, True, float("inf"), "\ud800"], "a": None}, Model.answer
    monkeypatch.setattr(Model, "answer", lambda *given: given[1].put("__own", "\0", row) or answer(*given))
    session = written(reopen())
    episode = reopen().get(session.id).episode
    assert repr(episode.state("shop").rows("__own")) == repr({"\0": row})
    assert [change["table"] for change in episode.diff()] == ["orders"]


@pytest.mark.parametrize(
    "damage", ["UPDATE steps SET changes = '{'", "UPDATE steps SET changes = '{\"delta\": 1}'", "DELETE FROM steps"]
)
def test_a_damaged_step_costs_only_its_own_episode(reopen, tmp_path, damage):
    registry = reopen()
    spoiled, sound = written(registry), written(registry)
    registry.call(spoiled, "get_order", ORDER)
    registry.close()
    with contextlib.closing(sqlite3.connect(tmp_path / "episodes-0.sqlite")) as connection, connection:
        connection.execute(f"{damage} WHERE rowid = 1")
    (tmp_path / "state.json").write_text("{")
    registry = reopen()
    with pytest.raises(ServerError, match=r"cannot be read from .*Reset it"):
        registry.diff(registry.at(spoiled.path))
    assert registry.at(sound.path).episode.diff() == sound.episode.diff()
    registry.reset(registry.get(spoiled.id))
    assert registry.at(spoiled.path).episode.diff() == []


def test_a_credential_in_a_call_never_reaches_the_disk_and_only_the_owner_reads_the_rest(reopen, tmp_path):
    registry, secret = reopen(), "ghp_" + "a1B2c3D4e5F6" * 3
    session = registry.create()
    registry.call(session, "move_customer", {"customer_id": "C100", "city": secret})
    files = list(tmp_path.glob("episodes-*"))
    content = b"".join(file.read_bytes() for file in files)
    assert b"move_customer" in content and secret.encode() not in content
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    assert reopen().get(session.id).episode.diff() == session.episode.diff() != []


def test_an_episode_waits_for_its_task_to_be_served_again(reopen, tasks):
    session = written(reopen(), task="cancel")
    for other in ([], [tasks[0].model_copy(update={"seed": 8})]):
        with pytest.raises(ServerError, match="--suite"):
            reopen(other).get(session.id).episode.diff()
    assert reopen().get(session.id).attempt.grade()["passed"]


def test_episodes_that_nobody_comes_back_for_expire_from_disk(reopen):
    written(reopen())
    now = [0]
    registry = reopen(clock=lambda: now[0])
    assert steps_kept(registry) == 1
    now[0] = 3601
    assert (steps_kept(registry), len(registry)) == (0, 0)


@pytest.mark.parametrize("durable", [False, True])
def test_memory_holds_the_episodes_in_use_and_the_others_load_again(farm, tmp_path, durable):
    now, settings = [0], Settings(state_dir=tmp_path if durable else None, limits=Limits(cache_mb=0.05))
    with contextlib.closing(Registry(farm, [], settings, clock=lambda: now[0])) as registry:
        held, ids = written(registry), [written(registry).id for _ in range(100)]
        assert (held.is_loaded, len(registry.sessions.cache) < 20) == (False, True)
        registry.call(held, "create_order", NEW_ORDER)
        assert registry.get(held.id) is held and len(held.episode.diff()) == 2
        assert all(registry.get(id).episode.diff() for id in ids)
        now[0] = 61
        list(registry.tidy())
        assert (len(registry.sessions.cache), len(registry)) == (0, 101)


def test_that_an_episode_was_refused_a_call_over_its_limit_lasts_until_a_reset(reopen):
    registry = reopen()
    session = written(registry, max_calls=1)
    with pytest.raises(ServerError, match="has had its 1 calls"):
        registry.call(session, "get_order", ORDER)
    registry = reopen()
    session = registry.get(session.id)
    assert [registry.summary(one)["capped"] for one in (session, registry.fork(session))] == [True, False]
    registry.reset(session)
    assert not registry.summary(session)["capped"]


def test_with_fewer_workers_each_takes_on_the_episodes_of_others(reopen):
    session = written(reopen(worker=1, workers=2))
    registry = reopen()
    fork = registry.fork(registry.at(session.path))
    assert reopen(worker=1, workers=2).at(fork.path).episode.diff() == session.episode.diff()


def test_sync_waits_for_the_disk_and_needs_a_folder(farm, tmp_path):
    with contextlib.closing(Registry(farm, [], Settings(state_dir=tmp_path, sync=True))) as registry:
        assert written(registry).log.database._read("PRAGMA synchronous") == [(2,)]
    with pytest.raises(ServerError, match="--state-dir"):
        Settings(sync=True)


def test_a_state_folder_serves_one_farm_and_one_server(reopen, farm, tmp_path):
    registry = reopen()
    written(registry)
    with pytest.raises(ServerError, match="Another server is using"):
        StateDir(tmp_path, farm.fingerprint)
    registry.close()
    with pytest.raises(ServerError, match="another farm"):
        StateDir(tmp_path, "another fingerprint")
    with pytest.raises(ServerError, match="--state-dir"):
        StateDir(tmp_path / "state.json" / "below", farm.fingerprint)
    assert len(reopen()) == 1


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [("state.json", '{"format": 99}', "Upgrade toolfarm"), ("episodes-0.sqlite", "text" * 99, "not a database")],
)
def test_a_folder_that_cannot_be_read_is_refused_and_left_as_it_is(farm, tmp_path, name, content, says):
    (tmp_path / name).write_text(content)
    with pytest.raises(ServerError, match=says):
        StateDir(tmp_path, farm.fingerprint)
    assert (tmp_path / name).read_text() == content


def test_workers_share_episodes_and_one_that_dies_comes_back_with_its_own(farm, tmp_path):
    flags = "--workers", 2, "--state-dir", tmp_path, "--token", "t", "--log-level", "debug"
    with (
        serve_process(farm.path, *flags, stderr=subprocess.PIPE) as server,
        FarmClient(server.url, token="t") as client,
    ):
        episodes = [client.episode() for _ in range(4)]
        assert len({urlsplit(episode.mcp_url).port for episode in episodes}) == 2
        far = episodes[1]
        far.call("cancel_order", ORDER)
        assert urlsplit(far.fork().mcp_url).port == urlsplit(far.mcp_url).port != urlsplit(server.url).port
        assert len(client._control("GET", "/episodes")) == 5
        through_the_front = client.attach(far.id)
        through_the_front.mcp_url = server.url + urlsplit(far.mcp_url).path
        assert [status(each) for each in (through_the_front, episodes[3])] == ["cancelled", "pending"]

        logged = (json.loads(line) for line in server.stderr)
        os.kill(next(line["pid"] for line in logged if line.get("episode") == far.id), signal.SIGKILL)
        next(line for line in logged if line["event"] == "worker died")
        assert status(far) == status(through_the_front) == "cancelled"
        server.terminate()
        assert [line["event"] for line in logged].count("stopped") == 2
        assert server.wait() == 0
