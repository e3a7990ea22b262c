import json
import os
import re
import stat
from pathlib import Path

import pytest
import yaml
from traces import story
from traces.story import read

from toolfarm import Call, Redactor, Trace
from toolfarm.errors import TraceError
from toolfarm.replay.redaction.credentials import SECRET_FIELDS, SHAPES
from toolfarm.replay.redaction.personal import PERSONAL_FIELDS
from toolfarm.replay.trace import result_text

KEY = b"a key"
SECRET = "tr0ub4dor-and-3"
STAND_IN = Redactor(KEY).value({"password": SECRET})["password"]
RANDOM = "Zq8Lm3Vt7Xc1Bn5Hk9Wd2Rf6Gy4Js0Pa" * 3

# Joined here, so that no scanner takes this file for a leak.
TOKENS = {
    "OpenAI, Anthropic": "sk-" + "ant-api03-" + RANDOM[:60],
    "Stripe": "sk_" + "live_" + RANDOM[:24],
    "GitHub": "ghp_" + RANDOM[:36],
    "GitLab": "glpat-" + RANDOM[:20],
    "Slack": "xoxb-" + "1234-5678-" + RANDOM[:24],
    "Slack webhook": "https://hooks.slack.com/services/T01/B02/" + RANDOM[:24],
    "Telegram": "110201543:" + "AA" + RANDOM[:33],
    "AWS": "AKIA" + RANDOM[:16].upper(),
    "Azure storage": "AccountKey=" + RANDOM[:86] + "==",
    "Google": "AIza" + RANDOM[:35],
    "Hugging Face": "hf_" + RANDOM[:34],
    "npm": "npm_" + RANDOM[:36],
    "PyPI": "pypi-" + "AgE" + RANDOM[:70],
    "SendGrid": "SG." + RANDOM[:22] + "." + RANDOM[:43],
    "Shopify": "shpat_" + "0a1b2c3d" * 4,
    "Square": "sq0csp-" + RANDOM[:43],
    "JSON Web Token": "eyJ" + RANDOM[:20] + ".eyJ" + RANDOM[:20] + "." + RANDOM[:30],
    "PEM private key": "-----BEGIN RSA PRIVATE" + f" KEY-----\n{RANDOM[:64]}\n-----END RSA PRIVATE KEY-----",
    "Bearer token": "Bearer " + RANDOM[:30],
    "password in a URL": "postgres://app:" + RANDOM[:12] + "@db.test/app",
}


def trace_of(*calls, said=()):
    calls = [Call("t", arguments, story.result(text)) for arguments, text in calls]
    return Trace("e", calls, user_messages=list(said))


def redacted_text(text, **options):
    return result_text(Redactor(KEY, **options).trace(trace_of(({}, text))).calls[0].result)


@pytest.mark.parametrize("issuer", SHAPES)
def test_a_known_token_is_replaced_wherever_it_stands(issuer):
    token = TOKENS[issuer]
    for spell in str, lambda text: json.dumps({"note": text}), lambda text: repr([f"first\n{text}"]):
        redacted = redacted_text(spell(f"Use {token} today."))
        assert re.search(r"Use \S*( ?)redacted_\w+\S* today\.", redacted)
        assert RANDOM[:12].lower() not in redacted.lower() and "0a1b2c3d" not in redacted


@pytest.mark.parametrize("name", [*SECRET_FIELDS, "apiKey", "X-API-Key", "Access Token", "GITHUB_TOKEN"])
def test_a_secret_field_is_replaced(name):
    assert Redactor(KEY).value({"user": {name: SECRET}}) == {"user": {name: STAND_IN}}


SPELLINGS = [
    lambda secret: json.dumps({"user": {"password": secret}}, indent=3),
    lambda secret: json.dumps({"body": json.dumps({"inner": json.dumps({"api_key": secret})})}),
    lambda secret: json.dumps({"secret": [secret]}),
    lambda secret: json.dumps({"headers": [{"name": "Authorization", "value": f"Basic {secret}"}]}),
    lambda secret: repr({"password": secret, "ok": True}),
    lambda secret: repr({"body": json.dumps({"password": secret})}),
    lambda secret: repr({"body": repr({"password": secret, "note": 'a "b"'})}),
    lambda secret: yaml.safe_dump([{"user": "ada", "password": secret}]),
    "https://shop.test/a?access_token={}&page=2".format,
    "export DB_PASSWORD={}\nexport DB=shop".format,
    "curl -H 'Authorization: Basic {}' shop.test".format,
    "mysql --password={} shop".format,
    "mysql --password {} shop".format,
    "<password>{}</password>".format,
    "Your password is {}.".format,
    "**API key:** {}".format,
    "API key: `{}`".format,
    lambda secret: json.dumps(json.dumps({"password": secret, "note": "cut short"}))[:-9],
]


@pytest.mark.parametrize("spell", SPELLINGS)
def test_a_secret_in_text_is_replaced_and_the_layout_stays(spell):
    assert redacted_text(spell(SECRET)) == spell(STAND_IN)


@pytest.mark.parametrize(
    "value",
    [
        {"key": SECRET, "lookup_key": SECRET, "page_token": RANDOM, "nextPageToken": RANDOM, "cvv": "123"},
        {"password_hint": "a horse", "has_password": True, "token": "ETH", "secret": False},
        {"password": "", "api_key": None, "secret": "********", "authorization": "${TOKEN}"},
        {"name": "colour", "value": SECRET},
        "Invalid password: too short",
        "The password is required.",
        "Pass --password to log in.",
        "task-force-on-risk-assessment-2024",
    ],
)
def test_other_fields_empty_values_and_messages_are_left_alone(value):
    assert Redactor(KEY).value(value) == value
    assert redacted_text(json.dumps(value)) == json.dumps(value)


def test_a_header_or_variable_in_a_list_of_names_and_values_is_replaced():
    assert Redactor(KEY).value([{"name": "DB_PASSWORD", "value": SECRET}]) == [
        {"name": "DB_PASSWORD", "value": STAND_IN}
    ]


def test_a_private_key_that_was_cut_short_is_replaced_and_the_json_stays_valid():
    text = json.dumps({"log": f'read "{TOKENS["PEM private key"][:70]}"'})
    assert re.fullmatch(r'read "redacted_\w+"', json.loads(redacted_text(text))["log"])
    assert json.loads(redacted_text(json.dumps({"log": TOKENS["PEM private key"][:31] + '\x11Zv"'})))


def test_a_number_stays_a_number():
    (call,) = Redactor(KEY).trace(trace_of(({"passcode": 482913}, '{"passcode": 482913, "n": 1}'))).calls
    assert type(call.arguments["passcode"]) is int and call.arguments["passcode"] != 482913
    assert json.loads(result_text(call.result)) == {**call.arguments, "n": 1}


@pytest.mark.parametrize("given", [list, iter])
def test_a_secret_that_a_later_episode_gives_away_leaves_the_earlier_ones_too(given):
    traces = [trace_of(({"q": SECRET}, f"No match for {SECRET}"), said=[f"try {SECRET}, or tulips"])]
    traces.append(trace_of(({"password": SECRET}, "ok"), ({"password": "tulips"}, "Three tulips")))
    first, second = Redactor(KEY).traces(given(traces))
    assert story.told(first) == [("t", {"q": STAND_IN}, f"No match for {STAND_IN}", False)]
    assert first.user_messages == [f"try {STAND_IN}, or {second.calls[1].arguments['password']}"]
    assert result_text(second.calls[1].result) == "Three tulips"


def test_stand_ins_depend_on_the_key_and_are_never_redacted_again():
    assert Redactor(b"another").value({"password": SECRET}) != {"password": STAND_IN}
    assert Redactor(b"another").value({"password": STAND_IN}) == {"password": STAND_IN}


def test_a_definition_loses_its_secret_defaults_and_keeps_its_fields():
    def tools(secret):
        field = {"type": "string", "description": "Password: 8 characters", "default": secret}
        return {"s": [{"name": "login", "inputSchema": {"properties": {"password": field}, "required": ["password"]}}]}

    assert Redactor(KEY).tools(tools(SECRET)) == tools(STAND_IN)


PERSON = {
    "first_name": "Mia",
    "last_name": "Kovacs",
    "id": "mia_kovacs_77",
    "email": "mia.kovacs@mail.test",
    "phone": "+1 415-555-0132",
    "dob": "1988-02-29",
    "card": "4111 1111 1111 1111",
    "plan": "gold",
}


def test_the_manual_lists_every_field():
    manual = (Path(__file__).parents[2] / "docs/redaction.md").read_text()
    assert [name for name in SECRET_FIELDS + PERSONAL_FIELDS if f"`{name}`" not in manual] == []


def test_personal_data_is_kept_unless_asked_for():
    assert Redactor(KEY).value(PERSON) == PERSON


def test_personal_data_keeps_its_shape_and_its_joins():
    trace = trace_of(({"who": PERSON["email"]}, json.dumps(PERSON)), ({"id": PERSON["id"]}, "Dear Mia, 415-555-0132"))
    redacted = Redactor(KEY, personal=True).trace(trace)
    found, greeted = redacted.calls
    person = json.loads(result_text(found.result))

    def shape(text):
        return re.sub("[0-9]", "0", re.sub("[A-Z]", "A", re.sub("[a-z]", "a", text)))

    assert [name for name in PERSON if person[name] == PERSON[name]] == ["plan"]
    assert list(map(shape, person.values())) == list(map(shape, PERSON.values()))
    assert (found.arguments["who"], greeted.arguments["id"]) == (person["email"], person["id"])
    assert result_text(greeted.result) == f"Dear {person['first_name']}, {person['phone'][3:]}"
    assert Redactor(KEY, personal=True).trace(redacted) == redacted


def test_the_users_own_patterns_replace_their_first_group():
    redactor = Redactor(KEY, patterns=[r"EMP-(\d{4})"])
    (call,) = redactor.trace(trace_of(({"id": "EMP-1234"}, "EMP-1234 reports to EMP-1235"))).calls
    own, boss = re.fullmatch(r"(EMP-\d{4}) reports to (EMP-\d{4})", result_text(call.result)).groups()
    assert own == call.arguments["id"] and len({own, boss, "EMP-1234", "EMP-1235"}) == 4
    with pytest.raises(TraceError, match="not a regular expression"):
        Redactor(patterns=["("])


def test_a_farms_settings_give_incoming_arguments_the_recorded_stand_ins():
    trace = trace_of(({"password": SECRET, "code": SECRET, "email": PERSON["email"]}, "ok"))
    building = Redactor(personal=True)
    recorded = building.trace(trace).calls[0].arguments
    settings = json.dumps(building.settings())
    assert SECRET not in settings and "kovacs" not in settings
    serving = Redactor.serving(json.loads(settings))
    assert serving.arguments(trace.calls[0].arguments) == serving.arguments(recorded) == recorded
    assert serving.arguments({"email": "new@mail.test"}) == {"email": "new@mail.test"}


def test_import_makes_a_private_key_once_and_says_where_it_is(run, save, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "TOOLFARM_REDACTION_KEY"}
    env["HOME"] = str(tmp_path)
    save(story.native(calls=[("login", {"password": SECRET}, "ok", False)]))
    key = tmp_path / ".config/toolfarm/redaction.key"
    assert f"The key is {key}." in run("import", "log", "--out", "a", env=env).stdout
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    run("import", "log", "--out", "b", env=env)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text() and SECRET not in (tmp_path / "a").read_text()
    run("import", "log", "--out", "c", "--keep-credentials", env=env)
    assert read(tmp_path / "c")[0][0].calls[0].arguments == {"password": SECRET}


@pytest.mark.parametrize("exam", ["retail", "automation", "banking", "helpdesk", "office"])
def test_redaction_changes_nothing_in_real_recordings_but_passwords(shared, exam):
    traces = read(shared / "exams" / exam / "exam.jsonl.gz")[0][:40]
    pairs = set()
    for before, after in zip(traces, Redactor(KEY).traces(traces)):
        for old, new in zip(before.calls, after.calls):
            assert new.result == old.result and new.arguments | {"password": 0} == old.arguments | {"password": 0}
            pairs.add((old.arguments.get("password"), new.arguments.get("password")))
    assert len(pairs) == len({old for old, _ in pairs}) == len({new for _, new in pairs})
    assert all(old is None or old != new for old, new in pairs)


@pytest.mark.parametrize(
    "hint",
    [
        "(string) ",
        "(Optional, string) Your password",
        "string",
        "str | None",
        "Optional[str]",
        "pydantic.SecretStr",
        "z.string().optional()",
        "string (required)",
        "str - Your password",
        "String!",
        "VARCHAR(255) NOT NULL",
    ],
)
def test_a_type_that_describes_a_secret_field_is_no_secret(hint):
    listing = {"password": hint, "help": f"file: '{hint}'\npassword: '{hint}'\napi_key: {hint}\n"}
    assert Redactor(KEY).value(listing) == listing


@pytest.mark.parametrize("secret", ["string123", "(string)x9", "stringtext", "(hunter2) pass", "Text!2026"])
def test_a_secret_that_resembles_a_type_is_replaced(secret):
    assert Redactor(KEY).value({"password": secret})["password"].startswith("redacted_")
