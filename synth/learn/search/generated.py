"""Values that no expression gives: ids and times that the service made up, and values that can only be listed."""

from __future__ import annotations

import json
import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise, product

from toolfarm.common.times import read_time, seconds
from toolfarm.common.values import ABSENT, Json, key_text, leaves
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import ARGS, Node, call, lit, var
from toolfarm.environments.rules.texts import DIGESTS
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import UNKNOWN
from toolfarm.synth.learn.search.problem import Problem
from toolfarm.synth.learn.search.scope import UNSEEN
from toolfarm.synth.learn.search.terms import Fit, spread
from toolfarm.synth.learn.search.texts import converted

_ALPHABETS = {
    "0-9": string.digits,
    "0-9a-f": "0123456789abcdef",
    "0-9A-F": "0123456789ABCDEF",
    "A-Z": string.ascii_uppercase,
    "a-z": string.ascii_lowercase,
    "0-9A-Z": string.digits + string.ascii_uppercase,
    "0-9a-z": string.digits + string.ascii_lowercase,
    "0-9A-Za-z": string.digits + string.ascii_letters,
}


def pattern_of(texts: list[str]) -> tuple[str, int]:
    """A pattern for `fresh` that the ids of the commonest length follow, and how many of its places vary."""
    length = Counter(map(len, texts)).most_common(1)[0][0]
    alike = list(dict.fromkeys(text for text in texts if len(text) == length))
    columns = ["".join(sorted(set(column))) for column in zip(*alike)]
    prefix = re.match(r"[A-Za-z]+[_\-]|", alike[0])
    fixed = [
        len(column) == 1 and (len(alike) > 4 or not column.isalnum() or at < len(prefix[0] if prefix else ""))
        for at, column in enumerate(columns)
    ]
    used = {letter for column, same in zip(columns, fixed) if not same for letter in column if letter.isalnum()}
    alphabet = next((name for name, letters in _ALPHABETS.items() if used <= set(letters)), "0-9A-Za-z")

    def place(column: str, same: bool) -> str:
        if same:
            return f"\\{column}" if column in "[]\\{" else column
        if len(alike) >= 25 and len(column) <= 4 and column.isalnum():
            return f"[{column}]"
        return "[1-9]" if len(alike) >= 25 and column.isdigit() and "0" not in column else f"[{alphabet}]"

    runs = [(part, len(list(same))) for part, same in groupby(map(place, columns, fixed))]
    parts = [f"{part}{{{count}}}" if count > 1 and part[0] == "[" else part * count for part, count in runs]
    return "".join(parts), sum(len(column) > 1 for column in columns) if len(alike) > 1 else fixed.count(False)


def _is_new(problem: Problem, values: dict[int, Json], tolerance: float) -> bool:
    """Whether these values were in no argument, in no record and in no earlier result."""
    dataset, events = problem.scope.search.dataset, problem.scope.events
    stale = 0
    for at, value in values.items():
        event, text = events[at], key_text(value)
        earlier = dataset.traces[event.trace][max(0, event.index - 30) : event.index]
        stale += (
            any(value == leaf for one in earlier for seen in one.observations for leaf in seen.row.values())
            or value in leaves(event.args)
            or (event.op.writes and text in dataset.old_values)
            or (
                not event.op.writes
                and any(not dataset.tables[t].is_view for t, _ in dataset.owners.get(text.lower(), ()))
            )
        )
    return stale <= tolerance * len(values)


def _clock(problem: Problem, values: dict[int, Json]) -> Node | None:
    spellings = Counter(found[1] for value in values.values() if (found := read_time(value)))
    if spellings.total() < 0.9 * len(values):
        return None
    events = problem.scope.events
    order = sorted((at for at in values if read_time(values[at])), key=lambda at: (events[at].trace, events[at].index))
    moments = [seconds(values[at]) for at in order]
    rises = sum(early <= late for early, late in pairwise(moments)) >= 0.9 * (len(moments) - 1)
    is_odd = sum(moment % 60 != 0 for moment in moments) > 0.5 * len(moments)
    is_close = max(moments) - min(moments) < 86400
    if (is_odd and (rises or is_close)) or (rises and len(set(moments)) > 5):
        return call("now", lit(spellings.most_common(1)[0][0]), lit(int(max(moments)) + 1))
    return None


def _random(problem: Problem, values: dict[int, Json]) -> Node | None:
    texts = [str(value) for value in values.values()]
    if any(type(value) is float for value in values.values()) or any(
        re.search(r"[\s@]|^\d\d:\d\d", text) for text in texts
    ):
        return None
    pattern, varying = pattern_of(texts)
    lengths, is_named = Counter(map(len, texts)), priors.key_likeness(problem.name, "") > 0
    is_even = lengths.most_common(1)[0][1] >= 0.8 * len(texts)
    is_mixed = sum(bool(re.search(r"\d", text)) for text in texts) >= 0.6 * len(texts)
    repeats = 1 - len(set(texts)) / len(texts)
    is_numeric = all(text.lstrip("-").isdecimal() for text in texts)
    if is_numeric and (repeats > 0.1 or not (is_named or (varying >= 6 and len(texts) > 4))):
        return None
    if (
        (len(texts) < 2 and not is_named)
        or not is_even
        or not is_mixed
        or varying < 4
        or (repeats > 0.1 and varying < 8)
    ):
        return None
    if type(next(iter(values.values()))) is int:
        return call("fresh", lit(f"[1-9][0-9]{{{lengths.most_common(1)[0][0] - 1}}}"), lit(True))
    return call("fresh", lit(pattern))


def _hashes(problem: Problem, values: dict[int, Json]) -> dict[str, Json]:
    """The id for each set of arguments, if repeated arguments always got the same one."""
    given: dict[str, list[Json]] = defaultdict(list)
    for at, value in values.items():
        arguments = sorted(problem.scope.events[at].args.items())
        given[json.dumps([{"key": name, "value": one} for name, one in arguments])].append(value)
    repeats = [len(set(ids)) == 1 for ids in given.values() if len(ids) > 1]
    is_hash = len(repeats) > 1 and all(repeats) and not problem.scope.level and problem.scope.search.op.writes
    return {key: ids[0] for key, ids in given.items()} if is_hash else {}


def _offer_digest(problem: Problem, values: dict[int, Json]) -> bool:
    """What looks random may be a checksum of something that the call gave."""
    scope, probes = problem.scope, spread([at for at in values if type(values[at]) is str], 3)
    if not probes or not re.search(r"[0-9a-f]{32}|=$", values[probes[0]]):
        return False
    for term, method, spelling in product(scope.near(str), DIGESTS, ("hex", "base64")):
        if all(str(total("digest")(term.values[at], method, spelling)) in values[at] for at in probes):
            scope.learn(call("digest", term.node, lit(method), lit(spelling)), 3, limit=1)
            return True
    return False


def stamped(problem: Problem) -> Fit | None:
    """A clock that shows no seconds repeats itself, so its readings would pass for copies of earlier ones."""
    values = problem.of_kind(str)
    if not problem.scope.search.op.writes or len(values) < len(problem.live) or not read_time(min(values.values())):
        return None
    maker = _clock(problem, values)
    if maker is None or not maker[2][1].endswith("%M") or not _is_new(problem, values, 0.8):
        return None
    readings = [ABSENT if value is UNKNOWN else value for value in problem.wanted]
    return problem.fit(problem.scope.mint(maker, readings, problem.name), 5, problem.mask)


def _adopts(problem: Problem, name: str, values: dict[int, Json]) -> bool:
    """Whether these are an id that the rule already makes, and that was seldom seen elsewhere. If so, it takes them."""
    runs = problem.scope.runs
    seen = [at for at in values if not str(runs[at].names.get(name, UNSEEN)).startswith(UNSEEN)]
    is_same = 1 < len(seen) < len(values) and all(runs[at].names[name] == values[at] for at in seen)
    if not is_same or problem.scope.search.mints[name][1] != problem.scope.variable:
        return False
    for at, value in values.items():
        runs[at].names[name] = value
    problem.scope.learn(var(name), 1, name=problem.name, limit=1)
    return True


def made_up(problem: Problem) -> Iterator[Fit]:
    values = problem.of_kind(str, int, float)
    if len(values) < len(problem.live) or (len(values) > 1 and len(set(values.values())) == 1):
        return
    if problem.depth and len(values) < 4 and problem.scope.size > 12:
        return
    if _offer_digest(problem, values):
        yield from converted(problem)
        return
    for name in problem.scope.search.mints:
        if _adopts(problem, name, values):
            yield problem.fit(var(name), 2, problem.mask)
            return
        quoted = [str(problem.scope.runs[at].names.get(name)) for at in values]
        if all(5 < len(part) < len(str(value)) and part in str(value) for part, value in zip(quoted, values.values())):
            return
    maker = _clock(problem, values)
    if maker is None and sum(type(one) is str and bool(read_time(one)) for one in values.values()) < 0.6 * len(values):
        maker = _random(problem, values)
    if maker is None or not _is_new(
        problem, values, 0.6 if maker[1] == "now" and problem.scope.search.op.writes else 0.25
    ):
        return
    cost = 5.0
    listed = _listing(problem) if maker[1] == "fresh" and len(set(values.values())) < 0.8 * len(values) else None
    if listed is not None and listed[3] == 0:
        # The same input always gave the same id, as a hash does.
        maker = call("default", call("get", lit(listed[1]), listed[0]), maker)
    elif maker[1] == "fresh" and (hashes := _hashes(problem, values)):
        maker = call(
            "default", call("lookup", lit(hashes), call("json", call("sort", call("entries", ARGS), lit("key")))), maker
        )
    variable = problem.scope.mint(
        maker, [ABSENT if value is UNKNOWN else value for value in problem.wanted], problem.name
    )
    yield problem.fit(variable, cost, problem.mask)


def _listing(problem: Problem) -> tuple[Node, dict[str, Json], float, int, int] | None:
    """The term that best decides the value: its node, the values, its cost, the conflicts and the lone examples."""
    best = None
    ids = problem.ids[problem.live].tolist()
    for term in problem.scope.terms:
        if term.cost > 6 or term.is_container or not term.cost:
            continue
        groups: dict[int, Counter[int]] = defaultdict(Counter)
        for number, wanted in zip(term.ids[problem.live].tolist(), ids):
            groups[number][wanted] += 1
        conflicts = sum(group.total() - max(group.values()) for group in groups.values())
        lone = sum(group.total() == 1 for group in groups.values())
        loss = term.cost + 2 * len(groups) + 6 * (2 * conflicts + lone)
        if len(groups) > 1 and (best is None or loss < best[0]):
            best = loss, term, groups, conflicts, lone
    problem.scope.search.work += len(ids) * len(problem.scope.terms) // 4
    if best is None:
        return None
    _, term, groups, conflicts, lone = best
    usual = {number: group.most_common(1)[0][0] for number, group in groups.items()}
    listed = {
        key_text(term.values[at]): problem.wanted[at] for at in problem.live if usual[term.ids[at]] == problem.ids[at]
    }
    listed = {key: value for key, value in listed.items() if value is not ABSENT}
    return term.node, listed, term.cost + 4 + 2 * len(groups), conflicts, lone


def memorised(problem: Problem, best: Fit) -> Iterator[Fit]:
    is_refusal = problem.scope.events[problem.live[0]].outcome.refused
    found = None if problem.depth or is_refusal else _listing(problem)
    if found is None or not found[1]:
        return
    key, listed, cost, conflicts, lone = found
    if conflicts > 0.1 * len(problem.live) or lone > 0.6 * len(problem.live):
        return
    is_id = priors.is_id(problem.name) and all(type(one) is str and not one.isdecimal() for one in listed.values())
    fallback = call("fresh", lit(f"[0-9A-Z]{{{len(str(next(iter(listed.values()))))}}}")) if is_id else best.node
    if "" in listed:
        key = call("default", key, lit(""))
    node = (
        call("default", call("lookup", lit(listed), key), fallback)
        if ABSENT not in problem.wanted
        else call("get", lit(listed), key)
    )
    fit = problem.judge(node, cost)
    yield fit._replace(errors=fit.errors + 0.9 * lone)
