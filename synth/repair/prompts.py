"""What a model is told: the rule language, the tool, the tables, and calls that are not held out."""

from __future__ import annotations

import contextlib
import inspect
import json
import re
from collections.abc import Sequence
from itertools import islice, zip_longest

from toolfarm.common.values import Json
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.functions import FUNCTIONS
from toolfarm.environments.rules.run import RUN_FUNCTIONS
from toolfarm.replay.trace import result_text
from toolfarm.synth.compare import Compared
from toolfarm.synth.repair.bench import Bench, Case

EXAMPLES, COUNTEREXAMPLES = 12, 5
_LONGEST = 1500
_FENCE = re.compile(r"```[\w-]*[ \t]*\r?\n(.*?)(?:```|\Z)", re.DOTALL)
_LANGUAGE = """You write one rule that makes a simulated tool answer as the real one did. Rules look like Python, but \
only these forms exist: assignment, if/elif/else, for, comprehensions with one `for`, literals, `{**row, "k": v}`, \
+ - * /, single comparisons, and/or/not (which give booleans), and the functions below. There are no methods, imports, \
f-strings, slices or lambdas.

`args.name` is an argument. `db.TABLE` is a table's records, and `db.TABLE[KEY]` one of them; `after.TABLE` includes \
new writes. Whatever is missing or does not apply is `absent`, which is false. `put(db.TABLE, RECORD)` and \
`delete(db.TABLE, RECORD)` write. Every path ends with `return answer(VALUE, layout=N)` or, for the service's own \
refusals, `return refuse(VALUE, layout=N)`. The layout turns the value into the result's text. `text(a, b)` joins \
parts, `fresh("T-[0-9a-f]{8}")` makes an id, and `view(record)` drops a record's hidden fields.

def rename_note(args):
    if not exists(db.notes[args.id]):
        return refuse(text("No note ", args.id), layout=1)
    put(db.notes, {**db.notes[args.id], "title": strip(args.title)})
    return answer(view(after.notes[args.id]))

The rule is tested on calls that you are not shown, so work out what the tool does: do not list the examples. \
Reply with the whole rule in one code block.

Functions:"""


def language() -> str:
    lines = [_LANGUAGE]
    for name, function in {**FUNCTIONS, **RUN_FUNCTIONS}.items():
        if name.isidentifier() and name not in ("in", "not"):
            parameters = ["..."]
            with contextlib.suppress(ValueError):
                given = inspect.signature(function).parameters.values()
                parameters = ["*" * (it.kind is it.VAR_POSITIONAL) + it.name for it in given if it.name != "run"]
            about = " ".join((function.__doc__ or "").split()) if inspect.isfunction(function) else ""
            lines.append(f"{name}({', '.join(parameters)}) {about}".strip())
    return "\n".join(lines)


def request(bench: Bench, cases: Sequence[Case]) -> str:
    """`cases` are under the present rule, and none is held out."""
    environment, operation = bench.environment, bench.operation
    definition = environment.tools[environment.members.index((operation.service, operation.tool))]
    tables = [
        f"db.{name}, keyed by {', '.join(spec.key) or 'nothing'}: "
        + _shown(list(islice(environment.base.rows(name).values(), 2)))
        for name, spec in environment.model.tables.items()
        if name not in bench.memories
    ]
    wrong, right = ([case for case in cases if bool(case.mistake) == flag] for flag in (True, False))
    mixed = [case for pair in zip_longest(_varied(wrong), _varied(right)) for case in pair if case]
    return "\n\n".join(
        [
            f"The tool: {json.dumps(definition, ensure_ascii=False)}",
            "\n".join(["Tables, with sample records:", *tables]),
            "\n".join(["Layouts:", *(f"{number}: {_shown(it)}" for number, it in enumerate(operation.layouts))]),
            f"The present rule, which is not good enough:\n{operation.text()}",
            "Recorded calls:",
            *(_example(operation, case) for case in mixed[:EXAMPLES]),
        ]
    )


def counterexamples(operation: Operation, cases: Sequence[Case]) -> str:
    wrong = [case for case in cases if case.mistake]
    parts = [f"That rule is wrong on {len(wrong)} of {len(cases)} calls. Correct it."]
    for case in _varied(wrong)[:COUNTEREXAMPLES]:
        assert case.mistake and case.mistake.difference
        found, later = case.mistake.difference, case.mistake.call is not case.recorded.call
        where = f"Afterwards, {_call(case.mistake)} differs" if later else "Your answer differs"
        parts.append(
            f"{_example(operation, case)}\n"
            f"{where} at {found.path}: expected {_shown(found.expected)}, got {_shown(found.actual)}"
        )
    return "\n\n".join(parts)


def rule_in(reply: str) -> str:
    blocks = _FENCE.findall(reply)
    return str(blocks[-1] if blocks else reply).strip() + "\n"


def _varied(cases: Sequence[Case]) -> list[Case]:
    """Distinct calls, with refusals and successes taking turns."""
    distinct = list({_call(case.recorded): case for case in cases}.values())
    sides = (
        [it for it in distinct if bool(it.recorded.answer and it.recorded.answer.refused) == flag] for flag in (0, 1)
    )
    return [case for pair in zip_longest(*sides) for case in pair if case]


def _example(operation: Operation, case: Case) -> str:
    call, answer = case.recorded.call, case.recorded.answer
    lines = [f"After: {'; '.join(map(_call, case.earlier[-5:]))}"] if case.earlier else []
    lines += [f"args = {_shown(operation.unwrap(call.arguments))}", f"result: {_shown(result_text(call.result))}"]
    if answer and case.recorded.exact:
        lines.append(f"as a value: {'refuse' if answer.refused else 'answer'}({_shown(answer.value)})")
        lines += [f"changes db.{it.table}: {_shown(it.before)} -> {_shown(it.after)}" for it in answer.changes[:5]]
    return "\n".join(lines)


def _call(one: Compared) -> str:
    return f"{one.call.tool} {_shown(one.call.arguments)}"


def _shown(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= _LONGEST else text[:_LONGEST] + " ..."
