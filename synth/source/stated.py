"""What a person has stated, which a farm keeps in `edits/` so that it steers and survives every later build."""

from __future__ import annotations

import dataclasses
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from toolfarm.environments.model.operation import Operation
from toolfarm.environments.store.state import Key, TableSpec
from toolfarm.errors import FarmError, RuleError
from toolfarm.synth.source.reading import Files, read_files, read_source
from toolfarm.synth.source.source import Source
from toolfarm.synth.source.writing import definitions_in, definitions_of, files_of, write_files, write_rows

EDITS, STATED = "edits", "stated.json"
FORMAT = 1


@dataclass
class Edits:
    files: Files
    """The whole source as it was last applied. The next four say which parts of it a person wrote."""
    rules: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    rows: dict[str, list[Key]] = field(default_factory=dict)
    seen: list[str] = field(default_factory=list)
    """The episodes that an author may have read."""
    written_from: str = ""
    applied_as: str = ""
    """The farm's fingerprint when that source was written out, and once it had been applied."""

    @classmethod
    def read(cls, farm: Path) -> Edits | None:
        path = farm / EDITS / STATED
        if not path.exists():
            return None
        try:
            stated = json.loads(path.read_bytes())
            if stated.pop("format") > FORMAT:
                raise FarmError(f"{path} was written by a newer toolfarm.", "Upgrade this one.")
            return cls(read_files(farm / EDITS), **stated)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            hint = f"Restore it, or move {farm / EDITS} away to build without the edits."
            raise FarmError(f"{path} is damaged ({error!r}).", hint) from None

    def write(self, farm: Path) -> None:
        stated = {"format": FORMAT} | {name: value for name, value in vars(self).items() if name != "files"}
        new, old = farm / f".{EDITS}-new", farm / f".{EDITS}-old"
        for leftover in new, old:
            shutil.rmtree(leftover, ignore_errors=True)
        write_files(new, self.files | {STATED: json.dumps(stated, indent=1) + "\n"})
        if (farm / EDITS).exists():
            (farm / EDITS).rename(old)
        new.rename(farm / EDITS)
        shutil.rmtree(old, ignore_errors=True)

    def adding(self, files: Files, source: Source, before: Source) -> Edits:
        """With all that this source changes in the farm's."""
        changed, rows = source.differences(before), source.changed_rows(before)
        rules = {*self.rules, *(name for kind, name in changed if kind == "rule")}
        tables = {*self.tables, *self.dropped, *(name for kind, name in changed if kind == "table")}
        return dataclasses.replace(
            self,
            files=files,
            rules=sorted(rules),
            tables=sorted(tables & source.tables.keys()),
            dropped=sorted(tables - source.tables.keys()),
            rows={
                table: sorted({*self.rows.get(table, ()), *rows.get(table, ())})
                for table in source.tables
                if table in rows or table in self.rows
            },
        )

    def source(self, operations: Mapping[str, Operation] = {}) -> Source:
        """Its text, for these operations. Rules of others, such as tools that have gone, are left out."""
        try:
            named = {name for kind, name in definitions_in(self.files) if kind == "rule"}
            source = read_source(self.files, {name: Operation(name, "", name) for name in named} | {**operations})
        except SyntaxError as error:
            raise RuleError(f"The farm's {EDITS}/ is damaged ({error.msg}).", "Restore it.") from None
        except RuleError as error:
            raise RuleError(f"{EDITS}/{error.cause}", error.hint) from None
        rules = {name: rule for name, rule in source.rules.items() if name in operations}
        return dataclasses.replace(source, operations=dict(operations), rules=rules)

    def stated_tables(self) -> list[TableSpec]:
        tables = self.source().tables
        return [tables[name] for name in self.tables if name in tables]

    def rewritten(self, source: Source, homes: Mapping[str, str], fingerprint: str) -> Files:
        """A farm's source in the author's own words and files, wherever those still say the same."""
        if fingerprint == self.applied_as:
            return dict(self.files)
        old = self.source(source.operations)
        source = dataclasses.replace(
            source,
            tables=source.tables | {name: old.tables[name] for name in self.tables if name not in source.tables},
            rows={name: old.rows[name] for name in self.tables} | source.rows,
        )
        then, now = definitions_of(old, homes), definitions_of(source, homes)
        own = {
            name: written if then.get(name) == now[name] else now[name]._replace(path=written.path)
            for name, written in definitions_in(self.files).items()
            if name in now
        }
        return files_of(own | {name: one for name, one in now.items() if name not in own}) | write_rows(source)
