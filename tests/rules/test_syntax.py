import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolfarm.environments.rules.nodes import Lookup, typed
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.rules.printer import show_rule
from toolfarm.environments.rules.syntax import NOTHING, SPREAD, TRUE, call, get, lit, tables_read, tables_written, var
from toolfarm.errors import RuleError

SIGNS = ["+", "-", "*", "/", "==", "!=", "<", ">=", "in", "get", "default"]
TEXTS = st.text(max_size=4) | st.sampled_from(["class", "a b", "db", "line\nbreak", "\ud800", "long " * 20])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)
WHEN = st.sampled_from(["db", "after"])
X = var("x")


def _compound(inner):
    # A list or object of literals reads back as one literal, so each of these holds a variable.
    return st.one_of(
        st.builds(call, st.sampled_from(SIGNS), inner, inner),
        st.builds(call, st.sampled_from(["not", "len"]), inner),
        st.builds(get, inner, TEXTS),
        st.tuples(st.sampled_from(["and", "or"]), inner, inner),
        st.tuples(st.just("if"), inner, inner, inner),
        st.tuples(st.just("list"), inner, st.just(X), inner),
        st.tuples(st.just("dict"), inner | st.just(SPREAD), inner, st.builds(lit, TEXTS), st.just(X)),
        st.tuples(st.just("each"), st.just("x"), inner, inner | st.just(TRUE), inner),
        st.builds(lambda when, key: ("row", when, "pets", *key), WHEN, st.lists(inner, max_size=2)),
    )


LEAVES = st.builds(lit, VALUES) | st.sampled_from([X, var("args"), NOTHING, ("rows", "db", "pets")])
EXPRESSIONS = st.recursive(LEAVES, _compound, max_leaves=8)
STATEMENTS = st.recursive(
    st.tuples(st.just("let"), st.just("x"), EXPRESSIONS)
    | st.tuples(st.sampled_from(["put", "delete"]), st.just("pets"), EXPRESSIONS)
    | st.tuples(st.just("return"), st.sampled_from(["answer", "refuse", "miss"]), st.integers(0, 2), EXPRESSIONS)
    | st.just(("doubt",)),
    lambda inner: (
        st.tuples(st.just("for"), st.just("x"), EXPRESSIONS, st.lists(inner, max_size=2))
        | st.tuples(st.just("when"), EXPRESSIONS, st.lists(inner, max_size=2), st.lists(inner, max_size=2))
    ),
    max_leaves=3,
)


@given(TEXTS, st.lists(STATEMENTS, max_size=3))
def test_a_printed_rule_reads_back_as_the_same_tree(name, statements):
    block = [("let", "x", lit(0)), *statements]
    [rule] = parse_rules(show_rule(name, block), "rules.txt", ["pets"])
    assert (rule.operation, repr(rule.statements)) == (name, repr(block))


def test_a_rule_prints_as_a_person_would_write_it():
    text = """\
@operation("pets/rename")
def rule(args):
    pet = db.pets[args.id]
    if not exists(pet) or args["new name"] not in [one.name for one in db.names if one.free]:
        return refuse("no", layout=1)
    put(db.pets, {**pet, "age": (pet.age + 1) * 2})
    return answer(after.pets[args.id])
"""
    [rule] = parse_rules(text, "rules.txt", ["pets", "names"])
    assert show_rule(rule.operation, rule.statements) == text
    assert (tables_read(rule.statements), tables_written(rule.statements)) == ({"pets", "names"}, {"pets"})


@pytest.mark.parametrize(
    ("line", "place", "words"),
    [
        ("return answer(1", "3:18", "never closed"),
        ("return answer(db.pest)", "3:19", "no table named 'pest'. Did you mean pets?"),
        ("return answer(lenn(args))", "3:19", "no function named 'lenn'. Did you mean len"),
        ("return answer(arg.id)", "3:19", "no variable named 'arg'. Did you mean args?"),
        ("return answer(lower(1, 2))", "3:19", "lower has the wrong number of arguments"),
        ("return answer(default())", "3:19", "default has the wrong number of arguments"),
        ("return answer(select(db.pets))", "3:19", "select has the wrong number of arguments"),
        ("return answer(added('pest'))", "3:25", "no table named 'pest'"),
        ("return 1", "3:5", "a rule returns"),
        ("import os", "3:5", "a statement is"),
        ("while True: pass", "3:5", "a statement is"),
        ("x = args.name.lower()", "3:9", "not an expression of the rule language"),
        ("x = 1 < 2 < 3", "3:9", "not an expression of the rule language"),
        ("x = open('f')", "3:9", "no function named 'open'"),
        ("x = 1e999", "3:9", "not an expression of the rule language"),
    ],
)
def test_a_mistake_is_reported_with_its_place(line, place, words):
    with pytest.raises(RuleError) as raised:
        parse_rules(f"# A comment.\ndef op(args):\n    {line}\n", "overrides.txt", ["pets"])
    assert str(raised.value).startswith(f"overrides.txt:{place}: ")
    assert words in str(raised.value)


@pytest.mark.parametrize("text", ["x = 1", "@cache\ndef op(args): pass", "\0", "def op(args): x = " + "-" * 9999 + "1"])
def test_what_is_no_rule_is_refused(text):
    with pytest.raises(RuleError, match=r"^overrides\.txt"):
        parse_rules(text, "overrides.txt", [])


def test_a_typed_node_is_its_plain_tuple_with_named_fields():
    plain = ("row", "db", "pets", ("lit", 1), ("lit", 2))
    node = typed(plain)
    assert node == plain == Lookup("db", "pets", plain[3:]) and (hash(node), repr(node)) == (hash(plain), repr(plain))
    assert (node.table, node.key) == ("pets", plain[3:])
    assert type(copy.deepcopy(node)) is Lookup and copy.deepcopy(node) == plain
