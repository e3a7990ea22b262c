"""Services whose tools change records. Each shows one kind of effect, refusal or layout."""

import json

import yaml
from learning.exams import WORDS, Service, mostly, need, phrase, tool

from toolfarm.replay.trace import text_result

PEOPLE = ["ada", "ben", "cyd", "dev", "eli"]


class Notes(Service):
    """Create with a counter, update with optional fields, delete, and lists that show all three."""

    def start(self, draw):
        self.notes, self.made = {}, 0
        for n in range(5):
            self.made += 1
            self.notes[f"N-{self.made:03}"] = {"id": f"N-{self.made:03}", "text": phrase(draw), "pinned": n % 2 == 0}

    def new_id(self):
        self.made += 1
        return f"N-{self.made:03}"

    def stamp(self, note, *, created=False):
        return note

    @tool
    def list_notes(self):
        return {"notes": list(self.notes.values())}

    @tool
    def get_note(self, note_id: str):
        need(note_id in self.notes, f"Note {note_id} not found")
        return self.notes[note_id]

    @tool
    def create_note(self, text: str, pinned: bool = False):
        note = self.stamp({"id": self.new_id(), "text": text, "pinned": pinned}, created=True)
        return self.notes.setdefault(note["id"], note)

    @tool
    def update_note(self, note_id: str, text: str = "", pinned: bool = None):  # noqa: RUF013
        note = self.get_note(note_id)
        note.update(text=text or note["text"], pinned=note["pinned"] if pinned is None else pinned)
        return self.stamp(note)

    @tool
    def delete_note(self, note_id: str):
        del self.notes[self.get_note(note_id)["id"]]
        return {"deleted": note_id}

    def errand(self, call, draw):
        if draw.random() < 0.5:
            call("list_notes")
        for _ in range(4):
            key, action = mostly(draw, self.notes), draw.choice(["create", "create", "update", "update", "delete"])
            if action == "create":
                key = call("create_note", text=phrase(draw), pinned=draw.choice([None, True, False]))["id"]
            elif action == "update":
                text, pinned = draw.choice([phrase(draw), None]), draw.choice([None, True, False])
                call("update_note", note_id=key, text=text, pinned=pinned)
            else:
                call("delete_note", note_id=key)
            call("get_note", note_id=key)
        call("list_notes")


class FreshIds(Notes):
    fresh = "note_[0-9a-f]{12}"

    def new_id(self):
        return f"note_{self.chance.getrandbits(48):012x}"


class Times(Notes):
    def start(self, draw):
        super().start(draw)
        for n, note in enumerate(self.notes.values()):
            note.update(created=f"2030-11-0{n + 1}T08:1{n}:00Z", updated=f"2030-12-1{n}T17:2{n}:30Z")

    def stamp(self, note, *, created=False):
        note.update(dict.fromkeys(["created", "updated"] if created else ["updated"], self.now()))
        return note


class PythonRepr(Notes):
    """Refusals are ordinary results here."""

    def answer(self, value):
        return text_result(repr(value))

    def refusal(self, message):
        return text_result(repr({"error": message}))


class Yaml(Notes):
    def answer(self, value):
        return text_result(yaml.safe_dump(value))


class Structured(Notes):
    def answer(self, value):
        return text_result(json.dumps(value, indent=2)) | {"structuredContent": value}


class Prose(Notes):
    def answer(self, value):
        if "deleted" in value:
            return text_result(f"Deleted note {value['deleted']}.")
        if "notes" in value:
            lines = [f"- {note['id']}: {note['text']} (pinned: {note['pinned']})" for note in value["notes"]]
            return text_result("\n".join([f"Found {len(lines)} notes:", *lines]))
        return text_result(f"Note {value['id']}\nText: {value['text']}\nPinned: {value['pinned']}")


class Dispatcher(Notes):
    """One tool, whose `action` selects the operation and whose `arguments` are JSON in a text."""

    def tools(self):
        properties = {"action": {"type": "string"}, "arguments": {"type": "string"}}
        return [{"name": "run", "inputSchema": {"type": "object", "properties": properties}}]

    def perform(self, name, arguments):
        return super().perform(arguments["action"], json.loads(arguments["arguments"]))

    def errand(self, call, draw):
        def through(action, **own):
            return call("run", action=action, arguments=json.dumps({k: v for k, v in own.items() if v is not None}))

        super().errand(through, draw)


class Batch(Notes):
    @tool
    def create_notes(self, texts: list[str]):
        return {"created": [self.create_note(text) for text in texts]}

    @tool
    def pin_notes(self, note_ids: list[str]):
        for note in [self.get_note(key) for key in note_ids]:
            note["pinned"] = True
        return {"pinned": len(note_ids)}

    def tools(self):
        return [each for each in super().tools() if each["name"].endswith("s")]

    def errand(self, call, draw):
        call("list_notes")
        for _ in range(3):
            if draw.random() < 0.5:
                call("create_notes", texts=[phrase(draw) for _ in range(draw.randint(1, 3))])
            else:
                keys = [mostly(draw, self.notes) for _ in range(draw.randint(1, 3))]
                call("pin_notes", note_ids=list(dict.fromkeys(keys)))
            call("list_notes")


class Accounts(Service):
    episodes = 60

    def start(self, draw):
        self.accounts = {
            f"AC{40 + n}": {"id": f"AC{40 + n}", "owner": name, "balance": draw.randrange(100, 600), "frozen": n == 4}
            for n, name in enumerate(PEOPLE)
        }

    @tool
    def get_account(self, account_id: str):
        need(account_id in self.accounts, "Unknown account")
        return self.accounts[account_id]


class Transfer(Accounts):
    """One call moves two balances, and its answer shows neither."""

    @tool
    def transfer(self, source: str, target: str, amount: int):
        giver, taker = self.get_account(source), self.get_account(target)
        need(giver["balance"] >= amount, "Insufficient funds")
        giver["balance"] -= amount
        taker["balance"] += amount
        return {"status": "done", "amount": amount}

    def errand(self, call, draw):
        for _ in range(2):
            source, target = draw.sample(list(self.accounts), 2)
            call("get_account", account_id=source)
            call("transfer", source=source, target=target, amount=draw.randrange(5, 450))
            call("get_account", account_id=source)
            call("get_account", account_id=target)


class Precedence(Accounts):
    """Where several refusals apply, the first wins."""

    @tool
    def withdraw(self, account_id: str, amount: int):
        need(amount > 0, "The amount must be positive")
        account = self.get_account(account_id)
        need(not account["frozen"], f"Account {account_id} is frozen")
        need(account["balance"] >= amount, f"Only {account['balance']} is available")
        account["balance"] -= amount
        return account

    def errand(self, call, draw):
        for _ in range(4):
            key = mostly(draw, self.accounts)
            call("get_account", account_id=key)
            call("withdraw", account_id=key, amount=draw.choice([0, -draw.randint(1, 50), *draw.sample(range(700), 6)]))


class Orders(Service):
    """A total from looked-up prices, an order that joins its owner's list, and a refund that moves a balance."""

    episodes = 60

    def start(self, draw):
        self.products = {
            f"P{n + 20}": {"sku": f"P{n + 20}", "price": draw.randrange(300, 4000) / 100} for n in range(6)
        }
        self.customers = {name: {"name": name, "credit": 10.0 * n, "orders": []} for n, name in enumerate(PEOPLE)}
        self.orders = {}
        for name in PEOPLE:
            self.place_order(name, draw.sample(list(self.products), 2))

    @tool
    def list_products(self):
        return list(self.products.values())

    @tool
    def get_customer(self, name: str):
        return self.customers[name]

    @tool
    def get_order(self, order_id: int):
        return self.orders[order_id]

    @tool
    def place_order(self, customer: str, skus: list[str]):
        key, total = 5001 + len(self.orders), round(sum(self.products[sku]["price"] for sku in skus), 2)
        self.orders[key] = {"order_id": key, "customer": customer, "skus": skus, "total": total, "status": "paid"}
        self.customers[customer]["orders"].append(key)
        return self.orders[key]

    @tool
    def refund_order(self, order_id: int):
        order = self.orders[order_id]
        need(order["status"] == "paid", "Already refunded")
        order["status"], customer = "refunded", self.customers[order["customer"]]
        customer["credit"] = round(customer["credit"] + order["total"], 2)
        return order

    def errand(self, call, draw):
        name = draw.choice(PEOPLE)
        orders = call("get_customer", name=name)["orders"]
        call("get_order", order_id=orders[0])
        call("list_products")
        for _ in range(3):
            if draw.random() < 0.5:
                call("place_order", customer=name, skus=draw.sample(list(self.products), draw.randint(1, 3)))
            else:
                call("refund_order", order_id=draw.choice(orders))
            orders = call("get_customer", name=name)["orders"]


class Cascade(Service):
    """A delete takes the links at both ends along, and a link that exists is refused."""

    def start(self, draw):
        self.pages = {word: {"slug": word, "words": draw.randrange(50, 900)} for word in WORDS[:7]}
        self.links = [{"source": WORDS[n], "target": WORDS[(3 * n + 2) % 7]} for n in range(6)]

    @tool
    def list_pages(self):
        return list(self.pages.values())

    @tool
    def list_links(self):
        return self.links

    @tool
    def add_link(self, source: str, target: str):
        need({"source": source, "target": target} not in self.links, "These pages are linked already")
        self.links.append({"source": source, "target": target})
        return self.links[-1]

    @tool
    def delete_page(self, slug: str):
        need(self.pages.pop(slug, None), f"No page named {slug}")
        self.links = [link for link in self.links if slug not in link.values()]
        return "Page deleted"

    def errand(self, call, draw):
        call(draw.choice(["list_pages", "list_links"]))
        for _ in range(3):
            if draw.random() < 0.5:
                call("delete_page", slug=mostly(draw, self.pages, "page{}"))
                call("list_pages")
            else:
                ends = draw.choice([*self.links[:1], *[None] * 3]) or draw.sample(list(self.pages), 2)
                call("add_link", **(ends if isinstance(ends, dict) else {"source": ends[0], "target": ends[1]}))
            call("list_links")


class Login(Service):
    """No read shows who is logged in, yet it decides the refusals and a post's author."""

    episodes = 60

    def start(self, draw):
        self.user = None
        self.posts = [{"id": n + 1, "author": name, "text": phrase(draw)} for n, name in enumerate(PEOPLE)]

    @tool
    def login(self, user: str):
        self.user = user
        return {"logged_in": True}

    @tool
    def logout(self):
        self.user = None
        return {"logged_in": False}

    @tool
    def create_post(self, text: str):
        need(self.user, "Log in first")
        self.posts.append({"id": len(self.posts) + 1, "author": self.user, "text": text})
        return self.posts[-1]

    @tool
    def list_posts(self):
        return self.posts

    def errand(self, call, draw):
        for action in draw.choices(["login", "logout", "create_post", "list_posts"], [3, 1, 4, 2], k=8):
            call(
                action,
                **{"login": {"user": draw.choice(PEOPLE)}, "create_post": {"text": phrase(draw)}}.get(action, {}),
            )


class Duplicates(Service):
    """No tool lists the subscriptions, but a second one is refused."""

    def start(self, draw):
        self.subscribed = set()

    @tool
    def subscribe(self, user: str, topic: str):
        need((user, topic) not in self.subscribed, f"{user} already follows {topic}")
        self.subscribed.add((user, topic))
        return {"user": user, "topic": topic, "subscribed": True}

    def errand(self, call, draw):
        users, topics = draw.sample(PEOPLE, 2), draw.sample(WORDS, 2)
        for _ in range(5):
            call("subscribe", user=draw.choice(users), topic=draw.choice(topics))


class Tags(Service):
    """A list within a record gains and loses items, and a version counts the edits."""

    def start(self, draw):
        self.photos = {n: {"id": n, "tags": draw.sample(WORDS[:6], 2), "version": 1 + n % 3} for n in range(301, 307)}

    @tool
    def get_photo(self, photo_id: int):
        return self.photos[photo_id]

    @tool
    def add_tag(self, photo_id: int, tag: str):
        photo = self.photos[photo_id]
        need(tag not in photo["tags"], f"It has the tag {tag}")
        photo.update(tags=[*photo["tags"], tag], version=photo["version"] + 1)
        return photo

    @tool
    def remove_tag(self, photo_id: int, tag: str):
        photo = self.photos[photo_id]
        need(tag in photo["tags"], f"It lacks the tag {tag}")
        photo.update(tags=[other for other in photo["tags"] if other != tag], version=photo["version"] + 1)
        return photo

    def errand(self, call, draw):
        key = draw.choice(list(self.photos))
        call("get_photo", photo_id=key)
        for _ in range(4):
            call(draw.choice(["add_tag", "remove_tag"]), photo_id=key, tag=draw.choice(WORDS[:6]))
        call("get_photo", photo_id=key)


SERVICES = [
    *(Notes, FreshIds, Times, Batch, Tags, Transfer, Orders, Cascade),
    *(Precedence, Login, Duplicates),
    *(PythonRepr, Yaml, Structured, Prose, Dispatcher),
]
