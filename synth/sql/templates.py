"""Finding the expression that lays an outcome out as the service does.

An example pairs a part of a recorded result with the variables that a rule has at that point. For each part, the
candidates are a field of a variable, a constant, and the part's own structure with its pieces fitted in turn; the
candidate that gives the most examples exactly wins. So a few examples on which the engine is wrong do no harm.
"""

from __future__ import annotations

import functools
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from toolfarm.common.values import ABSENT, Json, JsonObject, key_text, same
from toolfarm.environments.codecs.styles import writer
from toolfarm.environments.codecs.table_text import cell_text
from toolfarm.environments.rules.compiler import expression
from toolfarm.environments.rules.run import Run
from toolfarm.environments.rules.syntax import TRUE, Node, call, get, lit, var, walk
from toolfarm.environments.store.state import Base, State
from toolfarm.synth.sql.documents import Written, closed, is_block
from toolfarm.synth.sql.text_tables import NULLS

_SAMPLE = 24
_SEPARATORS = (", ", "\n", ",", "\n- ", "\n  - ", "\n• ", "\n* ", "\n  ")
_VARYING = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+\.\d+|\d+)")
_TELLING = (r"\d\.0\b", r"[^\x00-\x7f]|\\u[0-9a-f]{4}")
_FIRST = ("full", "explained", "message", "rows", "cells", "columns", "count", "returned", "changed", "last_id", "name")
_ITEM_NAMES = {"fields": "field", "columns": "column", "rows": "row", "cells": "row", "tables": "table"}
_NO_STATE = State(Base({}, lambda _: {}))


class Example(NamedTuple):
    value: Json
    names: JsonObject


def evaluate(node: Node, examples: Sequence[Example]) -> list[Json]:
    compiled, run, values = expression(node), Run(_NO_STATE, {}), []
    for example in examples:
        run.names = dict(example.names)
        values.append(compiled(run))
    return values


def is_made_up(node: Node) -> bool:
    return any(part[:2] == ("call", "fresh") for part in walk(node))


def masked(value: Json) -> Json:
    return _VARYING.sub("0", json.dumps(value, default=str))


def sample(items: Sequence[Example], size: int = _SAMPLE) -> list[Example]:
    """Different ones, spread over the whole, with one of each thing that serializers write differently."""
    distinct = {repr(closed(item.value)): item for item in items}
    if len(distinct) == 1:
        return list(items[:: -(-len(items) // 3)])
    telling = [next((text for text in distinct if re.search(sign, text)), None) for sign in _TELLING]
    return [distinct[text] for text in dict.fromkeys([*list(distinct)[:: -(-len(distinct) // size)], *telling]) if text]


class Fitter:
    def __init__(self, shown: dict[str, JsonObject] | None = None) -> None:
        self.shown = shown
        """If given, a part that nothing explains is kept here, by table, for the variable `table` to hold."""
        self._fitted: dict[object, tuple[Node, Sequence[Example]]] = {}

    def fit(self, examples: Sequence[Example], key: str = "", null: str | None = None) -> Node:
        """`key` is the name that the part goes by. `null` is given for the cells of a table in text."""
        wanted = [closed(example.value) for example in examples]
        # A result often says everything twice, as text and as structured content.
        same_task = (repr(wanted), key, null, *(id(example.names) for example in examples))
        if same_task not in self._fitted:
            self._fitted[same_task] = self._best(examples, wanted, key, null), examples
        return self._fitted[same_task][0]

    def _best(self, examples: Sequence[Example], wanted: list[Json], key: str, null: str | None) -> Node:
        best, most, hits = lit(wanted[0]), (-1, -1), []
        patterns = [masked(value) if type(value) in (str, float, list) else None for value in wanted]
        for node in self._candidates(examples, wanted, key, null):
            got = evaluate(node, examples)
            right = [_is_equal(ours, theirs, null) for ours, theirs in zip(got, wanted)]
            nearly = sum(type(a) is type(b) and bool(c) and masked(a) == c for a, b, c in zip(got, wanted, patterns))
            # What is made up is hardly ever exact, so it counts wherever it has the right form.
            count = nearly if nearly > 2 * most[0] and is_made_up(node) else sum(right)
            if count == len(wanted):
                return node
            # Where nothing is exact, a part's own structure is nearer than any constant.
            score = (len(wanted), 0) if node[0] == "dict" or node[:2] == ("call", "written") else (count, nearly)
            if score > most:
                best, most, hits = node, score, right
        if self.shown is None or examples[0].names.keys() != {"args", "table"}:
            return best
        initial = [is_right for one, is_right in zip(examples, hits) if one.names["table"]["name"] in self.shown]
        return best if all(initial) else self._kept(best, examples, wanted, key, self.shown)

    def _kept(
        self, guess: Node, examples: Sequence[Example], wanted: list[Json], key: str, shown: dict[str, JsonObject]
    ) -> Node:
        taken = {name for parts in shown.values() for name in parts}
        part = next(name for number in range(len(taken) + 1) if (name := f"{key}{number or ''}") not in taken)
        for example, value in zip(examples, wanted):
            if (name := example.names["table"]["name"]) in shown:
                shown[name].setdefault(part, value)
                example.names["table"]["shown"] = shown[name]
        return call("default", get(get(var("table"), "shown"), part), guess)

    def _candidates(
        self, examples: Sequence[Example], wanted: list[Json], key: str, null: str | None
    ) -> Iterator[Node]:
        commonest = Counter(map(repr, wanted)).most_common(1)[0][0]
        constant = next(value for value in wanted if repr(value) == commonest)
        slots, first = _slots(examples[0].names, key), examples[0].value
        is_constant = all(repr(value) == commonest for value in wanted)
        if is_constant and (not constant or constant is True or key == "type") and key not in ("rows", "cells"):
            yield from (slot for slot in slots if _is_named(slot, key) and key != "type")
            yield lit(constant)
        # Most slots are plainly not it, which a few examples show.
        few = list(zip(examples, wanted))[:: len(wanted) // 4 + 1]
        yield from (one for one in slots if any(_is_equal(evaluate(one, [at])[0], value, null) for at, value in few))
        kinds = Counter(_shape(example.value) for example in examples)
        alike = [example for example in examples if _shape(example.value) == kinds.most_common(1)[0][0]]
        first = alike[0].value
        if isinstance(first, Written):
            yield self._written(alike)
        elif type(first) is dict:
            fields = ((name, [Example(one.value[name], one.names) for one in alike]) for name in first)
            yield ("dict", *(part for name, own in fields for part in (lit(name), self.fit(own, name, null))))
        elif type(first) is list:
            yield from self._lists(alike, slots, key, null)
        if isinstance(first, str) or (isinstance(first, Written) and len(first.text) < 200):
            plain = [Example(value, one.names) for value, one in zip(wanted, examples) if isinstance(value, str)]
            yield from _texts(plain[:: len(plain) // 16 + 1], slots)
        yield lit(constant)
        if "field" in examples[0].names or "column" in examples[0].names:
            for slot in (slot for slot in slots if slot[-1] in (lit("kind"), lit("type"), lit("required"), lit("key"))):
                seen = {key_text(name): value for name, value in zip(evaluate(slot, examples), wanted)}
                yield call("get", lit(seen), call("text", slot) if "true" not in seen else call("json", slot))
        elif all(type(value) is float for value in wanted) or re.search(r"(?i)time|duration|elapsed|ms$", key):
            yield call("number", call("fresh", lit(_pattern(str(constant)))))

    def _lists(self, examples: list[Example], slots: list[Node], key: str, null: str | None) -> Iterator[Node]:
        lengths = [len(example.value) for example in examples]
        are_blocks = key == "content" or any(is_block(item) for item in examples[0].value)
        for slot in (slot for slot in slots if type(evaluate(slot, examples[:1])[0]) is list):
            sources = evaluate(slot, examples)
            fitting = [
                (one, items)
                for one, items in zip(examples, sources)
                if type(items) is list and len(items) == len(one.value)
            ]
            if 2 * len(fitting) <= len(examples) or (len({*lengths}) == 1 and are_blocks):
                continue
            name = _ITEM_NAMES.get(slot[-1][1] if slot[:2] == ("call", "get") else "tables", "item")
            items = [
                Example(value, one.names | {name: item}) for one, own in fitting for value, item in zip(one.value, own)
            ]
            if items and name not in examples[0].names:
                yield ("each", name, slot, TRUE, self.fit(items[:: len(items) // 60 + 1], key, null))
        usual = [example for example in examples if len(example.value) == max(lengths, key=lengths.count)]
        if len(usual[0].value) <= 12 and (2 * len(usual) > len(examples) or are_blocks):
            columns = ([Example(one.value[at], one.names) for one in usual] for at in range(len(usual[0].value)))
            inner = Fitter() if len({*lengths}) > 1 or not are_blocks else self
            yield ("list", *(inner.fit(column, f"{key}_item", null) for column in columns))

    def _written(self, examples: list[Example]) -> Node:
        style = _style([example.value for example in examples])
        null = style.get("null", "") if examples[0].value.is_table else None
        before, value, after = (
            self.fit([Example(getattr(one.value, part), one.names) for one in examples], name, given)
            for part, name, given in (("before", "heading", None), ("value", "data", null), ("after", "footer", None))
        )
        return joined([before, call("written", value, lit(style)), after])


def joined(pieces: Sequence[Node]) -> Node:
    flat: list[Node] = []
    for piece in (part for one in pieces for part in (one[2:] if one[:2] == ("call", "text") else [one])):
        if piece[0] == "lit" and flat and flat[-1][0] == "lit":
            flat[-1] = lit(flat[-1][1] + piece[1])
        elif piece != lit(""):
            flat.append(piece)
    is_text = len(flat) == 1 and (flat[0][0] == "lit" or flat[0][:2] == ("call", "written"))
    return flat[0] if is_text else call("text", *flat) if flat else lit("")


def _shape(value: Json) -> object:
    return (
        type(value),
        value.is_table if isinstance(value, Written) else tuple(value) if type(value) is dict else None,
    )


def _is_equal(ours: Json, theirs: Json, null: str | None) -> bool:
    if null is None or ours is ABSENT:
        return same(ours, theirs)
    if type(theirs) is list:
        return (
            type(ours) is list and len(ours) == len(theirs) and all(_is_equal(*two, null) for two in zip(ours, theirs))
        )
    if type(theirs) is dict:
        return type(ours) is dict and all(
            _is_equal(ours.get(name, ABSENT), item, null) for name, item in theirs.items()
        )
    return theirs in (cell_text(ours, null), f"{ours:g}" if type(ours) is float else None)


def _slots(names: JsonObject, key: str) -> list[Node]:
    """The innermost variable's fields come first, and among those the ones whose name is like the key."""
    slots: list[Node] = []
    for name, value in reversed(names.items()):
        holder, fields = (
            (get(var(name), "error"), value["error"])
            if name != "row" and type(value) is dict and "error" in value
            else (None, {})
        )
        own = [get(holder, field) for field in fields if holder]
        own += (
            [get(var(name), field) for field in value if field not in ("shown", "error")]
            if type(value) is dict and name != "row"
            else []
        )
        own.sort(
            key=lambda slot: (
                not _is_named(slot, key),
                _FIRST.index(slot[3][1]) if slot[3][1] in _FIRST else len(_FIRST),
            )
        )
        slots += own or [var(name)]
        slots += [call("upper", var(name))] if name == "verb" else []
        slots += (
            [call("upper", get(var(name), "type")), call("lower", get(var(name), "type"))]
            if name in ("field", "column") and type(value) is dict
            else []
        )
        if name == "tables":
            slots.insert(-1, call("sort", var(name), lit("name")))
            slots.append(call("len", var(name)))
    return slots


def _is_named(slot: Node, key: str) -> bool:
    field = slot[3][1] if slot[:2] == ("call", "get") else ""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+", key)]
    return bool(field) and field.rpartition("_")[2] in words


def _texts(examples: list[Example], slots: list[Node]) -> Iterator[Node]:
    """Templates in which each stretch that a slot holds, longest first, is that slot wherever that does no harm."""
    slots = slots + [
        call("join", ("each", "one", slot, TRUE, get(var("one"), "name")), lit(separator))
        for slot, value in zip(slots, (evaluate(slot, examples[:1])[0] for slot in slots))
        if type(value) is list and value and type(value[0]) is dict and "name" in value[0] and slot[-1] != lit("rows")
        for separator in _SEPARATORS
    ]
    held = {at: evaluate(slot, examples) for at, slot in enumerate(slots)}

    def render(pieces: list[str | int], number: int) -> str:
        return "".join(piece if isinstance(piece, str) else str(held[piece][number]) for piece in pieces)

    def score(pieces: list[str | int]) -> tuple[int, int]:
        got = [(render(pieces, number), one.value) for number, one in enumerate(examples)]
        return sum(ours == theirs for ours, theirs in got), sum(masked(ours) == masked(theirs) for ours, theirs in got)

    for number in sorted({0, len(examples) // 2, len(examples) - 1}):
        texts = {
            at: str(values[number])
            for at, values in held.items()
            if type(values[number]) in (str, int) and values[number] != ""
        }
        pieces: list[str | int] = [examples[number].value]
        for at in sorted(texts, key=lambda at: -len(texts[at])):
            pattern = re.compile(
                rf"(?<![^\W_])({re.escape(texts[at])})(?![^\W_])"
                if texts[at][-1].isalnum()
                else f"({re.escape(texts[at])})"
            )
            pieces = [
                at if odd % 2 else part
                for piece in pieces
                for odd, part in enumerate(pattern.split(piece) if isinstance(piece, str) else [piece])
            ]
        for place, piece in [*enumerate(pieces)] * 2:
            if isinstance(piece, int):
                options: list[str | int] = [at for at in texts if texts[at] == texts[piece]]
                options.sort(key=lambda at: not _is_named(slots[int(at)], str(pieces[place - 1])))
                is_word = (
                    slots[piece][-1] in (lit("verb"), lit("kind"), lit("key_kind"), lit("family"))
                    or texts[piece] == "0"
                )
                options.insert(0 if is_word else len(options), texts[piece])
                pieces[place] = max(options, key=lambda option: score([*pieces[:place], option, *pieces[place + 1 :]]))
        yield joined([lit(piece) if isinstance(piece, str) else slots[piece] for piece in pieces])
        yield from _with_made_up(
            pieces, slots, [(functools.partial(render, number=n), one.value) for n, one in enumerate(examples)]
        )


def _with_made_up(pieces: list[str | int], slots: list[Node], examples: list[tuple[Json, str]]) -> Iterator[Node]:
    """The template with `fresh` for each timing or id that differs from call to call."""
    split: list[str | int] = []
    for kind, run in groupby(pieces, type):  # The 0 of 0.25 may have been tried as a slot, and so stand apart.
        own = list(run)
        split += _VARYING.split("".join(map(str, own))) if kind is str else own
    loose = [at for at, part in enumerate(split) if isinstance(part, str) and _VARYING.fullmatch(part)]
    seen: dict[int, set[str]] = {at: set() for at in loose}
    for render, text in examples if loose else ():
        pattern = "".join(
            _VARYING.pattern if at in loose else re.escape(render([part])) for at, part in enumerate(split)
        )
        found = re.fullmatch(pattern, text)
        for at, value in zip(loose, found.groups() if found else ()):
            seen[at].add(value)
    is_timed = {
        at for at in loose if not str(split[at]).isdigit() or re.match(r" ?(ms|s|sec\w*)\b", str(split[at + 1]))
    }
    if made_up := {at for at in is_timed if len(seen[at]) > 1}:
        nodes = (lit(part) if isinstance(part, str) else slots[part] for part in split)
        usual = {at: Counter(map(_pattern, sorted(seen[at]))).most_common(1)[0][0] for at in made_up}
        yield joined([call("fresh", lit(usual[at])) if at in made_up else node for at, node in enumerate(nodes)])


def _pattern(example: str) -> str:
    alphabet = "[0-9a-f]" if "-" in example else "[0-9]"
    return re.sub(r"[0-9a-f]+", lambda run: alphabet + f"{{{len(run[0])}}}" * (len(run[0]) > 1), example)


def _style(written: list[Written]) -> JsonObject:
    """The style that writes the most of these back exactly."""
    spelled = Counter(cell for one in written if one.is_table for row in one.value["cells"] for cell in row)
    null = next((word for word in NULLS if spelled[word]), None)

    def value_of(one: Written) -> Json:
        if not one.is_table:
            return closed(one.value)
        return one.value | {"cells": [[None if cell == null else cell for cell in row] for row in one.value["cells"]]}

    values = [(value_of(one), one.text) for one in sorted(written, key=lambda one: -len(one.text))]
    best, most = {"format": "json"}, 0
    for example in islice(sorted(written, key=lambda one: -len(one.text)), 3):
        own = value_of(example)
        for style in example.styles():
            style |= {"null": "NULL" if null is None else null} if example.is_table else {}
            write = writer(style)
            right = sum(write(value) == text for value, text in values) if write(own) == example.text else 0
            if right > most:
                best, most = style, right
            if most == len(values):
                return best
    return best
