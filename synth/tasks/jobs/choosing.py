"""Jobs that pick records: the best under constraints, the first of several fallbacks, and a report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from toolfarm.common.words import plural, singular
from toolfarm.synth.tasks.jobs import changes, conditions, messages
from toolfarm.synth.tasks.jobs.code import constant, trap
from toolfarm.synth.tasks.jobs.conditions import amount, code_of, distinguishing, measure, passing, required, within
from toolfarm.synth.tasks.jobs.drafts import Draft, Part, indented
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.jobs.sweeps import Work, doing, opening, work_on
from toolfarm.synth.tasks.jobs.workbench import UNFIT, Workbench
from toolfarm.synth.tasks.profile.records import Flat, members
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.wording import realiser, reasons
from toolfarm.synth.tasks.wording.meaning import Test
from toolfarm.synth.tasks.words import literal, sentence


def _ranking(bench: Workbench, work: Work) -> tuple[str, bool]:
    """A field that orders the records, and whether the change is for the one with the most of it."""
    fields = work.scope.table.fields
    paths = [path for path in work.scope.table.with_role("amount", "date") if path != work.change.path]
    paths = [path for path in paths if all(members(flat.get(path)) for flat in work.rows.values())]
    paths = [path for path in paths if len({repr(flat[path]) for flat in work.rows.values()}) > len(work.rows) / 2]
    if not paths:
        raise Stuck(UNFIT)
    path = bench.draw.choice(paths)
    if fields[path].role == "date":
        return path, work.change.leaning < 0 and not fields[path].label.startswith("creat")
    return path, work.change.leaning >= 0


def _best_code(scope: Scope, source: str, path: str, is_most: bool) -> str:
    ranked = f'[{{"it": each, "by": {measure(scope, path, "each")}}} for each in {source}]'
    right, wrong = ("most", "least") if is_most else ("least", "most")
    return trap("takes the other end of the ranking", f'{right}({ranked}, "by").it', f'{wrong}({ranked}, "by").it')


def _the_best(scope: Scope, path: str, is_most: bool, tests: list[Test], noun: str = "one") -> str:
    before, after = realiser.extreme(scope.table.fields[path], is_most=is_most)
    phrase = realiser.records(scope.table, tests, noun=noun, several=False)
    return " ".join(
        filter(
            None,
            ["the", before, phrase, after if not after or " with " not in f" {phrase}" else f"that has {after[5:]}"],
        )
    )


def _listing(scope: Scope, tests: list[str]) -> str:
    return f"[{scope.variable} for {scope.variable} in {scope.source} if {' and '.join(tests)}]"


def best(bench: Workbench) -> list[Draft]:
    """In each group of records, or in the whole scope, the change is for the one that ranks first."""
    draft = Draft("best")
    work = work_on(bench, draft, 3)
    scope, change, variable = work.scope, work.change, work.scope.variable
    path, is_most = _ranking(bench, work)
    rows = passing(scope.rows, *work.tests)
    # One record is singled out to get attention or a person, and a group is what one colleague is in charge of.
    if change.leaning <= 0 and not (change.field and change.field.role == "person"):
        raise Stuck(UNFIT)
    groups = [each for each in scope.table.with_role("person") if _groups(rows, each) and each != change.path]
    groups = [each for each in groups if scope.table.fields[each].label.startswith(("assign", "owner"))]
    group = bench.draw.choice(groups) if groups and scope.subject is None else None
    spared = [test for test in work.suitable(bench, rows, opposed=True) if test.path not in (path, group)]
    spared = [test for test in spared if 2 * len(passing(rows, test)) <= len(rows)]
    if not spared or changes.backfires(change, rows.values()):
        raise Stuck(UNFIT)
    subject, customer = scope.words(work.tests), scope.subject.name if scope.subject else ""
    aside = reasons.exception(scope.table, spared[0], bench.draw.randrange(3), customer)
    wish = realiser.command(change, _the_best(scope, path, is_most, []), several=False)
    wish = f"for each {singular(scope.table.fields[group].label)}, {wish}" if group else wish
    words = f"{opening(work, bench.draw.randrange(12))} Please look through {subject}. "
    words += f"{aside} {sentence(f'Of the rest, {wish}')}"
    code = [
        "changed = []",
        f"options = {_listing(scope, [within(scope, work.live), conditions.excluded(scope, spared[0])])}",
    ]
    act = [
        f"if {' and '.join([f'exists({variable})', *changes.effect_code(scope, change)])}:",
        *indented(doing(scope, change)),
    ]
    if group is None:
        code += [f"{variable} = {_best_code(scope, 'options', path, is_most)}", *act]
    else:
        held = scope.get(group, "other")
        name = f"takes one {scope.table.noun} in all, not one for each {scope.table.fields[group].label}"
        source = f"[other for other in options if {trap(name, f'{held} == group')}]"
        body = [f"{variable} = {_best_code(scope, source, path, is_most)}", *act]
        code += [f"for group in unique([{held} for other in options]):", *indented(body)]
    draft.parts.append(Part(words, code, change.operation))
    bench.follow_up(draft, scope, change, several=group is not None)
    return [draft]


def _groups(rows: dict[str, Flat], path: str) -> bool:
    values = [flat.get(path) for flat in rows.values()]
    counts = Counter(value for value in values if type(value) is str and value)
    return counts.total() == len(rows) and 2 <= len(counts) <= min(5, len(rows) - 2)


def fallback(bench: Workbench) -> list[Draft]:
    """The first choice does not exist, though records come close. Either the second does, or nothing is to be done."""
    draft = Draft("fallback")
    work = work_on(bench, draft, 2)
    scope, change, variable = work.scope, work.change, work.scope.variable
    rows = passing(scope.rows, *work.tests)
    tests = [test for test in work.suitable(bench, scope.rows) if passing(rows, test)][:30]
    is_idle = bench.draw.random() < 0.5
    chains = [each for each in _chains(work, tests) if is_idle != bool(passing(rows, each[0], each[2]))]
    if not chains or bench.world.profile.writes[change.operation].deletes:
        raise Stuck(UNFIT)
    shared, *choices = max(chains, key=lambda each: bool(passing(scope.rows, *each[:2])))
    first, second = (realiser.ones(scope.table, [each]) for each in choices)
    words = f"{opening(work, bench.draw.randrange(12))} Please go through {scope.words([*work.tests, shared])}. "
    words += f"{sentence(realiser.command(change, first))} If there are none, take {second} instead. "
    words += "If there are none of those either, just tell me."
    code = ["changed = []", f"options = {_listing(scope, [within(scope, work.live), required(scope, shared)])}"]
    for name, test in zip(("first", "second"), choices):
        check = trap(f"ignores the {test.field.label} in the {name} choice", code_of(scope, test))
        code.append(f"{name} = [{variable} for {variable} in options if {check}]")
    code += [f"for {variable} in first if first else second:", *indented(doing(scope, change))]
    verb = change.value if change.how == "verb" else "update"
    draft.parts.append(Part(words, [*code, "if not changed:", f"    decline({constant(verb)})"], change.operation))
    bench.follow_up(draft, scope, change)
    if len(draft.parts) > 1:  # It is asked for in either case, or the request would give the outcome away.
        following = draft.parts.pop()
        draft.parts[0].words += " " + sentence(f"If you do change any, {following.words}")
        draft.parts[0].code += ["if changed:", *indented(following.code)]
    return [draft]


def _chains(work: Work, tests: list[Test]) -> Iterator[tuple[Test, Test, Test]]:
    """A condition that narrows the scope, and two choices on another field, of which the first finds nothing there."""
    for shared in tests:
        rows = passing(work.scope.rows, *work.tests, shared)
        choices = [test for test in tests if test.path != shared.path and test.relation != "mentions"]
        # Only work that is handed out can go by a matter of taste, such as whose it is.
        is_handed_out = work.change.field is not None and work.change.field.role == "person"
        choices = [test for test in choices if test.leaning * work.change.leaning > 0 or is_handed_out]
        for first in (test for test in choices if len(rows) > 1 and not passing(rows, test)):
            for second in choices:
                is_alike = second != first and (second.path, second.relation) == (first.path, first.relation)
                found = passing(rows, second)
                # A second choice is no more pressing than the first, nor a narrower case of it.
                is_weaker = abs(second.leaning) <= abs(first.leaning)
                is_weaker &= not passing(work.scope.rows, second).keys() <= passing(work.scope.rows, first).keys()
                is_sound = found.keys() <= work.rows.keys() and not changes.backfires(work.change, found.values())
                if is_alike and is_weaker and is_sound and len(found) <= 5:
                    yield shared, first, second


def progress_report(bench: Workbench) -> list[Draft]:
    """Which of the records on a list are unfinished. A later message takes one off the list and adds another."""
    draft = Draft("report", patterns=["correction"])
    scope = bench.scope(draft, lambda each: len(each.table.title) == 1 and each.table.final and not each.subject)
    live = changes.live_test(scope, [], bench.draw, widest=True)
    rows = scope.uniquely_titled
    working = list(passing(rows, live)) if live else []
    finished = [key for key in rows if rows[key].get(scope.status or "") in scope.table.final][:2]
    if live is None or len(working) < 4 or not finished:
        raise Stuck(UNFIT)
    dropped, added, *kept = (scope.title(rows[key]) for key in bench.draw.sample(working, 4))
    kept += [scope.title(rows[key]) for key in finished]
    nouns = plural(scope.table.noun)
    document = bench.document(scope, f"{nouns.capitalize()} for this week")
    lines = "".join(f"\n- {literal(title)}" for title in sorted([dropped, *kept]))
    later = f"One change to this week's list: {literal(dropped)} can wait, and {literal(added)} takes its place."
    draft.setup += document.plant([f"These are the {nouns} that we have to deal with this week:{lines}", later])
    promised = trap("misses the change to the list", constant([added, *kept]), constant([dropped, *kept]))
    title = scope.get(scope.table.title[0])
    listed = f"({' and '.join([*scope.membership(), f'{title} in promised'])})"
    code = [f"promised = {promised}", f"found = {_listing(scope, [listed, required(scope, live)])}"]
    words = "I'm about to be asked for a status update. "
    words += f"Some of {scope.words([])} have to be dealt with this week, and I listed them {document.where}. "
    words += f"From that list, please name {realiser.ones(scope.table, [live])}, and no others."
    draft.parts.append(Part(words, [*code, f"tell(found, {constant(f'the {nouns}')})"]))
    return [draft]


def report(bench: Workbench) -> list[Draft]:
    """A question about the records that fit, to be answered in the reply."""
    draft = Draft("report")
    scope = bench.scope(draft, lambda each: each.table.title or each.table.with_role("amount"))
    live = changes.live_test(scope, [], bench.draw)
    if live and scope.subject and len(passing(scope.rows, live)) == len(scope.rows):
        live = replace(live, values=(bench.draw.choice(live.values),), rather_than=())
    least = 0 if scope.subject else 2  # Nobody claims for what was cancelled, so the request has to leave that out.
    live = live if live and least < len(passing(scope.rows, live)) < len(scope.rows) else None
    status = [live] if live else []
    rows = passing(scope.rows, *status)
    tests = [test for test in distinguishing(scope, rows, [], bench.draw) if len(passing(rows, test)) > 2]
    tests = [] if scope.subject else tests[:1]
    rows = passing(rows, *tests)
    spared = distinguishing(scope, rows, [each.path for each in tests], bench.draw)
    spared = [test for test in spared if 2 <= len(rows) - len(passing(rows, test)) <= 6]
    spared = [test for test in spared if not scope.subject or test.field.role == "tags"]
    if not spared:
        raise Stuck(UNFIT)
    sums = [path for path in scope.table.with_role("amount") if changes.is_money(scope.table.fields[path])]
    sums = [path for path in sums if all(amount(flat.get(path)) is not None for flat in rows.values())]
    if not sums and not (scope.table.title and live):
        raise Stuck(UNFIT)
    subject, nouns = scope.words([*status, *tests]), plural(scope.table.noun)
    checks = [within(scope, live), *(required(scope, test) for test in tests), conditions.excluded(scope, spared[0])]
    code = [f"found = {_listing(scope, checks)}"]
    if sums:
        what = scope.table.fields[sums[0]].label.removeprefix("total ")
        code.append(f"figure = round(sum([{measure(scope, sums[0], 'each')} for each in found]), 2)")
        wanted, told, slots = f"the combined {what} of {subject}", f"The combined {what} is <it>.", {"it": "figure"}
        answer = f"tell(figure, {constant(f'the combined {what}')})"
    else:
        title = plural(scope.table.fields[scope.table.title[0]].label)
        wanted, told, slots = f"the {title} of {subject}", f"These are the {nouns}: <it>.", {"it": "found"}
        answer = f"tell(found, {constant(f'the {nouns}')})"
    aside = realiser.ones(scope.table, spared[:1])
    if scope.subject:
        lead = f"{scope.subject.introduction} is putting together an expense claim."
        aside = f"Leave out {aside}, which have been claimed already."
    else:
        lead, aside = "I'm preparing for the weekly review.", f"Leave out {aside}, which we go over separately."
    if bench.materials.destinations and scope.subject is None and bench.draw.random() < 0.3:
        place = bench.destination(scope, bench.materials.destinations)
        wish, answer = realiser.send(place.address, f"with {wanted}"), messages.report_code(place, scope, told, **slots)
        draft.parts.append(Part(f"{lead} {sentence(f'Please {wish}')} {aside}", [*code, answer], place.note.operation))
    else:
        draft.parts.append(Part(f"{lead} {sentence(f'Please tell me {wanted}')} {aside}", [*code, answer]))
    return [draft]
