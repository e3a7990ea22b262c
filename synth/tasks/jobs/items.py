"""Jobs on the items inside records, such as the lines of orders: a sweep, and the best replacement for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from toolfarm.common.values import Json, JsonObject, dig
from toolfarm.common.words import singular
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
from toolfarm.synth.tasks.values import name_words
from toolfarm.synth.tasks.wording import realiser
from toolfarm.synth.tasks.words import indefinite, label, literal, sentence

_AVAILABLE = frozenset({"available", "active", "stock", "enabled"})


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
    """Each named item gives way to the cheapest available option that shares a feature with it, if one is cheaper."""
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
    chosen = bench.draw.sample(known, min(len(known), bench.draw.choice([2, 2, 3])))
    if len(chosen) < 2:
        raise Stuck(UNFIT)
    features: dict[str, str] = {}
    for item in chosen:
        options = _options(scope.records.get(table, item[reference]), listing)
        shared = [at for at, held in own_values(item).items() if type(held) is str and _is_a_feature(at, held, options)]
        if not shared:
            raise Stuck(UNFIT)
        features[item[items.name]] = bench.draw.choice(shared)
    flags = [
        name for name in options[0] if type(options[0][name]) is bool and _AVAILABLE.intersection(name_words(name))
    ]
    kind = singular(label((listing,)))
    verb = "exchange" if items.work.change.value == "exchange" else "swap"
    wishes = [
        f"the {literal(name)} for the cheapest {'available ' * bool(flags)}{'one' if at else kind}"
        f" with the same {label((path.rpartition('.')[2],))}"
        for at, (name, path) in enumerate(features.items())
    ]
    words = f"{opening(items.work, bench.draw.randrange(12))} In {scope.words(items.work.tests)}, "
    words += f"please {verb} {', '.join(wishes[:-1])}, and {wishes[-1]}. "
    words += f"If that would save nothing on {indefinite(items.noun)}, leave it and tell me.{items.payment()}"
    price, old = member("option", items.price), member("item", items.price)
    checks = [trap(f"takes a {kind} that is not available", member("option", flag)) for flag in flags[:1]]
    checks += [trap("ignores the feature to keep", "at(option, feature) == at(item, feature)")]
    checks += [
        trap(
            "swaps where that saves nothing",
            f"{price} < {old}",
            f"{member('option', identity)} != {member('item', items.identity)}",
        )
    ]
    source = member(f"{member('db', table)}[{member('item', reference)}]", listing)
    right, wrong = f"least(options, {constant(items.price)})", "options[0]"
    body = [
        "old, new = [], []",
        f"for item in {scope.get(items.field)}:",
        f"    feature = features[{member('item', items.name)}]",
        f"    options = [option for option in {source} if {' and '.join(checks)}] if exists(feature) else []",
        "    if options:",
        f"        old += [{member('item', items.identity)}]",
        f"        new += [{member(trap(f'takes the first {kind} that fits', right, wrong), identity)}]",
        "if old:",
        *(f"    {line}" for line in items.write({items.argument: "old", argument: "new"})),
    ]
    code = [f"features = {constant(features)}", *loop(scope, [within(scope, items.work.live)], body)]
    draft.parts.append(Part(words, [*code, "if not changed:", f"    decline({constant(verb)})"], operation))
    return [draft]


def _options(holder: JsonObject | None, listing: str) -> list[JsonObject]:
    found: Json = (holder or {}).get(listing) or []
    return list(found.values() if isinstance(found, dict) else found)


def _is_a_feature(path: str, value: str, options: list[JsonObject]) -> bool:
    """One that several options share, and that reads well after "the same", as `waterproof: yes` does not."""
    if value.casefold() in ("yes", "no", "none", *name_words(path)):
        return False
    return 1 < sum(dig(option, path) == value for option in options) < len(options)
