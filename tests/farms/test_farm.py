import json
import pickle
import shutil
from pathlib import Path

import pytest

from toolfarm.environments.farm import packing
from toolfarm.environments.farm.farm import Farm
from toolfarm.errors import FarmError, NotFoundError


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_manifest(farm, change):
    manifest = json.loads((farm.path / "farm.json").read_text())
    change(manifest)
    (farm.path / "farm.json").write_text(json.dumps(manifest))


def test_the_same_contents_give_the_same_bytes_and_others_another_fingerprint(pack, notes, tmp_path):
    one, two = pack(out=tmp_path / "one"), pack(out=tmp_path / "two")
    assert contents(one.path) == contents(two.path)
    assert pack(notes("pad", text="other")).fingerprint != one.fingerprint


def test_opening_a_farm_and_an_episode_reads_no_environment(pack):
    path = pack().path
    shutil.rmtree(path / "environments")
    episode = Farm.open(path).episode()
    assert "get" in episode.routes
    with pytest.raises(FarmError, match="Build the farm again"):
        episode.call("get", {"id": 1})


def test_an_environment_without_records_has_no_database(pack, notes):
    empty = notes("pad")
    empty.rows = {}
    farm = pack(empty)
    assert not list(farm.path.rglob("*.sqlite"))
    assert farm.episode().call("get", {"id": 1}).refused


def test_a_newer_format_is_neither_opened_nor_replaced(pack):
    farm = pack()
    edit_manifest(farm, lambda manifest: manifest.update(format=99))
    for action in (lambda: Farm.open(farm.path), pack):
        with pytest.raises(FarmError, match=r"format 99, which is newer.*Upgrade"):
            action()


def test_a_manifest_cannot_point_outside_the_farm(pack):
    farm = pack()
    edit_manifest(farm, lambda manifest: manifest["environments"][0].update(name="../elsewhere"))
    with pytest.raises(FarmError, match="damaged"):
        Farm.open(farm.path)


def test_what_is_not_a_farm_is_neither_opened_nor_replaced(pack, tmp_path):
    for name in ("thesis.txt", "farm.json"):
        folder = tmp_path / name.partition(".")[0]
        folder.mkdir()
        (folder / name).write_text('{"cows": 3}')
        with pytest.raises(FarmError, match="not a farm"):
            Farm.open(folder)
        for out in (folder, folder / name):
            with pytest.raises(FarmError, match="left alone"):
                pack(out=out)
        assert contents(folder) == {Path(name): b'{"cows": 3}'}


def test_a_rebuild_keeps_what_a_person_put_in_the_farm_and_drops_old_environments(pack, notes):
    path = pack().path
    for name in ("overrides.txt", "suite.jsonl"):
        (path / name).write_text("mine")
    assert list(pack(notes("jotter")).environments) == ["jotter"]
    assert (path / "overrides.txt").read_text() == (path / "suite.jsonl").read_text() == "mine"
    assert [each.name for each in (path / "environments").iterdir()] == ["jotter"]


@pytest.mark.parametrize("failing_rename", range(10))
def test_an_interruption_at_any_step_of_the_swap_leaves_the_old_farm_whole(pack, notes, monkeypatch, failing_rename):
    path = pack().path
    before, renames, rename = contents(path), iter(range(100)), Path.rename

    def unreliable(source, target):
        if next(renames) == failing_rename:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", unreliable)
    with pytest.raises(KeyboardInterrupt):
        pack(notes("jotter"))
    assert contents(path) == before


def test_a_failed_first_build_leaves_nothing(pack, monkeypatch, tmp_path):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(packing, "write_database", full_disk)
    with pytest.raises(OSError, match="No space"):
        pack()
    assert not (tmp_path / "farm").exists()


def test_an_open_farm_never_mixes_in_the_files_of_a_rebuild(pack, notes):
    same, stale = pack(), pack()
    pack()
    assert same.episode().call("get", {"id": 1}).value["text"] == "first"
    pack(notes("pad", text="other"))
    with pytest.raises(FarmError, match="rebuilt"):
        stale.episode().call("get", {"id": 1})


def test_a_farm_travels_to_other_processes_by_its_path(pack):
    farm = pack()
    assert pickle.loads(pickle.dumps(farm)).fingerprint == farm.fingerprint


def test_an_unknown_environment_gets_a_suggestion(pack):
    with pytest.raises(NotFoundError, match="Did you mean pad"):
        pack().episode(["pads"])
