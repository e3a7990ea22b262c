"""Debian's `rabbitmq-server` 3.10.8, a message broker by VMware and contributors (MPL 2.0).

Each tool is one request to its management API, with message rates turned off. World: 2 virtual hosts with 10 queues,
4 exchanges, their bindings, 2 policies and some waiting messages.
"""

import json
import time
from typing import Literal

import httpx
from harness import errand, tool
from sessions import Rest, launch, record

PORT, MAPPER = 38544, 38545
SETTINGS = f"""
listeners.tcp = none
management.tcp.ip = 127.0.0.1
management.tcp.port = {PORT}
management.disable_stats = true
management.enable_queue_totals = true
collect_statistics_interval = 100
distribution.listener.interface = 127.0.0.1
"""
WORLD = {
    "shop": {"orders": ["created", "paid", "cancelled"], "mail": ["receipts", "newsletters"]},
    "analytics": {"events": ["clicks", "views", "signups"], "reports": ["daily", "monthly"]},
}
KINDS = ["retry", "audit", "dead", "priority", "archive", "debug"]


class Queues(Rest):
    writes = "declare_|delete_|bind_|unbind_|publish_|take_|purge_|set_"

    def start(self, scratch, stack):
        (scratch / "rabbitmq.conf").write_text(SETTINGS)
        (scratch / "plugins").write_text("[rabbitmq_management].")
        launch(stack, ["epmd", "-address", "127.0.0.1", "-port", str(MAPPER)], MAPPER)
        env = {
            "HOME": str(scratch),
            "ERL_EPMD_PORT": str(MAPPER),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_CONFIG_FILE": str(scratch / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(scratch / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(scratch / "data"),
            "RABBITMQ_LOG_BASE": str(scratch / "log"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        }
        launch(stack, ["/usr/lib/rabbitmq/bin/rabbitmq-server"], PORT, env=env)
        address = f"http://127.0.0.1:{PORT}/api"
        self.client = httpx.Client(base_url=address, auth=("guest", "guest"), timeout=120, trust_env=False)

    def seed(self, e):
        self.create_hosts()
        for vhost, exchanges in WORLD.items():
            for exchange, kinds in exchanges.items():
                e("declare_exchange", vhost=vhost, name=exchange, type="direct")
                for kind in kinds:
                    queue = f"{exchange}.{kind}"
                    e("declare_queue", vhost=vhost, name=queue, **e.maybe(0.3, arguments={"x-max-length": 10000}))
                    e("bind_queue", vhost=vhost, exchange=exchange, queue=queue, routing_key=kind)
                    for _ in range(e.choice([0, 1, 2, 3])):
                        e("publish_message", vhost=vhost, exchange=exchange, routing_key=kind, payload=self.payload(e))
            e("set_policy", vhost=vhost, name="limit", pattern=f"^{exchange}", definition={"max-length": 5000})
        self.seeding = e.calls

    def create_hosts(self):
        for vhost in WORLD:
            self.request("PUT", f"/vhosts/{vhost}", {})

    def reset(self):
        for vhost in WORLD:
            self.request("DELETE", f"/vhosts/{vhost}")
        self.create_hosts()
        for call in self.seeding:
            self.call(call["tool"], call["arguments"])

    def settled(self, path):
        """A queue reports its length a moment after a change."""
        time.sleep(0.5)
        return self.request("GET", path)

    @tool
    def list_queues(self, vhost: str | None = None):
        """List queues with their lengths."""
        return self.settled(f"/queues/{vhost}" if vhost else "/queues")

    @tool
    def get_queue(self, vhost: str, name: str):
        """Get a queue."""
        return self.settled(f"/queues/{vhost}/{name}")

    @tool
    def declare_queue(self, vhost: str, name: str, durable: bool = True, arguments: dict | None = None):
        """Create a queue, unless an equal one exists."""
        return self.request("PUT", f"/queues/{vhost}/{name}", {"durable": durable, "arguments": arguments or {}})

    @tool
    def delete_queue(self, vhost: str, name: str):
        """Delete a queue, with its messages and bindings."""
        return self.request("DELETE", f"/queues/{vhost}/{name}")

    @tool
    def purge_queue(self, vhost: str, name: str):
        """Discard a queue's messages."""
        return self.request("DELETE", f"/queues/{vhost}/{name}/contents")

    @tool
    def list_exchanges(self, vhost: str):
        """List exchanges."""
        return self.request("GET", f"/exchanges/{vhost}")

    @tool
    def declare_exchange(self, vhost: str, name: str, type: Literal["direct", "fanout", "topic"]):
        """Create a durable exchange, unless an equal one exists."""
        return self.request("PUT", f"/exchanges/{vhost}/{name}", {"type": type, "durable": True})

    @tool
    def list_exchange_bindings(self, vhost: str, exchange: str):
        """List where an exchange routes messages."""
        return self.request("GET", f"/exchanges/{vhost}/{exchange}/bindings/source")

    @tool
    def bind_queue(self, vhost: str, exchange: str, queue: str, routing_key: str):
        """Route an exchange's messages with some key to a queue."""
        return self.request("POST", f"/bindings/{vhost}/e/{exchange}/q/{queue}", {"routing_key": routing_key})

    @tool
    def unbind_queue(self, vhost: str, exchange: str, queue: str, routing_key: str):
        """Remove a binding."""
        return self.request("DELETE", f"/bindings/{vhost}/e/{exchange}/q/{queue}/{routing_key}")

    @tool
    def publish_message(self, vhost: str, exchange: str, routing_key: str, payload: str):
        """Publish a message, and say whether any queue got it."""
        message = {"properties": {}, "routing_key": routing_key, "payload": payload, "payload_encoding": "string"}
        return self.request("POST", f"/exchanges/{vhost}/{exchange}/publish", message)

    @tool
    def take_messages(self, vhost: str, queue: str, count: int = 1):
        """Remove the oldest messages from a queue, and return them."""
        options = {"count": count, "ackmode": "ack_requeue_false", "encoding": "auto"}
        return self.request("POST", f"/queues/{vhost}/{queue}/get", options)

    @tool
    def list_policies(self, vhost: str):
        """List policies."""
        return self.request("GET", f"/policies/{vhost}")

    @tool
    def set_policy(self, vhost: str, name: str, pattern: str, definition: dict, priority: int = 0):
        """Create or replace a policy for the queues whose names match a pattern."""
        policy = {"pattern": pattern, "definition": definition, "priority": priority, "apply-to": "queues"}
        return self.request("PUT", f"/policies/{vhost}/{name}", policy)

    @tool
    def delete_policy(self, vhost: str, name: str):
        """Delete a policy."""
        return self.request("DELETE", f"/policies/{vhost}/{name}")

    def payload(self, e):
        return json.dumps({"ref": e.randint(1000, 9999), "source": e.choice(["web", "app", "batch"])})

    def place(self, e):
        vhost = e.choice(list(WORLD))
        return {"vhost": vhost, "exchange": e.choice(list(WORLD[vhost]))}

    def some_queue(self, e):
        return e.choice(e("list_queues", **e.maybe(0.7, vhost=e.choice(list(WORLD)))))

    @errand(2)
    def add_a_consumer(self, e):
        place, kind = self.place(e), e.choice(KINDS)
        queue = f"{place['exchange']}.{kind}"
        if e.chance(0.4):
            e("list_exchanges", vhost=place["vhost"])
        if e("declare_queue", vhost=place["vhost"], name=queue, **e.maybe(0.3, arguments={"x-max-length": 1000})):
            e("bind_queue", **place, queue=queue, routing_key=kind)
            if e.chance(0.3):
                e("get_queue", vhost=place["vhost"], name=queue)

    @errand(2.5)
    def send_again(self, e):
        place = self.place(e)
        binding = e.choice(e("list_exchange_bindings", **place) or [None])
        key = binding["routing_key"] if binding and e.chance(0.9) else "unknown"
        e("publish_message", **place, routing_key=key, payload=self.payload(e))
        if binding and e.chance(0.35):
            e("get_queue", vhost=place["vhost"], name=binding["destination"])

    @errand(2.5)
    def clear_a_backlog(self, e):
        if waiting := [queue for queue in e("list_queues", vhost=e.choice(list(WORLD))) if queue.get("messages")]:
            queue = e.choice(waiting)
            if e.chance(0.65):
                e("take_messages", vhost=queue["vhost"], queue=queue["name"], **e.maybe(0.4, count=2))
            else:
                e("purge_queue", vhost=queue["vhost"], name=queue["name"])

    @errand(0.8)
    def retire_a_queue(self, e):
        if not (queue := self.some_queue(e)).get("messages"):
            e("delete_queue", vhost=queue["vhost"], name=queue["name"])

    @errand(1)
    def reroute(self, e):
        place = self.place(e)
        if bindings := e("list_exchange_bindings", **place):
            binding = e.choice(bindings)
            e("unbind_queue", **place, queue=binding["destination"], routing_key=binding["routing_key"])
            e("bind_queue", **place, queue=binding["destination"], routing_key=e.choice(KINDS))

    @errand(1.2)
    def change_limits(self, e):
        vhost, exchange = self.place(e).values()
        if len(policies := e("list_policies", vhost=vhost)) > 1 and e.chance(0.5):
            e("delete_policy", vhost=vhost, name=e.choice(policies)["name"])
        else:
            limit = {"max-length": e.choice([500, 2000, 20000])}
            e("set_policy", vhost=vhost, name=f"{exchange}-cap", pattern=f"^{exchange}", definition=limit, priority=1)

    @errand(0.6)
    def add_an_exchange(self, e):
        queue, name = self.some_queue(e), e.choice(["billing", "alerts", "sync", "exports", "webhooks"])
        if e("declare_exchange", vhost=queue["vhost"], name=name, type=e.choice(["direct", "topic"])):
            e("bind_queue", vhost=queue["vhost"], exchange=name, queue=queue["name"], routing_key="all")


record(Queues())
