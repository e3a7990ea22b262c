"""format-1.tar.gz holds a farm, a suite and a state folder that toolfarm 0.1.0 wrote, and its view of each episode."""

import contextlib
import json
import pathlib
import tarfile
import zlib

import pytest
from serving.wire import ORDER

from toolfarm.environments.model.model import Model
from toolfarm.errors import NotFoundError, ServerError
from toolfarm.server import Limits, Settings
from toolfarm.server.episodes.database import Database
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.episodes.statedir import StateDir
from toolfarm.server.workers.worker import load


class Released:
    def __init__(self, folder):
        with tarfile.open(pathlib.Path(__file__).with_name("format-1.tar.gz")) as archive:
            archive.extractall(folder, filter="data")
        self.state = folder / "state"
        self.farm, self.tasks = load(folder / "farm", folder / "suite.jsonl")
        self.episodes = json.loads((folder / "episodes.json").read_text())

    def served(self, tasks=None, limits=None, **options):
        settings = Settings(state_dir=self.state, limits=limits or Limits())
        return contextlib.closing(Registry(self.farm, self.tasks if tasks is None else tasks, settings, **options))

    def journals(self, name=None):
        return list(self.state.glob(f"{self.episodes[name]['id'] if name else ''}*.journal"))

    def check(self, registry, but=()):
        def said(calls):
            return [(call["tool"], call["arguments"], call["result"]["content"]) for call in calls]

        for name, kept in self.episodes.items():
            if name not in but:
                session = registry.at(kept["path"])
                found = session.id, session.episode.diff(), said(session.episode.calls)
                assert found == (kept["id"], kept["diff"], said(kept["calls"]))


@pytest.fixture
def released(tmp_path):
    return Released(tmp_path)


def test_a_folder_of_the_first_release_opens_whole_and_needs_its_rules_only_once(released, monkeypatch):
    with released.served() as registry:
        released.check(registry)
    assert released.journals() == []
    monkeypatch.setattr(Model, "answer", None)
    with released.served() as registry:
        released.check(registry)
        grades = [registry.grade(registry.get(released.episodes[name]["id"]), None) for name in ("task", "fork")]
        assert [grade["turns"] for grade in grades] == [[True, False], [True, True]]


@pytest.mark.parametrize(
    ("owner", "method", "count"),
    [(Model, "answer", 4), (Database, "add", 3), (Database, "sync", 1), (pathlib.Path, "unlink", 3)],
)
def test_a_migration_that_is_interrupted_loses_nothing(released, monkeypatch, owner, method, count):
    real, left = getattr(owner, method), [count]

    def interrupted(*given, **named):
        left[0] -= 1
        if not left[0]:
            raise KeyboardInterrupt
        return real(*given, **named)

    monkeypatch.setattr(owner, method, interrupted)
    with pytest.raises(KeyboardInterrupt):
        released.served()
    assert released.journals()
    with released.served() as registry:
        released.check(registry)
        assert (len(registry), released.journals()) == (len(released.episodes), [])


def test_an_answered_call_is_kept_however_long_it_takes_now(released, monkeypatch):
    answer = Model.answer
    monkeypatch.setattr(Model, "answer", lambda *given: [0 for _ in range(100_000)] and answer(*given))
    with released.served(limits=Limits(max_call_seconds=0.001)) as registry:
        released.check(registry)


def test_a_last_line_that_was_never_answered_is_left_out(released):
    failing = b'["no_such_tool",{}]'
    for name, line in [("plain", b'1234abcd ["create_or'), ("task", b"%08x %b\n" % (zlib.crc32(failing), failing))]:
        with released.journals(name)[0].open("ab") as file:
            file.write(line)
    with released.served() as registry:
        released.check(registry)


@pytest.mark.parametrize("damage", [lambda data: data.replace(b"C100", b"C101"), lambda data: b""])
def test_a_damaged_journal_stays_and_costs_only_its_own_episode(released, damage):
    [file], kept = released.journals("plain"), released.episodes["plain"]
    file.write_bytes(damage(file.read_bytes()))
    with released.served() as registry:
        released.check(registry, but=["plain"])
        assert released.journals() == [file]
        with pytest.raises(ServerError, match=f"cannot be restored from its journal, {kept['id']}"):
            registry.at(kept["path"])
        registry.delete(kept["id"])
        assert released.journals() == []
        with pytest.raises(NotFoundError):
            registry.get(kept["id"])


def test_a_journal_waits_for_its_suite(released):
    with released.served(tasks=[]) as registry:
        released.check(registry, but=["task", "fork"])
        with pytest.raises(ServerError, match="--suite"):
            registry.get(released.episodes["task"]["id"])
    with released.served() as registry:
        released.check(registry)
        assert registry.call(registry.get(released.episodes["task"]["id"]), "get_order", ORDER)["content"]


def test_journals_are_left_alone_by_another_farm_and_by_another_worker(released):
    with pytest.raises(ServerError, match="another farm"):
        StateDir(released.state, "another fingerprint")
    with released.served(worker=1, workers=2) as registry:
        assert (len(registry), len(released.journals())) == (0, len(released.episodes))
