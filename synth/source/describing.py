"""What `check` finds, as text for a person or a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.report import counted
from toolfarm.synth.learn.judge.equivalence import Summary
from toolfarm.synth.source.writing import json_line

_LONGEST = 300


def describe_check(found: JsonObject) -> str:
    """The totals come last, where they stay in view."""
    parts = ["\n".join(_failure(failure)) for failure in found["failures"]]
    if found["uncalled"]:
        parts.append(f"No call to check against: {', '.join(found['uncalled'])}.")
    if found["untested"]:
        parts.append("\n".join(["Arguments that no call here sends:", *map(_untested, found["untested"])]))
    if found["doubted"]:
        doubted = ", ".join(f"{name} {count}" for name, count in found["doubted"].items())
        parts.append(f"Answers that are guesses, by doubt() or by a table with complete=False: {doubted}.")
    if found["warnings"]:
        parts.append("\n".join(f"warning: {warning}" for warning in found["warnings"]))
    return "\n\n".join([*parts, describe_totals(found)])


def describe_totals(found: JsonObject) -> str:
    if not found["sealed"]:
        return f"Right: {describe_shares(found)}."
    shown, sealed = describe_shares(found), describe_shares(found["sealed"])
    return f"Right in the open episodes: {shown}.\nRight in the sealed episodes: {sealed}."


def describe_shares(totals: JsonObject) -> str:
    counts = totals["counts"]
    return " and ".join(
        f"{counts[noun] - counts[f'wrong_{noun}']:,} of {counted(counts[noun], noun[:-1])} ({_share(totals, noun)})"
        for noun in ("calls", "episodes")
    )


def _share(totals: JsonObject, noun: str) -> str:
    """Never rounded up to all."""
    return f"{min(totals[noun], 0.999) if totals['counts'][f'wrong_{noun}'] else 1:.1%}"


def _untested(one: JsonObject) -> str:
    names = (name + " (ignored)" * (name in one["ignored"]) for name in one["arguments"])
    return f"  {one['operation']}: {', '.join(names)}"


def describe_tried(calls: Sequence[JsonObject]) -> str:
    return "\n\n".join("\n".join(_tried(call)) for call in calls)


def _tried(call: JsonObject) -> Iterator[str]:
    yield f"{call['operation']} {_shown(call['arguments'], None)}"
    yield f"a miss: {call['miss']}" if call["actual"] is None else _answered(call)
    for change in call["changes"]:
        place, before, after = f"{change['table']}[{change['key']}]", change["before"], change["after"]
        if before is None or after is None:
            yield f"deleted {place}" if after is None else f"added {place}: {_shown(after, None)}"
        else:
            fields = {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}
            yield f"changed {place}: {_shown(fields, None)}"


def _answered(call: JsonObject) -> str:
    return f"answered{', as a guess' * call['doubt']}: {_shown(call['actual'], None)}"


def describe_call(found: JsonObject) -> str:
    lines = [f"{found['operation']} {_shown(found['arguments'], None)}"]
    lines += [f"recorded: {_shown(found['expected'], None)}", _answered(found)]
    lines += [f"wrote or deleted {table}[{key}]" for table, key in found["written"]]
    return "\n".join([*lines, *map(_difference, found["differences"])] + ["It is right."] * (not found["differences"]))


def _failure(failure: JsonObject) -> Iterator[str]:
    place = f" ({failure['place']})" if failure["place"] else ""
    first = f", and the first wrong call of {counted(failure['first'], 'episode')}" if failure["first"] else ""
    yield f"{failure['operation']}{place}: wrong in {failure['wrong']} of {counted(failure['calls'], 'call')}{first}"
    for example in [failure, *failure["more"]]:
        if example is not failure:
            yield ""
        if example["earlier_writes"]:
            yield f"  after {counted(example['earlier_writes'], 'earlier write')}, and:"
        for write in example["writes"]:
            sent = _shown(write["arguments"], 120) + " (refused)" * (write["kind"] == "refuse")
            sent += "" if write["right"] else " (wrong itself)"
            yield f"  after {write['episode']}:{write['call']} {write['operation']} {sent}"
        yield f"  {example['episode']}:{example['call']} {failure['operation']} {_shown(example['arguments'])}"
        yield from map(_difference, [example, *example["also"]])
    if failure["more"] and (rest := failure["wrong"] - 1 - len(failure["more"])):
        yield f"  and {rest} more"
    if len(failure["paths"]) > 1 + len(failure["also"]):
        yield "  calls by path: " + ", ".join(f"{path or 'a miss'} {count}" for path, count in failure["paths"].items())


def _difference(one: JsonObject) -> str:
    expected, actual = (it if isinstance(it, Summary) else _shown(it) for it in (one["expected"], one["actual"]))
    path = one["path"] or "the result"
    if len(expected) + len(actual) < 60:
        return f"    {path}: expected {expected}, got {actual}"
    return f"    {path}:\n      expected {expected}\n      got      {actual}"


def _shown(value: Json, longest: int | None = _LONGEST) -> str:
    text = json_line(value)[:-1]
    return text if longest is None or len(text) <= longest else text[:longest] + "..."
