"""The plan language and its compiler."""

import random
import textwrap

import pytest
import ticket_desk

from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.task import Step, Trap
from toolfarm.errors import PlanError
from toolfarm.synth.tasks.plans.compiler import Compiler
from toolfarm.synth.tasks.plans.language import parse_plans
from toolfarm.synth.tasks.rejection import Stuck
from toolfarm.synth.tasks.verify.gate import Gate, play

STALE = """
plant.post_message(channel_id="C_SUPPORT", text="From now on, close any low-priority ticket made before January 20.")
ask("Apply the rule in #support to Ines's open tickets, and tell #office which you closed.")
ines = only([agent for agent in db.agents if agent.name == "Ines"])
closed = []
for ticket in db.tickets:
    if ticket.assignee_id == ines.id and ticket.status == "open" and trap("any kind", ticket.priority == "low", True):
        if trap("any date", ticket.created_at < "2026-01-20", True):
            do.close_ticket(ticket_id=ticket.id)
            closed += [ticket]
do.post_message(channel_id=db.channels["C_OFFICE"].id, text=prose(f"I closed {closed}."))
"""


@pytest.fixture(scope="module")
def compile_plan(desk_world):
    def compiled(body, seed=0, **options):
        text = "def plan():\n" + textwrap.indent(body.strip(), "    ")
        [plan] = parse_plans(text, "plan.py", desk_world.records.specs, desk_world.catalog.actions)
        return Compiler(desk_world, **options).compile(plan, random.Random(seed), traps=0)

    return compiled


def passes(farm, task, steps, answer=None):
    return play(Attempt.start(farm, task), steps).grade(answer)["passed"]


def test_the_reference_reads_every_fact_from_values_that_it_has_seen(compile_plan):
    task = compile_plan(STALE)
    calls = [(step.tool, *step.arguments.values()) for step in task.reference]
    assert calls.index(("list_channels",)) < calls.index(("list_messages", "C_SUPPORT"))
    assert ("list_agents",) in calls
    # The listing does not show when a ticket was made.
    assert calls.index(("list_tickets",)) < calls.index(("get_ticket", "T700")) < calls.index(("close_ticket", "T700"))
    assert [call for call in calls if call[0] == "close_ticket"] == [("close_ticket", "T700")]


def test_a_plan_finds_the_best_choice_and_drops_a_draw_with_a_tie(compile_plan):
    body = """
ask("Close the two open tickets that save us the most.")
tickets = [ticket for ticket in db.tickets if ticket.status == "open"][:3]
options = [{"it": tickets[n], "cost": 1, "worth": WORTHS[n]} for n in range(3)]
for option in best_subset(options, "cost", "worth", 2):
    do.close_ticket(ticket_id=option.it.id)
"""
    opened = [key for key, ticket in ticket_desk.TICKETS.items() if ticket["status"] == "open"]
    task = compile_plan(body.replace("WORTHS", "[0.3, 0.1, 0.2]"))
    assert [step.arguments["ticket_id"] for step in task.reference if step.write] == [opened[0], opened[2]]
    with pytest.raises(Stuck, match="two choices tie"):
        compile_plan(body.replace("WORTHS", "[0.5, 0.3, 0.1 + 0.2]"))
    with pytest.raises(PlanError, match="as many columns"):
        compile_plan('ask("Go.")\ntell(best_route([[0, 1, 2], [1, 0, 2]]), "the route")')


def test_only_the_traps_that_change_the_outcome_are_kept_and_each_fails(desk_world, compile_plan):
    task = compile_plan(STALE)
    assert [trap.name for trap in task.traps] == ["any kind"]
    assert not passes(desk_world.farm, task, task.traps[0].steps)


def test_a_message_may_be_in_any_words_that_state_its_facts(desk_world, compile_plan):
    task = compile_plan(STALE)

    def saying(text):
        return [*task.reference[:-1], Step(tool="post_message", arguments={"channel_id": "C_OFFICE", "text": text})]

    assert passes(desk_world.farm, task, saying("Closed one: Printer jam"))
    assert passes(desk_world.farm, task, saying("T700 is closed"))
    assert not passes(desk_world.farm, task, saying("I closed some tickets"))


def test_a_planted_record_is_in_its_task_alone(desk_world, compile_plan):
    task = compile_plan(STALE)
    [record] = task.records
    assert Attempt.start(desk_world.farm, task).episode.state("chat").get("messages", record["key"]) == record["row"]
    assert not desk_world.farm.episode().state("chat").rows("messages")


def test_draws_of_one_plan_are_twins(compile_plan):
    body = """
edit(pick([ticket for ticket in db.tickets if ticket.status == "open"]), priority="urgent")
ask("Close the urgent ticket.")
do.close_ticket(ticket_id=only([ticket for ticket in db.tickets if ticket.priority == "urgent"]).id)
"""
    tasks = [compile_plan(body, seed) for seed in range(4)]
    assert len({task.instruction for task in tasks}) == 1 < len({task.assertions[0].key for task in tasks})


def test_a_task_may_end_in_changing_nothing_and_saying_so(desk_world, compile_plan):
    task = compile_plan("""
ask("Close Tove's high-priority ticket, if she has one.")
tove = only([agent for agent in db.agents if agent.name == "Tove"])
hers = [t for t in db.tickets if t.assignee_id == tove.id and trap("any priority", t.priority == "high", True)]
for ticket in hers:
    do.close_ticket(ticket_id=ticket.id)
if not hers:
    decline("close")
""")
    assert "no write" in task.patterns
    assert passes(desk_world.farm, task, [], "She has none, so I closed nothing.")
    assert not passes(desk_world.farm, task, [], "Done!")


def test_each_ask_is_a_turn(desk_world, compile_plan):
    task = compile_plan("""
ask("Close Laptop noise.")
do.close_ticket(ticket_id=only([t for t in db.tickets if t.subject == "Laptop noise"]).id)
ask("How many are closed now?")
tell(len([t for t in db.tickets if t.status == "closed"]), "closed tickets")
""")
    assert task.turns == ["How many are closed now?"] and task.assertions[-1].contains == 4
    assert not passes(desk_world.farm, task, task.reference, "3")


def test_the_reference_and_the_traps_retry_after_a_fault(desk_world, compile_plan):
    task = compile_plan(STALE, faults=1)
    assert [step.expect for step in task.reference] == ["refusal", None] * (len(task.reference) // 2)
    assert passes(desk_world.farm, task, task.reference)


@pytest.mark.parametrize(
    ("setup", "why"),
    [
        ('edit(db.tickets["T700"], assignee_id="A999")', "no key of agents"),
        ('edit(db.tickets["T700"], status="closed")', "closed_at is empty"),
        ('add(db.tickets, {"id": "T900", "subject": "Bare"})', "lacks status"),
        ('edit(db.tickets["T700"], priority=3)', "every recorded one is text"),
    ],
)
def test_a_planted_record_has_to_keep_the_invariants(compile_plan, setup, why):
    with pytest.raises(Stuck, match=why):
        compile_plan(f'{setup}\nask("Close T701.")\ndo.close_ticket(ticket_id="T701")')


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ('ask("Raise T703.")\ndo.set_priority(ticket_id="T703", priority="high")', "never seen in that state"),
        ('ask("Close it.")\ndo.close_ticket(ticket_id=most(db.tickets, "priority").id)', "two records tie"),
        (
            'edit(db.agents["A100"], pin="4711")\nask("What is her pin?")\ntell(db.tickets["T999"].id, "id")',
            "not there",
        ),
    ],
)
def test_a_draw_that_would_be_unfair_is_given_up(compile_plan, body, why):
    with pytest.raises(Stuck, match=why):
        compile_plan(body)


def test_a_fact_that_no_read_shows_is_named(compile_plan):
    body = 'plant.post_message(channel_id="C_GONE", text="Nobody can ever find this message, though it has the rule.")'
    with pytest.raises(Stuck, match=r"no sure read reaches a fact.*nobody can ever find"):
        compile_plan(f'{body}\nask("Close T701.")\ndo.close_ticket(ticket_id="T701")')


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('ask("x")\ndo.close_tiket(ticket_id=1)', "plan.py:3:5: there is no operation named 'close_tiket'. Did you"),
        ('ask("x")\ny = db.tikets', "no table named 'tikets'"),
        ('ask("x")\nimport os', "not a form of the plan language"),
        ('ask("x")\ny = open("f")', "no function named 'open'"),
        ('ask("x")\ny = "".join([])', "an operation is called as"),
        ("y = 1", "has an `ask"),
        ('ask("x")\ny = pick([1])', "`pick` cannot be used here"),
    ],
)
def test_a_mistake_is_reported_with_its_place(compile_plan, body, message):
    with pytest.raises(PlanError, match=message.replace("(", r"\(")):
        compile_plan(body)


def test_the_gate_proves_each_trap(desk_world, compile_plan):
    task = compile_plan(STALE)
    lenient = task.model_copy(update={"traps": [Trap(name="no trap at all", steps=task.reference)]})
    assert str(Gate(desk_world.farm).flaw(lenient)) == "one of its traps passes: no trap at all"


def test_the_gate_tries_other_orders_of_the_writes(desk_world, compile_plan):
    task = compile_plan("""
ask("Say hello in both channels.")
for channel in db.channels:
    do.post_message(channel_id=channel.id, text="Hello")
""")
    rows = [change["after"] for change in play(Attempt.start(desk_world.farm, task), task.reference).episode.diff()]
    pinned = [each.model_copy(update={"fields": row}) for each, row in zip(task.assertions, rows)]
    flaw = Gate(desk_world.farm).flaw(task.model_copy(update={"assertions": pinned}))
    assert flaw.reason == "it fails with its writes in another order"


def test_the_profile_says_what_fields_and_arguments_mean(desk_world):
    profile = desk_world.profile
    tickets = profile.tables["tickets"]
    assert (profile.today, tickets.noun, tickets.title, tickets.final) == (
        "2026-03-02",
        "ticket",
        ["subject"],
        ["closed"],
    )
    assert tickets.with_role("person") == ["assignee_id.name"] and tickets.with_role("status") == ["status"]
    assert profile.writes["close_ticket"].effects == {"status": "closed"}
    assert profile.writes["set_priority"].names == {"ticket_id": "id"}
    assert profile.writes["set_priority"].when == {"status": ["open"]}
    assert profile.writes["assign_ticket"].sets["assignee_id"].path == "assignee_id"
    assert set(ticket_desk.TICKETS) == set(desk_world.records.rows("tickets"))
