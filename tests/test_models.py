import sys

import pytest
from model_server import Fail, Say, scripted

from toolfarm.errors import ModelError, ToolfarmError
from toolfarm.llm.client import ContextFullError, ModelSetupError, call_arguments, chat_model, portable

TOOLS = [{"name": "look", "description": "Look.", "inputSchema": {"type": "object"}}]
HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]

both_providers = pytest.mark.parametrize("name", ["openai/small", "anthropic/small"])


@pytest.fixture(autouse=True)
def no_real_endpoint(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
        monkeypatch.delenv(f"{provider}_BASE_URL", raising=False)


@both_providers
def test_a_completion_is_retried_through_rate_limits_and_outages(name):
    with scripted(Fail(429), Fail(500), Fail(529), Say("Hi")) as server:
        model = chat_model(name, base_url=server.url, options={"max_tokens": 7})
        assert model.complete("Hello", system="Be brief.") == "Hi"
    assert [(request["model"], request["max_tokens"]) for request in server.requests] == [("small", 7)] * 4


@both_providers
def test_an_outage_that_outlasts_the_retries_is_a_model_error(name):
    with scripted(Fail(503)) as server, pytest.raises(ModelError, match="HTTP 503") as caught:
        chat_model(name, base_url=server.url, retries=2).complete("Hello")
    assert type(caught.value) is ModelError
    assert len(server.requests) == 3


@both_providers
def test_a_refused_key_is_neither_retried_nor_repeated(name, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-planted")
    with scripted(Fail(401, "bad key sk-planted")) as server, pytest.raises(ModelSetupError) as caught:
        chat_model(name, base_url=server.url, key_variable="MY_KEY").complete("Hello")
    assert server.keys == ["sk-planted"]
    assert "sk-planted" not in str(caught.value)
    assert "MY_KEY" in caught.value.hint


@both_providers
def test_a_full_context_is_told_from_other_bad_requests(name):
    with scripted(Fail(400, "prompt is too long: 9 tokens > 8 maximum"), Fail(400, "unknown field")) as server:
        model = chat_model(name, base_url=server.url)
        with pytest.raises(ContextFullError):
            model.complete("Hello")
        with pytest.raises(ModelError, match="unknown field") as caught:
            model.complete("Hello")
    assert type(caught.value) is ModelError


@both_providers
@pytest.mark.parametrize("body", ["<html>a login page</html>", '{"choices": []}', "null"])
def test_a_body_that_is_no_reply_is_a_model_error(name, body):
    with scripted(body) as server, pytest.raises(ModelError, match="not a reply"):
        chat_model(name, base_url=server.url).complete("Hello")


@both_providers
async def test_parallel_calls_and_tokens_come_back_in_one_shape(name):
    with scripted(Say("Looking.", [("look", {"at": 1}), ("look", {"at": 2})])) as server:
        reply = await chat_model(name, base_url=server.url).reply(HELLO, TOOLS)
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("Looking.", 10, 3)
    assert list(map(call_arguments, reply.message["tool_calls"])) == [{"at": 1}, {"at": 2}]


async def test_anthropic_gets_its_thinking_back_and_parallel_results_in_one_message():
    with scripted(Say("", [("look", {"at": 1}), ("look", {"at": 2})]), Say("Done")) as server:
        async with chat_model("anthropic/small", base_url=server.url) as model:
            asked = (await model.reply(HELLO, TOOLS)).message
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": "seen", "_is_error": bool(number)}
                for number, call in enumerate(asked["tool_calls"])
            ]
            await model.reply([*HELLO, asked, *results], TOOLS)
    request = server.requests[1]
    _, assistant, user = request["messages"]
    assert request["system"] == "Be brief."
    assert request["tools"][0]["input_schema"] == {"type": "object", "properties": {}}
    assert assistant["content"][0]["signature"] == "signed"
    assert [(block["tool_use_id"], block["is_error"]) for block in user["content"]] == [
        ("toolu_1_0", False),
        ("toolu_1_1", True),
    ]


@pytest.mark.parametrize("text", ['{"a": ', "[1]", '{"a": NaN}', '{"a": "\\ud800"}'])
def test_malformed_arguments_are_not_sent_back_to_a_server_that_would_refuse_them(text):
    call = {"id": "c", "function": {"name": "look", "arguments": text}}
    assert call_arguments(call) is None
    assert portable({"role": "assistant", "tool_calls": [call]})["tool_calls"][0]["function"]["arguments"] == "{}"


def test_a_missing_key_a_missing_extra_and_a_bad_name_each_say_what_to_do(monkeypatch):
    with pytest.raises(ModelSetupError, match="OPENAI_API_KEY is not set"):
        chat_model("openai/small")
    with pytest.raises(ModelSetupError, match="openai/MODEL"):
        chat_model("small")
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(ToolfarmError, match="pip install anthropic"):
        chat_model("anthropic/small")
