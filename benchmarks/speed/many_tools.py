"""CPU time to build 50 and 500 plain CRUD tools, with the same number of calls for each.

.venv/bin/python benchmarks/speed/many_tools.py [TOOLS...]
"""

import json
import random
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import toolfarm
from toolfarm.replay.trace import Call, Trace, text_result

SYLLABLES = ["ba", "ko", "mi", "ru", "te", "zo", "fa", "ne", "pu", "li", "da", "vo"]
NOUNS = ["".join(parts) + "n" for parts in product(SYLLABLES, repeat=2)]
EPISODES, CALLS = 8, 8


def episode(noun, number):
    """Five tools on one kind of record. Every kind has the same fields, and ids that overlap with the others'."""
    world, draw, calls = random.Random(noun), random.Random(f"{noun} {number}"), []

    def made(key, source):
        return {"id": key, "title": " ".join(source.sample(NOUNS, 2)), "size": source.randrange(10, 900)}

    def note(verb, arguments, value, is_error=False):
        calls.append(Call(f"{verb}_{noun}", arguments, text_result(json.dumps(value), is_error=is_error), "store"))

    records, last = {key: made(key, world) for key in range(1, 9)}, 8
    for verb in ["list", *draw.choices(["list", "get", "get", "create", "update", "delete"], k=CALLS - 1)]:
        key, fields = draw.choice([*records, 99]), made(0, draw)
        if verb == "list":
            note(verb, {}, list(records.values()))
        elif verb == "create":
            last += 1
            records[last] = fields | {"id": last}
            note(verb, {"title": fields["title"], "size": fields["size"]}, records[last])
        else:
            arguments = {"id": key} | ({"title": fields["title"]} if verb == "update" else {})
            if key not in records:
                note(verb, arguments, {"error": f"no {noun} {key}"}, is_error=True)
            elif verb == "delete":
                note(verb, arguments, {"deleted": bool(records.pop(key))})
            else:
                records[key] = records[key] | arguments
                note(verb, arguments, records[key])
    return Trace(f"{noun}-{number}", calls)


def main():
    with (
        tempfile.TemporaryDirectory() as scratch
    ):  # Loads the builder, which would otherwise count as the first size's.
        toolfarm.build([episode(NOUNS[0], 0)], Path(scratch, "farm"))
    print("| tools | calls | CPU seconds | right on new episodes |\n|---|---|---|---|")
    for tools in map(int, sys.argv[1:] or (50, 500)):
        nouns = NOUNS[: tools // 5]
        traces = [episode(noun, number) for number in range(EPISODES) for noun in nouns]
        with tempfile.TemporaryDirectory() as scratch, toolfarm.parallel(jobs=1):
            began = time.process_time()
            farm = toolfarm.build(traces, Path(scratch, "farm"))
            seconds, right = time.process_time() - began, []
            for noun in nouns:
                played = farm.episode()
                for call in episode(noun, EPISODES).calls:
                    right.append(played.call(call.tool, call.arguments).result["content"] == call.result["content"])
        print(f"| {tools} | {len(traces) * CALLS:,} | {seconds:.1f} | {sum(right) / len(right):.1%} |", flush=True)


if __name__ == "__main__":
    main()
