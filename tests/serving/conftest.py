import contextlib

import pytest
from serving.ruled import write_ruled_shop
from serving.wire import web

from toolfarm.environments.tasks.suite import write_suite
from toolfarm.environments.tasks.task import Task
from toolfarm.server import Limits, Settings, running


@pytest.fixture(scope="package")
def farm(tmp_path_factory):
    return write_ruled_shop(tmp_path_factory.mktemp("farm"))


@pytest.fixture(scope="package")
def tasks():
    """`cancel` has one turn, and `twice` two."""

    def cancelled(order, turn):
        return {"kind": "updated", "table": "orders", "key": order, "fields": {"status": "cancelled"}, "turn": turn}

    common = {"environments": ["shop"], "seed": 7, "instruction": "Cancel O501."}
    return [
        Task(id="cancel", context="Be brief.", assertions=[cancelled("O501", 0)], **common),
        Task(id="twice", turns=["Now O503."], assertions=[cancelled("O501", 0), cancelled("O503", 1)], **common),
    ]


@pytest.fixture(scope="package")
def suite(farm, tasks, tmp_path_factory):
    path = tmp_path_factory.mktemp("suite") / "suite.jsonl"
    write_suite(path, tasks, farm)
    return path


@pytest.fixture(scope="package")
def server(farm, suite):
    with running(farm, suite) as started:
        yield started


@pytest.fixture(scope="package")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture(scope="package")
def http(server):
    with web(server.url) as connected:
        yield connected


@pytest.fixture
def start(farm, tasks):
    """Starts a server of the test's own from settings and limits, and gives a FarmClient and a plain HTTP client."""
    with contextlib.ExitStack() as stack:

        def started(**options):
            limits = Limits(**{name: options.pop(name) for name in vars(Limits()) if name in options})
            served = stack.enter_context(running(farm, tasks, Settings(limits=limits, **options)))
            return stack.enter_context(served.client()), stack.enter_context(web(served.url))

        yield started
