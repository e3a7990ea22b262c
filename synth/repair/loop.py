"""Propose, try, show the counterexamples, and propose again. Only the held-out calls can accept a rule."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from toolfarm.common.values import JsonObject
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.environment import Environment
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.model.toolset import did_you_mean
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.rules.printer import show_rule
from toolfarm.environments.rules.syntax import Block, tables_read, walk
from toolfarm.errors import NotFoundError, RuleError
from toolfarm.llm.client import ChatModel, ContextFullError
from toolfarm.synth.compare import find_fresh
from toolfarm.synth.repair import prompts
from toolfarm.synth.repair.bench import Bench, Case, memories
from toolfarm.synth.repair.overrides import Overrides

FEWEST_HELD_OUT = 3
"""Distinct calls. Fewer would pass a wrong rule too easily."""
_SOUND = "its rule answers every recorded call already"


@dataclass(slots=True)
class Repair:
    """How it went for one operation."""

    operation: str
    accepted: bool = False
    reason: str = ""
    """Why not."""
    proposals: int = 0
    held_out: int = 0
    before: int = 0
    """Held-out calls that the present rule answers correctly, and without a guess."""
    after: int | None = None
    """The same for the proposal, if one got as far."""
    rule: str | None = None


def repair(
    farm: Farm,
    model: ChatModel,
    *,
    only: Sequence[str] = (),
    attempts: int = 4,
    save: bool = True,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> Iterator[Repair]:
    """Try each operation that is still a guess, or those named. An accepted rule is saved at once as an override."""
    overrides = Overrides(farm)
    found = {name: (it, one) for it in farm.environments.values() for name, one in it.model.operations.items()}
    for name in only:
        if name not in found:
            hint = f"{did_you_mean(name, found)}`toolfarm show FARM ENVIRONMENT` lists them."
            raise NotFoundError(f"This farm has no operation {name!r}.", hint)
    chosen = list(dict.fromkeys(only)) or [name for name, place in found.items() if _guesses(*place)]
    fresh = find_fresh(overrides.traces) if chosen else []
    for number, name in enumerate(chosen):
        progress(f"Repairing {name}", number, len(chosen))
        if name in overrides.operations:
            yield Repair(name, reason="it has an override already")
            continue
        outcome = _converse(Bench(farm, *found[name], overrides.traces, fresh), model, attempts)
        if outcome.rule and not outcome.reason:
            outcome.reason = overrides.objection(name, outcome.rule) or ""
            outcome.accepted = not outcome.reason
            if outcome.accepted:
                overrides.add(
                    outcome.rule, f"Proposed by {model}, and right on {outcome.after} held-out calls.", save=save
                )
        if only or outcome.reason != _SOUND:
            yield outcome


def _guesses(environment: Environment, operation: Operation) -> bool:
    if not operation.rule or memories(environment.model, operation):
        return True
    return any(node == ("doubt",) or node[:2] == ("return", "miss") for node in walk(operation.rule))


def _converse(bench: Bench, model: ChatModel, attempts: int) -> Repair:
    """The model hears nothing of the held-out calls, and they judge one proposal only, so it cannot search them."""
    shown, held_out = _parted(bench.cases(bench.operation.rule))
    outcome = Repair(bench.operation.name, held_out=len(held_out), before=_sound(held_out))
    if held_out and _sound([*shown, *held_out]) == len(shown) + len(held_out):
        outcome.reason = _SOUND
        return outcome
    if len(bench.held_out) < FEWEST_HELD_OUT:
        outcome.reason = f"a check needs {3 * FEWEST_HELD_OUT - 2} different recorded calls"
        return outcome
    messages: list[JsonObject] = [
        {"role": "system", "content": prompts.language()},
        {"role": "user", "content": prompts.request(bench, shown)},
    ]
    for outcome.proposals in range(1, attempts + 1):
        try:
            reply = asyncio.run(model.reply(messages))
        except ContextFullError:
            outcome.reason = "the model's context is too short"
            return outcome
        try:
            rule = _parsed(prompts.rule_in(reply.text), bench)
        except RuleError as error:
            outcome.reason, feedback = f"not a valid rule: {error.cause}", f"That is not a valid rule. {error.cause}"
        else:
            shown, held_out = _parted(bench.cases(rule))
            if not (wrong := sum(bool(case.mistake) for case in shown)):
                return _judged(outcome, show_rule(outcome.operation, rule), held_out)
            outcome.reason = f"wrong on {wrong} of the {len(shown)} calls that were not held out"
            feedback = prompts.counterexamples(bench.operation, shown)
        messages += [reply.message, {"role": "user", "content": feedback}]
    return outcome


def _judged(outcome: Repair, rule: str, held_out: Sequence[Case]) -> Repair:
    outcome.rule, outcome.after, outcome.reason = rule, _sound(held_out), ""
    if wrong := sum(bool(case.mistake) for case in held_out):
        outcome.reason = f"wrong on {wrong} of {len(held_out)} held-out calls"
    elif outcome.after <= outcome.before:
        outcome.reason = "no better than the present rule"
    return outcome


def _parsed(text: str, bench: Bench) -> Block:
    rules = parse_rules(text, "rule", bench.environment.model.tables)
    if len(rules) != 1:
        raise RuleError("Write exactly one `def`.")
    rule, layouts = rules[0].statements, len(bench.operation.layouts)
    if any(node[0] == "return" and not 0 <= node[2] < layouts for node in walk(rule)):
        raise RuleError(f"Layouts are numbered from 0 to {layouts - 1}.")
    if remembered := sorted(tables_read(rule) & bench.memories):
        raise RuleError(f"db.{remembered[0]} only remembers recorded answers, so the rule must do without it.")
    return rule


def _parted(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    return [case for case in cases if not case.held_out], [case for case in cases if case.held_out]


def _sound(cases: Sequence[Case]) -> int:
    return sum(not (case.mistake or case.doubted) for case in cases)
