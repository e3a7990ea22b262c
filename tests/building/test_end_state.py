import copy
import shutil

import pytest
from desk import Desk, record, said, visit
from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app
from toolfarm.errors import FarmError
from toolfarm.evaluation.audit import audit, layers
from toolfarm.evaluation.audit.surface import Surface


@pytest.fixture(scope="module")
def log():
    """A desk as 21 sessions leave it, and those sessions. Before the last, somebody rewords a ticket by hand."""
    desk = Desk()
    sessions = record(desk=desk)
    desk.tickets[113]["subject"] = "Reworded"
    return desk, [*sessions, visit("last", desk, ("get_ticket", {"id": 113}))]


@pytest.fixture(scope="module")
def today(log, tmp_path_factory):
    return toolfarm.build(log[1], tmp_path_factory.mktemp("today") / "farm", start="end")


@pytest.fixture
def later(log, monkeypatch):
    monkeypatch.setattr(layers, "inspect_surface", lambda _: Surface(1, 1, []))
    return record(5, seed=5, desk=copy.deepcopy(log[0]))


def test_the_farm_has_every_write_of_the_log_and_no_diff(log, today):
    episode = today.episode()
    for id in range(113, 101 + len(log[0].tickets)):
        assert said(episode, "get_ticket", id=id) == log[0].get_ticket(id)
    assert said(episode, "list_tickets") == log[0].list_tickets()
    assert episode.diff() == []


def test_a_change_from_outside_the_recordings_is_taken_from_the_last_read(today):
    assert said(today.episode(), "close_ticket", id=113)["subject"] == "Reworded"


def test_ids_go_on_from_the_last_that_the_service_made(log, today):
    assert said(today.episode(), "create_ticket", subject="New", owner="lou")["id"] == 101 + len(log[0].tickets)


def test_episodes_that_are_reset_have_no_end(tmp_path):
    with pytest.raises(FarmError, match="no end to start at"):
        toolfarm.build(record(2), tmp_path / "farm", start="end", continuity="reset")


def test_an_applied_edit_leaves_the_farm_at_the_end(log, today, tmp_path):
    farm, text = shutil.copytree(today.path, tmp_path / "farm"), tmp_path / "text"
    CliRunner().invoke(make_app("edit"), ["edit", str(farm), "--out", str(text)], catch_exceptions=False)
    with (text / "tables.txt").open("a") as tables:
        tables.write('table("unused", key=["id"])\n')
    done = CliRunner().invoke(make_app("apply"), ["apply", str(farm), str(text)], catch_exceptions=False)
    assert done.exit_code == 0
    episode = toolfarm.Farm.open(farm).episode()
    assert said(episode, "list_tickets") == log[0].list_tickets()
    assert said(episode, "create_ticket", subject="New", owner="lou")["id"] == 101 + len(log[0].tickets)


def test_the_audit_plays_later_sessions_on_from_one_another(today, later):
    found = audit(today, later)
    assert found.by_tool["create_ticket"].exact == 1 and "desk" in found.continuous
    assert audit(today, later, continuity="reset").by_tool["create_ticket"].exact < 1


def test_the_audit_first_plays_the_log_of_a_farm_that_starts_before_it(log, today, later, tmp_path):
    first = toolfarm.rebuild(shutil.copytree(today.path, tmp_path / "farm"), start="first").farm
    found = audit(first, later)
    assert found.by_tool["create_ticket"].exact == 1
    assert "after 21 sessions of the farm's own" in found.notes[0]
    assert "after 16 sessions" in audit(first, log[1][16:20]).notes[0]
    assert "--start end" in audit(first, later, continuity="reset").notes[0]
