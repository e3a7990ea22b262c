"""PyPI's `reader` 3.26, a feed reader library by lemon24 (BSD 3-Clause).

Each tool is one call to its `Reader`, and gives the returned objects whole, as JSON. An exception sets `isError`.
World: 6 subscriptions with 31 entries, from invented Atom files; 8 more feeds can be added.
"""

import dataclasses
import random
from datetime import datetime

from harness import Adapter, errand, tool
from sessions import copy_database, record

SITES = {
    "kernelnotes": "Kernel Notes",
    "slowfood": "Slow Food Weekly",
    "railfan": "The Rail Observer",
    "dbweekly": "Database Digest",
    "citydesk": "City Desk",
    "birding": "Field Birding",
    "typefaces": "On Typefaces",
    "allotment": "The Allotment",
    "secbrief": "Security Brief",
    "chessclub": "Chess Club News",
    "tidal": "Tidal Energy",
    "mapmakers": "Mapmakers",
    "opera": "Opera Tonight",
    "cycling": "Cycle Paths",
}
OPENINGS = ["Notes on", "A guide to", "Rethinking", "The cost of", "Ten years of", "Questions about"]
TOPICS = ["backups", "winter", "funding", "latency", "archives", "volunteers", "repairs", "standards", "migration"]
AUTHORS = ["Ines Duarte", "Kofi Mensah", "Lena Vogt", "Ravi Menon"]
TAGS = ["work", "hobby", "daily", "longform"]


def address(site):
    return f"{site}.example/atom.xml"


def atom(site):
    chance = random.Random(site)
    entries = []
    for number, day in enumerate(sorted(chance.sample(range(1, 17), chance.randint(4, 7))), 1):
        topic, time = (
            chance.choice(TOPICS),
            f"2026-02-{day:02}T{chance.randint(6, 20):02}:{chance.randint(0, 59):02}:00Z",
        )
        entries.append(
            f"<entry><id>urn:{site}:{number}</id><title>{chance.choice(OPENINGS)} {topic}</title>"
            f'<link href="https://{site}.example/posts/{number}"/><published>{time}</published><updated>{time}</updated>'
            f"<author><name>{chance.choice(AUTHORS)}</name></author>"
            f"<summary>What we learned about {topic} and {chance.choice(TOPICS)}.</summary></entry>"
        )
    head = f'<title>{SITES[site]}</title><link href="https://{site}.example/"/><id>urn:{site}</id><updated>{time}</updated>'
    return f'<feed xmlns="http://www.w3.org/2005/Atom">{head}{"".join(entries)}</feed>'


def plain(value):
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value


class Feeds(Adapter):
    writes = "add_|delete_|rename_|mark_|set_|tag_|untag_"
    made_up = r"\d{4}-\d\d-\d\dT[\d:.]+\+00:00"

    def start(self, scratch, stack):
        from reader import make_reader

        for site in SITES:
            (scratch / address(site)).parent.mkdir()
            (scratch / address(site)).write_text(atom(site))
        self.live = scratch / "reader.db"
        self.reader = stack.enter_context(make_reader(str(self.live), feed_root=str(scratch), plugins=[]))

    def seed(self, e):
        for site in list(SITES)[:6]:
            e("add_feed", url=address(site))
            e("tag_feed", url=address(site), tag=e.choice(TAGS))
        for entry in e.sample(e("list_entries", limit=100), 12):
            e("mark_entry_read", **self.key(entry))
            if e.chance(0.3):
                e("set_entry_important", **self.key(entry), important=True)

    def save(self):
        copy_database(self.live, self.live.with_name("initial"))

    def reset(self):
        copy_database(self.live.with_name("initial"), self.live)

    def call(self, tool, arguments):
        from reader import ReaderError

        try:
            return super().call(tool, arguments)
        except ReaderError as error:
            return {"content": [{"type": "text", "text": f"{type(error).__name__}: {error}"}], "isError": True}

    @tool
    def list_feeds(self, tag: str | None = None, updates_enabled: bool | None = None):
        """List subscriptions by title."""
        return plain(list(self.reader.get_feeds(tags=tag and [tag], updates_enabled=updates_enabled)))

    @tool
    def get_feed(self, url: str):
        """Get one subscription."""
        return plain(self.reader.get_feed(url))

    @tool
    def add_feed(self, url: str):
        """Subscribe to a feed and fetch it."""
        self.reader.add_feed(url)
        self.reader.update_feed(url)
        return plain(self.reader.get_feed(url))

    @tool
    def delete_feed(self, url: str):
        """Unsubscribe, and delete the feed's entries."""
        self.reader.delete_feed(url)
        return "OK"

    @tool
    def rename_feed(self, url: str, title: str):
        """Set a subscription's own title."""
        self.reader.set_feed_user_title(url, title)
        return plain(self.reader.get_feed(url))

    @tool
    def set_feed_updates(self, url: str, enabled: bool):
        """Pause or resume a subscription."""
        (self.reader.enable_feed_updates if enabled else self.reader.disable_feed_updates)(url)
        return "OK"

    @tool
    def list_feed_tags(self, url: str):
        """List a subscription's tags."""
        return list(self.reader.get_tag_keys(url))

    @tool
    def tag_feed(self, url: str, tag: str):
        """Add a tag to a subscription."""
        self.reader.set_tag(url, tag)
        return "OK"

    @tool
    def untag_feed(self, url: str, tag: str):
        """Remove a tag from a subscription."""
        self.reader.delete_tag(url, tag)
        return "OK"

    @tool
    def list_entries(
        self,
        feed_url: str | None = None,
        read: bool | None = None,
        important: bool | None = None,
        limit: int = 10,
    ):
        """List entries, the most recent first."""
        return plain(list(self.reader.get_entries(feed=feed_url, read=read, important=important, limit=limit)))

    @tool
    def get_entry(self, feed_url: str, entry_id: str):
        """Get one entry."""
        return plain(self.reader.get_entry((feed_url, entry_id)))

    @tool
    def mark_entry_read(self, feed_url: str, entry_id: str, read: bool = True):
        """Mark an entry as read or unread."""
        self.reader.set_entry_read((feed_url, entry_id), read)
        return "OK"

    @tool
    def set_entry_important(self, feed_url: str, entry_id: str, important: bool):
        """Flag an entry as important or not."""
        self.reader.set_entry_important((feed_url, entry_id), important)
        return plain(self.reader.get_entry((feed_url, entry_id)))

    @tool
    def count_entries(self, feed_url: str | None = None):
        """Count all, read and important entries."""
        return plain(self.reader.get_entry_counts(feed=feed_url))

    def key(self, entry):
        return {"feed_url": entry["feed"]["url"], "entry_id": entry["id"]}

    def some_feed(self, e):
        return e.choice(e("list_feeds"))

    @errand(3)
    def catch_up(self, e):
        feed = self.some_feed(e)
        for entry in e("list_entries", feed_url=feed["url"], read=False)[: e.randint(1, 2)]:
            e("mark_entry_read", **self.key(entry))
        if e.chance(0.3):
            e("count_entries", feed_url=feed["url"])

    @errand(3)
    def flag_something(self, e):
        if entries := e("list_entries", **e.maybe(0.6, read=False), **e.maybe(0.5, limit=e.choice([5, 15, 20]))):
            entry = e.choice(entries)
            if e.chance(0.6):
                e("get_entry", **self.key(entry))
            e("set_entry_important", **self.key(entry), important=True)

    @errand(1.5)
    def review_flags(self, e):
        if entries := e("list_entries", important=True):
            entry = e.choice(entries)
            if entry["read"] and e.chance(0.5):
                e("mark_entry_read", **self.key(entry), read=False)
            else:
                e("set_entry_important", **self.key(entry), important=False)

    @errand(1)
    def subscribe(self, e):
        url = address(e.choice(list(SITES)[5:]))
        if e("add_feed", url=url):
            e("tag_feed", url=url, tag=e.choice(TAGS))
            if e.chance(0.5):
                e("list_entries", feed_url=url, limit=5)

    @errand(2)
    def sort_subscriptions(self, e):
        url = self.some_feed(e)["url"]
        tags = e("list_feed_tags", url=url)
        if tags and e.chance(0.4):
            e("untag_feed", url=url, tag=e.choice(tags))
        e("tag_feed", url=url, tag=e.choice([tag for tag in TAGS if tag not in tags] or TAGS))

    @errand(1.5)
    def tidy_a_tag(self, e):
        if feeds := e("list_feeds", tag=e.choice(TAGS)):
            feed = e.choice(feeds)
            if e.chance(0.5):
                e("rename_feed", url=feed["url"], title=f"{feed['title']} ({e.choice(['team', 'weekly', 'skim'])})")
            else:
                e("set_feed_updates", url=feed["url"], enabled=not feed["updates_enabled"])
                if e.chance(0.4):
                    e("get_feed", url=feed["url"])

    @errand(0.5)
    def unsubscribe(self, e):
        if paused := e("list_feeds", updates_enabled=False):
            e("delete_feed", url=paused[0]["url"])

    @errand(1)
    def report(self, e):
        e("count_entries")
        e("list_entries", read=False, limit=5)


record(Feeds())
