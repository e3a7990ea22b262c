import os
from pathlib import Path

import pytest
import shop
from hypothesis import settings

import toolfarm

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of exams and corpora beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the exams and corpora are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def shop_farm(tmp_path_factory):
    """The farm learned from the services in shop.py. Tests share it, so they must not write to its folder."""
    return toolfarm.build(shop.record(), tmp_path_factory.mktemp("shop") / "farm")


def pytest_configure():
    # No test should make or read the user's own key.
    os.environ["TOOLFARM_REDACTION_KEY"] = "the tests' key"
