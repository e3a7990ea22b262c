import json

import pytest
from trust.library import NAMES, ROWS, Library, Session, finished, model_of, recordings

import toolfarm
from toolfarm.environments.store.deltas import apply, delta
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.learn.trust import finish
from toolfarm.synth.learn.trust.bounds import Bound, wilson


@pytest.fixture(scope="module")
def model():
    return finished()


@pytest.fixture
def call(model):
    return Session(model)


def test_every_recorded_call_is_replayed(model):
    for trace in recordings():
        call = Session(model)
        for recorded in trace.calls:
            answer = call(recorded.tool, **recorded.arguments)
            assert (answer.source, answer.result["content"]) == ("replay", recorded.result["content"])


def test_new_calls_within_the_evidence_are_state_and_leave_no_doubt(call):
    assert call("find_member", name="Kit", postcode="P7010").source == "state"
    assert call("return_loan", loan_id="L510").source == "state"
    assert call("get_loan", loan_id="L510").source == "state"
    assert list(call.state.layers) == ["loans"]


def test_finishing_twice_is_the_same_as_once():
    model = model_of()
    finish(model, ROWS, recordings(), {})
    once = model.files()
    finish(model, ROWS, recordings(), {})
    assert model.files() == once


def test_two_calls_do_not_make_a_rule_sure():
    answer = Session(finished(recordings(2)))("find_member", name="Kit", postcode="P7010")
    assert (answer.source, answer.reason) == ("guess", "too few calls of this kind were recorded")


def test_an_arm_that_no_recording_reached_is_a_guess():
    call = Session(finished(get_member='return answer({} if args.member_id == "M111" else db.members[args.member_id])'))
    assert [call("get_member", member_id=key).source for key in ("M110", "M111")] == ["state", "guess"]


def test_a_rule_that_gets_recordings_wrong_is_a_guess():
    answer = Session(finished(list_loans='return answer(slice(select(db.loans, "member", args.member_id), 0, 1))'))(
        "list_loans", member_id="M110"
    )
    assert (answer.source, answer.reason) == ("guess", "its rule gets some recorded calls of this kind wrong")


def test_a_read_that_misses_a_write_is_a_guess_after_that_write():
    call = Session(finished(get_member='return answer({**db.members[args.member_id], "credit": 10})'))
    assert call("get_member", member_id="M110").source == "state"
    call("charge_member", member_id="M110", amount=3)
    assert call("get_member", member_id="M110").source == "guess"


def test_a_lookup_is_a_guess_when_an_argument_that_its_rule_ignores_disagrees_with_the_record(call):
    answer = call("find_member", name="Zed", postcode="P7010")
    assert answer.source == "guess"
    assert "name equals name in the record of members" in answer.reason


def test_a_write_from_a_state_that_was_never_seen_gets_a_siblings_refusal_as_a_guess(call, model):
    answer = call("return_loan", loan_id="L513")
    assert (answer.source, answer.refused, answer.value) == ("guess", True, {"error": "the loan is not out"})
    assert call.state.diff() == []
    conditions = model.operations["return_loan"].evidence["conditions"]
    assert 'status is "out" in the record of loans that loan_id names' in conditions


def test_a_refusal_that_was_only_seen_for_records_that_exist_is_a_guess_for_others(call):
    assert call("renew_loan", loan_id="L777").source == "guess"


@pytest.mark.parametrize("arguments", [{"amount": 11}, {"amount": -1}, {"amount": 1, "reason": "late"}])
def test_an_overdraft_a_new_sign_and_a_new_argument_are_guesses(call, arguments):
    assert call.fork()("charge_member", member_id="M110", amount=10).source == "state"
    assert call("charge_member", member_id="M110", **arguments).source == "guess"


def test_doubt_spreads_to_what_a_guessed_write_touched_and_no_further(call):
    before = call.fork()
    assert call("charge_member", member_id="M110", amount=11).source == "guess"
    for later in (call, call.fork()):
        assert "an earlier call to charge_member" in later("get_member", member_id="M110").reason
        assert later("get_member", member_id="M111").source == "state"
    assert before("get_member", member_id="M110").source == "state"
    assert [change.table for change in call.state.diff()] == ["members"]


def test_doubt_overrules_a_recording_reaches_lists_and_is_stored_with_the_state(call, model):
    call("return_loan", loan_id="L512")
    restored = Session(model)
    list(apply(restored.state, [json.loads(json.dumps(delta(restored.state, call.state)))]))
    assert restored("get_loan", loan_id="L512").source == "guess"
    assert restored("list_loans", member_id="M100").source == "guess"
    assert restored("list_loans", member_id="M109").source == "state"


def test_a_write_that_may_have_failed_leaves_sure_what_comes_out_alike_either_way(call):
    assert call("charge_member", member_id="M110", amount=11).source == "guess"
    assert call("find_member", name="Kit", postcode="P7010").source == "state"
    assert call("return_loan", loan_id="L512").source == "guess"
    # Whether the loan is now back or still lost, it cannot be renewed.
    assert call("renew_loan", loan_id="L512").source == "state"


def test_a_missed_write_puts_the_records_that_it_names_in_doubt_without_moving_the_clock(call):
    assert call("reset_account", member_id="M110").source == "miss"
    assert (call.state.ticks, call.state.diff()) == (0, [])
    assert [call("get_member", member_id=key).source for key in ("M110", "M111")] == ["guess", "state"]


def test_an_effect_that_no_recording_reads_back_is_a_guess_when_read():
    traces = [
        Trace(
            f"e{n}", Library().call("get_loan", loan_id=f"L{500 + n}").call("return_loan", loan_id=f"L{500 + n}").calls
        )
        for n in range(8)
    ]
    call = Session(finished(traces))
    assert call("return_loan", loan_id="L510").source == "state"
    assert [call("get_loan", loan_id=key).source for key in ("L510", "L511")] == ["guess", "state"]


def test_a_guess_never_invents_a_record():
    call = Session(
        finished(
            [Trace(one.id, one.calls[4:]) for one in recordings()], get_loan="return answer(db.loans[args.loan_id])"
        )
    )
    assert call("return_loan", loan_id="L777").source == "miss"
    assert call.state.diff() == []


def test_a_guess_never_changes_or_shows_another_record_than_the_one_named():
    found = 'default(db.members[args.member_id], db.members["M100"])'
    call = Session(
        finished(
            get_member=f"return answer({found})",
            charge_member=f"""
    member = {found}
    put(db.members, {{**member, "credit": member.credit - args.amount}})
    return answer(after.members[member.id])""",
        )
    )
    assert call("get_member", member_id="M999").source == "miss"
    assert call("charge_member", member_id="M999", amount=1).source == "miss"
    assert call.state.diff() == []


def test_a_computed_write_does_not_take_the_key_of_a_replayed_one():
    skipped = Call("add_note", {"text": "first"}, text_result('{"id": 2, "text": "first"}'), "library")
    call = Session(finished([Trace("odd", [skipped]), *recordings()]))
    assert [call("add_note", text=text).value["id"] for text in ("first", "second", "third")] == [2, 3, 4]
    assert [change.after["text"] for change in call.state.diff()] == ["first", "second", "third"]


def test_a_replayed_entry_of_a_log_takes_the_present_step():
    def remind(name):
        return Call("remind", {"to": name}, text_result(json.dumps({"id": f"r-{name}x7"})), "library")

    rule = 'put(db.reminders, {**args, "_step": step()})\n    return answer({"id": fresh("r-[a-z]{5}")})'
    call = Session(finished([Trace(one.id, [*one.calls, remind("Ada")]) for one in recordings()], remind=rule))
    # Three writes came before the recorded reminder, so its key there was 4.
    sources = [call("remind", to=name).source for name in NAMES[:5]]
    assert sources[0] == "replay"
    assert [change.after["to"] for change in call.state.diff()] == NAMES[:5]


def test_an_empty_list_is_a_guess_where_every_recorded_one_had_records(call):
    assert call("list_loans", member_id="M109").source == "state"
    answer = call("list_loans", member_id="M777")
    assert (answer.value, answer.source) == ([], "guess")


def test_a_read_shares_an_environment_and_its_doubt_with_a_write_that_spoils_it(tmp_path):
    def episode(n):
        def unread(count):
            return Call("count_mail", {"box": "in"}, text_result(json.dumps({"unread": count})), "mail")

        def book(name):
            return Call("add_event", {"name": name}, text_result(json.dumps({"name": name})), "calendar")

        calls = [unread(2)] if n % 2 else [book(f"{NAMES[n % 8]} {n}"), unread(3 + n * n % 17)]
        return Trace(f"e{n}", calls)

    episode = toolfarm.build([episode(n) for n in range(24)], tmp_path / "farm", forecast=False).episode()
    assert episode.call("count_mail", {"box": "in"}).source == "replay"
    episode.call("add_event", {"name": "Lunch"})
    assert episode.call("count_mail", {"box": "in"}).source == "guess"


def test_a_read_that_the_recordings_answer_in_conflicting_ways_is_a_guess(tmp_path):
    answers = ['["albums"]'] * 3 + ['["films"]'] * 2 + ['["bricks"]'] * 2
    traces = [Trace(f"e{n}", [Call("list_shelves", {}, text_result(text), "s")]) for n, text in enumerate(answers)]
    episode = toolfarm.build(traces, tmp_path / "farm", forecast=False).episode()
    assert episode.call("list_shelves").source == "guess"
    assert "conflicting" in episode.calls[0]["reason"]


def test_the_bound_asks_for_more_calls_where_rules_are_often_flawed():
    def fewest(bound, wrong=0):
        return next(right for right in range(1000) if bound.is_sure(right, wrong))

    sound, flawed = Bound.fitted([(50, 0)] * 20), Bound.fitted([(50, 5)] * 16 + [(50, 0)] * 4)
    assert fewest(sound) == 3
    assert fewest(flawed) > 10
    # With one error in 77 trials of Binomial(n, 0.05), P(X <= 1) first falls below 0.1.
    assert fewest(sound, wrong=1) == 75
    assert wilson(0.5, 10, z=1.96) == pytest.approx((0.2366, 0.7634), abs=1e-4)
