"""Writing a farm. The same contents give the same bytes, and the farm that was there stays whole until the end."""

from __future__ import annotations

import contextlib
import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.lookup_packing import capabilities, collect_lookups
from toolfarm.environments.model import folder as layout
from toolfarm.environments.model.model import Model
from toolfarm.environments.store.state import Elapsed, Key, Row
from toolfarm.environments.store.storage import write_database
from toolfarm.errors import FarmError
from toolfarm.replay.reading import write_traces
from toolfarm.replay.trace import Trace

_STAGING = ".toolfarm-build-"
_CONTENTS = (layout.ENVIRONMENTS, layout.GRAPH, layout.LOOKUPS, layout.REPORT, layout.TRACES)


@dataclass
class PackedTool:
    service: str
    definition: JsonObject
    breaches: dict[str, list[str]] = field(default_factory=dict)
    """The clauses of its schema that recorded calls broke, under `accepted` and `refused`."""
    faults: list[JsonObject] = field(default_factory=list)
    """The results of its recorded transient failures."""


@dataclass(slots=True)
class PackedEnvironment:
    name: str
    kind: str
    tools: list[PackedTool]
    model: Model
    rows: Mapping[str, Mapping[Key, Row]]
    instructions: dict[str, str] = field(default_factory=dict)
    first_rows: Mapping[str, Mapping[Key, Row]] | None = None
    """Where `rows` are those after the recordings, the ones before."""
    elapsed: Elapsed = field(default_factory=Elapsed)


def check_destination(out: Path) -> None:
    """Refuse a path that holds anything but a farm of a format that we know."""
    if not out.exists():
        return
    if out.is_dir() and not (out / layout.MANIFEST).exists():
        names = {entry.name for entry in out.iterdir()} - {layout.OVERRIDES}
        if not names or any(name.startswith(_STAGING) for name in names):  # The latter is a build that was killed.
            return
    try:
        manifest = json.loads((out / layout.MANIFEST).read_bytes())
        is_farm = {"format", "fingerprint", "environments"} <= manifest.keys()
    except (OSError, ValueError, AttributeError):
        is_farm = False
    if not is_farm:
        raise FarmError(
            f"{out} exists and is not a farm, so it was left alone.", "Give --out a new path or an empty folder."
        )
    layout.read_manifest(out)


def write_farm(
    out: Path,
    environments: Sequence[PackedEnvironment],
    *,
    graph: JsonObject,
    report: JsonObject,
    traces: Sequence[Trace],
    redaction: JsonObject,
) -> None:
    """Put a farm at `out`. Whatever a person keeps in the folder, such as the overrides, stays."""
    check_destination(out)
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    # Staging inside the folder keeps every rename on one file system, even where the folder is a mount point.
    staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=out))
    try:
        new = staging / "new"
        entries = [_write_environment(new / layout.ENVIRONMENTS / each.name, each) for each in environments]
        manifest = {
            "format": layout.FORMAT,
            "fingerprint": _digest([layout.FORMAT, entries]),
            "environments": entries,
            "redaction": redaction,
        }
        if any(trace.lookups for trace in traces):
            _add_lookups(new, manifest, traces, report)
        for name, document in (layout.GRAPH, graph), (layout.REPORT, report), (layout.MANIFEST, manifest):
            _write_text(new / name, _pretty(document))
        write_traces(traces, new / layout.TRACES)
        _swap(new, out, staging / "old")
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        if created:
            with contextlib.suppress(OSError):
                out.rmdir()
        raise
    for leftover in out.glob(f"{_STAGING}*"):
        shutil.rmtree(leftover, ignore_errors=True)


def _write_environment(folder: Path, environment: PackedEnvironment) -> JsonObject:
    """Write one environment's files, and return its entry in the manifest."""
    folder.mkdir(parents=True)
    tools = [{name: value for name, value in vars(tool).items() if value} for tool in environment.tools]
    model_files = environment.model.files()
    files = {layout.TOOLS: _pretty({"instructions": environment.instructions, "tools": tools}), **model_files}
    for name, text in files.items():
        _write_text(folder / name, text)
    rows, past = _write_rows(folder / layout.RECORDS, environment.model, environment.rows), {}
    if environment.first_rows is not None:
        first = _write_rows(folder / layout.FIRST_RECORDS, environment.model, environment.first_rows)
        past = {
            "first_records": {table: len(own) for table, own in first.items()},
            "elapsed": asdict(environment.elapsed),
        }
    return {
        "name": environment.name,
        "kind": environment.kind,
        "tools": [[tool.service, tool.definition["name"]] for tool in environment.tools],
        "files": list(model_files),
        "records": {table: len(records) for table, records in rows.items()},
        # The rows count rather than the database's bytes, which differ between versions of SQLite.
        "digest": _digest([files, rows]),
        **past,
    }


def _add_lookups(folder: Path, manifest: JsonObject, traces: Sequence[Trace], report: JsonObject) -> None:
    """Write the resources and prompts, which takes playing the recordings on the environments just written."""
    lookups = collect_lookups(Farm(folder, manifest), traces, report)
    _write_text(folder / layout.LOOKUPS, _pretty({"lookups": lookups}))
    manifest |= {"lookups": capabilities(lookups), "fingerprint": _digest([manifest["fingerprint"], lookups])}


def _write_rows(path: Path, model: Model, rows: Mapping[str, Mapping[Key, Row]]) -> dict[str, Mapping[Key, Row]]:
    own = {table: rows[table] for table in model.tables if rows.get(table)}
    if own:
        write_database(path, model.tables, own)
    return own


def _swap(new: Path, out: Path, old: Path) -> None:
    """The manifest leaves first and arrives last, so that no reader ever finds parts of two farms."""
    old.mkdir()
    moves = [(out / name, old / name) for name in (layout.MANIFEST, *_CONTENTS) if (out / name).exists()]
    moves += [(new / name, out / name) for name in (*_CONTENTS, layout.MANIFEST) if (new / name).exists()]
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise


def _digest(value: Json) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _pretty(document: Json) -> str:
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _write_text(path: Path, text: str) -> None:
    path.write_bytes(text.encode(errors="surrogatepass"))
