"""PyPI's `prefect` 3.9.1, a server of work queues and workflow runs, by Prefect Technologies (Apache 2.0).

Each tool is one request to its REST API, on SQLite, with analytics and background services off and no worker. World: 2
work pools with 5 queues, 6 deployments of 3 flows, 14 finished or scheduled runs, 5 variables and 2 concurrency limits.
Ids are random. Prefect ran on the real clock, so its sessions are seconds apart, not days.
"""

import sys
from datetime import date, timedelta
from pathlib import Path
from typing import Literal

import httpx
from harness import UUID, errand, given, tool
from sessions import Rest, copy_database, launch, record

PORT, TODAY = 38631, date.today()
FLOWS, REGIONS, POOLS = ["export-orders", "rebuild-index", "send-invoices"], ["eu", "us"], ["batch", "realtime"]
QUEUES = ["urgent", "backfill", "nightly", "reports", "adhoc", "bulk"]
TAGS = ["finance", "nightly", "critical", "experimental"]
VARIABLES = ["batch_size", "retry_limit", "lookback_days", "page_size", "max_rows", "alert_threshold", "keep_days"]
RESOURCES = ["warehouse", "crm-api", "smtp", "object-store", "search-cluster"]
REASONS = ["Source data was late", "Requested by finance", "Superseded by a newer run"]
State = Literal["SCHEDULED", "RUNNING", "COMPLETED", "FAILED", "CANCELLED"]


class Workflows(Rest):
    writes = "create_|update_|delete_|set_|schedule_|pause_|resume_"
    made_up = UUID + r"|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z?"

    def start(self, scratch, stack):
        self.live, self.initial = scratch / "prefect.db", scratch / "initial.db"
        env = {"PREFECT_HOME": str(scratch), "PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
        env |= {"PREFECT_API_BLOCKS_REGISTER_ON_START": "false", "PREFECT_SERVER_DATABASE_TIMEOUT": "60"}
        command = [Path(sys.executable).with_name("prefect"), "server", "start", "--no-services", "--no-ui"]
        launch(stack, [*command, "--host", "127.0.0.1", "--port", str(PORT)], PORT, env=env)
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{PORT}/api", headers={"Connection": "close"}, timeout=90)

    def make(self, path, **body):
        return self.client.post(path, json=body).raise_for_status().json()["id"]

    def seed(self, e):
        for pool, queues in zip(POOLS, (QUEUES[1:3], QUEUES[:1])):
            self.make("/work_pools/", name=pool, type="process")
            for queue in queues:
                e("create_work_queue", work_pool=pool, name=queue, concurrency_limit=e.randint(1, 8))
        deployments = []
        for flow in FLOWS:
            shared = {"flow_id": self.make("/flows/", name=flow), "entrypoint": f"flows/{flow}.py:main"}
            for region in REGIONS:
                own = {"name": f"{flow}-{region}", "parameters": {"region": region}, "tags": [e.choice(TAGS)]}
                deployments.append(self.make("/deployments/", **shared, **own, work_pool_name=e.choice(POOLS)))
        for state in ["COMPLETED"] * 4 + ["FAILED"] * 4:
            run = self.make(
                f"/deployments/{e.choice(deployments)}/create_flow_run",
                name=self.run_name(e),
                state={"type": "PENDING"},
            )
            e("set_flow_run_state", flow_run_id=run, state="RUNNING")
            e("set_flow_run_state", flow_run_id=run, state=state)
        for deployment in deployments:
            e("schedule_flow_run", deployment_id=deployment, **self.run(e))
        for name in VARIABLES[:5]:
            e("create_variable", name=name, value=e.randint(1, 50) * 10)
        for name in RESOURCES[:2]:
            e("create_concurrency_limit", name=name, limit=e.randint(2, 10))

    def save(self):
        copy_database(self.live, self.initial)

    def reset(self):
        copy_database(self.initial, self.live)

    @tool
    def list_deployments(self, work_pool: str | None = None, tag: str | None = None):
        """List deployments by name."""
        pools, tags = work_pool and {"name": {"any_": [work_pool]}}, tag and {"tags": {"all_": [tag]}}
        return self.request("POST", "/deployments/filter", given(work_pools=pools, deployments=tags))

    @tool
    def get_deployment(self, flow: str, name: str):
        """Get a flow's deployment by its name."""
        return self.request("GET", f"/deployments/name/{flow}/{name}")

    @tool
    def update_deployment(
        self,
        deployment_id: str,
        description: str | None = None,
        tags: list[str] | None = None,
        paused: bool | None = None,
    ):
        """Change, pause or resume a deployment."""
        body = given(description=description, tags=tags, paused=paused)
        return self.request("PATCH", f"/deployments/{deployment_id}", body)

    @tool
    def schedule_flow_run(self, deployment_id: str, name: str, scheduled_time: str, parameters: dict | None = None):
        """Queue a run of a deployment."""
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": scheduled_time}}
        body = given(name=name, state=state, parameters=parameters)
        return self.request("POST", f"/deployments/{deployment_id}/create_flow_run", body)

    @tool
    def list_flow_runs(self, state: State | None = None, deployment_id: str | None = None, limit: int = 10):
        """List runs by name."""
        runs = given(
            state=state and {"type": {"any_": [state]}}, deployment_id=deployment_id and {"any_": [deployment_id]}
        )
        return self.request("POST", "/flow_runs/filter", {"flow_runs": runs, "sort": "NAME_ASC", "limit": limit})

    @tool
    def get_flow_run(self, flow_run_id: str):
        """Get a run."""
        return self.request("GET", f"/flow_runs/{flow_run_id}")

    @tool
    def set_flow_run_state(self, flow_run_id: str, state: State, message: str | None = None):
        """Propose a new state for a run."""
        body = {"state": given(type=state, message=message)}
        return self.request("POST", f"/flow_runs/{flow_run_id}/set_state", body)

    @tool
    def delete_flow_run(self, flow_run_id: str):
        """Delete a run."""
        return self.request("DELETE", f"/flow_runs/{flow_run_id}")

    @tool
    def list_work_pools(self):
        """List the work pools."""
        return self.request("POST", "/work_pools/filter", {})

    @tool
    def list_work_queues(self, work_pool: str):
        """List a pool's queues."""
        return self.request("POST", f"/work_pools/{work_pool}/queues/filter", {})

    @tool
    def create_work_queue(self, work_pool: str, name: str, concurrency_limit: int | None = None):
        """Add a queue to a pool."""
        body = given(name=name, concurrency_limit=concurrency_limit)
        return self.request("POST", f"/work_pools/{work_pool}/queues", body)

    @tool
    def update_work_queue(
        self, work_pool: str, name: str, is_paused: bool | None = None, concurrency_limit: int | None = None
    ):
        """Pause or resume a queue, or change its limit."""
        body = given(is_paused=is_paused, concurrency_limit=concurrency_limit)
        return self.request("PATCH", f"/work_pools/{work_pool}/queues/{name}", body)

    @tool
    def list_variables(self):
        """List the variables."""
        return self.request("POST", "/variables/filter", {})

    @tool
    def create_variable(self, name: str, value: int, tags: list[str] | None = None):
        """Create a variable."""
        return self.request("POST", "/variables/", given(name=name, value=value, tags=tags))

    @tool
    def update_variable(self, name: str, value: int):
        """Change a variable."""
        return self.request("PATCH", f"/variables/name/{name}", {"value": value})

    @tool
    def delete_variable(self, name: str):
        """Delete a variable."""
        return self.request("DELETE", f"/variables/name/{name}")

    @tool
    def list_concurrency_limits(self):
        """List the global concurrency limits."""
        return self.request("POST", "/v2/concurrency_limits/filter", {})

    @tool
    def create_concurrency_limit(self, name: str, limit: int):
        """Limit how many runs may use a resource at once."""
        return self.request("POST", "/v2/concurrency_limits/", {"name": name, "limit": limit})

    @tool
    def update_concurrency_limit(self, name: str, limit: int):
        """Change a global concurrency limit."""
        return self.request("PATCH", f"/v2/concurrency_limits/{name}", {"limit": limit})

    def run_name(self, e):
        return f"{e.choice(['manual', 'backfill', 'rerun'])}-{e.randint(1000, 9999)}"

    def run(self, e):
        when = f"{TODAY + timedelta(e.randint(7, 40))}T{e.randint(1, 22):02}:00:00Z"
        return {"name": self.run_name(e), "scheduled_time": when, **e.maybe(0.4, parameters={"days": e.randint(1, 30)})}

    def some_deployment(self, e):
        if e.chance(0.5):
            flow = e.choice(FLOWS)
            return e("get_deployment", flow=flow, name=f"{flow}-{e.choice(REGIONS)}")
        found = e("list_deployments", **e.choice([{}, {"work_pool": e.choice(POOLS)}, {"tag": e.choice(TAGS)}]))
        return e.choice(found) if found else None

    @errand(2.5)
    def queue_a_run(self, e):
        if deployment := self.some_deployment(e):
            if e.chance(0.3):
                e("list_flow_runs", deployment_id=deployment["id"])
            run = e("schedule_flow_run", deployment_id=deployment["id"], **self.run(e))
            if e.chance(0.2):
                e("get_flow_run", flow_run_id=run["id"])

    @errand(1.5)
    def cancel_a_run(self, e):
        if runs := e("list_flow_runs", state="SCHEDULED", **e.maybe(0.4, limit=5)):
            reason = e.maybe(0.6, message=e.choice(REASONS))
            e("set_flow_run_state", flow_run_id=e.choice(runs)["id"], state="CANCELLED", **reason)

    @errand(1.2)
    def follow_up(self, e):
        if runs := e("list_flow_runs", state=e.choice(["FAILED", "FAILED", "CANCELLED"])):
            run = e.choice(runs)
            if run["state_type"] == "CANCELLED":
                e("delete_flow_run", flow_run_id=run["id"])
            else:
                e("get_flow_run", flow_run_id=run["id"])
                e("schedule_flow_run", deployment_id=run["deployment_id"], **self.run(e))

    @errand(1.5)
    def maintain_a_deployment(self, e):
        if deployment := self.some_deployment(e):
            owner = f"Owned by the {e.choice(['data', 'finance', 'platform'])} team"
            changes = [{"paused": not deployment["paused"]}, {"description": owner}, {"tags": e.sample(TAGS, 2)}]
            e("update_deployment", deployment_id=deployment["id"], **e.choice(changes))

    @errand(2)
    def tune_queues(self, e):
        pool = e.choice(e("list_work_pools"))["name"] if e.chance(0.4) else e.choice(POOLS)
        queues, name = e("list_work_queues", work_pool=pool), e.choice(QUEUES)
        if e.chance(0.5) and name not in [queue["name"] for queue in queues]:
            e("create_work_queue", work_pool=pool, name=name, **e.maybe(0.6, concurrency_limit=e.randint(1, 8)))
        else:
            queue = e.choice(queues)
            change = e.choice([{"is_paused": not queue["is_paused"]}, {"concurrency_limit": e.randint(1, 8)}])
            e("update_work_queue", work_pool=pool, name=queue["name"], **change)

    @errand(1.7)
    def set_a_variable(self, e):
        name, value = e.choice(VARIABLES), e.randint(1, 50) * 10
        if e.chance(0.15) or name not in [variable["name"] for variable in e("list_variables")]:
            e("create_variable", name=name, value=value, **e.maybe(0.4, tags=[e.choice(TAGS)]))
        elif e.chance(0.3):
            e("delete_variable", name=name)
        else:
            e("update_variable", name=name, value=value)

    @errand(1)
    def limit_a_resource(self, e):
        name = e.choice(RESOURCES)
        known = name in [limit["name"] for limit in e("list_concurrency_limits")]
        e("update_concurrency_limit" if known else "create_concurrency_limit", name=name, limit=e.randint(2, 10))


record(Workflows())
