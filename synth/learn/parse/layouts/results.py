"""Take whole results apart: content blocks, structuredContent and the error flag."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.codecs import Layout
from toolfarm.replay.trace import Call, result_text
from toolfarm.synth.learn.parse.layouts.groups import flatten_groups
from toolfarm.synth.learn.parse.layouts.indexes import list_indexes
from toolfarm.synth.learn.parse.layouts.prose.lines import says_nothing
from toolfarm.synth.learn.parse.layouts.texts import is_refusal, read_texts
from toolfarm.synth.learn.parse.layouts.vocabulary import Vocabulary

_Reading: TypeAlias = tuple[Layout, Json]


def learn_layouts(calls: Sequence[Call], vocabulary: Vocabulary | None = None) -> list[tuple[Layout, Json]]:
    """A layout and a value for each call of one operation, such that `encoder(layout)(value)` is its result.

    Differences that mean nothing do not get layouts of their own: `isError: false` against no flag, and keys such as
    `_meta` that vary from call to call. Equal results share one value, so do not change it.

    The vocabulary of the whole service lets prose tools agree on where a value ends and what type it has.
    """
    known = vocabulary or Vocabulary.of(calls)
    readings: dict[int, _Reading] = {}
    for error in (False, True):
        group = {index: call for index, call in enumerate(calls) if bool(call.result.get("isError")) == error}
        if not group:
            continue
        alike = list(group.values())
        envelope = _envelope(alike, error)
        contents = _contents(alike, known, error)
        read = _with_structured(alike, contents)
        for index, (layout, value) in zip(group, read if error else list_indexes(read)):
            readings[index] = (envelope | layout, value)
    return [readings[index] for index in range(len(calls))]


def _envelope(calls: Sequence[Call], error: bool) -> Layout:
    envelope: Layout = {"error": error}
    if 2 * sum("isError" in call.result for call in calls) < len(calls):
        envelope["unflagged"] = True
    extra = {
        key: value
        for key, value in calls[0].result.items()
        if key not in ("content", "isError")
        and (key != "structuredContent" or value is None)
        and all(key in call.result and call.result[key] == value for call in calls)
    }
    return envelope | {"extra": extra} if extra else envelope


def _blocks(call: Call) -> list[JsonObject]:
    return call.result.get("content") or []


def _is_text(block: JsonObject) -> bool:
    return block.get("type") == "text" and isinstance(block.get("text"), str)


def _attributes(block: JsonObject) -> Layout:
    attributes = {key: value for key, value in block.items() if key not in ("type", "text")}
    return {"block": attributes} if attributes else {}


def _read_blocks(blocks: Sequence[tuple[JsonObject, Call]], known: Vocabulary, error: bool) -> list[_Reading]:
    found = read_texts({block["text"]: call.arguments for block, call in blocks}, known, errors=error)
    return [(found[block["text"]][0] | _attributes(block), found[block["text"]][1]) for block, _ in blocks]


def _contents(calls: Sequence[Call], known: Vocabulary, error: bool) -> list[_Reading]:
    readings = _block_lists(calls, known, error)
    by_shape: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        if index not in readings:
            by_shape[tuple(map(_is_text, _blocks(call)))].append(index)
    for shape, indexes in by_shape.items():
        if not any(shape):
            readings.update({index: ({"format": "raw"}, _blocks(calls[index])) for index in indexes})
            continue
        columns = []
        for position, is_text in enumerate(shape):
            blocks = [(_blocks(calls[index])[position], calls[index]) for index in indexes]
            raw: list[_Reading] = [({"format": "raw"}, block) for block, _ in blocks]
            columns.append(_read_blocks(blocks, known, error) if is_text else raw)
        for index, parts in zip(indexes, zip(*columns)):
            readings[index] = parts[0] if len(parts) == 1 else _joined(parts)
    by_layout: dict[str, list[int]] = defaultdict(list)
    for index, (layout, _) in readings.items():
        if layout["format"] == "prose":
            by_layout[json.dumps(layout)].append(index)
    for indexes in by_layout.values():
        layout, values = flatten_groups(readings[indexes[0]][0], [readings[index][1] for index in indexes])
        readings.update((index, (layout, value)) for index, value in zip(indexes, values))
    return [readings[index] for index in range(len(calls))]


def _joined(parts: Sequence[_Reading]) -> _Reading:
    layouts, values = [], {}
    used: Counter[str] = Counter()
    for layout, value in parts:
        name = {"text": "text", "prose": "text", "raw": "attachment"}.get(layout["format"], "data")
        used[name] += 1
        key = name if used[name] == 1 else f"{name}_{used[name]}"
        layouts.append(layout | {"key": key})
        values[key] = value
    return {"format": "parts", "parts": layouts}, values


def _block_lists(calls: Sequence[Call], known: Vocabulary, error: bool) -> dict[int, _Reading]:
    """The results that hold a list as one block for each item, perhaps after a heading block."""
    lists = {
        index: blocks
        for index, call in enumerate(calls)
        if all(map(_is_text, blocks := _blocks(call))) and not (len(blocks) == 1 and is_refusal(blocks[0]["text"]))
    }
    sizes = {len(blocks) for blocks in lists.values()}
    if sizes <= {0} or (sizes == {1} and not any(_wraps_one_item(calls[index]) for index in lists)):
        return {}
    # Some servers write a whole list in one block, and an empty list as no block.
    if sizes == {0, 1} and all(block["text"].startswith("[{") for blocks in lists.values() for block in blocks):
        return {}
    # Others write one record or, for null, no block.
    if sizes == {0, 1} and all(
        calls[at].result.get("structuredContent") and _wrapped_list(calls[at]) is None for at in lists
    ):
        return {}
    opens_data = [[block["text"][:1] in ("{", "[") for block in blocks] for blocks in lists.values() if len(blocks) > 1]
    headed = len(sizes - {0, 1}) > 1 and all(not opens[0] and all(opens[1:]) for opens in opens_data)
    if len(sizes - {1}) == 1 and max(sizes) > 1 and not all(map(all, opens_data)) and not _wrapped_lists(calls):
        return {}
    lone = {blocks[0]["text"] for blocks in lists.values() if len(blocks) == 1 and not _attributes(blocks[0])}
    empty = [text for text in lone if "\n" not in text and says_nothing(text)]
    wording = {"empty": empty[0]} if len(empty) == 1 and 0 not in sizes and len(sizes) > 1 and not headed else {}
    if wording:
        lists = {index: [] if [b["text"] for b in blocks] == empty else blocks for index, blocks in lists.items()}
    items = _read_blocks([(b, calls[index]) for index in lists for b in lists[index][headed:]], known, error)
    style = json.loads(Counter(json.dumps(layout) for layout, _ in items).most_common(1)[0][0])
    heads = _read_blocks([(b, calls[index]) for index in lists for b in lists[index][:headed]], known, error)
    remaining_items, remaining_heads = iter(items), iter(heads)
    readings = {}
    for index, blocks in lists.items():
        head = [next(remaining_heads) for _ in blocks[:headed]]
        own = [next(remaining_items) for _ in blocks[headed:]]
        if all(layout == style for layout, _ in own) and (own or not head):
            listed = (style | {"each": True} | wording, [value for _, value in own])
            readings[index] = _joined([*head, listed]) if head else listed
    return readings


def _wrapped_list(call: Call) -> list[Json] | None:
    data = call.result.get("structuredContent")
    inner = next(iter(data.values())) if isinstance(data, dict) and len(data) == 1 else None
    return inner if isinstance(inner, list) and len(inner) == len(_blocks(call)) else None


def _wrapped_lists(calls: Sequence[Call]) -> bool:
    return all(_wrapped_list(call) is not None for call in calls)


def _wraps_one_item(call: Call) -> bool:
    """Whether structuredContent shows that the only block is the only item of a list."""
    items, text = _wrapped_list(call), result_text(call.result)
    try:
        return items is not None and (items == [text] or items == [json.loads(text)])
    except (ValueError, RecursionError):
        return False


def _relations(call: Call, value: Json) -> Iterator[tuple[str, str | None]]:
    data = call.result["structuredContent"]
    if data == value:
        yield "value", None
    for key, item in data.items() if isinstance(data, dict) else ():
        if item == value:
            yield "value" if len(data) == 1 else "more", key
        if len(data) == 1 and item == result_text(call.result) and all(map(_is_text, _blocks(call))):
            yield "text", key


def _with_structured(calls: Sequence[Call], contents: Sequence[_Reading]) -> list[_Reading]:
    readings = list(contents)
    by_layout: dict[str, list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        if call.result.get("structuredContent") is not None:
            by_layout[json.dumps(contents[index][0])].append(index)
    for indexes in by_layout.values():
        relations = {index: list(_relations(calls[index], contents[index][1])) for index in indexes}
        support = Counter(relation for found in relations.values() for relation in found)
        constant = len(indexes) > 2 and all(contents[index][1] == contents[indexes[0]][1] for index in indexes)
        for index in indexes:
            (layout, value), data = contents[index], calls[index].result["structuredContent"]
            holds, key = max(relations[index], key=support.__getitem__, default=("", None))
            if 2 * support[holds, key] > len(indexes) or holds in ("value", "text"):
                relation = {"holds": holds} if key is None else {"holds": holds, "key": key}
                readings[index] = (layout | {"structured": relation}, data if holds == "more" else value)
            elif constant:
                readings[index] = (layout | {"structured": {"holds": "all", "content": value}}, data)
            else:
                readings[index] = (layout | {"structured": {"holds": "other"}}, {"text": value, "data": data})
    return readings
