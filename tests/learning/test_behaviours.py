import pytest
from learning import exams, reading_services, searched_services, shaped_services, writing_services
from learning.random_services import random_service


@pytest.mark.parametrize(
    "service",
    [*reading_services.SERVICES, *writing_services.SERVICES, *shaped_services.SERVICES, *searched_services.SERVICES],
)
def test_a_farm_answers_new_episodes_exactly_as_the_service_does(service, tmp_path):
    marks = exams.sit(service, tmp_path / "farm")
    assert not marks.mistakes, str(marks)
    assert marks.unrecorded > 0
    assert marks.doubt <= 0.25, marks.sources


@pytest.mark.parametrize("seed", range(6))
def test_a_random_service_is_learned(seed, tmp_path):
    marks = exams.sit(random_service(seed), tmp_path / "farm")
    assert len(marks.mistakes) <= 0.1 * marks.episodes, str(marks)
    assert marks.silent <= 1, str(marks)


@pytest.mark.parametrize("service", [writing_services.Orders, writing_services.Precedence, reading_services.Range])
def test_few_recordings_give_doubt_rather_than_silent_mistakes(service, tmp_path):
    marks = exams.sit(service, tmp_path / "farm", learn=2)
    assert marks.mistakes
    assert marks.silent <= 0.15 * marks.episodes, str(marks)


class Lottery(exams.Service):
    @exams.tool
    def get_odds(self, ticket: int):
        return {"ticket": ticket, "odds": ticket * ticket * 7919 % 1009}

    def errand(self, call, draw):
        call("get_odds", ticket=draw.randrange(10_000))


def test_what_no_rule_explains_is_never_passed_off_as_known(tmp_path):
    marks = exams.sit(Lottery, tmp_path / "farm")
    assert len(marks.mistakes) > 20
    assert marks.silent == 0, str(marks)
