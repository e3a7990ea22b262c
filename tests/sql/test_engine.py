"""The wordings and values that are expected here are those of PostgreSQL 15, MySQL 9 and DuckDB 1.5."""

import contextlib
import random
import sqlite3

import pytest

from toolfarm.environments.sql import sandbox
from toolfarm.environments.sql.failures import Unsupported

DIALECTS = ["sqlite", "postgres", "mysql", "duckdb"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_write_is_rows_in_the_diff_and_a_fork_goes_its_own_way(shop, dialect):
    db = shop(dialect)
    twin = db.state.fork()
    assert db("UPDATE parts SET stock = stock + 1 WHERE maker_id = 1")["count"] == 2
    db("DELETE FROM parts WHERE id = 3")
    db("INSERT INTO parts (price) VALUES (7)")
    new = "3" if dialect == "sqlite" else "4"
    assert {(one.table, one.key) for one in db.state.diff()} == {("parts", key) for key in ("1", "2", "3", new)}
    assert db.cells("SELECT stock FROM parts ORDER BY id") == [[5], [4], [1]]
    db.state = twin
    assert db.cells("SELECT stock FROM parts ORDER BY id") == [[4], [3], [3]]


def test_random_statements_give_what_sqlite_gives(shop):
    db, draw = shop("sqlite"), random.Random(0)
    with contextlib.closing(sqlite3.connect(":memory:")) as real:
        real.execute("PRAGMA foreign_keys = ON")
        for table in db.state.rows("schema").values():
            real.execute(table["ddl"])
            for row in db.state.rows(table["name"]).values():
                real.execute(f"INSERT INTO {table['name']} VALUES ({', '.join('?' * len(row))})", [*row.values()])
        for _ in range(300):
            a, b = draw.randint(0, 6), draw.randint(0, 6)
            text = draw.choice(
                [
                    f"INSERT INTO parts (maker_id, price) VALUES ({a}, {b}.5)",
                    f"INSERT OR REPLACE INTO parts (id, price) VALUES ({a}, {b})",
                    f"INSERT INTO makers (name) VALUES ('m{a}') RETURNING id",
                    f"UPDATE parts SET stock = stock - {a} WHERE id > {b}",
                    f"UPDATE parts SET id = {a} WHERE id = {b}",
                    f"DELETE FROM parts WHERE stock = {a} OR id = {b}",
                    f"DELETE FROM makers WHERE id = {a}",
                    "SELECT * FROM parts",
                    "SELECT name, COUNT(*), sum(price) FROM makers m JOIN parts ON maker_id = m.id GROUP BY 1",
                ]
            )
            try:
                expected = [list(row) for row in real.execute(text)]
            except sqlite3.Error as error:
                expected = str(error)
            got = db(text)
            assert (got["error"]["full"] if "error" in got else got["cells"]) == expected, text


@pytest.mark.parametrize(
    ("dialect", "row"),
    [
        ("postgres", {"count": 3, "sum": "40.30", "avg": "3.3333333333333333", "?column?": 3}),
        ("mysql", {"COUNT(*)": 3, "SUM(price*stock)": "40.30", "AVG(stock)": "3.3333", "MAX(id) / 1": "3.0000"}),
        ("duckdb", {"count_star()": 3, "sum((price * stock))": "40.30", "avg(stock)": 10 / 3, "(max(id) / 1)": 3.0}),
    ],
)
def test_columns_have_the_names_and_types_of_the_dialect(shop, dialect, row):
    assert shop(dialect)("SELECT COUNT(*), SUM(price*stock), AVG(stock), MAX(id) / 1 FROM parts")["rows"] == [row]


@pytest.mark.parametrize(
    ("dialect", "expression", "value"),
    [
        ("postgres", "since + INTERVAL '1 month'", "2020-02-29 00:00:00"),
        ("postgres", "to_char(date_trunc('month', since), 'YYYY-MM-DD')", "2020-01-01"),
        ("postgres", "EXTRACT(YEAR FROM since)::int + (CURRENT_DATE - '2026-03-01'::date)", 2021),
        ("postgres", "name LIKE 'a%' OR NOT name ILIKE 'a%'", False),
        ("postgres", "id = ANY(ARRAY[1, 5]) AND name ~ '^Ac'", True),
        ("postgres", "(SELECT string_agg(name, '+' ORDER BY name DESC) FROM makers)", "Bolt+Acme"),
        ("postgres", "ROUND(2.675, 2)", "2.68"),
        ("postgres", "(SELECT COALESCE(SUM(price), 0) FROM parts WHERE id > 9)", "0"),
        ("mysql", "DATE_ADD(since, INTERVAL 1 DAY)", "2020-02-01"),
        ("mysql", "CONCAT(LEFT(name, 2), YEAR(since), name = 'ACME')", "Ac20201"),
        ("mysql", "DATEDIFF(NOW(), '2026-03-01')", 1),
        ("duckdb", "strftime(since, '%d/%m')", "31/01"),
    ],
)
def test_functions_are_translated(shop, dialect, expression, value):
    assert shop(dialect).cells(f"SELECT {expression} FROM makers WHERE id = 1") == [[value]]


@pytest.mark.parametrize(
    ("dialect", "text", "said"),
    [
        ("sqlite", "UPDATE parts SET stock = -1", "CHECK constraint failed: stock >= 0"),
        (
            "postgres",
            "SELECT prize FROM parts",
            'column "prize" does not exist\nLINE 1: SELECT prize FROM parts\n               ^\n'
            'HINT:  Perhaps you meant to reference the column "parts.price".',
        ),
        (
            "postgres",
            "UPDATE parts SET stock = -1 WHERE id = 1",
            'new row for relation "parts" violates check constraint "parts_stock_check"\n'
            "DETAIL:  Failing row contains (1, 1, 2.50, -1).",
        ),
        ("mysql", "SELECT * FROM part", "Table 'shop.part' doesn't exist"),
        ("mysql", "INSERT INTO makers (name) VALUES ('acme')", "Duplicate entry 'acme' for key 'makers.name'"),
        ("mysql", "INSERT INTO parts (stock) VALUES (1)", "Field 'price' doesn't have a default value"),
        ("duckdb", "INSERT INTO part (id) VALUES (1)", 'Table with name part does not exist!\nDid you mean "parts"?'),
    ],
)
def test_a_failure_has_the_database_s_words_and_changes_nothing(shop, dialect, text, said):
    db = shop(dialect)
    assert db.error(text).endswith(said)
    assert not db.state.diff()


def test_postgres_uses_up_a_number_on_a_failed_insert_and_moves_an_updated_row_to_the_end(shop):
    db = shop("postgres")
    assert "is not present in table" in db.error("INSERT INTO parts (maker_id, price) VALUES (9, 1)")
    assert db.cells("INSERT INTO parts (price) VALUES (1.005) RETURNING id, price") == [[5, "1.01"]]
    db("UPDATE parts SET stock = 0 WHERE id = 1")
    assert db.cells("SELECT id FROM parts") == [[2], [3], [5], [1]]


@pytest.mark.parametrize(
    ("dialect", "clause"),
    [
        ("postgres", "ON CONFLICT (name) DO UPDATE SET since = excluded.since"),
        ("mysql", "ON DUPLICATE KEY UPDATE since = VALUES(since)"),
    ],
)
def test_an_upsert_changes_the_row_that_is_there(shop, dialect, clause):
    db = shop(dialect)
    db(f"INSERT INTO makers (name, since) VALUES ('Bolt', '2024-05-06') {clause}")
    assert [(one.key, one.after["since"]) for one in db.state.diff()] == [("2", "2024-05-06")]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_definitions_are_changes_too(shop, dialect):
    db = shop(dialect)
    twin = db.state.fork()
    for text in (
        "CREATE TABLE notes (body TEXT)",
        "INSERT INTO notes VALUES ('a'), ('a')",
        "ALTER TABLE notes ADD COLUMN stars INT DEFAULT 5",
        "ALTER TABLE notes RENAME COLUMN body TO words",
        "CREATE VIEW starred AS SELECT words, stars FROM notes WHERE stars > 1",
        "DROP TABLE parts",
    ):
        assert "error" not in db(text), text
    assert db("SELECT * FROM starred")["rows"] == [{"words": "a", "stars": 5}] * 2
    assert db("SELECT * FROM parts")["error"]["kind"] == "no_table"
    assert {one.key for one in db.state.diff() if one.table == "schema"} == {"notes", "starred", "parts"}
    db.state = twin
    assert db("SELECT * FROM notes")["error"]["kind"] == "no_table"
    assert db.cells("SELECT COUNT(*) FROM parts") == [[3]]


@pytest.mark.parametrize(
    ("dialect", "text", "cells"),
    [
        ("sqlite", "SELECT name FROM sqlite_master WHERE type = 'table'", [["makers"], ["parts"]]),
        ("postgres", "SELECT data_type FROM information_schema.columns WHERE column_name = 'price'", [["numeric"]]),
        ("mysql", "SHOW TABLES", [["makers"], ["parts"]]),
    ],
)
def test_the_catalogue_shows_the_episode_s_tables(shop, dialect, text, cells):
    assert shop(dialect).cells(text) == cells


def test_several_statements_all_last_or_none_does(shop):
    db = shop("postgres")
    assert "error" in db("DELETE FROM parts; SELECT nothing FROM parts")
    assert not db.state.diff()


def test_parameters_stay_text(shop):
    name = "x'); --"
    for dialect, slot in (("postgres", "$1"), ("mysql", "%s"), ("sqlite", "?")):
        db = shop(dialect)
        db(f"INSERT INTO makers (name) VALUES ({slot})", [name])
        assert db.state.get("makers", "3")["name"] == name


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("sqlite", "ATTACH '{}' AS other"),
        ("sqlite", "VACUUM INTO '{}'"),
        ("sqlite", "SELECT load_extension('{}')"),
        ("sqlite", "PRAGMA writable_schema = ON"),
        ("sqlite", "SELECT * FROM pragma_database_list"),
        ("sqlite", "SELECT tf_changed('parts', 1, NULL)"),
        ("sqlite", "CREATE TRIGGER t AFTER INSERT ON parts BEGIN SELECT 1; END"),
        ("postgres", "COPY parts TO '{}'"),
        ("postgres", "SELECT pg_read_file('{}')"),
        ("duckdb", "SELECT * FROM read_csv('{}')"),
        ("mysql", "SET GLOBAL max_connections = 1"),
    ],
)
def test_nothing_but_the_episode_s_tables_can_be_reached(shop, tmp_path, dialect, text):
    with pytest.raises(Unsupported):
        shop(dialect)(text.format(tmp_path / "file"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("{} SELECT COUNT(*) FROM n", "steps"),
        ("{} SELECT * FROM n", "10,000 rows"),
        ("{} INSERT INTO parts (price) SELECT i FROM n", "steps|changes more than"),
        ("SELECT hex(zeroblob(200000))", "262,144 bytes"),
        ("SELECT " + "1+" * 40_000 + "1", "characters"),
    ],
    ids=["steps", "rows", "changes", "value", "text"],
)
def test_a_statement_beyond_a_limit_is_turned_down_and_the_next_one_runs(shop, monkeypatch, text, limit):
    monkeypatch.setattr(sandbox, "MAX_STEPS", 1_000_000)
    db = shop("sqlite")
    with pytest.raises(Unsupported, match=limit):
        db(text.format("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"))
    assert db.cells("SELECT COUNT(*) FROM parts") == [[3]]
