"""Debian's `request-tracker5` 5.0.3, the RT ticket system by Best Practical Solutions (GPL 2).

Each tool is one request to its REST 2 API as the administrator, on SQLite, with notifications switched off. World: 3
queues, 4 staff and 24 tickets, some with comments and links.
"""

import subprocess
from pathlib import Path
from typing import Literal

import httpx
from harness import errand, given, tool
from sessions import Rest, copy_database, launch, record

PORT, PASSWORD = 38554, "an-invented-password"
FRESH = Path("/var/lib/dbconfig-common/sqlite3/request-tracker5/rtdb")
SETTINGS = """
Set($rtname, 'corp.example'); Set($Organization, 'corp.example'); Set($Timezone, 'UTC');
Set($WebDomain, 'rt.corp.example'); Set($WebPath, ''); Set($WebBaseURL, 'http://rt.corp.example');
Set($DatabaseType, 'SQLite'); Set($DatabaseName, '{}'); Set($BcryptCost, 4);
Set($MailCommand, 'testfile'); Set($LogToSyslog, undef); Set(%GnuPG, Enable => 0); Set(%SMIME, Enable => 0);
1;
"""
PERL = ["perl", "-I/usr/share/request-tracker5/lib", "-MRT=-init", "-e"]
SETUP = f"""
my $root = RT::User->new(RT->SystemUser); $root->Load('root'); $root->SetPassword('{PASSWORD}');
RT->PrivilegedUsers->PrincipalObj->GrantRight(Right => 'OwnTicket', Object => RT->System);
my $scrips = RT::Scrips->new(RT->SystemUser); $scrips->UnLimit;
$_->SetDisabled(1) for grep {{ $_->ActionObj->Name =~ /Notify|Autoreply|Send/ }} @{{ $scrips->ItemsArrayRef }};
"""
SERVE = f"""
use HTTP::Server::PSGI; use Plack::Builder; require RT::Interface::Web::Handler; require RT::REST2;
HTTP::Server::PSGI->new(host => '127.0.0.1', port => {PORT})->run(builder {{ mount '/REST/2.0' => RT::REST2->to_app }});
"""
WORK = {
    "Office": ["Broken chair", "Badge does not open the door", "Order a whiteboard", "Heating too high", "Desk move"],
    "Laptops": ["Battery drains fast", "New starter needs a laptop", "Screen flickers", "VPN drops", "Disk is full"],
    "Website": ["Typo on the pricing page", "Contact form fails", "Add the spring banner", "Slow search", "Dead link"],
}
PLACES = ["Lisbon", "Oslo", "Leeds", "Porto", "Ghent", "Turin"]
STAFF = {"ines": "Ines Duarte", "karl": "Karl Berg", "maya": "Maya Singh", "omar": "Omar Haddad"}
ASKERS = [f"{name}@corp.example" for name in ("lena", "paul", "rosa", "theo", "yuki")]
NOTES = ["Ordered a replacement.", "Could not reproduce it.", "Waiting for the supplier.", "Will look at it today."]
COLUMNS = "Subject,Status,Queue,Owner,Priority,Requestor,Due,TimeWorked,Created,LastUpdated"
Status = Literal["new", "open", "stalled", "resolved", "rejected"]


class Tickets(Rest):
    writes = "create_|update_|comment_|reply_|link_|delete_"

    def start(self, scratch, stack):
        self.live = scratch / "rt.db"
        copy_database(FRESH, self.live)
        (scratch / "Settings.pm").write_text(SETTINGS.format(self.live))
        env = {"RT_SITE_CONFIG": f"{scratch}/Settings.pm", "RT_SITE_CONFIG_DIR": f"{scratch}/none"}
        env |= {"PERL_HASH_SEED": "0", "PERL_PERTURB_KEYS": "0"}
        subprocess.run(["env", *map("=".join, env.items()), *PERL, SETUP], check=True)
        launch(stack, [*PERL, SERVE], PORT, scratch / "clock", env=env)
        url = f"http://127.0.0.1:{PORT}/REST/2.0"
        self.client = httpx.Client(base_url=url, auth=("root", PASSWORD), timeout=120, trust_env=False)

    def seed(self, e):
        for name in WORK:
            self.request("POST", "/queue", {"Name": name, "Description": f"Requests about the {name.lower()}"})
        for login, name in STAFF.items():
            user = {"Name": login, "RealName": name, "EmailAddress": f"{login}@corp.example", "Privileged": 1}
            self.request("POST", "/user", user)
        for number in range(24):
            id = int(e("create_ticket", **self.ticket(e))["id"])
            if e.chance(0.6):
                e("update_ticket", ticket_id=id, status=e.choice(["open", "open", "stalled", "resolved"]))
            if e.chance(0.35):
                e("comment_on_ticket", ticket_id=id, text=e.choice(NOTES))
            if number % 8 == 7:
                e("link_tickets", ticket_id=id, relation="RefersTo", other_id=e.randint(1, id - 1))

    def save(self):
        copy_database(self.live, self.live.with_name("initial"))

    def reset(self):
        copy_database(self.live.with_name("initial"), self.live)

    @tool
    def list_queues(self):
        """List queues."""
        return self.request("GET", "/queues/all", fields="Name,Description,Lifecycle")

    @tool
    def get_queue(self, queue: str):
        """Get a queue by name."""
        return self.request("GET", f"/queue/{queue}")

    @tool
    def list_users(self):
        """List the company's users: staff and requestors."""
        query = [{"field": "EmailAddress", "operator": "LIKE", "value": "@corp.example"}]
        return self.request("POST", "/users", query, fields="Name,RealName,EmailAddress")

    @tool
    def list_tickets(
        self,
        queue: str | None = None,
        status: Status | None = None,
        owner: str | None = None,
        subject: str | None = None,
        per_page: int = 20,
        page: int = 1,
    ):
        """List tickets: those that are new, open or stalled unless a status is given. `subject` matches a part."""
        equal = given(Queue=queue, Status=status or "__Active__", Owner=owner)
        terms = [f"{field} = '{value}'" for field, value in equal.items()] + [f"Subject LIKE '{subject}'"] * bool(
            subject
        )
        pages = given(per_page=per_page, page=page, orderby="id")
        return self.request("GET", "/tickets", query=" AND ".join(terms), fields=COLUMNS, **pages)

    @tool
    def get_ticket(self, ticket_id: int):
        """Get a ticket."""
        return self.request("GET", f"/ticket/{ticket_id}")

    @tool
    def get_history(self, ticket_id: int):
        """List what has happened to a ticket."""
        return self.request("GET", f"/ticket/{ticket_id}/history", fields="Type,Field,OldValue,NewValue,Created")

    @tool
    def create_ticket(
        self, queue: str, subject: str, requestor: str, text: str, owner: str | None = None, priority: int | None = None
    ):
        """Create a ticket. Priorities: 0 low, 50 medium, 100 high."""
        ticket = given(Queue=queue, Subject=subject, Requestor=requestor, Owner=owner, Priority=priority)
        return self.request("POST", "/ticket", ticket | {"Content": text, "ContentType": "text/plain"})

    @tool
    def update_ticket(
        self,
        ticket_id: int,
        status: Status | None = None,
        owner: str | None = None,
        priority: int | None = None,
        queue: str | None = None,
        due: str | None = None,
    ):
        """Change a ticket. A ticket that somebody else owns cannot be given away."""
        changes = given(Status=status, Owner=owner, Priority=priority, Queue=queue, Due=due)
        return self.request("PUT", f"/ticket/{ticket_id}", changes)

    @tool
    def comment_on_ticket(self, ticket_id: int, text: str, minutes: int | None = None):
        """Add an internal comment, and the time that was worked."""
        comment = given(Content=text, ContentType="text/plain", TimeTaken=minutes)
        return self.request("POST", f"/ticket/{ticket_id}/comment", comment)

    @tool
    def reply_to_ticket(self, ticket_id: int, text: str):
        """Reply to the requestor."""
        return self.request("POST", f"/ticket/{ticket_id}/correspond", {"Content": text, "ContentType": "text/plain"})

    @tool
    def link_tickets(self, ticket_id: int, relation: Literal["RefersTo", "DependsOn"], other_id: int):
        """Link a ticket to another."""
        return self.request("PUT", f"/ticket/{ticket_id}", {f"Add{relation}": other_id})

    @tool
    def delete_ticket(self, ticket_id: int):
        """Delete a ticket."""
        return self.request("DELETE", f"/ticket/{ticket_id}")

    def ticket(self, e):
        queue, place = e.choice(list(WORK)), e.choice(PLACES)
        return {
            "queue": queue,
            "subject": f"{e.choice(WORK[queue])} ({place})",
            "requestor": e.choice(ASKERS),
            "text": f"Reported by the {place} team.",
            **e.maybe(0.45, owner=e.choice(list(STAFF))),
            **e.maybe(0.5, priority=e.choice([50, 100])),
        }

    def some_ticket(self, e, **filters):
        queue = e.choice(list(WORK))
        more = [{"queue": queue}, {"queue": queue}, {"subject": e.choice(PLACES)}, {"per_page": 5}]
        tickets = e("list_tickets", **filters or e.choice(more))["items"]
        return e.choice(tickets) if tickets else None

    @errand(2.2)
    def file_a_ticket(self, e):
        if e.chance(0.25):
            e("list_queues")
        made = e.slip(0.08, "create_ticket", self.ticket(e), {"queue": "Helpdesk"})
        if made and e.chance(0.2):
            e("get_ticket", ticket_id=int(made["id"]))

    @errand(1.5)
    def hand_out(self, e):
        if ticket := self.some_ticket(e, owner="Nobody", **e.maybe(0.5, queue=e.choice(list(WORK)))):
            if e.chance(0.35):
                e("list_users")
            more = e.maybe(0.3, priority=e.choice([50, 100]))
            e("update_ticket", ticket_id=int(ticket["id"]), owner=e.choice(list(STAFF)), **more)

    @errand(3)
    def work_on_a_ticket(self, e):
        if ticket := self.some_ticket(e, **e.maybe(0.3, owner=e.choice(list(STAFF)))):
            id = int(ticket["id"])
            if e.chance(0.45):
                e(e.choice(["get_ticket", "get_ticket", "get_history"]), ticket_id=id)
            if e.chance(0.55):
                e("comment_on_ticket", ticket_id=id, text=e.choice(NOTES), **e.maybe(0.4, minutes=e.choice([15, 30])))
            else:
                e("reply_to_ticket", ticket_id=id, text=e.choice(NOTES))
            if e.chance(0.5):
                e("update_ticket", ticket_id=id, status=e.choice(["resolved", "resolved", "stalled"]))

    @errand(1.5)
    def groom(self, e):
        if ticket := self.some_ticket(e):
            changes = [{"priority": e.choice([0, 50, 100])}, {"due": f"{e.day(7, 30)} 17:00:00"}]
            changes += [{"queue": e.choice(list(WORK))}, {"status": "rejected"}]
            e("update_ticket", ticket_id=int(ticket["id"]), **e.choice(changes))
            if e.chance(0.25):
                e("get_ticket", ticket_id=int(ticket["id"]))

    @errand(0.8)
    def join_or_drop(self, e):
        if len(tickets := e("list_tickets", queue=e.choice(list(WORK)))["items"]) > 1:
            one, other = (int(ticket["id"]) for ticket in e.sample(tickets, 2))
            if e.chance(0.65):
                e("link_tickets", ticket_id=one, relation=e.choice(["RefersTo", "DependsOn"]), other_id=other)
            else:
                e("delete_ticket", ticket_id=one)

    @errand(0.7)
    def report(self, e):
        queue = e.choice(list(WORK))
        if e.chance(0.4):
            e("get_queue", queue=queue)
        e("list_tickets", status=e.choice(["resolved", "stalled", "new"]), **e.maybe(0.6, queue=queue))


record(Tickets())
