import json
import random

from trust.library import ROWS, model_of, recordings
from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.learn.trust import carry_over, finish, set_aside, take_in, try_out


def lookups(topics):
    texts = {topic: "".join(random.Random(topic).choices("abcdefgh", k=30)) for topic in topics}
    return [Trace(f"e{n}", [Call("blurb", {"topic": t}, text_result(texts[t]), "s")]) for n, t in enumerate(topics)]


def show(farm, *arguments):
    return CliRunner().invoke(make_app("show"), ["show", str(farm.path), *arguments], catch_exceptions=False).stdout


def test_memorised_answers_forecast_nothing_and_the_advice_says_why(tmp_path):
    farm = toolfarm.build(lookups([f"topic{letter}" for letter in "abcdefghijkl"]), tmp_path / "farm")
    report = farm.report()
    assert (report["forecast"]["calls"], report["forecast"]["episodes"]) == (0, 0)
    assert report["operations"]["blurb"]["held_out"] == 0
    assert [(one["cause"], one["episodes"]) for one in report["advice"]] in ([("records", 1)], [("memorised", 1)])
    assert "Forecast for new episodes: 0% (0 to" in show(farm)


def test_too_few_episodes_give_no_forecast_and_say_so(tmp_path):
    farm = toolfarm.build(lookups(["one", "two", "three"]), tmp_path / "farm")
    assert json.loads(show(farm, "--json"))["forecast"]["calls"] is None
    assert "Forecast: none, since it takes at least 6 episodes to tell." in show(farm)


def test_a_well_learned_farm_expects_to_be_right(shop_farm):
    forecast = shop_farm.report()["forecast"]
    assert forecast["calls_interval"][0] <= forecast["calls"] <= forecast["calls_interval"][1]
    assert forecast["calls"] > 0.9
    assert 'status is "pending" in the record of orders that order_id names' in show(shop_farm, "cancel_order")


def test_runs_of_one_request_are_set_aside_together_and_a_log_gives_its_last_sessions():
    traces = lookups([f"topic{n}" for n in range(24)])
    for number, trace in enumerate(traces):
        trace.user_messages = [f"request {number % 8}"]
    held = set_aside(traces, 0.25, is_continuous=False)
    assert (len(held), len({number % 8 for number in held})) == (6, 2)
    assert set_aside(traces, 0.25, is_continuous=True) == set(range(18, 24))


def learner(traces, rules_for):
    def learn(held):
        model = model_of(**rules_for(held))
        finish(model, ROWS, [trace for number, trace in enumerate(traces) if number not in held], {})
        return model, ROWS

    return learn


def test_a_rule_that_was_sure_and_wrong_in_the_trial_stays_a_guess_until_it_is_changed():
    traces = recordings(12)

    def memorising(held):
        known = json.dumps([f"P{7000 + n}" for n in range(12) if n not in held])
        found = 'select(db.members, "postcode", args.postcode)[0].id'
        return {
            "find_member": f'return answer({{"id": slice({found}, 0, 4 * len(select({known}, "", args.postcode)))}})'
        }

    learn = learner(traces, memorising)
    model, _ = learn(frozenset())
    assert model.operations["find_member"].evidence["trusted"]
    report = take_in(try_out(traces, (), learn, (model, ROWS)), model, traces)
    assert not model.operations["find_member"].evidence["trusted"]
    assert (report["forecast"]["episodes"], report["advice"][0]["operations"]) == (0, ["find_member"])

    earlier = {name: operation.evidence for name, operation in model.operations.items()}
    for again, is_trusted in ((learn, False), (learner(traces, lambda _: {}), True)):
        model, _ = again(frozenset())
        carry_over(earlier, model)
        assert model.operations["find_member"].evidence["trusted"] is is_trusted


def test_advice_puts_first_the_cause_that_spoils_most_episodes():
    traces = recordings(12)
    learn = learner(traces, lambda _: {"list_loans": "return answer([])"})
    model, _ = learn(frozenset())
    first, *others = take_in(try_out(traces, (), learn, (model, ROWS)), model, traces)["advice"]
    assert (first["cause"], first["episodes"]) == ("rule", 1)
    assert "The rule of list_loans gets 12 of its 12 recorded calls wrong" in first["says"]
    assert [(one["cause"], one["operations"]) for one in others] == [("uncalled", ["reset_account"])]


def test_rules_that_came_out_worse_than_the_trials_get_no_credit_for_it():
    traces = recordings(12)
    learn = learner(traces, lambda held: {} if held else {"list_loans": "return answer([])"})
    worse, sound = learn(frozenset()), learn(frozenset({0}))
    assert [try_out(traces, (), learn, final).forecast["episodes"] for final in (sound, worse)] == [1, 0]
