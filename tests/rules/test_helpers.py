import pytest

from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.rules.printer import show_rules
from toolfarm.environments.rules.syntax import tables_read, tables_written
from toolfarm.environments.store.state import Base, State, TableSpec
from toolfarm.errors import RuleError

TABLES = {"pets": TableSpec("pets", ("id",), unseen=frozenset({"9"})), "counts": TableSpec("counts", ())}
ROWS = {"pets": {"1": {"id": 1, "name": "Rex"}}, "counts": {"": {"last": 1}}}
LAYOUTS = [{"error": False, "format": "repr"}, {"name": "error", "error": True, "format": "text"}]
RULES = """
def get(args):
    pet = 5
    return answer([shown(existing(args.id)), pet])

def add(args):
    ids = [next_id() for name in args.names]
    keep()
    put(db.pets, {"id": ids[0], "name": args.names[0]})
    existing(args.parent)
    return answer(ids)

@helper
def existing(id):
    pet = db.pets[id]
    if not exists(pet):
        return refuse(text("No pet ", id), layout="error")
    return pet

@helper
def shown(pet):
    return {**pet, "url": text("/pets/", pet.id)}

@helper
def next_id():
    put(db.counts, {"last": after.counts[()].last + 1})
    return after.counts[()].last
"""


def parsed(text):
    return {rule.operation: rule.statements for rule in parse_rules(text, "rules.txt", TABLES)}


@pytest.fixture
def call():
    operations = {name: Operation(name, "", name, layouts=LAYOUTS, rule=rule) for name, rule in parsed(RULES).items()}
    model, state = Model.from_files(Model(TABLES, operations).files()), State(Base(TABLES, ROWS.get))
    return lambda tool, **arguments: model.answer(state, "", tool, arguments)


def test_a_helper_gives_a_value_and_has_its_own_names(call):
    assert call("get", id=1).value == [{"id": 1, "name": "Rex", "url": "/pets/1"}, 5]


def test_a_helper_refuses_for_the_whole_call_in_a_named_layout(call):
    assert call("get", id=2).result["content"][0]["text"] == "No pet 2"
    assert call("get", id=2).result["isError"]


def test_an_unseen_record_is_a_miss_through_a_helper_too(call):
    assert call("get", id=9).source == "miss"


def test_a_refusal_undoes_only_the_writes_after_keep(call):
    refused = call("add", names=["a", "b"], parent=7)
    assert refused.refused and [change.table for change in refused.changes] == ["counts"]
    assert call("add", names=["c"], parent=1).value == [4]


def test_tables_are_found_through_helpers():
    rules = parsed(RULES)
    assert tables_read(rules["get"]) == {"pets"} and tables_written(rules["add"]) == {"pets", "counts"}


def test_printing_keeps_each_helper_once_and_tells_namesakes_apart():
    rules = parsed(RULES)
    assert parsed(show_rules(rules)) == rules
    rules |= parsed("@helper\ndef shown(x):\n    return x\ndef other(args):\n    return answer(shown(1))")
    assert "return answer(shown_2(1))" in show_rules(rules)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@helper\ndef a():\n    return b()\n@helper\ndef b():\n    return a()", "rules.txt:6:12: .* a uses b uses a"),
        ("@helper\ndef a(x):\n    return x\ndef op(args):\n    return answer(a())", "wrong number"),
        ("def a(x, y):\n    return x", "takes only `args`"),
        ("@helper\ndef a():\n    return y", "no variable named 'y'"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(RuleError, match=message):
        parsed(text)
