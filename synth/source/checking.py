"""The judge's verdict on a source, put so that an author knows what to mend next."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from toolfarm.common.values import Json, JsonObject, leaves
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.toolset import did_you_mean
from toolfarm.environments.rules.syntax import may_read_argument
from toolfarm.errors import NotFoundError
from toolfarm.synth.learn.judge import Difference, Played, Verdict
from toolfarm.synth.prepare.timeline import tokens
from toolfarm.synth.slots import Slot, parse
from toolfarm.synth.source.folder import describe_call, describe_result
from toolfarm.synth.source.recordings import Recordings
from toolfarm.synth.source.source import Source
from toolfarm.synth.source.warnings import stale_times, warnings_of

EXAMPLES = 5
"""Failures shown of an operation that was asked for by name."""
_WRITES, _DIFFERENCES, _PATHS = 6, 6, 12
_INDEX = re.compile(r"(?<!^content)\[\d+\]")


def check(source: Source, recordings: Recordings, only: Collection[str] = (), *, sealed: bool = True) -> JsonObject:
    """`only` names tools or operations. Everything but `sealed` is of the open episodes."""
    model = source.model()
    chosen = choose_operations(model, only)
    verdict = recordings.judge.play(model, source.rows, recordings.open)
    counts = Counter(call.operation for call in verdict.calls)
    wrong: dict[str, list[Played]] = defaultdict(list)
    for call in verdict.wrong:
        wrong[call.operation].append(call)
    firsts = {call.episode: call.position for call in reversed(verdict.wrong)}
    failures = []
    for name, calls in wrong.items():
        if only and name not in chosen:
            continue
        examples = _examples(calls, firsts, verdict, model, recordings, EXAMPLES if only else 1)
        paths = Counter(path for call in calls for path in _paths(call))
        failures.append(
            {
                "operation": name,
                "place": source.places.get(("rule", name)),
                "calls": counts[name],
                "wrong": len(calls),
                "first": sum(firsts[call.episode] == call.position for call in calls),
                **examples[0],
                "paths": dict(paths.most_common(_PATHS * (1 + 2 * bool(only)))),
                "more": examples[1:],
            }
        )
    failures.sort(key=lambda one: (-one["first"], -one["wrong"]))
    return {
        **totals(verdict),
        "sealed": totals(recordings.play_sealed(model, source.rows)) if sealed and recordings.sealed else None,
        "failures": failures,
        "uncalled": [name for name in chosen if not counts[name]],
        "untested": list(_untested(model, chosen, verdict, recordings)),
        "doubted": Counter(call.operation for call in verdict.calls if call.doubt and call.operation in chosen),
        "warnings": [*warnings_of(source, counts, recordings.imported), *stale_times(source, verdict, recordings)],
    }


def totals(verdict: Verdict) -> JsonObject:
    episodes = {call.episode for call in verdict.calls}
    return {
        "calls": round(verdict.call_share, 4),
        "episodes": round(verdict.episode_share, 4),
        "counts": {
            "calls": len(verdict.calls),
            "wrong_calls": len(verdict.wrong),
            "episodes": len(episodes),
            "wrong_episodes": len({call.episode for call in verdict.wrong}),
        },
    }


def choose_operations(model: Model, names: Collection[str]) -> list[str]:
    """The operations with these names or of these tools, or all."""
    known = {name for one in model.operations.values() for name in (one.name, one.tool)}
    for name in names:
        if name not in known:
            hint = f"{did_you_mean(name, sorted(known))}`toolfarm show FARM ENVIRONMENT` lists them."
            raise NotFoundError(f"This farm has no tool or operation {name!r}.", hint)
    return [one.name for one in model.operations.values() if not names or one.name in names or one.tool in names]


def _untested(model: Model, names: Sequence[str], verdict: Verdict, recordings: Recordings) -> Iterator[JsonObject]:
    """For each operation that was called, the arguments that were never sent, and which of them its rule ignores."""
    tools = {(service, one["name"]): one for service, own in recordings.tools.items() for one in own}
    sent: dict[str, list[JsonObject]] = defaultdict(list)
    for call in verdict.calls:
        sent[call.operation].append(recordings.traces[call.episode].calls[call.position].arguments)
    for operation in (model.operations[name] for name in names if name in sent):
        schema = {} if operation.selector else tools.get((operation.service, operation.tool), {}).get("inputSchema")
        unsent = dict(_unsent(parse(schema), sent[operation.name]))
        if unsent:
            ignored = [name for name, path in unsent.items() if not may_read_argument(operation.rule, path)]
            yield {"operation": operation.name, "arguments": list(unsent), "ignored": ignored}


def _unsent(slot: Slot, sent: Sequence[Json]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Arguments, and choices of the others, each with the argument's path."""
    for part in slot.parts if slot.type == "object" else ():
        path = (*part.within, part.name)
        values = [one[part.name] for one in sent if type(one) is dict and part.name in one]
        used = values + [part.schema.get("default")] * (len(values) < len(sent))
        if not values:
            yield ".".join(path), path
        elif others := [str(choice) for choice in part.choices if choice not in used]:
            yield f"{'.'.join(path)}={'|'.join(others)}", path
        yield from _unsent(part, values) if values else ()


def _telling(call: Played) -> list[Difference]:
    """Structured content mostly repeats the text, so its differences count only where the text has none."""
    return [one for one in call.differences if not one.path.startswith("structuredContent")] or [*call.differences]


def _paths(call: Played) -> list[str]:
    return list(dict.fromkeys(_INDEX.sub("[]", one.path) for one in _telling(call)))


def _examples(
    calls: Sequence[Played], firsts: dict[int, int], verdict: Verdict, model: Model, recordings: Recordings, count: int
) -> list[JsonObject]:
    """A failure that nothing wrong came before is the operation's own. After it come those that differ elsewhere."""

    def length(call: Played) -> tuple[bool, int, int]:
        is_continuous = recordings.traces[call.episode].calls[call.position].service in recordings.continuous
        if is_continuous:
            return False, call.episode, call.position
        writes = sum(bool(one.written) for one in verdict.episodes[call.episode][: call.position])
        return firsts[call.episode] != call.position, writes, call.position

    ranked = sorted(calls, key=length)
    varied = {_paths(call)[0]: call for call in reversed(ranked)}.values()
    chosen = [*sorted(varied, key=length), *(call for call in ranked if all(call is not one for one in varied))]
    return [_example(call, verdict, model, recordings) for call in chosen[:count]]


def _example(call: Played, verdict: Verdict, model: Model, recordings: Recordings) -> JsonObject:
    def located(one: Played) -> JsonObject:
        trace = recordings.traces[one.episode]
        recorded, operation = trace.calls[one.position], model.operations.get(one.operation)
        arguments = operation.unwrap(recorded.arguments) if operation else recorded.arguments
        return {"episode": trace.id, "call": one.position + 1, "arguments": arguments}

    writes = list(_writes_before(call, verdict, model, recordings))
    distinct = {_INDEX.sub("[]", one.path): one for one in reversed(_telling(call))}.values()
    first, *others = [one for one in call.differences if any(one is kept for kept in distinct)][:_DIFFERENCES]
    return {
        **located(call),
        "writes": [
            {"operation": one.operation, **located(one), "kind": one.kind, "right": one.right}
            for one in writes[-_WRITES:]
        ],
        "earlier_writes": max(0, len(writes) - _WRITES),
        "path": first.path,
        "expected": first.expected,
        "actual": first.actual,
        "also": [{"path": one.path, "expected": one.expected, "actual": one.actual} for one in others],
    }


def _writes_before(call: Played, verdict: Verdict, model: Model, recordings: Recordings) -> Iterator[Played]:
    """Refused ones too, which may have written after all. Of earlier sessions, those to the records in question."""
    operation = model.operations.get(call.operation)
    if operation and operation.service in recordings.continuous:
        earlier = (one for episode, calls in verdict.episodes.items() if episode < call.episode for one in calls)
        related = [one for one in earlier if any(table in operation.reads for table, _ in one.written)]
        shown = tokens(" ".join(str(it.expected) for it in call.differences))
        about = shown | _sent(call, recordings)
        by_key = [one for one in related if any(tokens(key) & about for _, key in one.written)]
        yield from by_key or [one for one in related if _sent(one, recordings) & shown] or related
    for one in verdict.episodes[call.episode][: call.position]:
        if one.operation in model.operations and model.operations[one.operation].writes:
            yield one


def _sent(call: Played, recordings: Recordings) -> set[str]:
    arguments = recordings.traces[call.episode].calls[call.position].arguments
    return {*tokens(" ".join(map(str, leaves(arguments))))}


def show_call(source: Source, recordings: Recordings, address: str) -> JsonObject:
    """All of one open call, whose address is `EPISODE:N`."""
    episode_id, _, ending = address.rpartition(":")
    number = next((at for at in recordings.open if recordings.traces[at].id == episode_id), None)
    if number is None or not ending.isdecimal() or not 0 < int(ending) <= len(recordings.traces[number].calls):
        raise NotFoundError(f"There is no open call {address!r}.", "Give EPISODE:N as `check` prints it.")
    model, recorded = source.model(), recordings.traces[number].calls[int(ending) - 1]
    played = recordings.judge.play(model, source.rows, [number], results=True).episodes[number][int(ending) - 1]
    described = describe_call(recorded, model.operations.get(played.operation))
    return {
        "operation": described["operation"],
        "arguments": described["args"],
        "expected": describe_result(recorded.result),
        "actual": played.result and describe_result(played.result),
        "doubt": played.doubt,
        "written": [list(place) for place in played.written],
        "differences": [{"path": it.path, "expected": it.expected, "actual": it.actual} for it in _telling(played)],
    }
