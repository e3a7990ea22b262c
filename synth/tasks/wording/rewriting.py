"""Let a model reword a request, and keep the rewording only if the task is still the same task."""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.spelling import mentions
from toolfarm.environments.tasks.task import AnswerAssertion, Task
from toolfarm.errors import ModelError
from toolfarm.llm.client import ChatModel, ModelSetupError
from toolfarm.synth.tasks.values import leaves, text_of, unpack
from toolfarm.synth.tasks.words import MOST_WORDS

_BRIEF = (
    "Reword the request below as a busy colleague would write it to an assistant: plain prose, no list, at most "
    f"{MOST_WORDS} words. Keep every wish, condition and question, and their order. Copy each text in “curly quotes” "
    "exactly, quotes and square brackets included, and keep every name, number and date as it is written. Add no "
    "facts. Reply with the reworded request and nothing else."
)
_AT_ONCE = 8
_QUOTED = re.compile("“[^“”]*”")
_FACT = re.compile(r"[\w#@.:/+-]*\d[\w@/+-]*|(?<=[a-z,] )[A-Z][\w-]+")
_LOGIC = (
    ("each", "every", "all"),
    ("if", "unless", "otherwise"),
    ("more", "above", "raise", "increase"),
    ("less", "lower", "reduce", "decrease"),
)
"""Words that carry a decision, each with those that may take its place."""


def rewrite(
    farm: Farm, tasks: Sequence[Task], model: ChatModel, progress: Callable[[str, int, int], None] | None = None
) -> tuple[list[Task], Counter[str]]:
    """The tasks, reworded where that went well, and how many rewordings were dropped for each reason."""
    dropped = Counter[str]()
    done = 0

    async def reword(task: Task, places: asyncio.Semaphore) -> Task:
        nonlocal done
        try:
            async with places:
                texts = [await _ask(model, text) for text in task.instructions]
            problem = _problem(task, texts, list(farm.episode(task.served_environments).routes))
        except ModelSetupError:
            raise
        except ModelError:
            problem = "the model's endpoint failed"
        done += 1
        if progress:
            progress("Rewording", done, len(tasks))
        if problem:
            dropped[problem] += 1
            return task
        return task.model_copy(update={"instruction": texts[0], "turns": texts[1:]})

    async def reword_all() -> list[Task]:
        places = asyncio.Semaphore(_AT_ONCE)
        async with model:
            return await asyncio.gather(*(reword(task, places) for task in tasks))

    return asyncio.run(reword_all()), dropped


async def _ask(model: ChatModel, text: str) -> str:
    reply = await model.reply([{"role": "system", "content": _BRIEF}, {"role": "user", "content": text}])
    return reply.text.strip()


def _problem(task: Task, texts: list[str], tools: list[str]) -> str | None:
    values = [value for step in task.reference for _, value in leaves(unpack(step.arguments)[0])]
    values += [each.contains for each in task.assertions if isinstance(each, AnswerAssertion)]
    telling = [value for value in values if type(value) in (str, int, float) and len(text_of(value)) > 2]
    for old, new in zip(task.instructions, texts):
        plain, unquoted = _straight(new), _QUOTED.sub(" ", old)
        if any(_straight(quoted) not in plain for quoted in _QUOTED.findall(old)):
            return "it loses a needed value"
        if not all(mentions(new, fact) for fact in _FACT.findall(unquoted) if fact != "I"):
            return "it loses a needed value"
        if any(mentions(unquoted, words[0]) and not any(mentions(new, word) for word in words) for words in _LOGIC):
            return "it loses a condition"
        if any(mentions(new, value) and not mentions(old, value) for value in telling):
            return "it leaks a hidden value"
        if any("_" in tool and tool.casefold() in new.casefold() for tool in tools):
            return "it names a tool"
        if not 0.5 * len(old.split()) <= len(new.split()) <= MOST_WORDS:
            return "it is too short or too long"
    return None


def _straight(text: str) -> str:
    return text.translate(str.maketrans("“”‘’", "\"\"''"))
