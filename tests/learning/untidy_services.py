"""Small services with the habits of real APIs that hide their structure."""

import string

from learning.exams import WORDS, Service, need, phrase, tool


class Clippings(Service):
    """Labels that exist only as names on records, a renaming, short random codes and a summary that counts."""

    fresh = r"\b[A-Z0-9]{6}\b"

    def start(self, draw):
        self.clips = []
        for _ in range(8):
            self._add(phrase(draw), draw.sample(WORDS[:5], 2), draw.random() < 0.4, draw)

    def _add(self, text, labels, secret, draw):
        code = "".join(draw.choices(string.ascii_uppercase + string.digits, k=6))
        self.clips.append({"id": len(self.clips) + 1, "code": code, "text": text, "labels": labels, "secret": secret})
        return self.clips[-1]

    def _labels(self):
        names = [name for clip in self.clips for name in clip["labels"]]
        return [{"name": name, "uses": names.count(name)} for name in sorted({*names})]

    def _replace(self, name, others):
        need(any(name in clip["labels"] for clip in self.clips), "No such label")
        for clip in self.clips:
            clip["labels"] = [new for old in clip["labels"] for new in (others if old == name else [old])]

    @tool
    def get_summary(self):
        return {"clips": len(self.clips), "secret": sum(clip["secret"] for clip in self.clips), "plan": "free"}

    @tool
    def list_clips(self):
        return self.clips

    @tool
    def add_clip(self, text: str, labels: list[str], secret: bool = False):
        return self._add(text, labels, secret, self.chance)

    @tool
    def list_labels(self):
        return sorted(self._labels(), key=lambda label: -label["uses"])

    @tool
    def rename_label(self, name: str, new_name: str):
        self._replace(name, [new_name])
        return "Done"

    @tool
    def delete_label(self, name: str):
        self._replace(name, [])
        return "Done"

    def errand(self, call, draw):
        first, second = draw.sample([label["name"] for label in call("list_labels")], 2)
        call(draw.choice(["list_clips", "get_summary"]))
        for _ in range(draw.randint(1, 3)):
            call("add_clip", text=phrase(draw), labels=draw.sample(WORDS, 2), secret=draw.random() < 0.5)
        if draw.random() < 0.5:
            call("rename_label", name=first, new_name=f"{first}{draw.randrange(99)}")
        else:
            call("delete_label", name=second)
        for name in ("list_labels", "list_clips", "get_summary"):
            call(name)


class Recipes(Service):
    """Listings by a cuisine and by a star, neither of which any result shows."""

    def start(self, draw):
        self.recipes = [{"id": n, "title": f"{phrase(draw)} {n}", "minutes": 5 * n} for n in range(1, 10)]
        self.cuisines = {n: draw.choice(["andean", "baltic", "creole"]) for n in range(1, 10)}
        self.stars = {2, 5, 6}

    @tool
    def list_recipes(self, cuisine: str = None):  # noqa: RUF013
        return [one for one in self.recipes if cuisine in (None, self.cuisines[one["id"]])]

    @tool
    def list_starred_recipes(self):
        return [one for one in self.recipes if one["id"] in self.stars]

    @tool
    def create_recipe(self, title: str, minutes: int, cuisine: str):
        self.recipes.append({"id": len(self.recipes) + 1, "title": title, "minutes": minutes})
        self.cuisines[len(self.recipes)] = cuisine
        return self.recipes[-1]

    @tool
    def star_recipe(self, recipe_id: int):
        self.stars.add(recipe_id)
        return "Starred"

    @tool
    def unstar_recipe(self, recipe_id: int):
        self.stars.discard(recipe_id)
        return "Unstarred"

    def errand(self, call, draw):
        cuisines = ["andean", "baltic", "creole"]
        call("list_recipes", cuisine=draw.choice([None, *cuisines]))
        call("list_starred_recipes")
        call("create_recipe", title=phrase(draw), minutes=draw.randint(5, 90), cuisine=draw.choice(cuisines))
        call(draw.choice(["star_recipe", "unstar_recipe"]), recipe_id=draw.randint(1, 9))
        call("list_recipes", cuisine=draw.choice(cuisines))
        call("list_starred_recipes")


class Workshop(Service):
    """One envelope with an id around every result, writes that answer with ids alone, dates in parts and captions."""

    def start(self, draw):
        self.benches = [{"benchid": str(n), "name": WORDS[n], "floor": str(n % 2)} for n in range(1, 4)]
        self.mechanics = [{"mechanicid": str(n), "name": phrase(draw), "grade": "A"} for n in range(1, 4)]
        self.items = []
        for n in range(6):
            self.create_item(f"{phrase(draw)} {n}", f"K{draw.randrange(100, 999)}", f"2031-0{n + 1}-1{n}")

    def answer(self, value):
        return super().answer({"protocol": "1.1", "reply": value, "id": 7})

    @tool
    def list_benches(self):
        return self.benches

    @tool
    def list_mechanics(self):
        return self.mechanics

    @tool
    def list_items(self):
        return [one | {"display": f"{one['name']} ({one['part']})"} for one in self.items]

    @tool
    def create_item(self, name: str, part: str, due: str):
        due = dict(zip(("year", "month", "day"), map(int, due.split("-"))))
        self.items.append({"itemid": str(501 + len(self.items)), "name": name, "part": part, "due": due})
        return {"itemids": [self.items[-1]["itemid"]]}

    @tool
    def update_item(self, item_id: str, name: str):
        self.items[int(item_id) - 501]["name"] = name
        return {"itemids": [item_id]}

    def errand(self, call, draw):
        call(draw.choice(["list_benches", "list_mechanics", "list_items"]))
        due = f"203{draw.randint(1, 3)}-0{draw.randint(1, 9)}-{draw.randint(10, 28)}"
        call("create_item", name=phrase(draw), part=f"K{draw.randrange(100, 999)}", due=due)
        call("update_item", item_id=str(draw.randint(501, 507)), name=phrase(draw))
        call("list_items")


class Tills(Service):
    """A total of entries without ids, which a transfer also moves for the side that gets no entry."""

    def start(self, draw):
        self.tills = {f"T-{n}": {"id": f"T-{n}", "cash": 900 * n} for n in range(11, 15)}
        self.entries = []
        for _ in range(10):
            self.pay_in(draw.choice(list(self.tills)), draw.randrange(5, 400), phrase(draw))

    @tool
    def get_till(self, till_id: str):
        return self.tills[till_id]

    @tool
    def list_entries(self, till_id: str):
        return [entry for entry in reversed(self.entries) if entry["till_id"] == till_id]

    @tool
    def pay_in(self, till_id: str, amount: int, note: str):
        self.entries.append({"till_id": till_id, "amount": amount, "note": note})
        self.tills[till_id]["cash"] += amount
        return {"cash": self.tills[till_id]["cash"]}

    @tool
    def transfer(self, source_id: str, target_id: str, amount: int, note: str):
        self.tills[target_id]["cash"] += amount
        return self.pay_in(source_id, -amount, note)

    def errand(self, call, draw):
        first, second = draw.sample(list(self.tills), 2)
        call(draw.choice(["get_till", "list_entries"]), till_id=first)
        call("pay_in", till_id=first, amount=draw.randrange(5, 400), note=phrase(draw))
        call("transfer", source_id=first, target_id=second, amount=draw.randrange(5, 400), note=phrase(draw))
        call("list_entries", till_id=first)
        call("get_till", till_id=draw.choice([first, second]))


class Almanac(Service):
    """A search that puts the best match first."""

    def start(self, draw):
        self.entries = [
            {"id": n, "text": " ".join(draw.sample(WORDS, length))}
            for n, length in enumerate(draw.sample(range(2, 10), 8))
        ]

    @tool
    def search_entries(self, query: str):
        return sorted((one for one in self.entries if query in one["text"]), key=lambda one: len(one["text"].split()))

    def errand(self, call, draw):
        call("search_entries", query=draw.choice(WORDS))
