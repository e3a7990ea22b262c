"""conda-forge's Consul 1.7.3, an inventory of machines, services and settings, by HashiCorp (MPL 2.0).

Each tool is one request to the HTTP API of one server, with its update check off. World: 8 machines, 14 instances of 5
services with their health checks, and 15 settings. The machines are catalog entries only: nothing contacts them. Every
write advances one index, which the records show. No tool lists all services, because Consul gives their tags in a
random order.
"""

import json
import time
from contextlib import ExitStack
from typing import Literal

import httpx
from harness import errand, given, tool
from sessions import Rest, launch, record

PORT = 38621
SERVICES = {"checkout": 8080, "search": 9200, "orders-db": 5432, "mailer": 2525, "images": 8443}
SETTINGS = {
    "log_level": ["info", "debug", "warn"],
    "replicas": ["2", "3", "5"],
    "timeout": ["5s", "30s", "60s"],
    "maintenance": ["on", "off"],
    "owner": ["platform", "storefront", "data"],
}
TAGS, RACKS = ["stable", "canary", "internal"], ["r1", "r2", "r3"]
OUTPUTS = {"passing": "HTTP 200 OK", "warning": "Slow responses", "critical": "Connection refused"}
Status = Literal["passing", "warning", "critical"]
CONFIG = {
    "disable_update_check": True,
    "disable_coordinates": True,
    "connect": {"enabled": False},
    "node_name": "consul-1",
    "node_id": "5b1f0c52-7a43-4d0e-9a55-0c6f3e1d2b77",
    "bind_addr": "127.0.0.1",
    "client_addr": "127.0.0.1",
    "ports": {"http": PORT, "server": PORT + 1, "serf_lan": PORT + 2, "serf_wan": -1, "dns": -1, "grpc": -1},
}


class Catalog(Rest):
    writes = "register_|deregister_|set_|put_|delete_"

    def start(self, scratch, stack):
        self.config, self.server = scratch / "consul.json", stack.enter_context(ExitStack())
        self.config.write_text(json.dumps(CONFIG))
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{PORT}/v1", headers={"Connection": "close"}, timeout=60)
        self.restart()

    def restart(self):
        self.server.close()
        # This Consul sometimes outlives a SIGTERM, so `timeout` follows it with a SIGKILL.
        guard = ["timeout", "--foreground", "--kill-after=1", "1h"]
        launch(self.server, [*guard, "consul", "agent", "-dev", "-config-file", self.config], PORT)
        while "lan_ipv4" not in self.client.get("/catalog/node/consul-1").text:
            time.sleep(0.1)

    def seed(self, e):
        nodes = [self.node(e, number) for number in range(1, 9)]
        for node in nodes:
            e("register_node", **node)
        for service, count in zip(SERVICES, (4, 3, 2, 2, 3)):
            for node in e.sample(nodes, count):
                self.deploy(e, node["node"], service, e.choice(["passing"] * 4 + ["warning", "critical"]))
            for name in e.sample(list(SETTINGS), 3):
                e("put_key", key=f"config/{service}/{name}", value=e.choice(SETTINGS[name]))

    def save(self):
        self.snapshot = self.client.get("/snapshot").content
        self.reset()

    def reset(self):
        self.restart()
        self.client.put("/snapshot", content=self.snapshot).raise_for_status()

    @tool
    def list_nodes(self, rack: str | None = None):
        """List the machines."""
        return self.request("GET", "/catalog/nodes", **{"node-meta": rack and f"rack:{rack}"})

    @tool
    def get_node(self, node: str):
        """Get a machine with its services."""
        return self.request("GET", f"/catalog/node/{node}")

    @tool
    def register_node(self, node: str, address: str, meta: dict | None = None):
        """Add a machine, or replace its address and metadata."""
        return self.request("PUT", "/catalog/register", given(Node=node, Address=address, NodeMeta=meta))

    @tool
    def deregister_node(self, node: str):
        """Remove a machine with its services and checks."""
        return self.request("PUT", "/catalog/deregister", {"Node": node})

    @tool
    def list_instances(self, service: str, tag: str | None = None):
        """List a service's instances."""
        return self.request("GET", f"/catalog/service/{service}", tag=tag)

    @tool
    def register_service(
        self, node: str, service: str, port: int, tags: list[str] | None = None, meta: dict | None = None
    ):
        """Add a service to a machine, or replace it there."""
        instance = given(Service=service, Port=port, Tags=tags, Meta=meta)
        return self.request("PUT", "/catalog/register", {"Node": node, "SkipNodeUpdate": True, "Service": instance})

    @tool
    def deregister_service(self, node: str, service: str):
        """Remove a service from a machine."""
        return self.request("PUT", "/catalog/deregister", {"Node": node, "ServiceID": service})

    @tool
    def list_checks(self, status: Status):
        """List the health checks in a state."""
        return self.request("GET", f"/health/state/{status}")

    @tool
    def get_service_checks(self, service: str):
        """List a service's health checks."""
        return self.request("GET", f"/health/checks/{service}")

    @tool
    def set_check(self, node: str, service: str, name: str, status: Status, output: str):
        """Add or update a health check of a service on a machine."""
        check = {"Name": name, "ServiceID": service, "Status": status, "Output": output}
        return self.request("PUT", "/catalog/register", {"Node": node, "SkipNodeUpdate": True, "Check": check})

    @tool
    def list_keys(self, prefix: str):
        """List the keys under a prefix."""
        return self.request("GET", f"/kv/{prefix}", keys=True)

    @tool
    def get_key(self, key: str, recurse: bool | None = None):
        """Get a key, or all keys under a prefix. Values are in Base64."""
        return self.request("GET", f"/kv/{key}", recurse=recurse)

    @tool
    def put_key(self, key: str, value: str):
        """Set a key."""
        return self.client.put(f"/kv/{key}", content=value).raise_for_status().text.strip()

    @tool
    def delete_key(self, key: str):
        """Delete a key."""
        return self.request("DELETE", f"/kv/{key}")

    def node(self, e, number):
        meta = {"rack": e.choice(RACKS), "os": e.choice(["debian-12", "ubuntu-24.04"])}
        return {"node": f"host-{number:02}", "address": f"192.0.2.{number + 10}", "meta": meta}

    def deploy(self, e, node, service, status=None):
        details = {"tags": [e.choice(TAGS)], **e.maybe(0.7, meta={"version": f"1.{e.randint(0, 9)}.0"})}
        e("register_service", node=node, service=service, port=SERVICES[service], **details)
        if status:
            e("set_check", node=node, service=service, name=f"{service}-health", status=status, output=OUTPUTS[status])

    def some_node(self, e):
        nodes = [n for n in e("list_nodes", **e.maybe(0.5, rack=e.choice(RACKS))) if n["Node"] != "consul-1"]
        return e.choice(nodes) if nodes else None

    def some_instance(self, e):
        instances = e("list_instances", service=e.choice(list(SERVICES)), **e.maybe(0.2, tag=e.choice(TAGS)))
        return e.choice(instances) if instances else None

    @errand(1)
    def add_a_machine(self, e):
        e("register_node", **(node := self.node(e, e.randint(9, 99))))
        self.deploy(e, node["node"], e.choice(list(SERVICES)), e.choice(["passing", None]))
        if e.chance(0.25):
            e("get_node", node=node["node"])

    @errand(1.2)
    def scale_out(self, e):
        if node := self.some_node(e):
            self.deploy(e, node["Node"], e.choice(list(SERVICES)), e.choice(["passing", None]))

    @errand(1.2)
    def move_or_retire_a_machine(self, e):
        if node := self.some_node(e):
            if len(e("get_node", node=node["Node"])["Services"]) < 2 and e.chance(0.6):
                e("deregister_node", node=node["Node"])
            else:
                meta = node["Meta"] | {"rack": e.choice(RACKS)}
                e("register_node", node=node["Node"], address=node["Address"], meta=meta)

    @errand(2)
    def release(self, e):
        if instance := self.some_instance(e):
            if e.chance(0.35):
                e("deregister_service", node=instance["Node"], service=instance["ServiceName"])
            else:
                self.deploy(e, instance["Node"], instance["ServiceName"])

    @errand(2)
    def follow_up_health(self, e):
        if e.chance(0.5):
            checks = e("list_checks", status=e.choice(["critical", "warning"]))
        else:
            checks = e("get_service_checks", service=e.choice(list(SERVICES)))
        if checks:
            check = e.choice(checks)
            status = e.choice(["warning", "critical"]) if check["Status"] == "passing" else "passing"
            which = {"node": check["Node"], "service": check["ServiceName"], "name": check["Name"]}
            e("set_check", **which, status=status, output=OUTPUTS[status])

    @errand(3)
    def configure(self, e):
        prefix, name = f"config/{e.choice(list(SERVICES))}/", e.choice(list(SETTINGS))
        if e.chance(0.4):
            e("get_key", key=prefix, recurse=True)
        elif keys := e("list_keys", prefix=prefix):
            name = e.choice(keys).removeprefix(prefix)
            if e.chance(0.25):
                e("delete_key", key=prefix + name)
                return
            e("get_key", key=prefix + name)
        e("put_key", key=prefix + name, value=e.choice(SETTINGS[name]))


record(Catalog())
