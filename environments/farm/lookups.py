"""A farm's recorded resources and prompts, and answering requests for them.

No rule is learned for these. Each recorded answer is kept with the changes that the service's records had undergone
when it was given, and a request gets the answer whose changes are nearest to its episode's.
"""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.model.model import SOURCE
from toolfarm.environments.model.toolset import served_names
from toolfarm.replay.canonical import encoded
from toolfarm.replay.trace import LOOKUP_METHODS

LISTED_BY = {"resources/list": "uri", "resources/templates/list": "uriTemplate", "prompts/list": "name"}
"""The field that tells the items of each listing apart."""
NO_RESOURCE, _INVALID_PARAMS = -32002, -32602


def state_of(episode: Episode, service: str) -> list[int]:
    """A digest of each change to the service's records."""
    own = {route.environment for route in episode.routes.values() if route.service == service}
    return sorted(zlib.crc32(encoded(change)) for change in episode.diff() if change["environment"] in own)


class Lookups:
    def __init__(self, offered: Mapping[str, Sequence[str]], served: Collection[str], load: Callable[[], JsonObject]):
        """`offered` has the capabilities by service, `served` the services with tools, and `load` reads the file."""
        self._offered = offered
        self._served = served
        self._load = load

    def capabilities(self, episode: Episode) -> set[str]:
        return {name for service in self._services(episode) for name in self._offered[service]}

    def answer(self, episode: Episode, method: str, params: JsonObject) -> JsonObject:
        """The MCP result, or `{"error": ...}`. Its `_meta`, or the error's `data`, says the source."""
        if method in LISTED_BY:
            listed, source = self._listing(episode, method)
            return {LOOKUP_METHODS[method]: list(listed.values()), "_meta": {SOURCE: source}}
        params = {name: value for name, value in episode.redact(params).items() if value not in (None, {})}
        services = self._services(episode)
        prompt = {"prompts/get": params, "completion/complete": params.get("ref")}.get(method) or {}
        owner = self._prompts(episode).get(str(prompt["name"])) if "name" in prompt else None
        if owner:
            services, renamed = [owner[0]], {**prompt, "name": owner[1]}
            params = renamed if method == "prompts/get" else {**params, "ref": renamed}
        for service in services:
            if entries := self._recorded.get((service, method), {}).get(_key(params)):
                return _labelled(*_nearest(entries, state_of(episode, service)))
        if method == "prompts/get" and owner:
            for entries in self._recorded.get((owner[0], method), {}).values():
                if filled := _filled(entries[-1], params.get("arguments", {})):
                    return _labelled(filled, "guess")
        if method == "completion/complete":
            return _labelled({"completion": {"values": []}}, "miss")
        missing = "was not recorded with these arguments" if owner else "was not recorded"
        message = f"toolfarm cannot answer {method}: {params.get('uri') or params.get('name')} {missing}."
        code = NO_RESOURCE if method == "resources/read" else _INVALID_PARAMS
        return _labelled({"error": {"code": code, "message": message}}, "miss")

    def _services(self, episode: Episode) -> list[str]:
        """Those with a tool in the episode. One that has no tool at all is in the episodes that have every other."""
        own = {route.service for route in episode.routes.values()}
        everything = len(own) == len(self._served)
        return [service for service in self._offered if service in own or (everything and service not in self._served)]

    @cached_property
    def _recorded(self) -> dict[tuple[str, str], dict[bytes, list[JsonObject]]]:
        recorded: dict[tuple[str, str], dict[bytes, list[JsonObject]]] = {}
        for entry in self._load()["lookups"] if self._offered else ():
            by_params = recorded.setdefault((entry["service"], entry["method"]), {})
            by_params.setdefault(_key(entry["params"]), []).append(entry)
        return recorded

    def _items(self, episode: Episode, service: str, method: str) -> tuple[list[JsonObject], str]:
        if entries := self._recorded.get((service, method), {}).get(_key({})):
            result, source = _nearest(entries, state_of(episode, service))
            return result[LOOKUP_METHODS[method]], source
        # No client asked for the list, but what it read must be on it.
        items: dict[str, JsonObject] = {}
        read = {"resources/list": "resources/read", "prompts/list": "prompts/get"}.get(method, "")
        for entry in (entry for each in self._recorded.get((service, read), {}).values() for entry in each):
            if "error" not in entry["result"]:
                name = str(entry["params"].get(LISTED_BY[method]))
                item = items.setdefault(name, {LISTED_BY[method]: name, "name": name})
                for argument in entry["params"].get("arguments") or ():
                    if {"name": argument} not in item.setdefault("arguments", []):
                        item["arguments"].append({"name": argument})
        return list(items.values()), "guess"

    def _listing(self, episode: Episode, method: str) -> tuple[dict[tuple[str, str], JsonObject], str]:
        """The items by service and recorded identity, with prompts under their served names."""
        listed: dict[tuple[str, str], JsonObject] = {}
        sources = Counter[str]()
        for service in self._services(episode):
            if method.partition("/")[0] in self._offered[service]:
                items, source = self._items(episode, service, method)
                sources[source] += 1
                listed |= {(service, item[LISTED_BY[method]]): item for item in items}
        if method == "prompts/list":
            listed = {key: {**listed[key], "name": name} for key, name in zip(listed, served_names(list(listed)))}
        return listed, "guess" if sources["guess"] else "replay"

    def _prompts(self, episode: Episode) -> dict[str, tuple[str, str]]:
        """The service and recorded name behind each served name."""
        return {item["name"]: key for key, item in self._listing(episode, "prompts/list")[0].items()}


def _key(params: JsonObject) -> bytes:
    return encoded({name: value for name, value in params.items() if value != {}})


def _nearest(entries: Sequence[JsonObject], state: list[int]) -> tuple[JsonObject, str]:
    """The answer that was given in the likest state, or the newest of several, and its source."""
    distances = [min(len({*state} ^ {*other}) for other in entry["states"]) for entry in entries]
    best = min(reversed(range(len(entries))), key=distances.__getitem__)
    never_changed = len(entries) == 1 and len(entries[0]["states"]) > 1
    return entries[best]["result"], "replay" if distances.count(0) == 1 or never_changed else "guess"


def _filled(entry: JsonObject, arguments: JsonObject) -> JsonObject | None:
    """A recorded prompt with these arguments in place of its own, if its text shows each of those that differ."""
    recorded = entry["params"].get("arguments") or {}
    if recorded.keys() != arguments.keys() or "error" in entry["result"]:
        return None
    swaps = {str(value): str(arguments[name]) for name, value in recorded.items()}
    differing = {old for old, new in swaps.items() if old != new}
    if len(swaps) < len(recorded) or "" in differing:
        return None
    pattern = "|".join(map(re.escape, sorted(filter(None, swaps), key=len, reverse=True)))

    def swap(match: re.Match[str]) -> str:
        differing.discard(match[0])
        return swaps[match[0]]

    def fill(value: Json, name: str = "") -> Json:
        if isinstance(value, dict):
            return {key: fill(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(fill, value))
        return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", swap, value) if name == "text" else value

    result: JsonObject = fill(entry["result"])
    return None if differing else result


def _labelled(result: JsonObject, source: str) -> JsonObject:
    if "error" not in result:
        return {**result, "_meta": {**result.get("_meta", {}), SOURCE: source}}
    data = result["error"].get("data", {})
    return {"error": {**result["error"], "data": {**data, SOURCE: source} if isinstance(data, dict) else data}}
