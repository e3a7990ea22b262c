import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.patterns import fits
from toolfarm.environments.tasks.spelling import mentions
from toolfarm.environments.tasks.task import Task

CANCELLED = {"kind": "updated", "table": "orders", "key": "O500", "fields": {"status": "cancelled"}}
ORDER = {"customer_id": "C100", "sku": "SKU-10", "quantity": 2}


def attempt(farm, *assertions, **fields):
    task = {"id": "t", "instruction": "Do it.", "environments": ["shop", "desk"], "assertions": assertions, **fields}
    return Attempt.start(farm, Task.model_validate(task))


def failures(verdict):
    return [check for check in verdict["checks"] if not check["passed"]]


def test_a_failed_check_names_the_table_record_field_and_both_values(farm):
    trial = attempt(farm, {"kind": "updated", "table": "customers", "key": "C100", "fields": {"city": "Oslo"}})
    trial.episode.call("move_customer", {"customer_id": "C100", "city": "Bergen"})
    [check] = failures(trial.grade())
    assert check["message"] == 'customers record C100: city should be "Oslo", but is "Bergen"'
    assert [check[name] for name in ("table", "record", "field", "expected")] == ["customers", "C100", "city", "Oslo"]


def test_extra_reads_and_refused_attempts_cost_nothing_but_a_stray_write_fails(farm):
    trial = attempt(farm, CANCELLED)
    for tool, order in [("get_order", "O501"), ("cancel_order", "O502"), ("cancel_order", "O500")]:
        trial.episode.call(tool, {"order_id": order})
    assert trial.grade()["passed"]
    trial.episode.call("cancel_order", {"order_id": "O501"})
    verdict = trial.grade()
    assert (verdict["passed"], verdict["reward"], failures(verdict)[0]["record"]) == (False, 0.5, "O501")


def test_what_is_true_at_the_start_earns_nothing_and_fails_if_broken(farm):
    trial = attempt(farm, CANCELLED, {"kind": "kept", "table": "orders", "key": "O501"})
    assert trial.grade()["reward"] == 0
    trial.episode.call("cancel_order", {"order_id": "O501"})
    assert "kept" in [check["kind"] for check in failures(trial.grade())]


@pytest.mark.parametrize("right", [True, False])
def test_a_new_id_has_to_be_the_same_wherever_it_is_named(farm, right):
    trial = attempt(
        farm,
        {"kind": "created", "table": "orders", "fields": {"id": {"$new": "order"}, **ORDER}},
        {"kind": "created", "table": "tickets", "fields": {"subject": {"$text": ["Chase ", {"$new": "order"}]}}},
    )
    made = trial.episode.call("create_order", ORDER).value["id"]
    trial.episode.call("create_ticket", {"order_id": made, "subject": f"Chase {made if right else 'O500'}"})
    assert trial.grade()["passed"] == right


@pytest.mark.parametrize(("cities", "passed"), [(["Oslo", "Turin"], True), (["Turin"], False)])
def test_an_intermediate_state_has_to_be_passed_through(farm, cities, passed):
    place = {"table": "customers", "key": "C100"}
    trial = attempt(
        farm,
        {"kind": "reached", **place, "fields": {"city": "Oslo"}},
        {"kind": "updated", **place, "fields": {"city": "Turin"}},
    )
    for city in cities:
        trial.episode.call("move_customer", {"customer_id": "C100", "city": city})
    assert trial.grade()["passed"] == passed


def test_each_turn_is_judged_by_its_own_assertions(farm):
    trial = attempt(farm, CANCELLED | {"turn": 0}, CANCELLED | {"key": "O501"}, turns=["And the next."])
    assert trial.end_turn() == "And the next."
    trial.episode.call("cancel_order", {"order_id": "O501"})
    assert trial.grade()["turns"] == [False, True]


def test_calls_that_the_farm_was_unsure_of_are_counted(farm):
    trial = attempt(farm, CANCELLED)
    trial.episode.call("create_order", {"customer_id": "C100"})
    assert trial.grade()["doubtful_calls"] == 1


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("It comes to $1,250.50.", 1250.5, True),
        ("It comes to 11250.5", 1250.5, False),
        ("Basic Economy", "basic_economy", True),
        ("unpaid", "paid", False),
        ("Due on May 5th, 2024", "2024-05-05", True),
        ("Due 5 May 2024", "2024-05-05", True),
        ("Due on May 15, 2024", "2024-05-05", False),
    ],
)
def test_an_answer_may_be_written_in_any_usual_way(text, value, expected):
    assert mentions(text, value) == expected


@given(st.lists(st.dictionaries(st.sampled_from("ab"), st.integers(0, 3), min_size=2), max_size=8), st.randoms())
def test_a_list_fits_in_any_order_but_not_with_an_item_more(items, draw):
    shuffled = draw.sample(items, len(items))
    assert fits(items, shuffled, {})
    assert not fits(items, [*shuffled, {"a": 0, "b": 0}], {})


@pytest.mark.parametrize(
    ("expected", "actual", "alike"),
    [
        ("2026-03-04T15:00:00Z", "2026-03-04T16:00:00+01:00", True),
        ("2026-03-04T15:00:00Z", "2026-03-04T15:00:00+01:00", False),
        ("Parts arrive tomorrow.", "Parts arrive tomorrow", True),
        ("Parts arrive tomorrow.", "Parts arrive tomorrow?", False),
        ({"$text": ["See ", {"$new": "ticket"}, "."]}, "See T7", True),
    ],
)
def test_a_moment_and_a_last_full_stop_may_be_written_either_way(expected, actual, alike):
    assert fits(expected, actual, {}) == alike


def test_a_message_shows_only_the_items_in_which_two_long_lists_differ(farm):
    shared = [f"a long line that both lists have, number {number}" for number in range(9)]
    row = {"id": "C100", "city": "Leeds", "notes": [*shared, "old"]}
    records = [{"environment": "shop", "table": "customers", "key": "C100", "row": row}]
    wanted = {"notes": [*shared, {"$text": ["see ", {"$new": "order"}]}]}
    trial = attempt(farm, {"kind": "updated", "table": "customers", "key": "C100", "fields": wanted}, records=records)
    [check] = failures(trial.grade())
    assert check["message"] == 'customers record C100: notes lacks ["see <a new id>"], and should not hold ["old"]'


def test_traps_are_kept_in_the_form_of_the_contract(farm):
    step = {"tool": "cancel_order", "arguments": {"order_id": "O501"}, "write": True}
    traps = [{"name": "the other order", "steps": [step], "answer": None}]
    assert attempt(farm, CANCELLED, traps=traps).task.to_json()["traps"] == traps
    with pytest.raises(ValueError, match="turn 1 is named"):
        attempt(farm, CANCELLED, traps=[{"name": "late", "steps": [step | {"turn": 1}]}])
