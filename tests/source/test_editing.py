import json
import re
import shutil

import pytest
import shop
from source.cafe import FORMULA, SCORE, STAMP, episode, record

import toolfarm
from toolfarm.environments.model.operation import Operation
from toolfarm.errors import FarmError, RuleError
from toolfarm.replay.table import Recording
from toolfarm.synth.compare import agreement
from toolfarm.synth.source.recovering import kept_readings


@pytest.fixture
def text(run, farm, tmp_path):
    run("edit", farm, "--out", tmp_path / "text")
    return tmp_path / "text"


def rewrite(text, name, rule):
    for path in (text / "rules").iterdir():
        path.write_text(re.sub(rf"(?s)def {name}\(.*?(?=\ndef |\n@|\Z)", lambda _: rule, path.read_text()))


def append(path, line):
    path.write_text((path.read_text() if path.exists() else "") + line + "\n")


def test_check_shows_the_shortest_failure_with_the_writes_before_it(run, farm, text):
    rewrite(text, "get_score", SCORE % FORMULA)
    rewrite(text, "stamp_card", STAMP % "-1")
    found = run("check", farm, "--source", text, "--json")
    [failure] = found["failures"]
    assert (found["calls"], found["episodes"], found["sealed"]["counts"]["episodes"]) == (0.75, 0, 4)
    assert (failure["operation"], failure["path"], failure["actual"]) == ("get_card", "content[0].points", -1)
    assert [write["operation"] for write in failure["writes"]] == ["stamp_card"]
    whole = run("check", text, "--call", f"{failure['episode']}:{failure['call']}", "--json")
    assert whole["expected"]["content"][0]["points"] == failure["expected"]
    assert "expected" in run("check", text) and run("check", text, "--json")["sealed"] is None


def test_memorised_answers_draw_a_warning_and_do_not_count_in_sealed_episodes(run, farm, text):
    rewrite(text, "stamp_card", STAMP % FORMULA)
    rewrite(text, "get_score", SCORE % "db.memory[args.text].score")
    append(text / "tables.txt", 'table("memory", key=["text"])')
    answers = {trace.calls[0].arguments["text"]: trace.calls[0].result["content"][0]["text"] for trace in record()}
    for asked, said in answers.items():
        append(text / "rows/memory.jsonl", json.dumps({"text": asked, **json.loads(said)}))
    found = run("check", farm, "--source", text, "--json")
    assert found["calls"] == 1 and found["sealed"]["episodes"] < 0.5
    assert any("memory may only memorise answers" in warning for warning in found["warnings"])


def test_new_calls_are_tried_as_one_episode(run, text):
    rewrite(text, "stamp_card", STAMP % "len(args.text)")
    rewrite(text, "get_score", "def get_score(args):\n    return guessed()\n")
    append(text / "rules/more.txt", "@helper\ndef guessed():\n    doubt()\n    return answer({'score': 0})")
    calls = ['stamp_card {"card_id": "K101", "text": "four"}', 'get_card {"card_id": "K101"}', "get_score"]
    flags = [word for call in calls for word in ("--try", call)]
    stamped, shown, scored = run("check", text, *flags, "--json")["calls"]
    assert [(one["before"]["points"], one["after"]["points"]) for one in stamped["changes"]] == [(7, 4)]
    assert shown["actual"]["content"] == [{"id": "K101", "points": 4}]
    assert (scored["actual"]["content"], scored["doubt"], shown["doubt"]) == ([{"score": 0}], True, False)
    assert 'changed cards[K101]: {"points": 4}' in run("check", text, *flags)
    assert run("check", text, "--json")["doubted"]["get_score"] == 16
    with pytest.raises(RuleError, match="are not JSON"):
        run("check", text, "--try", "get_card {card_id: 1}")


def test_check_lists_the_arguments_that_no_recording_sends(run, tmp_path):
    schema = {"type": "object", "properties": {"text": {}, "bonus": {}, "language": {}}}
    schema["properties"]["text"]["enum"] = [*(trace.calls[0].arguments["text"] for trace in record(6)), "yak"]
    farm = toolfarm.build(record(6), tmp_path / "farm", tools={"cafe": [{"name": "get_score", "inputSchema": schema}]})
    run("edit", farm.path, "--out", tmp_path / "text")
    rewrite(tmp_path / "text", "get_score", SCORE % f"{FORMULA} + default(args.bonus, 0)")
    assert re.search(r"  get_score: text=.*yak, bonus, language \(ignored\)\n", run("check", tmp_path / "text"))


def test_a_table_that_is_keyed_by_a_call_draws_a_warning(run, text):
    append(text / "tables.txt", 'table("scores", key=["_text", "_mode", "_limit"])')
    rewrite(text, "get_score", SCORE % "db.scores[args.text, args.mode, args.limit].score")
    assert "scores only memorises answers" in run("check", text)


def test_the_text_of_a_farm_compiles_to_the_same_answers(run, shop_farm, tmp_path):
    farm = shutil.copytree(shop_farm.path, tmp_path / "shop")
    run("edit", farm, "--out", tmp_path / "text")
    assert run("apply", farm, tmp_path / "text", "--json")["fingerprint"] == shop_farm.fingerprint
    append(tmp_path / "text/tables.txt", 'table("unused", key=["id"])')
    assert run("apply", farm, tmp_path / "text", "--json")["changed"] == {"rules": [], "tables": ["unused"], "rows": []}
    traces, applied = shop.record(20, seed=5), toolfarm.Farm.open(farm)
    old, new = ([[it.result for it in one] for one in agreement(each, traces)] for each in (shop_farm, applied))
    assert old == new and list(applied.environments) == list(shop_farm.environments)


def test_edits_are_served_and_survive_a_build_with_their_comments(run, farm, text, tmp_path):
    rewrite(text, "get_score", "# Distinct words times length.\n" + SCORE % "worth()")
    rewrite(text, "stamp_card", STAMP % "worth()")
    append(text / "rules/helpers.txt", f"@helper\ndef worth():\n    return {FORMULA}")
    append(text / "rows/cards.jsonl", '{"id": "K900", "points": 1}')
    assert run("apply", farm, text, "--json")["sealed"]["episodes"] == 1
    more = episode("more", [("get_card", {"card_id": "K777"}, {"id": "K777", "points": 5})])
    served = toolfarm.build([*record(), more], farm).episode()
    assert served.call("get_score", {"text": "a b a"}).value == {"score": 10}
    assert [served.call("get_card", {"card_id": key}).value["points"] for key in ("K900", "K777")] == [1, 5]
    run("edit", farm, "--out", tmp_path / "again")
    assert "# Distinct words" in "".join(path.read_text() for path in (tmp_path / "again/rules").iterdir())
    assert not any(run("apply", farm, tmp_path / "again", "--json")["changed"].values())
    with pytest.raises(FarmError, match="has changed since"):
        run("apply", farm, text)


def test_a_stated_key_steers_the_learner(run, tmp_path):
    def shelf(shop, number):
        return {"id": number, "label": f"{shop} {'abc'[number - 1]}", "width": 10 * number + len(shop)}

    shops = ["north", "west", "harbour"]
    traces = [
        episode(f"e{n}", [("list_shelves", {"shop": shops[n % 3]}, [shelf(shops[n % 3], at) for at in (1, 2, 3)])])
        for n in range(9)
    ]
    farm = toolfarm.build(traces, tmp_path / "farm").path
    run("edit", farm, "--out", tmp_path / "text")
    append(tmp_path / "text/tables.txt", 'table("shop_shelves", key=["shop", "label"])')
    run("apply", farm, tmp_path / "text")
    [environment] = toolfarm.build(traces, farm).environments.values()
    assert environment.model.tables["shop_shelves"].key == ("shop", "label")
    assert environment.model.operations["list_shelves"].reads == {"shop_shelves"}
    assert run("check", farm, "--json")["calls"] == 1


@pytest.mark.parametrize(
    ("path", "line", "message"),
    [
        ("tables.txt", 'table("cards", key=["id"])', r"tables.txt:\d+: the table cards is also at tables.txt"),
        ("tables.txt", 'table("a", key="id")', "key is a list of texts"),
        ("tables.txt", 'table("a", key=[], complete=true)', "`true` is not a plain value"),
        ("tables.txt", 'table("a", key=[], references={"b": "card"})', "Did you mean cards"),
        ("layouts.txt", 'layout("a", {"format": "xml"})', "no format 'xml'"),
        ("layouts.txt", 'layout("a", {"format": "prose"})', "cannot write a result"),
        ("rows/cards.jsonl", '{"id": "K100"}', r"rows/cards.jsonl:5: the row on line \d has the key 'K100' too"),
        ("rows/cards.jsonl", '{"points": 1}', "lacks 'id'"),
        ("rows/cards.jsonl", "{'id': 1}", "not JSON"),
        ("rows/card.jsonl", "{}", "belong to no table"),
        ("rules/more.txt", "def get_cart(args):\n    pass", "rules/more.txt:1: .* Did you mean get_card"),
        ("rules/more.txt", "def get_card(args):\n    pass", "the rule get_card is also at"),
        ("rules/more.txt", "@helper\ndef a():\n    return refuse(1, layout=1)", "more.txt:3:.* no layout named '1'"),
        ("rules/more.txt", "@helper\ndef a(b):\n    return f'{b}'", "in place of an f-string"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_farm_whole(run, farm, cafe, text, path, line, message):
    append(text / path, line)
    with pytest.raises(RuleError, match=message):
        run("apply", farm, text)
    assert toolfarm.Farm.open(farm).fingerprint == cafe.fingerprint and not (farm / "edits").exists()


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-8", "\r\n")])
def test_files_saved_on_windows_say_the_same(run, farm, text, encoding, ending):
    for path in [*text.glob("*.txt"), *text.glob("rules/*"), *text.glob("rows/*")]:
        path.write_text(path.read_text(), encoding=encoding, newline=ending)
    assert not any(run("apply", farm, text, "--json")["changed"].values())


def test_edit_overwrites_nothing(run, farm, text):
    with pytest.raises(FarmError, match="not empty"):
        run("edit", farm, "--out", text)


def test_a_time_that_no_write_sets_draws_a_warning(run, tmp_path):
    def card(time):
        return {"id": "K1", "used": time}

    traces = [
        episode(
            f"e{n}",
            [
                ("get_card", {"id": "K1"}, card("2031-01-02T03:04:05Z")),
                ("use_card", {"id": "K1"}, card(f"2031-06-01T10:{10 + n}:17Z")),
            ],
        )
        for n in range(6)
    ]
    run("edit", toolfarm.build(traces, tmp_path / "farm", forecast=False).path, "--out", tmp_path / "text")
    rule = "def use_card(args):\n    return answer({'id': args.id, 'used': %s})\n"
    rewrite(tmp_path / "text", "use_card", rule % "now('%Y-%m-%dT%H:%M:%SZ', 1938074400)")
    assert not run("check", tmp_path / "text", "--json")["warnings"]
    rewrite(tmp_path / "text", "use_card", rule % "now('%Y-%m-%dT%H:%M:%SZ', 1925089445)")
    assert "03:04:05" in run("check", tmp_path / "text", "--try", 'use_card {"id": "K1"}')
    assert not run("check", tmp_path / "text", "--json")["warnings"], "the clock may start at an initial time"
    rewrite(tmp_path / "text", "use_card", rule % "'2031-01-02T03:04:05Z'")
    found = run("check", tmp_path / "text", "--json")
    assert found["calls"] == 1 and "use_card gives an initial time at content[0].used" in found["warnings"][0]


def test_episodes_that_no_author_has_seen_are_sealed_first(run, farm, text, tmp_path):
    rewrite(text, "get_score", SCORE % FORMULA)
    run("apply", farm, text)
    run("edit", farm, "--out", tmp_path / "again", "--sealed", 0.1)
    first, second = ({*json.loads((one / "source.json").read_text())["open"]} for one in (text, tmp_path / "again"))
    assert first < second and len(second) == 18


def test_a_refusal_that_only_the_learner_recognised_stays_one():
    [trace] = traces = [episode("e", [("log_in", {"pin": 1}, {"ok": False})])]
    operation = Operation("log_in", "cafe", "log_in")
    operation.replay.add(b"", Recording(0, 0, trace.calls[0].result, {"ok": False}, refused=True))
    assert kept_readings({"log_in": operation}, [], traces)[0, 0].refused
    assert not kept_readings({"log_in": operation}, ["log_in"], traces)
