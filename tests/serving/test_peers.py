"""The server under other people's clients and checkers."""

import json
import os
import subprocess

import pytest
from serving.wire import LEGACY, MODERN, TOOLFARM, status, value

pytestmark = pytest.mark.peers


@pytest.fixture
def run(tmp_path):
    def output(*command):
        # Inspector keeps a catalogue in the home folder.
        env = os.environ | {"HOME": str(tmp_path)}
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=300, cwd=tmp_path, env=env
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
        return done.stdout

    return output


CANCEL = "--method", "tools/call", "--tool-name", "cancel_order", "--tool-arg", "order_id=O501"


def test_inspector_lists_and_calls_tools_over_http(run, client):
    episode = client.episode()
    inspector = "mcp-inspector", "--cli", episode.mcp_url, "--transport", "http"
    listed = json.loads(run(*inspector, "--method", "tools/list"))["tools"]
    assert [tool["name"] for tool in listed] == [tool["name"] for tool in episode.tools()]
    assert value(json.loads(run(*inspector, *CANCEL)))["status"] == status(episode) == "cancelled"


@pytest.mark.parametrize("over_http", [False, True])
def test_inspector_connects_with_the_snippet_that_config_prints(run, client, farm, tmp_path, over_http):
    flags = ["--url", client.episode().mcp_url] if over_http else []
    (tmp_path / "mcp.json").write_text(run(*TOOLFARM, "config", farm.path, "--client", "inspector", *flags))
    result = json.loads(run("mcp-inspector", "--cli", "--config", "mcp.json", "--server", "toolfarm", *CANCEL))
    assert value(result)["status"] == "cancelled"


@pytest.mark.parametrize(
    ("scenario", "version"),
    [
        ("server-initialize", LEGACY),
        ("ping", LEGACY),
        ("tools-list", LEGACY),
        ("tools-list", MODERN),
        ("dns-rebinding-protection", LEGACY),
        ("dns-rebinding-protection", MODERN),
        ("http-header-validation", MODERN),
    ],
)
def test_the_conformance_scenarios_that_apply_to_any_server_pass(run, client, scenario, version):
    url = client.episode().mcp_url
    report = run("conformance", "server", "--url", url, "--scenario", scenario, "--spec-version", version)
    assert ", 0 failed" in report
    assert "Passed: 0/" not in report


def test_schemathesis_finds_no_fault_in_the_control_api(run, start):
    _, http = start(token="t")
    report = run(
        *("schemathesis", "run", http.base_url.join("/openapi.json")),
        *("--header", "Authorization: Bearer t", "--max-examples", 25, "--generation-deterministic", "--no-color"),
        *("--suppress-health-check", "all", "--checks", "all"),
        # A schema cannot say which names this farm has, nor that a task brings its own seed.
        *("--exclude-checks", "positive_data_acceptance"),
    )
    assert "✅ Stateful" in report
