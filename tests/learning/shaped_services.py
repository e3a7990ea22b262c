"""Services whose records have a shape, or whose calls have a habit, that needs an operator of its own."""

import hashlib

from learning.exams import WORDS, Service, mostly, need, phrase, tool

PEOPLE = ["ada", "ben", "cyd", "dev", "eli"]


class Embedded(Service):
    """A card shows its owners as they now are."""

    def start(self, draw):
        self.people = {
            f"P-{n}0": {"id": f"P-{n}0", "name": name, "desk": phrase(draw)} for n, name in enumerate(PEOPLE)
        }
        self.cards = {f"C-{n}0": (phrase(draw), draw.sample(list(self.people), 2)) for n in range(5)}

    @tool
    def list_people(self):
        return list(self.people.values())

    @tool
    def move_person(self, person_id: str, desk: str):
        self.people[person_id]["desk"] = desk
        return self.people[person_id]

    @tool
    def get_card(self, card_id: str):
        title, owners = self.cards[card_id]
        return {"id": card_id, "title": title, "owners": [self.people[key] for key in owners]}

    def errand(self, call, draw):
        call("list_people")
        card = call("get_card", card_id=draw.choice(list(self.cards)))
        call("move_person", person_id=draw.choice(card["owners"])["id"], desk=phrase(draw))
        for key in (card["id"], draw.choice(list(self.cards))):
            call("get_card", card_id=key)


class Sections(Service):
    """The key lies in a part of the record, and a setting replaces its namesake in a list."""

    def start(self, draw):
        self.jobs = {
            f"J-{n}0": {
                "info": {"job_id": f"J-{n}0", "title": phrase(draw), "owner": name},
                "data": {"settings": [{"key": WORDS[n % 3], "value": phrase(draw)}]},
            }
            for n, name in enumerate(PEOPLE)
        }

    @tool
    def get_job(self, job_id: str):
        return {"job": self.jobs[job_id]}

    @tool
    def set_setting(self, job_id: str, key: str, value: str):
        data = self.jobs[job_id]["data"]
        settings = {one["key"]: one["value"] for one in data["settings"]} | {key: value}
        data["settings"] = [{"key": name, "value": text} for name, text in settings.items()]
        return {}

    def errand(self, call, draw):
        key = draw.choice(list(self.jobs))
        call("get_job", job_id=key)
        for _ in range(3):
            call("set_setting", job_id=key, key=draw.choice(WORDS[:4]), value=phrase(draw))
            call("get_job", job_id=key)


class Wallets(Service):
    """Entries of a map are changed by key, a trial run changes nothing, and a receipt is a checksum."""

    def start(self, draw):
        self.wallets = {
            name: {f"card_{n}{m}7": {"label": phrase(draw), "balance": draw.randrange(100, 300)} for m in range(2)}
            for n, name in enumerate(PEOPLE)
        }

    @tool
    def get_wallet(self, name: str):
        return {"name": name, "city": name * 2, "cards": self.wallets[name]}

    @tool
    def pay(self, name: str, card: str, amount: int, note: str, trial: bool = False):
        need(card in self.wallets[name], "No such card")
        entry = self.wallets[name][card]
        need(amount <= entry["balance"], "The balance is too low")
        if trial:
            return {"would_leave": entry["balance"] - amount}
        entry["balance"] -= amount
        return {"receipt": hashlib.sha256(note.encode()).hexdigest()}

    def errand(self, call, draw):
        name = draw.choice(PEOPLE)
        for _ in range(3):
            card = mostly(draw, call("get_wallet", name=name)["cards"], "card_{}")
            call("pay", name=name, card=card, amount=draw.randrange(200), note=phrase(draw), trial=draw.random() < 0.3)
        call("get_wallet", name=name)


class Inbox(Service):
    """A read marks what it shows, and the listing follows a ranking of labels."""

    LEVELS = ("urgent", "high", "low")

    def start(self, draw):
        self.letters = [
            {"id": f"L-{n}0", "subject": phrase(draw), "level": draw.choice(self.LEVELS), "seen": n % 3 == 0}
            for n in range(8)
        ]

    @tool
    def list_letters(self):
        return sorted(self.letters, key=lambda letter: (self.LEVELS.index(letter["level"]), letter["id"]))

    @tool
    def get_unseen(self):
        unseen = [letter for letter in self.letters if not letter["seen"]]
        for letter in unseen:
            letter["seen"] = True
        return sorted(unseen, key=lambda letter: letter["id"])

    @tool
    def set_level(self, letter_id: str, level: str):
        letter = next(letter for letter in self.letters if letter["id"] == letter_id)
        letter["level"] = level
        return letter

    def errand(self, call, draw):
        call("list_letters")
        for _ in range(3):
            if draw.random() < 0.4:
                call("get_unseen")
            else:
                call("set_level", letter_id=draw.choice(self.letters)["id"], level=draw.choice(self.LEVELS))
            call("list_letters")


class Nested(Service):
    """A call names an item of a record's list, and not the record."""

    def start(self, draw):
        self.lists = {
            f"B-{n}0": [{"id": f"I-{n}{m}", "text": phrase(draw), "state": "open"} for m in range(3)] for n in range(5)
        }

    @tool
    def get_board(self, board_id: str):
        return {"id": board_id, "title": board_id.lower() * 2, "size": 3, "items": self.lists[board_id]}

    @tool
    def set_state(self, item_id: str, state: str):
        found = [item for items in self.lists.values() for item in items if item["id"] == item_id]
        need(found, f"No item {item_id}")
        found[0]["state"] = state
        return {"ok": True}

    def errand(self, call, draw):
        key = draw.choice(list(self.lists))
        for _ in range(3):
            items = [item["id"] for item in call("get_board", board_id=key)["items"]]
            call("set_state", item_id=mostly(draw, items), state=draw.choice(["open", "held", "done"]))
        call("get_board", board_id=key)


class Almanac(Service):
    """An entry for each name in a list, the last few of a log, and changes of unit."""

    def start(self, draw):
        self.heights = {f"{word} hill": draw.randrange(100, 900) for word in WORDS[:7]}
        self.log = [{"id": f"E-{n}0", "text": phrase(draw)} for n in range(6)]

    @tool
    def get_heights(self, hills: list):
        return {name: self.heights[name] for name in hills}

    @tool
    def get_latest(self, n: int):
        return self.log[-n:]

    @tool
    def add_entry(self, entry_id: str, text: str):
        self.log.append({"id": entry_id, "text": text})
        return "Added"

    @tool
    def convert_to_feet(self, metres: int):
        return {"feet": metres * 3.28084}

    def errand(self, call, draw):
        call("get_latest", n=draw.randint(1, 9))
        call("get_heights", hills=draw.sample(list(self.heights), draw.randint(1, 4)))
        call("convert_to_feet", metres=draw.randrange(1, 4000))
        call("add_entry", entry_id=f"E-{draw.randrange(100, 999)}", text=phrase(draw))
        call("get_latest", n=draw.randint(1, 9))


class Chats(Service):
    """The first message to a person makes their room, and later ones find it."""

    fresh = "room_[0-9a-f]{10}|msg_[0-9a-f]{10}"

    def start(self, draw):
        self.rooms = [{"id": "lobby", "name": "everyone", "private": False}]

    @tool
    def list_rooms(self):
        return self.rooms

    @tool
    def send_message(self, person: str, text: str):
        name = f"chat with {person}"
        if all(room["name"] != name for room in self.rooms):
            self.rooms.append({"id": f"room_{self.chance.getrandbits(40):010x}", "name": name, "private": True})
        room = next(room["id"] for room in self.rooms if room["name"] == name)
        return {"id": f"msg_{self.chance.getrandbits(40):010x}", "room": room, "text": text, "kind": "message"}

    def errand(self, call, draw):
        call("list_rooms")
        for _ in range(3):
            call("send_message", person=draw.choice(PEOPLE), text=phrase(draw))
        call("list_rooms")


SERVICES = [Embedded, Sections, Wallets, Inbox, Nested, Almanac, Chats]
