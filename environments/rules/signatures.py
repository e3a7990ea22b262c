"""What each operator takes and gives, what it costs in a description, and a line for the authors of rules.

An operator is a function in `functions.FUNCTIONS` or `run.RUN_FUNCTIONS`, and a line here.
"""

from __future__ import annotations

import re
from typing import NamedTuple

# A parameter is `name` for any value or `name: kind`, with `?` if it may be left out, and `...` if it may be repeated.
# An operator costs 1 unless its line starts with a number. One that is rare, or can hide much, costs more.
_DECLARED = """
get(container, key) -> any: a field or an item; use it for an item of a whole table, as in get(db.log, -1)
+(a, b) -> any
-(a: number, b: number) -> number
*(a: number, b: number) -> number
/(a: number, b: number) -> number
2 %(a: number, b: number) -> number
==(a, b) -> flag
!=(a, b) -> flag
<(a, b) -> flag
<=(a, b) -> flag
>(a, b) -> flag
>=(a, b) -> flag
in(item, container) -> flag
not(x) -> flag
exists(x) -> flag: neither absent nor null
default(choices...) -> any: the first that exists, or else the last
known(x) -> any: x, but the call is a miss if it is absent
bool(x) -> flag
kind(x) -> text: object, list, text, number, flag or null
view(record: object, fields: text?...) -> object: those fields in order, each "name" or "shown=stored", then ? if it
    may be absent or ! to show null then. With none, all that do not start with _
2 lookup(entries: object, key) -> any: the entry, but the answer is a guess if there is none
number(x) -> number: the number in a value such as "$1,200.50"
int(x) -> number
float(x) -> number
round(x: number, places?) -> number
ceil(x: number) -> number
abs(x: number) -> number
min(values...) -> any: of the values, or of one list
max(values...) -> any: of the values, or of one list
sum(items) -> number
highest(items: list, path: text) -> number: the largest number that ends a value of the field, or 0
3 arithmetic(t: text) -> number: the value of a text such as "(3 + 4) * 2"
len(x) -> number
2 size(x) -> number: how many scalars it holds, at any depth
slice(x, start, stop) -> any: a bound may be None
span(x, first, last) -> any: includes its last item; -1 is the end
page(x, start, count) -> any: count items from the offset start
range(start: number, stop: number) -> list: the whole numbers from start up to but without stop; at most 10,000
position(items, item) -> number: where the item first stands in a list or a text, from 0
any(items) -> flag
all(items) -> flag
keys(x: object) -> list
values(x) -> list
2 in_order_of(x: object, model) -> object: its fields in the order of another's
entries(x: object) -> list: of {"key", "value"}
object(entries: list) -> object: from a list of {"key", "value"}
assign(x: object, entries: list) -> object: with these entries set; one without a value is removed
pluck(items, path: text) -> list: each item's field
flatten(lists) -> list
select(items, path: text, value) -> list: the items whose field equals the value
resolve(items: list, value, paths: text?...) -> any: the first item that the value names in one of the fields,
    ignoring case and a leading # or @
holder(items: list, path: text, value) -> any: the first item that has the value somewhere in the field
sort(items, path: text?, how?) -> list: stable; how holds any of desc, fold, time, natural, path and "nulls first", or
    lists the values in order
rank(items: list, query: text, paths: list) -> list: the best match for the query's words first
reverse(items) -> list
unique(items) -> list
union(items: list, more) -> list: adds those of more that are not there yet
without(items, others) -> list: takes away every occurrence of each
remove(items, others) -> list: takes away one occurrence of each
upsert(items, item, path: text) -> list: the item in place of those that agree with it in the field, or else at the
    end
2 paired(firsts, seconds, first) -> any: the item of seconds that stands where first does
group(items, path: text) -> object: the items by field value
tally(items, path: text) -> object: their counts by field value
text(parts?...) -> text: the parts one after another, as Python prints them
spell(x: number, format: text) -> text: in a format such as ",.2f" or "03d"
lower(t: text) -> text
upper(t: text) -> text
title(t: text) -> text: makes spaces of underscores too
capitalize(t: text) -> text
strip(t: text) -> text
replace(t: text, old: text, new: text) -> text
replace_first(t: text, old: text, new: text) -> text
2 replace_each(t: text, items: list, old: text, new: text) -> text: replaces each item's field old, once, by its field
    new
2 replace_pattern(t: text, pattern: pattern, new: text) -> text
2 find(t: text, pattern: pattern) -> any: the first match of an RE2 pattern: its text, its one group, or the list of
    its groups
2 find_all(t: text, pattern: pattern) -> list: every match, each as find gives it
split(t, separator: text) -> list: trims the pieces and drops empty ones
lines(t: text) -> list
words(t: text) -> list
join(items, separator: text) -> text
before(t: text, separator: text) -> text: what stands before the last separator
behind(t: text, separator: text) -> text: what stands behind the last separator
shorten(t: text, length: number, ending: text) -> text
slug(t: text, separator: text) -> text
2 shape(t: text) -> text: a for each word and 9 for each digit
bytes(t: text) -> number: the length in UTF-8
json(x, indent?) -> text
parsed(t) -> any: from JSON
2 diff(old: text, new: text, context: number) -> text: the hunks of a unified diff
2 digest(t: text, method: text, spelling: text?) -> text: md5, sha1, sha256 or crc32, in hex or base64
base64(t: text) -> text
from_base64(t: text) -> text
url_encode(t: text, safe: text?) -> text
url_decode(t: text) -> text
is_email(t: text) -> flag
parent(path: text) -> text
ancestors(path: text) -> list
relative(path: text, folder: text) -> text
child_of(path: text, folder: text) -> flag: directly in the folder
below(path: text, folder: text) -> flag: in the folder at any depth
alike(a, b) -> flag: equal, but for case and for a number written as text
mentions(x, t) -> flag: some text in x holds t, in any case
mentions_words(x, t: text, every) -> flag: x mentions all, or any, of the words, also as parts of longer ones
holds(x, item) -> flag: some scalar in x is alike to the item
contains(x, part) -> flag: part in x
includes(x, items) -> flag: x holds all of the items
overlaps(x, items) -> flag: x holds any of the items
listed_in(x, t) -> flag: x holds any of a comma-separated text
by_day(time, day) -> flag: on that day or earlier
starts(t: text, start: text) -> flag
ends(t: text, end: text) -> flag
wildcard(t: text, pattern: text) -> flag: * and % stand for any text
glob(path: text, pattern: text) -> flag
field(record: object, name: text) -> any: whatever the name's case and underscores
3 where(record: object, clause: text, ignore_case) -> flag: comparisons as in SQL, OData or SCIM (=, like, in, is
    null, eq, co, sw, pr and so on), with and, or, not and brackets; absent if it cannot read the clause
2 is_condition(clause: text, quoted) -> flag: whether where can read it; with quoted, also whether every value in it
    is in quotes
2 fits(record: object, example: object) -> flag: a query by example, with $eq, $in, $or and so on
3 search(record: object, query: text, meanings: object) -> flag: a search box, with meanings such as {"": ["body"],
    "from": ["sender"], "is:new": {"seen": False}}
fresh(pattern: text, numeric?) -> any: a new id in a shape such as "T-[0-9a-f]{8}"
added(table: table, so_far?) -> number: how many records the episode has added to the table, before this call or so
    far
step() -> number: one more than the number of calls that have changed something
now(format: text, start: number) -> any: the episode's clock, which begins start seconds after 1970 and moves a second
    with each call that changes a record. Fractions differ at each use, so name the value if two fields share it
seconds(time) -> number: since 1970
time(seconds: number, format: text) -> any: a format is strftime's with %3 for milliseconds, or "seconds" or
    "milliseconds"
is_iso(t: text) -> flag
3 sql(schema: text, statement: text, parameters?) -> object: runs SQL on the database with that schema table; gives
    error, or else rows, cells, columns, count, changed and last_id
3 sql_read(schema: text, statement: text, parameters?) -> object: the same, but a write changes nothing
sql_verb(statement: text) -> text: select, insert, create and so on
sql_tables(schema: text) -> list: the database's tables, each with its name and columns
sql_table(schema: text, name: text) -> object: one of them, or else its error
written(value, style: object) -> text: the value as text, in a style such as {"format": "json", "indent": 2}
"""
_LINE = re.compile(r"(?:(\d) )?(\S+?)\((.*?)\) -> (\w+)(?:: (.*))?")
_PARAMETER = re.compile(r"(\w+)(?:: (\w+))?(\?)?(\.\.\.)?")


class Parameter(NamedTuple):
    name: str
    kind: str
    optional: bool
    repeated: bool


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    result: str
    cost: int
    about: str

    def __str__(self) -> str:
        names = (one.name + "?" * one.optional + "..." * one.repeated for one in self.parameters)
        return f"{self.name}({', '.join(names)})"

    def kinds(self, count: int) -> list[str] | None:
        """The kind of each of so many arguments, if it takes that many."""
        kinds = [one.kind for one in self.parameters]
        if self.parameters and self.parameters[-1].repeated:
            kinds += kinds[-1:] * count
        return kinds[:count] if sum(not one.optional for one in self.parameters) <= count <= len(kinds) else None


def _signature(line: str) -> Signature:
    found = _LINE.fullmatch(line)
    assert found, line
    cost, name, listed, result, about = found.groups("")
    parameters = (Parameter(one[0], one[1] or "any", bool(one[2]), bool(one[3])) for one in _PARAMETER.findall(listed))
    return Signature(name, tuple(parameters), result, int(cost or 1), about)


SIGNATURES = {one.name: one for one in map(_signature, _DECLARED.strip().replace("\n    ", " ").split("\n"))}
