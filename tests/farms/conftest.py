import pytest

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool, write_farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import TableSpec
from toolfarm.replay.canonical import canonical
from toolfarm.replay.table import Recording
from toolfarm.replay.trace import Call, Trace, text_result

RULES = """
def get(args):
    if not exists(db.notes[args.id]):
        return refuse("no such note", layout=1)
    return answer(db.notes[args.id])

def save(args):
    put(db.notes, {"id": args.id, "text": args.text})
    return answer({"saved": args.id})

def drop(args):
    delete(db.notes, {"id": args.id})
    return answer({"dropped": args.id})
"""
LAYOUTS = [
    {"error": False, "format": "json", "indent": None, "separators": [", ", ": "], "ascii": True, "floats": "python"},
    {"error": True, "format": "text"},
]
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}


def _notes(service, text="first", schema=SCHEMA, **packed):
    """An environment whose rules are written out, so that these tests do not depend on the learner."""
    tables = {"notes": TableSpec("notes", ("id",))}
    operations = {
        rule.operation: Operation(rule.operation, service, rule.operation, layouts=LAYOUTS, rule=rule.statements)
        for rule in parse_rules(RULES, "rules", tables)
    }
    operations["echo"] = Operation("echo", service, "echo", layouts=LAYOUTS)
    operations["echo"].replay.add(canonical({"id": "one"}, {}), Recording(0, 0, text_result("one"), "one"))
    tools = [PackedTool(service, {"name": name, "inputSchema": schema}, **packed) for name in operations]
    rows = {"notes": {"1": {"id": 1, "text": text}}}
    return PackedEnvironment(
        service, "operation", tools, Model(tables, operations), rows, {service: f"Mind {service}."}
    )


@pytest.fixture
def notes():
    return _notes


@pytest.fixture
def pack(tmp_path):
    def pack(*environments, out=tmp_path / "farm"):
        traces = [Trace("e", [Call("get", {"id": 1}, text_result("{}"), "pad")])]
        write_farm(out, environments or [_notes("pad")], graph={}, report={}, traces=traces, redaction={})
        return Farm.open(out)

    return pack
