"""What each operation takes, from its schema and its recorded calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolfarm.common.values import Json, JsonObject, Path
from toolfarm.common.words import free_name, words
from toolfarm.environments.rules.functions import FUNCTIONS
from toolfarm.environments.rules.run import RUN_FUNCTIONS
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import Op
from toolfarm.synth.learn.resources.schema import Tool, given
from toolfarm.synth.learn.schema.candidates import is_map

_DEPTH = 3
_RESERVED = {*FUNCTIONS, *RUN_FUNCTIONS, "args", "db", "after", "row", "each", "item", "child", "key", "answer", "put"}


def describe_tool(op: Op) -> Tool:
    successes = [event for event in op.events if not event.outcome.refused]
    schema = {} if op.operation.selector else op.definition.get("inputSchema") or {}
    arguments = dict(_arguments(schema, [event.args for event in op.events], ()))
    declared = schema.get("required") if type(schema.get("required")) is list else None

    def is_required(path: Path) -> bool:
        if path[0] in op.operation.defaults or (declared is not None and path[0] not in declared):
            return False
        if declared is not None and len(path) == 1:
            return True
        is_option = declared is None and priors.is_option(path[-1])
        return bool(successes) and all(given(event, path) for event in successes) and not is_option

    return Tool(op, successes, arguments, [path for path in arguments if is_required(path)])


def _arguments(schema: Json, values: Sequence[JsonObject], prefix: Path) -> Iterator[tuple[Path, JsonObject]]:
    properties = schema.get("properties") if type(schema.get("properties")) is dict else {}
    for name in dict.fromkeys([*properties, *(name for value in values for name in value)]):
        own = _without_null(properties.get(name))
        yield (*prefix, name), own
        inner = [value[name] for value in values if type(value.get(name)) is dict]
        if len(prefix) + 1 < _DEPTH and (own.get("properties") or (any(inner) and not is_map(inner))):
            yield from _arguments(own, inner, (*prefix, name))


def _without_null(schema: Json) -> JsonObject:
    if type(schema) is not dict:
        return {}
    choices = schema["anyOf"] if type(schema.get("anyOf")) is list else []
    return next((one | schema for one in choices if type(one) is dict and one.get("type") != "null"), schema)


def variable_for(tool: Tool, noun: str) -> str:
    taken = _RESERVED | {one.name for one in tool.referents} | {one.name for one in tool.effects}
    return free_name(priors.identifier(noun), taken)


def nouns_of(op: Op) -> list[str]:
    """What an operation is about, with the main noun last: `add_note_to_card` gives card, note."""
    parts, nouns = words(op.title), priors.nouns(op.title)
    cut = next((at for at, word in enumerate(parts) if at and word in ("to", "on", "from", "for", "in", "of")), None)
    main = [noun for noun in nouns if noun in parts[:cut]]
    return [noun for noun in nouns if noun not in main and noun != "on"] + main
