"""Checking arguments and answers against a tool's schemas, with the recordings as the higher authority.

Real services word their own refusals, and some accept what their schema forbids. So the build notes each *breach* of
a schema that the recordings show, and the schema has the last word only on breaches that they do not.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice

import jsonschema_rs

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.model.model import SOURCE, Answer
from toolfarm.replay.schemas import OutputCheck, validator
from toolfarm.replay.trace import text_result

MAX_PROBLEMS = 20


class ArgumentCheck:
    def __init__(self, schema: Json, recorded: Mapping[str, Sequence[str]]) -> None:
        """`recorded` lists the breaches that the service `accepted`, and those that it `refused`."""
        self._schema = schema
        self._accepted = set(recorded.get("accepted", ()))
        self._refused = set(recorded.get("refused", ()))

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return validator(self._schema) or jsonschema_rs.validator_for({})

    def breaches(self, arguments: JsonObject) -> dict[str, str]:
        """A message for each clause of the schema that the arguments break."""
        try:
            if self._validator.is_valid(arguments):
                return {}
            errors = list(islice(self._validator.iter_errors(arguments), MAX_PROBLEMS))
        except ValueError:
            return {}  # Such as a lone surrogate, which the validator cannot hold but a rule can.
        found = {}
        for error in errors:
            clause = "/".join(map(str, error.schema_path))
            if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
                clause += f"/{error.kind.property}"
            place = ".".join(map(str, error.instance_path))
            message = (
                error.message if len(error.message) <= 300 else f"{error.message[:100]} ... {error.message[-200:]}"
            )
            found[clause] = f"{place}: {message}" if place else message
        return found

    def stands(self, breaches: Mapping[str, str], source: str, *, refused: bool) -> bool:
        """Whether the model's answer to arguments with these breaches has better evidence than the schema has."""
        if source == "state":
            # A verified rule's success says nothing of invalid arguments, unless the tool is known to take some.
            return refused or bool(self._accepted)
        if source == "guess":
            return breaches.keys() <= (self._accepted | self._refused if refused else self._accepted)
        return source == "replay" or breaches.keys() <= self._accepted


def within_schema(answer: Answer, output: OutputCheck) -> Answer:
    """The answer as its tool's `outputSchema` wants it, or a miss if a rule made what clients would reject."""
    answer.result = output.completed(answer.result)
    # A farm of the first release may have a schema that its own recordings do not keep to. Its sure answers stand.
    stands = answer.source == "replay" or (answer.source == "state" and "structuredContent" not in answer.result)
    if stands or answer.source == "miss" or (problem := output.problem(answer.result)) is None:
        return answer
    text = f"toolfarm cannot answer this call to {answer.operation}: its rule breaks the outputSchema ({problem})."
    result = text_result(f"{text} Nothing was changed.", is_error=True) | {"_meta": {SOURCE: "miss"}}
    return Answer(result, "miss", answer.operation)
