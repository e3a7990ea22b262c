"""All that task synthesis knows of one farm."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from toolfarm.environments.farm.farm import Farm
from toolfarm.synth.tasks.catalog import Catalog
from toolfarm.synth.tasks.profile.infer import infer_profile
from toolfarm.synth.tasks.profile.profile import Profile, Setup
from toolfarm.synth.tasks.profile.records import Records
from toolfarm.synth.tasks.recorded import Played, play_recordings
from toolfarm.synth.tasks.values import folded, leaves


class World:
    """A farm with its operations, initial records and profile. Without a corrected profile, one is inferred."""

    def __init__(self, farm: Farm, profile: Profile | None = None) -> None:
        self.farm, self.catalog, self.records = farm, Catalog(farm), Records(farm)
        self.traces = farm.traces()
        self.profile = profile or infer_profile(self.catalog, self.records, self.recorded)

    @cached_property
    def recorded(self) -> list[list[Played]]:
        return play_recordings(self.catalog, self.traces)

    def is_an_unlock(self, setup: Setup) -> bool:
        return any(folded(value) in self.catalog.selectors for _, value in leaves(setup.arguments))

    def context(self, environments: Sequence[str]) -> str:
        """The recorded policy, and the operations behind each dispatcher, which no tool list shows."""
        episode, actions = self.farm.episode(environments), self.catalog.actions
        hidden: dict[str, list[str]] = {}
        for name, parameters in self._hidden_parameters.items():
            if actions[name].environment in environments:
                line = f"- {actions[name].own_name}({', '.join(parameters)})"
                hidden.setdefault(actions[name].served_name(episode), []).append(line)
        unlocks = [actions[setup.operation] for setup in self.profile.setups if self.is_an_unlock(setup)]
        unlockers = dict.fromkeys(each.served_name(episode) for each in unlocks if each.environment in environments)
        parts = [f"Operations behind {tool}:\n" + "\n".join(sorted(set(lines))) for tool, lines in hidden.items()]
        parts += [f"An operation has to be unlocked with {tool} before its first use." for tool in unlockers]
        return "\n\n".join(filter(None, [episode.instructions, *parts]))

    @cached_property
    def _hidden_parameters(self) -> dict[str, dict[str, None]]:
        found: dict[str, dict[str, None]] = {}
        setups = {setup.operation for setup in self.profile.setups}
        if any(action.operation.selector for action in self.catalog.actions.values()):
            for call in (call for episode in self.recorded for call in episode):
                if call.action.operation.selector and call.action.name not in setups:
                    found.setdefault(call.action.name, {}).update(dict.fromkeys(call.arguments))
        return found
