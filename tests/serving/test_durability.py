import contextlib
import json
import os
import resource
import signal
import socket
import subprocess
import threading
from urllib.parse import urlsplit

import pytest
from serving.wire import ORDER, serve_process, status, value

from toolfarm.client import FarmClient
from toolfarm.errors import NotFoundError, ServerError
from toolfarm.server import Settings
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


def test_a_full_disk_refuses_the_call_and_harms_nothing(reopen, tmp_path):
    registry = reopen()
    session = written(registry)
    with files_limited_to(session.journal.size + 10), pytest.raises(ServerError, match=r"cannot be saved.*Make room"):
        registry.call(session, "create_order", NEW_ORDER)
    with files_limited_to(10), pytest.raises(ServerError, match="cannot be saved"):
        registry.fork(session)
    assert (len(session.episode.diff()), len(registry), len(list(tmp_path.glob("*.journal")))) == (1, 1, 1)
    registry.call(session, "create_order", NEW_ORDER)
    assert reopen().get(session.id).episode.calls == session.episode.calls


@pytest.mark.parametrize(
    "damage", [lambda data: data.replace(b"O501", b"O503"), lambda data: b"", lambda data: b"\0" * 9 + data[9:]]
)
def test_a_damaged_journal_costs_only_its_own_episode(reopen, tmp_path, damage):
    registry = reopen()
    spoiled, sound = written(registry), written(registry)
    file = tmp_path / spoiled.journal.name
    file.write_bytes(damage(file.read_bytes()))
    (tmp_path / "state.json").write_text("{")
    registry = reopen()
    with pytest.raises(ServerError, match=f"cannot be restored from its journal, {spoiled.id}"):
        registry.at(spoiled.origin["path"])
    assert registry.at(sound.origin["path"]).episode.diff() == sound.episode.diff()
    registry.delete(spoiled.id)
    assert not file.exists()


def test_a_credential_in_a_call_never_reaches_the_journal(reopen, tmp_path):
    registry, secret = reopen(), "ghp_" + "a1B2c3D4e5F6" * 3
    session = registry.create()
    registry.call(session, "move_customer", {"customer_id": "C100", "city": secret})
    assert secret not in (tmp_path / session.journal.name).read_text()
    assert reopen().get(session.id).episode.diff() == session.episode.diff() != []


def test_a_line_cut_short_by_the_kill_is_dropped(reopen, tmp_path):
    session = written(reopen())
    with (tmp_path / session.journal.name).open("ab") as file:
        file.write(b'1234abcd ["create_or')
    registry = reopen()
    registry.call(registry.get(session.id), "get_order", ORDER)
    assert [call["tool"] for call in reopen().get(session.id).episode.calls] == ["cancel_order", "get_order"]


def test_an_episode_waits_for_its_task_to_be_served_again(reopen, tasks):
    session = written(reopen(), task="cancel")
    for other in ([], [tasks[0].model_copy(update={"seed": 8})]):
        with pytest.raises(ServerError, match="--suite"):
            reopen(other).get(session.id)
    assert reopen().get(session.id).attempt.grade()["passed"]


def test_episodes_that_nobody_comes_back_for_expire_from_disk(reopen, tmp_path):
    written(reopen())
    now = [0]
    registry = reopen(clock=lambda: now[0])
    assert list(registry.expire()) == []
    now[0] = 3601
    list(registry.expire())
    assert (len(registry), list(tmp_path.glob("*.journal"))) == (0, [])


def test_more_episodes_than_open_files_are_all_saved(reopen):
    registry = reopen()
    episodes = [registry.create() for _ in range(600)]
    for session in episodes[::50]:
        registry.call(session, "cancel_order", ORDER)
    registry = reopen()
    assert sum(bool(registry.get(session.id).episode.diff()) for session in episodes) == 12


def test_a_state_folder_serves_one_farm_and_one_server(reopen, farm, tmp_path):
    written(reopen())
    with pytest.raises(ServerError, match="Another server is using"):
        StateDir(tmp_path, farm.fingerprint)
    with pytest.raises(ServerError, match="another farm"):
        StateDir(tmp_path, "another fingerprint", worker=1)
    with pytest.raises(ServerError, match="--state-dir"):
        StateDir(tmp_path / "state.json" / "below", farm.fingerprint)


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
