"""Farms built from a server over real SQLite, in several layouts."""

import json
import re
import sqlite3

import pytest
import tabulate

from toolfarm import build
from toolfarm.environments.model.model import SOURCE
from toolfarm.errors import TraceError
from toolfarm.replay.trace import Call, Trace, result_text, text_result
from toolfarm.synth.data.dumps import read_dump
from toolfarm.synth.sql.recognition import sql_tools
from toolfarm.synth.tasks.synthesis import synthesize

WORLD = """
CREATE TABLE owners (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, town TEXT DEFAULT 'Hull');
CREATE TABLE pets (id INTEGER PRIMARY KEY, owner_id INTEGER, kind TEXT, meals INTEGER CHECK (meals < 9));
INSERT INTO owners VALUES (1, 'Ann', 'Hull'), (2, 'Bo', NULL), (3, 'Cy', 'Ayr');
INSERT INTO pets VALUES (1, 1, 'cat', 2), (2, 1, 'dog', 3), (3, 2, 'cat', 1), (4, 3, 'newt', 5);
"""
RECORDED = [
    ["SELECT * FROM owners", "SELECT * FROM pets WHERE id = 1", "SELECT * FROM pets WHERE id = 9", "SELECT * FROM pet"],
    ["UPDATE pets SET meals = meals + 2 WHERE id = 2", "SELECT * FROM pets WHERE id = 2", "SELECT age FROM pets"],
    ["INSERT INTO owners (name) VALUES ('Di')", "SELECT * FROM owners", "INSERT INTO owners (name) VALUES ('Bo')"],
    ["UPDATE pets SET meals = 4 WHERE owner_id = 1", "UPDATE pets SET meals = 12 WHERE id = 1"],
    ["SELECT p.id, o.name, p.kind FROM pets p JOIN owners o ON o.id = p.owner_id", "SELECT COUNT(*) AS n FROM pets"],
    ["DELETE FROM pets WHERE id = 1", "SELECT id, meals FROM pets WHERE id = 3", "DELETE FROM pets WHERE id = 7"],
]
NEW = [
    "SELECT name, town FROM owners WHERE id > 1 ORDER BY name DESC",
    "INSERT INTO owners (name) VALUES ('Ed'), ('Flo')",
    "SELECT * FROM owners WHERE id >= 4",
    "UPDATE pets SET meals = meals * 2 WHERE id = 2",
    "SELECT kind, meals FROM pets WHERE id = 2",
    "UPDATE pets SET meals = 9 WHERE id = 3",
    "INSERT INTO owners (name) VALUES ('Ann')",
    "SELECT name FROM owners WHERE id = 8",
    "SELECT colour FROM owners",
    "SELECT o.name, COUNT(*) AS pets FROM owners o JOIN pets p ON p.owner_id = o.id GROUP BY o.name",
]


def objects(names, rows):
    return [dict(zip(names, row)) for row in rows]


def lines(names, rows, separator):
    return [separator.join("NULL" if cell is None else str(cell) for cell in row) for row in (names, *rows)]


LAYOUTS = {
    "python tuples": lambda names, rows: repr(rows),
    "json envelope": lambda names, rows: json.dumps({"data": {"rows": objects(names, rows), "n": len(rows)}}, indent=2),
    "columns and lists": lambda names, rows: json.dumps({"columns": names, "rows": rows}, separators=(",", ":")),
    "json in prose": lambda names, rows: f"Got {len(rows)} rows:\n```json\n{json.dumps(objects(names, rows))}\n```",
    "commas": lambda names, rows: "\n".join(lines(names, rows, ",")),
    "markdown": lambda names, rows: (
        "\n".join(f"| {line} |" for line in lines(names, [["---"] * len(names), *rows], " | "))
        if rows
        else "Nothing found."
    ),
    "boxed": lambda names, rows: tabulate.tabulate(rows, names, "pretty"),
    "vertical": lambda names, rows: (
        "".join(
            f"{number}. row\n" + "".join(f"{name}: {cell}\n" for name, cell in zip(names, row)) + "\n"
            for number, row in enumerate(rows, 1)
        )
        + f"Result: {len(rows)} rows"
    ),
}


def served(statements, layout=LAYOUTS["json envelope"]):
    connection, calls = sqlite3.connect(":memory:"), []
    connection.executescript(WORLD)
    for text in statements:
        try:
            cursor = connection.execute(text)
            names = [column[0] for column in cursor.description or ()]
            result = text_result(layout(names, cursor.fetchall()) if names else f"Done: {cursor.rowcount} rows")
        except sqlite3.Error as error:
            result = text_result(f"Query failed ({error}).", is_error=True)
        calls.append(Call("run", {"sql": text}, result, "pets"))
    connection.close()
    return calls


def farm_of(folder, layout=LAYOUTS["json envelope"], **options):
    # Bare tuples name no columns, so only a description can.
    described = [["PRAGMA table_info(owners)", "PRAGMA table_info(pets)"]] * (layout is LAYOUTS["python tuples"])
    traces = [Trace(str(number), served(statements, layout)) for number, statements in enumerate(RECORDED + described)]
    return build(traces, folder / "farm", **{"forecast": False} | options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_new_statements_are_answered_as_the_server_would(tmp_path, layout):
    episode = farm_of(tmp_path, LAYOUTS[layout]).episode()
    for call in served(NEW, LAYOUTS[layout]):
        result = episode.call("run", call.arguments).result
        assert (result_text(result), result["isError"]) == (result_text(call.result), call.result["isError"])
    assert [(one["table"], one["op"]) for one in episode.diff()] == [("owners", "create")] * 2 + [("pets", "update")]
    episode.reset()
    assert episode.diff() == []


def timed(calls):
    for number, call in enumerate(calls):
        timing = [{"type": "text", "text": f"Took {(number + len(call.arguments['sql'])) / 97:.6f} ms"}]
        call.result["content"] += [] if call.result["isError"] else timing
    return calls


def test_a_recording_of_a_new_table_is_not_replayed_over_other_rows(tmp_path):
    def filled(toy):
        made = ["CREATE TABLE toys (name TEXT)", "INSERT INTO toys VALUES ('bone')"]
        return [*made, f"UPDATE toys SET name = '{toy}'", "SELECT * FROM toys"]

    recorded = [*RECORDED, filled("ball"), filled("rope")[:-1]]
    traces = [Trace(str(number), timed(served(statements))) for number, statements in enumerate(recorded)]
    episode = build(traces, tmp_path / "farm", forecast=False).episode()
    for call in served(filled("rope")):
        assert episode.call("run", call.arguments).result["content"][0] == call.result["content"][0]


def test_a_timing_in_a_block_of_its_own_is_made_up(tmp_path):
    traces = [Trace(str(number), timed(served(statements))) for number, statements in enumerate(RECORDED)]
    episode = build(traces, tmp_path / "farm", forecast=False).episode()
    timings = set()
    for call in served(NEW[:5]):
        said, timing = episode.call("run", call.arguments).result["content"]
        assert said == call.result["content"][0]
        assert re.fullmatch(r"Took \d\.\d+ ms", timing["text"])
        timings.add(timing["text"])
    assert len(timings) == 5


def test_a_number_that_two_counts_explain_is_the_one_that_its_label_names(tmp_path):
    traces = [Trace(str(number), served(statements)) for number, statements in enumerate(RECORDED)]
    for block in (call.result["content"][0] for trace in traces for call in trace.calls):
        block["text"] = re.sub(r"Done: (\d+) rows", r"Matched: \1, changed: \1", block["text"])
    episode = build(traces, tmp_path / "farm", forecast=False).episode()
    result = episode.call("run", {"sql": "UPDATE pets SET kind = 'cat' WHERE id < 3"}).result
    assert result_text(result) == "Matched: 2, changed: 1"


@pytest.mark.parametrize("repeat", [str, lambda text: text.rstrip(";")], ids=["as sent", "trimmed"])
def test_a_result_repeats_the_statement_as_the_server_does(tmp_path, repeat):
    def repeating(statements):
        calls = served([text + ";" * (number % 2 == 0) for number, text in enumerate(statements)])
        for call in calls:
            call.result["content"].append({"type": "text", "text": f"Ran: {repeat(call.arguments['sql'])}"})
        return calls

    traces = [Trace(str(number), repeating(statements)) for number, statements in enumerate(RECORDED)]
    episode = build(traces, tmp_path / "farm", forecast=False).episode()
    for call in repeating(NEW):
        assert episode.call("run", call.arguments).result["content"] == call.result["content"]


def test_a_cell_that_was_never_shown_is_a_guess_until_an_export_gives_it(tmp_path):
    query = {"sql": "SELECT meals FROM pets WHERE kind = 'newt'"}
    farm = farm_of(tmp_path)
    assert farm.episode().call("run", query).result["_meta"][SOURCE] == "guess"
    assert "do not show all of pets" in " ".join(farm.report()["notes"])
    (tmp_path / "dump.sql").write_text(WORLD)
    with sqlite3.connect(tmp_path / "pets.db") as connection:
        connection.executescript(WORLD)
    connection.close()
    (tmp_path / "pets.csv").write_text("id,owner_id,kind,meals\n1,1,cat,2\n2,1,dog,3\n3,2,cat,1\n4,3,newt,5\n")
    for name in ("dump.sql", "pets.db", "pets.csv"):
        farm = farm_of(tmp_path, state=tmp_path / name)
        assert farm.episode().call("run", query).value["data"]["rows"] == [{"meals": 5}], name
        assert "do not show" not in " ".join(farm.report()["notes"]), name


def test_an_export_with_two_rows_of_one_key_is_turned_down(tmp_path):
    (tmp_path / "pets.csv").write_text("id,owner_id,kind,meals\n1,1,cat,2\n1,1,dog,3\n")
    with pytest.raises(TraceError, match="line 3: a second row has the key '1'"):
        farm_of(tmp_path, state=tmp_path / "pets.csv")


def test_tasks_name_rows_as_a_person_would(tmp_path):
    (tmp_path / "dump.sql").write_text(WORLD)
    tasks = synthesize(farm_of(tmp_path, state=tmp_path / "dump.sql"), 3).tasks
    assert len(tasks) == 3
    assert not any(word in task.instruction for task in tasks for word in ("SELECT", "WHERE", " id "))


def test_tools_that_list_describe_and_only_read_follow_the_episode_s_tables(tmp_path):
    def columns(*names):
        return text_result(json.dumps([{"field": name, "type": kind} for name, kind in names]))

    owners = columns(("id", "INTEGER"), ("name", "TEXT"), ("town", "TEXT"))
    pets = columns(("id", "INTEGER"), ("owner_id", "INTEGER"), ("kind", "TEXT"), ("meals", "INTEGER"))
    calls = [
        Call("tables", {}, text_result("Tables: owners, pets"), "pets"),
        Call("columns", {"of": "owners"}, owners, "pets"),
        Call("columns", {"of": "pets"}, pets, "pets"),
        Call("look", {"sql": "DELETE FROM pets"}, text_result("DELETE is not allowed", is_error=True), "pets"),
        *(Call("look", call.arguments, call.result, "pets") for call in served(RECORDED[0])),
        *served(["CREATE TABLE toys (id INTEGER)"]),
    ]
    episode = build([Trace("1", calls)], tmp_path / "farm", forecast=False).episode()
    episode.call("run", {"sql": "CREATE TABLE vets (licence TEXT, fee REAL)"})
    assert result_text(episode.call("tables").result) == "Tables: owners, pets, vets"
    described = episode.call("columns", {"of": "vets"}).result
    assert result_text(described) == result_text(columns(("licence", "TEXT"), ("fee", "REAL")))
    assert result_text(episode.call("look", {"sql": "DROP TABLE owners"}).result) == "DROP is not allowed"
    assert [(one["table"], one["key"]) for one in episode.diff()] == [("sql_schema", "vets")]


def test_a_query_language_beside_other_tools_is_no_database():
    calls = [Call("query", {"q": "SELECT Id FROM Account"}, text_result("[]"))]
    calls += [Call("create_account", {"name": "Acme"}, text_result("{}"))] * 2
    assert sql_tools([{"name": "query", "description": "Run a SOQL query."}], calls) == {}
    assert sql_tools([], calls[:1])["query"].argument == "q"


@pytest.mark.parametrize(
    "dump",
    [
        "\\restrict x\nCREATE TABLE public.t (a integer, b text);\nALTER TABLE public.t OWNER TO me;\n"
        "COPY public.t (a, b) FROM stdin;\n-1\tit's;\\n\n2\t\\N\n\\.\n",
        "/*!40101 SET x=1 */;\nCREATE TABLE `t` (`a` int, `b` text, KEY `k` (`a`)) ENGINE=InnoDB;\n"
        "INSERT INTO `t` VALUES (-1,'it\\'s;\\n'),(2,NULL);",
        "CREATE TABLE t(a, b);\r\nINSERT INTO t VALUES(-1,replace('it''s;\\n','\\n',char(10)));\r\n"
        "INSERT INTO t(a,b) VALUES(2,NULL);",
    ],
    ids=["pg_dump", "mysqldump", "sqlite3"],
)
def test_each_database_s_dump_gives_the_same_rows(dump):
    ((name, table),) = read_dump(dump).items()
    assert (name, len(table.ddl)) == ("t", 1)
    assert [(int(row["a"]), row["b"]) for row in table.rows] == [(-1, "it's;\n"), (2, None)]
