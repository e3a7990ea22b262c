"""The job of handing everything that refers to one person over to another."""

from __future__ import annotations

from collections import Counter

from toolfarm.common.words import plural
from toolfarm.synth.tasks.jobs import changes, conditions
from toolfarm.synth.tasks.jobs.code import constant, trap
from toolfarm.synth.tasks.jobs.conditions import distinguishing, passing, within
from toolfarm.synth.tasks.jobs.drafts import Draft, Part
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.jobs.sweeps import doing, loop
from toolfarm.synth.tasks.jobs.workbench import UNFIT, Workbench
from toolfarm.synth.tasks.profile.records import members
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.wording import realiser, reasons
from toolfarm.synth.tasks.wording.meaning import Change, Test
from toolfarm.synth.tasks.words import sentence

_REASONS = ("{} is moving to another team.", "{} is on leave from next week.", "{} has handed in their notice.")


def _assigning(bench: Workbench, scope: Scope) -> list[Change]:
    found = []
    for name, write in changes.writes_on(scope).items():
        for argument in (argument for argument, setting in write.sets.items() if setting.how == "replaces"):
            change = changes.setter(scope, name, argument, bench.draw)
            if change and change.field and change.field.role in ("person", "email"):
                found += [change] * all(test.path != change.path for test in scope.anchor)
    return found


def handover(bench: Workbench) -> list[Draft]:
    """The successor is whichever of two colleagues has less to do, counting only unfinished records."""
    draft = Draft("handover")
    scope = bench.scope(draft, lambda each: each.subject is None and _assigning(bench, each))
    change = bench.choose(_assigning(bench, scope), lambda each: f"{each.operation} {each.argument}")
    assert change.field is not None
    live = changes.live_test(scope, [change], bench.draw, widest=True)
    status = [live] if live else []
    rows = passing(scope.rows, *status)
    loads = Counter(person for flat in rows.values() for person in members(flat.get(change.path)))
    leaving = [person for person, count in loads.items() if 2 <= count <= 7]
    if not leaving:
        raise Stuck(UNFIT)
    old = bench.draw.choice(leaving)
    others = [each for each in loads if each != old and each.partition("@")[2] == old.partition("@")[2]]
    pairs = [(one, other) for one in others for other in others if loads[one] < loads[other]]
    if not pairs:
        raise Stuck(UNFIT)
    pair = bench.draw.sample(bench.draw.choice(pairs), 2)
    theirs = Test(change.path, change.field, "has" if change.how == "add" else "is", (old,))
    own = passing(rows, theirs)
    spared = [
        test for test in distinguishing(scope, own, [change.path], bench.draw) if len(own) - len(passing(own, test)) > 1
    ]
    name, first, second = (realiser.value(change.field, each) for each in (old, *pair))
    words = f"{bench.draw.choice(_REASONS).format(name)} Please hand {scope.words([*status, theirs])} over to "
    words += f"{first} or {second}, whichever of the two has fewer {scope.words(status, '')} at the moment."
    words += "".join(f" {reasons.exception(scope.table, test, bench.draw.randrange(3))}" for test in spared[:1])
    words = words if old[:1].isalpha() and "@" in old else sentence(words.removesuffix("."))
    unfinished = [conditions.code_of(scope, test, "other") for test in status]
    counted = f"({' and '.join([*scope.membership('other'), *unfinished, 'True'])})"
    counted = trap(
        f"counts finished {plural(scope.table.noun)} as load",
        counted,
        " and ".join([*scope.membership("other"), "True"]),
    )
    load = (
        f"len([other for other in {scope.source} if {counted} and holds({scope.get(change.path, 'other')}, person[0])])"
    )
    people = ", ".join(f"[{constant(each)}, {changes.value_code(scope, change, each)}]" for each in pair)
    ranked = f'[{{"person": person[1], "load": {load}}} for person in [{people}]]'
    code = [
        "successor = "
        + trap("picks the busier colleague", f'least({ranked}, "load")', f'most({ranked}, "load")')
        + ".person"
    ]
    value = "successor"
    if change.how == "add":
        held = scope.get(bench.world.profile.writes[change.operation].sets[change.argument].path)
        rest = trap(f"leaves {name} on them", f"without({held}, [{changes.value_code(scope, change, old)}])", held)
        value = f"union({trap(f'drops the other {change.field.label}', rest, '[]')}, [successor])"
    tests = [
        within(scope, live),
        conditions.code_of(scope, theirs),
        *(conditions.excluded(scope, t) for t in spared[:1]),
    ]
    draft.parts.append(Part(words, [*code, *loop(scope, tests, doing(scope, change, value))], change.operation))
    bench.follow_up(draft, scope, change)
    return [draft]
