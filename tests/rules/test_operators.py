import inspect
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolfarm.common.times import read_time, seconds, write_time
from toolfarm.common.values import ABSENT
from toolfarm.environments.rules.functions import FUNCTIONS, total
from toolfarm.environments.rules.run import RUN_FUNCTIONS
from toolfarm.environments.rules.signatures import SIGNATURES

ITEMS = [{"n": 2, "t": "b", "tags": ["x", "y"]}, {"n": 10, "t": "A", "tags": ["x"]}, {"t": "c", "tags": []}]
ROW = {"Full_Name": "Ann O'Neil", "age": 31, "on": True, "tags": ["red", "Blue"], "gone": None, "home": {"zip": "LS1"}}
MEANINGS = {"": ["Full_Name"], "tag": ["tags"], "is:on": {"on": True}}

EXAMPLES = {
    '[get({"a": 1}, "a"), {"7": "x"}[7], [4, 5][-1], [4, 5][2], args.missing.deeper]': [1, "x", 5],
    '[1 + 2, "a" + "b", [1] + [2], 5 - 7, 2 * 1.5, 7 / 2, -args.row.age]': [3, "ab", [1, 2], -2, 3.0, 3.5, -31],
    'assign({"a": 1, "b": 2}, [{"key": "a"}, {"key": "c", "value": 3}])': {"b": 2, "c": 3},
    'keys(in_order_of({"a": 1, "b": 2, "c": 3}, {"b": 0, "a": 0}))': ["b", "a", "c"],
    '[holder(args.items, "tags", "y").n, holder(args.items, "tags", "z")]': [2],
    '[upsert([{"k": 1}, {"k": 2}], {"k": n, "v": 0}, "k") for n in [1, 3]]': [
        [{"k": 1, "v": 0}, {"k": 2}],
        [{"k": 1}, {"k": 2}, {"k": 3, "v": 0}],
    ],
    '[lookup({"1": "a"}, 1), lookup({"1": "a"}, 2), replace_first("aa", "a", "b")]': ["a", "ba"],
    '[digest("abc", "md5"), digest("123456789", "crc32"), digest("", "crc32", "base64"), digest("a", "rot")]': [
        *("900150983cd24fb0d6963f7d28e17f72", "cbf43926", "AAAAAA==")
    ],
    '[contains("abc", "B"), includes(["a", "b"], ["A"]), overlaps(["a"], ["b"]), listed_in("b", "a, b")]': [
        *(False, True, False, True)
    ],
    '[by_day("2031-03-04T23:00:00", "2031-03-04"), is_iso("2031-03-04"), is_iso("03/04/2031")]': [True, True, False],
    '[parent("/a/b/c"), relative("/a/b/c", "/a"), child_of("/a/b/c", "/a"), below("/a/b/c", "/a")]': [
        *("/a/b", "b/c", False, True)
    ],
    '"/a" in ancestors("/a/b/c")': True,
    """[where(args.row, c, False) for c in ['age ge 31', 'tags eq "red"', 'Full_Name sw "Neil"']]""": [
        True,
        True,
        False,
    ],
    'view(args.row, "age", "lost!", "other?")': {"age": 31, "lost": None},
    '[1 / 0, "a" * 3, 1 + "a", None - 1]': [],
    "[0.1 + 0.2 == 0.3, 1 == 1.0, 1 == True, absent == None, absent != 1]": [True, True, False, False, True],
    '[2 < 10, "2" <= 10, "b" > "a", "03/01/2031" >= "2031-02-28", None < 1]': [True, True, True, True],
    '[1 in [1], "b" in "abc", 7 in {"7": 0}, 2 not in [1], not 0, not absent]': [True] * 6,
    "[exists(0), exists(None), exists(absent), bool([]), bool(absent)]": [True, False, False, False, False],
    "[default(absent, None, 0, 1), default(absent, None)]": [0, None],
    '[kind({}), kind([]), kind(""), kind(True), kind(1.5), kind(None)]': [
        *("object", "list", "text", "flag", "number", "null")
    ],
    '[int("$1,200.50"), float("3"), number("-$4"), number("12%"), number("many")]': [1200, 3.0, -4, 12],
    "[round(2.567, 1), round(2.6), ceil(2.1), ceil(-2.1), abs(-3)]": [2.6, 3, 3, -2, 3],
    '[min(3, 1), max([3, 4]), max([]), sum([1, "$2.50"]), sum({"a": 2})]': [1, 4, 3.5, 2],
    '[highest([{"id": "T-09"}, {"id": "T-12"}, {"id": "x"}], "id"), highest([], "id")]': [12, 0],
    '[arithmetic("(3 + 4) * -2"), arithmetic("1 / 0"), arithmetic("9 ** 9 ** 9"), arithmetic("x")]': [-14.0],
    '[len("abc"), len({"a": 1}), size({"a": [1, 2], "b": 3}), any([0, 1]), all([0, 1])]': [3, 1, 3, True, False],
    "[span([1, 2, 3], 0, 1), span([1, 2, 3], 1, -1), page([1, 2, 3], 1, 1)]": [[1, 2], [2, 3], [2]],
    '[slice([1, 2, 3], 1, absent), slice("abcd", None, "2")]': [[2, 3], "ab"],
    '[keys({"a": 1}), values({"a": 1}), entries({"a": 1})]': [["a"], [1], [{"key": "a", "value": 1}]],
    'object([{"key": 1, "value": 2}, {"key": "unset"}])': {"1": 2},
    '[pluck(args.items, "n"), flatten(pluck(args.items, "tags"))]': [[2, 10], ["x", "y", "x"]],
    '[pluck(select(args.items, "n", "10"), "t"), select(args.items, "t", "a")]': [["A"], []],
    '[resolve(args.items, "#a", "n", "t").n, resolve(args.items, "z", "t")]': [10],
    'pluck(sort(args.items, "n"), "t")': ["b", "A", "c"],
    'pluck(sort(args.items, "n", "nulls first"), "t")': ["c", "b", "A"],
    'pluck(sort(args.items, "-t"), "t")': ["c", "b", "A"],
    'pluck(sort(args.items, "t", ["c", "b"]), "t")': ["c", "b", "A"],
    '[sort(["b", "a", "C"]), sort(["b", "a", "C"], "", "fold desc")]': [["C", "a", "b"], ["C", "b", "a"]],
    '[sort(["10", "9"], "", "natural"), sort(["a.b", "a/b"], "", "path")]': [["9", "10"], ["a/b", "a.b"]],
    'sort(["01/02/2031", "12/31/2030"], "", "time")': ["12/31/2030", "01/02/2031"],
    "[reverse([1, 2]), unique([2, 1, 2]), union([1], [2, 1, 2])]": [[2, 1], [2, 1], [1, 2]],
    '[without([1, 2, 1], [1]), remove([1, 2, 1], [1, 9]), paired(["a", "b"], [1, 2], "b")]': [[2], [2, 1], 2],
    '[keys(group(args.items, "n")), tally(args.items, "tags")]': [["2", "10"], {"x": 2, "y": 1}],
    '[text("n=", 1.5, None, [1]), text("a", absent)]': ["n=1.5None[1]"],
    '[spell(1234.5, ",.2f"), spell(7, "03d"), spell(1, "999999999d")]': ["1,234.50", "007"],
    '[lower("Ab"), upper("Ab"), title("in_transit"), capitalize("aB"), strip(" a ")]': [
        *("ab", "AB", "In Transit", "Ab", "a")
    ],
    '[replace("aba", "a", "c"), replace_each("aa", [{"x": "a", "y": "b"}], "x", "y")]': ["cbc", "ba"],
    '[split("a, b,,", ","), split(["a,"], ","), lines("a\\n"), words(" a b")]': [
        *(["a", "b"], ["a,"], ["a", ""], ["a", "b"])
    ],
    '[join([1, "b"], "-"), before("a/b/c", "/"), behind("a/b/c", "/")]': ["1-b", "a/b", "c"],
    '[shorten("abcd", 3, "..."), shorten("abc", 3, "..."), slug("Hi, You_2", "-")]': ["abc...", "abc", "hi-you-2"],
    '[shape("Ab-12"), bytes("é"), is_email("a@b.test"), is_email("a@b")]': ["a-99", 2, True, False],
    '[json({"a": [1]}), json([1], 1), parsed("[1]"), parsed([2]), parsed("{")]': ['{"a": [1]}', "[\n 1\n]", [1], [2]],
    'diff("a\\nb\\n", "a\\nc", 0)': "@@ -2,1 +2,1 @@\n-b\n+c\n\\ No newline at end of file\n",
    '[seconds("1970-01-02T01:00:00+01:00"), seconds("soon")]': [86400.0],
    'time(seconds("2031-02-27") + 2 * 86400, "%d %b %Y")': "01 Mar 2031",
    '[alike("AB", "ab"), alike(7, "7"), alike("a", "ab")]': [True, True, False],
    '[mentions(args.row, "BLU"), mentions(args.row, "null"), holds(args.row, "blue"), holds(args.row, "blu")]': [
        *(True, False, True, False)
    ],
    'pluck(rank([{"t": "oak"}, {"t": "elm and ash"}, {"t": "elms"}], "Elm", ["t"]), "t")': [
        "elms",
        "elm and ash",
        "oak",
    ],
    '[mentions_words(args.row, "ann green", True), mentions_words(args.row, "ann green", False)]': [False, True],
    '[starts("abc", "ab"), ends("abc", "ab")]': [True, False],
    '[wildcard("abc", "a*c"), wildcard("abc", "%b%"), wildcard("ab", "ab*b")]': [True, True, False],
    '[glob("a/b/c.py", "**/*.py"), glob("c.py", "**/*.py"), glob("a/c.py", "*.py")]': [True, True, False],
    '[field(args.row, "fullname"), field(args.row, "home.zip"), field(args.row, "x")]': ["Ann O'Neil", "LS1"],
    """[where(args.row, "age >= 31 AND fullname = 'Ann O''Neil'", False), where(args.row, "age < 9", False)]""": [
        *(True, False)
    ],
    """where(args.row, "age in (1, 2) or fullname like 'ann%' and gone = null and on = TRUE", False)""": True,
    """[where(args.row, "home.zip = 'ls1'", fold) for fold in [False, True]]""": [False, True],
    '[is_condition("a = 1", False), is_condition("a = 1", True), is_condition("a is", False)]': [True, False, False],
    'fits(args.row, {"tags": "red", "age": {"$gt": 30, "$nin": [40]}, "x": {"$exists": False}})': True,
    '[fits(args.row, {"$or": [{"age": 1}, {"on": False}]}), fits(args.row, {"age": {"$near": 1}})]': [False],
    '[search(args.row, q, args.meanings) for q in ["ann tag:blue is:on", "\\"ann x\\"", "size:9"]]': [True, False],
    '[view(db.pets[1], "called=name", "id", "age?"), keys(view(db.pets[1]))]': [
        *({"called": "Rex", "id": 1}, ["id", "name", "kind", "home"])
    ],
    '[range(1, 3), range(0, 10001), position([4, 5], 5), position("abc", "c"), position([], 1)]': [[1, 2], 1, 2],
    "7 % 3": 1,
    "[base64('é'), from_base64('w6k=\\n'), from_base64('!')]": ["w6k=", "é"],
    "[url_encode('a b/c'), url_encode('a b/c', '/'), url_decode('a%20b')]": ["a%20b%2Fc", "a%20b/c", "a b"],
    "[find('see #12, #7', '#([0-9]+)'), find('x', 'y'), find('x', '(' + '')]": ["12"],
    "find_all('a=1 b=2', '(.)=(.)')": [["a", "1"], ["b", "2"]],
    "replace_pattern('a  b c', ' +', '-')": "a-b-c",
    f"exists(find('{'a' * 60}!', '^(a+)+$'))": False,
    '[known(0), step(), added("pets")]': [0, 1, 0],
    '[shape(fresh("T-[0-9]{4}")), kind(fresh("[1-9][0-9]", True)), now("%Y-%m-%d %H:%M", 86400)]': [
        *("a-9999", "number", "1970-01-02 00:00")
    ],
    '[sql_verb("WITH a AS (SELECT 1) DELETE FROM b"), sql_verb("-- x\\nselect 1"), sql_verb("hello")]': [
        "delete",
        "select",
        "",
    ],
    'written({"columns": ["a", "b"], "cells": [[1, None]]}, {"format": "table", "csv": ";"})': "a;b\n1;",
}

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 12)
    | st.floats()
    | st.sampled_from(["", "a", "n", "2031-01-02", "a = 1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "n", "key"]), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("expression", EXAMPLES)
def test_an_operator_gives_its_value_or_absent_where_it_does_not_apply(evaluate, expression):
    assert repr(evaluate(expression, items=ITEMS, row=ROW, meanings=MEANINGS)) == repr(EXAMPLES[expression])


def test_every_operator_has_a_signature_that_its_function_accepts():
    assert {*SIGNATURES} == {*FUNCTIONS, *RUN_FUNCTIONS}
    for name, function in {**FUNCTIONS, **RUN_FUNCTIONS}.items():
        for count in range(6) if inspect.isfunction(function) and name != "default" else ():
            try:
                inspect.signature(function).bind(*range(count + (name in RUN_FUNCTIONS)))
            except TypeError:
                assert SIGNATURES[name].kinds(count) is None, name
            else:
                assert SIGNATURES[name].kinds(count) is not None, name


def test_every_operator_has_an_example():
    tested = " ".join(EXAMPLES) + " sql( sql_read( sql_tables( sql_table("  # These need a database: see tests/sql.
    names = [*FUNCTIONS, *RUN_FUNCTIONS]
    assert [name for name in names if not re.search(rf"(?<!\w){re.escape(name)}[( ]", tested)] == []


@given(st.lists(JSON | st.just(ABSENT), max_size=4))
def test_no_operator_raises_or_changes_its_arguments(arguments):
    before = repr(arguments)
    for name in FUNCTIONS:
        value = total(name)(*arguments)
        assert value is ABSENT or value is None or type(value) in (bool, int, float, str, list, dict), name
        assert repr(arguments) == before, name


@pytest.mark.parametrize(
    "time",
    [
        *("2031-03-04", "2031-03-04 05:06", "2031-03-04T05:06:07Z", "2031-03-04T05:06:07.123Z"),
        *("2031-03-04T05:06:07.123456+00:00", "2031-03-04T05:06:07-05:30", "2031-03-04T05:06:07+0200"),
        *("03/14/2031", "14/03/2031", "March 14, 2031", "Tue, 04 Mar 2031 05:06:07 GMT", "20310304T050607Z"),
        *(1930000000, 1930000000123, 1930000000.25, "1930000000", "1930000000.000200"),
    ],
)
def test_a_time_is_written_back_in_its_own_spelling(time):
    assert write_time(seconds(time), read_time(time)[1]) == time


@given(st.integers(10**12, 2 * 10**12))
def test_milliseconds_survive_the_way_through_seconds(count):
    assert write_time(seconds(count), "milliseconds") == count


@pytest.mark.parametrize("value", ["2031-13-01", "12345678", "order 12345", 42, True, None, "²" * 10])
def test_other_values_are_not_times(value):
    assert read_time(value) is None


def test_every_operator_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/rules.md").read_text()
    assert [name for name in [*FUNCTIONS, *RUN_FUNCTIONS] if not re.search(rf"`{re.escape(name)}[(`]", manual)] == []


@pytest.mark.parametrize(
    ("clause", "is_met"),
    [
        ("(kind = dog OR kind = 'cat') AND NOT age > 3", True),
        ("kind = 'dog' OR kind = 'cat' AND age > 3", False),
        ("age BETWEEN 1 AND 3 AND kind NOT IN ('dog', 'a, b')", True),
        ("owner IS NULL and note is not null", True),
        ("note = 'a = b) OR (c'", True),
        ("note pr and not (owner pr)", True),
        ("kind eq pr or kind = 'a pr'", False),
        ('born ge 2020-01-01T00:00:00Z and (kind sw "c")', True),
    ],
)
def test_where_reads_brackets_and_negation(evaluate, clause, is_met):
    record = {"kind": "cat", "age": 2, "note": "a = b) OR (c", "born": "2021-05-06T00:00:00Z"}
    assert evaluate("where(args.record, args.clause, False)", record=record, clause=clause) is is_met
