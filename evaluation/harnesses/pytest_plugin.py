"""Fixtures that give each test a fresh episode. pytest loads this at every start, so the rest is imported late."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from toolfarm.errors import ToolfarmError

if TYPE_CHECKING:
    from toolfarm.client import FarmClient, RemoteEpisode

_SETTINGS = {"farm": "The farm that toolfarm_episode serves.", "suite": "The tasks that toolfarm_task runs over."}


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, meaning in _SETTINGS.items():
        parser.getgroup("toolfarm").addoption(f"--toolfarm-{name}", metavar="PATH", help=meaning)
        parser.addini(f"toolfarm_{name}", meaning)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "toolfarm(environments, task, seed, faults): what toolfarm_episode starts")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test that asks for `toolfarm_task` runs once for each task, and gets its id."""
    if "toolfarm_task" in metafunc.fixturenames:
        from toolfarm.environments.tasks.suite import read_suite

        try:
            metafunc.parametrize("toolfarm_task", [task.id for task in read_suite(_needed(metafunc.config, "suite"))])
        except ToolfarmError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture(scope="session")
def toolfarm_client(pytestconfig: pytest.Config) -> Iterator[FarmClient]:
    """The client of a farm that is served for the whole session, behind a token of its own."""
    from toolfarm.evaluation.run.serving import served

    try:
        with served(_needed(pytestconfig, "farm"), _path(pytestconfig, "suite")) as client:
            yield client
    except ToolfarmError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture
def toolfarm_episode(request: pytest.FixtureRequest, toolfarm_client: FarmClient) -> Iterator[RemoteEpisode]:
    """A fresh episode: give `mcp_url` to the agent, then look at `diff()`, `calls()` or `grade(answer)`."""
    marker = request.node.get_closest_marker("toolfarm")
    wanted = dict(marker.kwargs) if marker else {}
    if "toolfarm_task" in request.fixturenames:
        wanted["task"] = request.getfixturevalue("toolfarm_task")
    with toolfarm_client.episode(*(marker.args if marker else ()), **wanted) as episode:
        yield episode


def _path(config: pytest.Config, name: str) -> Path | None:
    if given := config.getoption(f"toolfarm_{name}"):
        return config.invocation_params.dir / str(given)
    configured = config.getini(f"toolfarm_{name}")
    return (config.inipath.parent if config.inipath else config.rootpath) / configured if configured else None


def _needed(config: pytest.Config, name: str) -> Path:
    path = _path(config, name)
    if path is None:
        raise ToolfarmError(
            f"No {name} is set.", f"Set toolfarm_{name} in pytest's settings, or --toolfarm-{name}=PATH."
        )
    return path
