import json

from toolfarm.replay.trace import Call, Trace, text_result
from toolfarm.synth.graph.clusters import find_clusters
from toolfarm.synth.graph.edges import build_graph
from toolfarm.synth.learn import Step


def step(tool, arguments=None, value=None, *, refused=False, read=(), written=(), batch=None, service="s"):
    call = Call(tool, arguments or {}, text_result(json.dumps(value)), service, batch)
    return call, Step(tool, refused, bool(written), value, {*read}, {*written})


def drawn(*episodes):
    traces = [Trace(f"e{n}", [call for call, _ in episode]) for n, episode in enumerate(episodes)]
    operations = {call.tool: (call.service, call.tool) for trace in traces for call in trace.calls}
    return traces, build_graph(traces, [[found for _, found in episode] for episode in episodes], operations)


def edges(*episodes):
    return {(edge["source"], edge["target"]): edge for edge in drawn(*episodes)[1]["edges"]}


def test_a_value_links_its_latest_producer_to_its_consumer_however_far_back():
    found = edges(
        [
            step("early", value={"id": "A17"}),
            step("search", value={"hits": [{"id": "A17"}]}),
            step("echo", {"id": "A17"}, {"id": "A17"}),
            step("post", {"text": "see A17, please"}),
        ],
        [step("search", value={"hits": []})],
    )
    assert found.keys() == {("search", "echo"), ("search", "post")}
    assert found["search", "echo"]["weight"] == 0.5
    assert found["search", "post"]["flows"] == [{"from": "hits.*.id", "to": "text", "count": 1, "within": True}]
    [witness] = found["search", "post"]["witnesses"]
    assert (witness["trace"], witness["first"], witness["second"], witness["distance"]) == ("e0", 1, 3, 2)


def test_constants_other_types_and_small_coincidences_are_no_evidence():
    paging = [step("list", value={"limit": 500}), step("more", {"limit": 500})]
    assert edges(paging, paging, paging) == {}
    assert edges([step("a", value={"id": 7000}), step("b", {"id": "7000"})]) == {}
    assert edges([step("a", value={"count": 3}), step("b", {"ticket_id": 3})]) == {}
    assert edges([step("new_ticket", value={"id": 3}), step("b", {"ticket_id": 3})]).keys() == {("new_ticket", "b")}


def test_calls_in_one_batch_do_not_follow_each_other():
    found = edges(
        [step("a", value="X100", batch=1), step("b", {"x": "X100"}, batch=1), step("c", {"x": "X100"}, batch=2)]
    )
    assert {pair: edge["distances"] for pair, edge in found.items()} == {("a", "c"): {"1": 1}}


def test_a_state_edge_needs_the_same_record():
    found = edges(
        [
            step("write", {"id": 1}, written=[("t", "1")]),
            step("other", {"id": 1}, read=[("u", "1")]),
            step("read", {"id": 1}, read=[("t", "1")]),
        ]
    )
    assert {pair: edge["types"] for pair, edge in found.items()} == {
        ("write", "read"): {"data": 0, "state": 1, "retry": 0}
    }


def test_a_retry_edge_says_how_the_second_try_differed():
    refusal = step("a", {"n": 1}, refused=True)
    found = edges([refusal, step("a", {"n": 1})], [refusal, step("a", {"n": 2})], [refusal, refusal, step("b")])
    assert {pair: [witness["how"] for witness in edge["witnesses"]] for pair, edge in found.items()} == {
        ("a", "a"): ["unchanged", "corrected"],
        ("a", "b"): ["another tool"],
    }


def test_an_edge_is_pruned_only_if_it_is_rare_among_many_calls():
    once = [step("a", value="X100"), step("b", {"x": "X100"})]
    assert edges(once)
    assert not edges(once, *[[step("a")]] * 100)


def chain(*tools, service="s"):
    return [step(tool, {"x": f"V{100 + n}"}, f"V{101 + n}", service=service) for n, tool in enumerate(tools)]


def clusters(episodes, unrecorded=(), **tables):
    traces, graph = drawn(*episodes)
    members = [*((node["service"], node["tool"]) for node in graph["nodes"]), *unrecorded]
    found = find_clusters({member: frozenset(tables.get(member[1], ())) for member in members}, graph, traces)
    return {cluster.name: [tool for _, tool in cluster.members] for cluster in found}


def test_only_a_shared_table_joins_services():
    episode = [*chain("a", "b", service="Mail Box"), *chain("c", "d", service="files")] * 2
    assert clusters([episode], a="t", c="u") == {"mail-box": ["a", "b"], "files": ["c", "d"]}
    assert clusters([episode], a="t", c="t") == {"mail-box-files": ["a", "b", "c", "d"]}


def test_a_service_is_divided_only_where_episodes_use_its_parts_apart():
    songs, bikes = ["find_song", "get_song", "rate_song"], ["find_bike", "get_bike", "rent_bike"]
    assert clusters([chain(*songs), chain(*bikes)], [("s", "return_bike")]) == {
        "s-song": songs,
        "s-bike": [*bikes, "return_bike"],
    }
    assert list(clusters([chain(*songs), chain(*bikes)], get_song="t", get_bike="t")) == ["s"]
    assert list(clusters([chain(*songs) + chain(*bikes)])) == ["s"]


def test_a_large_service_is_divided_along_its_graph():
    subjects = {noun: [f"v{'x' * n}_{noun}" for n in range(10)] for noun in ("song", "bike", "room")}
    episode = [each for tools in subjects.values() for each in chain(*tools)]
    tables = {tool: [noun] for noun, tools in subjects.items() for tool in tools}
    assert clusters([episode], **tables) == {f"s-{noun}": tools for noun, tools in subjects.items()}
