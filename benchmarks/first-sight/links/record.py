"""PyPI's `buku` 5.0, a bookmark manager, by Arun Prakash Jana and contributors (GPL 3.0 or later).

Each tool is one request to the REST API of its `bukuserver`, on SQLite, with the fetching of pages off. World: 24
tagged bookmarks. A bookmark's id is its index.
"""

import os
import sys

import httpx
from harness import errand, given, refuse_network, tool
from sessions import Rest, copy_database, record

TOPICS = ["postgres", "kubernetes", "python", "terraform", "accessibility", "caching", "testing", "observability"]
FORMS = ["{} in practice", "A short guide to {}", "Ten {} pitfalls", "{} cheat sheet", "How we scaled {}", "{} FAQ"]
SITES = ["blog.northwind.example", "docs.acme.example", "weekly.devnotes.example", "talks.confhub.example"]
LABELS = ["to-read", "reference", "onboarding", "video", "team-pick"]
RENAMES = {"to-read": "unread", "reference": "docs", "video": "talk", "team-pick": "recommended"}
REMARKS = ["Shared in the platform channel", "Good diagrams", "Useful for the migration", "A bit dated, still right"]


class Links(Rest):
    writes = "add_|update_|retag_|delete_|replace_"

    def start(self, scratch, stack):
        self.live, self.initial = scratch / "live.db", scratch / "initial.db"
        os.environ |= {"HOME": str(scratch), "BUKUSERVER_AUTOFETCH": "false"}
        sys.addaudithook(refuse_network)
        from bukuserver.server import create_app

        transport = httpx.WSGITransport(create_app(str(self.live)))
        self.client = httpx.Client(transport=transport, base_url="http://buku.example/api")

    def seed(self, e):
        for _ in range(24):
            e("add_bookmark", **self.bookmark(e))

    def save(self):
        copy_database(self.live, self.initial)

    def reset(self):
        copy_database(self.initial, self.live)

    @tool
    def list_bookmarks(self):
        """List all bookmarks."""
        return self.request("GET", "/bookmarks")

    @tool
    def search_bookmarks(self, keywords: list[str], all_keywords: bool | None = None):
        """Find bookmarks with any, or all, of the keywords in their URL, title, tags or description."""
        return self.request("GET", "/bookmarks/search", keywords=keywords, all_keywords=all_keywords)

    @tool
    def get_bookmark(self, index: int):
        """Get a bookmark."""
        return self.request("GET", f"/bookmarks/{index}")

    @tool
    def get_bookmark_range(self, start_index: int, end_index: int):
        """Get the bookmarks from one index to another."""
        return self.request("GET", f"/bookmarks/{start_index}/{end_index}")

    @tool
    def add_bookmark(self, url: str, title: str, tags: list[str] | None = None, description: str | None = None):
        """Save a bookmark."""
        body = given(url=url, title=title, tags=tags, description=description, fetch=False)
        return self.request("POST", "/bookmarks", body)

    @tool
    def update_bookmark(
        self, index: int, title: str | None = None, tags: list[str] | None = None, description: str | None = None
    ):
        """Replace a bookmark's title, tags or description."""
        body = given(title=title, tags=tags, description=description, fetch=False)
        return self.request("PUT", f"/bookmarks/{index}", body)

    @tool
    def retag_bookmark(self, index: int, tags: list[str], remove: bool = False):
        """Add tags to a bookmark, or remove them from it."""
        return self.request("PUT", f"/bookmarks/{index}/{index}", {index: {"tags": tags, "del_tags": remove}})

    @tool
    def delete_bookmark(self, index: int):
        """Delete a bookmark."""
        return self.request("DELETE", f"/bookmarks/{index}")

    @tool
    def list_tags(self):
        """List the tags in use."""
        return self.request("GET", "/tags")

    @tool
    def get_tag(self, tag: str):
        """Count a tag's bookmarks."""
        return self.request("GET", f"/tags/{tag}")

    @tool
    def replace_tag(self, tag: str, new_tags: list[str]):
        """Replace a tag on all bookmarks."""
        return self.request("PUT", f"/tags/{tag}", {"tags": new_tags})

    @tool
    def delete_tag(self, tag: str):
        """Remove a tag from all bookmarks."""
        return self.request("DELETE", f"/tags/{tag}")

    def bookmark(self, e):
        topic = e.choice(TOPICS)
        title = e.choice(FORMS).format(topic.title())
        url = f"https://{e.choice(SITES)}/{e.randint(2019, 2026)}/{title.lower().replace(' ', '-')}"
        tags = [topic, *e.sample(LABELS, e.randint(0, 2))]
        return {"url": url, "title": title, "tags": tags, **e.maybe(0.5, description=e.choice(REMARKS))}

    def some_bookmark(self, e):
        if e.chance(0.2):
            found = e("search_bookmarks", keywords=[e.choice(TOPICS), e.choice(LABELS)], all_keywords=True)
        else:
            found = e("search_bookmarks", keywords=[e.choice(TOPICS + LABELS)])
        return e.choice(found["bookmarks"]) if found["bookmarks"] else None

    @errand(3)
    def save_a_link(self, e):
        bookmark = self.bookmark(e)
        if e.chance(0.4):
            e("search_bookmarks", keywords=bookmark["tags"][:1])
        if e("add_bookmark", **bookmark) and e.chance(0.2):
            e("search_bookmarks", keywords=[bookmark["url"]])

    @errand(2.5)
    def file_a_link(self, e):
        if bookmark := self.some_bookmark(e):
            if "to-read" in bookmark["tags"]:
                e("retag_bookmark", index=bookmark["id"], tags=["to-read"], remove=True)
            else:
                e("retag_bookmark", index=bookmark["id"], tags=[e.choice(LABELS)])

    @errand(2)
    def correct_a_link(self, e):
        if bookmark := self.some_bookmark(e):
            title, tags = f"{bookmark['title']} (updated)", [e.choice(TOPICS), e.choice(LABELS)]
            change = e.choice([{"description": e.choice(REMARKS)}, {"title": title}, {"tags": tags}])
            e("update_bookmark", index=bookmark["id"], **change)
            if e.chance(0.25):
                e("get_bookmark", index=bookmark["id"])

    @errand(1)
    def drop_a_dead_link(self, e):
        if bookmark := self.some_bookmark(e):
            e("delete_bookmark", index=bookmark["id"])

    @errand(1.3)
    def tidy_tags(self, e):
        tags = e("list_tags")["tags"]
        tag = e.choice([tag for tag in tags if tag not in TOPICS] or tags)
        if e("get_tag", tag=tag)["usage_count"] < 4:
            e("delete_tag", tag=tag)
        elif tag in RENAMES:
            e("replace_tag", tag=tag, new_tags=[RENAMES[tag]])

    @errand(0.7)
    def browse(self, e):
        if e.chance(0.5):
            e("list_bookmarks")
        else:
            first = e.choice([1, 6, 11])
            e("get_bookmark_range", start_index=first, end_index=first + 4)


record(Links())
