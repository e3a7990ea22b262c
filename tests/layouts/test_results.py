import gzip
import json
from collections import defaultdict
from importlib.resources import files

import pytest
from layouts.readings import only, read, written

from toolfarm.environments.codecs import encoder

IMAGE = {"type": "image", "data": "aGVsbG8=", "mimeType": "image/png"}
RESOURCE = {"type": "resource", "resource": {"uri": "notes://1", "text": "Buy milk"}}
ROWS = [{"id": 1, "name": "Oak"}, {"id": 2, "name": "Elm"}, {"id": 3, "name": "Ash"}]


def blocks(*parts, **rest):
    return {"content": [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts], **rest}


@pytest.mark.parametrize(
    "result_of",
    [
        lambda rows: blocks(json.dumps(rows), structuredContent={"result": rows}),
        lambda rows: blocks(json.dumps(rows), structuredContent={"content": json.dumps(rows)}),
        lambda rows: blocks(*map(json.dumps, rows)),
        lambda rows: blocks(*map(json.dumps, rows), structuredContent={"result": rows}, isError=False),
        lambda rows: blocks({"type": "text", "text": json.dumps(rows), "annotations": {"audience": ["user"]}}),
    ],
    ids=["wrapped", "repeated text", "a block each", "a block each, wrapped", "annotated"],
)
def test_a_list_is_one_value_however_the_result_holds_it(result_of):
    recorded = [ROWS[:2], ROWS[:1], [], ROWS[1:]]
    layouts, values = read([result_of(rows) for rows in recorded])
    assert values == recorded
    assert encoder(only(layouts))(ROWS) == result_of(ROWS)


def test_structured_content_that_says_more_than_the_text_is_the_value():
    def result_of(count):
        return blocks("Removed", structuredContent={"message": "Removed", "count": count})

    layouts, values = read([result_of(1), result_of(2)])
    assert values[1] == {"message": "Removed", "count": 2}
    assert encoder(only(layouts))({"message": "Removed", "count": 5}) == result_of(5)


def test_text_and_unrelated_structured_content_are_both_kept():
    _, values = read([blocks(f"Saved {row['name']}", structuredContent=row | {"name": "x"}) for row in ROWS])
    assert values[0] == {"text": "Saved Oak", "data": {"id": 1, "name": "x"}}


def test_a_message_and_its_data_are_named_parts():
    layouts, values = read([blocks("Saved", json.dumps(row)) for row in ROWS[:2]])
    assert values[0] == {"text": "Saved", "data": ROWS[0]}
    assert encoder(only(layouts))({"text": "Saved", "data": ROWS[2]}) == blocks("Saved", json.dumps(ROWS[2]))


def test_images_and_resources_come_back_unchanged():
    _, values = read([blocks(IMAGE), blocks(RESOURCE, IMAGE), blocks("A chart", IMAGE)])
    assert values == [[IMAGE], [RESOURCE, IMAGE], {"text": "A chart", "attachment": IMAGE}]


def test_errors_have_a_layout_of_their_own_without_structured_content():
    layouts, _ = read([blocks(json.dumps(ROWS[0]), structuredContent=ROWS[0]), blocks("No tree 9", isError=True)])
    assert encoder(layouts[1])("No tree 4") == blocks("No tree 4", isError=True)


def _assert_recordings_come_back(path):
    by_tool = defaultdict(list)
    for line in gzip.decompress(path.read_bytes()).splitlines()[:40]:
        for call in json.loads(line)["calls"]:
            by_tool[call.get("service"), call["tool"]].append(call)
    formats = set()
    for calls in by_tool.values():
        layouts, _ = read([call["result"] for call in calls], [call["arguments"] for call in calls])
        formats.update(layout["format"] for layout in layouts)
    return formats


def test_the_bundled_recordings_come_back_exactly():
    assert "json" in _assert_recordings_come_back(files("toolfarm.environments") / "bundled/recordings.jsonl.gz")


@pytest.mark.parametrize(
    ("exam", "expected"),
    [("banking", "prose"), ("files", "prose"), ("office", "yaml"), ("helpdesk", "repr"), ("memory", "json")],
)
def test_real_recordings_come_back_exactly(shared, exam, expected):
    assert expected in _assert_recordings_come_back(shared / "exams" / exam / "learn.jsonl.gz")


def test_a_block_for_each_group_is_one_list_with_a_wording_for_none():
    def blocks(tasks):
        stages = dict.fromkeys(stage for _, stage in tasks)
        texts = [f"{one}:\n" + "\n".join(f"  T-{n} - Job {n}" for n, own in tasks if own == one) for one in stages]
        return {"content": [{"type": "text", "text": text} for text in texts or ["No tasks found."]]}

    boards = [[], [(1, "Open")], [(2, "Open"), (4, "Open"), (3, "Done")], [(5, "Open"), (6, "Held"), (7, "Done")]]
    layouts, values = read([blocks(tasks) for tasks in boards])
    assert [len(value) for value in values] == [0, 1, 3, 3]
    assert encoder(only(layouts))(values[2][:1] + values[3][2:]) == blocks([(2, "Open"), (7, "Done")])


@pytest.mark.parametrize("repeats_key", [False, True])
def test_records_under_their_ids_are_a_list(repeats_key):
    def result_of(rows):
        records = {row["id"]: {**(row if repeats_key else {"name": row["name"]}), "height": 3} for row in rows}
        return json.dumps({"total": len(rows), "trees": records})

    layouts, values = read([result_of(ROWS[:2]), result_of([]), result_of(ROWS[1:])])
    assert values[0] == {"total": 2, "trees": [row | {"height": 3} for row in ROWS[:2]]}
    assert written(only(layouts), {"total": 3, "trees": [row | {"height": 3} for row in ROWS]}) == result_of(ROWS)
