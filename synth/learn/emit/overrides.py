"""Rules that a person wrote, which take the place of learned ones."""

from __future__ import annotations

import difflib

from toolfarm.environments.rules.parser import ParsedRule, parse_rules
from toolfarm.environments.rules.syntax import tables_written
from toolfarm.errors import RuleError
from toolfarm.replay.trace import Call, text_result
from toolfarm.synth.learn.dataset import Dataset, Op
from toolfarm.synth.learn.emit.codegen import logging
from toolfarm.synth.learn.parse.layouts import Vocabulary, learn_layouts


def read_overrides(dataset: Dataset, source: str, text: str) -> dict[Op, ParsedRule]:
    ops = {op.name: op for op in dataset.ops}
    rules: dict[Op, ParsedRule] = {}
    for rule in parse_rules(text, source, dataset.tables):
        op = ops.get(rule.operation)
        if op is None:
            close = difflib.get_close_matches(rule.operation, ops, 1)
            advice = f"Did you mean {close[0]}?" if close else "`toolfarm show FARM ENVIRONMENT` lists them."
            raise RuleError(f"{source}:{rule.line}: there is no operation {rule.operation!r}.", advice)
        if op in rules:
            raise RuleError(
                f"{source}:{rule.line}: {op.name} already has a rule on line {rules[op].line}.", "Keep one."
            )
        rules[op] = rule
    return rules


def apply_override(op: Op, rule: ParsedRule) -> None:
    """Other rules may rely on the table of this operation's calls, so that is still kept."""
    is_needed = op.log is not None and op.log.incidental and op.log.name not in tables_written(rule.statements)
    op.operation.rule = (logging(op) if is_needed else []) + rule.statements
    if not op.operation.layouts:
        calls = [Call(op.name, {}, text_result('{"a": [1, 2]}')), Call(op.name, {}, text_result("no", is_error=True))]
        op.operation.layouts += [learn_layouts([call], Vocabulary.of([]))[0][0] for call in calls]
