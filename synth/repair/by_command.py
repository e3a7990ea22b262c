"""Repair by any coding agent: a command that is run in the source's folder, and edits its files."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from toolfarm.common.commands import split_command
from toolfarm.environments.rules.printer import show_rule
from toolfarm.errors import RuleError, RunError
from toolfarm.synth.repair.workspace import Repair, Workspace
from toolfarm.synth.source.checking import choose_operations
from toolfarm.synth.source.folder import BRIEF

_PROMPT = "{prompt}"
_STANDARD_ERROR = 2


def repair_by_command(workspace: Workspace, command: str, *, only: Sequence[str], rounds: int) -> list[Repair]:
    """It is run again while its work has a mistake, or is unfinished and still changing. The whole is judged once."""
    chosen, words = choose_operations(workspace.kept.source.model(), only), _words(command)
    draft, mistake, used = workspace.kept, "", 0
    for number in range(rounds):
        left = [name for name in draft.unfinished if name in chosen] or (chosen if only and not number else [])
        if not left and not mistake:
            break
        task = f"First mend this mistake: {mistake}" if mistake else f"These need work: {', '.join(left)}."
        _run(words, f"Read {BRIEF} in this folder and do what it says, but do not apply. {task}", workspace.folder.path)
        used += 1
        try:
            earlier, draft, mistake = draft, workspace.draft(workspace.folder.files()), ""
        except RuleError as error:
            mistake = str(error)
            continue
        if draft.files == earlier.files:
            break

    changed = [name for kind, name in sorted(draft.source.differences(workspace.kept.source)) if kind == "rule"]
    repairs = [workspace.start(name) for name in dict.fromkeys([*changed, *workspace.kept.unfinished])]
    repairs = [repair for repair in repairs if repair.operation in (*chosen, *changed)]
    for repair in repairs:
        repair.proposals, repair.reason = used, f"not valid: {mistake}" if mistake else "the agent did not mend it"
    if draft.files != workspace.kept.files:
        mended = [one for one in repairs if one.operation in changed or one.operation not in draft.unfinished]
        for repair in mended:
            repair.rule = show_rule(repair.operation, draft.source.rules.get(repair.operation, []))
        workspace.decide(draft, mended)
    return repairs


def _words(command: str) -> list[str]:
    """Files are named from where the user stands, but the command runs elsewhere."""
    try:
        program, *rest = split_command(command)
    except ValueError:
        raise RunError(f"--command {command!r} cannot be read.", "Give a program, with balanced quotes.") from None
    return [
        os.path.abspath(it) if ("." in it or os.sep in it) and os.path.isfile(it) else it for it in (program, *rest)
    ]


def _run(words: Sequence[str], prompt: str, folder: Path) -> None:
    """The prompt takes the place of `{prompt}`, or else goes to standard input. `toolfarm` is on the path."""
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    try:
        status = subprocess.run(
            [word.replace(_PROMPT, prompt) for word in words],
            input=b"" if any(_PROMPT in word for word in words) else prompt.encode(),
            stdout=_STANDARD_ERROR,
            cwd=folder,
            env=os.environ | {"PATH": path, "PWD": str(folder.absolute())},
            check=False,
        ).returncode
    except OSError as error:
        raise RunError(f"{words[0]} cannot be run ({error.strerror}).", "Check --command.") from None
    if status:
        raise RunError(f"{words[0]} exited with status {status}.", f"The farm is as it was. Its work is in {folder}.")
