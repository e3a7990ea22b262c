"""Debian's `redmine` 5.0.4, a project management server by Jean-Philippe Lang and contributors (GPL 2 or later).

Each tool is one request to its REST API as the administrator, on SQLite, with Redmine's default trackers, statuses and
priorities. World: 3 projects, 5 members, 6 versions and 27 issues, with notes and logged time.
"""

import subprocess
from pathlib import Path
from typing import Literal

import httpx
from harness import errand, given, tool
from sessions import Rest, copy_database, launch, record

PORT, HOME = 38542, "/usr/share/redmine"
FRESH = Path("/var/lib/dbconfig-common/sqlite3/redmine/instances/default/redmine_default")
SETUP = """
Setting.rest_api_enabled = '1'
Setting.notified_events = []
User.find(1).update_columns(must_change_passwd: false)
puts User.find(1).api_key
"""
SERVE = f"""
require 'webrick'
webrick = $LOAD_PATH.dup
require './config/environment'
$LOAD_PATH.concat(webrick)
require 'active_support/testing/time_helpers'
include ActiveSupport::Testing::TimeHelpers
app = lambda do |request|
  travel_to Time.parse(File.read(ARGV[0]))
  Rails.application.call(request)
end
Rack::Handler.get('webrick').run(app, Host: '127.0.0.1', Port: {PORT})
"""
PROJECTS = {"storefront": "Storefront", "mobile-app": "Mobile App", "data-platform": "Data Platform"}
PEOPLE = ["Aiko Mori", "Bruno Reis", "Clara Voss", "Dev Anand", "Esi Boateng"]
VERBS = ["Fix", "Speed up", "Document", "Redesign", "Add tests for", "Translate"]
THINGS = [
    "the login form",
    "CSV export",
    "search",
    "the invoice page",
    "push messages",
    "the nightly import",
    "sign-up",
]
NOTES = [
    "Reproduced on staging.",
    "Waiting for design.",
    "Fix is in review.",
    "Customer asked again.",
    "Done, please check.",
]


class Projects(Rest):
    writes = "create_|update_|delete_|log_|add_"
    made_up = rf"{Rest.made_up}|\d{{4}}-\d\d-\d\d"

    def start(self, scratch, stack):
        self.live = scratch / "redmine.db"
        copy_database(FRESH, self.live)
        env = {"RAILS_ENV": "production", "DATABASE_URL": f"sqlite3:{self.live}", "RAILS_LOG_TO_STDOUT": "1"}
        setup = ["env", *map("=".join, env.items()), "ruby", "bin/rails", "runner", SETUP]
        key = subprocess.run(setup, cwd=HOME, check=True, capture_output=True, text=True).stdout.split()[-1]
        launch(stack, ["ruby", "-e", SERVE, scratch / "clock"], PORT, env=env, cwd=HOME)
        headers = {"X-Redmine-API-Key": key}
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{PORT}", headers=headers, timeout=120, trust_env=False)

    def seed(self, e):
        for identifier, name in PROJECTS.items():
            self.request("POST", "/projects.json", {"project": {"identifier": identifier, "name": name}})
        for id, person in enumerate(PEOPLE, 5):
            first, last = person.split()
            user = {"login": first.lower(), "firstname": first, "lastname": last, "mail": f"{first}@corp.example"}
            self.request("POST", "/users.json", {"user": user | {"generate_password": True}})
            for project in PROJECTS:
                membership = {"user_id": id, "role_ids": [e.choice([3, 4, 4])]}
                self.request("POST", f"/projects/{project}/memberships.json", {"membership": membership})
        for project in PROJECTS:
            for name in ("1.0", "1.1"):
                e("create_version", project_id=project, name=name, due_date=e.day(20, 90))
        for _ in range(27):
            id = e("create_issue", **self.issue(e), **e.maybe(0.6, assigned_to_id=e.randint(5, 9)))["issue"]["id"]
            if e.chance(0.5):
                e("update_issue", issue_id=id, status_id=e.choice([2, 2, 3, 5]), **e.maybe(0.6, notes=e.choice(NOTES)))
            if e.chance(0.3):
                e("log_time", issue_id=id, hours=e.choice([0.5, 1, 2, 3.5]), activity_id=9)

    def save(self):
        copy_database(self.live, self.live.with_name("initial"))

    def reset(self):
        copy_database(self.live.with_name("initial"), self.live)

    @tool
    def list_projects(self):
        """List projects."""
        return self.request("GET", "/projects.json")

    @tool
    def list_members(self, project_id: str):
        """List a project's members and their roles."""
        return self.request("GET", f"/projects/{project_id}/memberships.json")

    @tool
    def list_statuses(self):
        """List the statuses that an issue can have."""
        return self.request("GET", "/issue_statuses.json")

    @tool
    def list_issues(
        self,
        project_id: str | None = None,
        status: Literal["open", "closed", "*"] = "open",
        tracker_id: int | None = None,
        assigned_to_id: int | None = None,
        limit: int = 25,
        offset: int = 0,
    ):
        """List issues, the newest first. Trackers: 1 bug, 2 feature, 3 support."""
        filters = given(project_id=project_id, status_id=status, tracker_id=tracker_id, assigned_to_id=assigned_to_id)
        return self.request("GET", "/issues.json", **filters, limit=limit, offset=offset)

    @tool
    def get_issue(self, issue_id: int):
        """Get an issue with its history and watchers."""
        return self.request("GET", f"/issues/{issue_id}.json", include="journals,watchers")

    @tool
    def create_issue(
        self,
        project_id: str,
        subject: str,
        tracker_id: int = 1,
        priority_id: int = 2,
        description: str | None = None,
        assigned_to_id: int | None = None,
        due_date: str | None = None,
    ):
        """Create an issue. Priorities go from 1 (low) to 5 (immediate)."""
        issue = given(project_id=project_id, subject=subject, tracker_id=tracker_id, priority_id=priority_id)
        more = given(description=description, assigned_to_id=assigned_to_id, due_date=due_date)
        return self.request("POST", "/issues.json", {"issue": issue | more})

    @tool
    def update_issue(
        self,
        issue_id: int,
        status_id: int | None = None,
        priority_id: int | None = None,
        assigned_to_id: int | None = None,
        fixed_version_id: int | None = None,
        done_ratio: int | None = None,
        notes: str | None = None,
    ):
        """Change an issue, or add a note to it."""
        issue = given(status_id=status_id, priority_id=priority_id, assigned_to_id=assigned_to_id)
        more = given(fixed_version_id=fixed_version_id, done_ratio=done_ratio, notes=notes)
        return self.request("PUT", f"/issues/{issue_id}.json", {"issue": issue | more})

    @tool
    def delete_issue(self, issue_id: int):
        """Delete an issue."""
        return self.request("DELETE", f"/issues/{issue_id}.json")

    @tool
    def add_watcher(self, issue_id: int, user_id: int):
        """Have a user watch an issue."""
        return self.request("POST", f"/issues/{issue_id}/watchers.json", {"user_id": user_id})

    @tool
    def list_versions(self, project_id: str):
        """List a project's versions."""
        return self.request("GET", f"/projects/{project_id}/versions.json")

    @tool
    def create_version(self, project_id: str, name: str, due_date: str | None = None):
        """Create a version."""
        version = given(name=name, due_date=due_date)
        return self.request("POST", f"/projects/{project_id}/versions.json", {"version": version})

    @tool
    def list_time_entries(self, project_id: str | None = None, issue_id: int | None = None):
        """List logged time."""
        return self.request("GET", "/time_entries.json", project_id=project_id, issue_id=issue_id)

    @tool
    def log_time(self, issue_id: int, hours: float, activity_id: int, comments: str | None = None):
        """Log time on an issue. Activities: 8 design, 9 development."""
        entry = given(issue_id=issue_id, hours=hours, activity_id=activity_id, comments=comments)
        return self.request("POST", "/time_entries.json", {"time_entry": entry})

    def issue(self, e):
        thing = e.choice(THINGS)
        return {
            "project_id": e.choice(list(PROJECTS)),
            "subject": f"{e.choice(VERBS)} {thing}",
            "tracker_id": e.randint(1, 3),
            **e.maybe(0.5, priority_id=e.randint(1, 4)),
            **e.maybe(0.7, description=f"Several users have asked about {thing}."),
            **e.maybe(0.3, due_date=e.day(14, 60)),
        }

    def some_issue(self, e, project=None):
        project = project or e.choice(e("list_projects")["projects"] if e.chance(0.15) else [{}]).get("identifier")
        more = e.choice([{}, {}, {"tracker_id": e.randint(1, 3)}, {"limit": 5}, {"status": "*"}])
        issues = e("list_issues", project_id=project or e.choice(list(PROJECTS)), **more)["issues"]
        return e.choice(issues) if issues else None

    @errand(2)
    def file_an_issue(self, e):
        issue = self.issue(e)
        if e.chance(0.5):
            members = e("list_members", project_id=issue["project_id"])["memberships"]
            issue["assigned_to_id"] = e.choice(members)["user"]["id"]
        if (made := e.slip(0.1, "create_issue", issue, {"due_date": "next Friday"})) and e.chance(0.3):
            e("add_watcher", issue_id=made["issue"]["id"], user_id=e.randint(5, 9))

    @errand(3)
    def move_along(self, e):
        if issue := self.some_issue(e):
            if e.chance(0.4):
                e("get_issue", issue_id=issue["id"])
            if e.chance(0.2):
                e("list_statuses")
            changes = [{"status_id": e.choice([2, 3, 5])}, {"priority_id": e.randint(1, 4)}, {"done_ratio": 50}]
            e("update_issue", issue_id=issue["id"], **e.choice(changes), **e.maybe(0.5, notes=e.choice(NOTES)))
            if e.chance(0.25):
                e("get_issue", issue_id=issue["id"])

    @errand(1.5)
    def reassign(self, e):
        leaving, covering = e.sample(range(5, 10), 2)
        for issue in e("list_issues", assigned_to_id=leaving)["issues"][:2]:
            e("update_issue", issue_id=issue["id"], assigned_to_id=covering)

    @errand(1.5)
    def plan_a_release(self, e):
        project = e.choice(list(PROJECTS))
        version = e.choice(e("list_versions", project_id=project)["versions"])
        if e.chance(0.35):
            made = e("create_version", project_id=project, name=f"2.{e.randint(0, 5)}", due_date=e.day(60, 120))
            version = made["version"] if made else version
        if issue := self.some_issue(e, project):
            e("update_issue", issue_id=issue["id"], fixed_version_id=version["id"])

    @errand(1.5)
    def book_hours(self, e):
        if issue := self.some_issue(e):
            hours, comment = e.choice([0.5, 1, 1.5, 2, 4]), e.choice(["Pairing", "Review", "Investigation"])
            e(
                "log_time",
                issue_id=issue["id"],
                hours=hours,
                activity_id=e.choice([8, 9]),
                **e.maybe(0.6, comments=comment),
            )
            if e.chance(0.4):
                e("list_time_entries", issue_id=issue["id"])

    @errand(0.7)
    def report(self, e):
        e("list_time_entries", project_id=e.choice(list(PROJECTS)))
        e("list_issues", limit=10)
        if e.chance(0.5):
            e("list_issues", limit=10, offset=10)

    @errand(0.4)
    def drop_an_issue(self, e):
        if issues := e("list_issues", status="closed")["issues"]:
            e("delete_issue", issue_id=e.choice(issues)["id"])


record(Projects())
