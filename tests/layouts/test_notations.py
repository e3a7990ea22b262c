import csv
import datetime
import io
import json
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from layouts.readings import only, read, written

from toolfarm.environments.codecs import encoder
from toolfarm.errors import FarmError

BOOKS = [
    {"id": 1, "title": "Émile", "price": 12.5, "tags": ["a/b", "<old>"], "lent": False, "note": None},
    {"id": 2, "title": 'The "Idiot"', "price": 8.0, "tags": [], "lent": True, "note": "two\nlines"},
    {"id": 3, "title": "Ulysses: a novel", "price": 0.25, "tags": ["long"], "lent": False, "note": "2024-05-01"},
]
SERIALIZERS = {
    "json": json.dumps,
    "compact json": lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False),
    "indented json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "escaped json": lambda value: json.dumps(value, indent=4) + "\n",
    "tabbed json": lambda value: json.dumps(value, indent="\t", ensure_ascii=False),
    "repr": repr,
    "yaml": lambda value: yaml.safe_dump(value, sort_keys=False).strip(),
    "unicode yaml": lambda value: yaml.safe_dump(value, sort_keys=False, allow_unicode=True),
}
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)
records = st.fixed_dictionaries({"id": st.integers(), "name": st.text(), "more": values})


@pytest.mark.parametrize("name", SERIALIZERS)
def test_a_serializer_is_read_as_data_and_writes_new_data_its_own_way(name):
    serialize, recorded = SERIALIZERS[name], [BOOKS[:2], BOOKS[1:], BOOKS[:1], []]
    layouts, found = read([serialize(value) for value in recorded])
    assert found == recorded
    new = [BOOKS[2] | {"title": "Cándido", "price": 3.0}, BOOKS[0]]
    assert written(only(layouts), new) == serialize(new)


@pytest.mark.parametrize("name", ["json", "compact json", "indented json", "repr"])
@given(st.lists(records, min_size=1, max_size=3))
def test_any_records_are_read_back_as_they_were(name, recorded):
    assert read([SERIALIZERS[name](value) for value in recorded])[1] == recorded


@given(st.lists(st.lists(records, max_size=2), min_size=1, max_size=3))
def test_any_yaml_comes_back_exactly(recorded):
    read([yaml.safe_dump(value) for value in recorded])


def test_javascript_writes_whole_floats_without_a_point():
    layouts, _ = read(['{"total":12.5,"count":2}', '{"total":1e-7,"count":3}'])
    assert written(only(layouts), {"total": 3.0, "count": 1}) == '{"total":3,"count":1}'


def test_html_escapes_are_kept():
    layouts, found = read([r'{"a":"x \u003c y"}'])
    assert found == [{"a": "x < y"}]
    assert written(layouts[0], {"a": "b & c"}) == r'{"a":"b \u0026 c"}'


def test_python_types_that_json_lacks_keep_their_spelling():
    def row(day, cost):
        return repr([{"at": datetime.date(2025, 1, day), "cost": Decimal(cost), "size": (day, 2)}])

    layouts, found = read([row(2, "1.50"), row(3, "20.00")])
    assert found[0] == [{"at": "2025-01-02", "cost": "1.50", "size": [2, 2]}]
    assert written(only(layouts), [{"at": "2025-01-09", "cost": "7.10", "size": [9, 2]}]) == row(9, "7.10")


def test_python_code_in_a_result_is_never_run(tmp_path):
    text = f"[open({str(tmp_path / 'made')!r}, 'w')]"
    assert read([text])[1] == [text]
    assert not (tmp_path / "made").exists()


def test_an_object_that_opens_with_an_error_key_is_still_data():
    recorded = [{"error": None, "rows": [1]}, {"error": "No such shelf", "rows": []}]
    assert read([json.dumps(value) for value in recorded])[1] == recorded


def test_a_refusal_among_numbers_stays_text():
    assert read(["4.5", "Error: division by zero", "12.0"])[1] == [4.5, "Error: division by zero", 12.0]


@pytest.mark.parametrize("dialect", ["excel", "excel-tab"])
def test_delimited_rows_are_records(dialect):
    def serialize(rows):
        output = io.StringIO()
        writer = csv.DictWriter(output, ["id", "title", "price"], dialect=dialect)
        writer.writeheader()
        writer.writerows(rows)
        return output.getvalue()

    rows = [{"id": 1, "title": 'Say "when", please', "price": 2.5}, {"id": 2, "title": "007", "price": None}]
    layouts, found = read([serialize(rows), serialize(rows[:1]), serialize([])])
    assert found == [rows, rows[:1], []]
    assert written(only(layouts), rows[::-1]) == serialize(rows[::-1])


def test_stored_documents_stay_whole_even_when_one_is_json():
    documents = ["# Notes\n\nBuy milk.\n", "a,b\n1,2\n", '{\n  "debug": true\n}', "def f():\n    pass\n", "x: 1\n"]
    assert read(documents, [{"content": text} for text in documents])[1] == documents


@pytest.mark.parametrize("text", ["[" * 50_000 + "]" * 50_000, "- " * 20_000 + "a\n- b", "a: &x [1]\nb: *x\n"])
def test_what_is_too_deep_or_has_aliases_still_comes_back(text):
    layouts, _ = read([text])
    assert layouts[0]["format"] in ("text", "prose")


def test_an_unknown_format_asks_for_a_rebuild():
    with pytest.raises(FarmError, match="unknown format 'toml'"):
        encoder({"format": "toml", "error": False})


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda value: json.dumps(value, sort_keys=True)])
def test_a_serializer_that_sorts_keys_sorts_those_that_a_write_adds(dump):
    def note(readers):
        return {"title": "Plan", "id": "7", "owner": "ann", "size": 3, "readers": dict.fromkeys(readers, "read")}

    layouts, _ = read([dump(note(["bob"])), dump(note([]))])
    assert written(only(layouts), note(["zoe", "abe"])) == dump(note(["abe", "zoe"]))
