"""Reads that answer with an object keyed by dates or numbers, cut to the range that the caller asks for."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import combinations

from toolfarm.common.times import read_time
from toolfarm.common.values import ABSENT, Json, Path, key_text
from toolfarm.common.words import free_name
from toolfarm.environments.rules.functions import total
from toolfarm.environments.rules.syntax import Node, call, get, join, lit, var
from toolfarm.environments.store.state import TableSpec
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.resources.schema import Service, Tool, argument, value_at
from toolfarm.synth.learn.resources.values.questions import Example

_POINT = var("point")


def fit_series(service: Service, tool: Tool, examples: list[Example]) -> Node | None:
    """Store every point that any call shows, and select those within the bounds."""
    shown = [one for one in examples if type(one.wanted) is dict]
    keys = {key for one in shown for key in one.wanted}
    if tool.op.writes or len(keys) < 3 or not all(read_time(key) or key.isdecimal() for key in keys):
        return None
    bounds = {path: sign for path in tool.arguments if (sign := _bound(shown, path))}
    rest = [path for path in tool.arguments if path not in bounds][:6]
    scopes = [scope for size in range(len(rest) + 1) for scope in combinations(rest, size)]
    scope = min(scopes, key=lambda one: sum(len(values) - 1 for values in _points(shown, one).values()))
    name = free_name(priors.identifier(tool.op.name) + "_points", {*service.series, *service.rows})
    columns = ["_".join(path) for path in scope]
    spec = TableSpec(name, (*columns, "key"), complete=False)
    originals = {key_text(value): value for one in shown for value in one.wanted.values()}
    rows = [
        dict(zip(spec.key, key)) | {"value": originals[values.most_common(1)[0][0]]}
        for key, values in sorted(_points(shown, scope).items())
    ]
    service.series[name] = spec, {spec.key_of(row): row for row in rows}
    tests = [
        call("==", get(_POINT, column), call("default", call("text", argument(path)), lit("")))
        for column, path in zip(columns, scope)
    ]
    tests += [
        ("or", call("not", argument(path)), call(sign, get(_POINT, "key"), argument(path)))
        for path, sign in bounds.items()
    ]
    return call("object", ("each", "point", ("rows", "db", name), join("and", tests), _POINT))


def _bound(examples: list[Example], path: Path) -> str:
    """How nearly all keys compare with an argument. A bound that no key reaches may be exclusive."""
    own = [(key, limit) for one in examples if (limit := value_at(one.event.args, path)) for key in one.wanted][:3000]
    fitting = [
        sign for sign in (">=", "<=") if own and sum(total(sign)(*pair) is True for pair in own) > 0.98 * len(own)
    ]
    is_like = any(
        bool(read_time(key)) == bool(read_time(limit)) and key_text(limit)[:1].isdigit() for key, limit in own
    )
    if not fitting or not is_like:
        return ""
    return fitting[0] if any(key == key_text(limit) for key, limit in own) else fitting[0][0]


def _points(examples: list[Example], scope: tuple[Path, ...]) -> dict[tuple[str, ...], Counter[str]]:
    points: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for one in examples:
        own: list[Json] = [value_at(one.event.args, path) for path in scope]
        for key, value in one.wanted.items():
            points[*("" if part is ABSENT else str(part) for part in own), key][key_text(value)] += 1
    return points
