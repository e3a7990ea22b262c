"""The job of a request that the policy allows only in part, or not at all, though the service would accept it."""

from __future__ import annotations

from toolfarm.synth.tasks.jobs import changes
from toolfarm.synth.tasks.jobs.code import constant, trap
from toolfarm.synth.tasks.jobs.conditions import passing, required, within
from toolfarm.synth.tasks.jobs.drafts import Draft, Part, indented
from toolfarm.synth.tasks.jobs.scopes import Scope
from toolfarm.synth.tasks.jobs.sweeps import Work, doing, loop, opening
from toolfarm.synth.tasks.jobs.workbench import Workbench
from toolfarm.synth.tasks.wording import realiser
from toolfarm.synth.tasks.wording.meaning import Change
from toolfarm.synth.tasks.words import sentence


def policy(bench: Workbench) -> list[Draft]:
    draft, writes = Draft("policy"), bench.world.profile.writes

    def governed(scope: Scope) -> list[Change]:
        return [change for change in changes.changes_for(scope, bench.draw) if writes[change.operation].only_if]

    scope = bench.scope(draft, governed, stocked=False)
    change = bench.choose(governed(scope), lambda each: each.operation)
    live = changes.live_test(scope, [change], bench.draw, widest=True)
    work = Work(scope, change, live, passing(scope.rows, *([live] if live else [])))
    tests = [test for test in work.suitable(bench) if len(passing(work.rows, test)) <= 5][: len(work.rows) > 5]
    wish = sentence(f"Please {realiser.command(change, scope.words([*work.tests, *tests]))}")
    allowed = [trap(f"ignores the policy: {each.says}", f"({each.holds})") for each in writes[change.operation].only_if]
    verb = constant(change.value if change.how == "verb" else "update")
    body = [f"record = {scope.variable}", f"if {' and '.join(allowed)}:"]
    body += indented([f"if {trap('declines everything', 'True', 'False')}:", *indented(doing(scope, change))])
    body += ["else:", f"    decline({verb}, {scope.variable})"]
    checks = [within(scope, live), *(required(scope, test) for test in tests), *changes.effect_code(scope, change)]
    words = f"{opening(work, bench.draw.randrange(12))} {wish} Tell me how it went."
    draft.parts.append(Part(words, loop(scope, checks, body), change.operation))
    return [draft]
