"""A local endpoint that speaks OpenAI's and Anthropic's protocols from a script."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    """An assistant message. Each call is a (name, arguments) pair."""

    text: str = ""
    calls: list = field(default_factory=list)
    stop: str | None = None
    """The provider's word for a reply that did not end as usual."""


@dataclass
class Fail:
    status: int
    message: str = "scripted failure"
    wait_ms: int = 1


def openai_body(say, serial):
    calls = [
        {
            "id": f"call_{serial}_{number}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for number, (name, given) in enumerate(say.calls)
    ]
    message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": say.stop or ("tool_calls" if calls else "stop")}
    usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}
    head = {"id": f"chatcmpl-{serial}", "object": "chat.completion", "created": 0, "model": "small"}
    return head | {"choices": [choice], "usage": usage}


def anthropic_body(say, serial):
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}]
    blocks += [{"type": "text", "text": say.text}] * bool(say.text)
    blocks += [
        {"type": "tool_use", "id": f"toolu_{serial}_{number}", "name": name, "input": given}
        for number, (name, given) in enumerate(say.calls)
    ]
    usage = {"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 3}
    reason = say.stop or ("tool_use" if say.calls else "end_turn")
    return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": reason, "usage": usage}


def responses_body(say, serial):
    items = [{"type": "reasoning", "id": f"rs_{serial}", "summary": [], "encrypted_content": "sealed"}]
    text = {"type": "output_text", "text": say.text, "annotations": []}
    items += [{"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": [text]}] * bool(say.text)
    items += [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in openai_body(say, serial)["choices"][0]["message"]["tool_calls"] or ()
    ]
    ending = {"status": "incomplete", "incomplete_details": {"reason": say.stop}} if say.stop else {}
    return {"status": "completed", "output": items, "usage": {"input_tokens": 10, "output_tokens": 3}, **ending}


BODIES = {"completions": openai_body, "responses": responses_body, "messages": anthropic_body}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server, headers = self.server, {"Content-Type": "application/json"}
        server.requests.append(request)
        server.paths.append(self.path)
        server.keys.append(self.headers["x-api-key"] or self.headers["Authorization"].removeprefix("Bearer "))
        step = server.script(request)
        if isinstance(step, Fail):
            status, body = step.status, json.dumps({"type": "error", "error": {"message": step.message}})
            headers["retry-after-ms"] = str(step.wait_ms)
        elif isinstance(step, Say):
            render = BODIES[self.path.rpartition("/")[2]]
            status, body = 200, json.dumps(render(step, len(server.requests)))
        else:
            status, body = 200, step
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def scripted(*steps):
    """Answers with each step in turn, then repeats the last. A step is a Say, a Fail, raw text or a function."""
    waiting = list(steps)

    def script(request):
        step = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return step(request) if callable(step) else step

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.requests, server.keys, server.paths = script, [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
