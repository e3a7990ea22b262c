"""The folder that `edit` writes: the source, a brief for its author, and what it takes to check it alone."""

from __future__ import annotations

import dataclasses
import json
import shutil
import textwrap
from dataclasses import dataclass
from importlib.resources import files as package_files
from pathlib import Path

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.signatures import SIGNATURES
from toolfarm.errors import FarmError
from toolfarm.replay.definitions import read_tools
from toolfarm.replay.reading import read_traces, write_traces
from toolfarm.replay.trace import Call, result_text
from toolfarm.synth.learn.judge.values import meaning
from toolfarm.synth.source.reading import Files, read_files, read_source
from toolfarm.synth.source.recordings import SEALED_SHARE, Recordings
from toolfarm.synth.source.source import CALLING, Source, source_of_farm
from toolfarm.synth.source.stated import Edits
from toolfarm.synth.source.writing import json_line, write_files, write_source

FORMAT = 1
MANIFEST, BRIEF = "source.json", "AGENTS.md"
TRACES, CALLS, TOOLS = "recorded/traces.jsonl.gz", "recorded/calls.jsonl", "recorded/tools.json"


@dataclass
class SourceFolder:
    path: Path
    manifest: JsonObject

    @classmethod
    def open(cls, path: Path) -> SourceFolder:
        again = "Write one with `toolfarm edit FARM --out DIR`, and give that folder."
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
            version = int(manifest["format"])
        except (FileNotFoundError, NotADirectoryError):
            raise FarmError(f"{path} is not a farm's source: it has no {MANIFEST}.", again) from None
        except (ValueError, LookupError, TypeError) as error:
            raise FarmError(f"{path / MANIFEST} is damaged ({error!r}).", again) from None
        if version > FORMAT:
            raise FarmError(f"{path} is source of format {version}, and this toolfarm reads {FORMAT}.", "Upgrade it.")
        if missing := {"farm", "continuous", "open", "operations"} - manifest.keys():
            raise FarmError(f"{path / MANIFEST} is damaged: it lacks {min(missing)!r}.", again)
        return cls(path, manifest)

    def files(self) -> Files:
        return read_files(self.path)

    def source(self, farm: Farm | None = None) -> Source:
        """For the farm's operations, or else for those that the folder was written with."""
        if farm is None:
            operations = {one["name"]: Operation(**one) for one in self.manifest["operations"]}
        else:
            operations = {name: it for one in farm.environments.values() for name, it in one.model.operations.items()}
        return read_source(self.files(), operations)

    def recordings(self, farm: Farm | None = None) -> Recordings:
        """The folder's own, or all of the farm's, with those that the folder lacks sealed."""
        if farm is not None:
            return Recordings.of_farm(farm).opening({*self.manifest["open"]})
        if not (self.path / TRACES).exists():
            raise FarmError(f"{self.path} has no {TRACES}.", "Check it with `toolfarm check FARM --source DIR`.")
        traces = list(read_traces([self.path / TRACES]))
        if traces and (self.path / TOOLS).exists():
            traces[0].tools = read_tools(self.path / TOOLS)
        return Recordings(traces, frozenset(self.manifest["continuous"]))


def edit(farm: Farm, out: Path, sealed: float = SEALED_SHARE) -> Recordings:
    """Write the farm as text into a new folder, with this share of its episodes sealed."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise FarmError(f"{out} exists and is not empty, so it was left alone.", "Give --out a new path.")
    source, edits = source_of_farm(farm), Edits.read(farm.path)
    recordings = Recordings.of_farm(farm).sealing(sealed, {*edits.seen} if edits else ())
    homes = {name: one.name for one in farm.environments.values() for name in one.model.operations}
    files = edits.rewritten(source, homes, farm.fingerprint) if edits else write_source(source, homes)
    shown = [dataclasses.replace(recordings.traces[number], tools={}) for number in recordings.open]
    manifest = {
        "format": FORMAT,
        "farm": farm.fingerprint,
        "continuous": sorted(recordings.continuous),
        "open": [trace.id for trace in shown],
        "operations": [{part: getattr(one, part) for part in CALLING} for one in source.operations.values()],
    }
    model = source.model()
    calls = (
        {"episode": trace.id, "call": number, **describe_call(call, model.operation_for(*_address(call)))}
        for trace in shown
        for number, call in enumerate(trace.calls, 1)
    )
    files |= {
        MANIFEST: json.dumps(manifest) + "\n",
        BRIEF: brief(),
        ".gitignore": "recorded/\n",
        TOOLS: json.dumps(recordings.tools, indent=1) + "\n",
        CALLS: "".join(map(json_line, calls)),
    }
    created = not out.exists()
    try:
        write_files(out, files)
        write_traces(shown, out / TRACES)
    except BaseException:
        if created:
            shutil.rmtree(out, ignore_errors=True)
        raise
    return recordings


def _address(call: Call) -> tuple[str, str, JsonObject]:
    return call.service, call.tool, call.arguments


def describe_call(call: Call, operation: Operation | None) -> JsonObject:
    """With the arguments as a rule gets them, and JSON results decoded."""
    own = operation.unwrap(call.arguments) if operation else call.arguments
    described = {"operation": operation.name if operation else call.tool, "args": own}
    return described | describe_result(call.result) | ({"ignored": True} if call.damaged else {})


def describe_result(result: JsonObject) -> JsonObject:
    said = meaning(result)
    first = next(iter(said["content"]), None)
    if [said["structuredContent"]] in (said["content"], [{"result": first}], [{"result": result_text(result)}]):
        said["structuredContent"] = said["structuredContent"] and "the same"
    return {name: value for name, value in said.items() if value or name == "content"}


def brief() -> str:
    named = [one for one in SIGNATURES.values() if one.name.isidentifier() and one.name not in ("in", "not")]
    plain = textwrap.fill(" ".join(f"`{one}`".replace(" ", "\0") for one in named if not one.about), 120)
    explained = [f"- `{one}`: {one.about}" for one in named if one.about]
    text = package_files("toolfarm.synth.source").joinpath("brief.md").read_text(encoding="utf-8")
    return "\n".join([text, plain.replace("\0", " "), "", *explained, ""])
