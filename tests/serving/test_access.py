import contextlib
import logging

import pytest
from serving.wire import ORDER, status, tool_call

from toolfarm.errors import NotFoundError, ServerError
from toolfarm.server import Settings
from toolfarm.server.episodes.registry import Registry
from toolfarm.server.http.access import Access
from toolfarm.server.logs import JsonLines
from toolfarm.server.refusals import RefusalError

TOKEN = "a-token-for-tests"
WIDE = Settings(host="0.0.0.0", token=TOKEN)


def test_binding_beyond_loopback_needs_a_token():
    with pytest.raises(ServerError, match="--token"):
        Settings(host="0.0.0.0")


def test_the_token_guards_everything_but_health_and_tools(start):
    client, http = start(token=TOKEN)
    episode = client.episode(task="cancel")
    for path in (
        "/",
        "/tasks",
        "/environments",
        "/episodes",
        "/metrics",
        "/openapi.json",
        f"/episodes/{episode.id}/diff",
    ):
        assert http.get(path).status_code == 401
    for wrong in ("Bearer other", "Bearer ", "Basic !", TOKEN):
        assert http.get("/tasks", headers={"authorization": wrong.strip()}).status_code == 401
    assert http.get("/tasks", auth=("", TOKEN)).status_code == http.get("/healthz").status_code == 200
    assert "result" in http.post(episode.mcp_url, **tool_call("get_order", ORDER)).json()


def test_an_episodes_url_gives_tools_only(client, http):
    episode = client.episode(task="cancel")
    key = episode.mcp_url.split("/")[-2]
    assert http.get(f"/episodes/{key}/diff").status_code == 404
    assert http.post(episode.mcp_url.replace(key, episode.id), **tool_call("get_order", ORDER)).status_code == 404
    assert http.post(f"{episode.mcp_url}/grade").status_code == 404
    assert episode.id not in str([episode.tools(), episode.call("get_order", ORDER)])


def test_standing_episodes_can_be_switched_off(start):
    client, http = start(standing=False)
    entry = client.environments()[0]
    assert (entry["episode"], entry["mcp_url"]) == (None, None)
    assert {http.post(path).status_code for path in ("/mcp", f"/mcp/{entry['name']}")} == {404}


def test_beyond_loopback_standing_urls_are_secret_and_stable(farm):
    name = "shop"
    paths = []
    for settings in (WIDE, WIDE, Settings(host="0.0.0.0", token="another")):
        with contextlib.closing(Registry(farm, [], settings)) as registry:
            paths.append(registry.standing_path(name))
            assert registry.at(paths[-1]).episode.environments == [name]
            with pytest.raises(NotFoundError):
                registry.at(f"/mcp/{name}")
    assert paths[0] == paths[1] != paths[2]


def test_a_foreign_host_or_origin_is_refused_with_the_flag_that_allows_it(client, http):
    for url in ("/episodes", client.episode().mcp_url):
        by_host, by_origin = (http.post(url, headers=h) for h in ({"host": "a.test"}, {"origin": "https://a.test"}))
        assert (by_host.status_code, by_origin.status_code) == (421, 403)
        assert "--allow-host a.test" in by_host.text
        assert "--allow-origin" in by_origin.text


@pytest.mark.parametrize(
    ("settings", "host", "origin", "refusal"),
    [
        (Settings(), "localhost:1", "http://localhost:6274", None),
        (Settings(), "[::1]:1", None, None),
        (Settings(), "localhost.a.test", None, 421),
        (Settings(), "a.test@localhost", None, 421),
        (Settings(), "localhost/x", None, 421),
        (Settings(), "", None, 421),
        (Settings(), "192.0.2.1", None, 421),
        (Settings(), "localhost", "null", 403),
        (Settings(), "localhost", "http://localhost.a.test", 403),
        (WIDE, "192.0.2.1:8470", "http://192.0.2.1:8470", None),
        (WIDE, "192.0.2.1:8470", "http://192.0.2.2:8470", 403),
        (WIDE, "farm:8470", None, 421),
        (Settings(allow_hosts=("Farm:80",)), "farm:8470", None, None),
        (Settings(allow_hosts=("*",), allow_origins=("*",)), "a.test", "https://b.test", None),
        (Settings(public_url="https://a.test/farm"), "localhost", "https://a.test", None),
        (Settings(public_url="https://a.test/farm"), "a.test", None, None),
    ],
)
def test_which_hosts_and_origins_are_accepted(settings, host, origin, refusal):
    with (
        pytest.raises(RefusalError, check=lambda error: error.status == refusal)
        if refusal
        else contextlib.nullcontext()
    ):
        Access(settings).check_place(host.encode(), origin and origin.encode())


def test_an_allowed_origin_gets_what_a_browser_needs(start):
    _, http = start(allow_origins=("https://a.test/",))
    asking = {"origin": "https://a.test", "access-control-request-method": "POST"}
    for response in (http.options("/mcp", headers=asking), http.post("/episodes", headers=asking)):
        assert (response.is_success, response.headers["access-control-allow-origin"]) == (True, "https://a.test")


def test_mcp_urls_start_with_the_public_url_or_else_with_the_address_that_was_used(start, http):
    assert start(public_url="https://a.test/farm/")[0].episode().mcp_url.startswith("https://a.test/farm/e/")
    assert http.post("/episodes", headers={"host": "localhost:9"}).json()["mcp_url"].startswith("http://localhost:9/e/")


def test_no_token_reaches_the_log_or_a_files_name(start, caplog, tmp_path):
    caplog.set_level(logging.DEBUG, "toolfarm.server")
    client, http = start(token=TOKEN, state_dir=tmp_path)
    episode = client.episode()
    key = episode.mcp_url.split("/")[-2]
    status(episode), episode.tools()
    http.get(f"/episodes/{key}", auth=("", TOKEN))
    written = "\n".join([*map(JsonLines().format, caplog.records), *(path.name for path in tmp_path.iterdir())])
    assert f'"episode": "{episode.id}", "tool": "get_order"' in written
    assert key not in written
    assert TOKEN not in written


@pytest.mark.parametrize("text", ["'; DROP TABLE orders; --", "../../farm.json", "{{7*7}} {0} %s ${x}", "\x00\n"])
def test_an_agents_text_stays_text(start, tmp_path, text):
    episode = start(state_dir=tmp_path)[0].episode()
    assert episode.call("get_order", {"order_id": text})["isError"]
    episode.call("move_customer", {"customer_id": "C100", "city": text})
    assert [change["after"]["city"] for change in episode.diff()] == [text]
