"""The reference memory server, recorded as a production log would be: never reset."""

import random
import sys

import pytest
from learning.exams import WORDS, phrase

import toolfarm
from toolfarm.replay.live import LiveServer

pytestmark = pytest.mark.peers


def errand(server, name, known, draw):
    entity = {"name": name, "entityType": draw.choice(["person", "place"]), "observations": [phrase(draw)]}
    calls = [("read_graph", {}), ("create_entities", {"entities": [entity]})]
    if known:
        other = draw.choice(known)
        calls += [
            ("create_relations", {"relations": [{"from": name, "to": other, "relationType": "knows"}]}),
            ("add_observations", {"observations": [{"entityName": other, "contents": [phrase(draw)]}]}),
            ("open_nodes", {"names": [name, other]}),
        ]
    if len(known) > 2 and draw.random() < 0.5:
        calls.append(("delete_entities", {"entityNames": [known.pop(0)]}))
    known.append(name)
    return [(*call, server.call(*call)) for call in [*calls, ("search_nodes", {"query": draw.choice(WORDS)})]]


def test_episodes_recorded_without_a_reset_are_reproduced_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORY_FILE_PATH", str(tmp_path / "memory.jsonl"))
    recorder = [sys.executable, "-m", "toolfarm", "record", "--out", str(tmp_path / "traces.jsonl"), "--"]
    draw, known, calls = random.Random(0), [], []
    for name in "Ada", "Ben", "Cyd", "Dev", "Eli", "Fay":
        with LiveServer([*recorder, "mcp-server-memory"]) as server:
            calls += errand(server, name, known, draw)

    farm = toolfarm.build(tmp_path / "traces.jsonl", tmp_path / "farm")
    assert (farm.report()["input"]["episodes"], farm.report()["conflicts"]) == (6, [])
    assert list(farm.report()["continuity"].values()) == ["continuous"]
    episode = farm.episode()
    for tool, arguments, real in calls:
        result = episode.call(tool, arguments).result
        assert (result["content"], result["structuredContent"]) == (real["content"], real["structuredContent"])
    episode.reset()
    assert episode.call("read_graph").value == {"entities": [], "relations": []}
