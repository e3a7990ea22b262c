"""Two jobs on every record that fits: a sweep with an exception, and a written rule with a later correction."""

from __future__ import annotations

from dataclasses import dataclass, replace

from toolfarm.common.words import plural
from toolfarm.synth.tasks.jobs import changes, conditions
from toolfarm.synth.tasks.jobs.code import trap
from toolfarm.synth.tasks.jobs.conditions import code_of, distinguishing, holds, passing
from toolfarm.synth.tasks.jobs.drafts import Draft, Part, indented
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.jobs.workbench import UNFIT, Workbench
from toolfarm.synth.tasks.profile.records import Flat
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.wording import realiser, reasons
from toolfarm.synth.tasks.wording.meaning import Change, Test
from toolfarm.synth.tasks.words import sentence

_MOST_CHANGED = 7
_TOPICS = ("Triage of the open {}", "Next steps for our {}", "Weekly review of the {}")


@dataclass(frozen=True)
class Work:
    """A change, and the records of a scope that it could be made to."""

    scope: Scope
    change: Change
    live: Test | None
    rows: dict[str, Flat]

    @property
    def tests(self) -> list[Test]:
        return [self.live] if self.live else []

    def suitable(self, bench: Workbench, rows: dict[str, Flat] | None = None, *, opposed: bool = False) -> list[Test]:
        """Conditions that are a reason for the change, or if `opposed`, a reason against it."""
        skipped = [self.change.path] * (self.change.how != "scale")
        leaning = -self.change.leaning if opposed else self.change.leaning
        leaning *= -1 if self.scope.subject else 1  # A customer gives up what costs most.
        tests = distinguishing(self.scope, self.rows if rows is None else rows, skipped, bench.draw)
        return [test for test in tests if test.leaning * leaning >= 0]


def work_on(bench: Workbench, draft: Draft, least: int) -> Work:
    scope = bench.scope(draft, lambda each: changes.changes_for(each, bench.draw))
    options = []
    for change in changes.changes_for(scope, bench.draw):
        live = changes.live_test(scope, [change], bench.draw)
        rows = passing(scope.rows, *([live] if live else []))
        rows = {key: flat for key, flat in rows.items() if changes.takes_effect(change, flat)}
        options += [Work(scope, change, live, rows)] * (len(rows) >= least)
    return bench.choose(options, lambda each: f"{each.change.operation} {each.change.argument}".strip())


def opening(work: Work, variant: int) -> str:
    """Why the requester asks."""
    if (subject := work.scope.subject) is None:
        return reasons.purpose(work.scope.table, work.change, variant)
    frames = ["{} has been in touch", "{} has called", "{} has written to us", "I'm helping {}, who"]
    frame = frames[variant % len(frames)].format(subject.introduction)
    need = ("is moving abroad at short notice", "urgently needs the money back", "has had second thoughts")[variant % 3]
    return f"{frame}{' and' * (not frame.endswith('who'))} {need}."


def loop(scope: Scope, tests: list[str], body: list[str]) -> list[str]:
    return [
        "changed = []",
        f"for {scope.variable} in {scope.source}:",
        f"    if {' and '.join(tests)}:",
        *indented(body, 2),
    ]


def doing(scope: Scope, change: Change, value: str = "") -> list[str]:
    return [changes.write_code(scope, change, value=value), f"changed += [{scope.variable}]"]


def sweep(bench: Workbench) -> list[Draft]:
    draft = Draft("sweep")
    work = work_on(bench, draft, 2)
    scope, change, variant = work.scope, work.change, bench.draw.randrange(12)
    least = min(bench.draw.choice([2, 3, 4]), max(1, len(work.rows) - 2))
    tests = [test for test in work.suitable(bench) if len(passing(work.rows, test)) > least]
    # Best is a condition that some finished record meets too.
    tests = sorted(tests, key=lambda test: len(passing(scope.rows, test)) == len(passing(work.rows, test)))[:1]
    rows = passing(work.rows, *tests)
    spared = [
        test
        for test in work.suitable(bench, rows, opposed=True)
        if all(test.path != each.path or test.relation == "has" for each in tests)
        and least <= len(rows) - len(passing(rows, test)) <= _MOST_CHANGED
        and not changes.backfires(change, (flat for flat in rows.values() if not holds(test, flat)))
    ]
    # To rate all the records alike would say nothing, so such a change needs a condition.
    is_a_rating = change.how == "set" and change.leaning != 0 and change.path != scope.status
    if not spared or (is_a_rating and not tests):
        raise Stuck(UNFIT)
    wish = sentence(f"Please {realiser.command(change, scope.words([*work.tests, *tests]))}")
    aside = reasons.exception(scope.table, spared[0], variant // 3, scope.subject.name if scope.subject else "")
    words = f"{opening(work, variant)} {wish} {aside}"
    code = [conditions.within(scope, work.live), *(conditions.required(scope, test) for test in tests)]
    code += [conditions.excluded(scope, spared[0]), *changes.effect_code(scope, change)]
    draft.parts.append(Part(words, loop(scope, code, doing(scope, change)), change.operation))
    bench.follow_up(draft, scope, change)
    return [draft, *_with_other_records(bench, draft, work, [*tests, spared[0]])]


def _with_other_records(bench: Workbench, draft: Draft, work: Work, tests: list[Test]) -> list[Draft]:
    """A twin in which one record has crossed one of the conditions."""
    scope = work.scope
    for name, write in changes.writes_on(scope).items():
        for argument in write.sets if not write.effects else ():
            setter = changes.setter(scope, name, argument, bench.draw)
            test = next((test for test in tests if setter and setter.how == "set" and test.path == setter.path), None)
            if setter is not None and test is not None:
                key, flat = bench.draw.choice(list(work.rows.items()))
                values = [each.get(test.path) for each in scope.rows.values() if holds(test, each) != holds(test, flat)]
                if values and values[0] is not None:
                    twin = draft.twin()
                    twin.setup.append(
                        changes.write_code(scope, replace(setter, value=values[0]), scope.row(key), caller="plant")
                    )
                    return [twin]
    return []


def rule(bench: Workbench) -> list[Draft]:
    """The requester wrote down what to do in two cases, and later changed one thing. Twins differ in what that was."""
    draft = Draft("rule", patterns=["correction"])
    work = work_on(bench, draft, 4)
    scope, change, rows = work.scope, work.change, work.rows
    topic = bench.draw.choice(_TOPICS).format(plural(scope.table.noun))
    document = bench.document(scope, topic)
    first = next(
        (test for test in work.suitable(bench) if 2 <= len(passing(rows, test)) <= min(5, len(rows) - 2)), None
    )
    if first is None:
        raise Stuck(UNFIT)
    rest = {key: flat for key, flat in rows.items() if not holds(first, flat)}
    second = _second_case(bench, work, first, rest)
    affected = passing(rows, first) | (passing(rest, second[0]) if second else {})
    taken = [first.path, *([second[0].path, second[1].path] if second else [])]
    spared = [test for test in work.suitable(bench, affected, opposed=True) if test.path not in taken]
    spared = [test for test in spared if 3 * len(passing(affected, test)) <= max(3, len(affected))]
    subject = scope.words(work.tests)
    text = f"Here is what I want done with {subject}{', apart from this one' * bool(document.exempt)}. "
    text += sentence(realiser.command(change, realiser.ones(scope.table, [first])))
    if second:
        text += " " + sentence(f"Of the rest, {realiser.command(second[1], realiser.ones(scope.table, [second[0]]))}")
    standing = spared[:1] if len(affected) > 3 else []
    text += "".join(f" In any case, {realiser.leave_alone(scope.table, test)}." for test in standing)
    request = reasons.delegation(subject, document.where, document.address, bench.draw.randrange(2))
    corrections = _corrections(bench, work, first, [test for test in spared if test not in standing], standing)
    if not corrections:
        raise Stuck(UNFIT)
    scan = [conditions.within(scope, work.live), *document.exempt]
    drafts = []
    draft.parts.append(Part(request, [], change.operation))
    bench.follow_up(
        draft, scope, change if not second or second[1].path == change.path else replace(change, field=None)
    )
    for fix in corrections[:2]:
        twin = draft.twin()
        later = f"A change to what I wrote about the {plural(scope.table.noun)}: {fix.words}. The rest stands."
        twin.setup += document.plant([text, later])
        guard = [*scan, *(fix.guards if fix.guards is not None else [conditions.excluded(scope, t) for t in standing])]
        effect = changes.effect_code(scope, fix.change or change)
        body = [f"if {fix.test or conditions.required(scope, first)}:", f"    if {' and '.join(effect) or 'True'}:"]
        body += indented(doing(scope, fix.change or change, fix.value), 2)
        if second:
            test = trap("stops after the first case", code_of(scope, second[0]), "False")
            body += [
                f"elif {' and '.join([test, *changes.effect_code(scope, second[1])])}:",
                *indented(doing(scope, second[1])),
            ]
        twin.parts[0].code = loop(scope, guard, body)
        drafts.append(twin)
    return drafts


def _second_case(bench: Workbench, work: Work, first: Test, rest: dict[str, Flat]) -> tuple[Test, Change] | None:
    scope, options = work.scope, changes.changes_for(work.scope, bench.draw)
    for change in bench.draw.sample(options, len(options)):
        allowed = changes.live_test(scope, [change], bench.draw, widest=True)
        is_allowed = work.live is None or (allowed is not None and {*work.live.values} <= {*allowed.values})
        is_different = (change.path, change.value) != (work.change.path, work.change.value)
        is_different &= change.how != "verb" or work.change.path != scope.status
        is_different &= work.change.how != "verb" or (change.how != "verb" and change.path != scope.status)
        for test in replace(work, change=change).suitable(bench, rest) if is_allowed and is_different else ():
            count = sum(changes.takes_effect(change, flat) for flat in passing(rest, test).values())
            if test.path not in (first.path, work.change.path) and 1 <= count <= 3:
                return test, change
    return None


@dataclass(frozen=True)
class _Correction:
    words: str
    test: str = ""
    change: Change | None = None
    value: str = ""
    guards: list[str] | None = None


def _corrections(
    bench: Workbench, work: Work, first: Test, spared: list[Test], standing: list[Test]
) -> list[_Correction]:
    scope, change, missed = work.scope, work.change, "misses the correction"
    kept, old = [conditions.excluded(scope, test) for test in standing], realiser.ones(scope.table, [first])
    found = []
    alike = [test for test in work.suitable(bench) if (test.path, test.relation) == (first.path, first.relation)]
    for test in [test for test in alike if passing(work.rows, test) != passing(work.rows, first)][:1]:
        if 2 <= len(passing(work.rows, test)) <= _MOST_CHANGED:
            code = trap(missed, conditions.required(scope, test), code_of(scope, first))
            found.append(_Correction(f"where I said {old}, I meant {realiser.ones(scope.table, [test])}", test=code))
    if change.how == "set":
        others = [each for _ in range(4) for each in changes.changes_for(scope, bench.draw)]
        for other in others:
            allowed = changes.live_test(scope, [other], bench.draw, widest=True)
            is_allowed = work.live is None or (allowed is not None and {*work.live.values} <= {*allowed.values})
            if (
                (other.argument, other.leaning > 0, other.leaning < 0)
                == (change.argument, change.leaning > 0, change.leaning < 0)
                and other.value != change.value
                and is_allowed
            ):
                value = trap(missed, *(changes.value_code(scope, each, each.value) for each in (other, change)))
                found.append(_Correction(f"{realiser.command(other, old)} instead", change=other, value=value))
                break
    for test in spared[:1]:
        guard = trap(missed, f"not ({code_of(scope, test)})")
        words = "also " * bool(standing) + realiser.leave_alone(scope.table, test)
        found.append(_Correction(words, guards=[*kept, guard]))
    for test in standing:
        words = f"there is no need after all to {realiser.leave_alone(scope.table, test)}"
        found.append(_Correction(words, guards=[trap(missed, "True", f"not ({code_of(scope, test)})")]))
    return bench.draw.sample(found, len(found))
