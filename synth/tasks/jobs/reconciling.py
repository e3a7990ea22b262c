"""Jobs that make records agree with another source: a table, a list that the requester sent, or a person's record."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from toolfarm.common.values import Json
from toolfarm.common.words import plural
from toolfarm.synth.tasks.jobs import changes, conditions
from toolfarm.synth.tasks.jobs.code import call, constant, member, trap
from toolfarm.synth.tasks.jobs.conditions import amount, distinguishing, measure, passing, within
from toolfarm.synth.tasks.jobs.drafts import Draft, Part, indented
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.jobs.sweeps import doing, loop
from toolfarm.synth.tasks.jobs.workbench import UNFIT, Workbench
from toolfarm.synth.tasks.profile.records import Flat, stored
from toolfarm.synth.tasks.profile.writes import argument_values
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.values import folded
from toolfarm.synth.tasks.wording import realiser, reasons
from toolfarm.synth.tasks.wording.meaning import Change
from toolfarm.synth.tasks.words import label, literal, sentence


def _setters(bench: Workbench, scope: Scope) -> list[Change]:
    writes = [(name, write) for name, write in changes.writes_on(scope).items() if not write.effects]
    found = (changes.setter(scope, name, argument, bench.draw) for name, write in writes for argument in write.sets)
    return [each for each in found if each and each.how == "set" and not (each.given or each.copied or each.written)]


def _same(first: Json, second: Json) -> bool:
    return folded(first) == folded(second) or (amount(first) is not None and amount(first) == amount(second))


def _counterparts(bench: Workbench, scope: Scope) -> Iterator[tuple[Scope, Change, str]]:
    """Other scopes whose records go by the same titles, each with a field of ours that it mostly repeats."""
    ours = {scope.title(flat): flat for flat in scope.rows.values()}
    for kind, table in bench.world.profile.tables.items():
        other = Scope(bench.world, scope.records, kind)
        if len(table.title) == len(scope.table.title) == 1 and stored(kind) != stored(scope.kind):
            pairs = [(ours[other.title(flat)], flat) for flat in other.rows.values() if other.title(flat) in ours]
            for change in _setters(bench, scope) if len(pairs) >= 4 else ():
                for path in table.fields:
                    if 2 * sum(_same(one.get(change.path), two.get(path)) for one, two in pairs) > len(pairs):
                        yield from ((each, change, path) for each in bench.materials.scopes.of(kind)[:1])


def two_tables(bench: Workbench) -> list[Draft]:
    draft = Draft("reconcile")
    scope = bench.scope(draft, lambda each: any(_counterparts(bench, each)), stocked=False)
    other, change, path = bench.draw.choice(list(_counterparts(bench, scope)))
    assert change.field is not None
    live = changes.live_test(scope, [replace(change, path="")], bench.draw, widest=True)
    theirs = {other.title(flat): flat for flat in other.rows.values()}
    rows = {key: flat for key, flat in scope.rows.items() if scope.title(flat) in theirs}
    working = passing(rows, *([live] if live else []))
    spared = distinguishing(scope, working, [change.path], bench.draw)
    spared = [test for test in spared if len(working) - len(passing(working, test)) >= 2][:1]
    if not spared:
        raise Stuck(UNFIT)
    name, source = change.field.label, other.words([])
    words = f"{sentence(f'{source} have the latest {plural(name)}')} "
    words += f"Please bring {scope.words([live] if live else [])} into line with them. "
    words += reasons.exception(scope.table, spared[0], bench.draw.randrange(4))
    match = f"{other.get(other.table.title[0], 'other')} == {scope.get(scope.table.title[0])}"
    match = " and ".join([*other.membership("other"), match])
    body = [f"for other in [other for other in {other.source} if ({match}) and True]:"]
    ours, given = measure(scope, change.path), measure(other, path, "other")
    fix = doing(scope, change, given)
    reverse = next((each for each in _setters(bench, other) if each.path == path), None)
    if reverse is not None:
        wrong = changes.write_code(other, reverse, "other", value=ours)
        fix = [f"if {trap('corrects the wrong side', 'False')}:", f"    {wrong}", "else:", *indented(fix)]
    body += [f"    if {given} != {ours}:", *indented(fix, 2)]
    tests = [within(scope, live), conditions.excluded(scope, spared[0])]
    draft.parts.append(Part(words, loop(scope, tests, body), change.operation))
    bench.follow_up(draft, scope, change)
    drafts = [draft, draft.twin()]
    for each in drafts:
        certain = [*list(passing(working, spared[0]))[:1], *[key for key in rows if key not in working][:1]]
        for key in dict.fromkeys([*certain, *bench.draw.sample(list(working), max(2, len(working) - 2))]):
            if (stale := _other_value(bench, scope, change, rows[key], live.values if live else ())) is not None:
                each.setup.append(
                    changes.write_code(scope, replace(change, value=stale), scope.row(key), caller="plant")
                )
    return drafts


def _other_value(bench: Workbench, scope: Scope, change: Change, flat: Flat, live: tuple[Json, ...]) -> Json:
    held = flat.get(change.path)
    if change.field and changes.is_money(change.field):
        number = amount(held)
        step = 10 ** max(0, len(str(int(number))) - 2) if number else 0
        return number and type(number)(number + step * bench.draw.choice([-5, -2, -1, 2, 3, 5]))
    if change.path == scope.status and held not in live:
        return None
    options = [each for each in changes.choices(scope, change) if not _same(each, held)]
    options = [each for each in options if change.path != scope.status or each in live]
    return bench.draw.choice(options) if options else None


def agreed_list(bench: Workbench) -> list[Draft]:
    """The requester listed new values by title, and later changed one of them and withdrew another."""
    draft = Draft("reconcile", patterns=["correction"])
    scope = bench.scope(draft, lambda each: len(each.table.title) == 1 and not each.subject and _setters(bench, each))
    options = [
        each
        for each in _setters(bench, scope)
        if each.path != scope.status and each.field and each.field.role != "date"
    ]
    change = bench.choose(options, lambda each: f"{each.operation} {each.argument}")
    assert change.field is not None
    live = changes.live_test(scope, [change], bench.draw, widest=True)
    rows = scope.uniquely_titled
    working = list(passing(rows, *([live] if live else [])))
    if len(working) < 4:
        raise Stuck(UNFIT)
    keys = bench.draw.sample(working, min(len(working), bench.draw.randint(5, 7)))
    finished = [key for key in rows if rows[key].get(scope.status or "") in scope.table.final][:1]
    values = {key: _other_value(bench, scope, change, rows[key], ()) for key in [*keys, *finished]}
    if None in values.values():
        raise Stuck(UNFIT)
    name, nouns = change.field.label, plural(scope.table.noun)
    document = bench.document(scope, f"Agreed {plural(name)}")
    title = {key: literal(scope.title(rows[key])) for key in values}
    order = bench.draw.sample(list(values), len(values))
    lines = "\n".join(f"- {title[key]}: {realiser.value(change.field, values[key])}" for key in order)
    unless = "".join(f", unless they are already {folded(rows[key][scope.status or ''])}" for key in finished)
    words = f"We agreed new {plural(name)} for some of {scope.words([])}, and I listed them {document.where}. "
    words += sentence(f"Please update the {nouns} to match{unless}")
    draft.parts.append(Part(words, [], change.operation))
    bench.follow_up(draft, scope, change)
    drafts = []
    for revised, withdrawn in (keys[:2], keys[2:4]):
        twin = draft.twin()
        new = _other_value(bench, scope, change, rows[revised] | {change.path: values[revised]}, ())
        if new is None or _same(new, rows[revised].get(change.path)):
            continue
        later = f"Two changes to the list of {plural(name)}: {title[revised]} should be "
        later += f"{realiser.value(change.field, new)}, and {title[withdrawn]} stays as it is."
        twin.setup += document.plant([f"The {plural(name)} that we agreed for the {nouns}:\n{lines}", later])
        agreed = {scope.title(rows[key]): changes.value_code(scope, change, values[key]) for key in order}
        agreed[scope.title(rows[revised])] = trap(
            "misses the new value", changes.value_code(scope, change, new), agreed[scope.title(rows[revised])]
        )
        agreed[scope.title(rows[withdrawn])] = trap(
            "misses the withdrawal", "absent", agreed[scope.title(rows[withdrawn])]
        )
        wanted = f"agreed[{scope.get(scope.table.title[0])}]"
        tests = [f"({' and '.join([*scope.membership(), f'exists({wanted})'])})"]
        tests += [
            trap(
                f"changes a finished {scope.table.noun}",
                f"{scope.get(scope.status or '')} != {constant(rows[key][scope.status or ''])}",
            )
            for key in finished
        ]
        entries = ", ".join(f"{constant(text)}: {code}" for text, code in agreed.items())
        twin.parts[0].code = [f"agreed = {{{entries}}}", *loop(scope, tests, doing(scope, change, wanted))]
        drafts.append(twin)
    if not drafts:
        raise Stuck(UNFIT)
    return drafts


def _groups(scope: Scope, kind: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    """The writes that set a group of fields at once: the operation, the group's path, and each argument's field."""
    for name, write in scope.world.profile.writes.items():
        paths = {argument: each.path for argument, each in write.sets.items() if each.how == "replaces"}
        prefixes = {path.rpartition(".")[0] for path in paths.values()}
        if write.table == kind and len(paths) > 2 and len(prefixes) == 1 and {*write.required} == {*paths}:
            yield name, prefixes.pop(), paths


def moved(bench: Workbench) -> list[Draft]:
    """One of a person's records has a new address, or another such group of fields, and the others need it too."""
    draft, subject = Draft("reconcile", patterns=["copy"]), bench.world.profile.subject or ""
    scope = bench.scope(
        draft, lambda each: each.subject and any(_groups(each, each.kind)) and any(_groups(each, subject))
    )
    (operation, group, paths), (own, own_group, own_paths) = (
        next(_groups(scope, scope.kind)),
        next(_groups(scope, subject)),
    )
    live = changes.live_test(scope, [Change(operation, "verb")], bench.draw, widest=True)
    working = passing(scope.rows, *([live] if live else []))
    marks = [test for test in distinguishing(scope, scope.rows, [], bench.draw) if test.field.role == "tags"]
    marks = [test for test in marks if len(passing(scope.rows, test)) == 1 and passing(working, test)]
    if scope.subject is None or group != own_group or paths != own_paths or len(working) < 2 or not marks:
        raise Stuck(UNFIT)
    new = argument_values(bench.draw.choice(bench.materials.recorded[operation]).arguments)
    [source] = passing(working, marks[0])
    person, what, noun = f"{member('db', subject)}[{constant(scope.subject.key)}]", label((group,)), scope.table.noun
    whole = Scope(bench.world, scope.records, subject)

    def setting(caller: str, name: str, target: Scope, row: str, values: dict[str, str]) -> str:
        return call(
            caller, name, {k: target.get(p, row) for k, p in bench.world.profile.writes[name].names.items()} | values
        )

    draft.setup.append(
        setting("plant", operation, scope, scope.row(source), {name: constant(new[name]) for name in paths})
    )
    copied = {name: f"at(source, {constant(path)})" for name, path in paths.items()}
    spared = [test for test in marks if source not in passing(working, test)][: len(working) > 2]
    name, holder = scope.subject.name, realiser.records(scope.table, marks[:1], several=False)
    words = f"{scope.subject.introduction} has a new {what}, but has only given it for the {holder}. "
    words += f"Please put it on {name}'s profile "
    words += f"and on {name}'s other {realiser.records(scope.table, [live] if live else [])}."
    words += "".join(
        f" The {realiser.records(scope.table, [test], several=False)} is for someone else, so leave it as it is."
        for test in spared
    )
    marked = f"{scope.membership('other')[0]} and {conditions.code_of(scope, marks[0], 'other')}"
    marked = f"only([other for other in {scope.source} if {marked}])"
    tests = [within(scope, live), *(conditions.excluded(scope, test) for test in spared)]
    act = [
        f"if {trap('updates only the profile', 'True', 'False')}:",
        f"    {setting('do', operation, scope, scope.variable, copied)}",
    ]
    code = [
        f"source = {trap(f'takes the {what} on the profile for the new one', marked, person)}",
        *loop(scope, tests, act),
    ]
    code += [
        f"if {trap(f'updates only the {plural(noun)}', 'True', 'False')}:",
        f"    {setting('do', own, whole, person, copied)}",
    ]
    draft.parts.append(Part(words, code, operation))
    return [draft]
