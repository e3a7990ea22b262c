"""An operation: a tool, or one of the things that a dispatcher tool does, with its rule and its recordings."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.codecs import encoder
from toolfarm.environments.model.branches import noted
from toolfarm.environments.model.limits import Limits
from toolfarm.environments.rules import compiler
from toolfarm.environments.rules.printer import show_rule
from toolfarm.environments.rules.syntax import Block, databases, tables_read, tables_written
from toolfarm.replay.table import ReplayTable

_SLOT = re.compile(r"\{(\w+)\}")


@dataclass
class Operation:
    name: str
    service: str
    tool: str
    selector: JsonObject = field(default_factory=dict)
    """The arguments that select it behind a dispatcher. In a URL, `{name}` stands for an argument of its own."""
    carrier: str = ""
    """The dispatcher's argument that holds this operation's own arguments. With no selector, one that is JSON text."""
    carrier_is_text: bool = False
    defaults: JsonObject = field(default_factory=dict)
    layouts: list[JsonObject] = field(default_factory=list)
    shows: list[str] = field(default_factory=list)
    """Tables whose records its recordings show or change, whether or not its rule explains how."""
    evidence: JsonObject = field(default_factory=dict)
    limits: Limits | None = None
    """None in a model that is not finished, and in farms of format 1, whose rules state all their doubt themselves."""
    rule: Block = field(default_factory=list)
    replay: ReplayTable = field(default_factory=ReplayTable)

    @cached_property
    def consults(self) -> frozenset[str]:
        """The tables that its rule reads."""
        return frozenset(tables_read(self.rule))

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(tables_read(self.rule) | {*self.shows})

    @cached_property
    def writes(self) -> frozenset[str]:
        recorded = (recording for found in self.replay.recordings.values() for recording in found)
        reached = {*self.shows} if databases(self.rule, ("sql",)) else set()
        return frozenset(
            tables_written(self.rule) | reached | {change[0] for one in recorded for change in one.changes}
        )

    @property
    def tables(self) -> frozenset[str]:
        """All that answering a call to it may take."""
        return self.reads | self.writes | (self.limits.tables if self.limits else frozenset())

    @cached_property
    def depends(self) -> list[str]:
        """The tables whose history decides whether a recording still holds."""
        return sorted(self.reads | tables_written(self.rule) | (self.limits.follows if self.limits else set()))

    @cached_property
    def run(self) -> compiler.Statement:
        return compiler.block(noted(self.rule))

    @cached_property
    def encoders(self) -> list[Callable[[Json], JsonObject]]:
        return [encoder(layout) for layout in self.layouts]

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        return {
            name: re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/?]+)", re.escape(value)))
            for name, value in self.selector.items()
            if isinstance(value, str) and _SLOT.search(value)
        }

    def forget(self) -> None:
        """Drop the recordings, and all that was worked out from the rule, which may have been replaced."""
        self.replay, self.limits = ReplayTable(), None
        for name in ("consults", "reads", "writes", "depends", "run", "encoders"):
            vars(self).pop(name, None)

    def text(self) -> str:
        return show_rule(self.name, self.rule)

    def is_selected(self, arguments: JsonObject) -> bool:
        return all(
            self._patterns[name].fullmatch(str(arguments.get(name)))
            if name in self._patterns
            else arguments.get(name) == value
            for name, value in self.selector.items()
        )

    def unwrap(self, arguments: JsonObject) -> JsonObject:
        """The operation's own arguments, given those of a call to its tool."""
        if not self.selector and not self.carrier:
            return arguments
        own = {name: value for name, value in arguments.items() if name not in self.selector}
        for name, pattern in self._patterns.items():
            found = pattern.fullmatch(str(arguments.get(name)))
            own.update(found.groupdict() if found else {})
        inner = own.get(self.carrier)
        if isinstance(inner, str):
            try:
                inner = json.loads(inner)
            except (ValueError, RecursionError):
                return own
        if isinstance(inner, dict) and not self.selector:
            own[self.carrier] = inner
        elif isinstance(inner, dict):
            del own[self.carrier]
            own.update(inner)
        return own

    def wrap(self, own: JsonObject) -> JsonObject:
        """The arguments for a call to its tool, given the operation's own."""
        if not self.selector:
            inner = own.get(self.carrier)
            return own | {self.carrier: json.dumps(inner)} if self.carrier and isinstance(inner, dict) else own
        rest, selected = dict(own), dict(self.selector)
        for name in self._patterns:
            selected[name] = _SLOT.sub(lambda slot: str(rest.pop(slot[1], "")), selected[name])
        if self.carrier:
            rest = {self.carrier: json.dumps(rest) if self.carrier_is_text else rest}
        return selected | rest
