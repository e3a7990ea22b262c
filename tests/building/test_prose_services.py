"""Small services of our own, each with some habits of real ones that answer in prose."""

import json
import re

import pytest
from learning import exams
from learning.exams import WORDS, Service, mostly, need, phrase, tool

import toolfarm


class Laundry(Service):
    """Things move between sections, some calls mean whatever is in one, and a mark points at the chosen programme."""

    def start(self, draw):
        self.places = dict.fromkeys(WORDS[:8], "Basket")
        self.programme = "cotton"

    @tool
    def get_overview(self):
        lines = ["Laundry room:"]
        for place in "Machine", "Basket", "Line":
            if things := sorted(thing for thing, own in self.places.items() if own == place):
                hint = ["  (call run_wash to wash all of these)"] * (place == "Machine")
                lines += ["", f"{place}:", *hint, *(f"\t{thing}" for thing in things)]
        return "\n".join(lines)

    @tool
    def list_programmes(self):
        return "\n".join(f"{' *'[name == self.programme]} {name}" for name in ("cotton", "eco", "quick", "wool"))

    @tool
    def set_programme(self, programme: str):
        self.programme = programme
        return f"Programme is now {programme}"

    @tool
    def put_in(self, thing: str):
        need(thing in self.places, f"Unknown thing: {thing}")
        self.places[thing] = "Machine"
        return f"Loaded {thing}"

    @tool
    def run_wash(self):
        self.places = {thing: "Line" if place == "Machine" else place for thing, place in self.places.items()}
        return "Washed successfully"

    def errand(self, call, draw):
        call("get_overview")
        call("list_programmes")
        for _ in range(2):
            for _ in range(draw.randint(1, 2)):
                call("put_in", thing=mostly(draw, self.places))
            call("get_overview")
            call("run_wash")
            call("get_overview")
            call("set_programme", programme=draw.choice(["cotton", "eco", "quick", "wool"]))
            call("list_programmes")


class Shelves(Service):
    """Lists that are read a stretch at a time, maps whose fields the caller names, and rows that are tuples."""

    def start(self, draw):
        self.lists = {name: [f"box-{draw.randrange(999)}" for _ in range(4)] for name in ("north", "south", "east")}
        self.labels = {name: {"colour": phrase(draw), "keeper": phrase(draw)} for name in self.lists}
        self.weights = {word: draw.randrange(1000) / 4 for word in WORDS[:4]}

    @tool
    def get_stretch(self, shelf: str, first: int, last: int):
        return self.lists[shelf][first : None if last == -1 else last + 1]

    @tool
    def add_box(self, shelf: str, box: str):
        self.lists[shelf].append(box)
        return f"Added {box} to {shelf}"

    @tool
    def get_labels(self, shelf: str):
        return self.labels[shelf]

    @tool
    def set_label(self, shelf: str, label: str, text: str):
        self.labels[shelf][label] = text
        return f"Labelled {shelf}"

    @tool
    def list_weights(self):
        return repr(sorted(self.weights.items()))

    @tool
    def set_weight(self, crate: str, weight: float):
        self.weights[crate] = weight
        return f"Weighed {crate}"

    def errand(self, call, draw):
        shelf = draw.choice(list(self.lists))
        for _ in range(2):
            call("get_stretch", shelf=shelf, first=draw.choice([0, 0, 1]), last=draw.choice([-1, -1, 1, 2]))
            call("get_labels", shelf=shelf)
            call("list_weights")
            if draw.random() < 0.5:
                call("add_box", shelf=shelf, box=f"box-{draw.randrange(999)}")
            else:
                call("set_label", shelf=shelf, label=draw.choice(["colour", "keeper", "note"]), text=phrase(draw))
            call("set_weight", crate=draw.choice(WORDS), weight=draw.randrange(1000) / 4)
            call("get_stretch", shelf=shelf, first=0, last=-1)


class Workshop(Service):
    """Jobs are listed in groups and with a badge in capitals, and shown singly with an icon."""

    icons = {"Waiting": "○", "Started": "◒", "Finished": "✔"}  # noqa: RUF012

    def start(self, draw):
        stages = list(self.icons) * 2
        self.jobs = {f"J-{n}": {"title": phrase(draw), "stage": stage} for n, stage in enumerate(stages, 1)}
        self.jobs["J-2"]["urgency"] = "High"

    @tool
    def list_jobs(self):
        lines = []
        for stage in self.icons:
            own = {key: job for key, job in self.jobs.items() if job["stage"] == stage}
            lines += [f"{stage}:"] * bool(own)
            for key, job in own.items():
                badge = f"[{job['urgency'].upper()}] " if "urgency" in job else ""
                lines.append(f"  {badge}{key} - {job['title']}")
        return "\n".join(lines)

    @tool
    def get_job(self, job_id: str):
        job = self.jobs[job_id]
        lines = [f"Job {job_id} - {job['title']}", f"Stage: {self.icons[job['stage']]} {job['stage']}"]
        return "\n".join(lines + [f"Urgency: {job.get('urgency')}"] * ("urgency" in job))

    @tool
    def edit_job(self, job_id: str, stage: str = None, urgency: str = None):  # noqa: RUF013
        self.jobs[job_id] |= {"stage": stage} if stage else {"urgency": urgency}
        return self.get_job(job_id)

    def errand(self, call, draw):
        call("list_jobs")
        call("get_job", job_id=draw.choice(list(self.jobs)))
        for _ in range(3):
            change = draw.choice([{"stage": draw.choice(list(self.icons))}, {"urgency": draw.choice(["Low", "High"])}])
            call("edit_job", job_id=draw.choice(list(self.jobs)), **change)
            call("list_jobs")


class Switchboard(Service):
    """Each operation behind the dispatcher must be unlocked by itself."""

    def start(self, draw):
        self.unlocked, self.lamps = set(), {word: {"lamp_id": word, "level": 0} for word in WORDS[:5]}

    @tool
    def unlock_tool(self, tool_name: str):
        self.unlocked.add(tool_name)
        return f"Unlocked {tool_name}"

    @tool
    def call_tool(self, tool_name: str, arguments: str):
        need(tool_name in self.unlocked, f"Tool '{tool_name}' is locked")
        given = json.loads(arguments)
        self.lamps[given["lamp_id"]] |= given
        return self.lamps[given["lamp_id"]]

    def errand(self, call, draw):
        lamp = {"lamp_id": draw.choice(WORDS[:5])}
        for name, given in [("get_lamp_state", {}), ("set_lamp_level", {"level": draw.randrange(99)})] * 2:
            if draw.random() < 0.7:
                call("unlock_tool", tool_name=name)
            call("call_tool", tool_name=name, arguments=json.dumps(lamp | given))


@pytest.mark.parametrize("service", [Laundry, Shelves, Workshop, Switchboard])
def test_a_farm_answers_new_episodes_as_the_service_does(service, tmp_path):
    marks = exams.sit(service, tmp_path / "farm", learn=30, episodes=15)
    assert not marks.mistakes, str(marks)
    assert marks.unrecorded > 10


class Docket(Service):
    """Notes have a time to the minute, which only a real change moves, and a file that is named for their title."""

    def start(self, draw):
        self.notes = {}
        for _ in range(6):
            self.add_note(phrase(draw).title())["changed"] = "2030-01-01 09:00"

    @tool
    def list_notes(self):
        return list(self.notes.values())

    @tool
    def add_note(self, title: str):
        key, file = f"N{len(self.notes) + 10}", f"/open/{title.replace(' ', '-')}.md"
        return self.notes.setdefault(key, {"id": key, "title": title, "file": file, "colour": "red"})

    @tool
    def edit_note(self, note_id: str, colour: str):
        if self.notes[note_id]["colour"] != colour:
            self.notes[note_id] |= {"colour": colour, "changed": self.now()[:16].replace("T", " ")}
        return self.notes[note_id]

    @tool
    def complete_note(self, note_id: str):
        note = self.notes.pop(note_id)
        return note | {"file": note["file"].replace("open", "done")}

    def errand(self, call, draw):
        call("list_notes")
        call("add_note", title=phrase(draw).title())
        for key in draw.sample(list(self.notes), 3):
            call("edit_note", note_id=key, colour=draw.choice(["red", "blue", "green"]))
        call("complete_note", note_id=draw.choice(list(self.notes)))
        call("list_notes")


def test_a_clock_without_seconds_stamps_real_changes_and_a_note_that_is_filed_away_is_gone(tmp_path):
    def clock(trace):
        return min(re.findall(r"2031-[-\d :]+", repr(trace.calls)), default="")

    episode = toolfarm.build(sorted(exams.record(Docket, 24, "docket"), key=clock), tmp_path / "farm").episode()
    assert episode.call("edit_note", {"note_id": "N11", "colour": "red"}).value["changed"].startswith("2030")
    assert episode.call("edit_note", {"note_id": "N11", "colour": "pink"}).value["changed"].startswith("2031")
    assert episode.call("add_note", {"title": "Oil The Gate"}).value["file"] == "/open/Oil-The-Gate.md"
    assert episode.call("complete_note", {"note_id": "N16"}).value["file"] == "/done/Oil-The-Gate.md"
    assert "N16" not in [note["id"] for note in episode.call("list_notes").value]
