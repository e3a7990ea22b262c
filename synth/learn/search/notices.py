"""Long answers that one argument picks from a fixed few, such as help pages. Taking them apart explains nothing."""

from __future__ import annotations

from collections import defaultdict

from toolfarm.common.values import Json, key_text, leaves
from toolfarm.environments.rules.syntax import call, get, lit, var
from toolfarm.synth.learn.dataset import Outcome
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.terms import Fit

_OWN_WORDS = 8
"""How many words a typical answer must have beyond those that all of them share."""


def notice(problem: Problem, outcome: Outcome) -> Fit | None:
    events = [problem.scope.events[at] for at in problem.live]
    for name in events[0].args if outcome.op.writes and not outcome.refused and not outcome.projections else ():
        answers: dict[str, list[Json]] = defaultdict(list)
        for event in events:
            answers[key_text(event.args.get(name))].append(event.value)
        if not 2 < len(answers) <= len(events) / 3 or any(one != same[0] for same in answers.values() for one in same):
            continue
        worded = [{word for leaf in leaves(same[0]) for word in str(leaf).split()} for same in answers.values()]
        shared = set.intersection(*worded)
        if sorted(len(words - shared) for words in worded)[len(worded) // 2] >= _OWN_WORDS:
            node = call("get", lit({key: same[0] for key, same in answers.items()}), get(var("args"), name))
            problem.scope.search.found.append(node)
            return problem.judge(node, 4)
    return None
