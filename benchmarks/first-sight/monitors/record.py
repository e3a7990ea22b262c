"""Debian's `zabbix-frontend-php` 6.0.14, the Zabbix monitoring system's web API, by Zabbix SIA (GPL 2 or later).

Each tool is one request to its JSON-RPC API as the administrator, on PostgreSQL. A reply with `error` sets `isError`.
The Zabbix daemon is not run, so no host is polled and the chores are those of configuration. World: 10 hosts in 3
groups, with their items, triggers and macros, 3 maintenance periods and 2 dashboards, beside Zabbix's stock data.
"""

import gzip
import json
import shutil
import subprocess
from datetime import datetime
from pathlib import Path

import httpx
from harness import Refusal, errand, given, tool
from sessions import Rest, launch, postgres, record

PORT, DATABASE_PORT, SCHEMA = 38552, 38553, Path("/usr/share/zabbix-server-pgsql")
SETTINGS = f"""<?php
$DB = ['TYPE' => 'POSTGRESQL', 'SERVER' => '127.0.0.1', 'PORT' => '{DATABASE_PORT}', 'DATABASE' => 'live',
    'USER' => 'postgres', 'PASSWORD' => '', 'DOUBLE_IEEE754' => true];
"""
GROUPS = {"Web": ("web", 4), "Storage": ("db", 3), "Workers": ("job", 3)}
CHECKS = {
    "system.cpu.util": ("CPU use", "%"),
    "vm.memory.size[pused]": ("Memory use", "%"),
    "vfs.fs.size[/,pused]": ("Disk use", "%"),
    "proc.num": ("Processes", ""),
    "system.cpu.load": ("Load", ""),
    "system.users.num": ("Users logged in", ""),
}
MACROS = ["{$OWNER}", "{$RACK}", "{$TIER}", "{$BACKUP_SLOT}"]
WORK = ["Kernel patching", "Disk swap", "Network cutover", "Failover drill", "Firmware update"]
BOARDS = ["On call", "Capacity", "Release day", "Weekly review", "Night shift", "Office screen", "Storage health"]


class Monitors(Rest):
    writes = "create_|update_|delete_"
    made_up = r"[0-9a-f]{32}|1\d{9}"

    def psql(self, database, script):
        command = ["psql", "-q", "-h", "127.0.0.1", "-p", str(DATABASE_PORT), "-U", "postgres", database]
        subprocess.run([*command, "-v", "ON_ERROR_STOP=1"], input=script, check=True, capture_output=True, text=True)

    def start(self, scratch, stack):
        postgres(scratch, stack, DATABASE_PORT)
        self.psql("postgres", "CREATE DATABASE live")
        for part in ("schema", "images", "data"):
            self.psql("live", gzip.decompress((SCHEMA / f"{part}.sql.gz").read_bytes()).decode())
        self.psql("live", "UPDATE users SET autologout = '0'; ANALYZE")
        home = shutil.copytree("/usr/share/zabbix", scratch / "zabbix", ignore_dangling_symlinks=True, symlinks=True)
        (scratch / "settings.php").write_text(SETTINGS)
        loader = home / "include/classes/core/CConfigFile.php"
        loader.write_text(loader.read_text().replace("/etc/zabbix/zabbix.conf.php", f"{scratch}/settings.php"))
        launch(
            stack, ["php", "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{PORT}", "-t", home], PORT, scratch / "clock"
        )
        self.client, self.token = httpx.Client(base_url=f"http://127.0.0.1:{PORT}", timeout=120, trust_env=False), None
        self.token = json.loads(self.rpc("user.login", username="Admin", password="zabbix"))["result"]

    def seed(self, e):
        self.groups = {name: e("create_host_group", name=name)["result"]["groupids"][0] for name in GROUPS}
        for group, (prefix, count) in GROUPS.items():
            for number in range(1, count + 1):
                name = f"{prefix}{number:02}"
                host = e("create_host", **self.host(e, name, group))["result"]["hostids"][0]
                for key in e.sample(list(CHECKS), e.randint(2, 3)):
                    self.watch(e, host, name, key, 0.7)
                for macro in e.sample(MACROS, e.randint(0, 2)):
                    e("create_macro", host_id=host, macro=macro, value=self.value(e, macro))
                if number == 2:
                    e("create_maintenance", **self.window(e, host, name))
        for name in BOARDS[:2]:
            e("create_dashboard", name=name, widgets=["problems", "clock"])

    def save(self):
        self.psql("postgres", "CREATE DATABASE initial TEMPLATE live STRATEGY FILE_COPY")

    def reset(self):
        self.psql("postgres", "DROP DATABASE live (FORCE); CREATE DATABASE live TEMPLATE initial STRATEGY FILE_COPY")

    def rpc(self, method, ids=None, /, **fields):
        body = given(jsonrpc="2.0", method=method, params=ids or given(**fields), id=1, auth=self.token)
        if "error" in json.loads(reply := self.request("POST", "/api_jsonrpc.php", body)):
            raise Refusal(reply)
        return reply

    @tool
    def list_host_groups(self):
        """List the groups that have hosts."""
        return self.rpc("hostgroup.get", real_hosts=True, sortfield="name")

    @tool
    def create_host_group(self, name: str):
        """Create a host group."""
        return self.rpc("hostgroup.create", name=name)

    @tool
    def list_hosts(self, group_id: str | None = None, name: str | None = None):
        """List hosts with their groups and tags, optionally by group or by a part of their name."""
        related = {"selectGroups": ["groupid", "name"], "selectTags": "extend"}
        return self.rpc("host.get", groupids=group_id, search=name and {"host": name}, sortfield="host", **related)

    @tool
    def create_host(self, name: str, group_id: str, description: str | None = None, environment: str | None = None):
        """Create a host. The environment becomes its tag `env`."""
        tags = environment and [{"tag": "env", "value": environment}]
        return self.rpc("host.create", host=name, groups=[{"groupid": group_id}], description=description, tags=tags)

    @tool
    def update_host(self, host_id: str, status: int | None = None, description: str | None = None):
        """Change a host. Status: 0 monitored, 1 not monitored."""
        return self.rpc("host.update", hostid=host_id, status=status, description=description)

    @tool
    def delete_host(self, host_id: str):
        """Delete a host with its items and triggers."""
        return self.rpc("host.delete", [host_id])

    @tool
    def list_items(self, host_id: str):
        """List what is measured on a host."""
        return self.rpc("item.get", hostids=host_id, sortfield="name")

    @tool
    def create_item(self, host_id: str, name: str, key: str, units: str = "", delay: str = "1m"):
        """Have a host's agent report a number."""
        return self.rpc(
            "item.create", hostid=host_id, name=name, key_=key, units=units, delay=delay, type=7, value_type=0
        )

    @tool
    def update_item(
        self, item_id: str, delay: str | None = None, history: str | None = None, status: int | None = None
    ):
        """Change how often an item is measured or how long it is kept. Status: 0 enabled, 1 disabled."""
        return self.rpc("item.update", itemid=item_id, delay=delay, history=history, status=status)

    @tool
    def list_triggers(self, host_id: str | None = None, group_id: str | None = None, min_severity: int | None = None):
        """List triggers with their hosts."""
        filters = given(hostids=host_id, groupids=group_id, min_severity=min_severity)
        return self.rpc("trigger.get", **filters, expandExpression=True, selectHosts=["host"], sortfield="triggerid")

    @tool
    def create_trigger(self, description: str, expression: str, priority: int = 2):
        """Create a trigger, such as `last(/web01/proc.num)>300`. Priorities go from 1 (information) to 5 (disaster)."""
        return self.rpc("trigger.create", description=description, expression=expression, priority=priority)

    @tool
    def update_trigger(
        self, trigger_id: str, priority: int | None = None, status: int | None = None, comments: str | None = None
    ):
        """Change a trigger. Status: 0 enabled, 1 disabled."""
        return self.rpc("trigger.update", triggerid=trigger_id, priority=priority, status=status, comments=comments)

    @tool
    def delete_trigger(self, trigger_id: str):
        """Delete a trigger."""
        return self.rpc("trigger.delete", [trigger_id])

    @tool
    def list_macros(self, host_id: str):
        """List a host's macros."""
        return self.rpc("usermacro.get", hostids=host_id, sortfield="macro")

    @tool
    def create_macro(self, host_id: str, macro: str, value: str):
        """Give a host a macro."""
        return self.rpc("usermacro.create", hostid=host_id, macro=macro, value=value)

    @tool
    def update_macro(self, macro_id: str, value: str):
        """Change a macro's value."""
        return self.rpc("usermacro.update", hostmacroid=macro_id, value=value)

    @tool
    def list_maintenance(self):
        """List maintenance periods with their hosts."""
        return self.rpc("maintenance.get", selectHosts=["host"], sortfield="maintenanceid")

    @tool
    def create_maintenance(self, name: str, host_ids: list[str], active_since: int, active_till: int):
        """Plan maintenance between two Unix times."""
        period = {"start_date": active_since, "period": active_till - active_since}
        times = given(active_since=active_since, active_till=active_till, timeperiods=[period])
        return self.rpc("maintenance.create", name=name, hosts=[{"hostid": id} for id in host_ids], **times)

    @tool
    def delete_maintenance(self, maintenance_id: str):
        """Cancel a maintenance period."""
        return self.rpc("maintenance.delete", [maintenance_id])

    @tool
    def list_dashboards(self):
        """List dashboards."""
        return self.rpc("dashboard.get", sortfield="dashboardid")

    @tool
    def create_dashboard(self, name: str, widgets: list[str]):
        """Create a dashboard with widgets of the given types, one under the other."""
        placed = [{"type": type, "y": 4 * row, "width": 24, "height": 4} for row, type in enumerate(widgets)]
        return self.rpc("dashboard.create", name=name, pages=[{"widgets": placed}])

    @tool
    def update_dashboard(self, dashboard_id: str, private: int | None = None, display_period: int | None = None):
        """Share a dashboard (private 0), or set the seconds for which each page is shown."""
        return self.rpc("dashboard.update", dashboardid=dashboard_id, private=private, display_period=display_period)

    def host(self, e, name, group):
        more = e.maybe(0.5, description=f"Rack {e.randint(1, 9)}") | e.maybe(
            0.8, environment=e.choice(["prod", "staging"])
        )
        return {"name": name, "group_id": self.groups[group], **more}

    def value(self, e, macro):
        return e.choice(["mina", "tomas", "ops"]) if "OWNER" in macro else str(e.randint(1, 9))

    def window(self, e, host, name):
        day = e.day(7, 40)
        start = int(datetime.fromisoformat(f"{day}T{e.randint(18, 22)}:00Z").timestamp())
        times = {"active_since": start, "active_till": start + 3600 * e.randint(1, 3)}
        return {"name": f"{e.choice(WORK)} {name} {day}", "host_ids": [host], **times}

    def watch(self, e, host, name, key, share):
        title, units = CHECKS[key]
        made = e("create_item", host_id=host, name=title, key=key, units=units, **e.maybe(0.4, delay="5m"))
        if made and e.chance(share):
            expression = f"last(/{name}/{key})>{e.choice([80, 85, 90, 95])}"
            e("create_trigger", description=f"{title} is high", expression=expression, priority=e.randint(2, 4))

    def some_host(self, e):
        group = e.choice(list(GROUPS))
        prefix, count = GROUPS[group]
        if e.chance(0.15):
            e("list_host_groups")
        filters = [{"group_id": self.groups[group]}, {"name": f"{prefix}{e.randint(1, count):02}"}, {"name": prefix}]
        hosts = e("list_hosts", **e.choice(filters))["result"]
        return e.choice(hosts) if hosts else None

    @errand(1)
    def add_a_host(self, e):
        group = e.choice(list(GROUPS))
        name = f"{GROUPS[group][0]}{e.randint(5, 30):02}"
        if made := e("create_host", **self.host(e, name, group)):
            self.watch(e, made["result"]["hostids"][0], name, e.choice(list(CHECKS)), 0.5)

    @errand(2)
    def tune_items(self, e):
        if host := self.some_host(e):
            items = e("list_items", host_id=host["hostid"])["result"]
            missing = [key for key in CHECKS if key not in [item["key_"] for item in items]]
            if missing and (not items or e.chance(0.5)):
                self.watch(e, host["hostid"], host["host"], e.choice(missing), 0.6)
            else:
                changes = [{"delay": e.choice(["30s", "2m", "10m"])}, {"history": "30d"}, {"status": 1}]
                e("update_item", item_id=e.choice(items)["itemid"], **e.choice(changes))

    @errand(2.5)
    def tune_triggers(self, e):
        filters = {"group_id": e.choice(list(self.groups.values()))} | e.maybe(0.3, min_severity=3)
        if e.chance(0.4) and (host := self.some_host(e)):
            filters = {"host_id": host["hostid"]}
        if triggers := e("list_triggers", **filters)["result"]:
            trigger = e.choice(triggers)
            changes = [{"priority": e.randint(1, 5)}, {"status": 1 - int(trigger["status"])}]
            changes += [{"comments": e.choice(["See the runbook.", "Noisy during backups.", "Page the owner."])}]
            if e.chance(0.15):
                e("delete_trigger", trigger_id=trigger["triggerid"])
            else:
                e("update_trigger", trigger_id=trigger["triggerid"], **e.choice(changes))
            if e.chance(0.2):
                e("list_triggers", **filters)

    @errand(1.3)
    def change_a_host(self, e):
        if host := self.some_host(e):
            if host["status"] == "1" and e.chance(0.6):
                e("delete_host", host_id=host["hostid"])
            else:
                changes = [{"status": 1 - int(host["status"])}, {"description": f"Moved to rack {e.randint(1, 9)}"}]
                e("update_host", host_id=host["hostid"], **e.choice(changes))
                if e.chance(0.25):
                    e("list_hosts", name=host["host"])

    @errand(1.2)
    def set_a_macro(self, e):
        if host := self.some_host(e):
            macros = {row["macro"]: row["hostmacroid"] for row in e("list_macros", host_id=host["hostid"])["result"]}
            if (macro := e.choice([*macros, *MACROS])) in macros:
                e("update_macro", macro_id=macros[macro], value=self.value(e, macro))
            else:
                e("create_macro", host_id=host["hostid"], macro=macro, value=self.value(e, macro))

    @errand(1.3)
    def plan_maintenance(self, e):
        if e.chance(0.6) and (planned := e("list_maintenance")["result"]) and e.chance(0.5):
            e("delete_maintenance", maintenance_id=e.choice(planned)["maintenanceid"])
        elif host := self.some_host(e):
            e("create_maintenance", **self.window(e, host["hostid"], host["host"]))

    @errand(1)
    def keep_dashboards(self, e):
        boards = e("list_dashboards")["result"]
        if (name := e.choice(BOARDS)) not in [board["name"] for board in boards]:
            e("create_dashboard", name=name, widgets=e.sample(["problems", "clock", "hostavail", "problemsbysv"], 2))
        else:
            board = next(board for board in boards if board["name"] == name)
            changes = [{"private": 1 - int(board["private"])}, {"display_period": e.choice([60, 120])}]
            e("update_dashboard", dashboard_id=board["dashboardid"], **e.choice(changes))


record(Monitors())
