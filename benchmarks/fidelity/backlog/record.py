"""npm's `backlog.md` 1.52.0, a project board kept in Markdown files, by Alex Gavrilescu and contributors (MIT).

Its MCP server ran over stdio without Git, with libfaketime on the recorder's clock. The path of the project's
folder, which some answers show, is a fixed one. World: 12 tasks, 2 milestones and 3 documents.
"""

import os
import re
import shutil
import subprocess
from datetime import datetime
from pathlib import Path

from harness import McpServer, errand, record

PROJECT = Path("/tmp/backlog-site")
VERBS = ["Redesign", "Translate", "Speed up", "Document", "Test", "Simplify", "Monitor"]
PARTS = [
    "the home page",
    "the sign-up form",
    "the blog",
    "the pricing table",
    "the site map",
    "the footer",
    "the newsletter",
]
NOTES = ["Asked for by support.", "Keep the old links working.", "Check it on phones too.", "Agree the wording first."]
PEOPLE, LABELS = ["@mira", "@otto", "@sam"], ["frontend", "content", "seo", "backend"]
STATUSES, PRIORITIES = ["To Do", "In Progress", "Done"], ["High", "Medium", "Low"]
DOCUMENTS = ["Style guide", "Release checklist", "Hosting notes", "Tone of voice", "Meeting notes", "Roadmap"]


class Backlog(McpServer):
    writes = "task_(create|edit|archive|complete)|document_(create|update)|milestone_add"

    def start(self, scratch, stack):
        from mcp import StdioServerParameters

        self.scratch = scratch
        PROJECT.mkdir()
        stack.callback(shutil.rmtree, PROJECT)
        program = str(next(Path(os.environ["NODE_PATH"]).glob("backlog.md-*/backlog")))
        setup = [program, "init", "Site", "--no-git", "--defaults", "--integration-mode", "none"]
        subprocess.run(setup, cwd=PROJECT, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        self.tell_time()
        clock = {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(scratch / "clock"),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.connect(StdioServerParameters(command=program, args=["mcp", "start"], cwd=PROJECT, env=clock), stack)

    def tell_time(self):
        (self.scratch / "next").write_text(f"{datetime.now():%Y-%m-%d %H:%M:%S}")
        (self.scratch / "next").replace(self.scratch / "clock")

    def call(self, tool, arguments):
        self.tell_time()
        return super().call(tool, arguments)

    def seed(self, e):
        for name in ("Spring launch", "Summer refresh"):
            e("milestone_add", name=name)
        for status in e.choices(STATUSES, [6, 4, 3], k=12):
            e("task_create", **self.task(e), status=status)
        for title in DOCUMENTS[:3]:
            e("document_create", title=title, content=e.choice(NOTES))

    def files(self):
        return {path: path.read_bytes() for path in PROJECT.rglob("*.md")}

    def save(self):
        self.initial = self.files()

    def reset(self):
        files = self.files()
        for path in files.keys() - self.initial.keys():
            path.unlink()
        for path, content in self.initial.items() - files.items():
            path.write_bytes(content)

    def task(self, e):
        task = {"title": f"{e.choice(VERBS)} {e.choice(PARTS)}", **e.maybe(0.6, description=e.choice(NOTES))}
        task |= e.maybe(0.6, priority=e.choice(PRIORITIES)) | e.maybe(0.5, assignee=[e.choice(PEOPLE)])
        return task | e.maybe(0.5, labels=e.sample(LABELS, e.randint(1, 2)))

    def unknown(self, e):
        return {"id": f"TASK-{e.randint(30, 99)}"}

    def find_task(self, e):
        while True:
            query = e.choice([{}, {"status": e.choice(STATUSES)}, {"status": "To Do"}, {"assignee": e.choice(PEOPLE)}])
            if found := re.findall(r"TASK-\d+", str(e("task_list", **query))):
                return {"id": e.choice(found)}

    @errand(3)
    def add(self, e):
        created = e.slip(0.12, "task_create", self.task(e), {"status": e.choice(["Blocked", "Review"])})
        e("task_view", id=re.search(r"TASK-\d+", created)[0]) if e.chance(0.4) else e("task_list", status="To Do")

    @errand(5)
    def edit(self, e):
        task = self.find_task(e)
        if e.chance(0.3):
            e.slip(0.25, "task_view", task, self.unknown(e))
        changes = [
            {"status": e.choice(STATUSES[1:])},
            {"priority": e.choice(PRIORITIES)},
            {"assignee": [e.choice(PEOPLE)]},
        ]
        changes += [{"labels": e.sample(LABELS, e.randint(1, 2))}, {"description": e.choice(NOTES)}]
        for change in e.sample(changes, e.randint(1, 2)):
            e.slip(0.15, "task_edit", task | change, self.unknown(e))
        e("task_view", **task) if e.chance(0.5) else e("task_list")

    @errand(2)
    def close(self, e):
        task = self.find_task(e)
        if e.chance(0.5):
            e.slip(0.15, "task_archive", task, self.unknown(e))
        elif not e("task_complete", **task):
            e("task_edit", **task, status="Done")
            e("task_complete", **task)
        e("task_list")

    @errand(2)
    def write(self, e):
        if e.chance(0.5):
            e("document_create", title=e.choice(DOCUMENTS[3:]), content=e.choice(NOTES))
        document = {"id": e.choice(re.findall(r"doc-\d+", str(e("document_list"))))}
        if e.chance(0.7):
            e.slip(0.2, "document_update", document | {"content": e.choice(NOTES)}, {"id": f"doc-{e.randint(20, 60)}"})
        e.slip(0.15, "document_view", document, {"id": f"doc-{e.randint(20, 60)}"})


if __name__ == "__main__":
    record(Backlog())
