"""Writes the samples in this folder with each format's own SDK, so that the readers are tested on what those write.

Every sample is the episode in ../story.py. Scripted models stand in for real ones, and nothing uses the network.
With Python 3.12 or newer:

    pip install google-genai harbor langchain-core openinference-instrumentation-langchain \\
        opentelemetry-exporter-otlp-proto-common opentelemetry-sdk pydantic-ai-slim
    python tests/traces/samples/make.py
"""

import contextlib
import json
import re
from pathlib import Path

from google.genai import types as genai
from google.protobuf.json_format import MessageToDict
from harbor.models import trajectories as atif
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, messages_to_dict
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, ToolException
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_core.utils.function_calling import convert_to_openai_tool
from langsmith.schemas import Run
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

PROMPT, REQUEST, REFUSAL = "Help with orders.", "Cancel O502 if it is not like O501.", "O502 has shipped"
TURNS = [[("c1", "get_order", "O501"), ("c2", "get_order", "O502")], [("c3", "cancel_order", "O502")]]
FAILED = {"is_error": True}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


def get_order(order_id: str) -> str:
    """Get an order."""
    return json.dumps({"id": order_id, "city": "Malmö"}, ensure_ascii=False)


def save(name, *documents):
    text = "".join(json.dumps(document, ensure_ascii=False, default=str) + "\n" for document in documents)
    # Stack traces name the files of the machine that ran this.
    (Path(__file__).parent / name).write_text(re.sub(r'(File \\")[^"]*/', r"\1", text), encoding="utf-8")


@contextlib.contextmanager
def spans_saved(name):
    """As OTLP, and as the SDK's console exporter prints them."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    yield provider
    spans = exporter.get_finished_spans()
    save(f"{name}-otlp.json", MessageToDict(encode_spans(spans)))
    save(f"{name}-console.jsonl", *(json.loads(span.to_json()) for span in spans))


def gemini():
    contents = [genai.UserContent(REQUEST)]
    for turn in TURNS:
        calls, replies = [], []
        for _, name, order in turn:
            calls.append(genai.Part.from_function_call(name=name, args={"order_id": order}))
            response = {"result": get_order(order)} if name == "get_order" else {"error": REFUSAL}
            replies.append(genai.Part.from_function_response(name=name, response=response))
        contents += [genai.ModelContent(calls), genai.UserContent(replies)]
    declaration = genai.FunctionDeclaration(name="get_order", description="Get an order.", parameters=SCHEMA)
    config = genai.GenerateContentConfig(
        system_instruction=PROMPT, tools=[genai.Tool(function_declarations=[declaration])]
    )
    for name, options in ("gemini-python.json", {}), ("gemini-rest.json", {"by_alias": True, "exclude_none": True}):
        dumped = [content.model_dump(mode="json", **options) for content in contents]
        save(name, {"contents": dumped, "config": config.model_dump(mode="json", **options)})


def harbor():
    steps = [
        atif.Step(step_id=1, source="system", message=PROMPT),
        atif.Step(step_id=2, source="user", message=REQUEST),
    ]
    for turn in TURNS:
        calls, results = [], []
        for id, name, order in turn:
            calls.append(atif.ToolCall(tool_call_id=id, function_name=name, arguments={"order_id": order}))
            outcome = {"content": get_order(order)} if name == "get_order" else {"content": REFUSAL, "extra": FAILED}
            results.append(atif.ObservationResult(source_call_id=id, **outcome))
        observation = atif.Observation(results=results)
        steps.append(
            atif.Step(step_id=len(steps) + 1, source="agent", message="", tool_calls=calls, observation=observation)
        )
    agent = atif.Agent(name="scripted", version="1", tool_definitions=[convert_to_openai_tool(get_order)])
    save("atif.json", atif.Trajectory(session_id="s1", agent=agent, steps=steps).to_json_dict())


def langchain():
    def cancel_order(order_id: str) -> str:
        """Cancel an order."""
        raise ToolException(REFUSAL)

    tools = {
        tool.__name__: StructuredTool.from_function(tool, handle_tool_error=True) for tool in (get_order, cancel_order)
    }
    replies = [
        AIMessage("", tool_calls=[{"id": id, "name": name, "args": {"order_id": order}} for id, name, order in turn])
        for turn in TURNS
    ]
    model = GenericFakeChatModel(messages=iter([*replies, AIMessage("It has shipped.")]))
    model = model.bind(tools=list(map(convert_to_openai_tool, tools.values())))
    messages = [SystemMessage(PROMPT), HumanMessage(REQUEST)]

    def agent(_):
        while (reply := model.invoke(list(messages))).tool_calls:
            messages.extend([reply, *(tools[call["name"]].invoke(call) for call in reply.tool_calls)])

    collector = RunCollectorCallbackHandler(_schema_format="original+chat")  # keeps messages as messages
    with spans_saved("openinference") as provider:
        LangChainInstrumentor().instrument(tracer_provider=provider, skip_dep_check=True)
        RunnableLambda(agent).invoke(REQUEST, {"callbacks": [collector]})
    save("langchain-dict.json", messages_to_dict(messages))
    save("langchain-dumpd.json", dumpd(messages))
    root = collector.traced_runs[0]
    # The client sends what LangChain's own objects dump to, and `list_runs` returns Run objects, newest first.
    fields = ({name: getattr(run, name, None) for name in Run.model_fields} for run in [root, *root.child_runs])
    plain = [json.loads(json.dumps({**run, "child_runs": None}, default=as_json)) for run in fields]
    runs = [Run(**{name: value for name, value in run.items() if value is not None}) for run in reversed(plain)]
    save("langsmith.jsonl", *(run.model_dump(mode="json") for run in runs))


def as_json(value):
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def genai_convention():
    def cancel_order(order_id: str) -> str:
        """Cancel an order."""
        raise ModelRetry(REFUSAL)

    replies = iter([[ToolCallPart(name, {"order_id": order}, id) for id, name, order in turn] for turn in TURNS])
    model = FunctionModel(lambda *_: ModelResponse(next(replies, [TextPart("It has shipped.")])))
    with spans_saved("genai") as provider:
        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
        Agent(model, instructions=PROMPT, tools=[get_order, cancel_order]).run_sync(REQUEST)


if __name__ == "__main__":
    gemini()
    harbor()
    langchain()
    genai_convention()
