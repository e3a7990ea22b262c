"""`--state` and `--grow`."""

import copy
import csv
import json
import re
import sqlite3
from contextlib import closing

import pytest
import shop
import sqlite_utils
from learning import exams, writing_services

import toolfarm
from toolfarm.errors import TraceError
from toolfarm.replay.trace import Trace, result_text
from toolfarm.synth.data.cells import CellReader, Unreadable
from toolfarm.synth.data.exports import read_export
from toolfarm.synth.data.importing import import_export
from toolfarm.synth.learn import learn

STRANGER = {"id": "C555", "name": "Zoë", "email": "zoe@shop.test", "city": "Oslo"}
ORDER = {"id": "O077", "customer_id": "C555", "sku": "SKU-10", "quantity": 12, "status": "pending"}


def world():
    real = shop.Shop()
    return {"customers": [*real.customers.values(), STRANGER], "orders": [*real.orders.values(), ORDER]}


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])


def as_json(folder):
    (folder / "dump.json").write_text(json.dumps(world()))


def as_objects_by_key(folder):
    tables = {
        name: {row["id"]: {k: v for k, v in row.items() if k != "id"} for row in rows} for name, rows in world().items()
    }
    (folder / "dump.json").write_text(json.dumps(tables))


def as_sqlite(folder):
    with closing(sqlite_utils.Database(folder / "dump.db")) as database:
        for name, rows in world().items():
            database[name].insert_all(row | {"internal": "x"} for row in rows)


def as_spreadsheets(folder):
    names = {"id": "ID", "customer_id": "Customer ID", "city": "Town"}
    for number, rows in enumerate(world().values()):
        rows = [{names.get(name, name.title()): value for name, value in row.items()} for row in rows]
        rows.append(dict.fromkeys(rows[0], "") | {"ID": "Total"})
        write_csv(folder / f"Sheet{number}.csv", rows, "cp1252", delimiter=";")
    (folder / "README.txt").write_text("Exported on Monday.")


@pytest.fixture(scope="module")
def lessons():
    traces = [Trace(one.id, [call for call in one.calls if call.service == "shop"]) for one in shop.record(25)]
    return traces, learn(traces, {"shop": shop.TOOLS["shop"]})


@pytest.fixture
def imported(lessons, tmp_path):
    def imported():
        traces, learned = lessons[0], copy.deepcopy(lessons[1])
        report = import_export(read_export([tmp_path]), learned, traces)
        return report, {key: row for rows in learned.rows.values() for key, row in rows.items()}

    return imported


@pytest.mark.parametrize("export", [as_json, as_objects_by_key, as_sqlite, as_spreadsheets])
def test_an_export_in_any_form_gives_the_records_in_their_recorded_shape(export, imported, tmp_path):
    export(tmp_path)
    report, rows = imported()
    assert json.dumps([rows["C555"], rows["O077"]]) == json.dumps([STRANGER, ORDER])
    assert (report.conflicts, [table["new"] for table in report.tables]) == ([], [1, 1])


def test_an_export_that_contradicts_the_recordings_wins_and_is_reported(imported, tmp_path):
    write_csv(tmp_path / "customers.csv", [row | {"city": "Bergen"} for row in world()["customers"][:1]])
    report, rows = imported()
    assert (rows["C100"]["city"], "C101" in rows) == ("Bergen", True)
    assert [(each["key"], each["recorded"], each["exported"]) for each in report.conflicts] == [
        ("C100", "Leeds", "Bergen")
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,customer_id,sku,quantity,status\nO1,C1,S,many,pending\n", "line 2: quantity is 'many'"),
        ("id,customer_id,sku,quantity,status\nO1,C1,S,1,pending\nO1,C1,S,2,pending\n", "line 3: a second, different"),
        ("planet,moons\nMars,2\n", "match no table"),
        ("id,sku\nO1,S,extra\n", "line 2: there are more cells"),
    ],
)
def test_a_bad_export_is_reported_with_its_place(imported, tmp_path, text, words):
    (tmp_path / "orders.csv").write_text(text)
    with pytest.raises(TraceError, match=f"orders.csv.*{words}"):
        imported()


@pytest.mark.parametrize(
    ("recorded", "cells", "expected"),
    [
        ([2.5], ["1.234,50", "7"], [1234.5, 7.0]),
        ([2], ["1,234", "N/A"], [1234, None]),
        ([True], ["YES", "0"], [True, False]),
        (["00123"], ["45"], ["00045"]),
        (["2031-01-02"], ["01/02/2031", "25/02/2031"], ["2031-02-01", "2031-02-25"]),
        (["2031-01-02T03:04:05Z"], ["2031-05-06 07:08:09"], ["2031-05-06T07:08:09Z"]),
        ([["a"]], ['["b"]', "c; d"], [["b"], ["c", "d"]]),
    ],
)
def test_cells_are_read_as_the_recordings_spell_their_field(recorded, cells, expected):
    reader = CellReader(recorded, cells, optional=False, flat=True)
    assert repr([reader.read(cell) for cell in cells]) == repr(expected)


@pytest.mark.parametrize(("recorded", "cell"), [(2.5, "1,234"), ("2031-01-02", "01/02/2031")])
def test_an_ambiguous_cell_is_never_guessed(recorded, cell):
    with pytest.raises(Unreadable, match="only one way"):
        CellReader([recorded], [cell], optional=False, flat=True).read(cell)


def test_a_farm_reads_and_writes_records_that_only_the_export_has(lessons, tmp_path):
    tables = world()
    tables["orders"].append(ORDER | {"id": "O078", "customer_id": "C100"})
    (tmp_path / "dump.json").write_text(json.dumps(tables))
    episode = toolfarm.build(lessons[0], tmp_path / "farm", state=tmp_path / "dump.json").episode()
    assert "O078" in [order["id"] for order in episode.call("list_orders", {"customer_id": "C100"}).value]
    answers = [
        episode.call("find_customer", {"email": STRANGER["email"]}),
        episode.call("cancel_order", {"order_id": "O077"}),
        episode.call("get_order", {"order_id": "O079"}),
    ]
    assert [answer.value for answer in answers] == [STRANGER, ORDER | {"status": "cancelled"}, "Error: order not found"]
    assert {answer.source for answer in answers} == {"state"}


def test_grown_records_have_the_recorded_shapes_and_working_references(lessons, tmp_path):
    farm = toolfarm.build(lessons[0], tmp_path / "farm", grow=20)
    environment, episode = farm.environments["shop"], farm.episode()
    grown = [row for table in environment.model.tables for row in environment.base.rows(table).values()]
    orders = [row for row in grown if row.get("_synthetic") and "sku" in row]
    assert len(orders) >= 20
    for row in orders:
        order = episode.call("get_order", {"order_id": row["id"]}).value
        customer = episode.call("get_customer", {"customer_id": order["customer_id"]}).value
        assert (list(order), list(customer)) == (list(ORDER), list(STRANGER))
        assert re.fullmatch(r"O\d+ C\d+ \w+@shop\.test", f"{order['id']} {customer['id']} {customer['email']}")
        assert episode.call("find_customer", {"email": customer["email"]}).value == customer
        assert order in episode.call("list_orders", {"customer_id": customer["id"]}).value
    assert episode.call("create_order", {"customer_id": "C100", "sku": "SKU-10", "quantity": 77}).value["id"] == "O524"
    table = next(iter(farm.report()["synthetic"]))
    with closing(sqlite3.connect(environment.path / "records.sqlite")) as database:
        assert database.execute(f"SELECT count(*) FROM {table} WHERE _synthetic").fetchone()[0] >= 20


def test_records_that_list_each_other_grow_together(tmp_path):
    farm = toolfarm.build(exams.record(writing_services.Orders, 25, "grow"), tmp_path / "farm", grow=8)
    [environment], episode = farm.environments.values(), farm.episode()
    rows = [row for table in environment.model.tables for row in environment.base.rows(table).values()]
    names = [row["name"] for row in rows if row.get("_synthetic") and "credit" in row]
    assert len(names) >= 8
    assert "_synthetic" not in result_text(episode.call("list_products").result)
    prices = {product["sku"]: product["price"] for product in episode.call("list_products").value}
    for name in names:
        [key] = episode.call("get_customer", {"name": name}).value["orders"]
        order = episode.call("get_order", {"order_id": key}).value
        assert (order["customer"], order["total"]) == (name, round(sum(prices[sku] for sku in order["skus"]), 2))
