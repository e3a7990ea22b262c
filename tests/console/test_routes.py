"""What the console's page is given. The page itself is tested in a browser."""

import json
import re
import shutil

import pytest
from serving.ruled import write_ruled_shop
from serving.wire import serve_process, web

from toolfarm import FarmClient, build
from toolfarm.evaluation.report.store import RunStore
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.server import Settings, running
from toolfarm.server.console.views import FarmViews
from toolfarm.server.episodes.misses import KEPT


@pytest.fixture(scope="module")
def http(shop_farm, tasks, runs):
    with running(shop_farm, tasks, Settings(runs=RunStore(runs))) as server, web(server.url) as connected:
        yield connected


def test_the_page_and_all_that_it_loads_come_from_this_server(http):
    page = http.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "://" not in page.text
    waiting, seen = [page.url.join(path) for path in re.findall(r'"(\S*console/static/\S+)"', page.text)], set()
    while waiting:
        seen.add(url := waiting.pop())
        file = http.get(url).raise_for_status()
        waiting += {url.join(path) for path in re.findall(r'from "(\.\S+)"', file.text)} - seen
    assert any(url.path.endswith("pages/runs.js") for url in seen)


def test_no_file_outside_the_consoles_folder_is_served(http):
    for name in "..%2Froutes.py", "%2Fetc%2Fpasswd", "nothing.js":
        assert http.get(f"/console/static/{name}").status_code == 404


def test_the_console_is_behind_the_token_and_the_host_and_origin_checks(shop_farm):
    with running(shop_farm, settings=Settings(token="secret")) as server, web(server.url) as http:
        for path in "/", "/console/static/main.js", "/console/farm":
            assert http.get(path).status_code == 401
            assert http.get(path, auth=("", "secret")).status_code == 200
            assert http.get(path, auth=("", "secret"), headers={"host": "other.test"}).status_code == 421
            assert http.get(path, auth=("", "secret"), headers={"origin": "https://other.test"}).status_code == 403
        assert not [
            path for path in http.get("/openapi.json", auth=("", "secret")).json()["paths"] if "console" in path
        ]


def test_every_edge_comes_with_the_recorded_calls_that_witness_it(http):
    edges = http.get("/console/graph").json()["edges"]
    assert len(edges) > 10
    for edge in edges:
        ends = {end: edge[end] for end in ("source", "target")}
        witnesses = http.get("/console/edge", params=ends).json()["witnesses"]
        assert {tuple(call["tool"] for call in each["calls"]) for each in witnesses} == {tuple(ends.values())}
    assert http.get("/console/edge", params={"source": "shout", "target": "nothing"}).status_code == 404


def test_a_witness_is_found_among_traces_that_share_an_id(tmp_path):
    made = Call("make", {}, text_result('{"id": "A1234"}'))
    calls = [[Call("ping", {}, text_result("pong"))], [made, Call("use", {"id": "A1234"}, text_result("Used."))]]
    farm = build([Trace("same", each) for each in calls], tmp_path / "farm")
    witness = FarmViews(farm).edge("make", "use")["witnesses"][0]
    assert [call["arguments"] for call in witness["calls"]] == [{}, {"id": "A1234"}]


def test_an_environment_has_its_rules_and_snippets_and_its_tables_can_be_searched(http, tasks):
    shop = http.get("/console/environment", params={"name": "shop"}).json()
    rules = {each["name"]: each["rule"] for tool in shop["tools"] for each in tool["operations"]}
    assert rules["cancel_order"].startswith("def cancel_order(args):")
    remote = [each["client"] for each in shop["clients"] if shop["mcp_url"] in json.dumps(each["config"])]
    assert remote == ["claude-code", "cursor", "vscode", "inspector"]
    table = {"environment": "shop", "name": tasks[0].assertions[0].table}
    assert [row["id"] for row in http.get("/console/table", params=table | {"search": "o501"}).json()["rows"]] == [
        "O501"
    ]
    last = http.get("/console/table", params=table | {"offset": 22}).json()
    assert (last["total"], len(last["rows"])) == (24, 2)
    assert http.get("/console/table", params=table | {"name": "nothing"}).status_code == 404


def test_a_call_gives_its_own_changes_only(http):
    episode = f"/episodes/{http.post('/episodes').json()['id']}"
    for order in "O501", "O503":
        call = http.post(f"{episode}/console/call", json={"tool": "cancel_order", "arguments": {"order_id": order}})
        assert [(change["key"], change["after"]["status"]) for change in call.json()["changes"]] == [
            (order, "cancelled")
        ]
    assert len(http.get(f"{episode}/console/progress").json()["diff"]) == 2
    assert http.post(f"{episode}/console/call", json={"tool": "nothing"}).status_code == 404


def test_misses_are_ranked_across_workers_and_outlive_their_episodes(tmp_path):
    farm = write_ruled_shop(tmp_path / "farm")
    with serve_process(farm.path, "--workers", 2) as server, FarmClient(server.url) as client, web(server.url) as http:
        workers = set()
        for pages in [1, 2], [2, *range(3, 2 * KEPT)]:
            with client.episode() as episode:
                workers.add(episode.id[0])
                episode.call("shout", {"text": "answered"})
                for page in pages:
                    episode.call("list_products", {"page": page})
        (missed,) = http.get("/console/misses").json()
    assert workers == {"0", "1"}
    assert (missed["operation"], missed["count"], len(missed["calls"])) == ("list_products", 2 * KEPT, KEPT)
    assert (missed["calls"][0]["arguments"], missed["calls"][0]["count"]) == ({"page": 2}, 2)


def test_guesses_are_listed_beside_the_misses_and_faults_are_not(tmp_path):
    with running(write_ruled_shop(tmp_path / "farm")) as server, server.client() as client, web(server.url) as http:
        episode = client.episode(faults={"rate": 1, "tools": ["get_order"]})
        for tool in ("shout", "shout", "list_products", "get_order"):
            episode.call(tool, {})
        listed = [(entry["tool"], entry["source"], entry["count"]) for entry in http.get("/console/misses").json()]
    assert listed == [("shout", "guess", 2), ("list_products", "miss", 1)]


def test_a_run_leads_down_to_the_failed_check_of_one_trial(http):
    listed = {run["name"]: run["pass_rate"] for run in http.get("/console/runs").json()}
    assert listed == {"idle": 0, "nightly/reference": 1}
    row = http.get("/console/run", params={"name": "idle"}).json()["rows"][0]
    trial = http.get("/console/trial", params={"run": "idle", "task": row["id"], "trial": 1}).json()
    assert [check["message"] for check in trial["checks"] if not check["passed"]] == [row["failure"]]
    assert trial["messages"][0] == {"role": "user", "content": "Cancel O501."}
    assert http.get("/console/run", params={"name": "../runs0/idle"}).status_code == 404
    assert http.get("/console/trial", params={"run": "idle", "task": "cancel", "trial": 2}).status_code == 404


def test_a_damaged_run_does_not_hide_the_others(runs, tmp_path):
    folder = shutil.copytree(runs, tmp_path / "runs")
    (folder / "idle" / "run.json").write_text("{")
    damaged, whole = sorted(RunStore(folder).summaries(), key=lambda run: run["name"])
    assert "is damaged" in damaged["error"]
    assert whole["passed"] == 2
    assert [run["name"] for run in RunStore(runs / "idle").summaries()] == ["idle"]
    assert RunStore(tmp_path / "not yet").summaries() == []
