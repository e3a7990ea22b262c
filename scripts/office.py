"""A field-services office: its people and words, and the small steps that its errands share."""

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
JOBS = ["Duct cleaning", "Pump replacement", "Yearly service", "Filter change", "Leak survey", "Energy audit"]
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

    def planner(self, tool: str, **arguments: Any) -> Any:
        return self.call("planner", tool, arguments)

    def payables(self, tool: str, **arguments: Any) -> Any:
        return self.call("payables", tool, arguments)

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

    def diary(self, day: str) -> list[dict[str, Any]]:
        last = date.fromisoformat(day) + timedelta(self.pick([1, 1, 7]))
        return self.planner("list_calendar_events", start_date=f"{day}T00:00:00", end_date=f"{last}T00:00:00")

    def schedule(self, title: str, **details: Any) -> dict[str, Any]:
        day, hour = self.day(1, 22), self.rng.randint(8, 16)
        event = {"title": title, "start_time": f"{day}T{hour:02}:00:00", "end_time": f"{day}T{hour + 1:02}:00:00"}
        if self.chance(0.3):
            self.diary(day)
        if self.chance(0.2):
            self.planner("create_calendar_event", **event | {"start_time": self.pick(["tomorrow", "Friday", "9am"])})
        booked = self.planner("create_calendar_event", **event, **details)
        if self.chance(0.6):
            self.diary(day)
        return booked
