import json
import sys

import pytest
from model_server import Fail, Say, scripted

from toolfarm.errors import ModelError, ToolfarmError
from toolfarm.llm.client import BadRequestError, ContextFullError, ModelSetupError, chat_model
from toolfarm.llm.messages import call_arguments, function_tool, portable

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
    assert type(caught.value) is BadRequestError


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


@pytest.mark.parametrize(
    "said",
    [
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        "Your input exceeds the context window of this model.",
        "input length and `max_tokens` exceed context limit: 9 + 1 > 8",
    ],
)
def test_each_providers_words_for_a_full_context_are_known(said):
    with scripted(Fail(400, said)) as server, pytest.raises(ContextFullError):
        chat_model("openai/small", base_url=server.url).complete("Hello")


async def test_responses_takes_over_where_chat_refuses_tools_and_gets_its_reasoning_back():
    refusal = Fail(400, "To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
    with scripted(refusal, Say("", [("look", {"at": 1})]), Say("Seen.")) as server:
        model = chat_model("openai/new", base_url=server.url, options={"max_tokens": 9, "reasoning_effort": "low"})
        asked = (await model.reply(HELLO, TOOLS)).message
        result = {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "a cat"}
        reply = await model.reply([*HELLO, asked, result], TOOLS)
    _, _, request = server.requests
    assert (reply.text, reply.input_tokens, reply.stop) == ("Seen.", 10, None)
    reasoning, call, output = request["input"][2:]
    assert (reasoning["encrypted_content"], output["call_id"], output["output"]) == ("sealed", call["call_id"], "a cat")
    assert (request["store"], request["max_output_tokens"], request["reasoning"]) == (False, 9, {"effort": "low"})
    assert (request["tools"][0]["name"], request["tools"][0]["strict"]) == ("look", False)


@pytest.mark.parametrize(("options", "path"), [({}, "/v1/responses"), ({"seed": 1}, "/v1/chat/completions")])
def test_openai_itself_is_asked_through_responses_unless_an_option_needs_chat(options, path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")
    model = chat_model("openai/new", options=options)
    with scripted(Say("Hi")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")  # Only the SDK reads it from here on.
        assert model.complete("Hello") == "Hi"
    assert server.paths == [path]


@pytest.mark.parametrize(
    ("name", "api", "stop"),
    [
        ("anthropic/small", None, "max_tokens"),
        ("anthropic/small", None, "refusal"),
        ("anthropic/small", None, "schema_enforcement_failed"),
        ("openai/small", "chat", "length"),
        ("openai/small", "chat", "content_filter"),
        ("openai/small", "responses", "max_output_tokens"),
    ],
)
async def test_an_unfinished_reply_says_why_and_has_no_calls(name, api, stop):
    with scripted(Say("I will", [("look", {"at": 1})], stop)) as server:
        reply = await chat_model(name, base_url=server.url, api=api).reply(HELLO, TOOLS)
    assert (reply.stop, reply.message) == (stop, {"role": "assistant", "content": "I will"})


async def test_the_reasoning_field_of_vllm_goes_back_to_it():
    body = {"choices": [{"message": {"content": "Hi", "reasoning": "a plan"}}]}
    with scripted(json.dumps(body)) as server:
        model = chat_model("openai/small", base_url=server.url)
        await model.reply([*HELLO, (await model.reply(HELLO)).message, HELLO[1]])
    assert server.requests[1]["messages"][2]["reasoning"] == "a plan"


async def test_anthropic_caches_the_tools_and_the_conversation_so_far():
    with scripted(Say("Hi")) as server:
        model = chat_model("anthropic/small", base_url=server.url)
        await model.reply([*HELLO, (await model.reply(HELLO, TOOLS)).message, HELLO[1]], TOOLS)
    request = server.requests[1]
    assert json.dumps(request).count("cache_control") == 2
    assert "cache_control" in request["tools"][-1] and "cache_control" in request["messages"][-1]["content"][-1]


def test_a_choice_at_a_schemas_root_becomes_properties_and_words():
    by_id = {"properties": {"id": {"type": "integer"}, "kind": {"const": "a"}}, "required": ["id", "kind"]}
    by_name = {"properties": {"name": {"type": "string"}, "kind": {"const": "b"}}, "required": ["name", "kind"]}
    schema = {"oneOf": [{"$ref": "#/$defs/id"}, by_name], "$defs": {"id": by_id}}
    function = function_tool({"name": "find", "inputSchema": schema})["function"]
    parameters = function["parameters"]
    assert "oneOf" not in parameters and '"oneOf"' in function["description"]
    assert (set(parameters["properties"]), parameters["required"]) == ({"id", "name", "kind"}, ["kind"])
    assert parameters["properties"]["kind"] == {"anyOf": [{"const": "a"}, {"const": "b"}]}
