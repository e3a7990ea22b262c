"""Rate limits and outages in recordings are faults, and never a tool's answer."""

import json

import pytest

import toolfarm
from toolfarm.replay.trace import Call, Trace, result_text, text_result
from toolfarm.synth.prepare.outages import transient_failures, without_faults


def call(text, failed=True, tool="get", **arguments):
    return Call(tool, arguments or {"id": 7}, text_result(text, is_error=failed), "s")


def faults(*episodes):
    return transient_failures([Trace(str(number), calls) for number, calls in enumerate(episodes)])


@pytest.mark.parametrize("flagged", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "429 Too Many Requests",
        "Error: API rate limit exceeded for user 12",
        "Rate limit reached. Try again in 20s.",
        "Error executing tool get: Request failed with status code 503",
        "Service temporarily unavailable",
        "HTTP 502",
        "Error: connect ECONNREFUSED 127.0.0.1:5432",
        "requests.exceptions.ReadTimeout: Read timed out.",
        '{"ok": false, "error": "ratelimited"}',
        '{"error": {"type": "rate_limit_error", "message": "Slow down"}, "retry_after": 3}',
    ],
)
def test_an_outage_is_known_by_its_words_though_no_retry_follows(text, flagged):
    assert faults([call("ok", False), call(text, flagged), call(text, flagged, id=8)]) == [(0, 1), (0, 2)]


@pytest.mark.parametrize(
    "answer",
    [
        call("Error: order 503 not found", id=503),
        call("Error: 429 is already closed", id=429),
        call("No issue is titled 'Too many requests'", title="Too many requests"),
        call("The lamp is temporarily unavailable"),
        call("rate_limit must be positive"),
        call("Invalid arguments: request_timeout must be a number"),
        call("Ticket 4: rate limit exceeded on checkout", False),
        call('{"id": 4, "error": "connection refused"}', False),
        call('{"status": "failed", "error": "connection refused"}', False),
        call('{"title": "Rate limit exceeded on checkout"}', False),
        call("429", False),
        call("503 open tickets", False),
    ],
    ids=lambda answer: result_text(answer.result),
)
def test_an_answer_that_only_sounds_like_one_is_the_tools_own(answer):
    assert faults([answer]) == []


def test_a_message_that_retries_got_past_is_a_fault_where_the_agent_gave_up_too():
    def retried(key):
        return [call(f"Hoppla (ref a{key}9)", id=key)] * 3 + [call("ok", False, id=key)]

    assert len(faults(retried(1), retried(2), [call("Hoppla (ref b77)", id=3)] * 6)) == 12
    late = [[call(f"No order {key}", id=key), call("ok", False, id=key)] for key in (1, 2)]
    assert faults(*late, [call("No order 3", id=3)]) == [(0, 0), (1, 0)]


def test_an_audit_is_given_the_calls_without_the_faults():
    trace = Trace("e", [call("HTTP 503"), call("No order 8", id=8)])
    assert without_faults([trace])[0].calls == trace.calls[1:]


def test_a_farm_serves_an_outage_only_as_a_fault(tmp_path):
    def lookup(key):
        return call(json.dumps({"id": key, "city": f"Town {key}"}), False, id=key)

    limited = [call("Error: rate limit exceeded", False, id=key) for key in (1, 1, 1, 1, 2, 9)]
    traces = [Trace("a", limited), Trace("b", [*map(lookup, range(1, 5))]), Trace("c", [lookup(1), *limited])]
    farm = toolfarm.build(traces, tmp_path / "farm")
    assert not farm.report()["conflicts"]
    assert farm.episode().call("get", {"id": 1}).result["content"] == lookup(1).result["content"]
    assert "rate limit" not in result_text(farm.episode().call("get", {"id": 9}).result)
    assert result_text(farm.episode(faults=1).call("get", {"id": 1}).result) == "Error: rate limit exceeded"
