"""From a played session to a task: its writes become the assertions, and its useful calls the reference."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.answers import objection
from toolfarm.environments.tasks.grading import edits_between, same_outcome
from toolfarm.environments.tasks.spelling import mentions
from toolfarm.environments.tasks.task import Step, Task
from toolfarm.errors import SuiteError
from toolfarm.replay.trace import result_text
from toolfarm.synth.tasks.catalog import trusted
from toolfarm.synth.tasks.profile.world import World
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.sessions.playback import Played, Session, sessions
from toolfarm.synth.tasks.values import folded, is_code, is_prose, leaves, unpack
from toolfarm.synth.tasks.verify.assertions import Patterns
from toolfarm.synth.tasks.verify.gate import Gate, Register

_CONVERSATION = (
    "The request holds all that the user said in one conversation, without the replies. "
    "The user cannot be asked anything more."
)
_REPEATED = "another session has the same request"
_DISPUTED = "runs of its request disagree, with no outcome ahead"
_UNCHANGED = "it changed nothing, and its reply was not recorded"
_FACT = re.compile(r"[\w.+-]+@[\w.-]*\w|\w[\w-]*\d[\w-]*|\d+(?:\.\d+)?|(?<=[\w,] )[A-Z][a-z]{2,}")
"""An address, an id, a date, an amount or a name."""


@dataclass(slots=True)
class FromTraces:
    tasks: list[Task] = field(default_factory=list)
    skipped: dict[str, Stuck] = field(default_factory=dict)
    """Why each other session gave no task, by its id."""


def tasks_from_traces(
    farm: Farm, exclude: Iterable[Task] = (), progress: Callable[[str, int, int], None] = lambda *_: None
) -> FromTraces:
    """A verified task for each session that can give one. Where runs of one request differ, most of them decide."""
    world, made = World(farm), FromTraces()
    if not any(trace.user_messages for trace in world.traces):
        raise SuiteError(
            f"The recordings of {farm.path} have no user messages, which would be the tasks' requests.",
            'Build from an agent\'s logs, or add "user_messages": ["..."] to each episode of the traces.',
        )
    if farm.report().get("options", {}).get("start") == "end":
        raise SuiteError(
            f"{farm.path} starts after its last session, so no session can begin where it did.",
            "Build another farm with --start first.",
        )
    runs: dict[str, list[tuple[str, Task | Stuck]]] = {}
    for number, session in enumerate(sessions(farm, world.traces)):
        progress("Playing sessions", number, len(world.traces))
        try:
            outcome: Task | Stuck = _draft(world, session)
        except Stuck as reason:
            outcome = reason
        runs.setdefault(repr((session.messages or number, session.seed)), []).append((session.trace.id, outcome))
    gate, register = Gate(farm, world.traces), Register(exclude)
    for number, outcomes in enumerate(runs.values()):
        progress("Verifying tasks", number, len(runs))
        chosen = _commonest([outcome for _, outcome in outcomes])
        flaw = chosen and (gate.flaw(chosen) or register.enter(chosen))
        made.tasks += [chosen] if chosen and not flaw else []
        for id, outcome in outcomes:
            if isinstance(outcome, Stuck):
                made.skipped[id] = outcome
            elif outcome is not chosen:
                made.skipped[id] = Stuck(*(_REPEATED, chosen.id) if chosen else [_DISPUTED])
            elif flaw:
                made.skipped[id] = Stuck(flaw.reason, flaw.detail)
    return made


def _commonest(outcomes: Sequence[Task | Stuck]) -> Task | None:
    """The first of the runs with the commonest outcome. To change nothing is an outcome too."""

    def result(outcome: Task | Stuck) -> str:
        if isinstance(outcome, Stuck):
            return ""
        return repr(sorted(re.sub(r'"\$new":"\w+"', "", each.model_dump_json()) for each in outcome.assertions))

    known = [each for each in outcomes if isinstance(each, Task) or each.reason == _UNCHANGED]
    ranked = Counter(map(result, known)).most_common(2)
    if not ranked or (len(ranked) == 2 and ranked[0][1] == ranked[1][1]):
        return None
    return next((each for each in known if isinstance(each, Task) and result(each) == ranked[0][0]), None)


def _draft(world: World, session: Session) -> Task:
    if not session.messages:
        raise Stuck("it has no user message")
    request, farm = "\n\n".join(session.messages), world.farm
    homes = {member: name for name, environment in farm.environments.items() for member in environment.members}
    environments = list(dict.fromkeys(filter(None, (homes.get((c.service, c.tool)) for c in session.trace.calls))))
    if not environments:
        raise Stuck(_UNCHANGED)
    records = [record for record in session.records if record["environment"] in environments]
    episode = farm.episode(environments, seed=session.seed, records=records)
    start = episode.fork()
    played = session.play(episode)
    _require_faithful(world, played, request)
    useful = _useful(world, start, played, episode.diff())
    steps = [_step(episode, each) for each in useful]
    calls = [(world.catalog.actions[each.answer.operation], each) for each in useful if not each.answer.refused]
    written = [(action, action.operation.unwrap(each.arguments), each.answer) for action, each in calls]
    seen = " ".join([request, *(result_text(each.answer.result) for each in played if not each.answer.changes)])
    patterns = Patterns(world.records.specs, written, dict(_own_words(steps, request, seen)))
    assertions = [patterns.assertion(edit) for edit in edits_between([], episode.diff())]
    context = [world.context(environments), _CONVERSATION * (len(session.messages) > 1)]
    return Task.model_validate(
        {
            "id": session.trace.id,
            "instruction": request,
            "environments": environments,
            "seed": session.seed,
            "records": records,
            "context": "\n\n".join(filter(None, context)) or None,
            "reference": steps,
            "assertions": assertions or [_declined(world, useful)],
            "answer": None if assertions else "That could not be done.",
            "patterns": ["recorded"],
        }
    )


def _require_faithful(world: World, played: list[Played], request: str) -> None:
    """The farm has to take each write as the service did, and to show each value that a write took from a result."""
    recorded = shown = ""
    for each in played:
        action, call = world.catalog.actions.get(each.answer.operation), each.call
        if action is None or action.operation.writes:
            if call.by_user and each.answer.changes:
                raise Stuck("the user made some of its writes", call.tool)
            if not trusted(each.answer):
                raise Stuck("the farm is unsure of a write", f"{call.tool} is a {each.answer.source}")
            if not each.is_exact and (each.answer.refused or call.result.get("isError")):
                raise Stuck("the farm answers a write otherwise than the service did", call.tool)
        for _, value in leaves(unpack(each.arguments)[0]) if each.answer.changes else ():
            text = folded(value)
            if len(text) > 3 and text in recorded and text not in shown and not mentions(request, value):
                raise Stuck("the farm does not show a value that a write needs", f"{value!r} for {call.tool}")
        recorded += result_text(call.result).casefold()
        shown += result_text(each.answer.result).casefold()


def _useful(world: World, start: Episode, played: list[Played], outcome: list[JsonObject]) -> list[Played]:
    """The calls without slips, repeats and doubtful reads, and without writes that later ones made needless."""
    sure = [each for each in played if trusted(each.answer) and not each.call.by_user]
    writes = [each for each in sure if world.catalog.actions[each.answer.operation].operation.writes]
    refusals = [each for each in writes[-1:] if each.answer.refused and not outcome]
    if not outcome and not refusals:
        raise Stuck(_UNCHANGED)
    kept = [each for each in sure if not each.answer.refused or any(each is other for other in refusals)]
    for write in [each for each in kept if each.answer.changes][::-1]:
        without, trial = [each for each in kept if each is not write], start.fork()
        answers = [trial.call(_step(start, each).tool, each.arguments) for each in without]
        is_alike = all(trusted(a) and a.refused == b.answer.refused for a, b in zip(answers, without))
        if is_alike and same_outcome(trial.diff(), outcome):
            kept = [replace(each, answer=answer) for each, answer in zip(without, answers)]
    return list(_without_repeats(kept))


def _without_repeats(played: list[Played]) -> Iterator[Played]:
    since_write: list[tuple[str, Json]] = []
    for each in played:
        if (each.answer.operation, each.arguments) not in since_write:
            yield each
        since_write = [] if each.answer.changes else [*since_write, (each.answer.operation, each.arguments)]


def _step(episode: Episode, played: Played) -> Step:
    return Step(
        tool=episode.served_name(played.call.service, played.call.tool),
        arguments=played.arguments,
        write=bool(played.answer.changes),
        expect="refusal" if played.answer.refused else None,
    )


def _own_words(steps: list[Step], request: str, seen: str) -> Iterator[tuple[str, list[Json]]]:
    """The texts that the agent composed, each with the facts that it took from the request."""
    for step in steps:
        for _, text in leaves(unpack(step.arguments)[0]) if step.write else ():
            if is_prose(text) and not mentions(seen, text):
                facts = [fact for fact in dict.fromkeys(_FACT.findall(text)) if mentions(request, fact)]
                # A fact that this very text denies, or lists among others, cannot be asked of another.
                while kept := [fact for fact in facts if objection(text, [fact], wanted_too=facts) is None]:
                    if kept == facts:
                        break
                    facts = kept
                yield text, kept


def _declined(world: World, useful: list[Played]) -> JsonObject:
    """All that the session tried to do was refused, which the answer has to say."""
    refused = next(each for each in useful if each.answer.refused)
    subjects = [str(value) for _, value in leaves(unpack(refused.arguments)[0]) if is_code(value)]
    return {
        "kind": "declined",
        "verbs": world.catalog.actions[refused.answer.operation].words[:1],
        "subjects": subjects,
    }
