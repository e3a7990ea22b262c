"""Find the columns that are worked out from others: links made of ids, copies, counts, sums and lists of children."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from toolfarm.common.values import ABSENT, Json, is_number, key_text, same
from toolfarm.common.words import words
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.functions import FUNCTIONS
from toolfarm.environments.rules.run import UNSURE
from toolfarm.environments.rules.syntax import TRUE, Node, call, get, lit, var, variables, walk
from toolfarm.environments.store.state import Row, State
from toolfarm.synth.learn.resources.lookups import ROW, Link, children, follow, members
from toolfarm.synth.learn.resources.schema import Column, Observation, Resource, Service, distinct_values, sample_of
from toolfarm.synth.learn.resources.values.questions import information, is_clock, name_likeness
from toolfarm.synth.learn.resources.values.templates import find_template
from toolfarm.synth.learn.resources.world import base_of, evaluate, usual_values

_CASES = 240
_CHILD = var("child")


class _Case(NamedTuple):
    observation: Observation
    state: State
    row: Row
    value: Json


def derive_columns(service: Service, below: dict[Resource, list[Link]]) -> None:
    """A derived column's observations are rewritten to what is left to store: an exception, an offset, or nothing."""
    written = {
        (effect.resource, name)
        for _, effect in service.effects()
        for name, node in effect.fields.items()
        if _is_copied(node)
    }
    columns = [(resource, column) for resource in service.resources for column in resource.columns.values()]
    for resource, column in columns:
        column.order = _order(service, resource, column) if column.many and column.target else None
    # Lists before what counts them, and short texts before the long ones that may contain them.
    columns.sort(key=lambda one: (not one[1].many, len(key_text(sample_of(one[0], one[1].name)))))
    used = {one.column for tool in service.tools.values() for one in tool.referents}
    for resource, column in columns:
        if service.choices.is_reversed(decision := f"{resource.name}.{column.name} is derived"):
            continue
        if column.name in resource.key or (column.name not in used and _derive_copy(resource, column)):
            used |= {column.derived[3][1]} if column.derived else set()
            continue
        if not column.target and (resource, column.name) in written:
            continue
        cases, own = _cases(service, resource, column), below.get(resource, [])
        values = [one.value for one in cases if one.value]
        if column.many:
            _derive_children(service, resource, column, cases, own)
        elif column.name in used or column.name in resource.scope or any(map(is_clock, values)):
            continue
        elif column.target is not None:
            _derive_first(resource, column, cases)
        elif cases and all(is_number(one.value) for one in cases) and column.role is None:
            _derive_total(service, resource, column, cases, own)
        elif values and all(type(value) is str for value in values):
            _derive_text(service, resource, column, cases)
        if column.derived is not None:
            service.choices.close[decision] = column.name
        fields = walk(column.derived) if column.derived else ()
        used |= {node[3][1] for node in fields if node[:2] == ("call", "get") and node != get(ROW, column.name)}


def _derive_copy(resource: Resource, column: Column) -> bool:
    """A column that always equals an earlier one of a like name, where both are shown, is that one."""
    if column.target or column.name in resource.scope or information(distinct_values(resource, column.name)) < 12:
        return False
    for name, other in takewhile(lambda one: one[1] is not column, resource.columns.items()):
        is_part = {*words(name)} < {*words(column.name)} and other.derived is None
        pairs = (
            (one.row[name], one.row[column.name])
            for one in resource.observations
            if one.row.keys() >= {name, column.name}
        )
        if is_part and (found := list(pairs)) and all(first == second for first, second in found):
            column.derived = get(ROW, name)
            for one in resource.observations:
                one.row |= {column.name: ABSENT} if column.name in one.row else {}
            return True
    return False


def _is_copied(node: Node) -> bool:
    """Whether an argument gives the whole value."""
    while node[0] == "if" or node[:2] == ("call", "default"):
        node = node[2]
    return node[:2] == ("call", "get") and variables(node) == {"args"}


def _cases(service: Service, resource: Resource, column: Column) -> list[_Case]:
    found: dict[tuple[int, int], _Case] = {}
    for one in resource.observations:
        state = service.after[one.event]
        if column.name in one.row and (row := state.get(resource.name, one.key)) is not None:
            found.setdefault((id(state.layers), id(row)), _Case(one, state, row, one.row[column.name]))
    # Every value of every record first, and then the same values in other states.
    firsts = {(one.observation.key, repr(one.value)): one for one in found.values()}
    cases = list(firsts.values())[:: 1 + len(firsts) // _CASES]
    return cases + list(found.values())[:: 1 + len(found) // _CASES]


def _values(node: Node, cases: list[_Case]) -> Iterator[Json]:
    compiled = expression(node)
    return (evaluate(compiled, one.state, {"row": one.row}) for one in cases)


def _wrong(node: Node, cases: list[_Case], limit: float) -> int:
    wrong = 0
    for one, value in zip(cases, _values(node, cases)):
        wrong += not same(value, one.value) and not (value is ABSENT and not one.value)
        if wrong > limit:
            break
    return wrong


def _forget(resource: Resource, column: Column) -> None:
    for one in resource.observations:
        one.row.pop(column.name, None)


def _order(service: Service, resource: Resource, column: Column) -> tuple[str, str] | None:
    target = column.target
    assert target is not None
    shown = {
        repr(one.row[column.name]): one for one in resource.observations if len(one.row.get(column.name) or ()) > 1
    }
    lists = [
        [row for key in one.row[column.name] if (row := service.after[one.event].get(target.name, key_text(key)))]
        for one in list(shown.values())[:_CASES]
    ]
    names = [*target.naming, *(name for name, one in target.columns.items() if not one.many)]
    for name, how in ((name, how) for name in dict.fromkeys(names) for how in ("", "fold", "desc")):
        is_telling = any(len({key_text(row.get(name)) for row in rows}) > 1 for rows in lists)
        if is_telling and all(FUNCTIONS["sort"](rows[::-1], name, how) == rows for rows in lists):
            return name, how
    return None


def _derive_children(service: Service, owner: Resource, column: Column, cases: list[_Case], links: list[Link]) -> None:
    for link in links:
        if link.child is column.target and link.column is not column and link.column.derived is None:
            node = call("pluck", children(link), lit(link.child.id))
            found = zip(cases, _values(node, cases))
            wrong = sum({*map(key_text, keys or ())} != {*map(key_text, one.value or ())} for one, keys in found)
            if wrong <= len(cases) / 10 and any(one.value for one in cases) and not link.column.many:
                column.derived = children(link)
                _forget(owner, column)
                return


def _derive_first(resource: Resource, column: Column, cases: list[_Case]) -> None:
    for other in resource.columns.values():
        if other.many and other.target is column.target and column.target and any(one.value for one in cases):
            node = call("default", get(get(members(resource, other), 0), column.target.id), lit(None))
            if name_likeness(other.name, column.name) and _wrong(node, cases, 0) == 0:
                column.derived = node
                _forget(resource, column)
                return


def _related(resource: Resource, skipped: Column) -> dict[str, Node]:
    """The stored columns of a record and of those that it refers to."""
    found = {name: get(ROW, name) for name, one in resource.columns.items() if _is_plain(one) and one is not skipped}
    for column in resource.columns.values():
        parent = column.role.resource if column.role and _is_plain(column) and column is not skipped else None
        for name, one in parent.columns.items() if parent else ():
            if _is_plain(one) and one is not skipped:
                found[f"{column.name} {name}"] = get(follow(resource, column), name)
    return dict(
        sorted(found.items(), key=lambda one: (" " in one[0], one[0] not in (*resource.naming, *resource.scope)))
    )


def _is_plain(column: Column) -> bool:
    return column.derived is None and not column.many


def _text_rules(resource: Resource, column: Column, cases: list[_Case]) -> Iterator[Node]:
    """Copies of another column, and then a template."""
    sources = _related(resource, column)
    for name, node in sources.items():
        if name_likeness(name, column.name) or information(one.value for one in cases) > 12:
            yield node
    for name in [name for name in sources if name in resource.columns and " " in str(sample_of(resource, name))][:3]:
        sources |= {f"{name} {sign}": call("slug", sources[name], lit(sign)) for sign in "-_"}
        sources[f"{name} joined"] = call("replace", sources[name], lit(" "), lit("_"))
        yield from (sources[f"{name} {way}"] for way in ("-", "_", "joined"))
    texts = [one for one in cases if type(one.value) is str and one.value][:40]
    for name in [name for name in sources if name in resource.columns and type(sample_of(resource, name)) is float]:
        sources[f"{name} whole"] = call("int", sources[name])
    if texts and (_is_caption(column) or not any(" " in one.value for one in texts)):
        values = [list(_values(node, texts)) for node in sources.values()]
        # A source that is itself a link or a constant would only hide the pieces.
        usable = [at for at, own in enumerate(values) if not any(type(v) is str and "://" in v for v in own)]
        nodes, rows = list(sources.values()), list(zip(*(values[at] for at in usable)))
        if template := find_template([one.value for one in texts], [nodes[at] for at in usable], rows):
            yield template


def _is_caption(column: Column) -> bool:
    """Whether it may be what a service makes of other fields to show a record by, such as its full name."""
    return words(column.name)[-1:] in (("display",), ("label",)) or words(column.name)[1:][-1:] == ("name",)


def _derive_text(service: Service, resource: Resource, column: Column, cases: list[_Case]) -> None:
    is_link = all("/" in one.value for one in cases if one.value)
    for node in _text_rules(resource, column, cases):
        is_template = node[1] == "text"
        is_joined = not is_template and node[2] != ROW and len({one.value for one in cases}) > 1
        is_free = column.role is None and (column.name not in resource.naming or node[1] != "get")
        is_caption = _is_caption(column) and sum(part[0] != "lit" for part in node[2:]) > 1
        if (is_template and (is_link or is_caption)) or (is_joined and is_free):
            limit = len(cases) * (0.4 if is_template else 0.02)
            if _wrong(node, cases, limit) <= limit:
                _store_exceptions(service, resource, column, node)
                return


def _store_exceptions(service: Service, resource: Resource, column: Column, node: Node) -> None:
    compiled, values, has_any = expression(node), dict[int, Json](), False
    for one in [one for one in resource.observations if column.name in one.row]:
        state = service.after[one.event]
        row = state.get(resource.name, one.key) or one.row
        if id(row) not in values or values[id(row)] != one.row[column.name]:
            values[id(row)] = evaluate(compiled, state, {"row": row})
        if values[id(row)] == one.row[column.name]:
            one.row[column.name] = ABSENT
        has_any |= one.row[column.name] is not ABSENT
    column.derived = ("if", call("in", lit(column.name), ROW), get(ROW, column.name), node) if has_any else node


def _totals(service: Service, resource: Resource, column: Column, links: list[Link]) -> Iterator[tuple[Node, float]]:
    """Counts and sums over other records, each with how much its names suggest it."""
    said = set(words(column.name))
    for other in resource.columns.values():
        if other.many and other.target and other.derived is None:
            yield call("len", members(resource, other)), 1 if said & {*words(other.name)} else 0
    everything = [] if resource.id else [one for one in service.resources if one.id][:30]
    for child, link in [*((link.child, link) for link in links), *((one, None) for one in everything)]:
        named = 1.0 if said & child.nouns or (link and link.column.many and not link.column.target) else 0.0
        tests: list[tuple[Node | None, float]] = [(None, named)]
        for name, one in child.columns.items():
            values = list(usual_values(service, child, name)) if not one.many else []
            for value in values if 1 < len(values) <= 5 and not one.target else ():
                if type(value) in (str, bool) and not is_clock(value):
                    is_said = key_text(value).lower() in said or (value is True and bool(said & {*words(name)}))
                    tests.append((call("==", get(_CHILD, name), lit(value)), named + is_said - 0.3))
        for test, hint in tests:
            rows = (
                children(link, ROW, test)
                if link
                else ("each", "child", ("rows", "db", child.name), test or TRUE, _CHILD)
            )
            yield call("len", rows), hint
        for name, one in child.columns.items():
            if (
                link
                and one.role is None
                and name not in child.naming
                and is_number(next(usual_values(service, child, name), None))
            ):
                is_said = bool(said & {*words(name)})
                for test, _ in tests if is_said else tests[:1]:
                    amounts = call("pluck", children(link, ROW, test), lit(name))
                    total = call("round", call("sum", amounts), lit(8))
                    # Outside JSON, the 0.0 of an empty sum is not written as 0 is.
                    is_float = type(next(usual_values(service, child, name))) is float
                    yield call("float", total) if is_float else total, is_said - 0.3 - 0.1 * bool(test)


def _derive_total(service: Service, resource: Resource, column: Column, cases: list[_Case], links: list[Link]) -> None:
    """The part that the known records leave unexplained must be constant for each record."""
    initial = service.rows[resource.name]
    groups = [(one.observation.key, one.observation.key in initial or one.observation.event.trace) for one in cases]

    def misfit(counts: list[Json]) -> tuple[int, float]:
        offsets: dict[object, Counter[float]] = defaultdict(Counter)
        for group, one, count in zip(groups, cases, counts):
            offsets[group][round(one.value - count, 6) if is_number(count) else 0.5] += 1
        usual = [found.most_common(1)[0] for found in offsets.values()]
        is_negative = any(offset < 0 for offset, _ in usual) and all(type(count) is int for count in counts)
        wrong = len(cases) - sum(times for _, times in usual) + is_negative
        return wrong, sum(offset == 0 for offset, _ in usual) / len(usual)

    stored, zero = misfit([0] * len(cases))
    is_count = any(word in ("count", "counter", "total", "num", "number") for word in words(column.name))
    best: tuple[float, Node | None] = (stored - zero, None)
    for node, hint in _totals(service, resource, column, links):
        if not stored and hint <= 0 and (zero == 1 or len({one.value for one in cases}) < 3):
            continue
        wrong, exact = misfit(list(_values(node, cases)))
        is_supported = wrong < stored or exact > max(zero, 0.7) or (hint >= 1 and (is_count or exact >= zero))
        # The state is only an estimate, so it is enough to account for most of the changes.
        allowed = max(len(cases) / (20 if hint > 0 else 100), stored * (1 if hint > 1 else 0.5 if hint > 0 else 0.2))
        if is_supported and wrong <= allowed:
            best = min(best, (wrong - exact - 0.2 * hint, node), key=lambda one: one[0])
    if best[1] is not None:
        _store_offsets(service, resource, column, best[1])


def _store_offsets(service: Service, resource: Resource, column: Column, node: Node) -> None:
    compiled, counts, has_any = expression(node), dict[tuple[int, int], Json](), False
    for one in [one for one in resource.observations if column.name in one.row]:
        state = service.after[one.event]
        row = state.get(resource.name, one.key) or one.row
        if (id(state.layers), id(row)) not in counts:
            counts[id(state.layers), id(row)] = evaluate(compiled, state, {"row": row}) or 0
        offset = one.row[column.name] - counts[id(state.layers), id(row)] if is_number(one.row[column.name]) else 0
        one.row[column.name] = round(offset, 8) or ABSENT
        has_any |= bool(offset)
    total = call("+", call("default", get(ROW, column.name), lit(0)), node)
    column.derived = (call("round", total, lit(8)) if node[1] == "round" else total) if has_any else node
    column.is_total = True


def fill_unseen_columns(service: Service) -> None:
    """Complete the initial records that only narrow views showed, from what holds for the others."""
    state = State(base_of(service))
    for resource in service.resources:
        rows = service.rows[resource.name]
        for name, column in resource.columns.items():
            lacking = [row for row in rows.values() if name not in row]
            if column.derived is not None or not lacking:
                continue
            stub = resource.observations[0]
            cases = [_Case(stub, state, row, row[name]) for row in rows.values() if name in row][:_CASES]
            usual = list(usual_values(service, resource, name))
            rules = _text_rules(resource, column, cases) if any(one.value for one in cases) and not column.many else ()
            rule = next((node for node in rules if _wrong(node, cases, len(cases) / 3) <= len(cases) / 3), None)
            is_constant = len(usual) == 1 and (len(cases) > 1 or not usual[0]) and not column.hidden
            for row in lacking:
                value = evaluate(expression(rule), state, {"row": row}) if rule else ABSENT
                if value is ABSENT and name not in resource.scope and (usual or column.many):
                    value = [] if column.many or (type(usual[0]) is list and not is_constant) else usual[0]
                    # Where each record has a value of its own, another's would be a falsehood and not a guess.
                    if type(value) is str and len(usual) > max(2, 0.8 * len(cases)) and not is_clock(value):
                        value = None if column.role else ""
                    if not is_constant:
                        row[UNSURE] = [*row.get(UNSURE, ()), name]
                if value is not ABSENT:
                    row[name] = value
        resource.unplaced = {name for name in resource.unplaced if any(name not in row for row in rows.values())}
