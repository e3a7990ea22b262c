"""PyPI's `ihatemoney` 7.2.1, a shared-expenses web application by Alexis Métaireau and contributors (BSD-style
licence).

Each tool is one request to its REST API, through Flask's test client, and gives the response's body. A status of 400
or more sets `isError`. Mail and the download of exchange rates are off. World: 3 projects, 14 members and 24 bills.
"""

import shutil
from typing import Literal

from harness import Adapter, Refusal, errand, given, record, tool

PROJECTS = {
    "flat": ["Anouk", "Bastien", "Carla", "Dev"],
    "ski-trip": ["Elif", "Farid", "Greta", "Hugo", "Ines", "Jonas"],
    "book-club": ["Kaito", "Lena", "Milo", "Nadia"],
}
NEWCOMERS = ["Oscar", "Paloma", "Quentin", "Rosa", "Sami", "Thea", "Ugo", "Vera", "Wim", "Yara"]
THINGS = ["Groceries", "Internet", "Petrol", "Pizza", "Train tickets", "Coffee", "Cleaning", "Museum", "Wine", "Taxi"]


class Expenses(Adapter):
    writes = "add_|update_|remove_|delete_"

    def start(self, scratch, stack):
        from ihatemoney.currency_convertor import CurrencyConverter

        CurrencyConverter.get_rates = lambda _: {"XXX": 1.0}
        from ihatemoney.models import Project, db
        from ihatemoney.run import create_app

        self.database = scratch / "live.db"

        class Settings:
            SQLALCHEMY_DATABASE_URI = f"sqlite:///{self.database}"
            SECRET_KEY, MAIL_SUPPRESS_SEND = "only for this recording", True

        app = create_app(Settings, instance_path=str(scratch))
        self.client, self.tokens, self.db, self.app = app.test_client(), {}, db, app
        with app.app_context():
            db.create_all()
        for name in PROJECTS:
            form = {"id": name, "name": name.replace("-", " ").title(), "contact_email": f"{name}@example.com"}
            assert self.client.post("/api/projects", data=form | {"password": "unused"}).status_code == 201
            with app.app_context():
                self.tokens[name] = db.session.get(Project, name).generate_token()

    def seed(self, e):
        for project, names in PROJECTS.items():
            members = [e("add_member", project_id=project, name=name) for name in names]
            for _ in range(8):
                e("add_bill", project_id=project, **self.bill(e, members))

    def save(self):
        shutil.copy(self.database, self.database.with_stem("initial"))

    def reset(self):
        with self.app.app_context():
            self.db.engine.dispose()
        shutil.copy(self.database.with_stem("initial"), self.database)

    def request(self, method, project, path="", **form):
        headers = {"Authorization": f"Bearer {self.tokens.get(project, '')}"}
        response = self.client.open(
            f"/api/projects/{project}{path}", method=method, headers=headers, data=given(**form)
        )
        if response.status_code >= 400:
            raise Refusal(response.text.strip())
        return response.text.strip()

    @tool
    def get_project(self, project_id: str):
        """Get a project with its members and their balances."""
        return self.request("GET", project_id)

    @tool
    def get_statistics(self, project_id: str):
        """What each member of a project has paid and spent."""
        return self.request("GET", project_id, "/statistics")

    @tool
    def list_members(self, project_id: str):
        """List the members of a project."""
        return self.request("GET", project_id, "/members")

    @tool
    def add_member(self, project_id: str, name: str, weight: float | None = None):
        """Add a member to a project. Returns the member's id."""
        return self.request("POST", project_id, "/members", name=name, weight=weight)

    @tool
    def update_member(self, project_id: str, member_id: int, name: str, weight: float = 1, activated: bool = True):
        """Replace a member's details."""
        return self.request(
            "PUT", project_id, f"/members/{member_id}", name=name, weight=weight, activated=str(activated)
        )

    @tool
    def remove_member(self, project_id: str, member_id: int):
        """Remove a member from a project."""
        return self.request("DELETE", project_id, f"/members/{member_id}")

    @tool
    def list_bills(self, project_id: str):
        """List the bills of a project."""
        return self.request("GET", project_id, "/bills")

    @tool
    def get_bill(self, project_id: str, bill_id: int):
        """Get one bill."""
        return self.request("GET", project_id, f"/bills/{bill_id}")

    @tool
    def add_bill(
        self,
        project_id: str,
        date: str,
        what: str,
        payer: int,
        payed_for: list[int],
        amount: float,
        bill_type: Literal["Expense", "Reimbursement"] = "Expense",
    ):
        """Add a bill that one member paid for others. Returns the bill's id."""
        form = {"date": date, "what": what, "payer": payer, "payed_for": payed_for, "amount": amount}
        return self.request("POST", project_id, "/bills", **form, bill_type=bill_type)

    @tool
    def update_bill(
        self, project_id: str, bill_id: int, date: str, what: str, payer: int, payed_for: list[int], amount: float
    ):
        """Replace a bill's details."""
        form = {"date": date, "what": what, "payer": payer, "payed_for": payed_for, "amount": amount}
        return self.request("PUT", project_id, f"/bills/{bill_id}", **form)

    @tool
    def delete_bill(self, project_id: str, bill_id: int):
        """Delete a bill."""
        return self.request("DELETE", project_id, f"/bills/{bill_id}")

    def bill(self, e, members):
        owers = sorted(e.sample(members, e.randint(1, len(members))))
        amount = e.choice([e.randint(5, 120), e.randint(500, 9000) / 100])
        return {
            "date": e.day(-30, -8),
            "what": e.choice(THINGS),
            "payer": e.choice(members),
            "payed_for": owers,
            "amount": amount,
        }

    def members(self, e):
        project = e.choice(list(PROJECTS))
        members = (
            e("list_members", project_id=project) if e.chance(0.7) else e("get_project", project_id=project)["members"]
        )
        return project, [member for member in members if member["activated"]]

    @errand(4)
    def spend(self, e):
        project, members = self.members(e)
        for _ in range(e.randint(1, 2)):
            bill = self.bill(e, [member["id"] for member in members]) | {"date": e.day(-12, 0), "project_id": project}
            bill |= e.maybe(0.1, bill_type="Reimbursement")
            added = e.slip(0.3, "add_bill", bill, {"what": ""}, {"payer": e.randint(30, 60)}, {"date": "yesterday"})
        tool, arguments = e.choice(
            [("get_bill", {"bill_id": added})] * 2 + [("list_bills", {}), ("get_statistics", {})]
        )
        e(tool, project_id=project, **arguments)

    @errand(4)
    def correct(self, e):
        project = e.choice(list(PROJECTS))
        bill = e.choice(e("list_bills", project_id=project))
        key, unknown = {"project_id": project, "bill_id": bill["id"]}, {"bill_id": e.randint(40, 99)}
        if e.chance(0.3):
            e.slip(0.3, "get_bill", key, unknown)
        if e.chance(0.35):
            e.slip(0.25, "delete_bill", key, unknown)
            e("list_bills", project_id=project) if e.chance(0.7) else e("get_bill", **key)
            return
        form = {name: bill[name] for name in ("date", "what", "amount")}
        form |= {"payer": bill["payer_id"], "payed_for": [ower["id"] for ower in bill["owers"]]}
        form |= e.choice([{"amount": e.randint(5, 150)}, {"what": e.choice(THINGS)}, {"date": e.day(-20, 0)}])
        e.slip(0.2, "update_bill", key | form, {"what": ""}, {"payer": e.randint(30, 60)})
        e("get_bill", **key)

    @errand(3)
    def manage_members(self, e):
        project, members = self.members(e)
        member = e.choice(members)
        if e.chance(0.55):
            new = {"project_id": project, "name": e.choice(NEWCOMERS), **e.maybe(0.3, weight=e.choice([0.5, 2, 3]))}
            member = {
                "id": e.slip(0.35, "add_member", new, {"name": member["name"]}) or member["id"],
                "name": new["name"],
            }
        key = {"project_id": project, "member_id": member["id"]}
        if e.chance(0.35) and len(members) > 2:
            e.slip(0.25, "remove_member", key, {"member_id": e.randint(30, 60)})
        elif e.chance(0.7):
            change = e.choice([{"name": f"{member['name']} {e.choice('BKMR')}."}, {"weight": e.choice([0.5, 2, 3])}])
            e.slip(0.2, "update_member", key | {"name": member["name"]} | change, {"weight": 0})
        e("list_members", project_id=project)


if __name__ == "__main__":
    record(Expenses())
