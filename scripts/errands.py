"""A day in a field-services office: the seeded errands that the bundled episodes are made of.

An errand looks things up before it writes, carries values from one server to another, often reads back what it
wrote, and now and then makes a mistake and corrects it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from uuid import UUID

from office import FACTS, JOBS, PRIORITIES, REASONS, SKUS, STAFF, STAGES, ZONES, Office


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


def start_job(o: Office) -> None:
    contact = o.find_contact()
    urgency = o.maybe(0.6, priority=o.pick(["low", "medium", "high", "urgent"]))
    project = o.planner("create_project", name=o.pick(JOBS), tags=[contact["company"]], **urgency)
    if o.chance(0.6):
        o.planner("add_project_task", project_id=project["id"], title=o.chore())
    if o.chance(0.6):
        o.schedule(project["name"], location=contact["city"], attendees=[contact["email"]])
    if o.chance(0.5):
        o.planner("get_project", project_id=project["id"])
    elif o.chance(0.5):
        o.planner("list_projects", status="not_started")
    if o.chance(0.3):
        o.note(contact["id"], project["name"])


def review_job(o: Office) -> None:
    statuses = ["not_started", "in_progress", "on_hold", "completed"]
    if not (projects := o.planner("list_projects", **o.maybe(0.8, status=o.pick([*statuses[:2], *statuses])))):
        return
    project = o.pick(projects)
    key, unknown = {"project_id": project["id"]}, {"project_id": str(UUID(int=o.rng.getrandbits(128), version=4))}
    changes = [
        ("update_project", {"status": o.pick(statuses)}),
        ("update_project", {"progress": o.rng.randrange(10, 100, 5), **o.maybe(0.4, notes=o.pick(REASONS))}),
        ("update_project", {"priority": o.pick(["low", "medium", "high", "urgent"])}),
        ("add_project_task", {"title": o.chore(), **o.maybe(0.4, priority=o.pick(["low", "high"]))}),
    ]
    for tool, change in o.rng.sample(changes, o.rng.randint(1, 2)):
        if o.chance(0.25):
            o.planner(tool, **unknown, **change)
        o.planner(tool, **key, **change)
    if o.chance(0.15):
        o.planner("get_project", **unknown)
    if o.chance(0.6):
        o.planner("get_project", **key)
    if o.chance(0.4) and (contacts := o.crm("search_contacts", query=project["tags"][0])):
        o.schedule(project["name"], **o.maybe(0.7, attendees=[o.pick(contacts)["email"]]))
    elif o.chance(0.4) and project["tasks"]:
        o.remind(o.pick(project["tasks"])["title"])
    elif o.chance(0.4):
        o.planner("list_calendar_events")


def book_invoice(o: Office) -> None:
    inbox = o.payables("invoices_list_new", **o.maybe(0.3, since=o.day(-16, -5)))
    if o.chance(0.12):
        o.payables("invoices_extract", invoice_id=f"invoice_{o.rng.randint(3000, 9999)}.pdf")
    invoice = o.payables("invoices_extract", invoice_id=o.pick(inbox["invoice_ids"]))["fields"]
    name = invoice["vendor_name"]
    found = o.payables("erp_search_vendor", name=o.pick([name, name, name.split()[0], name.lower(), "Gulf"]))
    vendors = [vendor for vendor in found["candidates"] if vendor["name"] == name]
    (vendor,) = vendors or o.payables("erp_search_vendor", name=name)["candidates"]
    if o.chance(0.15):
        o.payables("erp_get_purchase_order", po_number=o.unknown("PO"))
    if o.chance(0.7):
        o.payables("erp_get_purchase_order", po_number=invoice["po_reference"])
    claim = {"vendor_id": vendor["vendor_id"], "po_number": invoice["po_reference"]}
    claim |= {"total": invoice["total"], "currency": invoice["currency"]}
    if o.chance(0.25):
        o.payables("erp_match_po", **claim | o.pick([{"vendor_id": o.unknown("V")}, {"po_number": o.unknown("PO")}]))
    matches = o.payables("erp_match_po", **claim)["status"] == "matched"
    if not (staged := matches and o.payables("erp_stage_invoice", invoice_id=invoice["invoice_id"], **claim)):
        o.remind(f"Query {invoice['po_reference']} with {name}")
    elif staged["needs_approval"] or o.chance(0.3):
        reason = o.pick(["Over the limit", "A new price", "Asked for by accounts"])
        if o.chance(0.25):
            o.payables("approvals_request", staged_id=f"STG-{o.rng.getrandbits(32):08x}", reason=reason)
        approval = o.payables("approvals_request", staged_id=staged["staged_id"], reason=reason)
        if o.chance(0.2):
            o.payables("approvals_get", approval_id=f"APR-{o.rng.getrandbits(32):08x}")
        o.payables("approvals_get", approval_id=approval["approval_id"])
        if o.chance(0.4):
            o.remind(f"Chase {approval['approval_id']}")
    elif o.chance(0.6):
        o.remember(o.recall(name, "supplier")["name"], invoice["invoice_id"])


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
    start_job: 2,
    review_job: 4,
    book_invoice: 4,
}


def play(call: Callable[[str, str, dict[str, Any]], Any], seed: int) -> None:
    """Run the episode that belongs to a seed, on servers that were just reset."""
    office = Office(call, seed)
    # Every contact is opened in some episode before any write, so the recordings show the whole CRM.
    if seed % 3 == 0:
        office.crm("get_contact", contact_id=f"C-{1001 + seed // 3 % 40}")
    for errand in office.rng.choices(list(ERRANDS), list(ERRANDS.values()), k=3):
        errand(office)
