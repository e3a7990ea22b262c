import textwrap

import pytest

from toolfarm.common.values import ABSENT
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import Base, State, TableSpec

ROWS = {
    "pets": {
        "1": {"id": 1, "name": "Rex", "kind": "dog", "home": {"city": "Leeds"}, "_note": "hidden"},
        "2": {"id": 2, "name": "Tom", "kind": "cat", "home": {"city": "Porto"}},
        "3": {"id": 3, "name": "Fly", "kind": "Dog", "_unsure": True},
    },
    "vets": {"v1": {"id": "v1"}},
    "visits": {"1 | may": {"pet": 1, "month": "may", "fee": 30}},
    "session": {},
}
TABLES = {
    "pets": TableSpec("pets", ("id",)),
    "vets": TableSpec("vets", ("id",), complete=False, unseen=frozenset({"v2"})),
    "visits": TableSpec("visits", ("pet", "month")),
    "session": TableSpec("session", (), incidental=True),
}
LAYOUTS = [{"error": False, "format": "repr"}, {"error": True, "format": "text"}]


class Ruled:
    """One operation with a written rule, and a state for it to work on."""

    def __init__(self, body, seed=0):
        [rule] = parse_rules("def op(args):\n" + textwrap.indent(textwrap.dedent(body), "    "), "test", TABLES)
        self.operation = Operation("op", "s", "op", layouts=LAYOUTS, rule=rule.statements)
        self.model = Model(TABLES, {"op": self.operation})
        self.state = State(Base(TABLES, ROWS.__getitem__), seed)

    def __call__(self, **arguments):
        return self.model.answer(self.state, "s", "op", arguments)


@pytest.fixture
def rule():
    return Ruled


@pytest.fixture
def evaluate():
    def evaluate(expression, **arguments):
        return Ruled(f"return answer({{'value': {expression}}})")(**arguments).value.get("value", ABSENT)

    return evaluate
