"""An MCP server for the Roundup issue tracker (MIT), whose REST API it calls in process: python tracker.py FOLDER

Each tool is one request. It gives the records without the API's envelope. A new folder gets a tracker with 12 users
and 60 issues.
"""

from __future__ import annotations

import contextlib
import json
import random
import sys
from pathlib import Path
from typing import Any

import httpx
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from roundup.admin import AdminTool
from roundup.cgi.wsgi_handler import RequestDispatcher

SITE = "http://tracker.example"
PEOPLE = ["ada", "ben", "cyd", "dev", "eli", "fay", "gus", "hal", "ivo", "jun", "kay", "lou"]
VERBS = ["Crash in", "Slow", "Typo in", "Redesign", "Translate", "Document"]
THINGS = ["login", "search", "export", "billing", "sign-up", "the importer", "reports", "settings"]
FIELDS = "title,status,priority,assignedto"
READS, WRITES = (ToolAnnotations(read_only_hint=reads, open_world_hint=False) for reads in (True, False))

home = Path(sys.argv[1])
is_new = not home.exists()
if is_new:
    settings = f"tracker_web={SITE}/,mail_domain=tracker.example,mail_host=localhost,mail_debug={home}/mail.txt"
    with contextlib.redirect_stdout(sys.stderr):
        admin = AdminTool()
        admin.force = True
        admin.do_install(str(home), ["install", "classic", "sqlite", f"{settings},password_pbkdf2_default_rounds=1000"])
        admin.do_initialise(str(home), ["initialise", "invented"])
dispatcher = RequestDispatcher(str(home))


def application(environ: dict[str, Any], start_response: Any) -> list[bytes]:
    """Roundup sends its body through WSGI's `write`, which httpx does not read."""
    body: list[bytes] = []
    dispatcher(environ, lambda *response: start_response(*response) and body.append)
    return body


headers = {"X-Requested-With": "rest", "Origin": SITE, "Referer": f"{SITE}/", "Accept": "application/json"}
transport = httpx.WSGITransport(application)
client = httpx.Client(transport=transport, base_url=f"{SITE}/rest/data", auth=("admin", "invented"), headers=headers)
server = MCPServer("tracker", log_level="ERROR")


def request(method: str, path: str, **options: Any) -> Any:
    response = client.request(method, path, **options)
    if response.is_error:
        raise ToolError(response.json()["error"]["msg"])
    return response.json()["data"]


def record(path: str, fields: str) -> str:
    data = request("GET", path, params={"@fields": fields, "@verbose": 2})
    return json.dumps({"id": data["id"], "link": data["link"], **data["attributes"]})


@server.tool(annotations=READS, structured_output=False)
def list_issues(page: int = 1) -> str:
    """List issues, the newest first, ten to a page."""
    query = {"@fields": FIELDS, "@verbose": 2, "@sort": "-id", "@page_size": 10, "@page_index": page}
    return json.dumps(request("GET", "/issue", params=query)["collection"])


@server.tool(annotations=READS, structured_output=False)
def get_issue(issue_id: str) -> str:
    """Get an issue."""
    return record(f"/issue/{issue_id}", FIELDS)


@server.tool(annotations=READS, structured_output=False)
def get_user(user_id: str) -> str:
    """Get a user."""
    return record(f"/user/{user_id}", "username,realname,address,phone")


@server.tool(annotations=WRITES, structured_output=False)
def create_issue(title: str, priority: str, assignedto: str) -> str:
    """Create an issue. Priorities go from 1 (critical) to 5 (wish); `assignedto` is a user's id."""
    made = request("POST", "/issue", json={"title": title, "priority": priority, "assignedto": assignedto})
    return get_issue(made["id"])


@server.tool(annotations=WRITES, structured_output=False)
def update_issue(issue_id: str, status: str | None = None, assignedto: str | None = None) -> str:
    """Change an issue. Statuses go from 1 (unread) to 8 (resolved)."""
    changes = {name: value for name, value in {"status": status, "assignedto": assignedto}.items() if value}
    version = request("GET", f"/issue/{issue_id}")["@etag"]
    request("PUT", f"/issue/{issue_id}", json=changes, headers={"If-Match": version})
    return get_issue(issue_id)


if is_new:
    draw = random.Random(0)
    for name in PEOPLE:
        user = {"username": name, "realname": name.title(), "address": f"{name}@tracker.example", "roles": "User"}
        request("POST", "/user", json=user | {"phone": str(draw.randint(2000, 2999))})
    for number in range(1, 61):
        create_issue(f"{draw.choice(VERBS)} {draw.choice(THINGS)}", str(draw.randint(1, 5)), str(draw.randint(3, 14)))
        if draw.random() < 0.4:
            update_issue(str(number), status=draw.choice("3568"))
server.run()
