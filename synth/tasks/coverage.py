"""How varied a suite is, by TASTE's measures over the tool sequences of its references."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Tools = Sequence[str]

# Costs are in hundredths, so that the table is filled in small integers, exactly and many pairs at a time.
_SAME_PREFIX, _SAME_TYPE, _EDIT = 33, 66, 100
_BLOCK = 128
_NGRAM_SIZES = range(2, 7)


@dataclass(frozen=True, slots=True)
class Coverage:
    """The figures of one suite."""

    tasks: int
    unique_sequences: int
    tools: int
    mean_length: float
    median_length: float
    min_length: int
    max_length: int
    write_ratio: float
    """The share of all steps that write."""
    wed: float
    """The mean weighted edit distance over all pairs of tasks."""
    ttr: float
    """Distinct n-grams over all n-grams, averaged over n = 2..6."""
    entropy: float
    """Of single tools, in bits."""


@dataclass(frozen=True, slots=True)
class GraphCoverage:
    """How much of what was recorded a suite exercises."""

    operations: float
    edges: float
    weighted_edges: float
    """Each edge counts as often as it was recorded."""
    unused: list[str]


def distance(first: Tools, second: Tools, writes: Collection[str]) -> float:
    """The weighted edit distance between two sequences. For many pairs, `distances` is far quicker."""
    return float(distances([first], writes, [second])[0, 0])


def distances(
    sequences: Sequence[Tools], writes: Collection[str], others: Sequence[Tools] | None = None
) -> NDArray[np.float64]:
    """The distance from each of `sequences` to each of `others`, or to each other.

    Inserting or deleting a tool costs 1. Replacing it costs 0.33 within one type (read or write) and one name prefix,
    0.66 within one type, and otherwise 1.
    """
    targets = sequences if others is None else others
    names = sorted({name for sequence in (*sequences, *targets) for name in sequence})
    savings = _savings(names, writes, longest=max(map(len, sequences), default=0))
    numbers = {name: number for number, name in enumerate(names)}
    row_blocks = _blocks(sequences, numbers)
    column_blocks = row_blocks if others is None else _blocks(targets, numbers)
    saved = np.zeros((len(sequences), len(targets)))
    for position, (columns, column_tools) in enumerate(column_blocks):
        profile = np.ascontiguousarray(savings[:, column_tools].swapaxes(0, 1))
        for rows, row_tools in row_blocks[: position + 1 if others is None else None]:
            best = _best_savings(row_tools, profile)
            saved[np.ix_(rows, columns)] = best
            if others is None:
                saved[np.ix_(columns, rows)] = best.T
    lengths = np.add.outer([len(sequence) for sequence in sequences], [len(target) for target in targets])
    return np.asarray((lengths * _EDIT - saved) / _EDIT, dtype=np.float64)


def _savings(names: list[str], writes: Collection[str], longest: int) -> NDArray[np.integer]:
    """What aligning two tools saves over deleting one and inserting the other. A last row and column are padding."""
    is_write = np.array([name in writes for name in names], dtype=bool)
    prefixes = np.array([name.partition("_")[0] for name in names], dtype=str)
    within_type = np.where(prefixes[:, None] == prefixes, _SAME_PREFIX, _SAME_TYPE)
    costs = np.where(is_write[:, None] == is_write, within_type, _EDIT)
    np.fill_diagonal(costs, 0)
    fits = longest * 2 * _EDIT <= np.iinfo(np.int16).max
    return np.pad(2 * _EDIT - costs, (0, 1)).astype(np.int16 if fits else np.int32)


def _blocks(sequences: Sequence[Tools], numbers: dict[str, int]) -> list[tuple[list[int], NDArray[np.intp]]]:
    """Groups of like length: their indexes, and their tools as a padded array of [position, sequence]."""
    order = sorted(range(len(sequences)), key=lambda index: len(sequences[index]))
    blocks = []
    for start in range(0, len(order), _BLOCK):
        members = order[start : start + _BLOCK]
        tools = np.full((len(sequences[members[-1]]), len(members)), len(numbers), dtype=np.intp)
        for column, index in enumerate(members):
            tools[: len(sequences[index]), column] = [numbers[name] for name in sequences[index]]
        blocks.append((members, tools))
    return blocks


def _best_savings(row_tools: NDArray[np.intp], profile: NDArray[np.integer]) -> NDArray[np.integer]:
    """Levenshtein's table for every pair in two blocks. Counting savings makes skips, and so padding, free."""
    length, _, columns = profile.shape
    table = np.zeros((length + 1, row_tools.shape[1], columns), dtype=profile.dtype)
    for tools in row_tools:
        aligned = profile.take(tools, axis=1)
        aligned += table[:-1]
        np.maximum(table[1:], aligned, out=table[1:])
        for left, cell in pairwise(table):
            np.maximum(cell, left, out=cell)
    return np.asarray(table[-1])


def mean_distance(sequences: Sequence[Tools], writes: Collection[str]) -> float:
    """WED: the mean distance over all pairs, duplicates and empty sequences included."""
    counts = Counter(map(tuple, sequences))
    unique, weights = list(counts), np.array(list(counts.values()))
    # In strips, because the whole matrix of a large training suite would not fit in memory.
    strips = [slice(start, start + 16 * _BLOCK) for start in range(0, len(unique), 16 * _BLOCK)]
    total = sum(weights[strip] @ distances(unique[strip], writes, unique) @ weights for strip in strips)
    return float(total / max(1, len(sequences) * (len(sequences) - 1)))


def type_token_ratio(sequences: Sequence[Tools]) -> float:
    """TTR: distinct over all n-grams, pooled over the sequences and averaged over n = 2..6."""
    ratios = []
    for size in _NGRAM_SIZES:
        grams = [tuple(tools[start : start + size]) for tools in sequences for start in range(len(tools) - size + 1)]
        if grams:
            ratios.append(len(set(grams)) / len(grams))
    return statistics.fmean(ratios) if ratios else 0.0


def entropy(sequences: Iterable[Tools]) -> float:
    """The entropy of single tools, in bits."""
    counts = Counter(name for sequence in sequences for name in sequence)
    total = counts.total()
    return math.fsum(count / total * math.log2(total / count) for count in counts.values())


def measure(sequences: Sequence[Tools], writes: Collection[str], write_steps: int | None = None) -> Coverage:
    """Every figure. Give `write_steps` where it is known, since a tool that can write does not always do so."""
    lengths = [len(sequence) for sequence in sequences] or [0]
    steps = [name for sequence in sequences for name in sequence]
    if write_steps is None:
        write_steps = sum(name in writes for name in steps)
    return Coverage(
        tasks=len(sequences),
        unique_sequences=len(set(map(tuple, sequences))),
        tools=len(set(steps)),
        mean_length=statistics.fmean(lengths),
        median_length=statistics.median(lengths),
        min_length=min(lengths),
        max_length=max(lengths),
        write_ratio=write_steps / max(1, len(steps)),
        wed=mean_distance(sequences, writes),
        ttr=type_token_ratio(sequences),
        entropy=entropy(sequences),
    )


def graph_coverage(
    sequences: Sequence[Tools], operations: Collection[str], edges: dict[tuple[str, str], int]
) -> GraphCoverage:
    """The shares of a graph that the sequences reach. An edge is reached when one task has its two ends in order."""
    used = {name for sequence in sequences for name in sequence}
    ordered = {(first, second) for tools in sequences for at, first in enumerate(tools) for second in tools[at + 1 :]}
    reached = ordered & edges.keys()
    return GraphCoverage(
        operations=len(used.intersection(operations)) / max(1, len(operations)),
        edges=len(reached) / max(1, len(edges)),
        weighted_edges=sum(edges[edge] for edge in reached) / max(1, sum(edges.values())),
        unused=sorted(set(operations) - used),
    )
