import json

import pytest
from typer.testing import CliRunner

from toolfarm.cli import make_app
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.errors import NotFoundError


@pytest.fixture
def show(shop_farm):
    def show(*arguments):
        return (
            CliRunner()
            .invoke(make_app("show"), ["show", str(shop_farm.path), *arguments], catch_exceptions=False)
            .stdout
        )

    return show


def test_a_farm_shows_its_environments_and_what_was_assumed(show):
    text = show()
    assert text.startswith("4 environments with 13 tools")
    assert "every episode starts from the same world" in text
    assert [each["name"] for each in json.loads(show("--json"))["environments"]] == ["shop", "desk", "catalog", "text"]


def test_an_environment_shows_its_tables_and_the_witnesses_of_its_edges(show):
    described = json.loads(show("shop", "--json"))
    assert {8, 24} <= {table["records"] for table in described["tables"]}
    assert "list_orders -> create_ticket: weight" in show("shop")


def test_a_tool_shows_a_rule_that_can_be_copied_and_its_evidence(show, shop_farm):
    text, model = show("cancel_order"), shop_farm.environments["shop"].model
    assert "held-out accuracy" in text
    [rule] = parse_rules(text[text.index("def ") : text.index("\nEvidence")], "copied", model.tables)
    assert rule.statements == model.operations["cancel_order"].rule


def test_an_unknown_name_gets_a_suggestion(show):
    with pytest.raises(NotFoundError, match="Did you mean cancel_order"):
        show("cancel_ordr")
