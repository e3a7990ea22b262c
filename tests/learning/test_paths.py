"""Services that answer in prose, and services whose keys are paths."""

import pytest
from learning import exams
from learning.exams import WORDS, Service, mostly, need, phrase, tool

import toolfarm
from toolfarm.environments.rules import paths


class Vault(Service):
    """Pages in folders under relative paths. Listings show bare names, and a folder takes its pages along."""

    episodes = 60

    def start(self, draw):
        self.pages = dict.fromkeys(["home", "home/work", "home/work/old", "home/trips", "home/empty"])
        for folder in ["home", "home/work", "home/work/old", "home/trips"]:
            for word in draw.sample(WORDS, 2):
                self.pages[f"{folder}/{word}.md"] = f"{phrase(draw)}\n{phrase(draw)}\n{phrase(draw)}"

    def folders(self):
        return [path for path, text in self.pages.items() if text is None]

    def under(self, path):
        need(path in self.pages, f"Nothing at {path}")
        return [other for other in self.pages if other == path or other.startswith(f"{path}/")]

    def make_room(self, path):
        need(path.rpartition("/")[0] in self.pages, f"No folder to hold {path}")

    @tool
    def list_folder(self, folder: str):
        names = sorted(
            path[len(folder) + 1 :] for path in self.under(folder)[1:] if path.count("/") == folder.count("/") + 1
        )
        return [
            {"name": name, "type": "folder" if self.pages[f"{folder}/{name}"] is None else "page"} for name in names
        ]

    @tool
    def read_page(self, page: str):
        self.under(page)
        return self.pages[page]

    @tool
    def save_page(self, page: str, text: str):
        self.make_room(page)
        self.pages[page] = text
        return f"Saved {page}"

    @tool
    def edit_page(self, page: str, edits: list):
        for edit in edits:
            self.pages[page] = self.pages[page].replace(edit["find"], edit["put"], 1)
        return f"Edited {page}"

    @tool
    def add_folder(self, folder: str):
        self.pages.update({path: None for path in [*paths.ancestors(folder), folder] if path not in self.pages})
        return f"Added {folder}"

    @tool
    def move_entry(self, old: str, new: str):
        moved = self.under(old)
        need(new not in self.pages, f"{new} is taken")
        self.pages.update({new + path[len(old) :]: self.pages.pop(path) for path in moved})
        return f"Moved {old} to {new}"

    @tool
    def delete_entry(self, entry: str):
        for path in self.under(entry):
            del self.pages[path]
        return f"Deleted {entry}"

    def errand(self, call, draw):
        def look(folder):
            for entry in (call("list_folder", folder=folder) or [])[:3]:
                if entry["type"] == "page":
                    call("read_page", page=f"{folder}/{entry['name']}")

        look(draw.choice(self.folders()))
        for _ in range(3):
            folder, name = draw.choice(self.folders()), f"{draw.choice(WORDS)}{draw.randrange(99)}"
            entry = mostly(draw, [path for path in self.pages if path != "home"], "home/lost{}")
            action = draw.choice(["save", "save", "add", "move", "delete"])
            if action == "save":
                known = [path for path, text in self.pages.items() if text]
                page = draw.choice([f"{mostly(draw, [folder], 'home/lost{}')}/{name}.md"] * 2 + known[:1])
                call("save_page", page=page, text=f"{phrase(draw)}\n{name}")
                if text := call("read_page", page=page):
                    call("edit_page", page=page, edits=[{"find": text.split()[1], "put": phrase(draw)}])
                    call("read_page", page=page)
            elif action == "add":
                call("add_folder", folder=f"{folder}/{name}" + draw.choice(["", "", "/inner"]))
                look(f"{folder}/{name}")
            elif action == "move":
                new = f"home/{name}"
                if call("move_entry", old=entry, new=new):
                    look(new) if self.pages[new] is None else call("read_page", page=new)
            else:
                inside = [path for path, text in self.pages.items() if text and path.startswith(entry)]
                call("delete_entry", entry=entry)
                for page in inside[:1]:
                    call("read_page", page=page)
            look(draw.choice([folder, "home"]))


class Library(Service):
    """Numbered text records, loans with ids of their own under each member, and a refusal that lists its choices."""

    fresh = r"ln_[0-9a-f]{10}"
    formats = ("print", "audio", "braille", "large_print")

    def start(self, draw):
        self.members = {
            f"m{n}{word}": {"member_id": f"m{n}{word}", "name": phrase(draw).title()}
            for n, word in enumerate(WORDS[:6])
        }
        self.loans = []
        for member in list(self.members)[:4]:
            self.lend(member, phrase(draw), "print", draw)

    def lend(self, member_id, title, form, draw):
        loan = {"loan_id": f"ln_{draw.getrandbits(40):010x}", "member_id": member_id, "title": title}
        self.loans.append(loan | {"format": form, "status": "OUT"})
        return loan["loan_id"]

    def listed(self, records):
        blocks = [
            f"{n}. " + "\n   ".join(f"{name}: {value}" for name, value in one.items())
            for n, one in enumerate(records, 1)
        ]
        return "\n\n".join([f"Found {len(records)} record(s):", *blocks]) if records else "No records found."

    @tool
    def get_member(self, member_id: str):
        return self.listed([one for key, one in self.members.items() if key == member_id])

    @tool
    def list_loans(self, member_id: str):
        return self.listed([one for one in self.loans if one["member_id"] == member_id])

    @tool
    def lend_book(self, member_id: str, title: str, form: str):
        need(member_id in self.members, f"Member {member_id} not found")
        need(form in self.formats, f"Invalid form. Must be one of: {list(self.formats)}")
        loan_id = self.lend(member_id, title, form, self.chance)
        return f"Loan Confirmed\nLoan ID: {loan_id}\nMember: {member_id}\nTitle: {title}"

    @tool
    def close_loan(self, loan_id: str):
        loan = next(one for one in self.loans if one["loan_id"] == loan_id)
        need(loan["status"] == "OUT", f"Loan {loan_id} is already closed")
        loan["status"] = "BACK"
        return f"Loan closed successfully.\nLoan ID: {loan_id}\nStatus: BACK"

    def errand(self, call, draw):
        member = mostly(draw, self.members)
        call("get_member", member_id=member)
        call("list_loans", member_id=member)
        for _ in range(3):
            own = [one["loan_id"] for one in self.loans if one["member_id"] == member]
            if own and draw.random() < 0.5:
                call("close_loan", loan_id=draw.choice(own))
            else:
                call("lend_book", member_id=member, title=phrase(draw), form=mostly(draw, self.formats, "scroll{}"))
            call("list_loans", member_id=member)


@pytest.mark.parametrize("service", [Vault, Library])
def test_a_farm_answers_new_episodes_as_the_service_does(service, tmp_path):
    marks = exams.sit(service, tmp_path / "farm")
    assert not marks.mistakes, str(marks)
    assert marks.unrecorded > 50
    assert marks.doubt <= 0.25, marks.sources


def test_grown_pages_stand_in_folders_that_list_them(tmp_path):
    farm = toolfarm.build(exams.record(Vault, 12, "grow"), tmp_path / "farm", grow=6)
    [environment], episode = farm.environments.values(), farm.episode()
    grown = [key for key, row in environment.base.rows("entries").items() if row.get("_synthetic")]
    assert len(grown) >= 6
    for path in grown:
        folder, _, name = path.rpartition("/")
        assert name in [entry["name"] for entry in episode.call("list_folder", {"folder": folder}).value]
        assert folder in environment.base.rows("entries")


@pytest.mark.parametrize(
    ("folder", "child", "grandchild"),
    [("/", "/a", "/a/b"), ("", "a", "a/b"), (".", "a", "a/b"), ("/x/", "/x/a", "/x/a/b"), ("x", "x/a", "x/a/b")],
)
def test_the_top_may_be_spelled_in_any_usual_way(folder, child, grandchild):
    assert paths.joined(folder, "a") == child
    assert paths.child_of(child, folder)
    assert not paths.child_of(grandchild, folder)
    assert not paths.below(folder, folder)
    assert paths.relative(grandchild, folder) == "a/b"
    assert paths.parent(grandchild) == paths.ancestors(grandchild)[-1] == child


def test_a_name_that_only_starts_alike_is_not_below():
    assert not paths.below("/notes-old/a", "/notes")
