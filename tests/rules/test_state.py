import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolfarm.common.values import ABSENT, dig, key_text, leaves, same
from toolfarm.environments.store.deltas import apply, delta
from toolfarm.environments.store.state import Base, State, TableSpec
from toolfarm.replay.canonical import canonical, schema_defaults
from toolfarm.replay.table import Recording, ReplayTable

INITIAL = {key: {"id": key, "colour": colour} for key, colour in zip("abcd", ["red", "Red", "blue", "red"])}
EDITS = st.lists(st.tuples(st.sampled_from("abcdefg"), st.sampled_from(["red", "RED", "blue", None])), max_size=12)


def fresh_state(**spec):
    return State(Base({"t": TableSpec("t", ("id",), **spec)}, lambda _: dict(INITIAL)))


def edit(state, plain, edits):
    for key, colour in edits:
        if colour is None:
            state.delete("t", key)
            plain.pop(key, None)
        else:
            plain[key] = {"id": key, "colour": colour}
            state.put("t", key, plain[key])


def check(state, plain):
    assert list(state.rows("t").items()) == list(plain.items())
    assert [state.get("t", key) for key in "abcdefg"] == [plain.get(key) for key in "abcdefg"]
    assert state.having("t", "colour", "Red") == [row for row in plain.values() if row["colour"].lower() == "red"]
    changes = {key: (INITIAL.get(key), plain.get(key)) for key in "abcdefg" if INITIAL.get(key) != plain.get(key)}
    assert {change.key: (change.before, change.after) for change in state.diff()} == changes


@given(EDITS, EDITS)
def test_an_overlay_and_its_fork_each_behave_as_a_private_copy(first, second):
    state, plain = fresh_state(), dict(INITIAL)
    edit(state, plain, first)
    check(state, plain)
    fork, forked = state.fork(), dict(plain)
    edit(fork, forked, second)
    check(fork, forked)
    check(state, plain)
    restored = State(state.base)
    list(apply(restored, json.loads(json.dumps([delta(State(state.base), state), delta(state, fork)]))))
    check(restored, forked)
    assert restored.layer("t").gone == fork.layer("t").gone
    assert list(restored.layer("t").changed) == list(fork.layer("t").changed)
    check(State(state.base), INITIAL)


def test_read_marks_and_incidental_tables_last_but_are_in_no_diff():
    for state in fresh_state(marks=("seen",)), fresh_state(incidental=True):
        state.put("t", "a", {**INITIAL["a"], "seen": True})
        assert (state.get("t", "a")["seen"], state.diff()) == (True, [])


def test_only_a_call_that_changes_something_moves_the_clock():
    state = fresh_state()
    state.commit(state.fork(), b"read")
    changed = state.fork()
    changed.delete("t", "a")
    state.commit(changed, b"write")
    assert (state.ticks, state.get("t", "a")) == (1, None)


def test_a_key_has_one_spelling():
    assert [key_text(value) for value in (7, 7.0, "7", 7.5, True, ABSENT)] == ["7", "7", "7", "7.5", "true", ""]
    assert TableSpec("t", ("a", "b")).key_of({"a": 1.0, "b": "x"}) == "1 | x"


def test_paths_lead_through_objects_and_lists():
    value = {"a": [{"b": 1}, {}, {"b": [2]}], "c.d": None}
    assert [dig(value, path) for path in ("a.b", "c.d", "x.y", "")] == [[1, [2]], None, ABSENT, value]
    assert list(leaves(value)) == [1, 2, None]


@pytest.mark.parametrize(
    ("left", "right", "equal"),
    [
        ({"a": [0.1 + 0.2]}, {"a": [0.3]}, True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1.0}, True),
        ([1], [1, 2], False),
        (0, False, False),
        ("1", 1, False),
        pytest.param(10**400, 1.5, False, id="huge"),
    ],
)
def test_sameness_forgives_rounding_noise_alone(left, right, equal):
    assert same(left, right) is equal


def test_calls_that_mean_the_same_have_one_key():
    defaults = schema_defaults({"properties": {"page": {"default": 1}, "odd": True}})
    key = canonical({"a": {"x": 1, "y": [2]}, "b": "z"}, defaults)
    assert canonical({"b": "z", "page": 1.0, "_meta": {}, "a": {"y": [2.0], "x": 1}}, defaults) == key
    others = [{"page": 2}, {"page": "1"}, {"page": True}, {"b": "Z"}, {"b": 2**70}, {"b": "\ud800"}]
    keys = {canonical({"a": {"x": 1, "y": [2]}, "b": "z"} | other, defaults) for other in others}
    assert len(keys - {key}) == len(others)


def test_the_nearest_recordings_name_the_arguments_that_differ():
    table = ReplayTable()
    for city, day in ("Porto", "monday"), ("Leeds", "monday"), ("Leeds", "friday"):
        table.add(canonical({"city": city, "day": day}, {}), Recording(0, 0))
    assert table.find(canonical({"city": "Turin"}, {})) == []
    assert table.nearest(canonical({"city": "Porto", "day": "sunday"}, {}), 1) == [
        {"arguments": {"city": "Porto", "day": "monday"}, "differs": ["day"]}
    ]
