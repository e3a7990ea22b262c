import gzip
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import shop

import toolfarm
from toolfarm.errors import NotFoundError, ServerError, TraceError
from toolfarm.replay.reading import write_traces
from toolfarm.replay.trace import text_result
from toolfarm.synth.compare import agreement
from toolfarm.synth.explore.loop import explore, has_levelled
from toolfarm.synth.explore.selection import Aim
from toolfarm.synth.explore.service import Permissions, choose_tools

READS = ("get_", "list_", "find_")
WRITING = Permissions(writes=True)


class Counter:
    """The shop's counter, which notes what it is asked. With `forgets` off, a reset changes nothing."""

    name, instructions = "shop", ""

    def __init__(self, *, forgets=True, fails=""):
        tools = [*shop.TOOLS["shop"], *shop.TOOLS["catalog"]]
        self.tools = [tool | {"annotations": {"readOnlyHint": tool["name"].startswith(READS)}} for tool in tools]
        self.shop, self.forgets, self.fails, self.asked, self.resets = shop.Shop(), forgets, fails, [], 0

    def call(self, tool, arguments):
        self.asked.append(tool)
        if tool == self.fails:
            raise ServerError(f"The server exited during a call to {tool}.")
        return self.shop.call(tool, arguments)

    def reset(self):
        self.resets += 1
        self.shop = shop.Shop() if self.forgets else self.shop


class Listed(Counter):
    """With a way in: without one, no customer's key could be found."""

    def __init__(self, **options):
        super().__init__(**options)
        self.tools.append(shop.tool("list_customers", "List some customers.") | {"annotations": {"readOnlyHint": True}})

    def call(self, tool, arguments):
        if tool != "list_customers":
            return super().call(tool, arguments)
        self.asked.append(tool)
        return text_result(json.dumps(list(self.shop.customers.values())[:3]))


def calls_in(path):
    return [call for trace in toolfarm.read_traces(path) for call in trace.calls]


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    folder, service = tmp_path_factory.mktemp("explored"), Listed()
    report = explore(service, folder / "traces.jsonl", farm=folder / "farm", permissions=WRITING, budget=600)
    return folder, service, report


def test_a_farm_from_no_traces_answers_scripted_episodes(explored):
    folder, service, report = explored
    offered = {tool["name"] for tool in service.tools}
    scripted = shop.record(30)
    for trace in scripted:
        trace.calls = [call for call in trace.calls if call.tool in offered]
    compared = [one.exact for episode in agreement(toolfarm.Farm.open(folder / "farm"), scripted) for one in episode]
    assert sum(compared) / len(compared) >= 0.9
    assert report.calls == len(service.asked) == len(calls_in(folder / "traces.jsonl")) <= 600
    assert (report.continuity, report.never_succeeded) == ("reset", [])


def test_each_check_is_of_calls_that_its_farm_was_not_built_from(explored):
    *_, report = explored
    ends = [*(check.learned_from for check in report.checks[1:]), report.calls]
    assert all(check.learned_from + check.calls <= end for check, end in zip(report.checks, ends))
    assert all(check.calls == sum(calls for _, calls in check.tools.values()) > 0 for check in report.checks)


def test_records_that_no_list_shows_are_opened_before_any_write(explored):
    calls = calls_in(explored[0] / "traces.jsonl")
    first_write = next(at for at, call in enumerate(calls) if not call.tool.startswith(READS))
    opened = {call.arguments["customer_id"] for call in calls[:first_write] if call.tool == "get_customer"}
    assert opened >= set(shop.Shop().customers)


def test_refusals_are_provoked(explored):
    refusals = {
        call.result["content"][0]["text"] for call in calls_in(explored[0] / "traces.jsonl") if call.result["isError"]
    }
    assert refusals >= {
        "Error: order not found",
        "Error: customer not found",
        "Error: only a pending order can be cancelled",
    }


def test_aim_is_at_what_the_farm_lacks_and_at_where_its_rival_differs(explored, tmp_path):
    farm, order = toolfarm.Farm.open(explored[0] / "farm"), {"customer_id": "C100", "sku": "SKU-10", "quantity": 77}
    traces = farm.traces()
    for call in (call for trace in traces for call in trace.calls):
        call.result = json.loads(json.dumps(call.result).replace('\\"pending\\"', '\\"waiting\\"'))
    alone, contested = (Aim(farm, rival, "shop", {}) for rival in (None, toolfarm.build(traces, tmp_path / "rival")))
    assert (
        alone.doubt("never_recorded", {}) > contested.doubt("create_order", order) > alone.doubt("create_order", order)
    )


def test_only_marked_reads_are_called_unless_writes_are_allowed(tmp_path):
    service = Listed()
    report = explore(service, tmp_path / "traces.jsonl", budget=100)
    assert all(tool.startswith(READS) for tool in service.asked)
    assert (vars(service.shop), service.resets) == (vars(shop.Shop()), 0)
    assert list(report.left_out) == ["move_customer", "create_order", "cancel_order"]


def test_a_name_is_not_enough_to_be_taken_for_a_read():
    with pytest.raises(ServerError, match=r"not marked read-only.*get_order"):
        choose_tools(shop.TOOLS["shop"], Permissions())
    tools, _ = choose_tools(shop.TOOLS["shop"], Permissions(read_only=["get_*", "list_*"], skip=["get_order"]))
    assert [tool.name for tool in tools] == ["get_customer", "list_orders"]
    with pytest.raises(NotFoundError, match="no tool 'cancel_ordr'"):
        choose_tools(shop.TOOLS["shop"], Permissions(writes=True, skip=["cancel_ordr"]))


@pytest.mark.parametrize(("only", "called"), [([], False), (["*"], False), (["post", "get_order"], True)])
def test_a_tool_that_reaches_beyond_the_server_must_be_named(only, called):
    post = shop.tool("post", "Post a letter.") | {"annotations": {"openWorldHint": True}}
    tools, _ = choose_tools([*shop.TOOLS["shop"], post], Permissions(writes=True, only=only))
    assert ("post" in [tool.name for tool in tools]) is called


def test_writes_that_outlast_a_reset_are_noticed(tmp_path):
    service = Listed(forgets=False)
    report = explore(service, tmp_path / "traces.jsonl", permissions=WRITING, budget=250)
    assert report.continuity == "continuous"
    assert service.resets < report.episodes / 2
    assert report.checks[-1].agreement > 0.6


def test_a_tool_that_ends_the_server_is_given_up_and_the_rest_go_on(tmp_path):
    service = Listed(fails="get_product")
    report = explore(service, tmp_path / "traces.jsonl", budget=80)
    assert service.asked.count("get_product") == len(report.failures["get_product"]) == service.resets == 3
    assert (report.never_succeeded, len(calls_in(tmp_path / "traces.jsonl"))) == (["get_product"], report.calls - 3)


def test_an_interruption_loses_no_call(tmp_path):
    class Interrupted(Listed):
        def call(self, tool, arguments):
            if len(self.asked) == 17:
                raise KeyboardInterrupt
            return super().call(tool, arguments)

    with pytest.raises(KeyboardInterrupt):
        explore(Interrupted(), tmp_path / "traces.jsonl.gz")
    assert len(calls_in(tmp_path / "traces.jsonl.gz")) == 17


def test_earlier_episodes_stay_as_they_were_and_the_same_seed_gives_the_same_calls(tmp_path):
    write_traces(shop.record(2), tmp_path / "earlier.jsonl")
    earlier = (tmp_path / "earlier.jsonl").read_bytes().rstrip()
    (tmp_path / "plain.jsonl").write_bytes(earlier)
    (tmp_path / "zipped.jsonl.gz").write_bytes(gzip.compress(earlier))
    for name in ("plain.jsonl", "zipped.jsonl.gz"):
        explore(Counter(), tmp_path / name, budget=50)
    plain = (tmp_path / "plain.jsonl").read_bytes()
    assert plain.startswith(earlier + b"\n") and b"explore-0002" in plain
    assert plain == gzip.decompress((tmp_path / "zipped.jsonl.gz").read_bytes())


def test_a_file_that_cannot_be_added_to_is_refused_before_any_call(tmp_path):
    service, other = Listed(), tmp_path / "list.json"
    other.write_text(json.dumps([{"id": "e", "calls": [{"tool": "t", "arguments": {}, "result": text_result("1")}]}]))
    for path in (other, tmp_path, tmp_path / "nowhere/traces.jsonl"):
        with pytest.raises(TraceError):
            explore(service, path)
    assert service.asked == []


def test_a_credential_that_the_server_repeats_does_not_reach_the_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_TOKEN", "opensesame42")
    service = Listed()
    service.shop.customers["C100"]["city"] = "near opensesame42"
    explore(service, tmp_path / "traces.jsonl", budget=50)
    text = (tmp_path / "traces.jsonl").read_text()
    assert "near " in text and "opensesame42" not in text


@pytest.mark.parametrize(
    ("agreements", "levelled"),
    [([0.5, 0.5], False), ([1.0], True), ([0.7, 0.8, 0.79], False), ([0.7, 0.8, 0.79, 0.805], True)],
)
def test_agreement_has_levelled_when_two_checks_bring_no_gain(agreements, levelled):
    assert has_levelled(agreements) is levelled


def test_the_command_explores_a_stdio_server_and_builds_its_farm(tmp_path):
    server = [sys.executable, str(Path(__file__).with_name("stdio_shop.py"))]
    options = ["--out", "t.jsonl", "--farm", "farm", "--budget", "50", "--reset", shlex.join([sys.executable, "-V"])]
    command = [sys.executable, "-m", "toolfarm", "explore", *options, "--only", "*_product*", "--", *server]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "calls to corner-shop" in done.stdout and "Not called (not named by --only): find_customer" in done.stdout
    answer = toolfarm.Farm.open(tmp_path / "farm").episode().call("get_product", {"sku": "SKU-15"})
    assert answer.value["title"] == "vase"
