"""The resource learner, from few recordings, and the loop that chooses among proposals."""

import dataclasses
import random

import pytest
from learning.exams import record, sit
from learning.resource_services import Access, Ledger, Rainfall, Renders, Studio, notebook
from learning.untidy_services import Almanac, Clippings, Recipes, Tills, Workshop

import toolfarm
from toolfarm.environments.model.model import Model
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.rules.printer import show_rule
from toolfarm.errors import FarmError
from toolfarm.replay.definitions import resolve_tools
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.learn.accepting import Best
from toolfarm.synth.learn.hypothesis import Hypothesis, combine
from toolfarm.synth.learn.judge import Judge
from toolfarm.synth.learn.resources.learner import learn_resources
from toolfarm.synth.learn.resources.schema import Observation, Resource
from toolfarm.synth.learn.resources.structure.roles import find_naming_columns
from toolfarm.synth.learn.schema.infer import read_dataset

NOUNS = ["ticket", "order", "page", "limit", "result", "query", "item", "count", "user", "report", "key", "version"]


def hypothesis_of(make, count=None):
    traces = record(make, count or make.episodes, "learn")
    dataset = read_dataset(traces, traces[0].tools)
    return learn_resources(dataset.ops, dataset.traces)


def mistakes(hypothesis, make):
    verdict = Judge(record(make, 20, "exam")).play(hypothesis.model, hypothesis.rows)
    return [(call.operation, call.difference) for call in verdict.wrong]


@pytest.mark.parametrize(
    "make", [Studio, Access, Renders, Rainfall, Ledger, Clippings, Recipes, Workshop, Tills, Almanac]
)
def test_the_rules_alone_answer_new_episodes(make):
    assert mistakes(hypothesis_of(make), make) == []


def test_numbers_written_as_text_sort_as_numbers():
    hypothesis = hypothesis_of(Workshop)
    assert 'sort(found, "itemid", "natural")' in show_rule("list_items", hypothesis.model.operations["list_items"].rule)


def test_what_is_derived_is_not_stored():
    rows = hypothesis_of(Studio).rows
    card = next(iter(rows["cards"].values()))
    assert not card.keys() & {"link", "remark_count"}
    assert type(card["maker"]) is int


@pytest.mark.parametrize("noun", ["ticket", "order", *random.Random(14).sample(NOUNS[2:], 6)])
def test_renaming_a_noun_changes_nothing(noun):
    hypothesis = hypothesis_of(notebook(noun))
    assert mistakes(hypothesis, notebook(noun)) == []
    assert hypothesis.model.tables["notes"].key == (f"_{noun}_id", "id")


def test_sessions_on_one_instance_give_a_farm_of_the_world_before_them(tmp_path):
    instance = Studio(random.Random(0))
    farm = toolfarm.build(record(lambda _: instance, 30, "session"), tmp_path / "farm")
    episode, fresh = farm.episode(), Studio(random.Random(0))
    for name, arguments in [
        ("list_cards", {"wall": "south", "per_page": 10}),
        ("create_card", {"wall": "north", "heading": "never recorded"}),
        ("add_remark", {"wall": "north", "number": 1, "text": "nor this"}),
        ("get_card", {"wall": "north", "number": 1}),
    ]:
        shown, real = episode.call(name, arguments).value, fresh.perform(name, arguments)
        assert shown.keys() == real.keys()
        assert {key: shown[key] for key in real.keys() - {"cards"}} == {
            key: real[key] for key in real.keys() - {"cards"}
        }


def test_polling_is_in_no_diff(tmp_path):
    episode = sit(Renders, tmp_path / "farm", episodes=3).farm.episode()
    episode.call("create_render", {"scene": "dawn"})
    answers = [episode.call("get_render", {"render_id": 1}) for _ in range(5)]
    assert [one.value["status"] for one in answers] == ["waiting", "drawing", "drawing", "ready", "ready"]
    assert not any(one.changes for one in answers)


def test_tables_of_one_name_are_kept_apart_when_hypotheses_are_combined():
    first, second = hypothesis_of(notebook("ticket")), hypothesis_of(notebook("order"))
    both = combine([first.part(["get_ticket", "list_notes"]), second.part(["get_order", "add_note"])])
    assert {"notes", "notes_2"} <= both.model.tables.keys()
    assert "notes_2" in both.model.operations["add_note"].writes
    assert both.rows["notes_2"] == second.rows["notes"]


def test_a_few_huge_wrong_answers_do_not_outweigh_many_mended_ones():
    calls = [Call("get_sizes", {"n": n}, text_result("[1]"), "s") for n in range(40)]
    traces = [Trace("one", calls)]
    dataset = read_dataset(traces, resolve_tools(traces))
    [op], best = dataset.ops, Best(dataset.ops, traces)

    def answering(value):
        [rule] = parse_rules(f"def get_sizes(args):\n    return answer({value})", "rule", ())
        return Hypothesis(Model({}, {op.name: dataclasses.replace(op.operation, rule=rule.statements)}), {})

    best.consider(answering("[2]"))
    assert best.consider(answering("[1] if args.n else range(0, 5000)"))
    assert not best.consider(answering("[2]"))


def test_with_no_budget_the_first_hypothesis_is_written(tmp_path):
    farm = toolfarm.build(record(Studio, 8, "learn"), tmp_path / "farm", budget=0)
    assert farm.episode().call("create_card", {"wall": "north", "heading": "new"}).value["heading"] == "new"
    with pytest.raises(FarmError, match="budget"):
        toolfarm.build(record(Studio, 1, "learn"), tmp_path / "other", budget=-1)


def test_a_field_that_most_records_lack_does_not_name_one():
    crates = Resource("crates", "id", key=("id",))
    for n in range(10):
        row = {"id": n, "slug": f"crate-{n}", "courier_code": f"C{n}" if n < 3 else None}
        crates.observations.append(Observation(None, crates, row, key=str(n)))
    for name in row:
        crates.add_column(name)
    find_naming_columns(crates)
    assert crates.naming == ["id", "slug"]
