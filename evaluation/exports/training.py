"""A run as training data: passing trajectories to imitate, and groups of rollouts to learn from by advantage."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from toolfarm.common.values import JsonObject
from toolfarm.errors import RunError
from toolfarm.evaluation.advantages import group_advantages, turn_advantages
from toolfarm.evaluation.run.records import Run, Transcript, Trial, digest
from toolfarm.llm.messages import call_arguments, function_tool

FORMAT = 1
_KEPT = ("role", "content", "tool_call_id", "reasoning_content")


def trajectories(
    run: Run, *, doubtful: bool = False, object_arguments: bool = False, left_out: Counter[str] | None = None
) -> Iterator[JsonObject]:
    """Each distinct passing trial as `messages` and `tools`. `left_out` counts the others by reason.

    `doubtful` keeps trials in which the farm guessed or missed. Calls' arguments are JSON text, as OpenAI takes them,
    or with `object_arguments` objects, as Hugging Face's chat templates do.
    """
    seen: set[str] = set()
    for task in run.plan.tasks:
        for trial in run.trials_of(task.id):
            reason = _unfit(trial, doubtful)
            if reason is None:
                transcript = run.transcript(trial)
                calls = [call for message in transcript.messages for call in message.get("tool_calls", ())]
                spoken = [(message["role"], message.get("content")) for message in transcript.messages]
                mark = digest([spoken, [call["function"] for call in calls]])
                if mark in seen:
                    reason = "repeated another"
                elif None in map(call_arguments, calls):
                    reason = "held a malformed call"
                elif any(message.get("_incomplete") for message in transcript.messages):
                    reason = "were too large to log whole"
                else:
                    seen.add(mark)
                    yield {"messages": _messages(transcript, object_arguments), "tools": _tools(transcript)}
            if reason and left_out is not None:
                left_out[reason] += 1


def rollout_groups(run: Run, *, doubtful: bool = True, object_arguments: bool = False) -> Iterator[JsonObject]:
    """For each task, its graded trials with their rewards and advantages. An error is no rollout, so it is left out."""
    for task in run.plan.tasks:
        graded = [trial for trial in run.trials_of(task.id) if trial.passed is not None]
        if trials := [trial for trial in graded if doubtful or not trial.doubtful_calls]:
            yield {"format": FORMAT, "task": task.id, **_group(run, trials, object_arguments)}


def write_lines(path: Path, lines: Iterable[JsonObject]) -> int:
    """Write JSON Lines and count them. If there are none, or making them fails, the file is left as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part, count = path.with_name(path.name + ".part"), 0
    try:
        with part.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
            for line in lines:
                file.write(json.dumps(line, ensure_ascii=False) + "\n")
                count += 1
        if not count:
            raise RunError("The run has no trial fit to export.", "`toolfarm report RUN` shows how its trials ended.")
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
    return count


def _unfit(trial: Trial, doubtful: bool) -> str | None:
    if not trial.passed:
        return "did not pass"
    if trial.stop != "done":
        return "stopped at a limit"
    return "met a guess or miss" if trial.doubtful_calls and not doubtful else None


def _group(run: Run, trials: Sequence[Trial], object_arguments: bool) -> JsonObject:
    transcripts = list(map(run.transcript, trials))
    rewards = [float(bool(trial.passed)) for trial in trials]
    by_turn = [list(map(float, trial.turns)) for trial in trials]
    rollouts = [
        {
            "trial": trial.trial,
            "messages": _messages(transcript, object_arguments),
            "message_turns": list(accumulate((message.get("_turn", 0) for message in transcript.messages), max)),
            "reward": reward,
            "partial_reward": trial.reward,
            "advantage": advantage,
            "turn_rewards": turn_rewards,
            "turn_advantages": turn_advantage,
            "doubtful_calls": trial.doubtful_calls,
            "stop": trial.stop,
            "whole": not any(message.get("_incomplete") for message in transcript.messages),
        }
        for trial, transcript, reward, advantage, turn_rewards, turn_advantage in zip(
            trials, transcripts, rewards, group_advantages(rewards), by_turn, turn_advantages(by_turn)
        )
    ]
    return {"tools": _tools(transcripts[0]), "rollouts": rollouts}


def _tools(transcript: Transcript) -> list[JsonObject]:
    return list(map(function_tool, transcript.tools))


def _messages(transcript: Transcript, object_arguments: bool) -> list[JsonObject]:
    messages = []
    for message in transcript.messages:
        plain = {key: message[key] for key in _KEPT if key in message}
        for call in message.get("tool_calls", ()):
            function = (
                call["function"] | {"arguments": call_arguments(call) or {}} if object_arguments else call["function"]
            )
            plain.setdefault("tool_calls", []).append({"id": call["id"], "type": "function", "function": function})
        messages.append(plain)
    return messages
