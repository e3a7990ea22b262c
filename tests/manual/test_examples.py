"""The reference pages' examples, run on the tests' shop under the file names that they use."""

import csv
import json
import re
import shlex
import shutil

import pytest
import shop
from manual.pages import ROOT, blocks, prose
from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app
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


@pytest.mark.peers
@pytest.mark.parametrize("page", ["traces.md", "building.md", "audit.md", "coverage.md"])
def test_the_commands_that_need_only_files_run(page, folder, shop_farm):
    shutil.copytree(shop_farm.path, folder / "farm")
    for name in "recordings.jsonl", "logs/first.jsonl", "runs/day/second.jsonl":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_traces(shop.record(), folder / name)
    write_traces(shop.record(10, seed=1), folder / "held-out.jsonl")
    for name in "suite.jsonl", "pro.jsonl":
        (folder / name).write_text(first("tasks.md", "json"))
    real = shop.Shop()
    (folder / "orders.json").write_text(json.dumps([*real.orders.values()]))
    with (folder / "customers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([real.customers["C100"], *map(dict.values, real.customers.values())])

    commands = re.findall(r"^    toolfarm (.+)", prose(ROOT / "docs" / page), re.M)
    assert commands
    for command in commands:
        done = CliRunner().invoke(make_app(), shlex.split(command), env={"TOOLFARM_JOBS": "1"}, catch_exceptions=False)
        assert done.exit_code == 0, f"toolfarm {command}\n{done.output}"
