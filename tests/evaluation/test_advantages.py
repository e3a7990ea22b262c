import pytest

from toolfarm.evaluation.advantages import group_advantages, turn_advantages


def test_turn_aware_advantages_match_the_worked_example():
    by_turn = list(zip(*turn_advantages([[1, 1, 1], [1, 0, 1], [0, 1, 1], [1, 1, 0]])))
    assert by_turn[0] == pytest.approx((1.2482, 0.3537, -2.4029, 0.8010), abs=1e-4)
    assert by_turn[1] == pytest.approx((1.0774, -2.2321, 1.0774, 0.0774), abs=1e-4)
    assert by_turn[2] == pytest.approx((0.5774, 0.5774, 0.5774, -1.7321), abs=1e-4)


def test_a_turn_never_reached_counts_as_failed():
    assert turn_advantages([[1, 1], [1]]) == turn_advantages([[1, 1], [1, 0]])


def test_group_advantages_are_standardised_and_zero_without_spread():
    assert group_advantages([1, 0]) == pytest.approx([1, -1], abs=1e-5)
    assert group_advantages([0.1] * 3) == [0, 0, 0]
    assert turn_advantages([[1, 0]]) == [[0, 0]]
