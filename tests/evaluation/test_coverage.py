import functools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.errors import SuiteError
from toolfarm.evaluation.coverage import suite_coverage
from toolfarm.synth.tasks.coverage import distance, distances, graph_coverage, measure

NAMES = ["get_a", "get_b", "find_a", "set_a", "set_b", "drop"]
WRITES = {"set_a", "set_b", "drop"}
PUBLISHED = {
    "airline": ("book*,cancel*,send*,update*", [50, 2.84, 3.76, 0.37, 2.60, 30]),
    "retail": ("cancel*,exchange*,return*,modify*", [114, 4.82, 4.89, 0.39, 3.23, 75]),
    "telecom": (None, [114, 4.53, 4.32, 0.38, 3.86, 94]),
}


def coverage(*arguments):
    return CliRunner().invoke(make_app("coverage"), ["coverage", *map(str, arguments)], catch_exceptions=False).stdout


@functools.cache
def by_definition(first, second):
    if not first or not second:
        return len(first) + len(second)
    one, other = first[0], second[0]
    alike = 0.33 if one.split("_")[0] == other.split("_")[0] else 0.66
    cost = 0 if one == other else alike if (one in WRITES) == (other in WRITES) else 1
    return min(
        by_definition(first[1:], second[1:]) + cost,
        by_definition(first[1:], second) + 1,
        by_definition(first, second[1:]) + 1,
    )


@pytest.mark.parametrize("domain", PUBLISHED)
def test_tau2_task_files_give_the_published_baseline(shared, domain):
    writes, published = PUBLISHED[domain]
    path = shared / f"corpora/tau2-tasks/{domain}.json"
    figures = json.loads(coverage(path, "--json", *(["--writes", writes] if writes else [])))
    names = "tasks", "mean_length", "wed", "ttr", "entropy", "unique_sequences"
    assert [round(figures[name], 2) for name in names] == published
    assert suite_coverage(path).writes == figures["writes"]


def test_the_worked_example_is_1_99_apart():
    first = ["get_user_details", "search_direct_flight", "book_reservation"]
    second = ["search_onestop_flight", "cancel_reservation"]
    assert distance(first, second, {"book_reservation", "cancel_reservation"}) == 1.99


@given(*[st.lists(st.sampled_from(NAMES), max_size=7).map(tuple)] * 2)
def test_the_distance_is_the_weighted_levenshtein(first, second):
    assert distance(first, second, WRITES) == pytest.approx(by_definition(first, second))


def test_a_matrix_of_several_blocks_holds_each_pairs_distance():
    draw = random.Random(0)
    sequences = [tuple(draw.choices(NAMES, k=draw.randrange(6))) for _ in range(300)]
    matrix = distances(sequences, WRITES)
    assert (matrix == distances(sequences, WRITES, sequences)).all()
    for row, column in zip(range(300), draw.sample(range(300), 300)):
        assert matrix[row, column] == pytest.approx(by_definition(sequences[row], sequences[column]))


def test_long_and_empty_sequences_are_measured():
    assert distance(["drop"] * 400, ["drop"] * 399, WRITES) == 1
    assert (measure([[]], ()).wed, measure([], ()).ttr) == (0, 0)


def test_an_edge_is_reached_when_a_task_has_its_ends_in_order():
    reached = graph_coverage([["a", "b", "c"]], "abcd", {("a", "c"): 3, ("c", "a"): 1})
    assert (reached.operations, reached.edges, reached.weighted_edges, reached.unused) == (0.75, 0.5, 0.75, ["d"])


def test_our_suites_say_which_steps_write_and_two_stand_side_by_side(farm, suite):
    first, _ = json.loads(coverage(suite, suite, "--farm", farm.path, "--json"))["suites"]
    assert (first["writes"], first["write_ratio"], first["wed"]) == (["cancel_order"], 1, pytest.approx(2 / 3))
    assert coverage(suite, suite).count("0.67") == 2


def test_a_file_of_something_else_and_a_misspelt_tool_are_refused(suite, tmp_path):
    (tmp_path / "traces.jsonl").write_text('{"calls": []}')
    with pytest.raises(SuiteError, match="task 1 has neither"):
        suite_coverage(tmp_path / "traces.jsonl")
    with pytest.raises(SuiteError, match="Its tools are cancel_order"):
        suite_coverage(suite, writes=["cancle*"])
