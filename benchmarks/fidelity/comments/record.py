"""PyPI's `isso` 0.14.0, a comment server for web sites, by Martin Zimmermann and contributors (MIT).

Each tool is one request to its WSGI application, from one visitor who keeps cookies, and gives the response's body. A
status of 400 or more sets `isError`. The rate limit and notifications are off. World: 5 pages with 22 comments by
other visitors.
"""

import logging
import shutil

from harness import Adapter, Refusal, errand, given, record, tool

PAGES = {
    "/bread/": "Baking rye bread",
    "/bikes/": "Fixing a puncture",
    "/bees/": "A first hive",
    "/maps/": "Reading old maps",
    "/tea/": "Growing tea at home",
}
NEW_PAGES = {"/knots/": "Five useful knots", "/soap/": "Making soap", "/owls/": "Owls in town"}
AUTHORS = ["Anouk", "Bram", "Carys", "Deniz", "Emeka", "Freya", "Goran"]
OPENINGS = ["Thanks for this.", "I tried it twice.", "Well explained.", "Not sure I agree.", "Good timing."]
POINTS = ["How long did it take?", "The second step is hard.", "More pictures would help.", "It worked for me."]


class Comments(Adapter):
    writes = "post_|edit_|delete_|like_|dislike_"
    made_up = r"1\d{9}\.\d+"

    def start(self, scratch, stack):
        from isso import Isso, config, local_manager
        from isso.core import Mixin

        logging.disable(logging.ERROR)
        self.live = scratch / "comments.db"
        settings = config.load(config.default_file())
        settings.read_dict({"general": {"dbpath": self.live, "host": "http://blog.invalid", "notify": ""}})
        settings.read_dict({"general": {"latest-enabled": True}, "guard": {"enabled": False}})
        # Not through its `make_app`, which first tries to reach the site.
        self.app = local_manager.make_middleware(type("App", (Isso, Mixin), {})(settings))
        self.arrive("192.0.2.1")

    def arrive(self, address):
        from werkzeug.test import Client

        self.client, self.address = Client(self.app), address

    def seed(self, e):
        for uri, count in zip(PAGES, (5, 4, 3, 3, 2)):
            posted = [e("post_comment", **self.comment(e, uri))["id"] for _ in range(count)]
            e("post_comment", **self.comment(e, uri), parent=e.choice(posted))
        for visitor in range(3):
            self.arrive(f"192.0.{10 + visitor}.1")
            for comment in e.sample(range(1, 23), 7):
                e(e.choice(["like_comment", "like_comment", "dislike_comment"]), id=comment)

    def save(self):
        shutil.copyfile(self.live, self.live.with_name("initial"))

    def reset(self):
        shutil.copyfile(self.live.with_name("initial"), self.live)
        self.arrive("198.51.100.1")

    def request(self, method, path, body=None, **query):
        options = {"query_string": given(**query), "environ_base": {"REMOTE_ADDR": self.address}}
        response = self.client.open(path, method=method, json=body, headers={"Accept": "application/json"}, **options)
        if response.status_code >= 400:
            raise Refusal(response.text)
        return response.text

    @tool
    def list_comments(self, uri: str, limit: int | None = None):
        """List a page's comments with their replies."""
        return self.request("GET", "/", uri=uri, limit=limit)

    @tool
    def count_comments(self, uris: list[str]):
        """Count the comments on each of some pages."""
        return self.request("POST", "/count", uris)

    @tool
    def latest_comments(self, limit: int):
        """List the newest comments on the whole site."""
        return self.request("GET", "/latest", limit=limit)

    @tool
    def get_comment(self, id: int):
        """Get one of your own comments."""
        return self.request("GET", f"/id/{id}")

    @tool
    def post_comment(self, uri: str, title: str, text: str, author: str | None = None, parent: int | None = None):
        """Comment on the page with this address and title, or reply to a comment there."""
        return self.request("POST", "/new", given(title=title, text=text, author=author, parent=parent), uri=uri)

    @tool
    def edit_comment(self, id: int, text: str):
        """Change the text of one of your own comments."""
        return self.request("PUT", f"/id/{id}", {"text": text})

    @tool
    def delete_comment(self, id: int):
        """Delete one of your own comments."""
        return self.request("DELETE", f"/id/{id}", {})

    @tool
    def like_comment(self, id: int):
        """Vote for a comment."""
        return self.request("POST", f"/id/{id}/like", {})

    @tool
    def dislike_comment(self, id: int):
        """Vote against a comment."""
        return self.request("POST", f"/id/{id}/dislike", {})

    def text(self, e):
        return f"{e.choice(OPENINGS)} {e.choice(POINTS)}"

    def comment(self, e, uri):
        return {
            "uri": uri,
            "title": (PAGES | NEW_PAGES)[uri],
            "text": self.text(e),
            **e.maybe(0.8, author=e.choice(AUTHORS)),
        }

    def find(self, e):
        uri = e.choice(list(PAGES))
        return uri, e.choice(e("list_comments", uri=uri, **e.maybe(0.2, limit=e.randint(1, 3)))["replies"])["id"]

    @errand(4)
    def post(self, e):
        if e.chance(0.45):
            uri, parent = self.find(e)
            comment = self.comment(e, uri) | {"parent": parent}
        else:
            comment = self.comment(e, uri := e.choice([*PAGES, *PAGES, *NEW_PAGES]))
        own = {"id": e.slip(0.12, "post_comment", comment, {"text": e.choice(["ok", "+1", "?"])})["id"]}
        other = {"id": e.randint(1, 22)}
        if e.chance(0.45):
            e.slip(0.25, "edit_comment", own | {"text": self.text(e)}, other)
        if e.chance(0.3):
            e.slip(0.25, "get_comment", own, other, {"id": e.randint(40, 99)})
        if e.chance(0.3):
            e.slip(0.25, "delete_comment", own, other)
        if e.chance(0.6):
            e("list_comments", uri=uri)
        elif e.chance(0.5):
            e("count_comments", uris=[uri, *e.sample(list(PAGES), e.randint(0, 2))])
        else:
            e("latest_comments", limit=e.randint(1, 4))

    @errand(2)
    def vote(self, e):
        uri, comment = self.find(e)
        for _ in range(1 + e.chance(0.25)):
            e(e.choice(["like_comment", "like_comment", "dislike_comment"]), id=comment)
        if e.chance(0.5):
            e("list_comments", uri=uri)


if __name__ == "__main__":
    record(Comments())
