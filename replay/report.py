"""What reading found in each file, and what it had to leave out."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass, field

from toolfarm.common.values import JsonObject

_LINES_KEPT = 5


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(slots=True)
class Skipped:
    """Everything in one file that was left out for one reason."""

    reason: str
    count: int = 0
    lines: list[int] = field(default_factory=list)
    """The first few."""

    def __str__(self) -> str:
        shown = ", ".join(map(str, self.lines)) + (", ..." if len(self.lines) == _LINES_KEPT < self.count else "")
        place = f"line{'s' if len(self.lines) > 1 else ''} {shown}: " if self.lines else ""
        return f"{place}{self.reason}" + (f" ({self.count:,} times)" if self.count > 1 else "")


@dataclass(slots=True)
class FileReport:
    path: str
    formats: list[str] = field(default_factory=list)
    episodes: int = 0
    calls: int = 0
    damaged: int = 0
    skipped: dict[str, Skipped] = field(default_factory=dict)

    def skip(self, reason: str, line: int = 0) -> None:
        entry = self.skipped.setdefault(reason, Skipped(reason))
        entry.count += 1
        if line and len(entry.lines) < _LINES_KEPT and line not in entry.lines:
            entry.lines.append(line)

    def __str__(self) -> str:
        found = f"{counted(self.calls, 'call')} in {counted(self.episodes, 'episode')}"
        return f"{self.path}: {found}" + (f" ({', '.join(self.formats)})" if self.formats else "")

    def warnings(self) -> list[str]:
        lines = [f"{self.path}: skipped {entry}" for entry in self.skipped.values()]
        if self.damaged:
            lines.append(
                f"{self.path}: a client cut short or replaced {counted(self.damaged, 'result')}, "
                "which will not be learned from"
            )
        return lines


@dataclass(slots=True)
class ReadReport:
    """Filled in as `read_traces` goes."""

    files: list[FileReport] = field(default_factory=list)
    services: Counter[str] = field(default_factory=Counter)
    """Calls by service."""

    @property
    def episodes(self) -> int:
        return sum(file.episodes for file in self.files)

    @property
    def calls(self) -> int:
        return sum(file.calls for file in self.files)

    @property
    def skipped(self) -> int:
        return sum(entry.count for file in self.files for entry in file.skipped.values())

    def warnings(self) -> list[str]:
        """One line for each file and reason."""
        return [line for file in self.files for line in file.warnings()]

    def to_json(self) -> JsonObject:
        return {
            "episodes": self.episodes,
            "calls": self.calls,
            "skipped": self.skipped,
            "damaged": sum(file.damaged for file in self.files),
            "services": {name: count for name, count in self.services.items() if name},
            "files": [{**asdict(file), "skipped": list(map(asdict, file.skipped.values()))} for file in self.files],
        }
