"""npm's `@stevestomp/ohno-mcp` 0.20.0, an MCP server for epics, stories and tasks, by stevestomp (MIT).

It ran on Node 20, over stdio. World: 3 epics, 6 stories and 18 tasks, some of them under way or depending on others.
"""

import os
import shutil
import time
from pathlib import Path

from harness import McpServer, errand, record

EPICS = {
    "Checkout": ["Pay by card", "Guest orders"],
    "Search": ["Filters", "Suggestions"],
    "Accounts": ["Sign-in", "Profiles"],
}
VERBS = ["Design", "Build", "Test", "Document", "Review", "Measure", "Translate", "Fix"]
PARTS = ["the form", "the endpoint", "the error page", "the cache", "the emails", "the migration", "the audit log"]
NOTES = ["Waiting for design", "Needs a decision", "The vendor is late", "Agreed in planning", "See the ticket"]
KINDS, PRIORITIES = ["feature", "bug", "chore", "spike", "test"], ["P0", "P1", "P2", "P3"]


class Tracker(McpServer):
    writes = "create_|update_|set_|resolve_|add_|remove_|archive_"
    made_up = McpServer.made_up + "|[a-z]{3,5}-[0-9a-f]{8}"

    def start(self, scratch, stack):
        from mcp import StdioServerParameters

        self.scratch = scratch
        self.tell_time()
        server = Path(os.environ["NODE_PATH"], "@stevestomp/ohno-mcp/dist/server.js")
        arguments = [Path(__file__).with_name("launch.mjs"), server, scratch / "clock", scratch / "reset"]
        environment = {"OHNO_DB_PATH": str(scratch / "live.db")}
        self.connect(StdioServerParameters(command="node", args=list(map(str, arguments)), env=environment), stack)

    def tell_time(self):
        (self.scratch / "clock").write_text(str(int(time.time() * 1000)))

    def call(self, tool, arguments):
        self.tell_time()
        return super().call(tool, arguments)

    def seed(self, e):
        tasks = []
        for (epic, stories), priority in zip(EPICS.items(), PRIORITIES):
            epic_id = e("create_epic", title=epic, priority=priority)["epic_id"]
            for story in stories:
                story_id = e("create_story", title=story, epic_id=epic_id)["story_id"]
                tasks += [e("create_task", story_id=story_id, **self.task(e))["task_id"] for _ in range(3)]
        for task, status in zip(e.sample(tasks, 7), ["in_progress"] * 3 + ["review"] * 2 + ["done"] * 2):
            e("update_task_status", task_id=task, status=status)
        for index in (1, 7, 13):
            e("add_dependency", task_id=tasks[index], depends_on_task_id=tasks[index - 1])
        e("set_blocker", task_id=tasks[5], reason=NOTES[0])

    def save(self):
        shutil.copy(self.scratch / "live.db", self.scratch / "initial.db")

    def reset(self):
        shutil.copy(self.scratch / "initial.db", self.scratch / "live.db")
        (self.scratch / "reset").touch()

    def refused(self, value):
        return isinstance(value, dict) and ("error" in value or value.get("success") is False)

    def task(self, e):
        task = {"title": f"{e.choice(VERBS)} {e.choice(PARTS)}", **e.maybe(0.6, task_type=e.choice(KINDS))}
        return task | e.maybe(0.5, estimate_hours=e.randint(1, 12)) | e.maybe(0.3, description=e.choice(NOTES))

    def unknown(self, e, kind):
        return {f"{kind}_id": f"{kind}-{e.word('0123456789abcdef', 8)}"}

    def find_tasks(self, e):
        while True:
            status = e.choice(["todo", "todo", "in_progress", "review"])
            query = e.choice([{"status": status}, {"status": status}, {"priority": e.choice(PRIORITIES[:3])}, {}])
            if tasks := e("get_tasks", **query, **e.maybe(0.2, limit=e.randint(3, 8)))["tasks"]:
                return [task["id"] for task in tasks]

    def read_task(self, e, task):
        e.slip(0.12, "get_task", {"task_id": task, **e.maybe(0.25, fields="full")}, self.unknown(e, "task"))

    @errand(4)
    def work(self, e):
        task = e.choice(self.find_tasks(e))
        changes = {
            "update_task_status": {"status": e.choice(["in_progress", "review", "done"])},
            "update_task_progress": {"progress_percent": e.randint(1, 9) * 10},
            "update_task": e.choice([{"estimate_hours": e.randint(1, 20)}, {"title": self.task(e)["title"]}]),
        }
        for tool in e.sample(list(changes), e.randint(1, 2)):
            e.slip(0.2, tool, {"task_id": task, **changes[tool]}, self.unknown(e, "task"))
        self.read_task(e, task) if e.chance(0.75) else self.find_tasks(e)

    @errand(3)
    def plan(self, e):
        epic = e.choice(e("get_epics")["epics"])["id"]
        if e.chance(0.4):
            story = e("create_story", title=e.choice(["Receipts", "Sorting", "Avatars", "Exports"]), epic_id=epic)[
                "story_id"
            ]
        else:
            story = e.choice(e("list_stories", epic_id=epic)["stories"])["id"]
        task = e("create_task", story_id=story, **self.task(e))["task_id"]
        if e.chance(0.35):
            e.slip(0.25, "update_story", {"story_id": story, "description": e.choice(NOTES)}, self.unknown(e, "story"))
            e.slip(0.2, "get_story", {"story_id": story}, self.unknown(e, "story"))
        self.read_task(e, task)

    @errand(2)
    def block(self, e):
        if e.chance(0.6) or not (blocked := e("get_blocked_tasks")["tasks"]):
            task = e.choice(self.find_tasks(e))
            e.slip(0.2, "set_blocker", {"task_id": task, "reason": e.choice(NOTES)}, self.unknown(e, "task"))
        else:
            task = e.choice(blocked)["id"]
            e.slip(0.2, "resolve_blocker", {"task_id": task}, self.unknown(e, "task"))
        self.read_task(e, task) if e.chance(0.5) else e("get_blocked_tasks")

    @errand(2)
    def link(self, e):
        if len(tasks := self.find_tasks(e)) < 2:
            return
        link = dict(zip(["task_id", "depends_on_task_id"], e.sample(tasks, 2)))
        e.slip(0.2, "add_dependency", link, self.unknown(e, "task"))
        if e.chance(0.15):
            e("add_dependency", **link)
        if e.chance(0.3):
            e.slip(0.3, "remove_dependency", link, self.unknown(e, "task"))
        e("get_task_dependencies", task_id=link["task_id"])


if __name__ == "__main__":
    record(Tracker())
