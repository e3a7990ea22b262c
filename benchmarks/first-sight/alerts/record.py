"""PyPI's `alerta-server` 9.1.0, a monitoring dashboard's alert API, by Nick Satterly and contributors (Apache 2.0).

Each tool is one request to its REST API, on PostgreSQL. World: 18 alerts in two environments, some with notes, and 3
planned blackouts. Ids are random.
"""

import logging
import subprocess
from typing import Literal

import httpx
from harness import errand, given, tool
from sessions import Rest, postgres, record

PORT = 38541
SERVICES = {"Checkout": ["web01", "web02", "pay01"], "Search": ["idx01", "idx02"], "Warehouse": ["db01", "etl01"]}
EVENTS = {"HighCpu": "Performance", "DiskFull": "Storage", "HttpErrors": "Web", "NodeDown": "Network"}
TAGS = ["oncall", "customer-facing", "known-issue", "follow-up"]
NOTES = ["Looking into it", "Restarted the service", "Raised with the vendor", "Caused by last night's deploy"]
Environment = Literal["Production", "Development"]
Severity = Literal["critical", "major", "minor", "warning", "normal"]
Status = Literal["open", "ack", "shelved", "closed"]


class Alerts(Rest):
    writes = "send_|act_|tag_|untag_|set_|add_|delete_|create_"
    made_up = f"{Rest.made_up}|[0-9a-f]{{8}}"

    def start(self, scratch, stack):
        postgres(scratch, stack, PORT, scratch / "clock")
        self.dump = scratch / "initial.sql"
        from alerta.app import create_app

        logging.disable(logging.ERROR)
        self.url = f"postgresql://postgres@127.0.0.1:{PORT}/postgres"
        transport = httpx.WSGITransport(create_app({"DATABASE_URL": self.url, "PLUGINS": ["reject"]}))
        self.client = httpx.Client(transport=transport, base_url="http://alerta.example")

    def seed(self, e):
        ids = set()
        while len(ids) < 18:
            ids.add(id := e("send_alert", **self.alert(e))["id"])
            if e.chance(0.25):
                e("add_note", alert_id=id, text=e.choice(NOTES))
        for alert in e.sample(e("list_alerts")["alerts"], 7):
            e("act_on_alert", alert_id=alert["id"], action=e.choice(["ack", "ack", "close", "shelve"]))
        for _ in range(3):
            e("create_blackout", **self.window(e))

    def save(self):
        subprocess.run(["pg_dump", "--data-only", "-f", self.dump, self.url], check=True)

    def reset(self):
        empty = "TRUNCATE alerts, notes, blackouts, metrics"
        subprocess.run(["psql", "-c", empty, "-f", self.dump, self.url], check=True, capture_output=True)

    @tool
    def list_alerts(
        self,
        environment: Environment | None = None,
        status: Status | None = None,
        severity: Severity | None = None,
        service: str | None = None,
        resource: str | None = None,
        page_size: int = 50,
    ):
        """List alerts, with counts by status and severity."""
        filters = given(environment=environment, status=status, severity=severity, service=service, resource=resource)
        return self.request("GET", "/alerts", **filters, **{"page-size": page_size})

    @tool
    def get_alert(self, alert_id: str):
        """Get an alert with its history."""
        return self.request("GET", f"/alert/{alert_id}")

    @tool
    def count_alerts(self, environment: Environment | None = None, service: str | None = None):
        """Count alerts by status and severity."""
        return self.request("GET", "/alerts/count", environment=environment, service=service)

    @tool
    def send_alert(
        self,
        resource: str,
        event: str,
        environment: Environment,
        severity: Severity,
        service: list[str],
        group: str | None = None,
        value: str | None = None,
        text: str | None = None,
    ):
        """Raise an alert. One with the same environment, resource and event is updated instead."""
        alert = given(resource=resource, event=event, environment=environment, severity=severity, service=service)
        return self.request("POST", "/alert", alert | given(group=group, value=value, text=text, origin="assistant"))

    @tool
    def act_on_alert(
        self, alert_id: str, action: Literal["ack", "unack", "shelve", "unshelve", "close", "open"], text: str = ""
    ):
        """Acknowledge, shelve, close or reopen an alert."""
        return self.request("PUT", f"/alert/{alert_id}/action", {"action": action, "text": text})

    @tool
    def tag_alert(self, alert_id: str, tags: list[str]):
        """Add tags to an alert."""
        return self.request("PUT", f"/alert/{alert_id}/tag", {"tags": tags})

    @tool
    def untag_alert(self, alert_id: str, tags: list[str]):
        """Remove tags from an alert."""
        return self.request("PUT", f"/alert/{alert_id}/untag", {"tags": tags})

    @tool
    def set_alert_attributes(self, alert_id: str, attributes: dict):
        """Add or change an alert's custom attributes."""
        return self.request("PUT", f"/alert/{alert_id}/attributes", {"attributes": attributes})

    @tool
    def delete_alert(self, alert_id: str):
        """Delete an alert."""
        return self.request("DELETE", f"/alert/{alert_id}")

    @tool
    def add_note(self, alert_id: str, text: str):
        """Add a note to an alert."""
        return self.request("PUT", f"/alert/{alert_id}/note", {"text": text})

    @tool
    def list_notes(self, alert_id: str):
        """List an alert's notes."""
        return self.request("GET", f"/alert/{alert_id}/notes")

    @tool
    def list_blackouts(self):
        """List the periods in which alerts are suppressed."""
        return self.request("GET", "/blackouts")

    @tool
    def create_blackout(self, environment: Environment, service: list[str], start: str, end: str, text: str):
        """Plan a period in which a service's alerts are suppressed."""
        body = {"environment": environment, "service": service, "startTime": start, "endTime": end, "text": text}
        return self.request("POST", "/blackout", body)

    @tool
    def delete_blackout(self, blackout_id: str):
        """Cancel a blackout."""
        return self.request("DELETE", f"/blackout/{blackout_id}")

    def alert(self, e):
        service, event = e.choice(list(SERVICES)), e.choice(list(EVENTS))
        resource = e.choice(SERVICES[service])
        return {
            "resource": resource,
            "event": event,
            "environment": e.choice(["Production", "Production", "Development"]),
            "severity": e.choice(["critical", "major", "minor", "warning"]),
            "service": [service],
            "group": EVENTS[event],
            "text": f"{event} on {resource}",
            **e.maybe(0.7, value=f"{e.randint(70, 99)}%"),
        }

    def window(self, e):
        day, hour = e.day(14, 60), e.randint(10, 18)
        return {
            "environment": e.choice(["Production", "Development"]),
            "service": [e.choice(list(SERVICES))],
            "start": f"{day}T{hour}:00:00.000Z",
            "end": f"{day}T{hour + e.randint(1, 4)}:00:00.000Z",
            "text": e.choice(["Kernel upgrade", "Database failover drill", "Network maintenance"]),
        }

    def some_alert(self, e, **filters):
        more = [{}, {"environment": "Production"}, {"service": e.choice(list(SERVICES))}, {"page_size": 5}]
        alerts = e("list_alerts", **filters, **e.choice(more))["alerts"]
        return e.choice(alerts) if alerts else None

    @errand(3)
    def triage(self, e):
        if alert := self.some_alert(e, status="open", **e.maybe(0.3, severity=e.choice(["critical", "major"]))):
            if e.chance(0.4):
                e("get_alert", alert_id=alert["id"])
            action = e.choice(["ack", "ack", "shelve"])
            e("act_on_alert", alert_id=alert["id"], action=action, **e.maybe(0.6, text=e.choice(NOTES)))
            if e.chance(0.4):
                e("add_note", alert_id=alert["id"], text=e.choice(NOTES))

    @errand(2)
    def resolve(self, e):
        status = e.choice(["ack", "ack", "shelved"])
        if alert := self.some_alert(e, status=status):
            if e.chance(0.5):
                e("list_notes", alert_id=alert["id"])
            e(
                "act_on_alert",
                alert_id=alert["id"],
                action=e.choice(["close", "unack" if status == "ack" else "unshelve"]),
            )
            if e.chance(0.25):
                e("get_alert", alert_id=alert["id"])

    @errand(2)
    def report_a_problem(self, e):
        alert = self.alert(e)
        if e.chance(0.5):
            e("list_alerts", resource=alert["resource"])
        sent = e("send_alert", **alert)
        if e.chance(0.5):
            e("tag_alert", alert_id=sent["id"], tags=[e.choice(TAGS)])

    @errand(2)
    def annotate(self, e):
        if alert := self.some_alert(e):
            if alert["status"] != "open" and e.chance(0.3):
                e("act_on_alert", alert_id=alert["id"], action="ack")
            elif alert["tags"]:
                e("untag_alert", alert_id=alert["id"], tags=alert["tags"][:1])
            elif e.chance(0.5):
                e("tag_alert", alert_id=alert["id"], tags=[e.choice(TAGS)])
            else:
                e("set_alert_attributes", alert_id=alert["id"], attributes={"ticket": f"OPS-{e.randint(100, 999)}"})

    @errand(0.7)
    def clear_out(self, e):
        if alert := self.some_alert(e, status="closed"):
            e("delete_alert", alert_id=alert["id"])

    @errand(1.2)
    def plan_maintenance(self, e):
        blackouts = e("list_blackouts")["blackouts"]
        if blackouts and e.chance(0.5):
            e("delete_blackout", blackout_id=e.choice(blackouts)["id"])
        e("create_blackout", **self.window(e))

    @errand(1)
    def hand_over(self, e):
        e("count_alerts", **e.choice([{}, {"environment": "Production"}, {"service": e.choice(list(SERVICES))}]))
        e("list_alerts", status="open", severity="critical")


record(Alerts())
