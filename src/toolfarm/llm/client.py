"""The model client: OpenAI-compatible endpoints and Anthropic, through their official SDKs.

Conversations are lists of OpenAI chat messages whatever the provider. Keys that start with "_" hold what only one
provider needs. The SDKs do the retrying, since they follow each provider's own rules and `Retry-After`.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from toolfarm.common.values import JsonObject
from toolfarm.errors import ModelError
from toolfarm.extras import require

# No provider has a status for a full context, so its wording is all that there is to go by.
_CONTEXT_FULL = re.compile(r"context[ _](length|size|window)|maximum context|prompt is too long", re.IGNORECASE)
_SETUP_STATUSES = (401, 402, 403, 404)


class ModelSetupError(ModelError):
    """The key or the model's name is wrong, so every other request would fail too."""


class ContextFullError(ModelError):
    """The conversation no longer fits the model."""


@dataclass(frozen=True, slots=True)
class Reply:
    """An assistant message, and what it cost."""

    message: JsonObject
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    """Of the request that succeeded, without any waits and retries before it."""

    @property
    def text(self) -> str:
        return self.message.get("content") or ""


class ChatModel(ABC):
    """One model at one endpoint. Make one with `chat_model`."""

    provider: ClassVar[str]

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        options: Mapping[str, Any] | None = None,
        key_variable: str | None = None,
        retries: int = 6,
        timeout: float = 600,
    ) -> None:
        self.name = name
        self.base_url = base_url or os.environ.get(f"{self.provider.upper()}_BASE_URL")
        self.options = dict(options or {})
        self.key_variable = key_variable or f"{self.provider.upper()}_API_KEY"
        self._sdk = require(self.provider, self.provider)
        self._key = os.environ.get(self.key_variable, "").strip()
        if not self._key and (key_variable or not self.base_url):
            raise ModelSetupError(
                f"{self.key_variable} is not set.", "Export it, or give the base URL of a server that needs no key."
            )
        self._settings = {
            "api_key": self._key or "none",
            "base_url": self.base_url,
            "max_retries": retries,
            "timeout": timeout,
        }
        self._client: Any = None

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"

    async def __aenter__(self) -> Self:
        """Share connections between replies until the block ends."""
        self._client = self._connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        client, self._client = self._client, None
        await client.close()

    async def reply(self, messages: Sequence[JsonObject], tools: Sequence[JsonObject] = ()) -> Reply:
        """The next assistant message. `tools` are MCP definitions."""
        client = self._client or self._connect()
        try:
            response = await self._send(client, messages, tools)
        except self._sdk.APIError as error:
            raise self._explain(error) from None
        finally:
            if client is not self._client:
                await client.close()
        try:
            return replace(self._read(response.json()), seconds=response.elapsed.total_seconds())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ModelError(
                f"{self} sent something that is not a reply: {self._quote(response.text)}",
                "Check that the base URL is the root of the API.",
            ) from None

    def complete(self, prompt: str, *, system: str | None = None) -> str:
        """The answer to one prompt, for synchronous code. Threads may call it at once."""
        preamble = [{"role": "system", "content": system}] if system else []
        return asyncio.run(self.reply([*preamble, {"role": "user", "content": prompt}])).text

    def _explain(self, error: Any) -> ModelError:
        status, said = getattr(error, "status_code", None), self._quote(str(error))
        if status is None:
            return ModelError(f"{self} could not be reached: {said}", "Check the base URL and that the server is up.")
        cause = f"{self} answered HTTP {status}: {said}"
        if status in _SETUP_STATUSES or getattr(error, "code", None) == "insufficient_quota":
            return ModelSetupError(cause, f"Check the model's name, the base URL, {self.key_variable} and its credit.")
        if status != 429 and _CONTEXT_FULL.search(str(error)):
            return ContextFullError(cause, "Use a model with a longer context.")
        if status == 429 or status >= 500:
            return ModelError(cause, "Retries did not help. Try again later, or with fewer requests at once.")
        return ModelError(cause, "Check that the model takes tools and the options given.")

    def _quote(self, text: str) -> str:
        """Endpoints echo a key that they refuse, and errors are saved."""
        return (text.replace(self._key, "[key]") if self._key else text)[:500]

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    async def _send(self, client: Any, messages: Sequence[JsonObject], tools: Sequence[JsonObject]) -> Any:
        """The HTTP response, which is read as plain JSON because compatible servers follow the SDK's types loosely."""

    @abstractmethod
    def _read(self, body: JsonObject) -> Reply: ...


class OpenAIModel(ChatModel):
    """The Chat Completions API, which vLLM, llama.cpp, Ollama and most hosts also speak."""

    provider = "openai"

    def _connect(self) -> Any:
        return self._sdk.AsyncOpenAI(**self._settings)

    async def _send(self, client: Any, messages: Sequence[JsonObject], tools: Sequence[JsonObject]) -> Any:
        offered = {"tools": [function_tool(tool) for tool in tools]} if tools else {}
        response = await client.chat.completions.with_raw_response.create(
            model=self.name, messages=list(map(portable, messages)), extra_body=self.options, **offered
        )
        return response.http_response

    def _read(self, body: JsonObject) -> Reply:
        sent, usage = body["choices"][0]["message"], body.get("usage") or {}
        content = sent.get("content") or sent.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        message: JsonObject = {"role": "assistant", "content": content}
        # Reasoning models want their own thoughts back during a tool loop.
        message |= {key: sent[key] for key in ("reasoning_content", "reasoning_details") if sent.get(key)}
        for number, call in enumerate(sent.get("tool_calls") or ()):
            function = call.get("function") or {}
            made = _tool_call(call.get("id") or f"call_{number}", function.get("name"), function.get("arguments"))
            message.setdefault("tool_calls", []).append({key: call[key] for key in call if key != "index"} | made)
        return Reply(message, usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0)


class AnthropicModel(ChatModel):
    """The Messages API."""

    provider = "anthropic"

    def _connect(self) -> Any:
        return self._sdk.AsyncAnthropic(**self._settings)

    async def _send(self, client: Any, messages: Sequence[JsonObject], tools: Sequence[JsonObject]) -> Any:
        request: JsonObject = {"model": self.name, "max_tokens": 8192, "messages": []}
        for message in messages:
            if message["role"] == "system":
                request["system"] = message["content"]
                continue
            role, turns = "assistant" if message["role"] == "assistant" else "user", request["messages"]
            # The results of parallel calls must come back in one message, and an empty message is refused.
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += self._blocks(message)
            elif blocks := self._blocks(message):
                turns.append({"role": role, "content": blocks})
        if tools:
            request["tools"] = [
                {"name": tool["name"], "description": tool.get("description") or "", "input_schema": _schema(tool)}
                for tool in tools
            ]
        response = await client.messages.with_raw_response.create(**request, extra_body=self.options)
        return response.http_response

    @staticmethod
    def _blocks(message: JsonObject) -> list[JsonObject]:
        if message["role"] == "tool":
            outcome = {"content": message["content"], "is_error": bool(message.get("_is_error"))}
            return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], **outcome}]
        blocks = message.get("_blocks") or [{"type": "text", "text": message["content"]}]
        return [block for block in blocks if block["type"] != "text" or block["text"].strip()]

    def _read(self, body: JsonObject) -> Reply:
        blocks, usage = body["content"], body.get("usage") or {}
        if body.get("stop_reason") == "model_context_window_exceeded":
            raise ContextFullError(f"{self} ran out of context.", "Use a model with a longer context.")
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        # Thinking blocks are signed, so they go back exactly as they came.
        message: JsonObject = {"role": "assistant", "content": text, "_blocks": blocks}
        if uses := [block for block in blocks if block["type"] == "tool_use"]:
            message["tool_calls"] = [_tool_call(use["id"], use["name"], use["input"]) for use in uses]
        prompt = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        return Reply(message, sum(usage.get(key) or 0 for key in prompt), usage.get("output_tokens") or 0)


PROVIDERS: dict[str, type[ChatModel]] = {"openai": OpenAIModel, "anthropic": AnthropicModel}


def chat_model(name: str, **settings: Any) -> ChatModel:
    """The model named `PROVIDER/MODEL`, with ChatModel's settings. `options` are added to each request's body."""
    provider, _, model = name.partition("/")
    if provider not in PROVIDERS or not model:
        raise ModelSetupError(
            f"{name!r} does not name a model.",
            "Write openai/MODEL for any OpenAI-compatible endpoint, or anthropic/MODEL.",
        )
    return PROVIDERS[provider](model, **settings)


def function_tool(tool: JsonObject) -> JsonObject:
    """An MCP tool definition as OpenAI and chat templates take it."""
    function = {"name": tool["name"], "description": tool.get("description") or "", "parameters": _schema(tool)}
    return {"type": "function", "function": function}


def call_arguments(call: JsonObject) -> JsonObject | None:
    """A tool call's arguments, or None if the model did not write a JSON object."""
    try:
        arguments = json.loads(call["function"]["arguments"].strip() or "{}")
        # Python reads NaN and lone surrogates, which no other JSON reader takes.
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def portable(message: JsonObject) -> JsonObject:
    """A message that any chat template takes. Servers parse earlier calls, and would refuse a malformed one."""
    plain = {key: value for key, value in message.items() if not key.startswith("_")}
    if calls := plain.get("tool_calls"):
        plain["tool_calls"] = [
            call if call_arguments(call) else call | {"function": call["function"] | {"arguments": "{}"}}
            for call in calls
        ]
    return plain


def _schema(tool: JsonObject) -> JsonObject:
    return {"type": "object", "properties": {}, **(tool.get("inputSchema") or {})}


def _tool_call(call_id: str, name: str | None, arguments: Any) -> JsonObject:
    text = arguments if isinstance(arguments, str) else json.dumps({} if arguments is None else arguments)
    return {"id": call_id, "type": "function", "function": {"name": name or "unnamed", "arguments": text}}
