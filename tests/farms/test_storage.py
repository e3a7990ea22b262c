import contextlib
import json
import sqlite3

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from toolfarm.environments.store.state import TableSpec
from toolfarm.environments.store.storage import MAX_COLUMNS, read_table, write_database
from toolfarm.errors import FarmError

TEXTS = st.text(max_size=5) | st.sampled_from(["1", "1.0", "null", "\ud800", "a\0b"])
NAMES = TEXTS | st.sampled_from(["id", "ID", "_key", "_order", "rowid", "sqlite_x", '"; DROP TABLE t; --', "a]"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


@given(NAMES, st.dictionaries(TEXTS, st.dictionaries(NAMES, VALUES, max_size=4), min_size=1, max_size=4))
@example("t", {"9": {"id": 9, "n": 1}, "2": {"n": 1.0, "id": 2}, "5": {"id": 5, "n": None}, "7": {"id": 7}})
@example("t", {"a": {"n": True}, "b": {"n": 1}, "c": {"x": -0.0}, "d": {"x": 2**53 + 1}, "e": {"y": 2**70}})
@example("t", {"1": {"id": "1"}, "one": {"id": 1}})
@example("t", {"a": {f"f{n}": n for n in range(5 * MAX_COLUMNS)}})
def test_any_rows_read_back_exactly(tmp_path_factory, name, rows):
    path = tmp_path_factory.mktemp("db") / "records?.sqlite"
    write_database(path, {name: TableSpec(name, ("id",))}, {name: rows})
    assert json.dumps(read_table(path, name)) == json.dumps(rows)


def test_the_file_makes_sense_in_plain_sql(tmp_path):
    specs = {
        "orders": TableSpec("orders", ("id",), references={"owner": "users"}),
        "users": TableSpec("users", ("name",), references={"last": "orders"}),
    }
    orders = {"7": {"id": 7, "owner": "ada", "total": 2.5, "paid": True, "items": [{"sku": "x"}]}}
    path = tmp_path / "records.sqlite"
    write_database(path, specs, {"orders": orders, "users": {"ada": {"name": "ada", "last": 7}}})
    assert query(path, "SELECT name, type, pk FROM pragma_table_info('orders')")[:2] == [
        ("id", "INTEGER", 1),
        ("owner", "TEXT", 0),
    ]
    assert query(path, "SELECT total * 2, paid, json_extract(items, '$[0].sku') FROM orders") == [(5.0, 1, "x")]
    assert query(path, 'SELECT "table", "from", "to" FROM pragma_foreign_key_list(\'orders\')') == [
        ("users", "owner", "name")
    ]
    assert query(path, "PRAGMA foreign_key_check") == []


def test_tables_whose_names_differ_only_in_case_stay_apart(tmp_path):
    rows = {name: {"1": {"id": 1, "name": name}} for name in ["user", "USER", "_toolfarm"]}
    write_database(tmp_path / "db", {name: TableSpec(name, ("id",)) for name in rows}, rows)
    assert {name: read_table(tmp_path / "db", name) for name in rows} == rows


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "db").write_text("not a database" * 100)
    with pytest.raises(FarmError, match="db is damaged"):
        read_table(tmp_path / "db", "t")
