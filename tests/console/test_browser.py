"""The console in headless Chromium. With TOOLFARM_SCREENSHOTS set to a folder, a picture of each page is left there."""

import re
from pathlib import Path

import pytest
from console.driving import cancel, card, drawn, expect, follow, picture, press, shows, turn_to
from console.farms import GET, HUGE, LIST, MARKUP, large, marked_up, replay_only

from toolfarm.environments.tasks.task import Task
from toolfarm.evaluation.agent import Agent
from toolfarm.evaluation.report.store import RunStore
from toolfarm.evaluation.runner import evaluate
from toolfarm.server import Settings, running

pytestmark = pytest.mark.peers

AXE = Path(__file__).resolve().parents[2] / ".peers/node_modules/axe-core/axe.min.js"
MIDDLE_OF_EDGE = """([from, to]) => {
  const edge = drawn.graphData().links.find((each) => each.source.name === from && each.target.name === to);
  const middle = (axis, at) => (edge.source[axis] + 2 * edge.__controlPoints[at] + edge.target[axis]) / 4;
  return drawn.graph2ScreenCoords(middle("x", 0), middle("y", 1));
}"""
NODES_IN_VIEW = """() => drawn.graphData().nodes.filter((node) => {
  const { x, y } = drawn.graph2ScreenCoords(node.x, node.y);
  return x > 0 && y > 0 && x < drawn.width() && y < drawn.height();
}).map((node) => node.name)"""


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return marked_up(tmp_path_factory.mktemp("hostile") / "farm")


def test_a_click_on_an_edge_shows_the_recorded_calls_that_witness_it(visit, hostile):
    with running(hostile) as server:
        page = visit(server)
        drawn(page)
        middle = page.evaluate(MIDDLE_OF_EDGE, [LIST, GET])
        page.locator(".surface").hover(position=middle)
        expect(page.locator(".surface")).to_contain_text(f"{LIST} → {GET}: data, 100%")
        page.locator(".surface").click(position=middle)
        expect(page.locator(".witness").first).to_contain_text(re.compile(r"N100 went from .*id to id"))
        expect(page.locator(".witness").first.locator(".tool")).to_have_text([LIST, GET])
        expect(page.locator("main img, main blink")).to_have_count(0)


def test_the_graph_can_be_filtered_and_read_by_keyboard_alone(visit, server):
    page = visit(server)
    drawn(page)
    types = "() => [...new Set(drawn.graphData().links.filter(drawn.linkVisibility()).map((edge) => edge.type))].sort()"
    assert page.evaluate(types) == ["data", "retry", "state"]
    page.get_by_role("button", name="data edges").press("Space")
    expect(page.get_by_role("button", name="data edges")).to_have_attribute("aria-pressed", "false")
    assert page.evaluate(types) == ["retry", "state"]
    zoom = page.evaluate("drawn.zoom()")
    page.locator(".surface").press("+")
    assert page.evaluate("drawn.zoom()") > zoom

    page.keyboard.press("/")
    page.keyboard.type("create_tick")
    expect(page.locator(".panel li")).to_have_count(1)
    for key in "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("create_ticket")
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.title") == "get_ticket":
            break
    page.keyboard.press("Enter")
    expect(page.locator(".witness").first.locator(".tool")).to_have_text(["create_ticket", "get_ticket"])


def test_a_farm_of_2000_tools_is_drawn_whole_and_can_be_searched(visit, tmp_path):
    with running(large(tmp_path / "farm")) as server:
        page = visit(server)
        drawn(page)
        assert len(page.evaluate(NODES_IN_VIEW)) == 2000
        picture(page, "large")
        page.get_by_label("Find a tool").fill("service-217_tool3")
        follow(page, "service-217_tool3")
        expect(page.locator("h1")).to_have_text("service-217_tool3")
        near = page.evaluate(NODES_IN_VIEW)
        assert "service-217_tool3" in near
        assert len(near) < 500
        picture(page, "large-tool")
        turn_to(page, "playground")
        press(page, "Start an episode")
        page.get_by_label("Find a tool").fill("249_tool7")
        follow(page, "service-249_tool7")
        expect(card(page, "service-249_tool7")).to_contain_text("It takes no arguments.")
        press(page, "Call")
        expect(card(page, "Answer")).to_contain_text("state")


def test_an_environment_shows_its_rules_its_records_and_how_to_connect(visit, server, tasks):
    page = visit(server, "environments")
    with server.client() as client:
        expected = round(100 * client.farm()["forecast"]["episodes"], 1)
    expect(card(page, "Forecast")).to_contain_text(f"New episodes right throughout{expected:g}%")
    follow(page, "shop")
    follow(page, "cancel_order")
    expect(card(page, "cancel_order")).to_contain_text(
        re.compile(r"Held-out accuracy[\d.]+%.*def cancel_order\(args\)")
    )
    page.get_by_role("link", name=tasks[0].assertions[0].table, exact=True).first.click()
    page.get_by_label("Find a record").fill("O502")
    expect(page.locator("tbody tr")).to_have_text([re.compile("O502.*shipped")])
    follow(page, "Connect")
    follow(page, "VS Code")
    expect(card(page, "Client configuration")).to_contain_text(re.compile(f'"servers".*{server.url}/mcp/shop', re.S))


def test_the_playground_calls_forks_and_resets(visit, server):
    page = visit(server, "playground")
    press(page, "Start an episode")
    cancel(page, "O501")
    expect(card(page, "Answer").locator(".badge")).to_have_text(["write", re.compile("replay|state"), "updated"])
    expect(card(page, "Answer").locator("del, ins")).to_have_text(['"pending"', '"cancelled"'])
    press(page, "Fork")
    expect(card(page, "Answer")).to_have_count(0)
    expect(card(page, "Changes since the start")).to_contain_text("O501")
    press(page, "Reset")
    expect(card(page, "Changes since the start")).to_contain_text("No record has changed.")
    page.go_back()
    expect(card(page, "Changes since the start")).to_contain_text("O501")
    follow(page, "get_product")
    expect(page.get_by_label("sku", exact=True)).to_be_empty()
    page.get_by_label("Fill from a recording").select_option(index=1)
    page.get_by_label("sku", exact=True).press("Enter")
    expect(card(page, "Answer")).to_contain_text(re.compile('replay.*"price"', re.S))


def test_a_task_is_taken_turn_by_turn_and_graded(visit, server):
    page = visit(server, "tasks")
    follow(page, "twice")
    press(page, "Take this task")
    press(page, "Grade")
    expect(card(page, "Your task")).to_contain_text(re.compile("failed.*O501: status should be"))
    expect(card(page, "Your task")).not_to_contain_text("Cancel O503.")
    cancel(page, "O501")
    press(page, "End the turn")
    expect(card(page, "Your task")).to_contain_text("Cancel O503.")
    cancel(page, "O503")
    press(page, "Grade")
    expect(card(page, "Your task")).to_contain_text("passedReward 100%")


def test_the_form_sends_each_kind_of_value_exactly_and_explains_a_mistake(visit, hostile):
    with running(hostile) as server, server.client() as client, client.episode() as episode:
        page = visit(server, f"playground?episode={episode.id}&tool=echo")
        page.get_by_label("text", exact=True).fill("007\nsecond line")
        page.get_by_label("count").fill(str(HUGE))
        page.get_by_label("flag").select_option("false")
        page.get_by_label("size").select_option(label=MARKUP)
        page.get_by_label("tags").fill('["a",')
        press(page, "Call")
        expect(page.get_by_role("alert")).to_contain_text("tags is not JSON.")
        page.get_by_label("tags").fill('["a"]')
        press(page, "Edit as JSON")
        press(page, "Edit in the form")
        press(page, "Call")
        expect(card(page, "Calls")).to_contain_text(str(HUGE))
        sent = {"text": "007\nsecond line", "count": HUGE, "flag": False, "size": MARKUP, "tags": ["a"]}
        assert [call["arguments"] for call in episode.calls()] == [sent]


def test_an_agents_calls_appear_as_they_are_made(visit, server):
    page = visit(server, "episodes")
    shows(page, "No episodes yet")
    with server.client() as client, client.episode() as episode:
        follow(page, episode.id)
        shows(page, "No calls yet.")
        episode.call("move_customer", {"customer_id": "C100", "city": "Porto"})
        expect(card(page, "Calls")).to_contain_text("move_customer")
        expect(card(page, "Changes since the start").locator("ins")).to_have_text('"Porto"')
    expect(page.get_by_role("alert")).to_contain_text("There is no episode")


def test_misses_are_ranked_with_their_nearest_recordings_and_can_be_tried_again(visit, tmp_path):
    with running(replay_only(tmp_path / "farm")) as server, server.client() as client:
        with client.episode() as episode:
            episode.call("tide", {})
            for days in 3, 5, 5:
                episode.call("forecast", {"city": "Oslo", "days": days})
        page = visit(server, "misses")
        expect(page.locator(".card h2")).to_have_text(["forecast", "tide", "Teach the farm these calls"])
        expect(card(page, "forecast")).to_contain_text("2 misses")
        nearest = card(page, "forecast").locator(".nearest li").first
        expect(nearest).to_contain_text('city: "Oslo"')
        expect(nearest.locator("mark")).to_have_text(["3"])
        card(page, "forecast").get_by_role("button", name="Try it").click()
        press(page, "Call")
        expect(card(page, "Calls")).to_contain_text(re.compile('"Oslo".*5.*miss'))


def test_a_guess_is_listed_with_the_misses_and_the_episodes_database_can_be_downloaded(visit, server):
    with server.client() as client:
        episode = client.episode()
        assert episode.call("shout", {})["_meta"]["toolfarm/source"] == "guess"
        page = visit(server, "misses")
        expect(card(page, "shout")).to_contain_text(re.compile("1 guess.*Answered with: Invalid arguments"))
        page = visit(server, f"episode?id={episode.id}")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download as SQLite").click()
        assert download.value.suggested_filename == f"{episode.id}.sqlite"
        assert download.value.path().read_bytes() == episode.database()


def test_text_from_traces_tasks_and_agents_stays_text(visit, hostile, tmp_path):
    class Marker(Agent):
        name = MARKUP

        async def respond(self, session):
            await session.call("echo", {MARKUP: MARKUP})
            return MARKUP

    home = hostile.episode().routes[GET].environment
    checks = [{"kind": "answer", "contains": f"{MARKUP} never"}]
    task = Task(id=MARKUP, instruction=MARKUP, context=MARKUP, environments=[*hostile.environments], assertions=checks)
    evaluate(hostile, [task], Marker(), tmp_path / "run")
    with running(hostile, [task], Settings(runs=RunStore(tmp_path))) as server, server.client() as client:
        episode = client.episode(task=MARKUP)
        episode.call("echo", {MARKUP: MARKUP})
        episode.call(LIST, {})
        page = visit(server, "nowhere")
        for name, parameters in [
            ("graph", {"tool": GET}),
            ("environment", {"name": home, "tool": GET}),
            ("environment", {"name": home, "tab": "tables"}),
            ("environment", {"name": home, "tab": "connect"}),
            ("environment", {"name": MARKUP}),
            ("playground", {"episode": episode.id, "tool": "echo"}),
            ("episodes", {}),
            ("episode", {"id": episode.id}),
            ("misses", {}),
            ("tasks", {}),
            ("task", {"id": MARKUP}),
            ("runs", {}),
            ("run", {"name": "run"}),
            ("trial", {"run": "run", "task": MARKUP, "trial": 0}),
        ]:
            shows(page, "No such page")
            turn_to(page, name, **parameters)
            shows(page, MARKUP)
            expect(page.locator(".loading")).to_have_count(0)
            assert page.locator("main img, main blink").count() == 0, name
            turn_to(page, "nowhere")


def test_a_run_leads_down_to_the_failed_check_of_one_trial(visit, server):
    page = visit(server, "runs")
    follow(page, "idle")
    follow(page, "twice, trial 2: failed")
    expect(card(page, "Checks").locator("li").first).to_contain_text(re.compile("Turn 1: .*O501: status should be"))
    expect(card(page, "Transcript")).to_contain_text("Cancel O503.")


def test_empty_pages_and_a_lost_server_say_what_to_do(visit, shop_farm):
    with running(shop_farm, settings=Settings(token="secret", standing=False)) as server:
        page = visit(server, "tasks", http_credentials={"username": "", "password": "secret"})
        shows(page, "toolfarm tasks FARM")
        picture(page, "empty")
        follow(page, "Runs")
        shows(page, "--runs")
        turn_to(page, "environment", name="shop", tab="connect")
        shows(page, "This server has no standing episodes.")
        follow(page, "Episodes")
        shows(page, 'curl -H "Authorization: Bearer $TOOLFARM_TOKEN"')
        follow(page, "Misses")
        shows(page, "No misses or guesses since the server started")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 420)])
def test_every_page_meets_the_accessibility_rules_and_fits_the_window(visit, server, scheme, width):
    with server.client() as client:
        episode = client.episode(task="twice")
        episode.call("cancel_order", {"order_id": "O501"})
    page = visit(server, "nowhere", color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 820})
    page.evaluate(AXE.read_text(encoding="utf-8"))
    found = []
    for number, (name, parameters, last) in enumerate(
        [
            ("graph", {"from": "create_order", "to": "get_order"}, ".witness"),
            ("environments", {}, "table"),
            ("environment", {"name": "shop", "tool": "cancel_order"}, ".code"),
            ("environment", {"name": "shop", "tab": "tables"}, "table"),
            ("environment", {"name": "shop", "tab": "connect"}, ".code"),
            ("playground", {"episode": episode.id, "tool": "create_order"}, ".field"),
            ("episodes", {}, "table"),
            ("episode", {"id": episode.id}, ".change"),
            ("misses", {}, ".empty"),
            ("tasks", {}, "table"),
            ("task", {"id": "twice"}, ".change"),
            ("runs", {}, "table"),
            ("run", {"name": "idle"}, ".trial"),
            ("trial", {"run": "idle", "task": "twice", "trial": 0}, ".checks"),
        ]
    ):
        turn_to(page, name, **parameters)
        page.wait_for_selector(last)
        expect(page.locator(".loading")).to_have_count(0)
        picture(page, f"{scheme}-{number}-{name}")
        violations = page.evaluate("async () => (await axe.run({ preload: false })).violations")
        found += [(name, each["id"], each["nodes"][0]["html"][:120]) for each in violations]
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append((name, "wider than the window"))
    assert not found


def test_the_chosen_theme_overrules_the_systems_and_is_remembered(visit, server):
    page = visit(server, "environments", color_scheme="light")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    press(page, "Theme: system")
    press(page, "Theme: light")
    expect(page.locator("body")).not_to_have_css("background-color", light)
    page.reload()
    expect(page.get_by_role("button", name="Theme: dark")).to_be_visible()
    expect(page.locator("body")).not_to_have_css("background-color", light)
