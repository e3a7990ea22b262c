"""Debian's `shaarli` 0.12.1, a bookmarking service by Sébastien Sauvage and the Shaarli community (zlib licence).

Each tool is one request to its REST API, with update checks, thumbnails and page fetching switched off. World: a team's
26 links and 3 notes, under about a dozen tags.
"""

import base64
import hmac
import json
import shutil
import time
from pathlib import Path
from typing import Literal

import httpx
from harness import errand, given, tool
from sessions import Rest, launch, record

PORT, HOME, SECRET = 38551, Path("/usr/share/shaarli"), "an-invented-secret"
TOPICS = {
    "postgres": ["Index bloat", "Logical replication", "Query plans", "Connection pools"],
    "python": ["Type hints", "Packaging", "Async generators", "Profiling"],
    "design": ["Colour contrast", "Empty states", "Form layout", "Icon grids"],
    "security": ["Passkeys", "Key rotation", "Threat models", "Audit trails"],
    "hiring": ["Work samples", "Interview rubrics", "Onboarding plans"],
    "testing": ["Flaky tests", "Contract tests", "Load tests"],
}
FORMS = ["{} explained", "{} in practice", "A guide to {}", "Lessons from {}", "{}: a checklist"]
SITES = ["blog.example.org", "docs.example.com", "weekly.example.net", "talks.example.org"]
LABELS = ["toread", "reference", "video", "howto", "favourite"]
RENAMED = {"toread": "later", "howto": "tutorial", "video": "talk", "favourite": "starred", "postgres": "database"}
REMARKS = ["Shared by Mina at stand-up.", "Good diagrams.", "Skip the first half.", "Useful for the spring release."]
NOTES = ["Reading group", "Conference ideas", "Tools to try", "Newsletter draft", "Questions for the vendor"]
Visibility = Literal["all", "public", "private"]


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def sign(request):
    claims = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS512"}, {"iat": int(time.time())}))
    request.headers["Authorization"] = (
        f"Bearer {claims}.{encoded(hmac.digest(SECRET.encode(), claims.encode(), 'sha512'))}"
    )
    return request


class Bookmarks(Rest):
    writes = "add_|update_|delete_|rename_"
    made_up = rf'{Rest.made_up}|(?:(?<=shorturl\\":\\")|(?<=shaare\\\\/))[\w-]{{6}}'

    def start(self, scratch, stack):
        self.live = scratch / "data"
        self.live.mkdir()
        files = ["datastore", "ban_file", "updates", "log", "history", "page_cache"]
        settings = {
            "resource": {name: str(self.live / name) for name in files} | {"data_dir": str(self.live)},
            "general": {"title": "Team links", "timezone": "UTC", "retrieve_description": False},
            "credentials": {"login": "team", "salt": "", "hash": ""},
            "api": {"enabled": True, "secret": SECRET},
            "updates": {"check_updates": False},
            "thumbnails": {"mode": "none"},
        }
        (scratch / "config.json.php").write_text(f"<?php /*\n{json.dumps(settings)}\n*/ ?>")
        index = (HOME / "index.php").read_text().replace("__DIR__", f"'{HOME}'")
        (scratch / "index.php").write_text(index.replace("ConfigManager()", f"ConfigManager('{scratch}/config')"))
        serve = ["php", "-d", f"session.save_path={scratch}", "-S", f"127.0.0.1:{PORT}", scratch / "index.php"]
        launch(stack, serve, PORT, scratch / "clock", cwd=HOME)
        url = f"http://127.0.0.1:{PORT}/api/v1"
        self.client = httpx.Client(base_url=url, auth=sign, timeout=120, trust_env=False)

    def seed(self, e):
        for example in e("list_links"):
            e("delete_link", link_id=example["id"])
        links = {link["url"]: link for link in (self.link(e) for _ in range(40))}
        for number, link in enumerate(list(links.values())[:26]):
            e("add_link", **link)
            if number % 9 == 5:
                e("add_note", **self.note(e))

    def save(self):
        shutil.copytree(self.live, self.live.with_name("initial"))

    def reset(self):
        shutil.copytree(self.live.with_name("initial"), self.live, dirs_exist_ok=True)

    @tool
    def get_info(self):
        """Get the number of links and the instance's settings."""
        return self.request("GET", "/info")

    @tool
    def list_links(self, tag: str | None = None, visibility: Visibility = "all", limit: int = 20, offset: int = 0):
        """List links, the newest first."""
        return self.request("GET", "/links", searchtags=tag, visibility=visibility, limit=limit, offset=offset)

    @tool
    def search_links(self, query: str, limit: int = 20):
        """Find links by words in their title, description, address or tags."""
        return self.request("GET", "/links", searchterm=query, limit=limit)

    @tool
    def get_link(self, link_id: int):
        """Get a link."""
        return self.request("GET", f"/links/{link_id}")

    @tool
    def add_link(
        self, url: str, title: str, description: str | None = None, tags: list[str] | None = None, private: bool = False
    ):
        """Save a link. An address can be saved only once."""
        link = given(url=url, title=title, description=description, tags=tags, private=private)
        return self.request("POST", "/links", link)

    @tool
    def add_note(self, title: str, description: str, tags: list[str] | None = None, private: bool = False):
        """Save a note: a link without an address of its own."""
        return self.request("POST", "/links", given(title=title, description=description, tags=tags, private=private))

    @tool
    def update_link(self, link_id: int, url: str, title: str, description: str, tags: list[str], private: bool):
        """Replace a link's fields."""
        link = given(url=url, title=title, description=description, tags=tags, private=private)
        return self.request("PUT", f"/links/{link_id}", link)

    @tool
    def delete_link(self, link_id: int):
        """Delete a link."""
        return self.request("DELETE", f"/links/{link_id}")

    @tool
    def list_tags(self, visibility: Visibility = "all"):
        """List tags, the most used first."""
        return self.request("GET", "/tags", visibility=visibility)

    @tool
    def get_tag(self, name: str):
        """Get a tag and how often it is used."""
        return self.request("GET", f"/tags/{name}")

    @tool
    def rename_tag(self, name: str, new_name: str):
        """Rename a tag on every link."""
        return self.request("PUT", f"/tags/{name}", {"name": new_name})

    @tool
    def delete_tag(self, name: str):
        """Remove a tag from every link."""
        return self.request("DELETE", f"/tags/{name}")

    @tool
    def get_history(self, limit: int = 10):
        """List the latest changes."""
        return self.request("GET", "/history", limit=limit)

    def link(self, e):
        topic = e.choice(list(TOPICS))
        subject, form = e.choice(TOPICS[topic]), e.choice(FORMS)
        month = f"{e.randint(2024, 2025)}/{e.randint(1, 12):02}"
        return {
            "url": f"https://{e.choice(SITES)}/{month}/{subject.lower().replace(' ', '-')}",
            "title": form.format(subject if form.startswith("{") else subject.lower()),
            "tags": [topic, *e.sample(LABELS, e.choice([0, 1, 1, 2]))],
            **e.maybe(0.6, description=e.choice(REMARKS)),
            **e.maybe(0.2, private=True),
        }

    def note(self, e):
        subject = e.choice(TOPICS[e.choice(list(TOPICS))])
        text = f"Start with {subject.lower()}."
        return {"title": e.choice(NOTES), "description": text, "tags": ["notes"], **e.maybe(0.5, private=True)}

    def some_link(self, e):
        topic = e.choice(list(TOPICS))
        if e.chance(0.3):
            links = e("search_links", query=e.choice(TOPICS[topic]).split()[0].lower())
        else:
            filters = [{"tag": topic}, {"tag": topic}, {"tag": e.choice(LABELS)}, {"limit": 10}, {}]
            links = e("list_links", **e.choice([*filters, {"visibility": "private"}]))
        return e.choice(links) if links else None

    def edit(self, e, link, **changes):
        fields = {name: link[name] for name in ("url", "title", "description", "tags", "private")}
        e("update_link", link_id=link["id"], **fields | changes)

    @errand(3)
    def save_a_link(self, e):
        link = self.link(e)
        if e.chance(0.3):
            e("list_links", tag=link["tags"][0])
        elif e.chance(0.2):
            e("list_tags")
        e("add_link", **link)

    @errand(0.8)
    def jot_down(self, e):
        e("add_note", **self.note(e))

    @errand(3)
    def tidy_a_link(self, e):
        if link := self.some_link(e):
            label = e.choice(LABELS)
            tags = [tag for tag in link["tags"] if tag != label] if label in link["tags"] else [*link["tags"], label]
            changes = [{"tags": tags}, {"tags": tags}, {"description": e.choice(REMARKS)}]
            self.edit(e, link, **e.choice([*changes, {"private": not link["private"]}]))
            if e.chance(0.2):
                e("get_link", link_id=link["id"])

    @errand(1.5)
    def look_up(self, e):
        if (link := self.some_link(e)) and e.chance(0.6):
            e("get_link", link_id=link["id"])

    @errand(1)
    def drop_a_dead_link(self, e):
        if link := self.some_link(e):
            e("delete_link", link_id=link["id"])

    @errand(0.8)
    def tidy_tags(self, e):
        names = [tag["name"] for tag in e("list_tags")]
        if (old := [name for name in names if name in RENAMED]) and e.chance(0.65):
            e("rename_tag", name=(name := e.choice(old)), new_name=RENAMED[name])
        else:
            e("delete_tag", name=names[-1])

    @errand(1)
    def write_a_digest(self, e):
        if e.chance(0.5):
            e("get_info")
        e("list_links", visibility="public", limit=10)
        if e.chance(0.3):
            e("list_links", visibility="public", limit=10, offset=10)
        if e.chance(0.4):
            e("get_tag", name=e.choice(list(TOPICS)))
        if e.chance(0.4):
            e("get_history")


record(Bookmarks())
