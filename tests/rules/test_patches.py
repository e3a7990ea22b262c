import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolfarm.environments.store.patches import patch, patched

scalars = st.sampled_from([None, True, 1, 1.0, 0, -0.0, 0.0, "", "a" * 70, "a" * 70 + "b", "b" + "a" * 140, 2**70])
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(st.sampled_from("abc"), v, max_size=3), max_leaves=6
)


@settings(max_examples=200)
@given(values, values, values)
def test_a_patch_gives_exactly_the_new_value_and_leaves_the_old(shared, first, second):
    for old, new in [(first, second), ([shared, first], [shared, second, shared]), ({"a": first}, {"a": second})]:
        before = repr(old)
        assert repr(patched(old, json.loads(json.dumps(patch(old, new))))) == repr(new)
        assert repr(old) == before


ITEMS = [{"text": f"note {number}"} for number in range(500)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ITEMS, ["new", *ITEMS]),
        (ITEMS, [*copy.deepcopy(ITEMS), "new"]),
        (ITEMS, ITEMS[:100] + ITEMS[101:]),
        ([0, {"replies": ITEMS}], [0, {"replies": [*ITEMS, "new"]}]),
        ("line\n" * 500, "line\n" * 200 + "new" + "line\n" * 300),
        (dict.fromkeys(map(str, range(500))), dict.fromkeys(map(str, range(501)))),
    ],
    ids=["prepend", "append to a copy", "remove", "nested", "text", "object"],
)
def test_a_small_change_to_a_large_value_is_a_small_patch(old, new):
    change = patch({"field": old}, {"field": new})
    assert len(json.dumps(change)) < 60
    assert patched({"field": old}, change) == {"field": new}
