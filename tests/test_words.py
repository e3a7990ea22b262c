import pytest

from toolfarm.common.words import plural, singular

NOUNS = "address box branch batch beach cache niche status house category movie series news analysis api day wish"


@pytest.mark.parametrize("noun", NOUNS.split())
def test_a_noun_comes_back_from_its_plural(noun):
    assert singular(plural(noun)) == singular(noun) == noun
