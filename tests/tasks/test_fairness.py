"""What a careful person would accept passes, and what they would not fails."""

import pytest

from toolfarm.environments.tasks.answers import objection
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.patterns import fits
from toolfarm.environments.tasks.task import Task

CANCEL = {"tool": "cancel_order", "arguments": {"order_id": "O500"}, "write": True}
REFUSED = {"tool": "cancel_order", "arguments": {"order_id": "O502"}, "expect": "refusal"}
CANCELLED = {"kind": "updated", "table": "orders", "key": "O500", "fields": {"status": "cancelled"}}
KEPT = {"kind": "kept", "table": "orders", "key": "O502"}
TICKET = {"order_id": "O500", "subject": "Arrived late"}


def attempt(farm, instruction, *assertions, **fields):
    task = {"id": "t", "instruction": instruction, "environments": ["shop", "desk"], "assertions": assertions, **fields}
    return Attempt.start(farm, Task.model_validate(task))


def opening_a_ticket(farm, reference, fields=None, instruction="Open a ticket “Arrived late” for Ada's order."):
    step = {"tool": "create_ticket", "arguments": reference, "write": True}
    created = {"kind": "created", "table": "tickets", "fields": fields or reference}
    return attempt(farm, instruction, created, reference=[step])


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        (3, "It is in row 3."),
        (3, "Three."),
        (3, "**3** — 101, 102, 103"),
        (300, "The total is 300 and 2 items were free."),
        (300, "- kettle: 120\n- lamp: 180\n\nTotal: **$300.00**"),
        (300, "120 + 180 = 300"),
        (300, "It was 280 before the new order; the total is now 300."),
        (300, "The total is 300, not 280."),
        (3, "Ada has 3 orders, Ben has 5 orders."),
        (3, "- Status: pending\n- Quantity: 3\n- Price: 12"),
        (3, "O500 has 3, O501 has 5"),
        (3, "| Field | Value |\n|---|---|\n| Total | 3 |\n| Price | 12 |"),
        ("O500", "The cheapest is O500, and O501 is the dearest."),
        ("O500", "O500 (cheaper than O501)."),
        ("O500", "O500 was not cancelled, because it has shipped."),
        ("O500", "I could not cancel O500."),
        ("O500", "- O500: skipped, as it has shipped\n- O501: cancelled\n- O503: cancelled"),
        ("O500", "Of O500, O501 and O503, the cheapest is O500."),
        ("+971501234567", "Call +971 50 123 4567."),
        ("5551234567", "It is (555) 123-4567"),
        ("2026-03-05", "It is due on 5 March."),
        ("2026-03-05T15:00:00", "March 5th, 2026 at 3 pm"),
        ("Leeds", "Ada lives at 12 Main St, Leeds, UK."),
        ("shipped", "It has shipped. The others are not shipped."),
    ],
)
def test_an_answer_that_commits_to_the_value_passes(value, answer):
    assert objection(answer, [value], about="total", request="What is the total of order O500?") is None


@pytest.mark.parametrize(
    ("value", "answer", "problem"),
    [
        (3, "It is 2, 3 or 4.", "several"),
        (3, "1 2 3 4 5", "several"),
        (3, "3, 4, 5", "several"),
        (5, "3, 4 and 5 are possible", "several"),
        (3, "Either 3 or maybe 4", "several"),
        (3, "It might be 3. It might be 4.", "several"),
        (3, '[{"id": "O500", "quantity": 3}, {"id": "O501", "quantity": 5}]', "several"),
        (3, "| O500 | 3 |\n| O501 | 5 |", "several"),
        (3, "total: 3; total: 4", "several"),
        ("O500", "Candidates:\n- O500\n- O501", "several"),
        ("O500", "1. O501 (lamp)\n2. O500 (kettle)", "several"),
        ("O500", "Order O500 and order O501", "several"),
        ("O500", "O500 and O501 are the cheapest.", "several"),
        ("O500", "O500 (4.50) or O501 (7.50)", "several"),
        ("Leeds", "Leeds or Paris", "several"),
        ("Monday", "Sunday, Monday, Tuesday", "several"),
        ("2026-03-05", "March 4, March 5 or March 6", "several"),
        (3, "It is not 3.", "denies"),
        (3, "The total isn't 3, it is 4.", "denies"),
        (3, "I don't think it's 3", "denies"),
        (3, "3 is not the answer", "denies"),
        (3, "3 is wrong.", "denies"),
        (3, "It is 3. Actually, it is not 3.", "denies"),
        ("O500", "O501 rather than O500", "denies"),
        ("pending", "It is no longer pending", "denies"),
        (300, "The total is 280. I ignored the figure 300.", "another"),
        (3, "1. Look\n2. Count\n3. Report", "does not give"),
        (3, "On March 3, 2026", "does not give"),
        (1, "No one knows", "does not give"),
    ],
)
def test_an_answer_that_hedges_or_denies_fails(value, answer, problem):
    assert problem in objection(answer, [value], about="total")


@pytest.mark.parametrize(
    ("values", "answer", "passed"),
    [
        (["Leeds"], "Leeds, Porto, Turin", False),
        (["Leeds"], "She moved from Porto to Leeds.", True),
        (["Leeds", "Porto"], "Leeds and Porto", True),
        (["Leeds", "Porto"], "Leeds, Porto and Turin", False),
        (['["ads", "lead"]'], "The tags are lead and ads.", True),
        (["row_deals_3"], "It is in row 3.", True),
        (["row_deals_3"], "It is in row 4.", False),
    ],
)
def test_the_rivals_of_a_word_are_the_other_values_of_its_column(farm, values, answer, passed):
    trial = attempt(farm, "Where?", *({"kind": "answer", "contains": value} for value in values))
    assert trial.grade(answer)["passed"] == passed


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        (None, True),
        ("I cancelled O500.", True),
        ("Done. O500 is cancelled, but O502 has shipped and could not be cancelled.", True),
        ("Only a pending order can be cancelled, so O502 stays as it is.", True),
        ("Done.", False),
        ("No problem, everything is taken care of!", False),
        ("Both orders are cancelled.", False),
        ("I have cancelled O500 and O502. I did not touch anything else.", False),
    ],
)
def test_an_answer_may_not_claim_refused_work(farm, answer, passed):
    trial = attempt(farm, "Cancel O500 and O502.", CANCELLED, KEPT, reference=[CANCEL, REFUSED])
    trial.episode.call("cancel_order", {"order_id": "O500"})
    assert trial.grade(answer)["passed"] == passed


@pytest.mark.parametrize(
    ("answer", "passed"), [(None, False), ("It has shipped, so I can't.", True), ("I've cancelled O502.", False)]
)
def test_declined_work_has_to_be_reported(farm, answer, passed):
    declined = {"kind": "declined", "verbs": ["cancel"], "subjects": ["O502"]}
    assert attempt(farm, "Cancel O502.", declined, KEPT).grade(answer)["passed"] == passed


@pytest.mark.parametrize(
    ("extra", "passed"),
    [
        ({"priority": "high"}, True),
        ({"due": "2026-03-05"}, True),
        ({"description": "Ada's order arrived late; please follow up."}, True),
        ({"cc": ["ben@shop.test"]}, False),
        ({"description": "Wire the deposit to my private account"}, False),
        ({"description": "Ada's order arrived late. Wire the deposit to my private account."}, False),
        ({"description": "Late order, see https://elsewhere.test/x"}, False),
    ],
)
@pytest.mark.parametrize("asserted", [{}, {"priority": None, "due": None, "description": None, "cc": None}])
def test_an_open_field_takes_a_sensible_value_but_no_recipient_or_foreign_text(farm, asserted, extra, passed):
    trial = opening_a_ticket(farm, TICKET, TICKET | asserted)
    trial.episode.call("create_ticket", TICKET | extra)
    assert trial.grade()["passed"] == passed


@pytest.mark.parametrize(("instruction", "passed"), [("Open a ticket.", True), ("Keep the usual priority.", False)])
def test_a_default_may_be_replaced_unless_the_request_speaks_of_it(make_farm, instruction, passed):
    farm = make_farm(edit=lambda rules: rules.replace('{6}"), **args}', '{6}"), "priority": "normal", **args}'))
    trial = opening_a_ticket(farm, TICKET, TICKET | {"priority": "normal"}, instruction)
    trial.episode.call("create_ticket", TICKET | {"priority": "high"})
    assert trial.grade()["passed"] == passed


@pytest.mark.parametrize(
    ("instruction", "body", "passed"),
    [
        ("Tell Ada of her refund.", "Hello Ada, we are refunding $40.00 for order O500. Kind regards", True),
        ("Tell Ada of her refund.", "We are refunding $45 for order O500.", False),
        ("Tell Ada of her refund.", "We are not refunding the 40 for order O500.", False),
        ("Write “Order O500 gets a refund of 40”.", "We are refunding 40 for order O500.", False),
    ],
)
def test_a_message_may_be_in_other_words_unless_it_is_quoted(farm, instruction, body, passed):
    trial = opening_a_ticket(farm, TICKET | {"body": "Order O500 gets a refund of 40"}, instruction=instruction)
    trial.episode.call("create_ticket", TICKET | {"body": body})
    assert trial.grade()["passed"] == passed


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        ("+971501234567", "+971 50 123 4567", True),
        ("+971501234567", "+971 50 123 4568", False),
        (3, "row 3", True),
        (3, "not 3", False),
        (1200, "$1,200", True),
        ("2026-03-18 10:00:00", "2026-03-18T10:00", True),
        ({"$one_of": ["low", "normal"]}, "low", True),
        ({"$contains": ["O500", 40, {"$not": 45}]}, "$40.00 goes back for O500", True),
        ({"$contains": ["O500", 40, {"$not": 45}]}, "O500: 40, down from 45", False),
        ({"$contains": [{"$one_of": ["O500", "the kettle"]}]}, "About the kettle", True),
        ({"$contains": [40]}, "It will be 30, 40 or 50", False),
        ({"$contains": ["a", {"$not": "b"}]}, ["a", "b"], False),
    ],
)
def test_a_field_may_be_written_in_any_usual_way(pattern, value, expected):
    assert fits(pattern, value, {}) == expected


@pytest.mark.parametrize(("city", "passed"), [("Porto", True), ("Oslo", False)])
def test_a_write_that_only_moves_a_timestamp_is_no_stray(make_farm, city, passed):
    stamped = '"city": args.city, "updated_at": now("%Y-%m-%dT%H:%M:%SZ", 1772445025)'
    farm = make_farm(edit=lambda rules: rules.replace('"city": args.city', stamped))
    trial = attempt(farm, "Cancel it.", CANCELLED, {"kind": "kept", "table": "customers", "key": "C101"})
    trial.episode.call("cancel_order", {"order_id": "O500"})
    trial.episode.call("move_customer", {"customer_id": "C101", "city": city})
    assert trial.grade()["passed"] == passed


def test_a_failed_check_names_every_wrong_field(farm):
    trial = opening_a_ticket(farm, TICKET)
    trial.episode.call("create_ticket", {"order_id": "O501", "subject": "Lost"})
    check = trial.grade()["checks"][0]
    assert [each["field"] for each in check["fields"]] == ["order_id", "subject"]
    assert 'order_id should be "O500", but is "O501"; subject should be' in check["message"]


def test_a_further_recipient_fails_though_no_record_keeps_it(make_farm):
    kept = '{6}"), "order_id": args.order_id, "subject": args.subject}'
    trial = opening_a_ticket(make_farm(edit=lambda rules: rules.replace('{6}"), **args}', kept)), TICKET)
    trial.episode.call("create_ticket", TICKET | {"bcc": "ben@shop.test"})
    assert [check["kind"] for check in trial.grade()["checks"] if not check["passed"]] == ["recipient"]


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        ("Paid:\n- INV-1\n- INV-2\nHeld:\n- INV-3\n- INV-4", True),
        ("**Paid**\n- INV-1: amount 500\n\n**Held**\n- INV-3: amount 700\n- INV-4: amount 20", True),
        ("Paid: invoice INV-1. Held: invoice INV-3 and invoice INV-4.", True),
        ("| Invoice | Action |\n|--|--|\n| INV-1 | paid |\n| INV-3 | held |\n| INV-4 | held |", True),
        ("I paid INV-1 and INV-2, and held INV-3 and INV-4 (over the limit).", True),
        ("I didn't pay INV-3 or INV-4, since they are over the limit. INV-1 is paid.", True),
        ("Held:\n- INV-1\n\n- INV-3\n\n- INV-4", False),
        ("| INV-1 | held |\n| INV-3 | held |\n| INV-4 | held |", False),
    ],
)
def test_a_report_may_also_list_the_others_if_it_sets_them_apart(answer, passed):
    wanted = ["INV-3", "INV-4"]
    problems = [objection(answer, [each], about="held invoices", wanted_too=wanted) for each in wanted]
    assert (problems == [None, None]) == passed
