"""PyPI's `basic-memory` 0.24.1, a wiki of linked Markdown notes, by Basic Machines (AGPL 3.0 or later).

The tools and their answers are those of its own MCP server, and the sessions ask for JSON where there is a choice. It
ran on SQLite, with semantic search, file watching, updates and analytics off. World: 18 notes in 4 folders, most with
a link to another. Uuids are random.
"""

import os
import shutil

from anyio.from_thread import start_blocking_portal
from harness import UUID, McpServer, errand
from sessions import copy_database, record

SUBJECTS = ["Billing", "Search", "Checkout", "Backups", "Onboarding", "Mailer", "Reporting", "Login"]
KINDS = {
    "runbooks": ["Restart", "Failover", "Rollback"],
    "decisions": ["Vendor Choice", "Retention Policy", "Ownership"],
    "meetings": ["Kickoff", "Retro", "Review"],
    "guides": ["Overview", "Setup", "Glossary"],
}
FACTS = [
    "[decision] Keep the current vendor for another year",
    "[risk] Only one person knows the procedure",
    "[todo] Add an alert for slow responses",
    "[fact] The nightly job takes about forty minutes",
    "[tip] Check the dashboard before restarting",
    "[question] Who approves changes in production",
]
TAGS, OWNERS = ["ops", "product", "security", "draft"], ["Ana", "Ben", "Chen", "Dara"]
USED = (
    "write_note read_note edit_note move_note delete_note search_notes list_directory recent_activity build_context "
    "cat grep find"
)
OFF = ["SEMANTIC_SEARCH_ENABLED", "INDEX_CHANGES", "AUTO_UPDATE", "LOGFIRE_ENABLED"]


class Notes(McpServer):
    writes = "write_|edit_|move_|delete_"
    made_up = UUID + r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?"

    def start(self, scratch, stack):
        self.scratch, self.database = scratch, scratch / ".basic-memory/memory.db"
        os.environ |= {f"BASIC_MEMORY_{name}": "false" for name in OFF} | {"BASIC_MEMORY_NO_PROMOS": "1"}
        os.environ |= {"HOME": str(scratch), "BASIC_MEMORY_HOME": str(scratch / "live")}
        os.environ |= {"BASIC_MEMORY_FORCE_LOCAL": "true", "FASTMCP_CHECK_FOR_UPDATES": "off"}
        import basic_memory.mcp.tools  # noqa: F401
        from basic_memory.mcp.server import mcp
        from fastmcp import Client
        from loguru import logger

        logger.remove()
        self.portal = stack.enter_context(start_blocking_portal())
        self.client = stack.enter_context(self.portal.wrap_async_context_manager(Client(mcp, mode="legacy"))).session

    def tools(self):
        return [tool for tool in super().tools() if tool["name"] in USED.split()]

    def call(self, tool, arguments):
        """Make a call, then let the server finish writing files, as it would in the seconds before the next."""
        from basic_memory.index.local_schedulers import drain_background_tasks
        from basic_memory.index.note_content_materialization import drain_pending_materializations

        result = super().call(tool, arguments)
        self.portal.call(drain_pending_materializations)
        self.portal.call(drain_background_tasks)
        return result

    def refused(self, value):
        return isinstance(value, dict) and bool(value.get("error"))

    def seed(self, e):
        titles = []
        while len(titles) < 18:
            if (note := self.note(e, titles))["title"] not in titles:
                self.ask(e, "write_note", **note)
                titles.append(note["title"])
        self.titles = titles

    def save(self):
        shutil.copytree(self.scratch / "live", self.scratch / "initial")
        copy_database(self.database, self.scratch / "initial.db")

    def reset(self):
        shutil.rmtree(self.scratch / "live")
        shutil.copytree(self.scratch / "initial", self.scratch / "live")
        copy_database(self.scratch / "initial.db", self.database)

    def ask(self, e, tool, **arguments):
        return e(tool, **arguments, output_format="json")

    def note(self, e, others, suffix=""):
        folder = e.choice(list(KINDS))
        title = f"{e.choice(SUBJECTS)} {e.choice(KINDS[folder])}{suffix}"
        lines = [f"# {title}", "", f"Written by {e.choice(OWNERS)}.", "", "## Observations"]
        lines += [f"- {fact}" for fact in e.sample(FACTS, e.randint(1, 2))]
        if others and e.chance(0.6):
            lines += ["", "## Relations", f"- relates_to [[{e.choice(others)}]]"]
        return {"title": title, "content": "\n".join(lines), "directory": folder, **e.maybe(0.7, tags=[e.choice(TAGS)])}

    def some_note(self, e):
        if e.chance(0.5):
            notes = self.ask(e, "search_notes", query=e.choice(SUBJECTS), **e.maybe(0.4, page_size=5))["results"]
        else:
            notes = self.ask(e, "list_directory", dir_name=f"/{e.choice(list(KINDS))}")["nodes"]
        return e.choice(notes) if notes else None

    @errand(3)
    def write_up(self, e):
        note = self.note(e, self.titles)
        if note["title"] in self.titles or e.chance(0.6):
            note = self.note(e, self.titles, f" {e.day(-20, 0)}")
        written = self.ask(e, "write_note", **note)
        if written and e.chance(0.2):
            self.ask(e, "read_note", identifier=written["permalink"])

    @errand(3)
    def add_to_a_note(self, e):
        if note := self.some_note(e):
            if e.chance(0.4):
                self.ask(e, "read_note", identifier=note["permalink"])
            if e.chance(0.7):
                change = {"operation": "append", "content": f"\n- {e.choice(FACTS)}"}
            else:
                change = {"operation": "find_replace", "find_text": "Written by", "content": "Maintained by"}
            self.ask(e, "edit_note", identifier=note["permalink"], **change)

    @errand(2.5)
    def look_something_up(self, e):
        if note := self.some_note(e):
            if e.chance(0.3):
                e("build_context", url=f"memory://{note['permalink']}", timeframe="365d")
            elif e.chance(0.3):
                e("cat", identifier=note["permalink"])
            else:
                self.ask(e, "read_note", identifier=note["permalink"])

    @errand(1.5)
    def tidy_up(self, e):
        if note := self.some_note(e):
            if e.chance(0.6):
                self.ask(e, "move_note", identifier=note["permalink"], destination_folder="archive")
            else:
                self.ask(e, "delete_note", identifier=note["permalink"])

    @errand(1.2)
    def catch_up(self, e):
        if e.chance(0.35):
            self.ask(e, "recent_activity", timeframe="365d", page_size=5)
        elif e.chance(0.5):
            e("grep", pattern=e.choice(["vendor", "dashboard", "nightly", "alert"]), page_size=5)
        else:
            e("find", name=f"{e.choice(SUBJECTS)}*")


record(Notes())
