"""Seeded properties of the hand-written parsers."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from traces import fuzz, story
from traces.test_formats import FORMATS, table

from toolfarm import Redactor
from toolfarm.replay.files.cursor import Cursor
from toolfarm.replay.files.events import EventSplitter
from toolfarm.replay.files.records import END_OF_LIST, split_records
from toolfarm.replay.redaction.stand_ins import StandIns

texts = st.text(st.sampled_from("a1 \"'\\\n\t,;|{}[]:é\u2028😀"), max_size=12)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=5
)
records = st.lists(st.fixed_dictionaries({"id": st.integers(), "value": values}), min_size=1, max_size=3)
LAYOUTS = [
    story.lines,
    json.dumps,
    repr,
    lambda items: json.dumps(items, indent=2),
    lambda items: "".join(json.dumps(item, indent="\t") for item in items),
    lambda items: "".join(f"{item!r}\n" for item in items),
    lambda items: "".join(f"[12:00] INFO sent: {json.dumps(item)} (3 ms)\n" for item in items),
]


def pieces(whole, size):
    return (whole[at : at + size] for at in range(0, len(whole), size))


def split(text, size=1 << 20):
    return [record for record in split_records(Cursor(pieces(text, size), "log")) if record is not END_OF_LIST]


@given(records, st.sampled_from(LAYOUTS), st.integers(1, 40))
def test_records_are_the_same_in_any_layout_wherever_the_reads_fall(items, layout, size):
    with pytest.MonkeyPatch.context() as patch:
        # Otherwise the look at the file's head would take in all of it.
        patch.setattr("toolfarm.replay.files.records._HEAD", 1 if layout(items)[0] in "[{" else 1 << 18)
        assert [record.value for record in split(layout(items), size)] == items


@given(records, st.data())
def test_a_line_cut_anywhere_costs_only_itself(items, data):
    line = story.lines(items[:1])
    cut = line[: data.draw(st.integers(1, len(line) - 2))]
    found = split(f"{line}{cut}\n{story.lines(items)}")
    assert [record.value for record in found if not record.broken] == items[:1] + items
    assert [record.line for record in found if record.broken] == [2]


@given(records, st.sampled_from(",;\t|"))
def test_json_in_a_csv_cell_comes_back_as_it_was(items, separator):
    rows = [{"row": str(number), "cell": json.dumps(item, ensure_ascii=False)} for number, item in enumerate(items)]
    text = table([["row", "cell"], *(row.values() for row in rows)], separator).replace("\r\n", "\n")
    assert [record.value for record in split(text)] == rows


@given(st.lists(texts, max_size=4), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 9))
def test_events_are_the_same_wherever_the_reads_fall(events, line_end, size):
    stream = "".join(": ping\nid: 1\ndata: " + event.replace("\n", "\ndata: ") + "\n\n" for event in events)
    splitter = EventSplitter()
    found = [event for piece in pieces(stream.replace("\n", line_end).encode(), size) for event in splitter.feed(piece)]
    assert [event.decode() for event in found] == events


def mutated(value, draw):
    """The value with one part, at any depth, replaced by something of another type."""
    if not isinstance(value, (dict, list)) or not value or draw.random() < 0.1:
        return draw.choice([None, True, -1, 1e300, "", "{", "a", [], [[]], [None], {}, {"type": []}, [{"name": {}}]])
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = mutated(value[key], draw)
    return changed


def damaged(data, draw):
    at = draw.randrange(len(data))
    noise = draw.choice([b"", b"\n", b'"', b"\\", b"{", b"]", b"\xff", b"\0", b"\\ud800", b"9" * 5000, data[:at]])
    return data[:at] + noise + data[at + draw.choice([0, 1, 30]) :]


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(name, rounds=10):
    draw, data = random.Random(name), fuzz.as_bytes(FORMATS[name][0]())
    items = [record.value for record in split(data.decode()) if not record.broken]
    for _ in range(rounds):
        fuzz.read(damaged(data, draw))
        fuzz.read(json.dumps(mutated(items, draw)).encode())


WORDS = [
    "password",
    "api_key",
    "token",
    "Bearer ",
    ": ",
    "=",
    " is ",
    '"',
    "'",
    "\\",
    "\n",
    " ",
    "hunter22",
    "abc",
    "1234",
    "a@b.io",
    "://",
]


@given(st.lists(st.sampled_from(WORDS), max_size=12))
def test_redaction_is_idempotent_and_keeps_json_valid(words):
    fuzz.redact("".join(words).encode())


@given(texts, st.lists(st.sampled_from([json.dumps, repr]), max_size=3))
def test_a_password_of_any_characters_is_gone_at_any_depth_of_quoting(noise, quotings):
    value = {"password": f"Xk29qq{noise}Zp41ww"}
    for quote in quotings:
        value = {"body": quote(value)}
    redacted = json.dumps(Redactor(b"key").value(value))
    assert "Xk29qq" not in redacted and "Zp41ww" not in redacted


def test_look_alikes_never_collide():
    make = StandIns(lambda: b"key")
    originals = [f"{letter}-{number:02}" for letter in "abcd" for number in range(100)]
    assert len(set(map(make.shaped, originals))) == len(originals)
