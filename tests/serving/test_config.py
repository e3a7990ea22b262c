import json

import pytest
from serving.wire import TOOLFARM
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.errors import ToolfarmError


@pytest.fixture
def config(farm):
    def printed(*flags):
        done = CliRunner().invoke(make_app("config"), ["config", str(farm.path), *flags], catch_exceptions=False)
        return json.loads(done.stdout)

    return printed


@pytest.mark.parametrize(
    ("client", "key", "kind"),
    [
        ("claude-code", "mcpServers", "http"),
        ("cursor", "mcpServers", None),
        ("VS Code", "servers", "http"),
        ("inspector", "mcpServers", "streamable-http"),
    ],
)
def test_each_client_gets_a_url_in_its_own_dialect(config, client, key, kind):
    entry = config("--client", client, "--url", "http://localhost:1/")[key]["toolfarm"]
    assert (entry.get("type"), entry["url"]) == (kind, "http://localhost:1/mcp")


def test_without_a_url_the_client_starts_the_farm_by_absolute_paths(config, farm):
    name = "shop"
    entry = config("--client", "claude-desktop", "--environment", name)["mcpServers"][name]
    assert [entry["command"], *entry["args"]] == [
        *TOOLFARM,
        "stdio",
        str(farm.path.resolve()),
        "--environment",
        name,
    ]


def test_an_episodes_url_is_used_as_it_is(config):
    url = "http://localhost:1/e/0-abc/mcp"
    assert config("--client", "cursor", "--url", url)["mcpServers"]["toolfarm"]["url"] == url


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--client", "emacs"], "Choose from claude-code"),
        (["--client", "claude-desktop", "--url", "http://localhost:1"], "Leave out --url"),
        (["--client", "cursor", "--url", "localhost:1"], "not an HTTP URL"),
        (["--client", "cursor", "--environment", "nowhere"], "no environment"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(config, flags, says):
    with pytest.raises(ToolfarmError, match=says):
        config(*flags)
