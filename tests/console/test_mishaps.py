"""The console in headless Chromium, used as people use it: with double clicks, reloads and a server that falters."""

import re

import pytest
from console.driving import cancel, card, expect, follow, picture, press, shows, turn_to
from console.farms import two_desks

from toolfarm.environments.tasks.task import Task
from toolfarm.evaluation.report import tables
from toolfarm.evaluation.report.store import RunStore
from toolfarm.evaluation.run.records import Plan, PlannedTask, Transcript, Trial, start_run
from toolfarm.server import Settings, running

pytestmark = pytest.mark.peers


def test_a_double_click_calls_once_and_what_was_typed_outlasts_another_tool_and_a_failed_poll(visit, server):
    with server.client() as client, client.episode(task="cancel") as episode:
        page = visit(server, f"playground?episode={episode.id}&tool=move_customer")
        page.get_by_label("customer_id").fill("C100")
        page.get_by_label("city").fill("Porto")
        page.get_by_label("Final answer").fill("Half a thought")
        follow(page, "get_order")
        expect(page.get_by_label("order_id")).to_be_visible()
        follow(page, "move_customer")
        page.route("**/console/progress", lambda route: route.abort())
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")
        page.unroute("**/console/progress")
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.get_by_label("Final answer")).to_have_value("Half a thought")

        # The second click comes after the answer to the first, as it does on a fast server.
        page.get_by_role("button", name="Call", exact=True).click()
        expect(card(page, "Answer")).to_contain_text("Porto")
        page.get_by_role("button", name="Call", exact=True).dispatch_event("click", {"detail": 2})
        follow(page, "get_order")
        page.get_by_label("order_id").fill("O501")
        page.get_by_role("button", name="Call", exact=True).dblclick()
        expect(card(page, "Answer")).to_contain_text("O501")
        assert [call["tool"] for call in episode.calls()] == ["move_customer", "get_order"]


def test_a_verdict_goes_when_the_answer_or_the_episode_changes(visit, server):
    with server.client() as client, client.episode(task="cancel") as episode:
        page = visit(server, f"playground?episode={episode.id}")
        cancel(page, "O501")
        verdict = card(page, "Your task").locator(".badge")
        press(page, "Grade")
        expect(verdict).to_have_text("passed")
        page.get_by_label("Final answer").fill("Something else")
        expect(verdict).to_have_count(0)
        press(page, "Grade")
        expect(verdict).to_have_text("passed")
        episode.reset()
        episode.call("cancel_order", {"order_id": "O503"})
        expect(verdict).to_have_count(0)


def test_a_shared_episode_is_reset_only_after_a_question_and_a_fork_leads_back_to_it(visit, server):
    page, questions = visit(server, "playground?episode=standing-shop"), []
    cancel(page, "O501")
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    press(page, "Reset")
    press(page, "Fork")
    shows(page, "This is a fork of standing-shop")
    expect(card(page, "Changes since the start")).to_contain_text("O501")
    picture(page, "fork")
    follow(page, "standing-shop")
    expect(page.locator(".forked")).to_have_count(0)
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Reset")
    shows(page, "No record has changed.")
    assert len(questions) == 1 and "Other clients" in questions[0]


def test_tools_go_by_their_served_names_and_records_can_be_found_opened_and_reloaded(visit, tmp_path):
    with running(two_desks(tmp_path / "farm")) as server:
        page = visit(server, "environment?name=crm&tool=crm__close")
        expect(page.locator(".choices .label")).to_have_text(["close"])
        follow(page, "Tables")
        press(page, "Next")
        shows(page, "51 to 60 of 60")
        page.reload()
        shows(page, "51 to 60 of 60")
        page.get_by_label("Find a record").fill(' "see C:\\temp" ')
        expect(page.locator("tbody tr")).to_have_text([re.compile("^N7")])
        page.reload()
        expect(page.get_by_label("Find a record")).to_have_value(' "see C:\\temp" ')
        page.locator("tbody summary").press("Enter")
        expect(page.locator("tbody .code")).to_contain_text("to the very end.")
        picture(page, "cell")


def test_assertions_and_traps_are_shown_in_words(visit, shop_farm):
    fields = {"id": {"$new": "ticket"}, "at": {"$any": True}, "subject": {"$contains": ["O501", {"$not": 9}]}}
    assertions = [{"kind": "created", "table": "tickets", "fields": fields}, {"kind": "answer", "contains": 4}]
    traps = [{"name": "the older order", "steps": [{"tool": "get_order"}]}]
    task = Task(id="t", instruction="Do it.", environments=["shop"], assertions=assertions, traps=traps)
    with running(shop_farm, [task]) as server:
        page = visit(server, "task?id=t")
        said = card(page, "What must hold afterwards")
        expect(said.locator("b")).to_have_text(["A record in tickets is created", "The answer gives 4"])
        expect(said.locator("dd")).to_have_text(["a new id (ticket)", "anything with “O501” and not 9"])
        shows(page, "the older order")
        picture(page, "assertions")


def test_an_unfinished_run_has_no_rate_for_what_has_not_run_and_rounds_as_reports_do(visit, shop_farm, tmp_path):
    planned = [PlannedTask(id=name, digest=name, environments=[name]) for name in ("early", "late")]
    with start_run(tmp_path / "run", Plan(agent="idle", trials=3, tasks=planned)) as run:
        for number in range(3):
            run.save(Trial(task="early", trial=number, passed=number > 0, doubtful_calls=1), Transcript())
    with running(shop_farm, settings=Settings(runs=RunStore(tmp_path))) as server:
        page = visit(server, "runs")
        shows(page, "doubtful")
        turn_to(page, "run", name="run")
        rates = page.get_by_role("group", name="By environment").locator("td:last-child")
        expect(rates).to_have_text([tables.percent(2 / 3), "no grade yet"])
        shows(page, "cannot be trusted, because of the farm")
        picture(page, "unfinished")
