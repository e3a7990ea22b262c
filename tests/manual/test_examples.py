"""The reference pages' Python examples, run on the tests' shop under the file names that they use."""

import json

import pytest
import shop
from manual.pages import ROOT, blocks

import toolfarm
from toolfarm.replay.reading import write_traces


def first(page, language):
    return next(code for kind, code in blocks(ROOT / "docs" / page) if kind == language)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.peers
def test_the_example_of_building_runs(folder):
    write_traces(shop.record(), folder / "recordings.jsonl")
    names = {}
    exec(first("building.md", "python"), names)
    assert [change["key"] for change in names["branch"].diff()] == ["O500"]
    assert names["episode"].diff() == []


def test_the_example_task_is_graded_in_the_example_of_stepping(folder, shop_farm):
    (folder / "farm").symlink_to(shop_farm.path)
    (folder / "suite.jsonl").write_text(first("tasks.md", "json"))
    names = {}
    exec(first("training.md", "python"), names)
    assert (names["outcome"].terminated, names["outcome"].reward) == (True, 0)


def test_the_example_trace_is_read(folder):
    (folder / "traces.jsonl").write_text(first("traces.md", "json"))
    (trace,) = toolfarm.read_traces([folder / "traces.jsonl"])
    (folder / "tools.json").write_text(first("formats.md", "json"))
    farm = toolfarm.build([trace], "farm", tools=folder / "tools.json")
    assert list(farm.episode().tools.values()) == json.loads(first("formats.md", "json"))["shop"]
