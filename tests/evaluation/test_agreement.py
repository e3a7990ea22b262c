import gzip
import json
import random

import pytest

from toolfarm.replay.reading import read_traces
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.compare import Noise, find_fresh, replay
from toolfarm.synth.learn.judge.equivalence import Matcher


def result(value):
    return text_result(value if isinstance(value, str) else json.dumps(value))


def call(tool, value, **arguments):
    return Call(tool, arguments, result(value))


def test_random_ids_and_clock_readings_are_fresh_and_nothing_else_is():
    draw, traces, expected = random.Random(0), [], []
    old = {"id": "ab12cd34ef56", "at": "2020-01-05T10:11:12"}
    for number in range(12):
        new = {"id": f"{draw.getrandbits(48):012x}", "at": f"2026-03-02T09:{number:02}:17"}
        due = f"2026-04-{number + 1:02}"
        worked_out = {"ticket_id": "TK-0042", "total": 1000 + 37 * number, "due": f"{due}T17:00:00"}
        calls = [call("list_notes", [old])] * (number % 2)
        calls += [call("add_note", {"ok": True, **worked_out}, due=due), call("list_notes", [old, new])]
        traces.append(Trace(str(number), calls))
        expected.append(set(new.values()))
    assert find_fresh(traces) == expected


def test_a_clock_reading_that_happens_to_be_round_is_fresh_too():
    times = [f"2026-03-02T09:{second:02}:{second:02}" for second in range(20)]
    days = ["2026-03-02", *["2026-04-01"] * 19]
    traces = [Trace(at, [call("add_note", {"at": at}, due=day)]) for at, day in zip(times, days)]
    assert find_fresh(traces) == [{at} for at in times]


def test_a_read_that_tells_the_time_in_any_zone_is_fresh_and_one_of_an_old_time_is_not():
    times = [f"2026-03-02T{9 + n % 2:02}:00:{n + 1:02}+0{n % 2}:00" for n in range(8)]
    old = call("get_note", {"at": "2026-03-02T08:11:12+00:00"})
    traces = [Trace(at, [old, call("get_time", {"at": at}, zone=at[-6:])]) for at in times]
    assert find_fresh(traces) == [{at} for at in times]


def test_the_exams_own_lists_of_minted_values_are_found(shared):
    path = shared / "exams/automation/exam.jsonl.gz"
    minted = [set(json.loads(line).get("minted", ())) for line in gzip.decompress(path.read_bytes()).splitlines()]
    assert find_fresh(list(read_traces(path))) == minted


def test_a_fresh_id_keeps_its_partner_and_shares_it_with_no_other():
    matcher = Matcher({"aaa111", "bbb222"})
    assert matcher.difference(result("Made aaa111."), result("Made xxx777.")) is None
    assert matcher.carried({"ids": ["aaa111"], "q": "see aaa111"}) == {"ids": ["xxx777"], "q": "see xxx777"}
    assert matcher.difference(result({"id": "aaa111"}), result({"id": "yyy888"})).path == "content[0].id"
    assert matcher.difference(result({"id": "bbb222"}), result({"id": "xxx777"}))
    assert matcher.difference(result({"bbb222": 1, "aaa111": 2}), result({"xxx777": 2, "yyy888": 1})) is None


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        ('{"a": 1, "b": 2.0}', '{"b":2,"a":1}\n', True),
        ('{"a": 1}', '{"a": true}', False),
        ('{"a": 1}', '{"a": 1, "b": null}', False),
        ("[1, 2]", "[2, 1]", False),
        ("[NaN]", "[NaN]", True),
        ("[12345678901234567890]", "[12345678901234567891]", False),
        ("at 2026-03-02T09:00:17Z, done", "at 2031-11-30T23:59:01Z, done", True),
        ("at 2026-03-02T09:00:17Z, done", "at 2026-03-02 09:00:17, done", False),
        ("at 2026-03-02T09:00:17Z, done", "at 2026-03-02T09:00:17Z, done badly", False),
        ('{"id": 52000}', '{"id": 7311}', True),
        ('{"id": 52000}', '{"id": "52000"}', False),
    ],
)
def test_layout_does_not_count_but_values_types_and_order_do(expected, actual, same):
    assert (Matcher({"2026-03-02T09:00:17Z", "52000"}).difference(result(expected), result(actual)) is None) == same


def reads(*answers, tool="get_job", together=False):
    calls = [Call(tool, {"id": 1}, result(answer), "jobs") for answer in answers]
    return [Trace("all", calls)] if together else [Trace(f"e{n}", [call]) for n, call in enumerate(calls)]


@pytest.mark.parametrize(
    ("traces", "names"),
    [
        (reads(*({"name": "a", "took_ms": n} for n in (5, 9, 9, 2, 7))), ["took_ms"]),
        (reads(*(f"Found job 1 (took {n} ms)" for n in (5, 9, 3, 2))), ["took"]),
        (reads(*({"name": "a", "load": n} for n in (5, 9, 3, 7)), together=True), ["load"]),
        (reads(*({"name": "a", "load": n} for n in (5, 9, 3, 7))), []),
        (reads(*({"name": "a", "progress": n} for n in (10, 30, 60, 90)), together=True), []),
        (reads(*({"name": "a", "state": s} for s in ("new", "queued", "running", "done")), together=True), []),
        (reads(*({"roll": n} for n in (5, 9, 3, 7)), together=True), []),
    ],
)
def test_noise_differs_in_repeated_reads_and_is_neither_progress_nor_the_whole_answer(traces, names):
    assert Noise(traces).names() == names


def test_noise_must_keep_its_type_and_the_rest_must_be_right():
    traces = reads(*({"name": "a", "took_ms": n} for n in (5, 9, 2, 7)))
    answers = {"name": "a", "took_ms": 1}, {"name": "a", "took_ms": "1"}, {"name": "b", "took_ms": 5}
    exact = [replay(traces[0], (), lambda *_, it=it: result(it), Noise(traces))[0].exact for it in answers]
    assert exact == [True, False, False]
