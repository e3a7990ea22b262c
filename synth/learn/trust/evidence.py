"""What stands behind an operation's rule, for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from toolfarm.common.values import JsonObject, leaves
from toolfarm.environments.model.branches import ending_of
from toolfarm.environments.model.facts import HARMFUL
from toolfarm.environments.model.limits import Condition, Limits
from toolfarm.environments.model.operation import Operation
from toolfarm.replay.report import counted
from toolfarm.replay.trace import Trace
from toolfarm.synth.learn.trust.bounds import FEWEST
from toolfarm.synth.learn.trust.grounds import Ground, Tally
from toolfarm.synth.learn.trust.playing import Played
from toolfarm.synth.learn.trust.subjects import words_for

_PLAIN_KINDS = frozenset({"text", "positive", "a list", "an object", "a date", "a date and time"})


def evidence_of(
    operation: Operation, calls: Sequence[Played], tallies: Mapping[Ground, Tally], traces: Sequence[Trace]
) -> JsonObject:
    """`held_out` stays empty until a forecast fills it in."""
    limits, judged = operation.limits, [one for one in calls if not one.call.damaged]
    assert limits is not None
    by_ending: dict[str, list[Played]] = {}
    for one in judged:
        by_ending.setdefault(ending_of(one.run) if one.returned.kind != "miss" else "", []).append(one)
    branches = [
        {
            "branch": ending,
            "says": _said(played),
            "calls": len(played),
            "agrees": sum(one.right for one in played),
            "sure": ending in limits.sure,
        }
        for ending, played in sorted(by_ending.items(), key=lambda item: -len(item[1]))
        if ending
    ]
    usual = Counter(ending_of(one.run) for one in judged if not one.refused) or Counter(by_ending.keys())
    main = usual.most_common(1)[0][0] if usual else ""
    evidence: JsonObject = {
        "calls": len(judged),
        "agrees": sum(one.right for one in judged),
        "held_out": None,
        "held_out_calls": 0,
        "trusted": main in limits.sure,
        "branches": branches,
        "conditions": [one.says for one in limits.answering if _is_worth_saying(one)],
        "leaves_in_doubt": list(_doubts(limits)),
        "borrows_refusals_from": list(dict.fromkeys(loan.operation for loan in limits.loans)),
        "advice": list(dict.fromkeys(_advice(operation, limits, judged, by_ending, tallies))),
    }
    if wrong := next((one.place for one in judged if not one.right), None):
        episode, position = traces[wrong[0]].origin(wrong[1])
        evidence["first_disagreement"] = f"call {position + 1} of episode {episode}"
    return evidence


def _is_worth_saying(condition: Condition) -> bool:
    """That a text is a text goes without saying, and so does what no rule may do."""
    kind = condition.fact[0]
    is_plain = kind == "kind" and bool(
        _PLAIN_KINDS.intersection(condition.seen) or {"true", "false"} <= {*condition.seen}
    )
    return not is_plain and kind not in HARMFUL and kind != "idles"


def _said(played: Sequence[Played]) -> str:
    if played[0].returned.kind != "refuse":
        return "succeeds"
    value = played[0].returned.value
    text = max((leaf for leaf in leaves(value) if type(leaf) is str), key=len, default=str(value))
    return f"refuses with {text if len(text) <= 70 else text[:67] + '...'!r}"


def _doubts(limits: Limits) -> Iterator[str]:
    for effect in limits.unconfirmed:
        how, _, table = effect.partition(" ")
        yield f"the records of {table} that it {how}s, which too few later calls have read back"
    for subject in limits.may_touch:
        yield f"{words_for(subject)}, which too few later calls have shown to be unchanged"
    for name in limits.disturbs:
        yield f"the answers of {name}, which the recordings do not show it to leave alone"


def _advice(
    operation: Operation,
    limits: Limits,
    judged: Sequence[Played],
    by_ending: Mapping[str, Sequence[Played]],
    tallies: Mapping[Ground, Tally],
) -> Iterator[str]:
    if not judged:
        yield "It was never called. Record some calls to it, or write its rule with `toolfarm edit`."
        return
    wrong = [one for one in judged if not one.right and not (one.run.doubt or one.run.partial)]
    if unexplained := sum(one.refused and one.returned.kind == "answer" for one in wrong):
        yield (
            f"No condition explains {counted(unexplained, 'refusal')}. Record like calls that succeed and that fail, "
            "or write the guard with `toolfarm edit`."
        )
    for ending, played in by_ending.items():
        mistakes = sum(not one.right for one in played)
        if not ending:
            yield f"Its rule has no answer to {counted(len(played), 'recorded call')}. Write one with `toolfarm edit`."
        elif ending in limits.refuted and len(played) >= 2 * FEWEST:
            yield (
                f"Where it {_said(played)}, its rule gets {mistakes} of {len(played)} recorded calls wrong, so more of "
                "the same will not help. Correct the rule with `toolfarm edit`."
            )
        elif ending not in limits.sure:
            different = len(tallies["part", operation.name, ending].right)
            yield f"Where it {_said(played)}, its rule rests on {counted(different, 'different call')}. Record more."
    if unused := [one.fact[1] for one in limits.answering if one.fact[0] == "kind" and one.seen == ("left out",)]:
        yield f"Record calls that give {', '.join(unused)}."
    if limits.unconfirmed or limits.may_touch or limits.disturbs:
        yield "Record reads of the records that it changes, just before and just after it."
