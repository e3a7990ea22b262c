"""Write the folder in which a person or a coding agent authors plans."""

from __future__ import annotations

import contextlib
import json
import random
from collections.abc import Iterator
from importlib.resources import files
from itertools import islice
from pathlib import Path

from toolfarm.environments.rules.functions import FUNCTIONS
from toolfarm.environments.rules.signatures import SIGNATURES
from toolfarm.errors import PlanError
from toolfarm.synth.tasks.authoring.compiling import PROFILE
from toolfarm.synth.tasks.jobs.maker import JobFactory
from toolfarm.synth.tasks.profile.records import stored
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck

BRIEF = "AGENTS.md"
_EXAMPLES = 4
_TRIES = 60
_SAMPLE_ROWS = 3
_LONGEST_ROW = 900


def write_folder(factory: JobFactory, folder: Path) -> list[str]:
    """Write the brief, the farm's description, the profile and examples. Gives the examples' text."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise PlanError(f"{folder} exists and is not empty, so it was left alone.", "Give --author a new path.")
    examples = _examples(factory)
    texts = {BRIEF: brief(), "farm.md": describe(factory.world), PROFILE: profile_text(factory.world)}
    texts |= {f"examples/{name}.txt": text for name, text in examples.items()}
    try:
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise PlanError(f"{folder} cannot be written ({error.strerror}).", "Give --author another path.") from None
    return list(examples.values())


def profile_text(world: World) -> str:
    shown = {"format": world.profile.format, "today": world.profile.today, "subject": world.profile.subject}
    return json.dumps(shown | world.profile.model_dump(exclude_defaults=True), indent=1, ensure_ascii=False) + "\n"


def brief() -> str:
    named = [each for each in SIGNATURES.values() if each.name.isidentifier() and each.name in FUNCTIONS]
    text = files("toolfarm.synth.tasks.authoring").joinpath("brief.md").read_text(encoding="utf-8")
    return "\n".join([text, *(f"- `{each}`{f': {each.about}' * bool(each.about)}" for each in named), ""])


def describe(world: World) -> str:
    return "\n".join(_description(world)) + "\n"


def _description(world: World) -> Iterator[str]:
    yield f"# The farm\n\nToday is {world.profile.today}." if world.profile.today else "# The farm"
    for name, environment in world.farm.environments.items():
        yield f"\n## {name}\n\n{environment.instructions}".rstrip()
        for kind in (kind for kind in world.profile.tables if world.records.homes[stored(kind)] == name):
            spec, rows = world.records.specs[stored(kind)], world.records.of_type(kind)
            references = "".join(f"; `{path}` refers to {target}" for path, target in spec.references.items())
            held = f"{len(rows)} {world.profile.tables[kind].noun} records"
            yield f"\n`db.{spec.name}`: {held} by {', '.join(spec.key)}{references}\n"
            samples = islice(rows.values(), _SAMPLE_ROWS)
            yield from (f"    {json.dumps(row, ensure_ascii=False)[:_LONGEST_ROW]}" for row in samples)
        yield ""
        for action in (action for action in world.catalog.actions.values() if action.environment == name):
            write, summary = world.profile.writes.get(action.name), " ".join(action.description.split())[:200]
            if write is None:
                yield f"- read `{action.name}({', '.join(action.parameters)})`: {summary}"
            else:
                seen = {argument: values[:4] for argument, values in write.examples.items()}
                yield f"- write `{action.name}({', '.join([*write.names, *seen])})`: {summary}"
                yield f"  Recorded values: {json.dumps(seen, ensure_ascii=False)[:_LONGEST_ROW]}"


def _examples(factory: JobFactory) -> dict[str, str]:
    maker, examples = factory.maker(random.Random(0), lenient=False), dict[str, str]()
    for _ in range(_TRIES):
        with contextlib.suppress(Stuck):
            examples.setdefault(getattr(maker.make()[0], "plan", ""), maker.plans[-1])
        if len(examples) == _EXAMPLES:
            break
    return examples
