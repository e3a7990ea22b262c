"""The model client: OpenAI, endpoints like it, and Anthropic, through their official SDKs.

The SDKs do the retrying, since they follow each provider's own rules and `Retry-After`.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self
from urllib.parse import urlsplit

from toolfarm.common.values import JsonObject
from toolfarm.errors import ModelError
from toolfarm.extras import require
from toolfarm.llm.apis import anthropic, chat, responses
from toolfarm.llm.messages import Reply

PROVIDERS = {"openai": "AsyncOpenAI", "anthropic": "AsyncAnthropic"}
"""Each provider, which is also the name of its SDK and of toolfarm's extra, with the SDK's client class."""
APIS = {"openai": {"chat": chat, "responses": responses}, "anthropic": {"messages": anthropic}}

# No provider has a status for a full context, so its wording is all that there is to go by.
_CONTEXT_FULL = re.compile(
    r"context[ _](length|size|window|limit)|maximum context|(prompt|input) is too long|input token count.*exceeds"
    r"|maximum (model|prompt) length",
    re.IGNORECASE,
)
_TOO_MANY_TOOLS = re.compile(r"tools\W+ array too long")
_SETUP_STATUSES = (401, 402, 403, 404)


class ModelSetupError(ModelError):
    """The key, the model's name or the options are wrong, so every other request would fail too."""


class BadRequestError(ModelError):
    """The endpoint refuses this request, and would do so again."""


class ContextFullError(BadRequestError):
    """The conversation no longer fits the model."""


class ChatModel:
    """One model at one endpoint. Make one with `chat_model`."""

    def __init__(
        self,
        provider: str,
        name: str,
        *,
        base_url: str | None = None,
        options: Mapping[str, Any] | None = None,
        key_variable: str | None = None,
        api: str | None = None,
        retries: int = 6,
        timeout: float = 600,
    ) -> None:
        if api is not None and api not in APIS[provider]:
            raise ModelSetupError(f"{provider} has no API {api!r}.", f"Give {' or '.join(APIS[provider])}.")
        self.provider, self.name = provider, name
        self.base_url = base_url or os.environ.get(f"{provider.upper()}_BASE_URL")
        self.options = dict(options or {})
        self.key_variable = key_variable or f"{provider.upper()}_API_KEY"
        self.chosen_api = api
        self._api = api or self._usual_api()
        require(provider, provider)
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
        client, api = self._client or self._connect(), self._api
        try:
            raw = await APIS[self.provider][api].send(client, self.name, messages, tools, self.options)
        except self._sdk.APIError as error:
            # A proxy or another host in front of OpenAI passes on its demand for the other API.
            if api == "chat" and self.chosen_api is None and "/responses" in str(error):
                self._api = "responses"
                return await self.reply(messages, tools)
            raise self._explain(error, len(tools)) from None
        finally:
            if client is not self._client:
                await client.close()
        return self._read(api, raw.http_response)

    def complete(self, prompt: str, *, system: str | None = None) -> str:
        """The whole answer to one prompt, for synchronous code. Threads may call it at once."""
        preamble = [{"role": "system", "content": system}] if system else []
        reply = asyncio.run(self.reply([*preamble, {"role": "user", "content": prompt}]))
        if reply.stop:
            raise ModelError(f"{self} did not finish its reply ({reply.stop}).", "If it was cut, raise max_tokens.")
        return reply.text

    @property
    def _sdk(self) -> Any:
        return require(self.provider, self.provider)

    def _connect(self) -> Any:
        return getattr(self._sdk, PROVIDERS[self.provider])(**self._settings)

    def _usual_api(self) -> str:
        """OpenAI's current models take tools only through Responses, which most other servers lack."""
        if self.provider != "openai":
            return next(iter(APIS[self.provider]))
        is_openai = not self.base_url or (urlsplit(self.base_url).hostname or "").endswith("api.openai.com")
        return "responses" if is_openai and responses.LACKING.isdisjoint(self.options) else "chat"

    def _read(self, api: str, response: Any) -> Reply:
        try:
            reply: Reply = APIS[self.provider][api].read(response.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ModelError(
                f"{self} sent something that is not a reply: {self._quote(response.text)}",
                "Check that the base URL is the root of the API.",
            ) from None
        if reply.stop in ("model_context_window_exceeded", "model_length"):
            raise ContextFullError(f"{self} ran out of context.", "Use a model with a longer context.")
        if reply.stop in ("error", "abort"):
            raise ModelError(f"{self} failed during its reply: {self._quote(response.text)}", "Try again later.")
        message = {"role": "assistant", "content": reply.text} if reply.stop else reply.message
        return replace(reply, message=message, seconds=response.elapsed.total_seconds())

    def _explain(self, error: Any, tools: int) -> ModelError:
        status, said = getattr(error, "status_code", None), self._quote(str(error))
        if status is None:
            return ModelError(f"{self} could not be reached: {said}", "Check the base URL and that the server is up.")
        cause = f"{self} answered HTTP {status}: {said}"
        if status in _SETUP_STATUSES or getattr(error, "code", None) == "insufficient_quota":
            return ModelSetupError(cause, f"Check the model's name, the base URL, {self.key_variable} and its credit.")
        if status != 429 and _CONTEXT_FULL.search(str(error)):
            return ContextFullError(cause, "Use a model with a longer context.")
        if status in (408, 409, 429) or status >= 500:
            return ModelError(cause, "Retries did not help. Try again later, or with fewer requests at once.")
        if _TOO_MANY_TOOLS.search(str(error)):
            hint = f"The task offers {tools} tools. Make tasks with fewer environments, or try another --api or model."
            return BadRequestError(cause, hint)
        return BadRequestError(cause, "Check that the model takes tools and the options given.")

    def _quote(self, text: str) -> str:
        """Endpoints echo a key that they refuse, and errors are saved."""
        return (text.replace(self._key, "[key]") if self._key else text)[:500]


def chat_model(name: str, **settings: Any) -> ChatModel:
    """The model named `PROVIDER/MODEL`, with ChatModel's settings. `options` are added to each request's body."""
    provider, _, model = name.partition("/")
    if provider not in PROVIDERS or not model:
        raise ModelSetupError(
            f"{name!r} does not name a model.",
            "Write openai/MODEL for any OpenAI-compatible endpoint, or anthropic/MODEL.",
        )
    return ChatModel(provider, model, **settings)
