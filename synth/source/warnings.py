"""What may agree with every recording, and still fail on new calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from toolfarm.common.values import leaves
from toolfarm.environments.rules.syntax import SPREAD, Node, arguments_used, tables_written, walk
from toolfarm.synth.learn.judge import Verdict
from toolfarm.synth.source.recordings import Recordings
from toolfarm.synth.source.source import Source

_FEW = 5
"""Fewer entries than this are an enumeration rather than a memory."""


def warnings_of(source: Source, calls: Mapping[str, int], imported: Collection[str]) -> list[str]:
    """`calls` counts each operation's recorded calls."""
    found = [*memorising(source, calls, imported).values()]
    for name, rule in source.rules.items():
        odd = {
            node[2] for node in walk(rule) if node[0] == "row" and 0 < len(node[3:]) != len(source.tables[node[2]].key)
        }
        for table in sorted(odd):
            key = ", ".join(source.tables[table].key) or "()"
            found.append(f"{_place(source, 'rule', name)}{name} looks up {table} by another key than its own, [{key}].")
    return found


def stale_times(source: Source, verdict: Verdict, recordings: Recordings) -> list[str]:
    """The judge takes any time for one that the service made up, so a write that forgets to set one goes unnoticed."""
    initial = {leaf for rows in source.rows.values() for leaf in leaves(rows) if type(leaf) is str}
    found: dict[tuple[str, str], str] = {}
    for call in verdict.calls:
        for path, time in call.other_times:
            if time in initial:
                found.setdefault(
                    (call.operation, path.rpartition(".")[2]),
                    f"{recordings.traces[call.episode].id}:{call.position + 1} {call.operation} gives an initial time "
                    f"at {path}, where the service gave a new one. It, or an earlier write, should set that field.",
                )
    return list(found.values())[:_FEW]


def memorising(source: Source, calls: Mapping[str, int], imported: Collection[str]) -> dict[tuple[str, str], str]:
    """A warning for each operation and table that holds about an answer for each call, and serves nothing else."""
    readers: dict[str, list[str]] = defaultdict(list)
    shared = {*imported, *(target for spec in source.tables.values() for target in spec.references.values())}
    found = {}
    for name, rule in source.rules.items():
        nodes = list(walk(rule))
        shared |= tables_written(rule) | {node[2] for node in nodes if node[0] == "rows"}
        for table in {node[2] for node in nodes if node[0] == "row"}:
            readers[table].append(name)
        size = max(map(_entries, nodes), default=0)
        if size >= max(_FEW, calls.get(name, 0) / 2) and calls.get(name):
            found[name, ""] = (
                f"{_place(source, 'rule', name)}{name} picks from {size} listed answers, for {calls[name]} recorded "
                "calls. Work the answer out, or store the records behind it."
            )
    for table, names in readers.items():
        if table not in imported and len(names) == 1 and _is_keyed_by_call(source, table, names[0]):
            found[names[0], table] = (
                f"{_place(source, 'table', table)}{table} only memorises answers: its key is the arguments of "
                f"{names[0]}, and no rule adds to it. Store the records that the answers are about."
            )
        size, asked = len(source.rows.get(table, ())), sum(calls.get(name, 0) for name in names)
        if table not in shared and len(names) == 1 and max(_FEW, asked / 2) <= size <= 2 * asked:
            found[names[0], table] = (
                f"{_place(source, 'table', table)}{table} may only memorise answers: it has {size} rows for {asked} "
                f"calls of {names[0]}, and nothing else uses it. A call with new arguments will find no row."
            )
    return found


def _is_keyed_by_call(source: Source, table: str, operation: str) -> bool:
    key, rule = source.tables[table].key, source.rules[operation]
    puts = [node[2] for one in source.rules.values() for node in walk(one) if node[:2] == ("put", table)]
    is_added_to = any(row[:2] != ("dict", SPREAD) for row in puts)
    return len(key) > 2 and {*key} == {f"_{name}" for name in arguments_used(rule)} and not is_added_to


def _entries(node: Node) -> int:
    """The size of a literal object that the node picks an entry from."""
    is_pick = node[0] == "call" and node[1] in ("get", "lookup") and node[2][0] == "lit" and node[3][0] != "lit"
    return len(node[2][1]) if is_pick and type(node[2][1]) is dict else 0


def _place(source: Source, kind: str, name: str) -> str:
    return f"{source.places[kind, name]}: " if (kind, name) in source.places else ""
