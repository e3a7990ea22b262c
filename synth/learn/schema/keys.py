"""Choose the key of a record type, and the arguments that say where its records belong."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from itertools import combinations

from toolfarm.common.values import ABSENT, key_text
from toolfarm.common.words import words
from toolfarm.environments.rules.filters import mentions
from toolfarm.environments.store.state import TableSpec
from toolfarm.replay.canonical import encoded
from toolfarm.synth.learn import priors
from toolfarm.synth.learn.dataset import ITEM, texts_in
from toolfarm.synth.learn.schema.candidates import MAP_KEY, PARENT, CandidatePath, Instance, is_scalar

_DIGEST = re.compile(r"(?=.*\d)[0-9a-f-]{7,}")


def key_from(instance: Instance, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple([key_text(instance.shown.get(name, ABSENT)) for name in names])


def _evidence(candidate: CandidatePath) -> list[Instance]:
    """The instances that writes have not muddied, if there are enough."""
    clean = [instance for instance in candidate.instances if instance.event.clean]
    return (clean if len(clean) >= 12 else candidate.instances)[:1500]


def _determines(candidate: CandidatePath, names: tuple[str, ...]) -> float:
    """How well these fields identify a record: never twice in one result, and always with the same other fields."""
    listed = Counter((instance.event, key_from(instance, names)) for instance in candidate.instances[:3000])
    if candidate.path.count("*") < 2 and len(listed) < 0.97 * listed.total():
        return 0
    own = candidate.own
    seen: dict[tuple[int, tuple[str, ...]], Counter[bytes]] = defaultdict(Counter)
    evidence = _evidence(candidate)
    for instance in evidence:
        world = 0 if instance.event.clean else instance.event.trace + 1
        seen[world, key_from(instance, names)][encoded([instance.shown.get(name) for name in own])] += 1
    agreement = sum(max(versions.values()) for versions in seen.values()) / len(evidence)
    return agreement if evidence[0].event.clean and evidence[-1].event.clean else min(1, agreement + 0.25)


def scopes(candidate: CandidatePath, key: tuple[str, ...]) -> list[str]:
    """The arguments that each record is only ever found under, though it does not show them."""
    found = []
    evidence = _evidence(candidate)
    for name in candidate.names:
        if not name.startswith("$") or name in key or candidate.outcome.op.writes:
            continue
        given = [one for one in evidence if type(one.shown.get(name)) in (str, int)]
        under: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for instance in given:
            under[key_from(instance, key)].add(key_text(instance.shown[name]))
        values = {key_text(one.shown[name]) for one in candidate.instances if name in one.shown}
        if len(values) < 2 or priors.is_option(name) or not given:
            continue
        visible = sum(mentions([one.shown.get(own) for own in candidate.own], one.shown[name]) for one in given)
        is_link = name in (PARENT, MAP_KEY) or priors.is_id(name) or candidate.scalar
        twins = [*candidate.own, *[PARENT] * (name != PARENT)]
        shown_as = any(all(one.shown.get(own) == one.shown[name] for one in given) for own in twins)
        if not shown_as and (is_link or visible < 0.5 * len(given)):
            found += [name] * (sum(len(names) == 1 for names in under.values()) >= 0.85 * len(under))
    return found


def choose_key(candidate: CandidatePath, asked: set[str]) -> tuple[str, ...] | None:
    """The shown fields and arguments that identify the candidate's records. `asked` holds every argument's value."""
    count = len(candidate.instances)
    columns = [
        name
        for name, times in candidate.names.items()
        if times == count
        and (not name.startswith("$") or name == MAP_KEY)
        and all(type(instance.shown[name]) in (str, int) for instance in candidate.instances)
    ]
    arguments = [
        name for name, times in candidate.names.items() if name[:1] == "$" and times == count and name != MAP_KEY
    ]
    arguments = [name for name in arguments if not priors.is_option(name)]
    ids = [name for name in columns if priors.is_id(name)]

    def merit(name: str) -> float:
        sample = candidate.instances[:: max(1, count // 60)]
        echoed = any(all(one.shown[name] == one.shown[other] for one in sample) for other in arguments)
        used = sum(key_text(one.shown[name]) in asked for one in sample) / len(sample)
        likeness = 3.5 if name == MAP_KEY else priors.key_likeness(name, candidate.context)
        if candidate.many and not ids and name == columns[0]:
            # With no id by name, a list's first field is one if it holds digests, or if calls name records by it.
            likeness = max(
                likeness, 1.5 * (used > 0.8 or all(_DIGEST.fullmatch(str(one.shown[name])) for one in sample))
            )
        # What a listing was filtered by is seldom its key, and what comes first often is.
        likeness += (name == columns[0]) - echoed if candidate.many and priors.is_id(name) and len(ids) > 1 else 0
        return likeness + 1.5 * (echoed and not candidate.many) + used * (0.9 if likeness else 0.4)

    merits = {name: merit(name) for name in columns}
    strong = [name for name in sorted(columns, key=lambda name: -merits[name]) if merits[name] >= 1.5]
    if candidate.outcome.op.writes:
        best = strong[0] if strong else None
        informative = [name for name in candidate.own if not priors.is_bookkeeping(name)]
        if best and priors.is_id(best) and candidate.path and _accumulates(candidate, best):
            return (best,)
        return (best,) if best and priors.is_id(best) and len(informative) > 2 and _is_new(candidate, best) else None
    if not candidate.many:
        strong = [name for name in strong if merits[name] >= 2.6]
    for name in strong:
        if _determines(candidate, (name,)) >= 0.93 and not (_is_foreign(candidate, name) and _repeats(candidate, name)):
            is_local = merits[name] < 2.6 and candidate.many
            return (*(other for other in arguments if is_local and _is_container(candidate, other)), name)
    for name in strong:
        for size in (1, 2, 3):
            for outer in combinations(arguments + [other for other in strong if other != name], size):
                if _determines(candidate, (*outer, name)) >= 0.97:
                    return (*outer, name)
    if not candidate.many:
        return None
    stable = [name for name in columns if name != MAP_KEY]
    for name in stable:
        if merits[name] >= 0.5 and len(stable) > 2 and _determines(candidate, (name,)) >= 0.97:
            return (name,)
    nested = any(not is_scalar(value) for value in candidate.instances[0].shown.values())
    key = (*(name for name in arguments if _is_container(candidate, name)), *stable)
    return key if stable and (not nested or _determines(candidate, key) >= 0.9) else None


def is_log(candidate: CandidatePath, key: tuple[str, ...] | None) -> bool:
    """Whether a read lists entries without an id under one argument, and writes can repeat an entry's likeliest key.

    No key can tell such entries apart, so the whole list is stored under the argument.
    """
    arguments = [name for name in candidate.names if name[:1] == "$"]
    if not key or candidate.path != (ITEM,) or candidate.outcome.op.writes or len(arguments) != 1:
        return False
    if priors.is_option(arguments[0]) or any(priors.key_likeness(name, "") for name in candidate.own):
        return False
    owners: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for one in candidate.instances:
        owners[key_from(one, key)] |= {key_text(one.shown.get(arguments[0]))} if one.event.clean else set()
    listed = Counter((one.event, key_from(one, key)) for one in candidate.instances if not one.event.clean)
    return max(listed.values(), default=0) > 1 and max(map(len, owners.values())) <= 1


def stated_key(candidate: CandidatePath, spec: TableSpec) -> tuple[str, ...] | None:
    """The shown fields and arguments that make up a declared key, if these are that table's records."""
    if not spec.key or words(candidate.context)[-1:] != words(spec.name)[-1:]:
        return None
    always = [name for name, times in candidate.names.items() if times == len(candidate.instances)]
    key = []
    for part in spec.key:
        bare = part.lstrip("_")
        shortened = (name for name in always if name[:1] == "$" and name[1:] and bare.startswith(name[1:]))
        key.append(next((name for name in (part, f"${bare}", bare, *shortened) if name in always), ""))
    is_whole = all(key) and len({*key}) == len(key) and _determines(candidate, tuple(key))
    return tuple(key) if is_whole else None


def _is_foreign(candidate: CandidatePath, name: str) -> bool:
    return priors.is_id(name) and priors.key_likeness(name, candidate.context) < 3


def _repeats(candidate: CandidatePath, name: str) -> bool:
    """Whether a result ever has the same value in two of its records."""
    return candidate.path.count("*") == 1 and len({(one.event, one.shown[name]) for one in candidate.instances}) < len(
        candidate.instances
    )


def _accumulates(candidate: CandidatePath, name: str) -> bool:
    """Whether each write to a record shows what the earlier ones put in it."""
    last: dict[tuple[int, str], set[str]] = {}
    kept = []
    for event, shown in candidate.instances:
        held, place = (
            texts_in([shown[own] for own in candidate.own if own in shown]),
            (event.trace, key_text(shown[name])),
        )
        kept += [bool((last[place] & held) - texts_in(event.args)) and held != last[place]] if place in last else []
        last[place] = held
    return sum(kept) > max(2, 0.5 * len(kept))


def _is_new(candidate: CandidatePath, name: str) -> bool:
    echoes = sum(one.shown[name] in one.event.args.values() for one in candidate.instances)
    return echoes < 0.5 * len(candidate.instances) or len(candidate.own) > 4


def _is_container(candidate: CandidatePath, argument: str) -> bool:
    """Whether the records are listed under this argument, as a folder's entries are, and not searched by it."""
    sample = candidate.instances[:: max(1, len(candidate.instances) // 200)]
    visible = sum(mentions([one.shown.get(own) for own in candidate.own], one.shown[argument]) for one in sample)
    if priors.is_option(argument):
        return False
    return visible < 0.5 * len(sample) and len({repr(one.shown[argument]) for one in candidate.instances}) > 1
