"""The source under repair, and the one test that decides whether a change to it is kept."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from toolfarm.environments.farm.farm import Farm
from toolfarm.errors import RuleError
from toolfarm.synth.learn.judge import Verdict
from toolfarm.synth.source.folder import SourceFolder, edit
from toolfarm.synth.source.reading import Files, read_source
from toolfarm.synth.source.recordings import Recordings
from toolfarm.synth.source.source import Source
from toolfarm.synth.source.warnings import memorising


@dataclass(slots=True)
class Repair:
    """How it went for one operation."""

    operation: str
    accepted: bool = False
    reason: str = ""
    """Why not."""
    proposals: int = 0
    held_out: int = 0
    """Its calls in the sealed episodes."""
    before: int = 0
    """How many of those were right."""
    after: int | None = None
    """The same for the proposal, if one got as far."""
    rule: str | None = None


@dataclass
class Draft:
    """One version of the source."""

    files: Files
    source: Source
    recordings: Recordings

    @cached_property
    def open(self) -> Verdict:
        return self.recordings.judge.play(self.source.model(), self.source.rows, self.recordings.open)

    @cached_property
    def sealed(self) -> Verdict:
        return self.recordings.play_sealed(self.source.model(), self.source.rows)

    @cached_property
    def memorising(self) -> dict[tuple[str, str], str]:
        return memorising(self.source, Counter(call.operation for call in self.open.calls), self.recordings.imported)

    @cached_property
    def unfinished(self) -> list[str]:
        """The operations that are wrong or memorise, with those that spoil the most episodes first."""
        firsts = Counter({call.episode: call.operation for call in reversed(self.open.wrong)}.values())
        names = [*dict(firsts.most_common()), *(call.operation for call in self.open.wrong)]
        return list(dict.fromkeys([*names, *(name for name, _ in self.memorising)]))

    def sealed_calls(self, operation: str) -> list[bool]:
        return [call.right for call in self.sealed.calls if call.operation == operation]


class Workspace:
    def __init__(self, farm: Farm, path: Path) -> None:
        self.farm, self.recordings = farm, edit(farm, path)
        self.folder = SourceFolder.open(path)
        self._operations = {name: it for one in farm.environments.values() for name, it in one.model.operations.items()}
        self.first = self.kept = self.draft(self.folder.files())

    def draft(self, files: Files) -> Draft:
        return Draft(files, read_source(files, self._operations), self.recordings)

    def start(self, operation: str) -> Repair:
        calls = self.kept.sealed_calls(operation)
        return Repair(operation, held_out=len(calls), before=sum(calls))

    def decide(self, draft: Draft, repairs: Collection[Repair]) -> None:
        """Keep the draft unless there is an objection. No author hears the outcome, so none can search the sealed."""
        reason = self._objection(draft)
        for repair in repairs:
            repair.accepted, repair.reason, repair.after = not reason, reason, sum(draft.sealed_calls(repair.operation))
        if not reason:
            self.kept = draft

    def is_spare(self, *, applied: bool) -> bool:
        """Whether the folder holds nothing that the farm lacks."""
        try:
            return self.folder.files() == (self.kept if applied else self.first).files
        except RuleError:
            return False

    def _objection(self, draft: Draft) -> str:
        old, new = self.kept.sealed, draft.sealed
        if not new.calls:
            return "there are too few episodes to seal any, so nothing can vouch for it"
        if new.call_share < old.call_share:
            return f"wrong calls in the sealed episodes would rise from {len(old.wrong)} to {len(new.wrong)}"
        if new.episode_share < old.episode_share:
            return f"right sealed episodes would fall from {old.episode_share:.0%} to {new.episode_share:.0%}"
        if added := [warning for name, warning in draft.memorising.items() if name not in self.kept.memorising]:
            return added[0]
        is_better = draft.open.errors < self.kept.open.errors or len(new.wrong) < len(old.wrong)
        is_tidier = draft.open.errors == self.kept.open.errors and draft.open.length < self.kept.open.length
        return "" if is_better or is_tidier else "no better than the present rules"
