import re

import pytest

from toolfarm.environments.model.model import Model, digest, history
from toolfarm.environments.model.operation import Operation
from toolfarm.environments.rules import run
from toolfarm.environments.rules.compiler import Returned
from toolfarm.errors import FarmError
from toolfarm.replay.canonical import canonical
from toolfarm.replay.table import Recording
from toolfarm.replay.trace import text_result


def test_db_is_the_state_before_the_call_and_after_holds_its_writes(rule):
    rename = rule("""
        put(db.pets, {**db.pets[args.id], "name": args.name, "home": absent})
        return answer([db.pets[args.id].name, after.pets[args.id]])
    """)
    answer = rename(id="2", name="Tim")
    assert (answer.value, answer.source) == (["Tom", {"id": 2, "name": "Tim", "kind": "cat"}], "state")
    assert [(change.key, change.before["name"]) for change in answer.changes] == [("2", "Tom")]
    assert rename(id=2, name="Tim").changes == []


@pytest.mark.parametrize("ending", ['return refuse("no", layout=1)', 'return miss("no")', "x = known(absent)", "pass"])
def test_a_refusal_or_a_miss_undoes_the_calls_writes(rule, ending):
    remove = rule(f"for pet in db.pets:\n    delete(db.pets, pet)\n{ending}")
    answer = remove()
    assert (answer.result["isError"], answer.changes, remove.state.diff()) == (True, [], [])
    assert (answer.source, answer.refused) == (("state", True) if "refuse" in ending else ("miss", False))


def test_keys_of_several_fields_and_of_none(rule):
    login = rule("""
        put(db.session, {"user": args.user})
        return answer([db.session[()].user, db.visits[1, "may"].fee])
    """)
    assert [login(user=user).value for user in ("ann", "bob")] == [[30], ["ann", 30]]
    assert login.state.diff() == []


@pytest.mark.parametrize(
    ("expression", "source"),
    [
        ("db.pets[9]", "state"),
        ('db.vets["v1"]', "state"),
        ('db.vets["v9"]', "guess"),
        ('db.vets["v2"]', "miss"),
        ("db.vets", "guess"),
        ('select(db.vets, "id", "v1")', "guess"),
        ("view(db.pets[1])", "state"),
        ("view(db.pets[3])", "guess"),
        ('view(db.pets[1], "age")', "guess"),
    ],
)
def test_the_source_says_when_a_rule_goes_beyond_what_was_seen(rule, expression, source):
    assert rule(f"return answer([{expression}])")().source == source


def test_doubt_marks_only_its_own_branch(rule):
    branch = rule("if args.rare:\n    doubt()\nreturn answer(1)")
    assert (branch(rare=True).source, branch(rare=False).source) == ("guess", "state")


@pytest.mark.parametrize("wanted", ["dog", "DOG", "Leeds", 1, 1.0, "1", True, "", None])
@pytest.mark.parametrize("test", ["pet.kind == args.x", "alike(pet.home.city, args.x)", "pet.id == args.x"])
def test_an_index_never_changes_what_a_filter_finds(evaluate, test, wanted):
    scanned = evaluate(f"[pet.id for pet in values(db.pets) if {test}]", x=wanted)
    assert evaluate(f"[pet.id for pet in db.pets if {test}]", x=wanted) == scanned
    assert evaluate(f"[pet.id for pet in db.pets if not exists(args.y) or {test}]", x=wanted) == [1, 2, 3]


def test_select_takes_a_path_that_is_no_text_as_not_applying(evaluate):
    assert evaluate('[select(db.pets, 1, "dog")]') == []


def test_ids_and_times_follow_the_seed_and_the_writes_but_not_the_reads(rule):
    body = """
        made = [fresh("p-[0-9a-f]{12}"), fresh("p-[0-9a-f]{12}"), now("seconds", 1000000000), added("pets")]
        if args.keep:
            put(db.pets, {"id": made[0]})
        return answer(made)
    """
    plain, curious = rule(body), rule(body)
    curious(keep=False)
    first, second = plain(keep=True), plain(keep=True)
    assert [curious(keep=True).value for _ in range(2)] == [first.value, second.value]
    ids = [*first.value[:2], *second.value[:2], *rule(body, seed=1)().value[:2]]
    assert len(set(ids)) == 6
    assert all(re.fullmatch("p-[0-9a-f]{12}", one) for one in ids)
    assert (first.value[2:], second.value[2:], first.minted) == ([10**9, 0], [10**9 + 1, 1], first.value[:3])


def test_a_call_that_needs_too_much_work_is_a_miss(rule, monkeypatch):
    monkeypatch.setattr(run, "WORK_LIMIT", 50)
    answer = rule("return answer([[a + b for a in args.items] for b in args.items])")(items=list(range(10)))
    assert answer.source == "miss"
    assert "more than 50 steps" in answer.result["content"][0]["text"]


def test_a_layout_that_the_operation_lacks_is_a_miss(rule):
    assert rule("return answer(1, layout=7)")().source == "miss"


def test_a_recording_holds_until_what_it_depends_on_changes(rule):
    read = rule("doubt()\nreturn answer(db.pets[args.id].name)")
    recording = Recording(0, digest(Returned("answer", 0, "Rex")), text_result("Rex!"), "Rex!")
    read.operation.replay.add(canonical({"id": 1}, {}), recording)

    def after(table, row):
        changed = read.state.fork()
        changed.put(table, str(row["id"]), row)
        read.state.commit(changed, b"call")
        answer = read(id=1.0)
        return answer.source, answer.value

    assert after("vets", {"id": "v5"}) == ("replay", "Rex!")
    assert after("pets", {"id": 2, "name": "Tim"}) == ("guess", "Rex!")
    assert after("pets", {"id": 1, "name": "Max"}) == ("guess", "Max")
    assert history(read.operation, read.state) != 0


def test_a_write_that_no_rule_explains_replays_its_changes(rule):
    write = rule("pass")
    write.operation.replay.add(b"{}", Recording(0, 0, text_result("ok"), "ok", changes=[("pets", "1", None)]))
    answer = write()
    assert (answer.source, [change.key for change in answer.changes]) == ("replay", ["1"])
    assert write.state.get("pets", "1") is None
    assert write(other=1).nearest == [{"arguments": {}, "differs": ["other"]}]


def test_a_model_reads_back_from_its_files(rule):
    model = rule('return answer(db.vets["v1"])').model
    model.operations["op"].replay.add(b'{"a":1}', Recording(3, 4, text_result("\u2028"), changes=[("pets", "1", None)]))
    model.operations["op"].replay.add(b"{}", Recording(0, 5))
    files = model.files()
    assert (Model.from_files(files).files(), Model.from_files(files).tables) == (files, model.tables)
    with pytest.raises(FarmError, match="damaged"):
        Model.from_files(files | {"replay.jsonl": "{"})


def test_a_dispatchers_operation_is_selected_and_has_arguments_of_its_own():
    one = Operation("one", "s", "http", {"verb": "PUT", "url": "/pets/{id}"}, "body", carrier_is_text=True)
    every = Operation("every", "s", "http", {"verb": "PUT", "url": "/pets/all"})
    model = Model({}, {"rest": Operation("rest", "s", "http"), "one": one, "every": every})
    call = {"verb": "PUT", "url": "/pets/7", "body": '{"name": "Rex"}'}
    chosen = [
        model.operation_for("s", "http", call | {"url": url}).name for url in ("/pets/7", "/pets/all", "/pets/7/x")
    ]
    assert chosen == ["one", "every", "rest"]
    assert one.unwrap(call) == {"id": "7", "name": "Rex"}
    assert one.wrap(one.unwrap(call)) == call
    assert one.unwrap(call | {"body": "{"}) == {"id": "7", "body": "{"}


def test_an_unseen_record_that_is_only_referred_to_gives_a_guess_and_no_refusal(rule):
    text = 'vet = args.visit.vet\nif not exists(db.vets[vet]):\n    return refuse("No vet", layout=1)\n'
    text += 'return answer("Booked")'
    answer = rule(text)(visit={"vet": "v2"})
    assert (answer.source, answer.value, answer.refused) == ("guess", "Booked", False)
