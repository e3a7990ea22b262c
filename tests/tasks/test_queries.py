import pytest
from pydantic import ValidationError
from serving.ruled import write_ruled_shop

from toolfarm.environments.tasks import queries
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.task import Task

CANCELLED = "SELECT status = 'cancelled' FROM orders WHERE id = 'O501'"
ORDER = {"customer_id": "C100", "sku": "NEW", "quantity": 2}


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    farm = write_ruled_shop(tmp_path_factory.mktemp("farm"))

    def attempt(query, *others, turns=(), **fields):
        assertions = [{"kind": "sql", "query": query, **fields}, *others]
        task = Task(id="t", instruction="Do it.", environments=["shop"], assertions=assertions, turns=list(turns))
        return Attempt.start(farm, Task.model_validate(task.to_json()))

    return attempt


def problems(trial):
    return [check["message"] for check in trial.grade()["checks"] if not check["passed"]]


def cancel(trial, order):
    trial.episode.call("cancel_order", {"order_id": order})


def test_a_query_passes_once_it_is_true_and_allows_no_change_that_it_does_not_need(attempt):
    trial = attempt(CANCELLED, about="O501 is cancelled")
    assert problems(trial) == ["O501 is cancelled: the query should be true, but gives [[0]]"]
    cancel(trial, "O501")
    assert (trial.grade()["passed"], trial.grade()["reward"]) == (True, 1)
    cancel(trial, "O503")
    [problem] = problems(trial)
    assert problem.startswith("orders record O503: status should have stayed")


def test_rows_match_in_any_order_and_a_second_new_record_is_a_stray(attempt):
    query = "SELECT DISTINCT sku, quantity * 0.1 + 0.1, id > '' FROM orders WHERE id LIKE 'N%' ORDER BY 1"
    trial = attempt(query, rows=[["OTHER", 0.3, True], ["NEW", 0.3, 1.0]])
    trial.episode.call("create_order", ORDER)
    assert len(problems(trial)) == 1
    trial.episode.call("create_order", ORDER | {"sku": "OTHER"})
    assert trial.grade()["passed"]
    trial.episode.call("create_order", ORDER)
    assert "was created, which was not asked for" in problems(trial)[0]


@pytest.mark.parametrize(("may_change", "passed"), [([], False), (["customers"], True), (["customers.city"], True)])
def test_other_effects_must_be_named(attempt, may_change, passed):
    trial = attempt(CANCELLED, may_change=may_change)
    cancel(trial, "O501")
    trial.episode.call("move_customer", {"customer_id": "C100", "city": "Oslo"})
    assert trial.grade()["passed"] == passed


def test_a_query_that_holds_from_the_start_earns_nothing(attempt):
    trial = attempt("SELECT count(*) FROM orders, json_each('[1]')")
    assert (trial.grade()["passed"], problems(trial)) == (False, [])


@pytest.mark.parametrize(("orders", "turns"), [(["O501", "O503"], [True, True]), (["O503", "O501"], [False, False])])
def test_a_query_sees_the_end_of_its_own_turn(attempt, orders, turns):
    second = {"kind": "sql", "query": CANCELLED.replace("O501", "O503")}
    trial = attempt(CANCELLED, second, turn=0, turns=["Now the other."])
    for order in orders:
        cancel(trial, order)
        trial.end_turn()
    assert trial.grade()["turns"] == turns


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "WITH a AS (SELECT 1) DELETE FROM orders",
        "SELECT 1; DROP TABLE orders",
        "ATTACH ':memory:' AS other",
        "PRAGMA user_version",
        "SELECT ?",
        "SELEC 1",
        "",
    ],
)
def test_anything_but_one_select_is_refused_when_the_task_is_read(attempt, query):
    with pytest.raises(ValidationError, match="not one SELECT"):
        attempt(query)


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ("SELECT * FROM nowhere", "no such table"),
        ("SELECT * FROM pragma_database_list", "not authorized"),
        ("SELECT load_extension('nothing')", "not authorized"),
        ("SELECT RANDOM()", "not authorized"),
        ("SELECT zeroblob(1e9)", "too big"),
        (f"{ENDLESS} SELECT i FROM n", "more than 1,000 rows"),
        (f"{ENDLESS} SELECT count(*) FROM n", "more than 50,000 steps"),
    ],
)
def test_a_query_that_goes_too_far_is_a_failed_check_that_says_why(attempt, monkeypatch, query, says):
    monkeypatch.setattr(queries, "MAX_STEPS", 50_000)
    [problem] = problems(attempt(query))
    assert says in problem
