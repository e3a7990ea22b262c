"""Small services in the style of REST APIs, each with one ability of the resource learner to show."""

import uuid
from collections import Counter
from datetime import date, timedelta

from learning.exams import WORDS, Service, mostly, need, phrase, tool


class Studio(Service):
    """Wide results: embedded copies with a view for each place, links, counts, scoped numbers and a shared sequence."""

    episodes = 30

    def start(self, draw):
        self.people = {n: {"id": n, "handle": word, "city": phrase(draw)} for n, word in enumerate(WORDS[:4], 1)}
        self.walls = {"north": 1, "south": 2}
        self.cards, self.remarks, self.events = [], [], 40
        for _ in range(10):
            self._add(draw.choice(list(self.walls)), phrase(draw), draw.choice([None, *self.people]))

    def _add(self, wall, heading, keeper):
        number = 1 + sum(card["wall"] == wall for card in self.cards)
        card = {"id": len(self.cards) + 1, "wall": wall, "number": number, "heading": heading, "keeper": keeper}
        self.cards.append(card | {"stage": "todo"})
        return self.cards[-1]

    def _person(self, key, is_private):
        person = self.people[key]
        mail = f"{person['handle']}@{'hidden' if is_private else 'studio'}.example"
        return person | {"mail": mail, "page": f"https://studio.example/people/{person['handle']}"}

    def _show(self, card):
        return {
            "id": card["id"],
            "number": card["number"],
            "link": f"https://studio.example/{card['wall']}/cards/{card['number']}",
            "heading": card["heading"],
            "stage": card["stage"],
            "maker": self._person(1 + card["id"] % 2 if card["id"] <= 10 else 1, True),
            "keeper": card["keeper"] and self._person(card["keeper"], False),
            "remark_count": sum(remark["card"] is card for remark in self.remarks),
        }

    def _find(self, wall, number):
        found = [card for card in self.cards if (card["wall"], card["number"]) == (wall, number)]
        need(found, f"There is no card {number} on {wall}")
        return found[0]

    @tool
    def list_cards(self, wall: str, stage: str = None, keeper: str = None, page: int = 1, per_page: int = 3):  # noqa: RUF013
        found = [
            card
            for card in reversed(self.cards)
            if card["wall"] == wall and stage in (None, card["stage"])
            if keeper is None or (card["keeper"] and self.people[card["keeper"]]["handle"] == keeper)
        ]
        shown = found[(page - 1) * per_page :][:per_page]
        return {"total": len(found), "more": page * per_page < len(found), "cards": list(map(self._show, shown))}

    @tool
    def get_card(self, wall: str, number: int):
        return self._show(self._find(wall, number))

    @tool
    def create_card(self, wall: str, heading: str):
        return self._show(self._add(wall, heading, None))

    @tool
    def update_card(self, wall: str, number: int, stage: str = None, keeper: str = None):  # noqa: RUF013
        card = self._find(wall, number)
        changes = {
            "stage": stage,
            "keeper": next((n for n, one in self.people.items() if one["handle"] == keeper), None),
        }
        changes = {name: value for name, value in changes.items() if value not in (None, card[name])}
        self.events += len(changes)
        card.update(changes)
        return self._show(card)

    @tool
    def add_remark(self, wall: str, number: int, text: str):
        card = self._find(wall, number)
        self.events += 1
        self.remarks.append({"card": card, "id": self.events, "text": text})
        return {"id": self.events, "text": text, "link": f"https://studio.example/{wall}/cards/{number}#{self.events}"}

    def errand(self, call, draw):
        wall, handles = draw.choice(list(self.walls)), [one["handle"] for one in self.people.values()]
        call("list_cards", wall=wall, page=draw.choice([None, None, 2]), per_page=draw.choice([None, 10]))
        if draw.random() < 0.3:
            call("create_card", wall=wall, heading=phrase(draw))
        number = draw.choice([1, 2, 3, 3, 4, 90 + draw.randrange(9)])
        change = draw.choice([{"stage": draw.choice(["doing", "done"])}, {"keeper": draw.choice(handles)}])
        call("update_card", wall=wall, number=number, **change)
        call("add_remark", wall=wall, number=number, text=phrase(draw))
        call("list_cards", wall=wall, **change)
        call("get_card", wall=wall, number=number)


class Access(Service):
    """Writes that answer nothing, a membership listed from both sides, and a link table."""

    episodes = 40

    def start(self, draw):
        def made(names):
            return {
                key: {"id": key, "name": name} for name in names for key in [uuid.UUID(int=draw.getrandbits(128)).hex]
            }

        self.staff, self.teams, self.doors = made(WORDS[:5]), made(WORDS[5:8]), made(WORDS[8:])
        self.members = {team: set(draw.sample(sorted(self.staff), 2)) for team in self.teams}
        self.grants = [(team, door) for team in self.teams for door in list(self.doors)[:2]]

    @tool
    def list_employees(self):
        return {"employees": list(self.staff.values())}

    @tool
    def list_teams(self):
        return {"teams": list(self.teams.values())}

    @tool
    def list_doors(self):
        return {"doors": list(self.doors.values())}

    @tool
    def list_team_employees(self, team_id: str):
        return {"employees": sorted((self.staff[key] for key in self.members[team_id]), key=lambda one: one["name"])}

    @tool
    def list_employee_teams(self, employee_id: str):
        return {"teams": [team for key, team in self.teams.items() if employee_id in self.members[key]]}

    @tool
    def add_employee_to_team(self, team_id: str, employee_id: str):
        self.members[team_id].add(employee_id)
        return "204"

    @tool
    def remove_employee_from_team(self, team_id: str, employee_id: str):
        self.members[team_id].discard(employee_id)
        return "204"

    @tool
    def list_passes(self, team_id: str):
        return {"passes": [{"team": {"id": t}, "door": {"id": d}} for t, d in self.grants if t == team_id]}

    @tool
    def grant_door(self, team_id: str, door_id: str):
        self.grants += [(team_id, door_id)] * ((team_id, door_id) not in self.grants)
        return "204"

    @tool
    def revoke_door(self, team_id: str, door_id: str):
        self.grants = [one for one in self.grants if one != (team_id, door_id)]
        return "204"

    def errand(self, call, draw):
        call(draw.choice(["list_employees", "list_teams", "list_doors"]))
        team, person, door = (draw.choice(list(each)) for each in (self.teams, self.staff, self.doors))
        call(draw.choice(["list_team_employees", "list_passes"]), team_id=team)
        call(draw.choice(["add_employee_to_team", "remove_employee_from_team"]), team_id=team, employee_id=person)
        call("list_team_employees", team_id=team) if draw.random() < 0.5 else call(
            "list_employee_teams", employee_id=person
        )
        call(draw.choice(["grant_door", "revoke_door"]), team_id=team, door_id=door)
        call("list_passes", team_id=team)


class Renders(Service):
    """A status that advances as it is polled, for new jobs too."""

    episodes = 12

    def start(self, draw):
        self.jobs, self.polls = {}, Counter()

    @tool
    def create_render(self, scene: str):
        key = len(self.jobs) + 1
        self.jobs[key] = {"id": key, "scene": scene, "status": "waiting", "file": None}
        return self.jobs[key]

    @tool
    def get_render(self, render_id: int):
        self.polls[render_id] += 1
        job, polls = self.jobs[render_id], self.polls[render_id]
        job["status"] = "waiting" if polls < 2 else "drawing" if polls < 4 else "ready"
        job["file"] = f"/renders/{render_id}.png" if polls >= 4 else None
        return job

    def errand(self, call, draw):
        for _ in range(draw.randint(1, 2)):
            job = call("create_render", scene=phrase(draw))
            while call("get_render", render_id=job["id"])["status"] != "ready":
                pass


class Rainfall(Service):
    """An object keyed by date, cut to a range, and a choice of fields."""

    episodes = 30

    def start(self, draw):
        self.days = [str(date(2030, 5, 1) + timedelta(n)) for n in range(12)]
        self.rain = {(town, day): draw.randrange(90) for town in WORDS[:2] for day in self.days}
        self.gauges = {
            n: {"id": n, "town": phrase(draw), "height": draw.randrange(900), "maker": phrase(draw)} for n in (71, 72)
        }

    @tool
    def get_rain(self, town: str, since: str, until: str):
        return {day: self.rain[town, day] for day in self.days if since <= day <= until}

    @tool
    def get_gauge(self, gauge_id: int, fields: list):
        return {name: value for name, value in self.gauges[gauge_id].items() if name in ("id", *fields)}

    def errand(self, call, draw):
        for _ in range(2):
            since, until = sorted(draw.sample(self.days, 2))
            call("get_rain", town=draw.choice(WORDS[:2]), since=since, until=until)
        call("get_gauge", gauge_id=draw.choice([71, 72]), fields=draw.sample(["town", "height", "maker"], 2))


class Ledger(Service):
    """Writes that make records without showing them: one entry for a deposit, and two for a transfer."""

    episodes = 30

    def start(self, draw):
        self.accounts = {
            f"AC-{n}": {"id": f"AC-{n}", "holder": phrase(draw), "balance": 100 * n} for n in range(31, 35)
        }
        self.entries = []
        for _ in range(8):
            self._post(draw.choice(list(self.accounts)), draw.randrange(5, 400), phrase(draw))

    def _post(self, account, amount, memo):
        self.entries.append(
            {"id": f"E-{701 + len(self.entries)}", "account_id": account, "amount": amount, "memo": memo}
        )
        self.accounts[account]["balance"] += amount

    @tool
    def get_account(self, account_id: str):
        need(account_id in self.accounts, f"No account {account_id}")
        return self.accounts[account_id]

    @tool
    def list_entries(self, account_id: str):
        return {"entries": [one for one in reversed(self.entries) if one["account_id"] == account_id]}

    @tool
    def deposit(self, account_id: str, amount: int, memo: str):
        self.get_account(account_id)
        self._post(account_id, amount, memo)
        return {"balance": self.accounts[account_id]["balance"]}

    @tool
    def transfer(self, source_id: str, target_id: str, amount: int, memo: str):
        self._post(source_id, -amount, memo)
        self._post(target_id, amount, memo)
        return {"balance": self.accounts[source_id]["balance"]}

    def errand(self, call, draw):
        for _ in range(2):
            one, other = draw.sample(list(self.accounts), 2)
            call("get_account", account_id=one)
            money = {"amount": draw.randrange(5, 400), "memo": phrase(draw)}
            if draw.random() < 0.4:
                call("deposit", account_id=mostly(draw, [one]), **money)
            else:
                call("transfer", source_id=one, target_id=other, **money)
            for account in (one, other):
                call("list_entries", account_id=account)


def notebook(noun):
    """A service with notes that are numbered within their parent, under any word for the parent."""

    class Notebook(Service):
        episodes = 16

        def start(self, draw):
            self.parents = {
                f"P-{n}": {"id": f"P-{n}", "city": phrase(draw), "holder": phrase(draw)} for n in (101, 102, 103)
            }
            self.notes = {
                key: [{"id": n, "text": phrase(draw), "writer": phrase(draw)} for n in (1, 2)] for key in self.parents
            }

        def tools(self):
            def definition(name, *more):
                properties = {one: {"type": "string"} for one in (f"{noun}_id", *more)}
                return {
                    "name": name,
                    "inputSchema": {"type": "object", "properties": properties, "required": [*properties]},
                }

            return [definition(f"get_{noun}"), definition("list_notes"), definition("add_note", "text", "writer")]

        def perform(self, name, arguments):
            key = arguments.pop(f"{noun}_id")
            need(key in self.parents, f"No {noun} {key}")
            if name == "add_note":
                self.notes[key].append({"id": len(self.notes[key]) + 1, **arguments})
                return self.notes[key][-1]
            return {"notes": self.notes[key]} if name == "list_notes" else self.parents[key]

        def errand(self, call, draw):
            for _ in range(3):
                named = {f"{noun}_id": mostly(draw, self.parents)}
                call(draw.choice([f"get_{noun}", "list_notes"]), **named)
                call("add_note", **named, text=phrase(draw), writer=phrase(draw))
                call("list_notes", **named)

    return Notebook
