import contextlib
import shutil

import pytest

from toolfarm.environments.tasks.task import Task
from toolfarm.evaluation.agents import IdleAgent, ReferenceAgent
from toolfarm.evaluation.report.store import RunStore
from toolfarm.evaluation.runner import evaluate
from toolfarm.server import Settings, running


@pytest.fixture(scope="package")
def tasks(shop_farm):
    episode = shop_farm.episode("shop")
    episode.call("cancel_order", {"order_id": "O501"})
    table = episode.diff()[0]["table"]

    def task(name, *orders):
        instruction, *turns = [f"Cancel {order}." for order in orders]
        return Task(
            id=name,
            instruction=instruction,
            turns=turns,
            environments=["shop"],
            assertions=[
                {"kind": "updated", "table": table, "key": order, "fields": {"status": "cancelled"}, "turn": turn}
                for turn, order in enumerate(orders)
            ],
            reference=[
                {"tool": "cancel_order", "arguments": {"order_id": order}, "write": True, "turn": turn}
                for turn, order in enumerate(orders)
            ],
        )

    return [task("cancel", "O501"), task("twice", "O501", "O503")]


@pytest.fixture(scope="package")
def runs(shop_farm, tasks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    evaluate(shop_farm, tasks, IdleAgent(), folder / "idle", trials=2)
    evaluate(shop_farm, tasks, ReferenceAgent(tasks), folder / "nightly" / "reference")
    return folder


@pytest.fixture
def server(shop_farm, tasks, runs):
    with running(shop_farm, tasks, Settings(runs=RunStore(runs))) as started:
        yield started


# Not for the session: while Playwright runs, it holds the thread's event loop, which asynchronous tests need.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert program, "The console's tests need Chromium on the PATH."
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
        with contextlib.closing(playwright.chromium.launch(executable_path=program, args=flags)) as launched:
            yield launched


KEEP_THE_GRAPH = """
let library;
Object.defineProperty(window, "ForceGraph", {
  set: (value) => (library = value),
  get: () => function (element) { return (window.drawn = new library(element)); },
});
"""


@pytest.fixture
def visit(browser):
    """Opens a page of a server. The test fails if a script does, or if the page asks another site for anything."""
    faults = []
    with contextlib.ExitStack() as stack:

        def opened(server, address="", **options):
            context = browser.new_context(viewport={"width": 1360, "height": 820}, **options)
            page = stack.enter_context(contextlib.closing(context)).new_page()
            page.set_default_timeout(60_000)
            page.add_init_script(KEEP_THE_GRAPH)
            page.on("pageerror", faults.append)
            page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
            page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
            page.goto(f"{server.url}/#/{address}")
            return page

        yield opened
    assert not faults
