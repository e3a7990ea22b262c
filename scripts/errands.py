"""A day in a field-services office: the seeded errands that the bundled episodes are made of.

An errand looks things up before it writes, carries values from one server to another, often reads back what it
wrote, and now and then makes a mistake and corrects it.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

STAFF = ["hamza", "sana", "ali"]
STAGES = ["new", "qualified", "proposal", "negotiation", "won", "lost"]
PRIORITIES = ["low", "med", "high"]
ZONES = ["Asia/Dubai", "Asia/Karachi", "Asia/Riyadh", "Europe/London", "UTC"]
SEARCHES = (
    "Sara,Bilal,Omar,Maya,Ahmed,Fatima,Hassan,Layla,Yusuf,Noor,Tariq,Amira,Zain,Hana,Karim,Dina,Faisal,Rania,Mariam,"
    "Khan Interiors,Blue Palm,marina dental,Gulf Fitouts,Nasser Trading,Lahore Logistics,oasis,JLT,Desert Rose,Pearl,"
    "Al Noor Schools,Skyline,Sharjah,Abu Dhabi,karachi,Riyadh,haddad,Fernandes,Malik,rahman,Sheikh,Qureshi,Farouk,Iqbal"
)
SKUS = ["AC-SPLIT-18K", "AC-SPLIT-24K", "FILTER-STD", "GAS-R410A", "PUMP-0.5HP", "PIPE-PVC-20", "CLEAN-KIT-PRO"]
SKUS += ["VAC-IND-30L", "THERMO-SMART", "DUCT-TAPE-AL"]
VERBS = ["Send", "Review", "Prepare", "Confirm", "Update", "Sign off", "Check"]
PAPERS = ["the quote", "the site survey", "the service report", "the warranty claim", "the rota", "the floor plan"]
FACTS = [
    "Prefers morning visits",
    "Asked for a discount",
    "Moving office in May",
    "Wants invoices by email",
    "Parking is at the rear",
    "Needs a purchase order first",
    "Happy with the last visit",
    "Away until next week",
    "Has a new site manager",
    "Wants a yearly contract",
]
REASONS = ["The customer asked", "Waiting for parts", "The week is full", "Agreed at the stand-up"]


class Office:
    """One episode. `call(service, tool, arguments)` gives the decoded answer, or None if `isError` is set."""

    def __init__(self, call: Callable[[str, str, dict[str, Any]], Any], seed: int) -> None:
        self.call, self.rng = call, random.Random(seed)
        self.pick = self.rng.choice

    def crm(self, tool: str, **arguments: Any) -> Any:
        return self.call("crm", tool, arguments)

    def todo(self, tool: str, **arguments: Any) -> Any:
        return self.call("todo", tool, arguments)

    def memory(self, tool: str, **arguments: Any) -> Any:
        return self.call("memory", tool, arguments)

    def time(self, tool: str, **arguments: Any) -> Any:
        return self.call("time", tool, arguments)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def maybe(self, share: float, **arguments: Any) -> dict[str, Any]:
        return arguments if self.chance(share) else {}

    def day(self, first: int = 1, last: int = 45) -> str:
        return (date(2026, 3, 2) + timedelta(self.rng.randint(first, last))).isoformat()

    def chore(self) -> str:
        return f"{self.pick(VERBS)} {self.pick(PAPERS)}"

    def unknown(self, prefix: str) -> str:
        return f"{prefix}-{self.rng.randint(6000, 9999)}"

    def find_contact(self) -> dict[str, Any]:
        if self.chance(0.06):
            self.crm("search_contacts", query=self.pick(["Q", "z", "K", "Jonas", "Muscat"]))
        while True:
            limit = self.maybe(0.25, limit=self.rng.randint(1, 4))
            if found := self.crm("search_contacts", query=self.pick(SEARCHES.split(",")), **limit):
                return self.pick(found)

    def open_contact(self) -> dict[str, Any]:
        contact = self.find_contact()
        if self.chance(0.08):
            self.crm("get_contact", contact_id=self.unknown("C"))
        return self.crm("get_contact", contact_id=contact["id"])

    def read_contact(self, contact_id: str, share: float = 0.7) -> None:
        if self.chance(share):
            self.crm("get_contact", contact_id=contact_id)

    def note(self, contact_id: str, text: str) -> None:
        if self.chance(0.12):
            self.crm("add_note", contact_id=self.unknown("C"), text=text)
        self.crm("add_note", contact_id=contact_id, text=text)

    def assign(self, contact: dict[str, Any], title: str, due: str) -> dict[str, Any]:
        assignee = contact["owner"] if self.chance(0.6) else self.pick(STAFF)
        task = {"contact_id": contact["id"], "title": title, "due_date": due, "assignee": assignee}
        if self.chance(0.45):
            self.crm(
                "create_task", **task | self.pick([{"due_date": self.day(-20, -1)}, {"contact_id": self.unknown("C")}])
            )
        return self.crm("create_task", **task)

    def remind(self, title: str, due: str | None = None) -> dict[str, Any]:
        task = {"title": title} | ({"due": due} if due else self.maybe(0.5, due=self.day()))
        if self.chance(0.12):
            self.todo("add_task", **task, priority=self.pick(["urgent", "medium", "top"]))
        added = self.todo("add_task", **task, **self.maybe(0.6, priority=self.pick(PRIORITIES)))["task"]
        if self.chance(0.35):
            self.todo("show_task", id=added["id"])
        return added

    def recall(self, name: str, kind: str) -> dict[str, Any]:
        """The memory's entity of this name, made if there is none."""
        if found := self.memory("open_nodes", names=[name])["entities"]:
            return found[0]
        if self.chance(0.25):
            self.memory("add_observations", observations=[{"entityName": name, "contents": [self.pick(FACTS)]}])
        entity = {"name": name, "entityType": kind, "observations": self.rng.sample(FACTS, self.rng.randint(1, 2))}
        self.memory("create_entities", entities=[entity])
        return entity

    def remember(self, name: str, *facts: str) -> None:
        self.memory("add_observations", observations=[{"entityName": name, "contents": list(facts)}])
        if self.chance(0.5):
            self.memory("open_nodes", names=[name])


def follow_up(o: Office) -> None:
    contact = o.open_contact()
    task = o.assign(contact, o.chore(), o.day())
    if o.chance(0.6):
        o.remind(task["title"], task["due_date"])
    if o.chance(0.5):
        o.crm("list_tasks", assignee=task["assignee"])
    else:
        o.read_contact(contact["id"], 0.9)
    if o.chance(0.25):
        o.crm("complete_task", task_id=task["id"])


def take_order(o: Office) -> None:
    contact = o.find_contact()
    (item,) = o.crm("check_inventory", sku=o.pick(SKUS))
    order = {"contact_id": contact["id"], "sku": item["sku"], "qty": o.rng.randint(1, max(1, min(item["qty"], 30)))}
    if o.chance(0.4) or not item["qty"]:
        short = {"qty": item["qty"] + o.rng.randint(1, 5)}
        slip = o.pick([short, short, {"sku": o.unknown("PART")}, {"contact_id": o.unknown("C")}])
        o.crm("create_order", **order | slip, **o.maybe(0.7, dry_run=False))
    if not item["qty"]:
        o.remind(f"Reorder {item['name']}")
        return
    if o.chance(0.2):
        order["qty"] = item["qty"]
    if o.chance(0.45):
        o.crm("create_order", **order, **o.maybe(0.5, dry_run=True))
    placed = o.crm("create_order", **order, dry_run=False)
    if o.chance(0.7):
        o.crm("check_inventory", **o.pick([{"sku": item["sku"]}] * 3 + [{"low_stock_only": True}, {}]))
    if o.chance(0.3):
        o.remind(f"Deliver {placed['order_id']} to {contact['company']}")
    o.read_contact(contact["id"], 0.6)


def move_deal(o: Office) -> None:
    if o.chance(0.3):
        closing = o.pick(o.crm("pipeline_summary")["closing_this_month"])
        contacts = [
            o.crm("get_contact", contact_id=c["id"]) for c in o.crm("search_contacts", query=closing["contact"])
        ]
        contact = next(c for c in contacts if c["deals"])
    else:
        contact = o.open_contact()
    if not contact["deals"] and o.chance(0.7):
        contact = o.open_contact()
    if not contact["deals"]:
        o.note(contact["id"], o.pick(FACTS))
        o.read_contact(contact["id"])
        return
    deal = o.pick(contact["deals"])
    stage = o.pick([stage for stage in STAGES if stage != deal["stage"]])
    if o.chance(0.3):
        o.crm("update_deal_stage", deal_id=o.unknown("D"), stage=stage)
    o.crm("update_deal_stage", deal_id=deal["id"], stage=stage)
    o.read_contact(contact["id"], 0.8)
    if o.chance(0.2):
        o.crm("pipeline_summary")
    if o.chance(0.35):
        o.remember(o.recall(contact["company"], "customer")["name"], deal["title"])
    elif o.chance(0.5):
        o.remind(deal["title"], deal["expected_close"])


def clear_task(o: Office) -> None:
    wanted = o.maybe(0.75, assignee=o.pick(STAFF)) | o.maybe(0.4, due_before=o.day(0, 12))
    wanted |= o.maybe(0.3, status=o.pick(["open", "all", "done"])) | o.maybe(0.4, limit=o.rng.randint(2, 8))
    if not (tasks := o.crm("list_tasks", **wanted)):
        return
    task = o.pick(tasks)
    if o.chance(0.25):
        o.crm("complete_task", task_id=o.unknown("T"))
    o.crm("complete_task", task_id=task["id"])
    if o.chance(0.4):
        o.note(task["contact_id"], f"Done: {task['title']}")
    if o.chance(0.5):
        o.crm("list_tasks", status=o.pick(["open", "done"]), assignee=task["assignee"])
    else:
        o.read_contact(task["contact_id"], 0.9)


def restock(o: Office) -> None:
    item = o.pick(o.crm("check_inventory", **o.maybe(0.75, low_stock_only=True)))
    supplier = o.recall(item["supplier"], "supplier")
    zone = next((fact for fact in supplier["observations"] if "/" in fact), None)
    if zone and o.chance(0.6):
        o.time("get_current_time", timezone=zone)
    task = o.remind(f"Reorder {item['name']}")
    if o.chance(0.4):
        o.todo("decompose_task", id=task["id"], into=[f"Call {supplier['name']}", o.chore()])
        o.todo("show_task", id=task["id"])
    if o.chance(0.5):
        o.remember(supplier["name"], f"Supplies {item['sku']}")


def book_call(o: Office) -> None:
    contact = o.find_contact()
    city = o.recall(contact["city"], "city")
    zone = next((fact for fact in city["observations"] if "/" in fact), "UTC")
    slot = {"source_timezone": o.pick(ZONES[:2]), "time": o.pick(["09:00", "11:30", "15:00"]), "target_timezone": zone}
    if o.chance(0.35):
        o.time("convert_time", **slot | o.pick([{"time": "3pm"}, {"target_timezone": contact["city"]}]))
    local = o.time("convert_time", **slot)["target"]["datetime"]
    if o.chance(0.5):
        o.note(contact["id"], f"Call booked for {local}")
        o.read_contact(contact["id"])
    else:
        o.remind(f"Call {contact['name']} at {local}")


def meet_contact(o: Office) -> None:
    contact = o.find_contact()
    person = o.recall(contact["name"], "contact")
    relation, target = o.pick([("works at", contact["company"]), ("based in", contact["city"])])
    links = [{"from": contact["name"], "to": o.recall(target, "customer")["name"], "relationType": relation}]
    if o.chance(0.4):
        links.append({"from": contact["owner"], "to": contact["name"], "relationType": "manages"})
    o.memory("create_relations", relations=links)
    if o.chance(0.5):
        o.memory("open_nodes", names=[contact["name"], target])
    else:
        o.memory("search_nodes", query=o.pick(contact["name"].split()))
    if o.chance(0.4) and person["observations"]:
        o.note(contact["id"], person["observations"][0])
        o.read_contact(contact["id"])


def tidy_memory(o: Office) -> None:
    query = o.pick(["supplier", "customer", "colleague", "30 days", "delivers", "Karachi", "60 days", "riyadh"])
    graph = o.memory("read_graph") if o.chance(0.2) else o.memory("search_nodes", query=query)
    if not graph["entities"]:
        return
    entity = o.pick(graph["entities"])
    name, roll = entity["name"], o.rng.random()
    if roll < 0.3 and graph["relations"]:
        link = o.pick(graph["relations"])
        o.memory("delete_relations", relations=[link])
        o.memory(
            "create_relations",
            relations=[link | {"from": o.pick(STAFF)}, *o.rng.sample(graph["relations"], o.chance(0.4))],
        )
        name = link["to"]
    elif roll < 0.6 and entity["observations"]:
        o.memory(
            "delete_observations", deletions=[{"entityName": name, "observations": [o.pick(entity["observations"])]}]
        )
    elif roll < 0.8:
        o.memory("delete_entities", entityNames=[name])
        o.memory("search_nodes", query=o.pick([query, "colleague"]))
        return
    else:
        o.memory(
            "add_observations",
            observations=[{"entityName": name, "contents": [*entity["observations"][:1], o.pick(FACTS)]}],
        )
    o.memory("open_nodes", names=[name])
    if entity["entityType"] == "customer" and o.chance(0.6):
        o.crm("search_contacts", query=entity["name"])


def plan_week(o: Office) -> None:
    listing = (
        o.todo("overdue_tasks")
        if o.chance(0.12)
        else o.todo("list_tasks", **o.maybe(0.4, status=o.pick(["pending", "all"])))
    )
    tasks = [task for task in listing["tasks"] if task["status"] == "pending"]
    for task in o.rng.sample(tasks, min(len(tasks), o.rng.randint(1, 3))):
        reason = o.maybe(0.25, reason=o.pick(REASONS))
        steps = [o.chore() for _ in range(o.rng.randint(1, 3))]
        tool, arguments, slip = o.pick(
            [
                ("complete_task", {}, {"id": o.rng.randint(40, 99)}),
                (
                    "schedule_task",
                    {"due": o.day(), **reason},
                    {"due": o.pick(["next Friday", "tomorrow", "12/03/2026"])},
                ),
                (
                    "reprioritise_task",
                    {"priority": o.pick(PRIORITIES), **reason},
                    {"priority": o.pick(["urgent", "medium"])},
                ),
                ("decompose_task", {"into": steps, **reason}, {"into": []}),
            ]
        )
        if o.chance(0.45):
            o.todo(tool, **{"id": task["id"], **arguments} | o.pick([slip, {"id": o.rng.randint(40, 99)}]))
        o.todo(tool, id=task["id"], **arguments)
        if o.chance(0.12):
            o.todo("show_task", id=o.rng.randint(40, 99))
        if o.chance(0.5):
            o.todo("show_task", id=task["id"] if o.chance(0.7) else task["parent_id"] or task["id"])
    if o.chance(0.35):
        o.todo("list_tasks", status=o.pick(["pending", "done", "done"]))
    if tasks and o.chance(0.2):
        task = o.pick(tasks)
        o.assign(o.find_contact(), task["title"], max(task["due"] or "", o.day(1, 5)))


ERRANDS = {
    follow_up: 3,
    take_order: 3,
    move_deal: 5,
    clear_task: 3,
    restock: 2,
    book_call: 2,
    meet_contact: 2,
    tidy_memory: 4,
    plan_week: 5,
}


def play(call: Callable[[str, str, dict[str, Any]], Any], seed: int) -> None:
    """Run the episode that belongs to a seed, on servers that were just reset."""
    office = Office(call, seed)
    # Every contact is opened in some episode before any write, so the recordings show the whole CRM.
    if seed % 3 == 0:
        office.crm("get_contact", contact_id=f"C-{1001 + seed // 3 % 40}")
    for errand in office.rng.choices(list(ERRANDS), list(ERRANDS.values()), k=3):
        errand(office)
