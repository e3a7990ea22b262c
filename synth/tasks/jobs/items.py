"""Jobs on the items inside records, such as the lines of orders: a sweep, and the best replacement for some."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from toolfarm.common.values import Json, JsonObject, dig
from toolfarm.common.words import plural, singular
from toolfarm.synth.tasks.jobs import changes
from toolfarm.synth.tasks.jobs.code import call, constant, member, trap
from toolfarm.synth.tasks.jobs.conditions import passing, tests_of, within
from toolfarm.synth.tasks.jobs.drafts import Draft, Part
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.jobs.sweeps import Work, loop, opening
from toolfarm.synth.tasks.jobs.workbench import UNFIT, Workbench
from toolfarm.synth.tasks.profile.profile import Field, Table
from toolfarm.synth.tasks.profile.records import own_values, stored
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import joined, name_words
from toolfarm.synth.tasks.wording import realiser
from toolfarm.synth.tasks.words import label, literal, sentence

_AVAILABLE = frozenset({"available", "active", "stock", "enabled"})
_IN_VAIN = 0.25
"""The share of drafts in which nothing that is wished for is available."""
_MUTE = ("yes", "no", "none")


@dataclass(frozen=True)
class _Items:
    """A write that takes some of a record's items."""

    work: Work
    argument: str
    field: str
    """The record's list."""
    identity: str
    name: str
    price: str

    @property
    def all(self) -> list[JsonObject]:
        table = stored(self.work.scope.kind)
        return [item for key in self.work.rows for item in self.work.scope.records.rows(table)[key][self.field]]

    @property
    def noun(self) -> str:
        return singular(label((self.field,)))

    def write(self, lists: dict[str, str]) -> list[str]:
        scope, change = self.work.scope, self.work.change
        return [
            call("do", change.operation, changes.other_arguments(scope, change) | lists),
            f"changed += [{scope.variable}]",
        ]

    def payment(self) -> str:
        noun = self.work.scope.table.noun
        return "".join(
            f" Use each {noun}'s original {label((name,)).removesuffix(' id')}." for name in self.work.change.copied
        )


def _item_writes(bench: Workbench, scope: Scope, *, swapping: bool) -> Iterator[_Items]:
    for operation, write in changes.writes_on(scope).items():
        lists = [
            name for name in write.among if type(write.examples[name][0]) is list and write.among[name].count(".") == 1
        ]
        if len(lists) != 1 or len(write.swaps) != swapping:
            continue
        field, identity = write.among[lists[0]].split(".")
        fields = {
            each.role: path.split(".")[1]
            for path, each in scope.table.fields.items()
            if path.startswith(f"{field}.") and path.count(".") == 1
        }
        change = changes.completed(operation, write, {*lists, *write.swaps}, bench.draw)
        if change and {"tags", "amount"} <= fields.keys():
            change = replace(change, value=bench.world.catalog.actions[operation].words[0], leaning=-1)
            live = changes.live_test(scope, [change], bench.draw, widest=True)
            work = Work(scope, change, live, passing(scope.rows, *([live] if live else [])))
            found = _Items(work, lists[0], field, identity, fields["tags"], fields["amount"])
            yield from [found] * (len(found.all) > 2)


def _choose(bench: Workbench, draft: Draft, *, swapping: bool) -> _Items:
    scope = bench.scope(draft, lambda each: any(_item_writes(bench, each, swapping=swapping)), stocked=False)
    return bench.choose(list(_item_writes(bench, scope, swapping=swapping)), lambda each: each.work.change.operation)


def item_sweep(bench: Workbench) -> list[Draft]:
    draft = Draft("sweep", patterns=["items"])
    items = _choose(bench, draft, swapping=False)
    scope, flats = items.work.scope, {str(at): item for at, item in enumerate(items.all)}
    field = Field(role="amount", label=label((items.price,)))
    tests = [
        test
        for test in tests_of(items.price, field, [item[items.price] for item in items.all])
        if test.relation == "above" and len(passing(flats, test)) > 2
    ]
    tests = [test for test in tests if len(passing(flats, test)) < len(flats)]
    if not tests:
        raise Stuck(UNFIT)
    test = bench.draw.choice(tests)
    kept = bench.draw.choice(list(passing(flats, test).values()))[items.name]
    subject = (
        f"every {realiser.records(Table(noun=items.noun), [test], several=False)} in {scope.words(items.work.tests)}"
    )
    wish = realiser.command(replace(items.work.change, copied=()), subject)
    wish = sentence(f"Please {wish}, apart from the {literal(kept)}, which is already in use")
    words = f"{opening(items.work, bench.draw.randrange(12))} {wish}{items.payment()}"
    price, sign = member("item", items.price), ">" if test.relation == "above" else "<"
    whole = trap(f"goes by the {scope.table.noun}'s total", price, f"sum({scope.get(f'{items.field}.{items.price}')})")
    checks = [
        trap(f"ignores the condition on the {field.label}", f"{whole} {sign} {test.values[0]}"),
        trap("overlooks the exception", f"{member('item', items.name)} != {constant(kept)}"),
    ]
    body = [
        f"chosen = [{member('item', items.identity)} for item in {scope.get(items.field)} if {' and '.join(checks)}]"
    ]
    body += [f"if chosen and {trap(f'stops after one {scope.table.noun}', 'True', 'not changed')}:"]
    body += [f"    {line}" for line in items.write({items.argument: "chosen"})]
    draft.parts.append(Part(words, loop(scope, [within(scope, items.work.live)], body), items.work.change.operation))
    return [draft]


def best_replacement(bench: Workbench) -> list[Draft]:
    """Each named item is wanted with another value of one feature: otherwise the same, or else as cheap as can be."""
    draft = Draft("best", patterns=["items"])
    items = _choose(bench, draft, swapping=True)
    scope, operation = items.work.scope, items.work.change.operation
    [(argument, path)] = bench.world.profile.writes[operation].swaps.items()
    *_, reference, listing, identity = path.split(".")
    table = scope.records.specs[stored(scope.kind)].references.get(f"{items.field}.{reference}", "")
    names = [item[items.name] for item in items.all]
    known = [
        item for item in items.all if names.count(item[items.name]) == 1 and scope.records.get(table, item[reference])
    ]
    offers = [_options(scope.records.get(table, item[reference]), listing) for item in known]
    sample = next((options[0] for options in offers if options), {})
    flags = [name for name, held in sample.items() if type(held) is bool and _AVAILABLE & {*name_words(name)}]
    in_vain = flags[:1] if bench.draw.random() < _IN_VAIN else []
    possible = {item[items.name]: _wishes(item, each, identity, in_vain) for item, each in zip(known, offers)}
    chosen = [name for name, each in possible.items() if each]
    if len(chosen) < 2:
        raise Stuck(UNFIT)
    chosen = bench.draw.sample(chosen, min(len(chosen), bench.draw.choice([2, 2, 3])))
    wishes = {name: bench.draw.choice(possible[name]) for name in chosen}
    kind, verb = singular(label((listing,))), "exchange" if items.work.change.value == "exchange" else "swap"
    wanted = [
        f"the {literal(name)} for one with {label((wish['feature'].rpartition('.')[2],))} {literal(wish['value'])}"
        for name, wish in wishes.items()
    ]
    who = scope.subject.introduction if scope.subject else "We"
    words = f"{who} picked the wrong version of some {plural(items.noun)}. In {scope.words(items.work.tests)}, "
    words += f"please {verb} {joined(wanted)}. Keep everything else the same if that {kind} is available, and "
    words += (
        f"otherwise take the cheapest available one that fits. If there is none, leave the {items.noun} and tell me."
    )
    words += items.payment()
    checks = [trap("ignores what was wished for", "at(option, wish.feature) == wish.value")]
    checks += [trap(f"takes a {kind} that is not available", member("option", flag)) for flag in flags[:1]]
    source = member(f"{member('db', table)}[{member('item', reference)}]", listing)
    cheapest = trap(f"takes the first {kind} that fits", f"least(options, {constant(items.price)})", "options[0]")
    is_alike = "all([at(option, other) == at(item, other) for other in wish.others])"
    best = f"(only(alike) if {trap('always takes the cheapest', 'alike', 'False')} else {cheapest})"
    body = [
        "old, new = [], []",
        f"for item in {scope.get(items.field)}:",
        f"    wish = wishes[{member('item', items.name)}]",
        f"    options = [option for option in {source} if {' and '.join(checks)}] if exists(wish) else []",
        f"    alike = [option for option in options if {is_alike}]",
        f"    if {trap(f'gives up unless the same {kind} is available', 'options', 'alike')}:",
        f"        old += [{member('item', items.identity)}]",
        f"        new += [{member(best, identity)}]",
        "if old:",
        *(f"    {line}" for line in items.write({items.argument: "old", argument: "new"})),
    ]
    code = [f"wishes = {constant(wishes)}", *loop(scope, [within(scope, items.work.live)], body)]
    code += ["if not changed:", f"    decline({', '.join(map(constant, [verb, *wishes]))})"]
    draft.parts.append(Part(words, code, operation))
    return [draft]


def _wishes(item: JsonObject, options: list[JsonObject], identity: str, lacking: list[str]) -> list[JsonObject]:
    """Each other value that a feature of the item comes in, unless an option with that value has a `lacking` flag."""
    own = {path: held for path, held in own_values(item).items() if type(held) is str and path != identity}
    features = [path for path in own if options and all(type(dig(option, path)) is str for option in options)]
    return [
        {"feature": path, "value": value, "others": [other for other in features if other != path]}
        for path, value in dict.fromkeys((path, dig(option, path)) for path in features for option in options)
        # A value such as "yes", or one that repeats the feature's name, does not read as a wish.
        if value.casefold() not in (own[path].casefold(), *_MUTE, *name_words(path))
        and not any(option.get(flag) for flag in lacking for option in options if dig(option, path) == value)
    ]


def _options(holder: JsonObject | None, listing: str) -> list[JsonObject]:
    found: Json = (holder or {}).get(listing) or []
    return list(found.values() if isinstance(found, dict) else found)
