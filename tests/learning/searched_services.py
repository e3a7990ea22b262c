"""Services whose structure only the expression search finds."""

from learning.exams import WORDS, Service, mostly, need, phrase, tool


class Club(Service):
    """Mail without ids, teams listed in the order of joining the club, and a removal that can fail half way."""

    episodes = 70
    GUESTS = ("abe", "dot", "kim", "zed")

    def start(self, draw):
        self.mail = {name: [] for name in ("ada", "ben", "cyd", "dev")}
        for name in ("ada", "ben", "ben"):
            self.mail[name].append({"text": phrase(draw), "author": draw.choice(["cyd", "dev"])})
        self.teams = {"chess": ["ben", "dev"], "choir": ["ada", "cyd", "dev"], "rowing": ["cyd"]}

    @tool
    def read_mail(self, member: str):
        need(member in self.mail, f"Member {member} not found")
        return self.mail[member]

    @tool
    def send_mail(self, member: str, text: str):
        self.read_mail(member).append({"text": text, "author": "office"})
        return "sent"

    @tool
    def invite_member(self, member: str):
        need(member not in self.mail, f"{member} is already a member")
        self.mail[member] = []
        return "invited"

    @tool
    def get_team(self, team: str):
        return self.teams[team]

    @tool
    def add_to_team(self, member: str, team: str):
        self.read_mail(member)
        rank = {name: at for at, name in enumerate(self.mail)}
        self.teams[team] = sorted(dict.fromkeys([*self.teams[team], member]), key=lambda name: rank.get(name, 99))
        return "added"

    @tool
    def remove_member(self, member: str):
        self.read_mail(member)
        need(self.mail.pop(member), "Internal failure while archiving")
        self.teams = {team: [name for name in names if name != member] for team, names in self.teams.items()}
        return "removed"

    def errand(self, call, draw):
        call("read_mail", member=mostly(draw, self.mail))
        call("get_team", team=draw.choice(list(self.teams)))
        text, guest = phrase(draw), draw.choice([*self.GUESTS, "ada", "cyd"])
        call("invite_member", member=guest)
        call("read_mail", member=guest)
        for _ in range(2):
            member, team = mostly(draw, self.mail), draw.choice(list(self.teams))
            call("add_to_team", member=member, team=team)
            call("get_team", team=team)
        member = mostly(draw, self.mail)
        for _ in range(draw.randint(1, 2)):
            call("send_mail", member=member, text=text)
        call("read_mail", member=member)
        member = mostly(draw, self.mail)
        call("remove_member", member=member)
        call("read_mail", member=member)
        for team in draw.sample(list(self.teams), 2):
            call("get_team", team=team)


class Depot(Service):
    """Two tables with the same fields, which take their ids from one sequence."""

    def start(self, draw):
        self.arrivals = [{"id": n, "goods": phrase(draw), "crates": draw.randint(1, 90)} for n in (1, 2, 3)]
        self.orders = [{"id": n, "goods": phrase(draw), "crates": draw.randint(1, 90)} for n in (4, 5)]

    def enter(self, records, goods, crates):
        records.append({"id": len(self.arrivals) + len(self.orders) + 1, "goods": goods, "crates": crates})
        return {"message": f"Noted {goods}."}

    @tool
    def list_arrivals(self):
        return self.arrivals

    @tool
    def list_orders(self):
        return self.orders

    @tool
    def add_arrival(self, goods: str, crates: int):
        return self.enter(self.arrivals, goods, crates)

    @tool
    def add_order(self, goods: str, crates: int):
        return self.enter(self.orders, goods, crates)

    def errand(self, call, draw):
        call(draw.choice(["list_arrivals", "list_orders"]))
        for kind in draw.choices(["arrival", "order"], k=3):
            call(f"add_{kind}", goods=f"{phrase(draw)} {draw.randrange(99)}", crates=draw.randint(1, 90))
            call(f"list_{kind}s")


class Fleet(Service):
    """Tools that take a field's name, a search with a fixed cap, and records that no result ever shows."""

    episodes = 60
    UNLISTED = range(3, 36, 4)

    def start(self, draw):
        self.vans = {
            f"{n:05}": {"van_id": f"{n:05}", "driver": phrase(draw), "depot": draw.choice(WORDS[:3])} for n in range(40)
        }
        for n in self.UNLISTED:
            self.vans[f"{n:05}"].update(driver="nobody", depot="scrapyard")
        self.made = 40

    @tool
    def search_vans(self, driver: str = "", depot: str = ""):
        if not driver and not depot:
            return "No search terms provided."
        return [van for van in self.vans.values() if driver in van["driver"] and depot in van["depot"]][:3]

    @tool
    def get_van_field(self, van_id: str, field: str):
        return {field: self.vans[van_id][field]}

    @tool
    def update_van(self, van_id: str, field: str, value: str):
        if van_id not in self.vans:
            return "Van not found."
        self.vans[van_id][field] = value
        return "Van updated."

    @tool
    def add_van(self, driver: str, depot: str):
        key, self.made = f"{self.made:05}", self.made + 1
        self.vans[key] = {"van_id": key, "driver": driver, "depot": depot}
        return key

    def errand(self, call, draw):
        for _ in range(3):
            call("search_vans", driver=draw.choice([*WORDS, None, None]), depot=draw.choice([*WORDS[:3], None]))
        key = draw.choice(call("search_vans", driver=draw.choice(WORDS)))["van_id"]
        call("get_van_field", van_id=key, field=draw.choice(["driver", "depot"]))
        for _ in range(draw.randint(0, 2)):
            key = call("add_van", driver=phrase(draw), depot=draw.choice(WORDS[:3]))
        field = draw.choice(["driver", "depot"])
        call("update_van", van_id=key, field=field, value=phrase(draw))
        call("get_van_field", van_id=key, field=draw.choice(["driver", "depot"]))
        number = draw.choice([*self.UNLISTED, *draw.sample(range(50, 900), 6)])
        call("update_van", van_id=f"{number:05}", field=field, value=phrase(draw))


SERVICES = [Club, Depot, Fleet]
