"""How requests read, on a club whose members have addresses, cards and letters."""

import random
import re

import pytest
import shop

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool, write_farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import TableSpec
from toolfarm.replay.trace import Call, Trace
from toolfarm.synth.tasks.settings import Settings
from toolfarm.synth.tasks.synthesis import synthesize

NAMES = [f"{first} {last}" for first, last in zip(shop.NAMES, ["Marsh", "Quill"] * 4)] + ["Ivy Roe", "Jon Roe"]
MEMBERS = {
    f"M{100 + n}": {"id": f"M{100 + n}", "name": name, "street": f"{n + 1} Elm Road", "city": "Ely", "zip": f"9000{n}"}
    for n, name in enumerate(NAMES)
}
CARDS = {
    f"K{member[1:]}{n}": {"id": f"K{member[1:]}{n}", "member_id": member, "title": title, "status": status}
    for index, member in enumerate(MEMBERS)
    for n, (title, status) in enumerate(
        [("Gym", "active"), ("Pool", "active"), ("Spa", ("closed", "active")[index % 2])]
    )
}
TOOLS = [
    shop.tool("find_member", "Find a member by name.", member_name="string"),
    shop.tool("list_cards", "List a member's cards.", member_id="string"),
    shop.tool("close_card", "Close a card.", card_id="string"),
    shop.tool("send_letter", "Send a letter to a member.", member_id="string", body="string"),
    shop.tool(
        "move_member", "Modify a member's address.", member_id="string", street="string", city="string", zip="string"
    ),
]
# Like some real services, this one lets a closed card be closed again.
RULES = """
def find_member(args):
    for member in db.members:
        if member.name == args.member_name:
            return answer(member)

def list_cards(args):
    return answer([card for card in db.cards if card.member_id == args.member_id])

def close_card(args):
    put(db.cards, {**db.cards[args.card_id], "status": "closed", "closed_by": "staff"})
    return answer({"ok": True})

def send_letter(args):
    put(db.letters, {"id": fresh("L[0-9]{6}"), **args})
    return answer({"ok": True})

def move_member(args):
    put(db.members, {**db.members[args.member_id], "street": args.street, "city": args.city, "zip": args.zip})
    return answer({"ok": True})
"""


def write_club(out, traces, instructions=""):
    rows = {"members": MEMBERS, "cards": CARDS, "letters": {}}
    layouts = [{"format": "json", "error": False}]
    operations = {
        rule.operation: Operation(rule.operation, "club", rule.operation, layouts=layouts, rule=rule.statements)
        for rule in parse_rules(RULES, "club", rows)
    }
    model = Model({table: TableSpec(table, ("id",)) for table in rows}, operations)
    tools = [PackedTool("club", definition) for definition in TOOLS]
    packed = PackedEnvironment("club", "operation", tools, model, rows, {"club": instructions})
    write_farm(out, [packed], graph={"nodes": [], "edges": []}, report={}, traces=traces, redaction={})
    return Farm.open(out)


def errand(farm, member, draw):
    key, street = member["id"], f"{draw.randrange(20, 99)} Mill Lane"
    calls = [
        ("find_member", {"member_name": member["name"]}),
        ("list_cards", {"member_id": key}),
        ("close_card", {"card_id": f"K{key[1:]}{draw.randrange(2)}"}),
        ("send_letter", {"member_id": key, "body": f"Dear {member['name'].split()[0]}, your fees are due."}),
        ("move_member", {"member_id": key, "street": street, "city": "Bath", "zip": str(draw.randrange(10000, 20000))}),
    ]
    episode = farm.episode()
    return [Call(tool, arguments, episode.call(tool, arguments).result, "club") for tool, arguments in calls]


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    blank, draw = write_club(tmp_path_factory.mktemp("club") / "farm", []), random.Random(0)
    return [Trace(key, errand(blank, member, draw)) for key, member in MEMBERS.items()]


@pytest.fixture(scope="module")
def club(tmp_path_factory, traces):
    return write_club(tmp_path_factory.mktemp("club") / "farm", traces)


@pytest.fixture(scope="module")
def tasks(club):
    return synthesize(club, 15, seed=1, settings=Settings(questions=0)).tasks


def steps(tasks, tool):
    found = [(task, step.arguments) for task in tasks for step in task.reference if step.tool == tool]
    assert len(found) >= 5
    return found


def test_an_address_is_given_on_one_line(tasks):
    for task, given in steps(tasks, "move_member"):
        assert f" to {given['street']}, Bath, {given['zip']}" in task.instruction


def test_a_recorded_greeting_is_fitted_to_whoever_gets_the_letter(tasks):
    for _, given in steps(tasks, "send_letter"):
        assert given["body"].startswith(f"Dear {MEMBERS[given['member_id']]['name'].split()[0]},")


def test_no_task_needs_a_closed_card_to_be_closed_again(tasks):
    for _, given in steps(tasks, "close_card"):
        assert CARDS[given["card_id"]]["status"] == "active"


def test_a_member_is_named_in_full_once_and_then_by_first_name(tasks):
    for task in tasks:
        assert all(task.instruction.count(name) <= 1 for name in NAMES)
    assert (
        sum(bool(re.search(r"[A-Z][a-z]+'s (active )?card “(Gym|Pool|Spa)”", task.instruction)) for task in tasks) >= 5
    )


def test_a_request_cannot_be_declined_under_a_policy_in_prose(tmp_path, traces):
    farm = write_club(tmp_path / "farm", traces, "Club policy: never close a card in winter.")
    for task in synthesize(farm, 3, settings=Settings(questions=0)).tasks:
        assert "never close a card" in task.context and "an exception to the policy" in task.instruction
