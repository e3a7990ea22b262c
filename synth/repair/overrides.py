"""A farm's overrides file, and the learner's word on a rule that is to join it."""

from __future__ import annotations

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.folder import OVERRIDES
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.errors import RuleError
from toolfarm.replay.definitions import resolve_tools
from toolfarm.replay.reading import replacing
from toolfarm.synth.build import read_overrides
from toolfarm.synth.learn import learn
from toolfarm.synth.prepare.continuity import Worlds
from toolfarm.synth.prepare.outages import transient_failures
from toolfarm.synth.prepare.training import arrange


class Overrides:
    def __init__(self, farm: Farm) -> None:
        self._path = farm.path / OVERRIDES
        self._text = self._stored()
        recorded = farm.traces()
        self._definitions = resolve_tools(recorded)
        worlds = Worlds(assumed=farm.report().get("continuity", {}))
        self.traces = arrange(recorded, worlds, transient_failures(recorded)).traces
        """The farm's recordings as the learner takes them."""
        tables = {table for each in farm.environments.values() for table in each.model.tables}
        self.operations = {rule.operation for rule in parse_rules(self._text, OVERRIDES, tables)}

    def objection(self, operation: str, rule: str) -> str | None:
        """Learn again with the rule among the overrides, so that the next build is known to take it and trust it."""
        try:
            learned = learn(self.traces, self._definitions, overrides=(OVERRIDES, f"{self._text}\n{rule}"))
        except RuleError as error:
            return f"the build would refuse it: {error.cause}"
        evidence = learned.model.operations[operation].evidence
        if not evidence["trusted"]:
            return f"the learner finds it right on only {evidence['agrees']} of {evidence['calls']} calls"
        return None

    def add(self, rule: str, note: str, *, save: bool) -> None:
        entry = f"# {' '.join(note.split())}\n{rule}"
        self._text = _followed(self._text, entry)
        if save:
            # A person may have edited the file while the model was thinking.
            text = _followed(self._stored(), entry)
            with replacing(self._path) as file:
                file.write(text.encode())

    def _stored(self) -> str:
        found = read_overrides(self._path)
        return found[1] if found else ""


def _followed(text: str, entry: str) -> str:
    return f"{text.rstrip()}\n\n\n{entry}".lstrip("\n")
