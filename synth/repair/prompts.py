"""What a model is told: the brief, the tool, the source that bears on it, and calls from the open episodes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, zip_longest

from toolfarm.common.values import Json
from toolfarm.environments.rules.syntax import helpers_used, tables_read, tables_written
from toolfarm.synth.repair.proposals import FORMS
from toolfarm.synth.repair.workspace import Draft
from toolfarm.synth.source.checking import check
from toolfarm.synth.source.describing import describe_check
from toolfarm.synth.source.folder import brief, describe_call
from toolfarm.synth.source.writing import definitions_in, json_line

_EXAMPLES, _ROWS, _NEIGHBOURS, _LONGEST = 12, 2, 8, 3000


def language() -> str:
    whole = brief()
    return (
        "You mend the source of a simulated service, so that it answers new calls as the real one would. It is tested "
        "on episodes that you are not shown, so work out what the service does: do not list the examples.\n\n"
        f"Reply with one code block that holds only what you change:\n{FORMS}\n\n{whole[whole.index('What makes') :]}"
    )


def request(draft: Draft, name: str) -> str:
    source, written = draft.source, definitions_in(draft.files)
    operation = source.operations[name]
    tool = next((one for one in draft.recordings.tools.get(operation.service, ()) if one["name"] == operation.tool), {})
    used = {one: tables_read(rule) | tables_written(rule) for one, rule in source.rules.items()}
    siblings = [one for one in used if one != name and source.operations[one].service == operation.service]
    related = sorted(siblings, key=lambda one: -len(used[one] & used.get(name, set())))[:_NEIGHBOURS]
    helpers = helpers_used([statement for one in (name, *related) for statement in source.rules.get(one, [])])
    own = {table for one in (name, *siblings) for table in used.get(one, ())}
    tables = [
        "\n".join(
            [
                written["table", table].text.strip(),
                f"# {len(source.rows[table])} rows",
                *(f"# {_shown(row)}" for row in islice(source.rows[table].values(), _ROWS)),
            ]
        )
        for table in source.tables
        if table in own
    ]
    layouts = [
        one.text for (kind, layout), one in written.items() if kind == "layout" and _may_use(draft, name, layout)
    ]
    shown = [*(("helper", helper.name) for helper in helpers), *(("rule", one) for one in (*related, name))]
    return "\n\n".join(
        [
            f"The operation to mend is {name}. Its tool: {json_line(tool)}",
            *(text.strip() for text in (*tables, *layouts, *(written[one].text for one in shown if one in written))),
            "Recorded calls:\n" + "\n".join(_examples(draft, name)),
            failures(draft, [name]),
        ]
    )


def failures(draft: Draft, names: Sequence[str]) -> str:
    found = check(draft.source, draft.recordings, names, sealed=False)
    return f"`check` says:\n\n{describe_check(found)}"


def _may_use(draft: Draft, name: str, layout: str) -> bool:
    """Templates are long, and each fits one operation."""
    options = draft.source.layouts[layout]
    own = draft.source.operations[name].layouts
    return options["format"] not in ("prose", "parts") or any(options.items() <= one.items() for one in own)


def _examples(draft: Draft, name: str) -> list[str]:
    """Distinct calls, with wrong ones, refusals and the rest taking turns."""
    kinds: dict[tuple[bool, bool], dict[str, None]] = {}
    for played in draft.open.calls:
        if played.operation == name:
            call = draft.recordings.traces[played.episode].calls[played.position]
            line = _shown(describe_call(call, draft.source.operations[name]))
            kinds.setdefault((played.right, bool(call.result.get("isError"))), {})[line] = None
    return [line for turn in zip_longest(*(kinds[kind] for kind in sorted(kinds))) for line in turn if line][:_EXAMPLES]


def _shown(value: Json) -> str:
    text = json_line(value)[:-1]
    return text if len(text) <= _LONGEST else text[:_LONGEST] + " ..."
