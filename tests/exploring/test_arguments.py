import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolfarm.replay.trace import Call, text_result
from toolfarm.synth.explore import generators
from toolfarm.synth.explore.drawing import Drawer
from toolfarm.synth.explore.seen_records import Stock, decode, is_empty, is_refusal, records_in
from toolfarm.synth.explore.service import Tool
from toolfarm.synth.slots import Slot

TEXT = {"type": "string"}


def make_tool(name, properties, description="", writes=True, **schema):
    inputs = {"type": "object", "properties": properties, "required": list(properties)} | schema
    return Tool({"name": name, "description": description, "inputSchema": inputs}, writes)


def stocked(value):
    stock = Stock()
    for record in records_in(value, "thing"):
        stock.add(record)
    return stock


def draws(tool, shown=None, count=100, drawer=None, **options):
    drawer, stock = drawer or Drawer([tool], Random(0)), stocked(shown)
    return [drawer.draw(tool, stock, **options).arguments for _ in range(count)]


def test_arguments_meet_a_schema_with_references_alternatives_and_bounds():
    line = {"properties": {"size": {"type": "integer", "minimum": 10, "maximum": 12}}, "required": ["size"]}
    properties = {
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}, "minItems": 2},
        "mood": {"anyOf": [{"type": "null"}, {"enum": ["glad", "sad"]}]},
        "share": {"type": ["number", "null"], "exclusiveMinimum": -5, "maximum": -1},
        "both": {"allOf": [{"$ref": "#/$defs/line"}, {"properties": {"on": {"type": "boolean"}}, "required": ["on"]}]},
        "word": {"type": "string", "minLength": 30, "maxLength": 31},
    }
    tool = make_tool("plan", properties, **{"$defs": {"line": line}})
    drawn = draws(tool)
    assert [tool.check.breaches(arguments) for arguments in drawn] == [{}] * 100
    assert {arguments["mood"] for arguments in drawn} == {"glad", "sad"}


KEYWORDS = [
    "type",
    "properties",
    "items",
    "required",
    "$ref",
    "anyOf",
    "allOf",
    "enum",
    "minimum",
    "minItems",
    "format",
]
SCRAPS = st.sampled_from(["#", "#/properties/type", "array", "object", "integer", "date", 3, -1.5, True, None])
SCHEMAS = st.recursive(
    SCRAPS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner), max_leaves=12
)


@given(SCHEMAS)
def test_any_schema_however_wrong_gives_json_arguments(schema):
    tool = make_tool("plan", {"type": schema, "items": {"$ref": "#"}})
    drawer = Drawer([tool], Random(0))
    draft = drawer.draw(tool, Stock())
    drawer.spoil(draft)
    assert json.loads(json.dumps(draft.arguments)).keys() == {"type", "items"}


def test_a_key_comes_from_the_kind_of_record_that_its_name_says():
    shown = {"ships": [{"id": "S1"}, {"id": "S2"}], "ports": [{"id": "P1"}, {"id": "P2"}]}
    drawn = draws(make_tool("moor", {"ship_id": TEXT, "portId": TEXT}), shown)
    assert sum(one["ship_id"][0] == "S" and one["portId"][0] == "P" for one in drawn) >= 85


def test_the_fields_that_name_a_record_to_remove_belong_together():
    ropes = [{"start": f"post {n}", "finish": f"ring {n}"} for n in range(20)]
    drawn = draws(make_tool("remove_rope", {"start": TEXT, "finish": TEXT}), {"ropes": ropes})
    assert sum(one in ropes for one in drawn) >= 75


def test_the_focus_picks_the_record():
    tool = make_tool("get_ship", {"ship_id": TEXT}, writes=False)
    drawn = draws(tool, {"ships": [{"id": f"S{n}"} for n in range(50)]}, focus=["S7"])
    assert drawn.count({"ship_id": "S7"}) >= 75


def test_a_refusal_teaches_the_values_that_it_lists():
    tool = make_tool("paint", {"shade": TEXT})
    drawer, accepted = Drawer([tool], Random(0)), []
    for _ in range(60):
        draft = drawer.draw(tool, Stock())
        accepted.append(draft.arguments["shade"] in ("teal", "rust"))
        complaint = "" if accepted[-1] else "shade must be one of teal, rust."
        drawer.learn(draft, success=accepted[-1], complaint=complaint)
    assert not accepted[0]
    assert sum(accepted[30:]) >= 27


def test_descriptions_and_earlier_recordings_give_examples():
    tool = make_tool("paint", {"shade": TEXT, "mix": TEXT}, 'Args:\n  shade: One of "teal", "rust".\n  mix: A recipe.')
    drawer = Drawer([tool], Random(0))
    drawer.recall(
        [Call("paint", {"mix": "2:1+w"}, text_result("Done")), Call("paint", {"mix": "?"}, text_result("Error"))]
    )
    drawn = draws(tool, drawer=drawer)
    assert {"teal", "rust"} <= {one["shade"] for one in drawn}
    assert {one["mix"] for one in drawn} & {"2:1+w", "?", "teal"} == {"2:1+w"}


def test_no_address_or_path_is_taken_from_a_description_or_made_by_changing_a_real_one():
    places = ["https://shop.test/a", "shop.test", "ada@shop.test", "/srv/data1", "../up", "192.0.2.7", "localhost:80"]
    assert generators.examples_in(" ".join(f'"{place}"' for place in [*places, "plain"])) == ["plain"]
    rng = Random(0)
    for name in ("url", "email", "path", "host"):
        made = [generators.spoil(place, Slot(name, "string", {}), rng) for place in places]
        assert all(".invalid" in text or not set(text) & set("/@:0123456789") for text in made)


@pytest.mark.parametrize(
    ("text", "column", "values"),
    [
        ('{"data": {"ships": [{"id": 7}, {"id": 8}]}}', ("ship", "id"), [7, 8]),
        ("[{'id': 'S1', 'open': True}]", ("thing", "id"), ["S1"]),
        ('{"S1": {"crew": 3}, "S2": {"crew": 4}}', ("thing", "id"), ["S1", "S2"]),
        ("Ship ID: S-1\nCrew: 3\nShip ID: S-2\nCrew: 4", ("thing", "ship_id"), ["S-1", "S-2"]),
        ("Ships:\n  SHIP-12 - Heron\n  SHIP-13 - Tern", ("thing", "id"), ["SHIP-12", "SHIP-13"]),
        ("- heron\n- tern", ("thing", "name"), ["heron", "tern"]),
    ],
)
def test_values_are_found_in_json_python_and_prose(text, column, values):
    assert stocked(decode(text_result(text))).values(column) == values


@pytest.mark.parametrize(
    ("text", "refused", "empty"),
    [
        ('{"ok": false, "message": "no"}', True, False),
        ("Ship S9 not found", True, False),
        ('{"ships": [], "total": 0}', False, True),
        ("No ships found.", False, True),
        ('{"id": "S1", "crew": [], "error": null}', False, False),
    ],
)
def test_refusals_and_empty_answers_are_told_without_is_error(text, refused, empty):
    result = text_result(text)
    assert (is_refusal(result, decode(result)), is_empty(result, decode(result))) == (refused, empty)
