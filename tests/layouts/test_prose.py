import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from layouts.readings import only, read, written

from toolfarm.environments.codecs import encoder
from toolfarm.environments.codecs.slots import number_writer
from toolfarm.synth.learn.parse.layouts import Vocabulary
from toolfarm.synth.learn.parse.layouts.prose import read_prose
from toolfarm.synth.learn.parse.layouts.prose.budget import Budget

WORDS = ["lamp", "desk", "window", "garden", "report", "invoice", "review", "paper", "green", "budget", "plan"]


def task(chance):
    return {
        "id": chance.randint(1, 999),
        "title": " ".join(chance.sample(WORDS, chance.randint(1, 4))).capitalize(),
        "status": chance.choice(["open", "closed", "in_progress"]),
        "price": chance.randint(100, 300_000) / 100,
        "due": chance.choice([None, f"2025-0{chance.randint(1, 9)}-1{chance.randint(0, 9)}"]),
        "tags": chance.sample(WORDS, chance.randint(0, 3)),
        "done": chance.random() < 0.4,
    }


def checklist(tasks):
    lines = [
        f"- [{'x' if t['done'] else ' '}] #{t['id']} {t['title']}" + (f" (due: {t['due']})" if t["due"] else "")
        for t in tasks
    ]
    return "\n".join([f"Found {len(tasks)} task{'s' * (len(tasks) != 1)}:", *lines]) if tasks else "No tasks found."


def numbered(tasks):
    blocks = [
        f"{n}. ID: {t['id']}\n   title: {t['title']}\n   price: ${t['price']:,.2f}\n   done: {t['done']}"
        + (f"\n   tags: {', '.join(t['tags'])}" if t["tags"] else "")
        for n, t in enumerate(tasks, 1)
    ]
    return "\n\n".join([f"Found {len(tasks)} record(s):", *blocks]) + "\n" if tasks else "No records found."


def markdown(tasks):
    rows = [f"| {t['id']} | {t['title']} | ${t['price']:,.2f} | {t['due'] or '-'} |" for t in tasks]
    return "\n".join(["| ID | Title | Price | Due |", "|---|---|---|---|", *rows]) if tasks else "Nothing here."


def padded(tasks):
    rows = [f"{t['id']:<5} {t['status']:<12} {t['title']}" for t in tasks]
    return "\n".join(["ID    STATUS       TITLE", "-" * 30, *rows]) if tasks else "No rows."


def sections(tasks):
    blocks = [f"ID: {t['id']}\nTitle: {t['title']}\nStatus: {t['status']}\nDue: {t['due']}" for t in tasks]
    return "Task list:\n" + "\n---\n".join(blocks) if tasks else "No tasks yet."


def embedded(tasks):
    return f"Query returned {len(tasks)} rows:\n{json.dumps(tasks, indent=2)}"


def json_lines(tasks):
    return "\n".join(map(json.dumps, tasks))


# For each way of writing a list: the field of a task that each name in the records should hold.
SHOWN = {
    checklist: {"done": "done", "id": "id", "text": "title", "due": "due"},
    numbered: {name: name for name in ("id", "title", "price", "done", "tags")},
    markdown: {name: name for name in ("id", "title", "price", "due")},
    padded: {name: name for name in ("id", "status", "title")},
    sections: {name: name for name in ("id", "title", "status", "due")},
    embedded: {name: name for name in task(random.Random(0))},
    json_lines: {name: name for name in task(random.Random(0))},
}


def filled(record):
    return {name: value for name, value in record.items() if value not in (None, [])}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("write", SHOWN, ids=lambda write: write.__name__)
def test_a_list_is_read_as_typed_records_and_new_ones_are_written_as_the_service_would(write, seed):
    chance = random.Random(seed)
    lists = [[task(chance) for _ in range(size % 5)] for size in range(40)]
    shown = [[{name: t[field] for name, field in SHOWN[write].items()} for t in tasks] for tasks in lists]
    layouts, values = read([write(tasks) for tasks in lists[:30]])
    assert [list(map(filled, value)) for value in values] == [list(map(filled, records)) for records in shown[:30]]
    for tasks, records in zip(lists[30:], shown[30:]):
        assert written(only(layouts), records) == write(tasks)


def test_a_numbered_list_that_never_had_two_items_is_still_a_list():
    chance = random.Random(0)
    tasks = [task(chance) | {"tags": []} for _ in range(8)]
    layouts, values = read([numbered([one]) for one in tasks] + [numbered([])])
    assert values[0] == [{name: tasks[0][name] for name in ("id", "title", "price", "done")}]
    assert written(only(layouts), values[0] + values[1]) == numbered(tasks[:2])


def test_a_line_that_only_some_results_have_is_a_flag():
    def receipt(number, late):
        return f"Book returned\nLoan: L-{number}\nFee: ${number / 4:.2f}" + "\n\nPlease return books on time." * late

    layouts, values = read([receipt(number, number % 2) for number in range(1, 9)])
    assert values[:2] == [{"loan": "L-1", "fee": 0.25, "please_return_books_on": True}, {"loan": "L-2", "fee": 0.5}]
    assert written(only(layouts), {"loan": "L-40", "fee": 10, "please_return_books_on": True}) == receipt(40, True)


def test_lines_with_no_fixed_order_follow_the_keys_of_the_record():
    layouts, values = read(
        ["Saved\nSize: 1\nColour: red", "Saved\nColour: blue\nSize: 2", "Saved\nSize: 3\nColour: tan"]
    )
    assert [list(value) for value in values[:2]] == [["size", "colour"], ["colour", "size"]]
    assert written(only(layouts), {"colour": "pink", "size": 9}) == "Saved\nColour: pink\nSize: 9"


def test_a_number_that_is_spelled_in_two_ways_carries_its_spelling():
    _, values = read([f"Wallet\nOwner: {n}\nBalance: {text}" for n, text in zip(WORDS, ["5.00", "$7.50", "1.25"])])
    assert [value["balance"] for value in values] == [5, 7.5, 1.25]
    assert values[0]["balance_format"] == values[2]["balance_format"] != values[1]["balance_format"]


def test_codes_that_look_like_numbers_stay_text():
    _, values = read([f"Address\nCity: {city}\nZip: {code}" for city, code in [("Salem", "01970"), ("Reno", "89501")]])
    assert [value["zip"] for value in values] == ["01970", "89501"]


def test_stored_text_of_many_lines_is_one_field():
    bodies = ["One line.", "First: this\n- then that\n\nand more", "Dear all,\nthe lift is out of order.", "Milk\nEggs"]
    texts = [f"Note {number}\nAuthor: {WORDS[number]}\nContent: {body}" for number, body in enumerate(bodies)]
    _, values = read(texts, [{"id": number, "content": body} for number, body in enumerate(bodies)])
    assert [value["content"] for value in values] == bodies


def test_a_list_on_one_line_is_a_list():
    _, values = read(["Shelves: north, east", "Shelves: west", "Shelves: north, east, south"])
    assert [value["shelves"] for value in values] == [["north", "east"], ["west"], ["north", "east", "south"]]


def test_refusals_and_one_line_messages_stay_text():
    texts = ["Error: no task 7", "Deleted task 3", "Deleted task 4", "Task 9 not found"]
    assert read(texts)[1] == texts


def test_a_spent_budget_leaves_texts_whole():
    chance = random.Random(0)
    texts = {numbered([task(chance), task(chance)]): {} for _ in range(5)}
    assert len(read_prose(texts, Vocabulary())) == 5
    assert read_prose(texts, Vocabulary(), Budget(10)) == {}


@pytest.mark.parametrize(
    ("picture", "number", "text"),
    [
        ("-${,.2}", -1234.5, "-$1,234.50"),
        ("${.2}", -3, "$-3.00"),
        ("+{short}%", 2.0, "+2%"),
        ("{float}", 15, "15.0"),
        ("{repr}", 15, "15"),
    ],
)
def test_a_picture_spells_a_number(picture, number, text):
    assert number_writer(picture)(number) == text


PIECES = [
    *("\n", "\n", "\n", "\n\n", "\r\n", " ", "  ", "\t", "- ", "1. ", "2. ", "## ", "| ", " | ", "---", "```", "**"),
    *("Name: ", "ID: ", "Tags: ", "Description: ", "Found 2 items:", "No items found.", "(", ")", "[", "]", ", ", "#"),
    *("oak", "elm tree", "7", "$1,200.50", "-0", "2025-01-02", "None", "True", '{"a": 1}', "['b']", "✅", "é", "."),
]
lines = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@pytest.mark.parametrize("seed", range(2, 6))
def test_any_texts_come_back_exactly(seed):
    chance, formats = random.Random(seed), Counter()
    for _ in range(60):
        base = chance.choices(PIECES, k=chance.randint(1, 30))
        variants = [[p if chance.random() < 0.85 else chance.choice(PIECES) for p in base] for _ in range(5)]
        texts = ["".join(variant * chance.randint(1, 2)) for variant in variants]
        layouts, _ = read(texts, [{"name": chance.choice(PIECES)} for _ in texts])
        formats.update(layout["format"] for layout in layouts)
    assert formats["prose"] > 50


@given(st.lists(lines | st.text(), min_size=1, max_size=5))
def test_arbitrary_texts_come_back_exactly(texts):
    read(texts)


@pytest.mark.parametrize("write", SHOWN, ids=lambda write: write.__name__)
def test_a_template_writes_any_value_that_a_rule_may_give(write):
    chance = random.Random(0)
    layouts, _ = read([write([task(chance) for _ in range(size % 4)]) for size in range(12)])
    encode = encoder(only(layouts))
    for value in (None, 3, "text", {}, [None, 1, []], [{"id": {"a": 1}, "price": "free", "tags": 1e308, "done": []}]):
        assert isinstance(encode(value)["content"][0]["text"], str)


def test_the_example_in_the_manual_is_read_as_it_says():
    page = (Path(__file__).resolve().parents[2] / "docs/layouts.md").read_text(encoding="utf-8")
    *texts, records = re.findall(r"```(?:text|json)\n(.*?)\n```", page, re.DOTALL)
    assert read(texts)[1] == [json.loads(records), []]


def test_a_zone_in_brackets_and_a_wording_for_nothing_are_no_part_of_a_value():
    def page(number, note):
        return f"Job {number}\nCreated: 2031-03-0{number} 06:45 (UTC)\n\nDescription:\n{note}"

    notes = ["Oil the hinge.", "No description provided", "Sand it, then paint it."]
    texts = [page(number, note) for number, note in enumerate(notes, 1)]
    layouts, values = read(texts, [{"description": "Oil the hinge."}] * 3)
    assert (values[1]["created"], values[1]["description"]) == ("2031-03-02 06:45", None)
    assert written(only(layouts), values[0] | {"description": None}) == page(1, notes[1])
