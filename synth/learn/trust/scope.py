"""The first draft of an operation's limits: its conditions, and all that its writes might reach."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from toolfarm.common.values import JsonObject
from toolfarm.environments.model.branches import ending_of
from toolfarm.environments.model.facts import Situation, Subject, spelled
from toolfarm.environments.model.limits import Limits
from toolfarm.environments.model.model import STEP, Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.syntax import call, lit, walk
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.splitting import request_numbers
from toolfarm.synth.learn.trust import subjects
from toolfarm.synth.learn.trust.conditions import Evidence, conditions_of
from toolfarm.synth.learn.trust.coverage import Coverage
from toolfarm.synth.learn.trust.playing import Played

_ENOUGH = 400
"""Calls of one operation from which it is decided what records they are about."""
_WELL_KNOWN = 10
"""After this many successes, a write that no read has followed up is taken to change nothing that can be read."""


def draft_limits(
    model: Model, calls: Mapping[str, Sequence[Played]], tools: Tools, traces: Sequence[Trace]
) -> dict[str, Limits]:
    definitions = {(service, tool["name"]): tool for service in tools for tool in tools[service]}
    written: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    changed: dict[str, set[str]] = defaultdict(set)
    for name, played in calls.items():
        for table, _, before, after in (change for one in played for change in one.at.changes):
            changed[name].add(table)
            for field, value in (after or {}).items() if before else ():
                if before is not None and before.get(field) != value:
                    written[table][field] |= set() if type(value) in (dict, list) else {spelled(value)}
    judged = [one for played in calls.values() for one in played if not one.call.damaged]
    drafts, coverage = {}, Coverage(judged, request_numbers(traces))
    keyed, sessions = subjects.keyed_tables(model), _sessions(model, changed)
    read = {table for one in model.operations.values() for table in one.reads}
    for name, operation in model.operations.items():
        definition = definitions.get((operation.service, operation.tool), {})
        played = [one for one in calls[name] if not one.call.damaged]
        successes = [one.at for one in played if not one.refused and one.right]
        successes = successes or [_without_changes(one.at) for one in played if not one.refused]
        is_write = _is_write(model, operation, definition, played)
        about = _subjects(model, operation, keyed[operation.service], successes[:_ENOUGH])
        schema = {} if operation.selector else (definition.get("inputSchema") or {}).get("properties")
        evidence = Evidence(
            model,
            operation,
            {path: part for path, part in schema.items() if type(part) is dict} if type(schema) is dict else {},
            is_write,
            successes,
            _refusals(played),
            about,
            written,
            sorted(sessions[operation.service] - operation.reads - operation.writes),
        )
        limits = drafts[name] = Limits()
        limits.answering, limits.refusing = conditions_of(evidence)
        limits.covered = coverage.covered(played)
        if is_write:
            _add_reach(limits, model, operation, played)
            limits.may_touch = [one for one in about if one[0] in ("named", "via") and one[1] in read]
    return drafts


def _refusals(played: Sequence[Played]) -> dict[str, list[Situation]]:
    found: dict[str, list[Situation]] = defaultdict(list)
    for one in played:
        if one.refused and one.right:
            found[ending_of(one.run)].append(one.at)
    return found


def _without_changes(at: Situation) -> Situation:
    return Situation(at.args, at.state, at.reads, at.value, ())


def _subjects(model: Model, operation: Operation, keyed: list[str], calls: Sequence[Situation]) -> list[Subject]:
    if not calls:
        return []
    about = subjects.named(model, keyed, calls)
    about += subjects.found(model, operation, calls, about)
    about += subjects.shown(keyed, calls, about)
    return about + subjects.referred(model, calls, about)


def _is_write(model: Model, operation: Operation, definition: JsonObject, played: Sequence[Played]) -> bool:
    """By its rule, else by its annotations or its name. A tool that was never called may do anything."""
    changes = [(one.before, change) for one in played for change in one.at.changes]
    if any(model.tables[change.table].incidental or state.is_change(change) for state, change in changes):
        return True
    if operation.writes and not changes:
        return True
    hint = None if operation.selector else (definition.get("annotations") or {}).get("readOnlyHint")
    if type(hint) is bool:
        return not hint
    name = priors.plain_name(operation.tool, str(definition.get("description") or ""))
    verb = priors.verb(" ".join(map(str, operation.selector.values())) or name)
    return verb in priors.WRITES or (verb not in priors.READS and all(one.refused for one in played))


def _sessions(model: Model, changed: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """For each service, the tables that its logins fill."""
    found: dict[str, set[str]] = defaultdict(set)
    for name, operation in model.operations.items():
        if priors.is_session(name):
            found[operation.service] |= {table for table in changed[name] if model.tables[table].incidental}
    return found


def _add_reach(limits: Limits, model: Model, operation: Operation, played: Sequence[Played]) -> None:
    changes = [change for one in played for change in one.at.changes]
    tables = sorted(operation.writes | {*operation.shows})
    # A log of its own calls says nothing of what it does to other records.
    is_known = any(model.tables[table].key != (STEP,) or model.tables[table].incidental for table in tables)
    is_known = is_known or (bool(tables) and sum(not one.refused for one in played) >= _WELL_KNOWN)
    limits.may_change = tables if is_known else [*tables, "*"]
    updated = {change.table for change in changes if change.before is not None}
    added = {change.table for change in changes if change.before is None}
    limits.may_add = [table for table in tables if table in added or table not in updated]
    counters = list(walk(operation.rule))
    limits.only_adds = sorted(table for table in added - updated if _is_counted(table, counters))


def _is_counted(table: str, nodes: Sequence[tuple[object, ...]]) -> bool:
    return any(node[:3] == call("added", lit(table)) for node in nodes)
