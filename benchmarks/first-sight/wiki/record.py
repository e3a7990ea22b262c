"""Debian's `mediawiki` 1.39.17, the wiki engine, by Magnus Manske, Brooke Vibber and many others (GPL 2 or later).

Each tool is one request to its Action API or REST API as the administrator, on SQLite. A reply with `error` sets
`isError`. World: a team handbook of 18 pages in 4 categories, some with several revisions.
"""

import json
import subprocess
from urllib.parse import quote

import httpx
from harness import Refusal, errand, given, tool
from sessions import Rest, copy_database, launch, record

PORT, HOME, PASSWORD = 38543, "/usr/share/mediawiki", "an-invented-password"
SETTINGS = """
$wgMainCacheType = $wgParserCacheType = $wgMessageCacheType = CACHE_NONE;
$wgSessionCacheType = CACHE_DB;
$wgObjectCacheSessionExpiry = $wgExtendedLoginCookieExpiration = 86400 * 365;
$wgRateLimits = [];
$wgPingback = $wgEnableEmail = false;
$wgJobRunRate = 20;
"""
PAGES = {
    "Runbooks": ["Restarting the gateway", "Rotating certificates", "Restoring a backup", "Draining a node", "Paging"],
    "Policies": ["Expenses", "Remote work", "Code review", "Data retention"],
    "Onboarding": ["First week", "Laptop setup", "Office map", "Glossary"],
    "Meetings": ["Planning 2026-01", "Planning 2026-02", "Retro January", "Retro February", "Demo day"],
}
NEW = ["Travel", "Incident reviews", "Release checklist", "Parking", "Hiring", "Style guide", "VPN access", "Holidays"]
NEW += ["Feature flags", "Book club", "Load testing", "Vendor list", "Mentoring", "Fire drill", "Postmortem template"]
LINES = [
    "Ask the on-call engineer before you start.",
    "Approval from a team lead is needed.",
    "This was last checked in the winter.",
    "Keep the receipt for ninety days.",
    "Announce the change in the team channel.",
    "The backup runs every night.",
]
TITLES = [title for titles in PAGES.values() for title in titles]


class Wiki(Rest):
    writes = "create_|update_|append_|move_|delete_|watch_"

    def start(self, scratch, stack):
        self.live, settings = scratch / "wiki.sqlite", scratch / "LocalSettings.php"
        install = ["php", f"{HOME}/maintenance/install.php", "--dbtype=sqlite", f"--dbpath={scratch}", "--dbname=wiki"]
        install += [f"--confpath={scratch}", "--server=http://wiki.example", "--scriptpath=", f"--pass={PASSWORD}"]
        clock = ["faketime", "2026-02-01 09:00:00"]
        subprocess.run([*clock, *install, "Handbook", "Assistant"], check=True, capture_output=True)
        settings.write_text(settings.read_text() + SETTINGS)
        serve = ["php", "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{PORT}", "-t", HOME]
        launch(stack, serve, PORT, scratch / "clock", env={"MW_CONFIG_FILE": str(settings)})
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{PORT}", timeout=120, trust_env=False)
        self.tokens = self.api("query", meta="tokens", type="login")["query"]["tokens"]
        self.api("login", lgname="Assistant", lgpassword=PASSWORD, lgtoken=self.tokens["logintoken"])
        self.tokens = self.api("query", meta="tokens", type="csrf|watch")["query"]["tokens"]

    def seed(self, e):
        for category, titles in PAGES.items():
            for title in titles:
                e("create_page", title=title, text=self.text(e, category), summary="First draft")
        for title in e.choices(TITLES, k=9):
            e("append_to_page", title=title, text=f"\n{e.choice(LINES)}", summary="Add a reminder")
        for title in e.sample(TITLES, 3):
            e("watch_page", title=title)

    def save(self):
        copy_database(self.live, self.live.with_name("initial"))

    def reset(self):
        copy_database(self.live.with_name("initial"), self.live)

    def api(self, action, **fields):
        form = given(action=action, format="json", formatversion=2, **fields)
        reply = self.client.post("/api.php", data=form).text
        if "error" in (value := json.loads(reply)):
            raise Refusal(reply)
        return value

    def write(self, action, **fields):
        return self.api(action, token=self.tokens["csrftoken"], **fields)

    @tool
    def list_pages(self, prefix: str | None = None, limit: int = 50):
        """List pages by title."""
        return self.api("query", list="allpages", apprefix=prefix, aplimit=limit)

    @tool
    def search_titles(self, query: str):
        """Find pages whose title starts with some text."""
        return self.api("query", list="prefixsearch", pssearch=query)

    @tool
    def list_category(self, category: str):
        """List the pages in a category."""
        return self.api("query", list="categorymembers", cmtitle=f"Category:{category}", cmlimit=50)

    @tool
    def get_page(self, title: str):
        """Get a page's source and latest revision."""
        return self.request("GET", f"/rest.php/v1/page/{quote(title)}")

    @tool
    def get_page_history(self, title: str):
        """List a page's revisions, the newest first."""
        return self.request("GET", f"/rest.php/v1/page/{quote(title)}/history")

    @tool
    def list_backlinks(self, title: str):
        """List the pages that link to a page."""
        return self.api("query", list="backlinks", bltitle=title)

    @tool
    def recent_changes(self, limit: int = 10):
        """List the latest changes to the wiki."""
        return self.api("query", list="recentchanges", rclimit=limit, rcprop="title|ids|sizes|user|comment|timestamp")

    @tool
    def create_page(self, title: str, text: str, summary: str | None = None):
        """Create a page from wikitext."""
        return self.write("edit", title=title, text=text, summary=summary, createonly=1, watchlist="nochange")

    @tool
    def update_page(self, title: str, text: str, summary: str | None = None):
        """Replace a page's wikitext."""
        return self.write("edit", title=title, text=text, summary=summary, nocreate=1, watchlist="nochange")

    @tool
    def append_to_page(self, title: str, text: str, summary: str | None = None):
        """Add wikitext to the end of a page."""
        return self.write("edit", title=title, appendtext=text, summary=summary, nocreate=1, watchlist="nochange")

    @tool
    def move_page(self, title: str, new_title: str, reason: str | None = None):
        """Rename a page, leaving no redirect."""
        return self.write("move", **{"from": title}, to=new_title, reason=reason, noredirect=1, watchlist="nochange")

    @tool
    def delete_page(self, title: str, reason: str):
        """Delete a page."""
        return self.write("delete", title=title, reason=reason, watchlist="nochange")

    @tool
    def list_watched_pages(self):
        """List the pages on your watchlist."""
        return self.api("query", list="watchlistraw", wrnamespace=0, wrlimit=50)

    @tool
    def watch_page(self, title: str, watch: bool = True):
        """Add a page to your watchlist, or remove it."""
        return self.api("watch", titles=title, unwatch=None if watch else 1, token=self.tokens["watchtoken"])

    def text(self, e, category):
        return f"{' '.join(e.sample(LINES, 2))}\n\nSee also [[{e.choice(TITLES[:8])}]].\n\n[[Category:{category}]]"

    def some_title(self, e):
        if e.chance(0.5):
            pages = e("list_category", category=e.choice(list(PAGES)))["query"]["categorymembers"]
        elif e.chance(0.5):
            pages = e("search_titles", query=e.choice(TITLES).split()[0])["query"]["prefixsearch"]
        else:
            pages = []
        pages = pages or e("list_pages")["query"]["allpages"]
        return e.choice([page["title"] for page in pages if page["title"] != "Main Page"])

    @errand(3)
    def correct_a_page(self, e):
        page = e("get_page", title=self.some_title(e))
        text = f"{e.choice(LINES)}\n{page['source']}"
        e("update_page", title=page["title"], text=text, summary=e.choice(["Clarify", "Bring up to date"]))
        if e.chance(0.2):
            e("get_page_history", title=page["title"])

    @errand(2)
    def add_a_note(self, e):
        title = self.some_title(e)
        e("append_to_page", title=title, text=f"\n* {e.choice(LINES)}", summary="Add a note")
        if e.chance(0.3):
            e("get_page", title=title)

    @errand(2)
    def write_a_page(self, e):
        title = e.choice(NEW)
        if not e("search_titles", query=title)["query"]["prefixsearch"]:
            e("create_page", title=title, text=self.text(e, e.choice(list(PAGES))), summary="New page")
            if e.chance(0.4):
                e("watch_page", title=title)

    @errand(1.5)
    def look_something_up(self, e):
        if page := e("get_page", title=e.choice(TITLES + NEW[:3])):
            e("get_page_history", title=page["title"])
        else:
            e("list_pages")

    @errand(1.2)
    def retire_a_page(self, e):
        title = self.some_title(e)
        if e("list_backlinks", title=title)["query"]["backlinks"]:
            return
        if e.chance(0.5):
            e("move_page", title=title, new_title=f"Archived {title.lower()}", reason="No longer current")
        else:
            e("delete_page", title=title, reason="Out of date")

    @errand(1)
    def follow_changes(self, e):
        changes = e("recent_changes", limit=e.choice([5, 10]))["query"]["recentchanges"]
        e("get_page", title=e.choice(changes)["title"])

    @errand(0.8)
    def tidy_the_watchlist(self, e):
        if watched := e("list_watched_pages")["watchlistraw"]:
            e("watch_page", title=e.choice(watched)["title"], watch=False)
        e("watch_page", title=self.some_title(e))


record(Wiki())
