"""Conditions in words. Each completes the sentence "It is sure only when ..."."""

from __future__ import annotations

from collections.abc import Sequence

from toolfarm.environments.model.facts import OTHER_CASE, YES, Fact
from toolfarm.synth.learn.trust.subjects import words_for

_LISTED = 6


def _either(values: Sequence[str]) -> str:
    shown = [value if len(value) < 40 else value[:36] + "..." for value in values[:_LISTED]]
    if len(values) > _LISTED:
        return f"{', '.join(shown)} or one of {len(values) - _LISTED} more"
    return " or ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]])) or "left out"


def sentence(fact: Fact, seen: Sequence[str]) -> str:
    holds = YES in seen
    match fact:
        case ("kind" | "value" | "words", argument):
            return f"{argument} is {_either(seen)}"
        case ("extra", "", names):
            return f"it has no other arguments than {', '.join(names)}" if names else "it has no arguments"
        case ("extra", path, names):
            return f"{path} has no other fields than {', '.join(names)}" if names else f"{path} is empty"
        case ("repeats", argument):
            return f"{argument} repeats no item"
        case ("compares", first, second):
            return f"{first} is {_either(seen)} {second}"
        case ("exists", subject):
            return f"{words_for(subject)} {'exists' if holds else 'does not exist yet'}"
        case ("field", subject, name):
            return f"{name} is {_either(seen)} in {words_for(subject)}"
        case ("size", subject, name):
            return f"the length of {name} is {_either(seen)} in {words_for(subject)}"
        case ("agrees", argument, subject, path, *exempt):
            verbs = ("is not yet among", "is among") if "*" in path else ("differs from", "equals")
            field = path.replace(".*key", "").replace(".*", "")
            more = ", in any case" * (OTHER_CASE in seen) + "".join(f', or starts with "{one}"' for one in exempt)
            return f"{argument} {verbs[holds]} {field} in {words_for(subject)}{more}"
        case ("follows", table):
            return f"an earlier call has filled {table}"
        case ("finds", _):
            return "it finds something"
        case ("places", _):
            return "it lists no new record among others"
        case ("idles",):
            return "it changes more than a time stamp"
        case ("echoes", argument, path):
            return f"the answer's {path} is the {argument} that was asked for"
        case ("strays", subject):
            return f"it changes {words_for(subject)}, and not another in its place"
        case ("invents", table, _):
            return f"it makes no partial record of {table} on the side"
    return "it makes no stored number negative"
