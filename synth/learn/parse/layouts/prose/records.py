"""Turn an outline into a template, and the lines that it aligned into records."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from toolfarm.common.values import Json, JsonObject
from toolfarm.common.words import singular
from toolfarm.environments.codecs.prose import TESTS
from toolfarm.synth.learn.parse.layouts.names import Field
from toolfarm.synth.learn.parse.layouts.prose.columns import Column, field_name, in_capitals, known_name, read_column
from toolfarm.synth.learn.parse.layouts.prose.kinds import masked
from toolfarm.synth.learn.parse.layouts.prose.lines import Line
from toolfarm.synth.learn.parse.layouts.prose.outline import Node, Repeat, Single, Unordered
from toolfarm.synth.learn.parse.layouts.prose.phrases import CONNECTIVES, Maybe, Part, Phraser, Slot, is_wording
from toolfarm.synth.learn.parse.layouts.prose.tokens import spelled, tokenize
from toolfarm.synth.learn.parse.layouts.vocabulary import Vocabulary, leaves

_COUNTS = re.compile(r"total|count|found|number|results|matches|showing")
_FILLER = re.compile(
    r"\b(?:found|showing|your|the|all|here|are|is|list|of|total|retrieved|s)\b|\d|\b(?:for|in|with|matching)\b.*"
)


@dataclass(slots=True)
class Context:
    """What the scopes of one template share."""

    known: Vocabulary
    phraser: Phraser
    lines: dict[str, JsonObject] = field(default_factory=dict)
    """The template's lines by id."""


class Scope:
    """The records of one level: whole results, or the items of one list."""

    def __init__(self, context: Context, arguments: dict[int, JsonObject], positions: dict[int, int] | None) -> None:
        self._context, self._arguments, self._positions = context, arguments, positions
        self._columns: dict[str, dict[int, Json]] = {}
        self._order: list[str] = []
        self._lists: list[str] = []
        self._whole: set[str] = set()
        """Keys that can stand for the whole record when they are alone in it."""
        self._echoes: dict[str, str] = {}
        self._conditions: list[tuple[JsonObject, set[int], set[int], list[str], str]] = []
        self._unordered: list[tuple[Unordered, dict[str, Single]]] = []
        self._last_number = ""
        self._slots: list[JsonObject] = []
        self._plurals: list[JsonObject] = []
        self._unlabelled: set[str] = set()
        self._texts: dict[str, frozenset[str]] = {}
        self._heading: Line | None = None
        """The line above a list, which names a table's columns."""

    def build(self, nodes: Sequence[Node]) -> tuple[JsonObject, dict[int, Json]]:
        """The template's `lines` and `only`, and each record's value."""
        # Lists come first, because the lines above them count their items.
        lists = {id(n): self._list(n, nodes[:index]) for index, n in enumerate(nodes) if isinstance(n, Repeat)}
        template: list[JsonObject] = []
        for index, node in enumerate(nodes):
            if isinstance(node, Repeat):
                template.append(lists[id(node)])
                self._order.append(lists[id(node)]["each"])
                self._lists.append(self._lists.pop(0))
            elif isinstance(node, Single):
                template.append(self._line(node, nodes[index - 1] if index else None))
            else:
                template += self._fields(node)
        self._count_late_lists()
        self._decide_conditions()
        self._context.known.fields += self._varying_fields()
        records = {number: self._record(number) for number in self._arguments}
        if len(self._columns) == 1 and self._columns.keys() <= self._whole:
            [only] = self._columns
            return {"lines": template, "only": only}, {number: record.get(only) for number, record in records.items()}
        return {"lines": template}, dict(records)

    def _varying_fields(self) -> Iterator[Field]:
        labels = frozenset(self._texts.keys() - self._unlabelled)
        varying = [key for key, texts in self._texts.items() if len(texts) > 1 and key in self._columns]
        bare = [key for key in varying if key not in labels]
        return (Field(key, self._texts[key], labels, bare.index(key) if key in bare else None) for key in varying)

    def _record(self, number: int) -> JsonObject:
        keys = list(dict.fromkeys([*self._order, *self._columns]))
        keys = [key for key in keys if number in self._columns.get(key, ())]
        for node, singles in self._unordered:
            own = [key for key in keys if key in singles and number in singles[key].lines]
            ranked = iter(sorted(own, key=lambda key: node.samples[number].index(singles[key].lines[number])))
            keys = [next(ranked) if key in own else key for key in keys]
        return {key: self._columns[key][number] for key in keys}

    def _add(self, name: str, values: dict[int, Json]) -> str:
        key = next(key for n in count(1) if (key := name if n == 1 else f"{name}_{n}") not in self._columns)
        self._columns[key] = values
        return key

    def _list(self, node: Repeat, above: Sequence[Node]) -> JsonObject:
        positions = {item: index for items in node.items.values() for index, item in enumerate(items)}
        arguments = {item: self._arguments[number] for number, items in node.items.items() for item in items}
        above = [n for n in above if not (isinstance(n, Single) and all(line.is_aside for line in n.lines.values()))]
        fixed = [n for n in above[-2:] if isinstance(n, Single) and len(set(map(masked, n.lines.values()))) == 1]
        headings = [next(iter(n.lines.values())) for n in fixed]
        inner = Scope(self._context, arguments, positions)
        inner._heading = headings[-1] if headings else None
        template, values = inner.build(node.body)
        titles = [line for line in reversed(headings) if not line.label and line.marker != "|"]
        titles.sort(key=lambda line: not line.is_header or any(map(str.isdigit, line.body)))
        names = map(_list_name, titles)
        lists = {number: [values[item] for item in node.items.get(number, ())] for number in self._arguments}
        key = self._add(next(filter(None, names), "items"), lists)
        self._lists.append(key)
        self._whole.add(key)
        return {"each": key, **template}

    def _fields(self, node: Unordered) -> list[JsonObject]:
        fields, singles = {}, {}
        for single in node.fields:
            start = len(self._order)
            line = self._line(single, None, unordered=True)
            keys = self._order[start:]
            fields[keys[0] if keys else ""] = line
            singles.update(dict.fromkeys(keys[:1], single))
        self._unordered.append((node, singles))
        return [{"fields": fields}]

    def _line(self, node: Single, above: Node | None, *, unordered: bool = False) -> JsonObject:
        context, first = self._context, next(iter(node.lines.values()))
        line: JsonObject = {"id": str(len(context.lines) + 1)}
        context.lines[line["id"]] = line
        for instance in node.lines.values():
            instance.node = line["id"]
        start = len(self._order)
        heading = next(iter(above.lines.values())) if isinstance(above, Single) else None
        name = field_name(heading.label or heading.body) if heading and heading.body.rstrip().endswith(":") else ""
        parts = self._phrase(node)
        line["parts"] = self._parts(parts, node, set(node.lines), name if name.count("_") < 2 else "", unordered)
        if len(node.lines) < len(self._arguments):
            keys = self._order[start:]
            flag = field_name(first.label or " ".join(first.body.split()[:4]))
            self._conditions.append(
                (line, set(node.lines), set(self._arguments), keys, flag if not first.label else f":{flag}")
            )
        return line

    def _phrase(self, node: Single) -> list[Part]:
        phraser, lines = self._context.phraser, list(node.lines.values())
        known = self._context.known
        if self._positions is None:
            rows = {
                number: tokenize(line, known, line.arguments, free=node.free) for number, line in node.lines.items()
            }
        else:
            by_text = {line.text: line for line in lines}
            tokens = {text: tokenize(line, known, {}, free=node.free) for text, line in by_text.items()}
            rows = {number: tokens[line.text] for number, line in node.lines.items()}
        texts = {line.text for line in lines}
        if margin := next((line.indent for line in lines if line.pointed), 0):
            marks = Slot({number: row[margin - 2 : margin - 1] for number, row in rows.items()}, "current")
            rest = phraser.line({number: row[margin:] for number, row in rows.items()}, "item", "")
            return [" " * (margin - 2), marks, " ", *rest]
        if self._positions is None:
            wording = is_wording(rows) or len(texts) == 1
        else:
            fixed = len(texts) == 1 and len(node.lines) < len(self._arguments)
            wording = fixed or (lines[0].is_header and not lines[0].marker and len(set(map(masked, lines))) == 1)
        if not wording and all(line.is_sentence and not line.marker for line in lines) and not is_wording(rows):
            indent = min(len(line.text) - len(line.text.lstrip(" ")) for line in lines)
            return [" " * indent, Slot({number: row[indent:] for number, row in rows.items()})]
        return phraser.line(rows, "wording" if wording else "item", self._heading.text if self._heading else "")

    def _parts(self, parts: list[Part], node: Single, rows: set[int], name: str, unordered: bool) -> list[Json]:
        written: list[Json] = []
        for index, part in enumerate(parts):
            before = written[-1] if written and isinstance(written[-1], str) else ""
            if isinstance(part, Slot):
                after = "".join(p if isinstance(p, str) else "\0" for p in parts[index + 1 :]).partition("\0")[0]
                piece = self._derived(part, before, after, unordered) or self._slot(part, node, before, after, name)
            elif isinstance(part, Maybe):
                start = len(self._order)
                piece = {"parts": self._parts(part.parts, node, part.present, "", unordered)}
                flag = field_name("".join(p for p in part.parts if isinstance(p, str)))
                self._conditions.append((piece, part.present, rows, self._order[start:], f":{flag}"))
            else:
                piece = part
            if before and isinstance(piece, str):
                written[-1] += piece
            elif piece:
                written.append(piece)
        return written

    def _derived(self, slot: Slot, before: str, after: str, unordered: bool) -> Json:
        """The part for a slot that carries no information of its own."""
        texts = {number: spelled(row) for number, row in slot.rows.items()}
        distinct = set(texts.values())
        if unordered and slot.label:
            return None
        if all(text.isdigit() for text in distinct):
            counts = len(distinct) > 1 or not slot.label or _COUNTS.search(slot.label.lower())
            for key in self._lists if counts else ():
                if all(text == str(len(self._columns[key][number])) for number, text in texts.items()):
                    self._last_number = key
                    return {"count": key}
            marked = (
                re.match(r"\**[.)]", after) or before.endswith("[") or re.search(r"(?i)(result|item|step) #?$", before)
            )
            for first in (1, 0) if self._positions and marked and not slot.label else ():
                if all(text == str((self._positions or {})[number] + first) for number, text in texts.items()):
                    return {"ordinal": first}
        if len(distinct) == 2 and self._last_number and not slot.label:
            one, many = sorted(distinct, key=len)
            sizes = self._columns[self._last_number]
            if many.startswith(one[:-1]) or (one, many) == ("is", "are"):
                ones = {n for n, size in sizes.items() if size == 1 or (isinstance(size, list) and len(size) == 1)}
                if all((text == one) == (number in ones) for number, text in texts.items()):
                    self._plurals.append({"plural": self._last_number, "one": one, "many": many})
                    return self._plurals[-1]
        if len(distinct) == 1 and not self._argument(slot):
            [text] = distinct
            advice = self._positions is None and len(texts) > 1 and text.endswith(".") and text.count(" ") > 3
            stored = any(token.kind == "data" for token in next(iter(slot.rows.values())))
            if advice or (slot.wording and not slot.label and not stored):
                return text
        return None

    def _argument(self, slot: Slot) -> tuple[str, type] | None:
        """The argument that a slot repeats in every result."""
        shared: set[tuple[str, type]] | None = None
        for number, row in slot.rows.items() if self._positions is None else ():
            text = spelled(row)
            own = {(name, type(value)) for name, value in leaves(self._arguments[number]) if str(value) == text}
            shared = own if shared is None else shared & own
            if not shared:
                return None
        return min(shared, key=str) if shared else None

    def _slot(self, slot: Slot, node: Single, before: str, after: str, fallback: str) -> JsonObject:
        known = self._context.known
        texts = {number: spelled(row) for number, row in slot.rows.items()}
        distinct = list(dict.fromkeys(texts.values()))
        argument, sent = self._argument(slot) or ("", None)
        label = field_name(slot.label)
        capitals = {} if label else in_capitals(distinct, known)
        if not label or (argument and label.count("_") > 2):
            guessed = _guessed_names(slot, [*capitals.values()] or distinct, before, after, known)
            heading = fallback if not before and not after and fallback in known.names else ""
            guesses = (known.agreed.get(frozenset(distinct)), heading, argument.lstrip("_"), *guessed, fallback)
            name = next(filter(None, guesses), "text")
        else:
            name = label
        column = Column({"upper": True}, {**capitals}) if capitals else read_column(distinct, name, known, sent)
        values = {number: column.values[text] for number, text in texts.items()}
        if name == "text" and "style" in column.options:
            name = "data"
        key = self._twin(name, values, bool(label), bool(argument)) or self._add(name, values)
        self._order.append(key)
        self._texts.setdefault(key, frozenset(distinct))
        if argument and not label:
            self._echoes[key] = argument
        if "style" in column.options or node.free or (not label and self._positions is not None):
            self._whole.add(key)
        if any("\n" in text for text in distinct):
            self._whole.add(key)
        part = {"slot": key, **column.options}
        self._slots.append(part)
        if not label:
            self._unlabelled.add(key)
        if "number" in part:
            self._last_number = key
        if column.pictures:
            pictures = {number: column.pictures[text] for number, text in texts.items() if text in column.pictures}
            part["number_from"] = self._add(f"{key}_format", pictures)
            self._order.append(part["number_from"])
        return part

    def _twin(self, name: str, values: dict[int, Json], labelled: bool, echo: bool) -> str:
        """The key that already holds these values, as when a heading and a field both show the id."""
        for key, column in self._columns.items():
            agree = all(column[n] == v and type(column[n]) is type(v) for n, v in values.items() if n in column)
            if not agree or key in self._lists:
                continue
            if key == name and (echo or column.keys() == values.keys()):
                column.update(values)
                return key
            varied = len(set(map(str, values.values()))) > 2
            if not labelled and values.keys() <= column.keys() and varied:
                return key
            ids = (
                key.endswith("id") and name.endswith("id") and (varied or all(type(v) is str for v in values.values()))
            )
            first = self._positions is not None and self._order[:1] == [key]
            if labelled and first and values.keys() == column.keys() and (ids or (varied and key in self._unlabelled)):
                return self._rename(key, name)
        return ""

    def _rename(self, key: str, name: str) -> str:
        if name in self._columns or any(key in condition[3] for condition in self._conditions):
            return key
        self._columns[name] = self._columns.pop(key)
        self._order = [name if own == key else own for own in self._order]
        for part in self._slots:
            part["slot"] = name if part["slot"] == key else part["slot"]
        self._last_number = ""
        return name

    def _count_late_lists(self) -> None:
        """Embedded and inline lists are known only after the lines that count them."""
        lists = [key for key, column in self._columns.items() if all(isinstance(v, list) for v in column.values())]
        for part in self._slots:
            key, column = part["slot"], self._columns.get(part["slot"], {})
            if part.get("number") != "{short}" or len(set(column.values())) < 2 or len(part) > 2:
                continue
            for counted in lists if sum(other.get("slot") == key for other in self._slots) == 1 else ():
                if all(size == len(self._columns[counted].get(number, ())) for number, size in column.items()):
                    part.clear()
                    part["count"] = counted
                    del self._columns[key]
                    for plural in self._plurals:
                        plural["plural"] = counted if plural["plural"] == key else plural["plural"]
                    break

    def _decide_conditions(self) -> None:
        for part, present, among, own, flag in self._conditions:
            records = {n: {key: column[n] for key, column in self._columns.items() if n in column} for n in among}
            for test, key in self._tests(own, labelled=flag.startswith(":")):
                if all(TESTS[test](record, key) == (number in present) for number, record in records.items()):
                    break
            else:
                test, key = "true", self._add(flag.lstrip(":") or "flag", dict.fromkeys(present, True))
            part["if"] = [test, key]
            # A heading that repeats the query goes with its list, but the query is there whether or not it shows.
            for echo in (key_ for key_ in own if key_ in self._echoes and key in self._lists):
                sent = {n: self._arguments[n].get(self._echoes[echo]) for n in among - self._columns[echo].keys()}
                self._columns[echo].update({number: value for number, value in sent.items() if value is not None})

    def _tests(self, own: list[str], *, labelled: bool) -> Iterator[tuple[str, str]]:
        """What might decide whether a part is shown, the likeliest first."""
        by_list = [(test, key) for key in self._lists for test in ("true", "false")]
        yield from () if labelled else by_list
        for key in (key for key in own if key in self._columns):
            textual = all(isinstance(value, str | list) for value in self._columns[key].values())
            yield from ((test, key) for test in ("true", "set", "present")[not textual :])
        yield from by_list
        yield from ((test, key) for test in ("set", "true", "unset", "false") for key in list(self._columns))


def _list_name(line: Line) -> str:
    body = line.body.lower()
    for value in line.arguments:
        body = body.replace(value.lower(), " ") if len(value) > 2 else body
    words = field_name(_FILLER.sub(" ", body.replace("(s)", "s"))).split("_")
    name = "_".join(words)
    return name if len(words) <= 4 else ""


def _guessed_names(slot: Slot, texts: list[str], before: str, after: str, known: Vocabulary) -> Iterator[str]:
    kinds = {row[0].kind if len(row) == 1 else "" for row in slot.rows.values()}
    kind = kinds.pop() if len(kinds) == 1 else ""
    previous = re.search(r"(?:([^\W\d]+) )?([^\W\d]+) [#'\"`]?$", before)
    word = previous[2] if previous else ""
    if previous and previous[1] and word in CONNECTIVES:
        word = previous[1] if previous[1].lower() == "due" else f"{previous[1]} {word}"
    if kind == "number" and before.endswith("#"):
        yield "id"
    if kind == "number" and (unit := re.match(r" ([a-z]+)", after)) and unit[1] not in CONNECTIVES:
        yield unit[1]
    if word.lower() in ("id", "due"):
        yield word.lower()
    sent_as = known_name(texts, known)
    is_one_of = sent_as in known.lists and not any("," in text for text in texts)
    yield (singular(sent_as) if is_one_of else sent_as).lstrip("_")
    if previous:
        yield "id" if kind == "number" and word.istitle() and not slot.wording else field_name(word)
    if kind in ("date", "time", "url", "email", "amount"):
        yield kind
    if kind == "number":
        yield "id" if not before.strip(" -*[(") else "number"
    if kind == "emoji" or before.endswith("["):
        yield "tag"
