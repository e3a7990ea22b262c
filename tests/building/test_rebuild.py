import copy
import json
import random
import shutil

import pytest
from desk import TOOLS, Desk, record, said, session, visit
from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app
from toolfarm.errors import FarmError
from toolfarm.replay.reading import write_traces
from toolfarm.replay.trace import Call, Trace, text_result


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return toolfarm.build(record(), tmp_path_factory.mktemp("desk") / "farm")


@pytest.fixture
def farm(built, tmp_path):
    return shutil.copytree(built.path, tmp_path / "farm")


def run(*words):
    done = CliRunner().invoke(make_app(words[0]), list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in words else done.stdout


def test_recordings_that_agree_keep_every_rule(built, farm):
    done = toolfarm.rebuild(farm, record(2, seed=1))
    assert (done.added, done.learning.relearned, done.learning.calls) == (2, {}, 8)
    assert len(done.farm.traces()) == 22 and [*done.farm.environments] == [*built.environments]
    assert run("diff", built.path, farm, "--json")["rules"] == {"added": [], "removed": [], "changed": {}}


def test_a_record_never_seen_is_added_without_learning(built, farm):
    done = toolfarm.rebuild(farm, [visit("new", Desk(), ("get_person", {"login": "ada"}))])
    assert (done.learning.relearned, done.learning.records, done.learning.right) == ({}, 1, 0)
    assert said(done.farm.episode(), "get_person", login="ada")["room"] == "printer-0"
    assert "1 added\n  + ada" in run("diff", built.path, farm).lower()


def test_only_the_contradicted_service_is_learned_again(built, farm):
    desk = Desk()
    desk.list_tickets = lambda page=1: {"error": "page must be at least 1"}
    done = toolfarm.rebuild(farm, [visit(f"new{n}", desk, ("list_tickets", {"page": -n})) for n in range(3)])
    assert [*done.learning.relearned] == ["desk"] and "list_tickets" in done.learning.relearned["desk"]
    assert done.learning.kept == ["staff"]
    episode = done.farm.episode()
    assert said(episode, "get_person", login="lou")["name"] == "Lou"
    assert said(episode, "create_ticket", subject="New", owner="lou")["id"] == 113


def test_a_contradicted_rule_is_fitted_again_without_a_new_trial(built, farm):
    desk, stages = Desk(), set()
    desk.get_person = lambda login: {"error": f"{login} is on leave"} if login.startswith("x") else None
    new = [visit(f"new{n}", desk, ("get_person", {"login": f"x{n}"})) for n in range(3)]
    done = toolfarm.rebuild(farm, new, progress=lambda stage, *_: stages.add(stage))
    assert [*done.learning.relearned] == ["staff"] and not done.learning.unmended
    assert said(done.farm.episode(), "get_person", login="x9") == {"error": "x9 is on leave"}
    assert not any("forecast" in stage for stage in stages)
    assert done.farm.report()["forecast"] == built.report()["forecast"] | {"from_episodes": 20}
    assert done.farm.report()["decisions"] == built.report()["decisions"]


def test_a_forecast_can_be_asked_for_later(tmp_path):
    farm = toolfarm.build(record(8), tmp_path / "farm", forecast=False).path
    assert "Forecast for new episodes" in run("rebuild", farm, "--forecast")
    assert run("show", farm, "--json")["forecast"]["calls"] is not None
    write_traces(record(10), tmp_path / "more.jsonl")
    run("rebuild", farm, tmp_path / "more.jsonl", "--forecast")
    assert "from_episodes" not in run("show", farm, "--json")["forecast"]


def test_a_new_service_whose_table_has_a_taken_name_stays_apart(farm):
    def lookup(number):
        person = {"login": f"user{number}", "name": f"Guest {number}", "room": f"hall-{number}"}
        return Call("find_person", {"login": person["login"]}, text_result(json.dumps(person)), "guests")

    done = toolfarm.rebuild(farm, [Trace(f"g{n}", [lookup(n), lookup(n + 1)]) for n in range(6)])
    assert [*done.learning.relearned] == ["guests"] and done.tools.added == ["guests/find_person"]
    episode = done.farm.episode()
    assert said(episode, "find_person", login="user3")["room"] == "hall-3"
    assert episode.call("get_person", {"login": "user3"}).source != "state" or episode.calls[-1]["refused"]
    tables = [name for one in done.farm.environments.values() for name in one.model.tables]
    assert len(tables) == len({*tables}) == 3


def test_a_file_that_has_grown_adds_only_its_new_episodes(farm, tmp_path):
    write_traces([*record(), *record(1, seed=2)], tmp_path / "all.jsonl")
    assert "Added 1 episode, and skipped 20" in run("rebuild", farm, tmp_path / "all.jsonl")


def test_tools_that_changed_or_went_are_reported(farm, tmp_path):
    trace, tools = session("new", Desk(), random.Random(3)), copy.deepcopy(TOOLS)
    tools["desk"][1]["description"] = "Now with words."
    del tools["desk"][3]
    trace.tools = tools
    write_traces([trace], tmp_path / "new.jsonl")
    found = run("rebuild", farm, tmp_path / "new.jsonl", "--json")["tools"]
    assert found["changed"] == {"desk/get_ticket": ['description: (nothing) -> "Now with words."']}
    assert found["no_longer_listed"] == ["close_ticket"]
    assert toolfarm.Farm.open(farm).episode().tools["get_ticket"]["description"] == "Now with words."


def test_the_export_and_the_redaction_are_remembered(tmp_path):
    export = tmp_path / "tickets.json"
    export.write_text(json.dumps({"tickets": [*Desk().tickets.values()]}))
    toolfarm.build(record(8), tmp_path / "farm", state=export, redactor=toolfarm.Redactor(patterns=["hush-\\d+"]))
    export.unlink()
    with pytest.raises(FarmError, match="1 --redact pattern"):
        toolfarm.rebuild(tmp_path / "farm")
    assert run("check", tmp_path / "farm", "--json")["calls"] > 0.9
    assert "again: no recordings were given" in run("rebuild", tmp_path / "farm", "--redact", "hush-\\d+")
    assert said(toolfarm.Farm.open(tmp_path / "farm").episode(), "get_ticket", id=101)["owner"] == "ada"


def test_a_farm_does_not_differ_from_its_copy(built, farm):
    assert run("diff", built.path, farm) == "The farms are the same.\n"
