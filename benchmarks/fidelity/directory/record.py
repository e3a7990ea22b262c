"""PyPI's `scim2-server` 0.8.3, a SCIM 2 user directory by Yaal Coop and Christian Friedrich Coors (Apache-2.0).

Each tool is one request to its WSGI application, with the in-memory storage, and gives the response's body. A status
of 400 or more sets `isError`. Lists ask for an order, since the default is by random id. World: 16 users and 5
groups.
"""

import copy

from harness import Adapter, Refusal, errand, given, record, tool

PEOPLE = ["Amara Okafor", "Ben Lindqvist", "Chloe Martin", "Daniel Reyes", "Esra Demir", "Felix Braun"]
PEOPLE += ["Grace Liu", "Hamid Rahimi", "Ida Berg", "Jamal Carter", "Keiko Sato", "Luca Moretti"]
PEOPLE += ["Maria Reyes", "Noah Martin", "Olga Petrova", "Pablo Ruiz"]
FIRST = ["Quinn", "Rhea", "Stefan", "Tara", "Umar", "Vivian", "Wei", "Ximena", "Yusuf", "Zoe"]
LAST = ["Adams", "Novak", "Silva", "Haddad", "Kim", "Martin", "Osei", "Larsen"]
TITLES = ["Engineer", "Designer", "Analyst", "Manager", "Recruiter"]
GROUPS = ["Engineering", "Design", "Finance", "Admins", "On-call"]
NEW_GROUPS = ["Marketing", "Security", "Interns", "Legal", "Support", "Research", "Contractors"]
OFFICES = ["Berlin", "Lagos", "Lima", "Oslo", "Seoul"]
CORE = "urn:ietf:params:scim:schemas:core:2.0:"


class Directory(Adapter):
    writes = "create_|update_|delete_|add_|remove_|rename_"
    made_up = Adapter.made_up + "|[0-9a-f]{32}"

    def start(self, scratch, stack):
        from scim2_models import ScimProvider
        from scim2_server import utils
        from scim2_server.applications.wsgi import WSGIApplication
        from scim2_server.memory import InMemoryStorage
        from werkzeug.test import Client

        schemas, kinds = utils.load_default_schemas().values(), utils.load_default_resource_types().values()
        provider = ScimProvider.from_discovery(schemas, kinds, config=utils.load_default_service_provider_config())
        self.storage = InMemoryStorage()
        self.client = Client(WSGIApplication(self.storage, provider))

    def seed(self, e):
        users = [e("create_user", **self.person(e, *name.split()))["id"] for name in PEOPLE]
        for name in GROUPS:
            e("create_group", display_name=name, member_ids=e.sample(users, e.randint(2, 4)))
        for user in e.sample(users, 3):
            e("update_user", user_id=user, active=False)

    def save(self):
        self.initial = {name: copy.deepcopy(value) for name, value in vars(self.storage).items() if name != "lock"}

    def reset(self):
        vars(self.storage).update(copy.deepcopy(self.initial))

    def request(self, method, path, body=None, **query):
        response = self.client.open(f"/v2/{path}", method=method, json=body, query_string=given(**query))
        if response.status_code >= 400:
            raise Refusal(response.text)
        return response.text or {"status": response.status_code}

    def patch(self, path, *operations):
        body = {"schemas": ["urn:ietf:params:scim:api:messages:2.0:PatchOp"], "Operations": operations}
        return self.request("PATCH", path, body)

    @tool
    def list_users(self, filter: str | None = None, count: int | None = None):
        """List users by userName. `filter` is a SCIM filter, such as: userName eq "bjensen"."""
        return self.request("GET", "Users", filter=filter, count=count, sortBy="userName")

    @tool
    def get_user(self, user_id: str):
        """Get a user by id."""
        return self.request("GET", f"Users/{user_id}")

    @tool
    def create_user(self, user_name: str, given_name: str, family_name: str, email: str, title: str | None = None):
        """Create an active user."""
        name, emails = {"givenName": given_name, "familyName": family_name}, [{"value": email, "primary": True}]
        user = given(userName=user_name, name=name, emails=emails, title=title, active=True)
        return self.request("POST", "Users", {"schemas": [CORE + "User"], **user})

    @tool
    def update_user(
        self, user_id: str, user_name: str | None = None, title: str | None = None, active: bool | None = None
    ):
        """Change the given attributes of a user."""
        changes = given(userName=user_name, title=title, active=active)
        return self.patch(f"Users/{user_id}", *({"op": "replace", "path": k, "value": v} for k, v in changes.items()))

    @tool
    def delete_user(self, user_id: str):
        """Delete a user."""
        return self.request("DELETE", f"Users/{user_id}")

    @tool
    def list_groups(self, filter: str | None = None):
        """List groups by displayName. `filter` is a SCIM filter."""
        return self.request("GET", "Groups", filter=filter, sortBy="displayName")

    @tool
    def get_group(self, group_id: str):
        """Get a group by id."""
        return self.request("GET", f"Groups/{group_id}")

    @tool
    def create_group(self, display_name: str, member_ids: list[str] | None = None):
        """Create a group."""
        group = given(displayName=display_name, members=member_ids and [{"value": user} for user in member_ids])
        return self.request("POST", "Groups", {"schemas": [CORE + "Group"], **group})

    @tool
    def add_group_member(self, group_id: str, user_id: str):
        """Add a user to a group."""
        return self.patch(f"Groups/{group_id}", {"op": "add", "path": "members", "value": [{"value": user_id}]})

    @tool
    def remove_group_member(self, group_id: str, user_id: str):
        """Remove a user from a group."""
        return self.patch(f"Groups/{group_id}", {"op": "remove", "path": f'members[value eq "{user_id}"]'})

    @tool
    def delete_group(self, group_id: str):
        """Delete a group."""
        return self.request("DELETE", f"Groups/{group_id}")

    def person(self, e, first, last):
        login = f"{first[0]}{last}".lower()
        user = {"user_name": login, "given_name": first, "family_name": last, "email": f"{login}@example.com"}
        return user | e.maybe(0.85, title=e.choice(TITLES))

    def unknown(self, e, argument):
        return {argument: e.word("0123456789abcdef", 32)}

    def find_user(self, e):
        while True:
            first, last = e.choice(PEOPLE).split()
            login = f'userName eq "{first[0].lower()}{last.lower()}"'
            filters = [
                login,
                login,
                f'name.familyName eq "{last}"',
                f'title eq "{e.choice(TITLES)}"',
                "active eq false",
            ]
            query = {"filter": e.choice(filters)} if e.chance(0.88) else {"count": e.randint(3, 8)}
            if users := e("list_users", **query).get("Resources"):
                return e.choice(users)

    def find_group(self, e):
        while not (
            groups := e("list_groups", **e.maybe(0.7, filter=f'displayName eq "{e.choice(GROUPS)}"')).get("Resources")
        ):
            pass
        return e.choice(groups)

    @errand(3)
    def onboard(self, e):
        taken = self.person(e, *e.choice(PEOPLE).split())["user_name"]
        user = e.slip(0.4, "create_user", self.person(e, e.choice(FIRST), e.choice(LAST)), {"user_name": taken})
        if user and e.chance(0.5):
            self.join(e, user)
        elif user:
            e("get_user", user_id=user["id"]) if e.chance(0.5) else e(
                "list_users", filter=f'userName eq "{user["userName"]}"'
            )

    @errand(2)
    def join(self, e, user=None):
        user, group = user or self.find_user(e), self.find_group(e)
        e.slip(0.25, "add_group_member", {"group_id": group["id"], "user_id": user["id"]}, self.unknown(e, "group_id"))
        e.slip(0.15, "get_group", {"group_id": group["id"]}, self.unknown(e, "group_id"))

    @errand(4)
    def change_user(self, e):
        user = self.find_user(e)
        key = {"user_id": user["id"]}
        for _ in range(e.randint(1, 2)):
            change = e.choice(
                [{"title": e.choice(TITLES)}, {"active": not user["active"]}, {"user_name": f"{user['userName']}2"}]
            )
            taken = {"user_name": self.person(e, *e.choice(PEOPLE).split())["user_name"]}
            e.slip(0.25, "update_user", key | change, self.unknown(e, "user_id"), taken)
        e.slip(0.15, "get_user", key, self.unknown(e, "user_id"))

    @errand(3)
    def offboard(self, e):
        group = self.find_group(e)
        if not group.get("members"):
            return
        key = {"user_id": e.choice(group["members"])["value"]}
        e("remove_group_member", group_id=group["id"], **key)
        if e.chance(0.5):
            e.slip(0.2, "delete_user", key, self.unknown(e, "user_id"))
        e("get_group", group_id=group["id"]) if e.chance(0.65) else e("get_user", **key)

    @errand(2)
    def reorganise(self, e):
        members = {"member_ids": [self.find_user(e)["id"]]} if e.chance(0.5) else {}
        group = e("create_group", display_name=f"{e.choice(NEW_GROUPS)} {e.choice(OFFICES)}", **members)
        if e.chance(0.5):
            group = self.find_group(e)
            e.slip(0.2, "delete_group", {"group_id": group["id"]}, self.unknown(e, "group_id"))
        e("get_group", group_id=group["id"]) if e.chance(0.5) else e("list_groups")


if __name__ == "__main__":
    record(Directory())
