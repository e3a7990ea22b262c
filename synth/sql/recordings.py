"""Reading what each recorded statement gave."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from toolfarm.common.values import Json, JsonObject, Path
from toolfarm.environments.sql.failures import SqlError, Unsupported
from toolfarm.environments.sql.lexing import DEFINITIONS, WRITES, bind, statements, verb
from toolfarm.environments.sql.parsing import Tree, parse
from toolfarm.replay.refusals import flags_failure
from toolfarm.replay.trace import Call, Trace, result_text
from toolfarm.synth.sql.documents import ITEM, Written, open_result, parts, texts
from toolfarm.synth.sql.recognition import SqlTool
from toolfarm.synth.sql.text_tables import NULLS

_FAILURE = re.compile(
    r"(?i)\W*(\w+ ){0,3}?(\w*error|\w*exception|failed|invalid|cannot|unable|denied|not allowed)\b(?!\W*(null|none)\b)"
)
_COUNT_KEY = re.compile(r"(?i)affected|changes|row_?count|^count$|rows_?(written|modified)")
_COUNT_TEXT = re.compile(
    r"(?i)(?:affected|changes)\W+(\d+)|(\d+) (?:rows?|records?)\b|\b(?:insert 0|update|delete) (\d+)"
)
_LAST_ID = re.compile(r"(?i)(?:insert_?|last_?(?:insert_?)?(?:row_?)?|insert )id\W{1,4}(\d+)")


@dataclass(eq=False)
class Recorded:
    """A call to any tool of a database's service."""

    call: Call
    document: JsonObject
    refused: bool
    text: str = ""
    """The statement with its parameters in place. It is empty for a tool that takes no SQL."""
    verb: str = ""
    trees: list[Tree] = field(default_factory=list)
    names: list[str] | None = None
    """Of the result's columns, where the result gives them."""
    rows: list[list[Json]] | None = None
    """As the service spelled them."""
    is_text: bool = False
    """The rows were a table in text, so a number cannot be told from its digits."""
    count: int | None = None
    last_id: int | None = None

    @property
    def said(self) -> str:
        return "\n".join(texts(self.document))


def read_episodes(
    traces: Sequence[Trace], service: str, tools: dict[str, SqlTool], dialect: str
) -> list[list[Recorded]]:
    episodes = [
        [
            _read(call, tools.get(call.tool), dialect)
            for call in trace.calls
            if call.service == service and not call.damaged
        ]
        for trace in traces
    ]
    for tool in tools:
        _find_rows([one for episode in episodes for one in episode if one.call.tool == tool and not one.refused])
    return episodes


def _read(call: Call, tool: SqlTool | None, dialect: str) -> Recorded:
    sent = call.arguments.get(tool.argument) if tool else None
    text = bind(sent, call.arguments.get(tool.parameters), dialect) if tool and type(sent) is str else ""
    document = open_result(call.result, text)
    one = Recorded(call, document, _is_refusal(document), text, verb(text))
    with contextlib.suppress(SqlError, Unsupported):
        one.trees = [parse(statement, dialect) for _, statement in statements(text, dialect)]
    if one.verb in WRITES and not one.refused:
        counts: Iterator[int] = (
            part for path, part in parts(document) if type(part) is int and _COUNT_KEY.search(path[-1])
        )
        if dialect == "duckdb":  # It gives the count as the only cell of a table.
            cells = (part for path, part in parts(document) if path[-2:] in ((ITEM, ITEM), (ITEM, "Count")))
            counts = chain((int(cell) for cell in cells if str(cell).isdigit()), counts)
        told, last = _COUNT_TEXT.search(one.said), _LAST_ID.search(result_text(call.result))
        one.count = next(counts, int(told[told.lastindex or 0]) if told else None)
        one.last_id = int(last[1]) if last else None
    return one


def _is_refusal(document: JsonObject) -> bool:
    for path, part in parts(document["content"]):
        if path.count(ITEM) <= 1 and flags_failure(part):
            return True
        opening = part.before if isinstance(part, Written) else part
        if path == (ITEM, "text") and type(opening) is str and _FAILURE.match(opening):
            return True
    return bool(document["isError"])


def _find_rows(recorded: list[Recorded]) -> None:
    """The rows are wherever most results have a list that suits their statement."""
    wanted = [one for one in recorded if one.verb not in (*WRITES, *DEFINITIONS) or "returning" in one.text.lower()]
    options = [{found[0]: found[1:] for found in reversed(list(_row_lists(one)))} for one in wanted]
    votes: Counter[Path] = Counter()
    for one, found in zip(wanted, options):
        for path, (names, rows, _) in found.items():
            is_named = names is None or "*" in one.text or any(name.lower() in one.text.lower() for name in names)
            votes[path] += bool(rows) * (1 + is_named) * (2 if path[0] == "content" else 1)
    best = max(votes, key=votes.__getitem__, default=None)
    spelled: dict[str, set[str]] = defaultdict(set)  # A service may write NULL otherwise in a description.
    for one, found in zip(wanted, options):
        if best in found and found[best][2]:
            spelled[one.verb].update(cell for row in found[best][1] for cell in row)
    for one, found in zip(wanted, options):
        if best in found:
            one.names, rows, one.is_text = found[best]
            null = next((word for word in NULLS if word in spelled[one.verb]), None)
            one.rows = [[None if one.is_text and cell == null else cell for cell in row] for row in rows]
        elif best is not None and "\n" not in one.said.strip():
            one.rows = []


def _row_lists(one: Recorded) -> Iterator[tuple[Path, list[str] | None, list[list[Json]], bool]]:
    """Each list that may be the rows: its path, the columns' names, the rows, and whether they were text."""
    blocks = [block.get("text") for block in one.document["content"]]
    records = [block.value for block in blocks if isinstance(block, Written) and not block.is_table]
    everything = list(parts(one.document))
    if len(records) == len(blocks) and not any(type(part) is list for _, part in parts(records) if part is not records):
        everything.append((("content", "blocks"), records))
    tables = [path for path, part in everything if isinstance(part, Written) and part.is_table]
    for path, part in everything:
        if isinstance(part, Written) and part.is_table:
            yield path, [name.partition("\n")[0] for name in part.value["columns"]], part.value["cells"], True
        elif type(part) is not list or len(path) < 2 or path[:-1] in tables or path[-1] in ("fields", "columns"):
            continue
        elif all(type(row) is dict and row.keys() == part[0].keys() for row in part):
            yield path, list(part[0]) if part else None, [list(row.values()) for row in part], False
        elif all(type(row) is list and len(row) == len(part[0]) for row in part):
            lists = [
                other for at, other in everything if at[:-1] == path[:-1] and type(other) is list and other is not part
            ]
            headers = ([item.get("name") if type(item) is dict else item for item in other] for other in lists)
            names: Json = next(
                (h for h in headers if len(h) == len(part[0]) and all(type(name) is str for name in h)), None
            )
            yield path, names, part, False
