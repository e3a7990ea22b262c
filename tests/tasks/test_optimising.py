import random
from itertools import combinations, pairwise, permutations

import pytest

from toolfarm.synth.tasks.plans.optimising import best_assignment, best_route, best_subset


def check(found, scored):
    """Against every choice with its cost."""
    chosen, is_sole = found
    costs = sorted(scored.values())
    assert is_sole == (len(costs) == 1 or (bool(costs) and costs[0] < costs[1]))
    assert not costs or scored[chosen] == costs[0]


def table(draw, rows, columns):
    return tuple(tuple(draw.choice([None, *range(6)]) for _ in range(columns)) for _ in range(rows))


@pytest.mark.parametrize("seed", range(20))
def test_the_best_choice_and_any_tie_are_those_of_an_exhaustive_search(seed):
    draw = random.Random(seed)
    costs, worths = (tuple(draw.randint(1, 9) for _ in range(7)) for _ in range(2))
    subsets = [each for size in range(8) for each in combinations(range(7), size) if sum(costs[n] for n in each) <= 17]
    check(best_subset(costs, worths, 17), {each: -sum(worths[n] for n in each) for each in subsets})

    prices = table(draw, 4, 5)
    steps = {each: [prices[row][column] for row, column in enumerate(each)] for each in permutations(range(5), 4)}
    check(best_assignment(prices), {each: sum(paid) for each, paid in steps.items() if None not in paid})

    prices = table(draw, 5, 5)
    steps = {each: [prices[one][other] for one, other in pairwise((0, *each, 0))] for each in permutations(range(1, 5))}
    check(best_route(prices), {each: sum(paid) for each, paid in steps.items() if None not in paid})


def test_nothing_is_best_where_nothing_is_allowed():
    assert best_subset((3,), (1,), -1) == best_assignment(((None, 1), (None, 1))) == ((), False)
