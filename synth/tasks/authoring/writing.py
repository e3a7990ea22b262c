"""Have a model do an author's work: state a policy's conditions, and write plans. Its replies are never run as code."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from toolfarm.errors import PlanError
from toolfarm.llm.client import ChatModel
from toolfarm.synth.tasks.authoring.compiling import PROFILE, draw_tasks, plans_in
from toolfarm.synth.tasks.authoring.folder import brief, describe, profile_text
from toolfarm.synth.tasks.plans.compiler import Compiler
from toolfarm.synth.tasks.plans.policy import evidence_for
from toolfarm.synth.tasks.profile.profile import Condition
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck

_ATTEMPTS = 3
"""Replies to one request, each told what was wrong with the last."""
_CONDITIONS = TypeAdapter(dict[str, list[Condition]])
_ASK_FOR_CONDITIONS = """{farm}

The services' instructions above hold a policy. State each of its conditions on a write that depends only on the record
that the write is about, on records that it refers to, and on `today`. Leave out what depends on what a user says.
Reply with one JSON object in a code block: {{"OPERATION": [{{"holds": "EXPRESSION", "says": "a few words"}}]}}."""
_ASK_FOR_A_PLAN = """{farm}

Plans that compile on this farm, to show the names:

```python
{examples}
```

Write one plan with a purpose of its own. These exist already: {existing}. Reply with its file in one code block."""


def state_policy(world: World, model: ChatModel, folder: Path) -> list[str]:
    """Add the conditions that the recordings bear out to the profile. Gives why each of the others was left out."""
    request, objections = _ASK_FOR_CONDITIONS.format(farm=describe(world)), list[str]()
    if any(environment.instructions for environment in world.farm.environments.values()):
        _converse(model, request, lambda reply: _replace(objections, _conditions(world, reply)))
        (folder / PROFILE).write_text(profile_text(world), encoding="utf-8")
    return objections


def _replace(objections: list[str], found: Iterator[str]) -> str:
    objections[:] = found
    return "\n".join(objections)


def _conditions(world: World, reply: str) -> Iterator[str]:
    try:
        proposed = _CONDITIONS.validate_json(reply)
    except ValidationError as error:
        yield f"The reply is not the JSON that was asked for: {error.errors()[0]['msg']}."
        return
    for operation, conditions in proposed.items():
        write = world.profile.writes.get(operation)
        for condition in conditions:
            try:
                objection = evidence_for(world, operation, condition).objection if write else "there is no such write"
            except (PlanError, Stuck) as error:
                objection = str(error)
            if objection:
                yield f"{operation}, `{condition.holds}`: {objection}"
            elif write and all(condition.says != each.says and condition != each for each in write.only_if):
                write.only_if.append(condition)


def write_plans(
    world: World,
    model: ChatModel,
    folder: Path,
    examples: list[str],
    count: int,
    progress: Callable[[str, int, int], None] | None = None,
) -> list[str]:
    """Ask for `count` plans, and keep each that gives tasks, labelled with the model's name. Gives their names."""
    compiler, kept = Compiler(world), list[str]()

    def judge(reply: str) -> str:
        text = f"author = {json.dumps(str(model))}\n\n\n" + re.sub(r"(?m)^author\s*=.*\n", "", reply).strip() + "\n"
        try:
            plans = plans_in({"plan.txt": text}, world)
            if len(plans) != 1 or plans[0].name in kept:
                return "The file has to hold exactly one plan, with a new name."
            outcome = draw_tasks(compiler, plans[0], 2, 0)
        except PlanError as error:
            return str(error)
        if not any(len(task.traps) > 1 for task in outcome.tasks):
            reasons = [f"{reason} ({outcome.examples[reason]})" for reason, _ in outcome.rejected.most_common(3)]
            return f"No draw gave a task with two traps that change the outcome. {'; '.join(reasons)}"
        (folder / f"{plans[0].name}.txt").write_text(text, encoding="utf-8")
        kept.append(plans[0].name)
        return ""

    for number in range(count):
        if progress:
            progress("Asking for plans", number, count)
        shown = {"farm": describe(world), "examples": "\n\n".join(examples[:2]), "existing": ", ".join(kept) or "none"}
        _converse(model, _ASK_FOR_A_PLAN.format(**shown), judge)
    return kept


def _converse(model: ChatModel, request: str, judge: Callable[[str], str]) -> None:
    """Ask until `judge` has no objection to the reply's code block."""
    prompt = request
    for _ in range(_ATTEMPTS):
        reply = model.complete(prompt, system=brief())
        block = max(re.findall(r"```\w*\n(.*?)```", reply, re.DOTALL), key=len, default=reply)
        if not (objection := judge(block)):
            return
        prompt = f"{request}\n\nYou replied:\n\n```\n{block}\n```\n\nMend this, and reply again in full:\n{objection}"
