import gzip
import json
import os
import shutil
import subprocess
import sys

import pytest
import shop

import toolfarm
from toolfarm.errors import FarmError, RuleError
from toolfarm.replay.reading import write_traces
from toolfarm.replay.trace import Call, Trace, result_text, text_result


def run(*arguments, **environment):
    command = [sys.executable, "-m", "toolfarm", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def desk(count=15):
    """Recordings of the smallest service with records, which build quickly."""
    traces = [Trace(one.id, [call for call in one.calls if call.service == "desk"]) for one in shop.record(count)]
    traces[0].tools = {"desk": [*shop.TOOLS["desk"], shop.tool("count_tickets", "Never called.")]}
    return traces


def test_services_that_only_pass_values_become_environments_of_their_own(shop_farm):
    kinds = {name: environment.kind for name, environment in shop_farm.environments.items()}
    assert kinds == {"shop": "operation", "desk": "operation", "catalog": "query", "text": "stateless"}
    assert not (shop_farm.environments["text"].path / "records.sqlite").exists()
    assert shop_farm.episode("shop").instructions == shop.INSTRUCTIONS["shop"]
    edges = {(edge["source"], edge["target"]): edge["types"] for edge in shop_farm.graph()["edges"]}
    assert edges["list_orders", "create_ticket"]["data"] > 0
    assert edges["move_customer", "get_customer"]["state"] > 0
    assert edges["find_customer", "find_customer"]["retry"] > 0


def test_a_write_that_was_never_recorded_reads_back(shop_farm):
    episode = shop_farm.episode()
    assert episode.call("move_customer", {"customer_id": "C103", "city": "Oslo"}).source == "state"
    assert episode.call("find_customer", {"email": "dev@shop.test"}).value["city"] == "Oslo"
    assert [(change["key"], change["op"]) for change in episode.diff()] == [("C103", "update")]


def test_the_same_input_gives_the_same_bytes_in_any_process_and_on_any_number_of_cores(tmp_path):
    write_traces(shop.record(12), tmp_path / "traces.jsonl")
    for n in "12":
        built = run(
            "build",
            tmp_path / "traces.jsonl",
            "--out",
            tmp_path / n,
            "--grow",
            3,
            "--jobs",
            n,
            "--json",
            PYTHONHASHSEED=n,
        )
        assert json.loads(built.stdout)["input"]["episodes"] == 12, built.stderr
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_episodes_without_a_reset_are_reproduced_in_order(tmp_path):
    traces = shop.record(15, reset=False)
    episode = toolfarm.build(traces, tmp_path / "farm").episode()
    calls = [call for trace in traces for call in trace.calls]
    answers = [episode.call(call.tool, call.arguments) for call in calls]
    assert [result_text(answer.result) for answer in answers] == [result_text(call.result) for call in calls]


def test_conflicting_episodes_are_reported_and_the_commonest_answer_is_served(tmp_path):
    traces = [
        Trace(f"e{n}", [Call("get_plan", {"user": "u1"}, text_result(json.dumps({"user": "u1", "plan": plan})), "s")])
        for n, plan in enumerate(["gold", "free", "trial", "free", "gold", "free"])
    ]
    farm = toolfarm.build(traces, tmp_path / "farm")
    assert farm.episode().call("get_plan", {"user": "u1"}).value["plan"] == "free"
    assert [len(conflict["answers"]) for conflict in farm.report()["conflicts"]] == [3]


def test_a_result_that_the_client_cut_short_is_not_served(tmp_path):
    traces = desk()
    cut = Call("get_ticket", {"ticket_id": "T901"}, text_result('{"id": "T9 [truncated]'), "desk", damaged=True)
    farm = toolfarm.build([Trace("cut", [cut] * 9), *traces], tmp_path / "farm")
    assert farm.episode().call("get_ticket", cut.arguments).value == shop.Shop().tickets["T901"]


def test_a_secret_in_the_recordings_or_the_export_reaches_no_file(tmp_path):
    secrets = ["ghp_" + letter * 4 + "Zq81LmX4" * 4 for letter in "ab"]
    traces, tickets = desk(), shop.Shop().tickets
    created = {"id": "T906", "order_id": "O500", "subject": secrets[0]}
    arguments = {"order_id": "O500", "subject": secrets[0]}
    traces.append(Trace("leak", [Call("create_ticket", arguments, text_result(json.dumps(created)), "desk")]))
    (tmp_path / "tickets.json").write_text(
        json.dumps([*tickets.values(), created | {"id": "T1", "subject": secrets[1]}])
    )
    farm = toolfarm.build(traces, tmp_path / "farm", state=tmp_path / "tickets.json")
    files = b"".join(
        gzip.decompress(data) if name.endswith(".gz") else data for name, data in contents(farm.path).items()
    )
    assert b"T1" in files
    assert not any(secret.encode() in files for secret in secrets)


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (None, [], "traces.jsonl"),
        ("", [], "traces.jsonl"),
        ("Dear diary", [], "traces.jsonl"),
        (
            '{"id": "e", "calls": [{"tool": "t", "arguments": {}, "result": {"content": []}}]}',
            ["--state", "no.csv"],
            "no.csv",
        ),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_farm_whole(shop_farm, tmp_path, content, flags, words):
    shutil.copytree(shop_farm.path, tmp_path / "farm")
    if content is not None:
        (tmp_path / "traces.jsonl").write_text(content)
    built = run("build", tmp_path / "traces.jsonl", "--out", tmp_path / "farm", *flags)
    assert (built.returncode, built.stdout, built.stderr[:7]) == (1, "", "error: ")
    assert words in built.stderr
    assert contents(tmp_path / "farm") == contents(shop_farm.path)


def test_episodes_that_share_an_id_are_told_apart(tmp_path):
    traces = [Trace(name, [Call("ping", {}, text_result("pong"))]) for name in ("e1", "e1", "e1~2")]
    assert [trace.id for trace in toolfarm.build(traces, tmp_path / "farm").traces()] == ["e1", "e1~3", "e1~2"]


def test_there_must_be_a_call_to_learn_from(tmp_path):
    with pytest.raises(FarmError, match="no recorded call"):
        toolfarm.build([Trace("e", [])], tmp_path / "farm")
    assert not (tmp_path / "farm").exists()


class TestOverrides:
    @pytest.fixture
    def farm(self, tmp_path):
        return toolfarm.build(desk(), tmp_path / "farm")

    @staticmethod
    def rebuild(farm, overrides=None):
        if overrides is not None:
            (farm.path / "overrides.txt").write_text(overrides)
        return toolfarm.build(farm.path / "traces.jsonl.gz", farm.path)

    def test_a_farm_rebuilds_from_its_own_recordings(self, farm):
        assert self.rebuild(farm).fingerprint == farm.fingerprint

    def test_a_corrected_and_an_added_rule_survive_rebuilds(self, farm):
        model = farm.environments["desk"].model
        [table] = model.tables
        head, body = model.operations["create_ticket"].text().split("\n", 1)
        guard = '    if args.subject == "":\n        return refuse("Give a subject")'
        added = f'def count_tickets(args):\n    return answer({{"count": len(db.{table})}})\n'
        text = "\n".join([head, guard, body, added])
        episode = self.rebuild(self.rebuild(farm, text)).episode()
        before = episode.call("count_tickets").value["count"]
        assert episode.call("create_ticket", {"order_id": "O500", "subject": "Dented"}).source == "state"
        assert json.loads(result_text(episode.call("count_tickets").result)) == {"count": before + 1}
        refusal = episode.call("create_ticket", {"order_id": "O500", "subject": ""})
        assert (refusal.refused, refusal.source) == (True, "guess")
        assert (farm.path / "overrides.txt").read_text() == text

    def test_a_rule_that_contradicts_the_recordings_is_reported(self, farm):
        rebuilt = self.rebuild(farm, '\ndef get_ticket(args):\n    return answer({"id": args.ticket_id})\n')
        assert any("overrides.txt:2" in note and "get_ticket" in note for note in rebuilt.report()["notes"])

    @pytest.mark.parametrize(
        ("text", "words"),
        [
            ("def get_ticket(args):\n    return answer(db.nothing)\n", "overrides.txt:2:19: there is no table"),
            ("\n\ndef get_tiket(args):\n    return answer(1)\n", "overrides.txt:3.*get_ticket"),
            ("def get_ticket(args):\n    pass\ndef get_ticket(args):\n    pass\n", "overrides.txt:3"),
        ],
    )
    def test_a_mistake_is_reported_with_its_place_and_changes_nothing(self, farm, text, words):
        before = contents(farm.path)
        with pytest.raises(RuleError, match=words):
            self.rebuild(farm, text)
        assert contents(farm.path) == before | {"overrides.txt": text.encode()}
