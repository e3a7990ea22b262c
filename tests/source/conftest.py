import json
import shutil

import pytest
from source.cafe import record
from typer.testing import CliRunner

import toolfarm
from toolfarm.cli import make_app


@pytest.fixture(scope="session")
def cafe(tmp_path_factory):
    return toolfarm.build(record(), tmp_path_factory.mktemp("cafe") / "farm")


@pytest.fixture
def farm(cafe, tmp_path):
    return shutil.copytree(cafe.path, tmp_path / "farm")


@pytest.fixture
def run():
    """Run a command. Returns what it prints, decoded if it was asked for JSON."""

    def run(*words):
        done = CliRunner().invoke(make_app(words[0]), list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in words else done.stdout

    return run
