"""Debian's Taskwarrior 2.6.2, a task list, by the Gothenburg Bit Factory (MIT), through PyPI's `taskwarrior-mcp` 0.2.0,
an MCP server by tylyan (MIT).

The tools and their answers are the MCP server's, and the sessions ask for JSON where there is a choice. World: 22 tasks
in four projects, some started, annotated or done. None depends on another: the MCP server cannot list such a task from
this Taskwarrior. Age and due date have no weight in a task's urgency, so that it does not drift with the clock. Uuids
are random, and Taskwarrior renumbers the short ids when a task is closed.
"""

import os
import shlex
import shutil
from pathlib import Path

from harness import McpServer, errand
from sessions import record

PROJECTS = ["website", "billing", "hiring", "office"]
VERBS = ["Review", "Draft", "Update", "Approve", "Check", "Archive", "Send"]
THINGS = ["the budget", "the contract", "the checklist", "the launch plan", "the supplier list", "the weekly report"]
TAGS = ["email", "call", "review", "quick", "external"]
NOTES = ["Asked Priya for input", "Draft is on the shared drive", "Agreed at stand-up", "Supplier replies on Friday"]
USED = "list add complete modify delete get bulk_get annotate start stop projects tags overview ready"
SETTINGS = "confirmation=off\nurgency.age.coefficient=0\nurgency.due.coefficient=0\n"


class Todos(McpServer):
    writes = "taskwarrior_(add|complete|modify|delete|annotate|start|stop)"
    made_up = McpServer.made_up + r"|\d{8}T\d{6}Z"

    def start(self, scratch, stack):
        self.live, self.initial = scratch / "live", scratch / "initial"
        self.live.mkdir()
        (scratch / "taskrc").write_text(f"data.location={self.live}\n{SETTINGS}")
        clock, task = shlex.quote(str(scratch / "clock")), shutil.which("task")
        library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"))
        script = f'#!/bin/sh\nFAKETIME="$(cat {clock})" LD_PRELOAD={library} exec {task} "$@"\n'
        Path(scratch, "task").write_text(script)
        Path(scratch, "task").chmod(0o755)
        os.environ |= {"TASKRC": str(scratch / "taskrc"), "PATH": f"{scratch}:{os.environ['PATH']}"}
        from taskwarrior_mcp import mcp

        self.connect(mcp, stack)

    def tools(self):
        return [tool for tool in super().tools() if tool["name"].removeprefix("taskwarrior_") in USED.split()]

    def refused(self, value):
        return isinstance(value, str) and value.startswith("Error")

    def seed(self, e):
        for _ in range(22):
            self.do(e, "add", **self.task(e))
        for number in (2, 5, 11):
            self.do(e, "start", task_id=str(number))
        for number in (2, 4, 8, 13):
            self.do(e, "annotate", task_id=str(number), annotation=e.choice(NOTES))
        for number in (22, 21, 20):
            self.do(e, "complete", task_id=str(number))
        self.read(e, "list")

    def save(self):
        shutil.copytree(self.live, self.initial)

    def reset(self):
        shutil.rmtree(self.live)
        shutil.copytree(self.initial, self.live)

    def do(self, e, name, **params):
        return e(f"taskwarrior_{name}", params=params)

    def read(self, e, name, **params):
        return self.do(e, name, **params, response_format="json")

    def task(self, e):
        task = {"description": f"{e.choice(VERBS)} {e.choice(THINGS)}", "project": e.choice(PROJECTS)}
        task |= e.maybe(0.6, priority=e.choice("HML")) | e.maybe(0.4, due=e.day(21, 60))
        return task | e.maybe(0.6, tags=e.sample(TAGS, e.randint(1, 2)))

    def some_task(self, e, filter=None):
        usual = e.choice([f"project:{e.choice(PROJECTS)}"] * 3 + [f"+{e.choice(TAGS)}", "priority:H", None])
        tasks = self.read(e, "list", **({"filter": filter or usual} if filter or usual else {}))["tasks"]
        return e.choice(tasks) if tasks else None

    @errand(3)
    def capture(self, e):
        self.do(e, "add", **self.task(e))

    @errand(2)
    def begin(self, e):
        if task := self.some_task(e):
            if e.chance(0.3):
                self.read(e, "get", task_id=str(task["id"]))
            self.do(e, "stop" if task.get("start") else "start", task_id=str(task["id"]))

    @errand(2)
    def finish(self, e):
        if task := self.some_task(e, e.choice(["+ACTIVE", None])):
            if e.chance(0.3):
                self.do(e, "annotate", task_id=str(task["id"]), annotation=e.choice(NOTES))
            self.do(e, "complete", task_id=str(task["id"]))

    @errand(2.5)
    def replan(self, e):
        if task := self.some_task(e):
            changes = [{"priority": e.choice("HML")}, {"due": e.day(21, 60)}, {"project": e.choice(PROJECTS)}]
            changes.append({"remove_tags": task["tags"][:1]} if task.get("tags") else {"add_tags": [e.choice(TAGS)]})
            self.do(e, "modify", task_id=str(task["id"]), **e.choice(changes))
            if e.chance(0.2):
                self.read(e, "get", task_id=str(task["id"]))

    @errand(1)
    def leave_a_note(self, e):
        if task := self.some_task(e):
            self.do(e, "annotate", task_id=str(task["id"]), annotation=e.choice(NOTES))

    @errand(0.6)
    def drop(self, e):
        if task := self.some_task(e):
            self.do(e, "delete", task_id=str(task["id"]))

    @errand(2)
    def take_stock(self, e):
        self.read(e, e.choice(["projects", "tags", "overview"]))
        if e.chance(0.4):
            tasks = self.read(e, "ready", project=e.choice(PROJECTS))["tasks"]
            if len(tasks) > 1 and e.chance(0.5):
                self.read(e, "bulk_get", task_ids=[str(task["id"]) for task in tasks[:2]])


record(Todos())
