"""A ticket desk with a chat beside it, with its rules written out and a few recorded sessions."""

import random

import shop

from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.farm.packing import PackedEnvironment, PackedTool, write_farm
from toolfarm.environments.model.model import Model
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules.parser import parse_rules
from toolfarm.environments.store.state import TableSpec
from toolfarm.replay.trace import Call, Trace

AGENTS = {f"A{n}00": {"id": f"A{n}00", "name": name} for n, name in enumerate(["Ines", "Omar", "Wen", "Tove"], 1)}
SUBJECTS = [
    f"{thing} {fault}" for thing in ("Printer", "Laptop", "Badge", "Portal") for fault in ("jam", "noise", "delay")
]
TICKETS = {
    f"T{700 + n}": {
        "id": f"T{700 + n}",
        "subject": subject,
        "status": "closed" if n % 4 == 3 else "open",
        "priority": ("low", "normal", "high")[n % 3],
        "assignee_id": f"A{(1, 1, 2, 3, 1, 2, 2, 3, 1, 4, 3, 3)[n]}00",
        "created_at": f"2026-01-{2 + 2 * n:02}",
        "closed_at": "2026-02-01" if n % 4 == 3 else None,
    }
    for n, subject in enumerate(SUBJECTS)
}
ROWS = {
    "desk": {"tickets": TICKETS, "agents": AGENTS},
    "chat": {
        "channels": {key: {"id": key, "name": key[2:].lower()} for key in ("C_SUPPORT", "C_OFFICE")},
        "messages": {},
    },
}
REFERENCES = {"tickets": {"assignee_id": "agents"}, "messages": {"channel_id": "channels"}}
TOOLS = {
    "desk": [
        shop.tool("list_tickets", "List the tickets."),
        shop.tool("get_ticket", "Get a ticket.", ticket_id="string"),
        shop.tool("list_agents", "List the agents."),
        shop.tool("close_ticket", "Close a ticket.", ticket_id="string"),
        shop.tool(
            "set_priority", "Set a ticket's priority: low, normal or high.", ticket_id="string", priority="string"
        ),
        shop.tool("assign_ticket", "Assign a ticket.", ticket_id="string", assignee_id="string"),
    ],
    "chat": [
        shop.tool("list_channels", "List the channels."),
        shop.tool("list_messages", "List a channel's messages.", channel_id="string"),
        shop.tool("post_message", "Post a message.", channel_id="string", text="string"),
    ],
}
RULES = {
    "desk": """
def list_tickets(args):
    return answer([view(ticket, "id", "subject", "status", "priority", "assignee_id") for ticket in db.tickets])

def get_ticket(args):
    return answer(db.tickets[args.ticket_id])

def list_agents(args):
    return answer([agent for agent in db.agents])

def close_ticket(args):
    put(db.tickets, {**db.tickets[args.ticket_id], "status": "closed", "closed_at": "2026-03-02"})
    return answer({"ok": True})

def set_priority(args):
    put(db.tickets, {**db.tickets[args.ticket_id], "priority": args.priority})
    return answer({"ok": True})

def assign_ticket(args):
    put(db.tickets, {**db.tickets[args.ticket_id], "assignee_id": args.assignee_id})
    return answer({"ok": True})
""",
    "chat": """
def list_channels(args):
    return answer([channel for channel in db.channels])

def list_messages(args):
    return answer([message for message in db.messages if message.channel_id == args.channel_id])

def post_message(args):
    message = {"id": fresh("M[0-9]{8}"), **args, "sent_at": now("%Y-%m-%dT%H:%M:%SZ", 1772445025)}
    put(db.messages, message)
    return answer(message)
""",
}


def _write(out, traces, instructions):
    environments = []
    for name, rows in ROWS.items():
        operations = {
            rule.operation: Operation(
                rule.operation, name, rule.operation, layouts=[{"format": "json", "error": False}], rule=rule.statements
            )
            for rule in parse_rules(RULES[name], name, rows)
        }
        model = Model({t: TableSpec(t, ("id",), references=REFERENCES.get(t, {})) for t in rows}, operations)
        tools = [PackedTool(name, definition) for definition in TOOLS[name]]
        environments.append(PackedEnvironment(name, "operation", tools, model, rows, {name: instructions}))
    graph = {"nodes": [], "edges": [{"source": "close_ticket", "target": "post_message", "count": 9}]}
    write_farm(out, environments, graph=graph, report={}, traces=traces, redaction={})
    return Farm.open(out)


def _session(farm, draw):
    ticket = draw.choice([each for each in TICKETS.values() if each["status"] == "open"])
    key, channel = {"ticket_id": ticket["id"]}, {"channel_id": draw.choice(list(ROWS["chat"]["channels"]))}
    calls = [
        ("desk", "list_tickets", {}),
        ("desk", "get_ticket", key),
        ("desk", "list_agents", {}),
        ("desk", "set_priority", key | {"priority": draw.choice(["low", "normal", "high"])}),
        ("desk", "assign_ticket", key | {"assignee_id": draw.choice(list(AGENTS))}),
        ("desk", "close_ticket", key),
        ("chat", "list_channels", {}),
        ("chat", "post_message", channel | {"text": f"I have dealt with {ticket['subject']} today."}),
        ("chat", "list_messages", channel),
    ]
    episode = farm.episode()
    return [Call(tool, arguments, episode.call(tool, arguments).result, service) for service, tool, arguments in calls]


def write_desk(out, instructions=""):
    blank, draw = _write(out / "blank", [], ""), random.Random(0)
    return _write(out / "farm", [Trace(f"s{n}", _session(blank, draw)) for n in range(12)], instructions)
