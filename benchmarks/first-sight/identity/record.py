"""PyPI's `keystone` 30.0.0, OpenStack's identity service, by the OpenStack contributors (Apache 2.0).

Each tool is one request to its v3 API as the administrator, on SQLite. World: 14 users, 5 groups, 5 projects, and
their memberships and role assignments. Ids are random.
"""

import logging
import os
import subprocess
import sys
import warnings
from pathlib import Path

import httpx
from harness import errand, given, tool
from sessions import Rest, copy_database, record

FIRST = ["amara", "bjorn", "chen", "dalia", "emil", "farah", "gus", "hana", "ivo", "jun", "kira", "leo", "mina", "noor"]
LAST = ["okafor", "lind", "wei", "haddad", "novak", "rahimi", "pike", "sato", "petrov", "marsh"]
GROUPS = ["platform", "data", "support", "security", "contractors"]
PROJECTS = ["billing-prod", "billing-staging", "analytics", "website", "sandbox"]
TEAMS = ["search", "mobile", "ledger", "growth", "archive", "edge", "ml", "docs"]
TITLES = ["Engineer", "Analyst", "Team lead", "Intern", "On call this quarter", "Support specialist"]
TAGS = ["production", "pci", "internal", "eu", "review-2026"]
SETTINGS = """
[database]
connection = sqlite:///{0}/keystone.db
[cache]
enabled = false
[token]
expiration = 31536000
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = {0}/keys
[fernet_receipts]
key_repository = {0}/keys
[credential]
key_repository = {0}/keys
"""


class Identity(Rest):
    writes = "create_|update_|delete_|add_|remove_|grant_|revoke_"
    made_up = "[0-9a-f]{32}"

    def start(self, scratch, stack):
        (scratch / "keystone.conf").write_text(SETTINGS.format(scratch))
        self.live = scratch / "keystone.db"
        manage = [Path(sys.executable).with_name("keystone-manage"), "--config-file", scratch / "keystone.conf"]
        owner = ["--keystone-user", str(os.getuid()), "--keystone-group", str(os.getgid())]
        for step in (["db_sync"], ["fernet_setup", *owner], ["bootstrap", "--bootstrap-password", "invented"]):
            subprocess.run([*manage, *step], check=True, capture_output=True)
        os.environ["OS_KEYSTONE_CONFIG_FILES"] = str(scratch / "keystone.conf")
        warnings.simplefilter("ignore")
        logging.disable(logging.ERROR)
        from keystone.server.wsgi import initialize_public_application

        transport = httpx.WSGITransport(initialize_public_application())
        self.client = httpx.Client(transport=transport, base_url="http://identity.example/v3")
        user = {"name": "admin", "domain": {"id": "default"}, "password": "invented"}
        auth = {"identity": {"methods": ["password"], "password": {"user": user}}, "scope": {"system": {"all": True}}}
        token = self.client.post("/auth/tokens", json={"auth": auth}).headers["X-Subject-Token"]
        self.client.headers["X-Auth-Token"] = token

    def seed(self, e):
        groups = [e("create_group", name=name, description=f"The {name} team")["group"] for name in GROUPS]
        projects = [e("create_project", name=name, tags=e.sample(TAGS, 1))["project"] for name in PROJECTS]
        roles = [role for role in e("list_roles")["roles"] if role["name"] in ("member", "reader")]
        for first in FIRST:
            user = e("create_user", **self.person(e, first))["user"]
            for group in e.sample(groups, e.randint(1, 2)):
                e("add_user_to_group", group_id=group["id"], user_id=user["id"])
            e("grant_role", project_id=e.choice(projects)["id"], user_id=user["id"], role_id=e.choice(roles)["id"])
            if e.chance(0.2):
                e("update_user", user_id=user["id"], enabled=False)

    def save(self):
        copy_database(self.live, self.live.with_name("initial"))

    def reset(self):
        copy_database(self.live.with_name("initial"), self.live)

    @tool
    def list_users(self, name: str | None = None, enabled: bool | None = None):
        """List users."""
        return self.request("GET", "/users", name=name, enabled=enabled)

    @tool
    def get_user(self, user_id: str):
        """Get a user."""
        return self.request("GET", f"/users/{user_id}")

    @tool
    def create_user(self, name: str, email: str | None = None, description: str | None = None):
        """Create a user in the default domain."""
        user = given(name=name, email=email, description=description, domain_id="default")
        return self.request("POST", "/users", {"user": user})

    @tool
    def update_user(
        self, user_id: str, email: str | None = None, description: str | None = None, enabled: bool | None = None
    ):
        """Change a user."""
        user = given(email=email, description=description, enabled=enabled)
        return self.request("PATCH", f"/users/{user_id}", {"user": user})

    @tool
    def delete_user(self, user_id: str):
        """Delete a user, with their memberships and roles."""
        return self.request("DELETE", f"/users/{user_id}")

    @tool
    def list_groups(self, name: str | None = None):
        """List groups."""
        return self.request("GET", "/groups", name=name)

    @tool
    def create_group(self, name: str, description: str | None = None):
        """Create a group in the default domain."""
        return self.request(
            "POST", "/groups", {"group": given(name=name, description=description, domain_id="default")}
        )

    @tool
    def list_group_members(self, group_id: str):
        """List the users in a group."""
        return self.request("GET", f"/groups/{group_id}/users")

    @tool
    def list_user_groups(self, user_id: str):
        """List the groups that a user is in."""
        return self.request("GET", f"/users/{user_id}/groups")

    @tool
    def add_user_to_group(self, group_id: str, user_id: str):
        """Add a user to a group."""
        return self.request("PUT", f"/groups/{group_id}/users/{user_id}")

    @tool
    def remove_user_from_group(self, group_id: str, user_id: str):
        """Remove a user from a group."""
        return self.request("DELETE", f"/groups/{group_id}/users/{user_id}")

    @tool
    def list_projects(self, name: str | None = None, tag: str | None = None):
        """List projects."""
        return self.request("GET", "/projects", name=name, tags=tag)

    @tool
    def create_project(self, name: str, description: str | None = None, tags: list[str] | None = None):
        """Create a project in the default domain."""
        project = given(name=name, description=description, tags=tags, domain_id="default")
        return self.request("POST", "/projects", {"project": project})

    @tool
    def update_project(self, project_id: str, description: str | None = None, enabled: bool | None = None):
        """Change a project."""
        project = given(description=description, enabled=enabled)
        return self.request("PATCH", f"/projects/{project_id}", {"project": project})

    @tool
    def list_roles(self, name: str | None = None):
        """List roles."""
        return self.request("GET", "/roles", name=name)

    @tool
    def list_role_assignments(self, user_id: str | None = None, project_id: str | None = None):
        """List who has which role on which project."""
        return self.request("GET", "/role_assignments", **{"user.id": user_id, "scope.project.id": project_id})

    @tool
    def grant_role(self, project_id: str, user_id: str, role_id: str):
        """Give a user a role on a project."""
        return self.request("PUT", f"/projects/{project_id}/users/{user_id}/roles/{role_id}")

    @tool
    def revoke_role(self, project_id: str, user_id: str, role_id: str):
        """Take a role on a project away from a user."""
        return self.request("DELETE", f"/projects/{project_id}/users/{user_id}/roles/{role_id}")

    def person(self, e, first):
        name = f"{first}.{e.choice(LAST)}"
        return {"name": name, "email": f"{name}@corp.example", **e.maybe(0.7, description=e.choice(TITLES))}

    def pick(self, e, records):
        return e.choice(sorted((r for r in records if r["name"] != "admin"), key=lambda r: r["name"]))

    def some_user(self, e):
        return self.pick(e, e("list_users", **e.maybe(0.4, enabled=True))["users"])

    def some_group(self, e):
        return self.pick(e, e("list_groups", **e.maybe(0.6, name=e.choice(GROUPS)))["groups"])

    def some_project(self, e):
        return self.pick(e, e("list_projects", **e.maybe(0.6, name=e.choice(PROJECTS)))["projects"])

    @errand(2)
    def onboard(self, e):
        if made := e("create_user", **self.person(e, e.choice(FIRST))):
            group = self.some_group(e)
            e("add_user_to_group", group_id=group["id"], user_id=made["user"]["id"])
            if e.chance(0.25):
                e("list_group_members", group_id=group["id"])

    @errand(2)
    def give_access(self, e):
        user, project = self.some_user(e), self.some_project(e)
        role = e("list_roles", name=e.choice(["member", "reader", "manager"]))["roles"][0]
        e("grant_role", project_id=project["id"], user_id=user["id"], role_id=role["id"])
        if e.chance(0.3):
            e("list_role_assignments", user_id=user["id"])

    @errand(1.5)
    def review_access(self, e):
        project = self.some_project(e)
        if grants := e("list_role_assignments", project_id=project["id"])["role_assignments"]:
            grant = e.choice(grants)
            user = e("get_user", user_id=grant["user"]["id"])["user"]
            if not user["enabled"] or e.chance(0.5):
                e("revoke_role", project_id=project["id"], user_id=user["id"], role_id=grant["role"]["id"])

    @errand(1.5)
    def change_team(self, e):
        user = self.some_user(e)
        if groups := e("list_user_groups", user_id=user["id"])["groups"]:
            e("remove_user_from_group", group_id=self.pick(e, groups)["id"], user_id=user["id"])
        e("add_user_to_group", group_id=self.some_group(e)["id"], user_id=user["id"])

    @errand(2)
    def edit_a_member(self, e):
        if users := e("list_group_members", group_id=self.some_group(e)["id"])["users"]:
            user = self.pick(e, users)
            changes = [{"enabled": not user["enabled"]}, {"description": e.choice(TITLES)}]
            e("update_user", user_id=user["id"], **e.choice([*changes, {"email": f"{user['name']}@labs.example"}]))

    @errand(0.7)
    def offboard(self, e):
        if users := e("list_users", enabled=False)["users"]:
            user = self.pick(e, users)
            e("delete_user", user_id=user["id"])
            if e.chance(0.4):
                e("list_users", name=user["name"])

    @errand(1)
    def new_team(self, e):
        team = e.choice(TEAMS)
        name = f"{team}-{e.choice(['dev', 'prod', 'test'])}"
        e("create_project", name=name, description=f"Workloads of {team}", **e.maybe(0.6, tags=e.sample(TAGS, 1)))
        if e.chance(0.6) and (made := e("create_group", name=team, description=f"The {team} team")):
            e("add_user_to_group", group_id=made["group"]["id"], user_id=self.some_user(e)["id"])

    @errand(1)
    def tidy_projects(self, e):
        if projects := e("list_projects", tag=e.choice(TAGS))["projects"]:
            project = self.pick(e, projects)
            changes = [{"enabled": not project["enabled"]}, {"description": f"Owned by {e.choice(GROUPS)}"}]
            e("update_project", project_id=project["id"], **e.choice(changes))


record(Identity())
