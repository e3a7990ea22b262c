"""Files as they really get saved, bad input, and the limits."""

import gzip
import json
import os
import re

import pytest
import yaml
from traces import story
from traces.story import CALLS, lines, read, told

from toolfarm.errors import TraceError
from toolfarm.replay.definitions import resolve_tools
from toolfarm.replay.reading import read_traces, write_traces
from toolfarm.replay.trace import Call, Trace

EPISODES = [story.native("e1"), story.native("e2")]
CLEAN = lines(EPISODES)
FIRST, SECOND = CLEAN.splitlines(keepends=True)

SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "joined-boms": FIRST.encode("utf-8-sig") + SECOND.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be-bare": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank-lines": "\n \n" + CLEAN.replace("\n", "\n\n\t\n"),
    "no-line-ends": CLEAN.replace("\n", ""),
    "array": json.dumps(EPISODES),
    "indented-array": json.dumps(EPISODES, indent=2),
    "indented-objects": "".join(json.dumps(episode, indent=2) for episode in EPISODES),
    "trailing-commas": "[\n" + CLEAN.replace("\n", ",\n") + "]",
    "log-prefix": f"12:00:01 INFO [main] {FIRST}[12:00:02] {SECOND}",
    "encoded-twice": lines([FIRST, SECOND]),
    "repr": "".join(f"{episode!r}\n" for episode in EPISODES),
    "repr-list": repr(EPISODES),
    "yaml": yaml.safe_dump(EPISODES),
    "gzip": gzip.compress(CLEAN.encode()),
    "joined-gzips": gzip.compress(FIRST.encode()) + gzip.compress(SECOND.encode()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_saved_another_way_gives_the_clean_result(save, content):
    traces, report = read(save(content))
    assert traces == read(save(CLEAN))[0] and [told(trace) for trace in traces] == [CALLS, CALLS]
    assert not report.warnings()


def with_call(**call):
    return lines([{"calls": [{"tool": "t", "arguments": {}, "result": story.result("ok"), **call}]}]).encode()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (FIRST[:90].encode() + b"\n", "not valid JSON"),
        (b'{"id": "e", "calls": [\n', "not valid JSON"),
        (FIRST.encode("latin-1"), "not UTF-8"),
        (b"Traceback (most recent call last):\n", "no JSON"),
        (b'{"weather": "fine"}\n', "no format that toolfarm knows"),
        (b'{"toolfarm": 1, "calls": 7}\n', "do not have the types"),
        (with_call(result=None), "without a result"),
        (with_call(tool=""), "without a tool name"),
        (with_call(arguments="{oops"), "not a JSON object"),
        (with_call(result={"content": [7]}), "not an MCP CallToolResult"),
        (with_call(arguments={"a": json.loads("[" * 150 + "]" * 150)}), "more than 100 levels"),
        (b'{"calls": ' + b"[" * 100_000 + b"\n", "more than 100 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_line_is_skipped_and_named(save, line, cause):
    path = save(FIRST.encode() + line + SECOND.encode())
    traces, report = read(path)
    assert [trace.id for trace in traces] == ["e1", "e2"]
    (warning,) = report.warnings()
    assert warning.startswith(f"{path}: skipped line 2: ") and cause in warning


@pytest.mark.parametrize(
    "content",
    [
        CLEAN[:-40],
        json.dumps(EPISODES)[:-40],
        json.dumps(EPISODES, indent=1)[:-40],
        gzip.compress(CLEAN.encode())[:-14],
    ],
    ids=["lines", "array", "indented", "gzip"],
)
def test_a_file_that_is_cut_short_gives_what_came_before(save, content):
    traces, report = read(save(content))
    assert [told(trace) for trace in traces] == [CALLS]
    assert "copy it again" in report.warnings()[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b" \n\n", "the file is empty"),
        (b"Dear diary\n", "not a recording in a known format"),
        (b'{"name": "left-pad"}', "line 1: a record in no format"),
        (FIRST.replace("]}\n", "],}").encode(), "line 1: not valid JSON"),
        (b"PK\x03\x04", "a zip archive"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not a text file"),
        (lines(story.chat()[:3]).encode(), "line 3: a call without a result"),
        (b'{"id": "e", "toolfarm": 99, "calls": []}', "Upgrade toolfarm"),
    ],
)
def test_a_file_that_gives_nothing_is_refused_with_the_cause_and_the_next_step(save, content, cause):
    path = save(content)
    with pytest.raises(TraceError, match=re.escape(cause)) as refusal:
        read(path)
    assert refusal.value.cause.startswith(str(path)) and refusal.value.hint


def test_folders_and_globs_read_each_file_once_and_pass_over_strays(save, tmp_path):
    save(FIRST, "logs/a.jsonl"), save(SECOND, "logs/old/b.jsonl"), save("# Notes", "logs/README.md")
    save(FIRST, "logs/.hidden")
    traces, report = read([tmp_path / "logs", f"{tmp_path}/**/*.jsonl"])
    assert [trace.id for trace in traces] == ["e1", "e2"]
    (warning,) = report.warnings()
    assert "README.md" in warning
    with pytest.raises(TraceError, match="no file matches"):
        read(f"{tmp_path}/*.csv")


def test_episodes_are_given_while_the_input_is_still_being_read(save):
    path = save(FIRST * 5000)
    traces = read_traces(path)
    next(traces)
    os.truncate(path, len(FIRST.encode()) * 4000)
    assert 1 + sum(1 for _ in traces) == 4000


@pytest.mark.parametrize(
    ("setting", "content"),
    [
        ("TOOLFARM_MAX_RECORD_MB", b'{"calls": "' + b"a" * (3 << 20)),
        ("TOOLFARM_MAX_RECORD_MB", b"a" * (3 << 20)),
        ("TOOLFARM_MAX_UNPACKED_MB", gzip.compress(b"\n" * (3 << 20))),
    ],
    ids=["value", "line", "gzip"],
)
def test_a_file_beyond_a_limit_is_refused_with_the_setting_that_raises_it(save, monkeypatch, setting, content):
    monkeypatch.setenv(setting, "1")
    with pytest.raises(TraceError, match=f"than 1 MB.*{setting}"):
        read(save(content))


def test_nothing_in_yaml_or_python_repr_is_run_or_expanded_without_bound(save, tmp_path):
    made = str(tmp_path / "made")
    aliases = "- a0: &a0 [x, x]\n" + "".join(f"- a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    for content, cause in [
        (f"- calls: !!python/object/apply:os.mkdir [{made!r}]\n", "more than plain data"),
        (f"{{'calls': __import__('os').mkdir({made!r})}}\n", "not valid JSON"),
        (aliases, "aliases expand"),
    ]:
        with pytest.raises(TraceError, match=cause):
            read(save(content))
    assert not os.path.exists(made)


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_written_traces_read_back_whole_and_a_failed_write_leaves_the_old_file(tmp_path, name):
    call = Call("t", {"n": 2**70, "s": "a\u2028b"}, story.result("x"), "shop", batch=3, damaged=True, by_user=True)
    traces = [Trace("e", [call], {"shop": [story.TOOL]}, {"shop": "Be kind."}, ["hi"], {"Xq"})]
    write_traces(traces, tmp_path / name)
    written = (tmp_path / name).read_bytes()
    assert read(tmp_path / name)[0] == traces
    with pytest.raises(TraceError):
        write_traces(read_traces(tmp_path / "missing"), tmp_path / name)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_bytes() == written


def test_import_says_what_it_found_and_what_it_skipped(run, save, tmp_path):
    save(FIRST + "{oops\n", "a.jsonl")
    done = run("import", "a.jsonl", "-", "--out", "out.jsonl", input=lines(story.wire()))
    assert done.returncode == 0
    assert done.stdout.splitlines()[:4] == [
        "a.jsonl: 3 calls in 1 episode (toolfarm traces)",
        "a.jsonl: skipped line 2: not valid JSON; mend or remove it",
        "-: 3 calls in 1 episode (MCP JSON-RPC log)",
        "Calls by service: shop (6)",
    ]
    assert [told(trace) for trace in read(tmp_path / "out.jsonl")[0]] == [CALLS, CALLS]
    summary = json.loads(run("import", ".", "--out", "out.jsonl", "--json").stdout)
    assert (summary["calls"], summary["skipped"]) == (3, 1)


def test_import_of_a_missing_file_fails_without_a_traceback(run, tmp_path):
    done = run("import", "nope.jsonl", "--out", "out.jsonl")
    assert done.returncode == 1 and not os.listdir(tmp_path)
    assert done.stderr.startswith("error: nope.jsonl: no such file") and "toolfarm record" in done.stderr


def test_a_schema_is_inferred_from_the_calls_that_were_accepted():
    given = [({"id": 1, "tags": ["a"]}, False), ({"id": 2.5}, False), ({"odd": 1}, True)]
    trace = Trace("e", [Call("t", arguments, story.result("", failed)) for arguments, failed in given])
    properties = {"id": {"type": "number"}, "tags": {"type": "array", "items": {"type": "string"}}, "odd": {}}
    schema = {"type": "object", "properties": properties, "required": ["id"]}
    assert resolve_tools([trace]) == {"tools": [{"name": "t", "inputSchema": schema}]}


@pytest.mark.parametrize(
    ("given", "service"),
    [
        ({"store": [story.TOOL]}, "store"),
        ([story.TOOL], "tools"),
        (story.rpc(1, result={"tools": [story.TOOL]}), "tools"),
    ],
)
def test_a_tools_file_gives_definitions_and_may_name_the_service(save, given, service):
    traces, _ = read(save({"messages": story.chat()}))
    tools = resolve_tools(traces, save(given, "tools.json"))
    assert tools[service][0] == story.TOOL and tools[service][1]["name"] == "cancel_order"
    assert {call.service for call in traces[0].calls} == {service}
    assert traces[0].instructions == {service: story.PROMPT}


@pytest.mark.parametrize("content", ["", '{"shop": [{"description": "no name"}]}', '[{"name": "t"'])
def test_a_bad_tools_file_is_refused(save, content):
    with pytest.raises(TraceError, match=r"tools\.json.*It should hold"):
        resolve_tools([], save(content, "tools.json"))


@pytest.mark.parametrize(("separator", "text"), [(",", "  two spaces "), (", ", "two spaces ")])
def test_a_csv_cell_keeps_its_space_unless_the_header_has_some_too(save, separator, text):
    rows = [["tool", "arguments", "result"], ["t", '"{""a"": 1}"', "  two spaces "]]
    (trace,), _ = read(save("".join(separator.join(row) + "\n" for row in rows)))
    assert told(trace) == [("t", {"a": 1}, text, False)]
