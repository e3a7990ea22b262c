"""Repair through a model's API. For each operation: propose, check, show the failures, and propose again."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence

from toolfarm.common.values import JsonObject
from toolfarm.errors import RuleError
from toolfarm.llm.client import ChatModel, ContextFullError
from toolfarm.synth.repair import prompts
from toolfarm.synth.repair.proposals import code_in, patched
from toolfarm.synth.repair.workspace import Repair, Workspace
from toolfarm.synth.source.checking import choose_operations
from toolfarm.synth.source.writing import replace_files


def repair_by_model(
    workspace: Workspace,
    model: ChatModel,
    *,
    only: Sequence[str],
    attempts: int,
    progress: Callable[[str, int, int], None],
) -> Iterator[Repair]:
    """Try each operation that is unfinished, or those named. One proposal may change any tables, rows and rules."""
    chosen = choose_operations(workspace.kept.source.model(), only) if only else workspace.kept.unfinished
    for number, name in enumerate(chosen):
        progress(f"Repairing {name}", number, len(chosen))
        if name in workspace.kept.source.operations and (only or name in workspace.kept.unfinished):
            repair = _converse(workspace, name, model, attempts)
            replace_files(workspace.folder.path, workspace.kept.files)
            yield repair


def _converse(workspace: Workspace, name: str, model: ChatModel, attempts: int) -> Repair:
    """Proposals build on one another. Only the best on the open episodes meets the sealed ones."""
    repair, draft, best = workspace.start(name), workspace.kept, None
    messages: list[JsonObject] = [
        {"role": "system", "content": prompts.language()},
        {"role": "user", "content": prompts.request(draft, name)},
    ]
    texts: list[str] = []
    for repair.proposals in range(1, attempts + 1):
        try:
            reply = asyncio.run(model.reply(messages))
        except ContextFullError:
            repair.reason = "the model's context is too short"
            break
        try:
            draft = workspace.draft(patched(draft, code_in(reply.text), f"Proposed by {model}."))
        except RuleError as error:
            repair.reason, feedback = f"not valid: {error.cause}", f"That is not valid, so nothing changed. {error}"
        else:
            texts.append(code_in(reply.text))
            rank = draft.open.errors, len(draft.memorising)
            if best is None or rank <= (best.open.errors, len(best.memorising)):
                best, repair.rule = draft, "\n".join(texts)
            broken = [one for one in draft.unfinished if one == name or one not in workspace.kept.unfinished]
            if not broken:
                break
            feedback = prompts.failures(draft, broken)
        messages += [reply.message, {"role": "user", "content": feedback}]
    if best is not None:
        workspace.decide(best, [repair])
    return repair
