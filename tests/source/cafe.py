"""Two tools whose arithmetic is beyond the learner: a read, and a write whose answer does not show its effect."""

import json
import random

from toolfarm.replay.trace import Call, Trace, text_result

SCORE = "def get_score(args):\n    return answer({'score': %s})\n"
FORMULA = "len(unique(words(args.text))) * len(args.text)"
STAMP = """
def stamp_card(args):
    put(db.cards, {**db.cards[args.card_id], "points": %s})
    return answer({"ok": True})
"""


def score(text):
    return len(set(text.split())) * len(text)


def episode(name, calls):
    return Trace(name, [Call(*call[:2], text_result(json.dumps(call[2])), "cafe") for call in calls])


def record(count=20):
    draw, traces = random.Random(0), []
    for number in range(count):
        text = " ".join(draw.choices(["ox", "hen", "goat", "horse"], k=draw.randint(2, 9)))
        card = {"id": f"K{100 + number % 4}", "points": 7 * (number % 4) ** 2}
        calls = [
            ("get_score", {"text": text}, {"score": score(text)}),
            ("get_card", {"card_id": card["id"]}, card),
            ("stamp_card", {"card_id": card["id"], "text": f"{text} ox"}, {"ok": True}),
            ("get_card", {"card_id": card["id"]}, card | {"points": score(f"{text} ox")}),
        ]
        traces.append(episode(f"e{number}", calls))
    return traces
