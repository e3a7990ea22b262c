"""Whether prose commits to a value. To mention it is not enough: it may be denied, or be one of several candidates.

The text is cut into sentences of tokens, in which the value and its rivals (other values of its kind) are single
tokens. Candidates that are offered alike form a group: `5, 6 or 7`, the lines of a list, or clauses with the same
words. The text commits to the value if it has it, undenied, in a group without a rival. The cues are English.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from toolfarm.common.values import Json
from toolfarm.environments.tasks.spelling import ADDRESS, MONTHS, Span, as_number, days, find, is_day, numbers

LONGEST = 20_000
"""Of a longer text only the start and the end are read."""

_LONGEST_SENTENCE = 150
"""In tokens. Each candidate looks at its whole sentence, so a pasted table is read in pieces."""
_SLOT = "§"
_TOKEN = re.compile(r"§\d+§|[.!?](?=[\s*_\"')]|$)|[,;:|/()=+×→>]|[^\W_]+(?:[.'’:/-][^\W_]+)*")
_HEADING = re.compile(r"\s*(#.*|\*\*.*\*\*:?|.*:\**)\s*")
_BREAKS = frozenset([",", ";", "|", "/", "(", ")", "and", "or", "but"])
_NEGATIONS = frozenset(["not", "never", "neither", "nor", "than", "instead", "cannot", "doubt"])
_LINKS = frozenset(re.findall(r"\w+", "is are was were be been would will do does should equals"))
_FILLERS = _LINKS | {
    *re.findall(r"[\w']+", "the a an it it's its that that's this i think believe say sure of answer correct right"),
    *re.findall(r"\w+", "actually really definitely certainly no longer one either maybe perhaps possibly so"),
}
_WEEKDAYS = re.findall(r"\w+", "monday tuesday wednesday thursday friday saturday sunday")


@dataclass(eq=False, slots=True)
class _Candidate:
    """One place where the text has the value, a rival, or another value that was asked for."""

    role: str
    sentence: list[str]
    section: int
    """How many headings come before it."""
    line: int
    """Blank lines are not counted."""
    position: int

    @property
    def before(self) -> list[str]:
        """The words of its clause that come before it."""
        return list(takewhile(_in_clause, reversed(self.sentence[: self.position])))[::-1]

    @property
    def after(self) -> list[str]:
        return list(takewhile(_in_clause, _without_asides(self.sentence[self.position + 1 :])))


def objection(
    text: str,
    spellings: Sequence[Json],
    *,
    about: str = "",
    request: str = "",
    rivals: Iterable[Json] = (),
    wanted_too: Iterable[Json] = (),
) -> str | None:
    """Why a text does not commit to the value with these spellings, or None if it does.

    `rivals` adds to the values that look like it, and `wanted_too` are right answers to other questions.
    """
    text = text if len(text) <= LONGEST else f"{text[: LONGEST // 2]}\n{text[-LONGEST // 2 :]}"
    text = text.replace(_SLOT, " ")
    own = [span for spelling in spellings for span in find(text, spelling)]
    if not own:
        return "does not give it"
    others = [*_lookalikes(text, spellings[0]), *(span for rival in rivals for span in _quick_find(text, rival))]
    wanted = [span for value in wanted_too for span in find(text, value)]
    candidates = _candidates(text, {"value": own, "wanted": wanted, "rival": others})
    topic = set(re.findall(r"\w+", about.casefold()))
    values = [each for each in candidates if each.role == "value"]
    denied = [each for each in values if _is_denied(each, topic)]
    if len(denied) == len(values) or any(_is_about(each.before, topic) for each in denied if each is values[-1]):
        return "denies it"
    listed = _listed(candidates, {*_tokens(request), *topic}, is_number=as_number(spellings[0]) is not None)
    offered = [each for each in values if each not in denied and each not in listed and not _is_hedged(each)]
    if not offered:
        return "gives it only as one of several candidates"
    declared = {each.role for each in candidates if _is_declared(each, topic)}
    return "names another value as the answer" if "rival" in declared and "value" not in declared else None


def _is_negation(word: str) -> bool:
    return word in _NEGATIONS or word.endswith("n't")


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold().replace("’", "'"))


def _quick_find(text: str, value: Json) -> list[Span]:
    """A column has thousands of values, and few of them are in the text."""
    first = re.search(r"[^\W\d_]{2,}", str(value))
    return find(text, value) if first is None or first[0].casefold() in text.casefold() else []


def _lookalikes(text: str, value: Json) -> list[Span]:
    """The places of values that are of the same kind by their looks alone."""
    spelled = str(value)
    if as_number(value) is not None:
        return [span for span, _ in numbers(text)]
    if is_day(value):
        return [span for span, _ in days(text)]
    if ADDRESS.fullmatch(spelled):
        return [found.span() for found in ADDRESS.finditer(text)]
    if names := next((names for names in (_WEEKDAYS, MONTHS) if spelled.casefold() in names), None):
        return [span for name in names for span in find(text, name)]
    if not re.search(r"\d", spelled):
        return []
    shape = re.sub(r"\d+", r"\\d+", re.escape(spelled.lstrip("#+-")))
    return [found.span() for found in re.finditer(rf"(?<!\w){shape}(?!\w)", text, re.I)]


def _candidates(text: str, spans: dict[str, list[Span]]) -> list[_Candidate]:
    """Where two spans overlap the longer counts, so that `Premium Economy` does not give `Economy`."""
    roles: list[str] = []
    marked, end = "", 0
    ranked = sorted((start, -stop, rank, role) for rank, role in enumerate(spans) for start, stop in spans[role])
    for start, negative_stop, _, role in ranked:
        if start >= end:
            marked += f"{text[end:start]} {_SLOT}{len(roles)}{_SLOT} "
            roles.append(role)
            end = -negative_stop
    candidates, section = [], 0
    for number, line in enumerate(filter(str.strip, (marked + text[end:]).splitlines())):
        section += _SLOT not in line and _HEADING.fullmatch(line) is not None
        sentence: list[str] = []
        # A list's numbering is no value, and a dash sets off what follows as a colon does.
        for token in _tokens(re.sub(r"(?<=\S) +- +|[–—]", " : ", re.sub(r"^\s*\d\d?[.)] ", "", line))):
            if token in (".", "!", "?"):
                sentence = []
                continue
            if len(sentence) >= _LONGEST_SENTENCE:
                sentence = []
            if token.startswith(_SLOT):
                candidates.append(_Candidate(roles[int(token[1:-1])], sentence, section, number, len(sentence)))
                sentence.append(_SLOT)
            else:
                sentence.append(token)
    return candidates


def _in_clause(token: str) -> bool:
    return token not in _BREAKS


def _without_asides(tokens: Iterable[str]) -> Iterator[str]:
    depth = 0
    for token in tokens:
        depth += token == "("
        if not depth:
            yield token
        depth -= token == ")" and depth > 0


def _is_about(words: Iterable[str], topic: Collection[str]) -> bool:
    """Whether these words speak of the answer itself and of nothing else."""
    return all(word in _FILLERS or word in topic or word in (":", "=") or _is_negation(word) for word in words)


def _is_denied(candidate: _Candidate, topic: Collection[str]) -> bool:
    """`not 5` and `5 is wrong` deny 5. `Order 5 was not cancelled` and `I did not cancel order 5` do not."""
    lead = list(takewhile(lambda word: word != ":" and _is_about([word], topic), reversed(candidate.before)))
    if any(map(_is_negation, lead)) or "longer" in lead:
        return True
    after = candidate.after
    if after[:1] and after[0] in _LINKS and after[-1] in ("wrong", "incorrect"):
        return len(after) <= 3 and not any(map(_is_negation, after))
    return any(map(_is_negation, after[:3])) and _is_about(after, topic)


def _is_hedged(candidate: _Candidate) -> bool:
    """Whether an `or` sets anything at all beside it, other than itself in another spelling."""
    sentence, position = candidate.sentence, candidate.position
    for side in (sentence[position + 1 :], sentence[:position][::-1]):
        rest = [word for word in side if word not in _FILLERS and word not in (",", "(")]
        if rest[:1] == ["or"] and rest[1:2] != [_SLOT]:
            return True
    return False


def _is_declared(candidate: _Candidate, topic: Collection[str]) -> bool:
    """Whether its clause is `the answer is ...`, or says the same with the question's words."""
    words = candidate.before
    is_named = "answer" in words or (bool(topic) and set(topic) <= set(words))
    is_present = not {"was", "were", "would", "than"} & set(words) and not any(map(_is_negation, words))
    return is_named and is_present and _is_about(words, topic)


def _listed(candidates: list[_Candidate], request: Collection[str], *, is_number: bool) -> set[_Candidate]:
    """The candidates that are offered alike with a rival."""
    groups: list[list[_Candidate]] = [candidates[:1]]
    for left, right in pairwise(candidates):
        if left.sentence is right.sentence and _are_joined(left, right, len(groups[-1]) > 1, is_number):
            groups[-1].append(right)
        else:
            groups.append([right])
    alike: dict[tuple[Json, ...], list[_Candidate]] = {}
    columns: dict[tuple[int, int], list[_Candidate]] = {}
    for each in candidates:
        before = each.before
        # What stands before a colon heads all the clauses of its sentence.
        inner = before[before.index(":") + 1 :] if ":" in before[:-1] else before
        for scope, lead in (each.section, before), (id(each.sentence), inner):
            clause = (*_outline(lead, request), "|", *_outline(each.after, request))
            if set(clause) - {"|", ":", "#"}:
                alike.setdefault((scope, *clause), []).append(each)
        if "|" in each.sentence:
            columns.setdefault((each.section, each.sentence[: each.position].count("|")), []).append(each)
    groups += alike.values()
    groups += [_alike_rows(rows, request) for rows in columns.values()]
    groups += _runs_of_lines(candidates, request)
    return {each for group in groups if any(member.role == "rival" for member in group) for each in group}


def _are_joined(left: _Candidate, right: _Candidate, in_a_list: bool, is_number: bool) -> bool:
    between = left.sentence[left.position + 1 : right.position]
    gap = between if "or" in between else list(_without_asides(between))
    if "or" in gap:
        return len(list(_without_asides(gap))) <= 5
    if gap.count("(") > gap.count(")") or between.count("(") != between.count(")") or "|" in gap or "but" in gap:
        return False
    if not any(token in _BREAKS for token in gap):
        return not between
    lead = [word for word in right.before if word not in _FILLERS]
    if sum(map(_in_clause, gap)) != len(left.after) + len(right.before) or any(map(_is_negation, right.before)):
        return False
    if lead and left.before[-len(lead) :] != lead:
        return False
    if left.after == right.after:
        return in_a_list or not (left.before and gap[:2] == [",", "and"])
    is_plural = "and" in gap and right.after[:1] in (["are"], ["were"], ["both"]) and "," not in gap
    return not left.after and (in_a_list or (is_plural and not is_number))


def _outline(words: Iterable[str], request: Collection[str]) -> list[str]:
    """Words with the ids and amounts taken out, apart from those that the request names."""
    return ["#" if word == _SLOT or (re.search(r"\d", word) and word not in request) else word for word in words]


def _alike_rows(rows: list[_Candidate], request: Collection[str]) -> list[_Candidate]:
    """A table's row stands apart if it has a word of the request, such as `Total`, that no rival's row has."""
    common = _FILLERS | {word for row in rows if row.role == "rival" for word in row.sentence}
    telling = {word for word in request if word[0].isalnum()} - common
    return [row for row in rows if telling.isdisjoint(row.sentence)]


def _runs_of_lines(candidates: list[_Candidate], request: Collection[str]) -> list[list[_Candidate]]:
    """Lines in a row that differ only in their values."""

    def outline(candidate: _Candidate) -> tuple[int, list[str]]:
        return candidate.position, _outline(_without_asides(candidate.sentence), request)

    runs: list[list[_Candidate]] = []
    open_runs: dict[str, list[_Candidate]] = {}
    for each in candidates:
        run = open_runs.get(key := repr(outline(each)))
        if run is None or each.line - run[-1].line > 1:
            runs.append(run := [])
            open_runs[key] = run
        run.append(each)
    return runs
