"""One service in several disguises. How it names its tools or writes its results should change nothing."""

import dataclasses
import json
import random

import pytest
from learning.exams import Service, need, phrase, record, sit, tool

import toolfarm
from toolfarm.replay.definitions import resolve_tools
from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.learn.priors import plain_name
from toolfarm.synth.learn.schema.infer import read_dataset
from toolfarm.synth.prepare.continuity import find_worlds

SHEDS = [{"id": 1, "name": "North Shed", "slug": "north"}, {"id": 2, "name": "Old Barn", "slug": "barn"}]
SIZES = ["small", "medium", "huge"]


class Depot(Service):
    episodes = 24

    def start(self, draw):
        self.crates, self.count = {}, 100
        for number in range(10):
            self.create_crate(SHEDS[number % 2]["slug"], f"{phrase(draw).title()} {number}", draw.choice(SIZES))

    @tool
    def list_sheds(self):
        return SHEDS

    @tool
    def list_crates(self, shed: str = None):  # noqa: RUF013
        names = [one["name"] for one in SHEDS if shed in (None, one["slug"])]
        return [one for one in self.crates.values() if one["shed"] in names]

    @tool
    def get_crate(self, crate_id: int):
        need(crate_id in self.crates, f"There is no crate {crate_id}")
        return self.crates[crate_id]

    @tool
    def create_crate(self, shed: str, title: str, size: str):
        self.count += 1
        name = next(one["name"] for one in SHEDS if one["slug"] == shed)
        self.crates[self.count] = {"title": title, "id": self.count, "shed": name, "size": size, "made": self.now()}
        return self.crates[self.count]

    @tool
    def update_crate(self, crate_id: int, size: str):
        need(size in SIZES, f"size must be one of small, medium or huge, not {size}")
        self.get_crate(crate_id)["size"] = size
        return self.crates[crate_id]

    @tool
    def delete_crate(self, crate_id: int):
        del self.crates[self.get_crate(crate_id)["id"]]
        return "Done"

    def errand(self, call, draw):
        shed = draw.choice(call("list_sheds"))["slug"]
        first, second = draw.sample([one["id"] for one in call("list_crates", shed=shed)], 2)
        call("get_crate", crate_id=first)
        for size in (draw.choice(SIZES), draw.choice([*SIZES, "tiny", "very big indeed"])):
            call("update_crate", crate_id=first, size=size)
        call("create_crate", shed=shed, title=f"{phrase(draw).title()} {draw.randrange(999)}", size=draw.choice(SIZES))
        call("delete_crate", crate_id=second)
        call("get_crate", crate_id=draw.choice([first, second]))
        call("list_crates", shed=draw.choice([shed, None]))


class Indexed(Depot):
    def answer(self, value):
        if isinstance(value, list):
            value = {one["id"]: {name: one[name] for name in one if name != "id"} for one in value}
        return super().answer(value)


class Brief(Depot):
    def answer(self, value):
        is_crates = isinstance(value, list) and value != SHEDS
        return super().answer([{"id": one["id"], "title": one["title"]} for one in value] if is_crates else value)


class Headed(Depot):
    def answer(self, value):
        def section(one):
            heading, *rest = one.items()
            return "\n".join([f"## {heading[1]}", *(f"**{name.title()}:** {part}" for name, part in rest)])

        if isinstance(value, str) or value == SHEDS:
            return super().answer(value)
        if isinstance(value, dict):
            return text_result(section(value))
        return text_result("\n\n".join([f"Found {len(value)} crates:", *map(section, value)]))


class Wrapped(Depot):
    def answer(self, value):
        def wrapped(one):
            return {"gid": one["id"], "fields": {name: one[name] for name in one if name != "id"}}

        if isinstance(value, list):
            return super().answer({"edges": [{"node": wrapped(one)["fields"] | {"gid": one["id"]}} for one in value]})
        return super().answer(wrapped(value) if isinstance(value, dict) else value)


class Dispatched(Depot):
    def tools(self):
        return [{"name": name, "inputSchema": {"type": "object"}} for name in ("list_sheds", "manage_crates")]

    def perform(self, name, arguments):
        if action := arguments.pop("action", None):
            name = f"{action}_crate" + "s" * (action == "list")
        return super().perform(name, arguments)

    def errand(self, call, draw):
        def dispatch(name, **arguments):
            if name == "list_sheds":
                return call(name)
            return call("manage_crates", action=name.split("_")[0], **arguments)

        super().errand(dispatch, draw)


class Stringly(Depot):
    def perform(self, name, arguments):
        return super().perform(name, json.loads(arguments.pop("fields", "{}")) | arguments)

    def tools(self):
        return [one | {"inputSchema": {"type": "object"}} for one in super().tools()]

    def errand(self, call, draw):
        def send(name, **arguments):
            fields = {key: arguments.pop(key) for key in ("title", "size") if key in arguments}
            return call(name, fields=json.dumps(fields) if fields else None, **arguments)

        super().errand(send, draw)


VERBS = {"list": "enumerate", "get": "obtain", "create": "raise", "update": "amend", "delete": "scrap"}


def reworded(name):
    verb, _, noun = name.partition("_")
    return f"{VERBS[verb]}_{noun}"


def with_other_verbs(is_described):
    class Reworded(Depot):
        def tools(self):
            return [
                one | {"name": reworded(one["name"]), "description": one["name"].replace("_", "s a ") * is_described}
                for one in super().tools()
            ]

        def perform(self, name, arguments):
            return super().perform({reworded(one["name"]): one["name"] for one in Depot.tools(self)}[name], arguments)

        def errand(self, call, draw):
            super().errand(lambda name, **arguments: call(reworded(name), **arguments), draw)

    return Reworded


@pytest.mark.parametrize(
    "make",
    [Depot, Indexed, Headed, Wrapped, Dispatched, Stringly, with_other_verbs(True), with_other_verbs(False)],
)
def test_new_episodes_are_answered_alike(make, tmp_path):
    marks = sit(make, tmp_path / "farm", episodes=10)
    assert not marks.mistakes, marks


def test_a_refusal_that_lists_the_choices_gives_the_condition(tmp_path):
    episode = toolfarm.build(record(Depot, 24, "learn"), tmp_path / "farm", forecast=False).episode()
    answers = [episode.call("update_crate", {"crate_id": 101, "size": size}) for size in ("large", "huge")]
    assert [one.refused for one in answers] == [True, False]


def test_a_heading_has_one_name_in_every_tool():
    names = ["Old elm", "Ash", "Note: tall yew", "Lime", "Red fir", "Box", "Bay", "Fig"]
    pages = [text_result(f"## {name}\nAge: {age}\nBark: rough") for age, name in enumerate(names)]
    calls = [Call("plant_tree", {"name": names[n]}, pages[n], "wood") for n in (0, 1)]
    calls += [Call("get_tree", {"number": 10 + n}, pages[n], "wood") for n in range(2, 8)]
    traces = [Trace("one", calls)]
    values = [event.value for event in read_dataset(traces, resolve_tools(traces)).events()]
    assert [one["name"] for one in values] == names


def test_a_brief_listing_tells_what_it_was_filtered_by(tmp_path):
    farm = toolfarm.build(record(Brief, 4, "learn"), tmp_path / "farm", forecast=False, budget=0)
    [environment] = farm.environments.values()
    sheds = [row["shed"] for row in environment.first_rows("crates").values()]
    assert sheds == ["North Shed", "Old Barn"] * 5


@pytest.mark.parametrize(
    ("name", "description", "plain"),
    [
        ("scrap_card", "Deletes a card for good.", "delete card"),
        ("escalate_report", "Changes a report's level.", "change report"),
        ("whoami", "Returns the caller.", "get whoami"),
        ("close_card", "Sets a card's state.", "close_card"),
        ("card_list", "Get the cards.", "card_list"),
        ("shuffle_deck", "This tool shuffles.", "shuffle_deck"),
    ],
)
def test_a_description_gives_the_verb_that_a_name_lacks(name, description, plain):
    assert plain_name(name, description) == plain


@pytest.mark.parametrize("disorder", [list.reverse, random.Random(0).shuffle])
def test_a_log_in_another_order_gives_the_same_farm(disorder, tmp_path):
    instance = Depot(random.Random(0))
    sessions = record(lambda _: instance, 16, "session")
    given = [dataclasses.replace(one) for one in sessions]
    disorder(given)
    farm = toolfarm.build(given, tmp_path / "farm", forecast=False)
    assert [one.id for one in farm.traces()] == [one.id for one in sessions]
    assert "were not given in order" in json.dumps(farm.report()["notes"])
    assert farm.episode().call("list_crates", {}).value == Depot(random.Random(0)).list_crates()


@pytest.mark.parametrize("make", [Dispatched, with_other_verbs(False)])
def test_a_log_is_known_for_one_without_verbs_in_the_tools_names(make):
    instance = make(random.Random(0))
    sessions = record(lambda _: instance, 12, "session")
    assert find_worlds(sessions, sessions[0].tools).assumed == {"service": "continuous"}


def test_episodes_that_start_afresh_keep_their_order(tmp_path):
    episodes = record(Depot, 12, "learn")
    farm = toolfarm.build(episodes, tmp_path / "farm", forecast=False, budget=0)
    assert [one.id for one in farm.traces()] == [one.id for one in episodes]


@pytest.mark.parametrize("is_read_again", [False, True])
def test_a_write_of_an_unknown_verb_deletes_only_if_a_read_shows_it(is_read_again):
    def session(name):
        calls = [
            Call("list_crates", {}, text_result(json.dumps([{"name": name}, {"name": "spare"}]))),
            Call("mothball_crate", {"name": name}, text_result("Completed successfully")),
            Call("list_crates", {}, text_result(json.dumps([{"name": "spare"}]))),
        ]
        return Trace(name, calls[: 2 + is_read_again])

    traces = [session(f"crate-{letter}") for letter in "abcdefgh"]
    _, write = read_dataset(traces, resolve_tools(traces)).ops
    assert write.writes and (write.verb == "delete") == is_read_again
