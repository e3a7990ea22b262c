"""An episode's records as a SQLite file."""

import contextlib
import sqlite3

import pytest

from toolfarm.environments.sql.declared import declared_tables
from toolfarm.environments.store.export import Export
from toolfarm.environments.store.state import Base, State, TableSpec
from toolfarm.errors import NotFoundError


def query(content, sql):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(content)
        return connection.execute(sql).fetchall()


def exported(rows, **specs):
    with contextlib.closing(
        Export({"": State(Base(specs, lambda name: rows.get(name, {})))}, declared_tables)
    ) as export:
        return export.connection.serialize()


def test_the_file_has_the_rows_as_the_episode_has_them_now(pack):
    episode = pack().episode()
    early = episode.fork()
    episode.call("save", {"id": 2, "text": {"tags": ["a"]}})
    episode.call("drop", {"id": 1})
    assert query(episode.database("pad"), "SELECT id, text ->> '$.tags[0]' FROM notes") == [(2, "a")]
    assert query(early.database(), "SELECT * FROM notes") == [(1, "first")]
    episode.call("drop", {"id": 2})
    assert query(episode.database(), "SELECT count(text) FROM notes") == [(0,)]
    with pytest.raises(NotFoundError, match="no environment 'other'"):
        episode.database("other")


def test_tables_of_one_name_get_their_environments_and_toolfarms_own_are_left_out(pack, notes):
    episode = pack(notes("pad"), notes("jotter")).episode()
    episode.state("pad").put("__own", "key", {})
    tables = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1"
    assert query(episode.database(), tables) == [("jotter__notes",), ("pad__notes",)]
    assert query(episode.database("pad"), tables) == [("notes",)]
    assert query(exported({}), tables) == []
    episode.state("pad").put("made by SQL", "1", {"a": 1})
    assert query(episode.database(), 'SELECT a FROM "made by SQL"') == [(1,)]
    assert [change["table"] for change in episode.diff()] == ["made by SQL"]


def test_keys_and_references_are_declared():
    content = exported(
        {"people": {"a": {"id": "a"}}, "pets": {"1": {"id": 1, "owner": "a"}}},
        people=TableSpec("people", ("id",)),
        pets=TableSpec("pets", ("id",), references={"owner": "people"}),
        settings=TableSpec("settings", ()),
    )
    assert query(content, "SELECT name, type, pk FROM pragma_table_info('pets')") == [
        ("id", "INTEGER", 1),
        ("owner", "TEXT", 0),
    ]
    assert query(content, """SELECT "table", "from" FROM pragma_foreign_key_list('pets')""") == [("people", "owner")]
    assert query(content, "SELECT count(*) FROM settings") == [(0,)]


def test_a_sql_services_tables_follow_its_schema_as_it_is_now():
    def table(name, *columns, **more):
        return {"name": name, "columns": [{"name": column} for column in columns], **more}

    keyed = table("people", "name", "id", "note", constraints=[{"kind": "primary", "columns": ["id"]}])
    rows = {
        "schema": {"people": keyed, "old": table("old", "a")},
        "__schema": {"settings": {"dialect": "sqlite"}},
        "people": {"1": {"id": 1, "name": "Ada", "_unsure": ["note"]}},
    }
    state = State(Base({name: TableSpec(name, ("name",)) for name in (*rows, "old")}, lambda name: rows.get(name, {})))
    state.delete("schema", "old")
    state.put("schema", "new", table("new", "b", "c"))
    with contextlib.closing(Export({"": state}, declared_tables)) as export:
        assert list(export.tables) == ["schema", "people", "new"]
        content = export.connection.serialize()
    assert query(content, "SELECT * FROM people") == [("Ada", 1, None)]
    assert query(content, "SELECT name FROM pragma_table_info('people') WHERE pk") == [("id",)]
    assert query(content, "SELECT b, c FROM new") == []


def test_awkward_names_values_and_keys_all_arrive():
    values = [2, "2", 2.5, True, None, 2**70, "\ud800", [1]]
    rows = {str(at): {"id": None, 'a"; --': value, "A__ --": at} for at, value in enumerate(values)}
    content = exported({'x"y': rows}, **{'x"y': TableSpec('x"y', ("id",))})
    cells = [2, "2", 2.5, 1, None, str(2**70), "\\ud800", "[1]"]
    assert query(content, "SELECT * FROM x_y") == [(None, cell, at, str(at)) for at, cell in enumerate(cells)]
