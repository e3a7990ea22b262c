"""Writing the rule of each tool: which statements it takes, and how it lays out each kind of outcome."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from toolfarm.common.values import Json, JsonObject, same
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import (
    ARGS,
    Block,
    Node,
    call,
    databases,
    get,
    join,
    lit,
    negate,
    rewrite,
    var,
    walk,
)
from toolfarm.environments.sql import engine
from toolfarm.environments.sql.failures import MISNAMED
from toolfarm.environments.sql.lexing import DEFINITIONS, READS, TRANSACTIONS, VERBS, WRITES
from toolfarm.synth.sql.documents import closed
from toolfarm.synth.sql.recognition import SqlTool
from toolfarm.synth.sql.templates import Example, Fitter, evaluate, is_made_up, masked, sample
from toolfarm.synth.sql.world import Trial, World, agrees

TRUSTED = 0.95
"""A layout that gives less than this share of its recorded results makes its answers guesses."""

_RESULT, _VERB = var("result"), var("verb")
_SHOWN = get(var("table"), "shown")
_DOUBT: Node = ("doubt",)
_MAX_FORMS = 8
"""How many combinations of its other arguments a tool that lists or describes tables gets a branch for."""


class Template(NamedTuple):
    node: Node
    """It gives a whole document."""
    is_error: bool


def _fitted(examples: Sequence[Example], fitter: Fitter | None = None) -> Template:
    flags = [example.value["isError"] for example in examples]
    is_error = 2 * sum(flags) > len(flags)
    own = [
        Example({k: v for k, v in one.value.items() if k != "isError"}, one.names)
        for one in examples
        if one.value["isError"] == is_error
    ]
    return Template((fitter or Fitter()).fit(own if fitter else sample(own)), is_error)


def _share(template: Template, examples: Sequence[Example]) -> float:
    got = [
        value | {"isError": template.is_error} if type(value) is dict else None
        for value in evaluate(template.node, examples)
    ]
    is_masked = is_made_up(template.node)

    def view(document: JsonObject) -> Json:
        return masked(dict(sorted(document.items()))) if is_masked else document

    return sum(
        ours is not None and same(view(ours), view(closed(one.value))) for ours, one in zip(got, examples)
    ) / len(examples)


def _returned(kind: str, template: Template, operation: Operation) -> Block:
    """The statements that end a call with this document. What a layout can do is left to a layout."""
    fields = _fields(template.node) or {"content": get(template.node, "content")}
    value, layout = fields["content"], dict[str, Json](error=template.is_error, format="raw")
    blocks = [lit(block) for block in value[1]] if value[0] == "lit" else value[1:] if value[0] == "list" else ()
    if len(blocks) == 1 and (block := _fields(blocks[0])).keys() == {"type", "text"}:
        value, layout = block["text"], layout | {"format": "text"}
        if value[:2] == ("call", "written"):
            value, layout = value[2], layout | value[3][1]
    shared: Block = []
    if "structuredContent" in fields:
        data, text = fields["structuredContent"], _fields(blocks[0]).get("text") if layout["format"] != "raw" else None
        key = next(iter(_fields(data))) if len(_fields(data)) == 1 else None
        if data == value or (key and _fields(data)[key] in (value, text)):
            holds = "text" if key and _fields(data)[key] == text != value else "value"
            layout["structured"] = {"holds": holds} | ({} if data == value else {"key": key})
        else:
            if text is not None and text[0] != "lit" and text in walk(data):
                shared, value = [("let", "said", text)], var("said")
                data = rewrite(data, lambda node: var("said") if node == text else None)
                layout = {"error": template.is_error, "format": "text"}
            value, layout["structured"] = ("dict", lit("text"), value, lit("data"), data), {"holds": "other"}
    if layout not in operation.layouts:
        operation.layouts.append(layout)
    return [*shared, ("return", kind, operation.layouts.index(layout), value)]


def _fields(node: Node) -> dict[str, Node]:
    if node[0] == "lit" and type(node[1]) is dict:
        return {name: lit(value) for name, value in node[1].items()}
    return {key[1]: value for key, value in zip(node[1::2], node[2::2])} if node[0] == "dict" else {}


def _among(node: Node, values: Sequence[Json]) -> Node:
    return call("==", node, lit(values[0])) if len(values) == 1 else call("in", node, lit(list(values)))


def _cases(
    kind: str, examples: list[Example], splits: Sequence[Json], operation: Operation, outer: Template | None = None
) -> Block:
    """One template for all the examples, and before it a branch for each group that needs another.

    `splits` are the expressions to group by, the coarsest first.
    """
    template, share = outer, _share(outer, examples) if outer else -1.0
    if share < 1 and (own_share := _share(own := _fitted(examples), examples)) > share:
        template, share = own, own_share
    assert template is not None
    if not splits or share == 1:
        return [_DOUBT] * (share < TRUSTED) + _returned(kind, template, operation)
    groups: dict[Json, list[Example]] = defaultdict(list)
    for value, example in zip(evaluate(splits[0], examples), examples):
        groups[value].append(example)
    bodies: dict[str, tuple[Block, list[Json]]] = {}
    for value, group in sorted(groups.items(), key=lambda pair: -len(pair[1])):
        body = _cases(kind, group, splits[1:], operation, template)
        bodies.setdefault(repr(body), (body, []))[1].append(value)
    (usual, _), *others = sorted(bodies.values(), key=lambda pair: (_DOUBT in pair[0], -len(pair[1])))
    truth = splits[0][2] if splits[0][:2] == ("call", "bool") else splits[0]
    tests = [
        (truth if values == [True] else negate(truth) if values == [False] else _among(splits[0], values), body)
        for body, values in others
    ]
    return [("when", test, body, []) for test, body in tests] + usual


def _example(trial: Trial, world: World) -> Example | None:
    """None where the engine's outcome is not the service's, so that the result says nothing of the layout."""
    one, database = trial.recorded, world.database(trial.before)
    if trial.error is not None and one.refused:
        return Example(
            one.document,
            {"args": one.call.arguments, "verb": one.verb, "result": engine.failed(trial.error, one.text, database)},
        )
    if trial.result is None or one.refused or not (agrees(trial) or (one.rows is None and one.count is None)):
        return None
    return Example(
        one.document,
        {"args": one.call.arguments, "verb": one.verb, "result": engine.present(trial.result, one.text, database)},
    )


def statement_rules(
    tools: dict[str, SqlTool],
    operations: dict[str, Operation],
    definitions: dict[str, JsonObject],
    trials: Sequence[Trial],
    world: World,
) -> None:
    """Give each tool that takes SQL its rule. One that never met some kind of outcome borrows the others' layout."""
    examples: dict[str, list[Example]] = defaultdict(list)
    gates = {name: _gated([trial for trial in trials if trial.recorded.call.tool == name]) for name in tools}
    for trial in trials:
        one = trial.recorded
        is_passed = one.text and (one.verb not in gates[one.call.tool] or _names_its_error(trial))
        if is_passed and (example := _example(trial, world)):
            examples[one.call.tool].append(example)
    examples.update({name: _varied(own) for name, own in examples.items()})
    everything = [example for own in examples.values() for example in own]
    for name, tool in tools.items():
        operation, text = operations[name], get(ARGS, tool.argument)
        own = [trial.recorded for trial in trials if trial.recorded.call.tool == name]
        taken = [verb for verb in VERBS if any(one.verb == verb and not one.refused for one in own)]
        rule: Block = [("let", "verb", call("sql_verb", text))]
        gate = _gate(gates[name], taken, definitions[name], operation)
        # Where the database itself refuses writes, it looks for wrong names first.
        is_late = {*taken} <= {*READS} and any(one.names["verb"] in gates[name] for one in examples[name])
        known = [*taken, *gates[name]] if is_late else taken
        rule += [] if is_late else gate
        rule += [("when", negate(_among(_VERB, known)), [_DOUBT], [])] if known else [_DOUBT]
        rule += _other_arguments([one.call.arguments for one in own], tool, definitions[name])
        parameters = [call("default", get(ARGS, tool.parameters), lit([]))] if tool.parameters else []
        operator = "sql_read" if gate and {*taken} <= {*READS} else "sql"
        rule.append(("let", "result", call(operator, lit(world.schema_table), text, *parameters)))
        operation.rule = rule
        rule.append(("when", get(_RESULT, "error"), _failures(examples[name], everything, operation, world), []))
        rule += gate if is_late else []
        operation.rule = rule + _successes(examples[name], everything, operation, only_reads=operator == "sql_read")


def _names_its_error(trial: Trial) -> bool:
    """Whether the service's refusal is about the wrong name that the engine found too."""
    if trial.error is None or trial.error.kind not in MISNAMED:
        return False
    facts = trial.error.facts
    return str(facts.get("column") or facts.get("table") or facts.get("message")) in trial.recorded.said


def _varied(examples: list[Example]) -> list[Example]:
    """A sample of each kind of outcome, which says as much of the layout as all of them would."""
    kinds: dict[object, list[Example]] = defaultdict(list)
    for one in examples:
        result = one.names["result"]
        shape = result["error"]["kind"] if "error" in result else (bool(result["columns"]), min(result["count"], 2))
        kinds[result["verb"], shape].append(one)
    return [one for own in kinds.values() for one in sample(own, 40)]


def _gated(trials: Sequence[Trial]) -> dict[str, list[Example]]:
    """The verbs that a tool always refuses, though the database would run them."""
    by_verb: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_verb[trial.recorded.verb].append(trial)
    return {
        verb: [Example(one.document, {"args": one.call.arguments, "verb": verb}) for one in refused]
        for verb, own in by_verb.items()
        if all(trial.recorded.refused for trial in own)
        if (
            refused := [
                t.recorded for t in own if t.error is None and not re.search(r"(?i)constraint|syntax", t.recorded.said)
            ]
        )
    }


def _gate(gated: dict[str, list[Example]], taken: list[str], definition: JsonObject, operation: Operation) -> Block:
    only_reads = {*taken} <= {*READS}
    if not gated:
        said = f"{definition['name']} {definition.get('description', '')}"
        is_read_only = (definition.get("annotations") or {}).get("readOnlyHint") or re.search(
            r"(?i)^read|read.only|\ba select\b", said
        )
        missed = ("return", "miss", 0, lit("it is meant for reads, and no recording shows how it refuses a write"))
        return [("when", _among(_VERB, [*WRITES, *DEFINITIONS]), [missed], [])] if only_reads and is_read_only else []
    families = [family for family in (READS, WRITES, DEFINITIONS, TRANSACTIONS) if not {*family} & {*taken}]
    alike = [
        verb
        for family in families
        for verb in family
        if {*family} & gated.keys() or (only_reads and family is not TRANSACTIONS)
    ]
    body = _cases("refuse", [example for own in gated.values() for example in own], [_VERB], operation)
    unseen: Block = [("when", negate(_among(_VERB, list(gated))), [_DOUBT], [])] if {*alike} - gated.keys() else []
    return [("when", _among(_VERB, list(dict.fromkeys([*gated, *alike]))), unseen + body, [])]


def _other_arguments(recorded: list[JsonObject], tool: SqlTool, definition: JsonObject) -> Block:
    """An argument such as a row limit, or the name of another database, has an effect that the rule leaves out."""
    names = [*(definition.get("inputSchema") or {}).get("properties", {}), *(name for one in recorded for name in one)]
    tests = []
    for name in dict.fromkeys(name for name in names if name not in (tool.argument, tool.parameters)):
        seen = list({repr(one[name]): one[name] for one in recorded if name in one}.values())
        if len(seen) <= _MAX_FORMS:
            tests.append(
                join(
                    "and", [call("exists", get(ARGS, name)), *([negate(_among(get(ARGS, name), seen))] if seen else [])]
                )
            )
    return [("when", join("or", tests), [_DOUBT], [])] if tests else []


def _failures(own: list[Example], everything: list[Example], operation: Operation, world: World) -> Block:
    def kind_of(example: Example) -> Json:
        return example.names["result"].get("error", {}).get("kind")

    seen = list(dict.fromkeys(filter(None, map(kind_of, own))))
    examples = [one for one in own if kind_of(one)] + [one for one in everything if kind_of(one) not in (None, *seen)]
    error = get(_RESULT, "error")
    kept: Block = [("keep",)] if world.settings["dialect"] != "sqlite" and databases(operation.rule, ("sql",)) else []
    if not examples:
        plain = ("dict", lit("content"), ("list", ("dict", lit("type"), lit("text"), lit("text"), get(error, "full"))))
        return [*kept, _DOUBT, *_returned("refuse", Template(plain, True), operation)]
    # SQLite's errors are the engine's own words, so one layout is good for kinds that were never recorded.
    is_exact = world.settings["dialect"] == "sqlite" and bool(seen)
    unseen = (
        [] if is_exact else [("when", negate(_among(get(error, "kind"), seen)), [_DOUBT], [])] if seen else [_DOUBT]
    )
    return kept + unseen + _cases("refuse", examples, [get(error, "family"), get(error, "kind"), _VERB], operation)


def _successes(own: list[Example], everything: list[Example], operation: Operation, *, only_reads: bool) -> Block:
    def has_rows(example: Example) -> bool | None:
        result = example.names["result"]
        return None if "error" in result else bool(result["columns"])

    examples = [one for one in own if has_rows(one) is not None]
    count, columns = get(_RESULT, "count"), get(_RESULT, "columns")
    splits = [call("bool", columns), _VERB, call("==", count, lit(0)), call("==", count, lit(1))]
    seen, rule = {*map(has_rows, examples)}, list[Node]()
    for with_rows in (True, False)[: 1 if only_reads else 2]:
        if with_rows not in seen:
            borrowed = [one for one in everything if has_rows(one) is with_rows]
            body = [_DOUBT, *_cases("answer", borrowed, splits[1:], operation)] if borrowed else [_DOUBT]
            rule.append(("when", columns if with_rows else negate(columns), body, []))
    if True in seen and all(one.names["result"]["count"] for one in examples if has_rows(one)):
        rule.append(("when", join("and", [columns, negate(count)]), [_DOUBT], []))
    unknown = ("return", "miss", 0, lit("no recording shows how it lays out a result"))
    return rule + (_cases("answer", examples, splits, operation) if examples else [unknown])


def companion_rule(operation: Operation, trials: Sequence[Trial], world: World) -> None:
    """For a tool that lists or describes tables. Each recorded combination of its other arguments gets a branch."""
    tables = {name for trial in trials for name in world.database(trial.before).schema.tables}
    naming = Counter(
        name
        for trial in trials
        for name, value in trial.recorded.call.arguments.items()
        if type(value) is str and value.rpartition(".")[2] in tables
    )
    subject = naming.most_common(1)[0][0] if naming else ""
    forms: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        arguments = trial.recorded.call.arguments
        forms[repr(sorted((name, name == subject or repr(value)) for name, value in arguments.items()))].append(trial)
    names = list(dict.fromkeys(name for trial in trials for name in trial.recorded.call.arguments))
    operation.rule = []
    for own in sorted(forms.values(), key=len, reverse=True)[:_MAX_FORMS]:
        given = own[0].recorded.call.arguments
        tests = [
            negate(call("exists", get(ARGS, name)))
            if name not in given
            else call("exists", get(ARGS, name))
            if name == subject
            else call("==", get(ARGS, name), lit(given[name]))
            for name in names
        ]
        body = _describing(own, subject, operation, world) if subject in given else _listing(own, operation, world)
        operation.rule += [("when", join("and", tests), body, [])] if tests else body


def _listing(trials: list[Trial], operation: Operation, world: World) -> Block:
    examples = [
        Example(
            one.recorded.document,
            {"args": one.recorded.call.arguments, "tables": engine.tables(world.database(one.before))},
        )
        for one in trials
    ]
    kind = "refuse" if all(trial.recorded.refused for trial in trials) else "answer"
    listed = ("let", "tables", call("sql_tables", lit(world.schema_table)))
    return [listed, *_shown_cases(kind, examples, operation, world)]


def _describing(trials: list[Trial], subject: str, operation: Operation, world: World) -> Block:
    examples: dict[bool, list[Example]] = {True: [], False: []}
    refusals = []
    for trial in trials:
        one = trial.recorded
        table = engine.description(world.database(trial.before), str(one.call.arguments[subject]))
        examples["error" in table].append(Example(one.document, {"args": one.call.arguments, "table": table}))
        refusals += [one.refused] if "error" in table else []
    missing: Block = [_DOUBT]
    if examples[True]:
        missing = _cases("refuse" if any(refusals) else "answer", examples[True], [], operation)
    rule: Block = [("let", "table", call("sql_table", lit(world.schema_table), get(ARGS, subject)))]
    rule.append(("when", get(var("table"), "error"), missing, []))
    return rule + (_shown_cases("answer", examples[False], operation, world) if examples[False] else [])


def _shown_cases(kind: str, examples: list[Example], operation: Operation, world: World) -> Block:
    """What the layout does not explain of an initial table's description is kept with that table's definition."""
    shown = {name: contents.table.shown for name, contents in world.contents.items()}
    kept = {name for parts in shown.values() for name in parts}
    varies = False
    if "table" in examples[0].names:
        forms: dict[str, Example] = {}
        for one in examples:
            first = forms.setdefault(repr([one.names["table"][part] for part in ("name", "columns", "row_count")]), one)
            varies = varies or closed(first.value) != closed(one.value)
        examples = list(forms.values())
    template = _fitted(examples if "table" in examples[0].names else sample(examples), Fitter(shown))
    used = {part[3][1] for part in walk(template.node) if part[2:3] == (_SHOWN,) and part[1] == "get"}
    for parts in shown.values():  # Candidates that lost have left parts too.
        for name in parts.keys() - kept - used:
            del parts[name]
    known = [one for one in examples if not used or one.names["table"]["shown"]]
    doubts = (
        [_DOUBT]
        if varies or _share(template, known) < TRUSTED
        else [("when", negate(_SHOWN), [_DOUBT], [])] * bool(used)
    )
    return [*doubts, *_returned(kind, template, operation)]
