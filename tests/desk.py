"""Two very small services that are quick to learn: `desk` keeps tickets, and `staff` is a read-only directory."""

import json
import random

from toolfarm.replay.trace import Call, Trace, text_result

NAMES = ["Ada", "Ben", "Cyd", "Dev", "Eli", "Fay", "Gus", "Hal", "Ivo", "Jun", "Kay", "Lou"]
WORDS = ["printer", "laptop", "badge", "monitor", "phone", "chair", "cable", "locker"]
PAGE = 4


def tool(name, reads, required=(), optional=()):
    kinds = {"id": "integer", "page": "integer"}
    properties = {argument: {"type": kinds.get(argument, "string")} for argument in (*required, *optional)}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": reads, "openWorldHint": False}}


TOOLS = {
    "desk": [
        tool("list_tickets", True, optional=["page"]),
        tool("get_ticket", True, ["id"]),
        tool("create_ticket", False, ["subject", "owner"]),
        tool("close_ticket", False, ["id"]),
    ],
    "staff": [tool("get_person", True, ["login"])],
}
SERVICES = {definition["name"]: service for service, definitions in TOOLS.items() for definition in definitions}


class Desk:
    """Tickets are 101 to 112, each with another owner. A listing gives the newest first, four to a page."""

    name, instructions, tools = "desk", "", [*TOOLS["desk"], *TOOLS["staff"]]
    closed = "closed"

    def __init__(self):
        self.tickets, self.calls = {}, []
        for number, name in enumerate(NAMES):
            self.create_ticket(f"Broken {WORDS[number % 8]} on floor {number}", name.lower())

    def call(self, name, arguments):
        self.calls.append((name, arguments))
        try:
            return text_result(json.dumps(getattr(self, name)(**arguments)))
        except (KeyError, ValueError):
            return text_result("Error: not found", is_error=True)

    def list_tickets(self, page=1):
        return [*self.tickets.values()][::-1][(page - 1) * PAGE : page * PAGE]

    def get_ticket(self, id):
        return self.tickets[id]

    def create_ticket(self, subject, owner):
        id = 101 + len(self.tickets)
        self.tickets[id] = {"id": id, "subject": subject, "owner": owner, "status": "open"}
        return self.tickets[id]

    def close_ticket(self, id):
        self.tickets[id]["status"] = self.closed
        return self.tickets[id]

    def get_person(self, login):
        number = NAMES.index(login.title())
        return {"login": login, "name": login.title(), "room": f"{WORDS[number % 8]}-{number}"}


def visit(name, desk, *calls):
    return Trace(name, [Call(tool, sent, desk.call(tool, sent), SERVICES[tool]) for tool, sent in calls], TOOLS)


def session(name, desk, draw):
    """It never looks beyond the second page, and opens tickets only for the last six people."""
    page = draw.choice([{}, {}, {"page": 2}])
    ticket = draw.choice(desk.list_tickets(**page))
    calls = [("list_tickets", page), ("get_person", {"login": ticket["owner"]})]
    if draw.random() < 0.5:
        calls += [("close_ticket", {"id": ticket["id"]}), ("get_ticket", {"id": ticket["id"]})]
    else:
        new = {"subject": f"Lost {draw.choice(WORDS)} {draw.randrange(99)}", "owner": draw.choice(NAMES[6:]).lower()}
        calls += [("create_ticket", new), ("get_ticket", {"id": 101 + len(desk.tickets)})]
    return visit(name, desk, *calls)


def record(count=20, seed=0, *, desk=None):
    """Sessions that continue one another on a given `desk`, or else each start from a new one."""
    draw = random.Random(seed)
    return [session(f"s{seed}-{number}", desk or Desk(), draw) for number in range(count)]


def said(episode, tool, **arguments):
    return json.loads(episode.call(tool, arguments).result["content"][0]["text"])
