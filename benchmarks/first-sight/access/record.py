"""conda-forge's Vault 2.0.1, a store of identities and secrets, by HashiCorp (Business Source License 1.1).

Each tool is one request to its HTTP API, on file storage. World: 12 people, 4 groups, 5 policies and 12 versioned
secrets, all invented. Ids are random, and decide the order in which people and groups are listed. Vault ran on the real
clock, so its sessions are seconds apart, not days.
"""

import json
import shutil

import httpx
from harness import UUID, errand, given, tool
from sessions import Rest, launch, record

PORT = 38611
TEAMS = ["payments", "search", "platform", "support"]
FIRST = ["ana", "ben", "chen", "dara", "eli", "farah", "gus", "hana", "ivan", "jo", "kofi", "lena"]
LAST = ["okafor", "silva", "novak", "tanaka", "meyer", "haddad", "larsen", "rossi", "quinn", "patel"]
SYSTEMS = ["database", "smtp", "cache", "broker", "metrics", "sftp"]
OFFICES = ["Lisbon", "Leeds", "Remote"]


class Access(Rest):
    writes = "create_|update_|delete_|write_|undelete_|set_"
    made_up = UUID + r"|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z"

    def start(self, scratch, stack):
        self.live, self.initial = scratch / "live", scratch / "initial"
        listener = {"tcp": {"address": f"127.0.0.1:{PORT}", "tls_disable": True}}
        config = {"storage": {"file": {"path": str(self.live)}}, "listener": listener, "disable_mlock": True}
        (scratch / "vault.json").write_text(json.dumps(config | {"disable_clustering": True}))
        launch(stack, ["vault", "server", "-config", scratch / "vault.json"], PORT, env={"HOME": str(scratch)})
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{PORT}/v1", timeout=60)
        keys = json.loads(self.request("PUT", "/sys/init", {"secret_shares": 1, "secret_threshold": 1}))
        self.key, self.client.headers["X-Vault-Token"] = keys["keys"][0], keys["root_token"]
        self.unseal()
        self.request("POST", "/sys/mounts/secret", {"type": "kv", "options": {"version": "2"}})
        while self.client.get("/secret/config").is_error:
            pass

    def unseal(self):
        self.request("PUT", "/sys/unseal", {"key": self.key})

    def seed(self, e):
        e("write_policy", name="auditor", policy=self.rule("secret/metadata/*", ["list", "read"]))
        for number, team in enumerate(TEAMS):
            e("write_policy", name=f"{team}-read", policy=self.rule(f"secret/data/{team}/*", ["read"]))
            names = [f"{first}.{e.choice(LAST)}" for first in FIRST[3 * number : 3 * number + 3]]
            people = [e("create_entity", name=name, metadata=self.details(e, team)) for name in names]
            members = [person["data"]["id"] for person in people]
            e("create_group", name=team, policies=[f"{team}-read"], member_entity_ids=members)
            for system in e.sample(SYSTEMS, 3):
                for _ in range(e.randint(1, 2)):
                    e("write_secret", path=f"{team}/{system}", data=self.login(e, team))

    def save(self):
        self.request("PUT", "/sys/seal")
        shutil.copytree(self.live, self.initial)
        self.unseal()

    def reset(self):
        self.request("PUT", "/sys/seal")
        shutil.rmtree(self.live)
        shutil.copytree(self.initial, self.live)
        self.unseal()

    @tool
    def list_entities(self):
        """List the names of the people known to Vault."""
        return self.request("LIST", "/identity/entity/name")

    @tool
    def read_entity(self, name: str):
        """Read a person's entity."""
        return self.request("GET", f"/identity/entity/name/{name}")

    @tool
    def create_entity(self, name: str, metadata: dict | None = None, policies: list[str] | None = None):
        """Create an entity for a person."""
        return self.request("POST", "/identity/entity", given(name=name, metadata=metadata, policies=policies))

    @tool
    def update_entity(
        self, name: str, metadata: dict | None = None, policies: list[str] | None = None, disabled: bool | None = None
    ):
        """Replace an entity's metadata or policies, or disable it."""
        body = given(metadata=metadata, policies=policies, disabled=disabled)
        return self.request("POST", f"/identity/entity/name/{name}", body)

    @tool
    def delete_entity(self, name: str):
        """Delete an entity."""
        return self.request("DELETE", f"/identity/entity/name/{name}")

    @tool
    def list_groups(self):
        """List the groups' names."""
        return self.request("LIST", "/identity/group/name")

    @tool
    def read_group(self, name: str):
        """Read a group, with its members and policies."""
        return self.request("GET", f"/identity/group/name/{name}")

    @tool
    def create_group(self, name: str, policies: list[str], member_entity_ids: list[str] | None = None):
        """Create a group."""
        body = given(name=name, policies=policies, member_entity_ids=member_entity_ids)
        return self.request("POST", "/identity/group", body)

    @tool
    def update_group(self, name: str, policies: list[str] | None = None, member_entity_ids: list[str] | None = None):
        """Replace a group's policies or members."""
        body = given(policies=policies, member_entity_ids=member_entity_ids)
        return self.request("POST", f"/identity/group/name/{name}", body)

    @tool
    def list_policies(self):
        """List the access policies."""
        return self.request("LIST", "/sys/policies/acl")

    @tool
    def read_policy(self, name: str):
        """Read an access policy."""
        return self.request("GET", f"/sys/policies/acl/{name}")

    @tool
    def write_policy(self, name: str, policy: str):
        """Create or replace an access policy."""
        return self.request("PUT", f"/sys/policies/acl/{name}", {"policy": policy})

    @tool
    def list_secrets(self, folder: str):
        """List the secrets in a folder."""
        return self.request("LIST", f"/secret/metadata/{folder}")

    @tool
    def read_secret(self, path: str, version: int | None = None):
        """Read a secret's latest version, or an earlier one."""
        return self.request("GET", f"/secret/data/{path}", version=version)

    @tool
    def write_secret(self, path: str, data: dict):
        """Write a new version of a secret."""
        return self.request("POST", f"/secret/data/{path}", {"data": data})

    @tool
    def read_secret_metadata(self, path: str):
        """Read a secret's versions and custom metadata."""
        return self.request("GET", f"/secret/metadata/{path}")

    @tool
    def set_secret_metadata(self, path: str, custom_metadata: dict):
        """Replace a secret's custom metadata."""
        return self.request("POST", f"/secret/metadata/{path}", {"custom_metadata": custom_metadata})

    @tool
    def delete_secret(self, path: str):
        """Delete a secret with all its versions."""
        return self.request("DELETE", f"/secret/metadata/{path}")

    def rule(self, path, capabilities):
        return f'path "{path}" {{ capabilities = {json.dumps(capabilities)} }}'

    def details(self, e, team):
        return {"team": team, "office": e.choice(OFFICES)}

    def login(self, e, team):
        return {"username": f"{team}-app", "password": f"example-{e.word('abcdefghjkmnpqrstuvwxyz', 8)}"}

    def some_person(self, e):
        return e.choice(sorted(e("list_entities")["data"]["keys"]))

    def some_secret(self, e):
        team = e.choice(TEAMS)
        found = e("list_secrets", folder=team)
        return team, f"{team}/{e.choice(found['data']['keys'] if found else SYSTEMS)}"

    @errand(1.5)
    def onboard(self, e):
        team, name = e.choice(TEAMS), f"{e.choice(FIRST)}.{e.choice(LAST)}"
        person = e("create_entity", name=name, metadata=self.details(e, team), **e.maybe(0.2, policies=["auditor"]))
        if person and person["data"] and e.chance(0.7):
            members = e("read_group", name=team)["data"]["member_entity_ids"] or []
            e("update_group", name=team, member_entity_ids=[*members, person["data"]["id"]])

    @errand(2)
    def change_a_person(self, e):
        person = e("read_entity", name=self.some_person(e))["data"]
        if person["disabled"] or e.chance(0.15):
            e("delete_entity", name=person["name"])
        else:
            moved = person["metadata"] | {"office": e.choice(OFFICES)}
            change = e.choice([{"metadata": moved}, {"policies": ["auditor"]}, {"disabled": True}])
            e("update_entity", name=person["name"], **change)

    @errand(1)
    def grant(self, e):
        team, system = e.choice(TEAMS), e.choice(SYSTEMS)
        name = f"{team}-{system}-write"
        e("write_policy", name=name, policy=self.rule(f"secret/data/{team}/{system}", ["create", "update"]))
        if e.chance(0.3):
            e("create_group", name=f"{team}-{system}-owners", policies=[name])
        else:
            policies = e("read_group", name=team)["data"]["policies"]
            e("update_group", name=team, policies=sorted({*policies, name}))

    @errand(1.2)
    def review_access(self, e):
        if e.chance(0.6):
            group = e("read_group", name=e.choice(sorted(e("list_groups")["data"]["keys"])))["data"]
            e("read_policy", name=e.choice(group["policies"]))
        else:
            e("list_policies")

    @errand(2)
    def rotate(self, e):
        team, path = self.some_secret(e)
        if e.chance(0.4):
            e("read_secret_metadata", path=path)
        e("write_secret", path=path, data=self.login(e, team))
        if e.chance(0.2):
            e("read_secret", path=path)

    @errand(1.5)
    def look_up_a_login(self, e):
        e("read_secret", path=self.some_secret(e)[1], **e.maybe(0.15, version=1))

    @errand(1)
    def store_a_login(self, e):
        team = e.choice(TEAMS)
        path = f"{team}/{e.choice(SYSTEMS)}-{e.choice(['staging', 'test'])}"
        e("write_secret", path=path, data=self.login(e, team))
        if e.chance(0.5):
            e("set_secret_metadata", path=path, custom_metadata={"ticket": f"SEC-{e.randint(100, 999)}"})

    @errand(0.5)
    def retire_a_login(self, e):
        e("delete_secret", path=self.some_secret(e)[1])


record(Access())
