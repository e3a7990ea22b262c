"""One short episode, which the tests tell in every format, and what reading it must give."""

import json
import sys
from pathlib import Path

from toolfarm.replay.reading import ReadReport, read_traces
from toolfarm.replay.trace import result_text

TOOLFARM = [sys.executable, "-m", "toolfarm"]
SAMPLES = Path(__file__).parent / "samples"

PROMPT, REQUEST = "Help with orders.", "Cancel O502 if it is not like O501."
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOL = {"name": "get_order", "description": "Get an order.", "inputSchema": SCHEMA}
CALLS = [
    ("get_order", {"order_id": "O501"}, '{"id": "O501", "city": "Malmö"}', False),
    ("get_order", {"order_id": "O502"}, '{"id": "O502", "city": "Malmö"}', False),
    ("cancel_order", {"order_id": "O502"}, "O502 has shipped", True),
]
TURNS = [[("c1", *CALLS[0]), ("c2", *CALLS[1])], [("c3", *CALLS[2])]]
"""The first two calls are sent together."""


def told(trace):
    return [(call.tool, call.arguments, result_text(call.result), call.result["isError"]) for call in trace.calls]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read(path):
    report = ReadReport()
    return list(read_traces(path, report)), report


def result(text, failed=False):
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def native(id="e1", calls=CALLS):
    return {
        "id": id,
        "calls": [
            {"service": "shop", "tool": tool, "arguments": arguments, "result": result(text, failed)}
            for tool, arguments, text, failed in calls
        ],
    }


def chat(name=str, id=str, arguments=json.dumps, output=str):
    """OpenAI chat messages. The parameters respell one part each."""
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": REQUEST}]
    for turn in TURNS:
        calls = [
            {"id": id(call), "type": "function", "function": {"name": name(tool), "arguments": arguments(given)}}
            for call, tool, given, *_ in turn
        ]
        messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        for call, *_, text, failed in turn:
            messages.append({"role": "tool", "tool_call_id": id(call), "content": output(text), "is_error": failed})
    return messages


def rpc(id, **fields):
    return {"jsonrpc": "2.0", "id": id, **fields}


def exchanges():
    """MCP requests with their responses."""
    about = {"serverInfo": {"name": "Shop", "version": "1"}, "instructions": PROMPT}
    return [
        (rpc(0, method="initialize", params={}), rpc(0, result=about)),
        (rpc(1, method="tools/list"), rpc(1, result={"tools": [TOOL]})),
        *(
            (rpc(id, method="tools/call", params={"name": tool, "arguments": given}), rpc(id, result=result(*outcome)))
            for id, (tool, given, *outcome) in enumerate(CALLS, 2)
        ),
    ]


def wire():
    """The same as they pass, with the parallel calls answered in the other order."""
    start, listing, first, second, third = exchanges()
    return [*start, *listing, first[0], second[0], second[1], first[1], *third]
