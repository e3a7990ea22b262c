"""Why the requester asks: a request opens with its purpose, and an exception comes with its reason."""

from __future__ import annotations

from toolfarm.common.words import plural
from toolfarm.synth.tasks.profile.profile import Table
from toolfarm.synth.tasks.wording import realiser
from toolfarm.synth.tasks.wording.meaning import Address, Change, Test
from toolfarm.synth.tasks.words import sentence


def purpose(table: Table, change: Change, variant: int) -> str:
    """A sentence that makes sense of this change to some of the table's records."""
    nouns, field, held = plural(table.noun), change.field, realiser.value(change.field, change.value)
    if change.how == "scale":
        frames = ["Our prices have changed.", "We have agreed new terms."]
    elif change.how == "shift":
        frames = ["We are behind schedule.", "The next few weeks are overbooked."]
    elif change.value in ("delete", "remove", "cancel"):
        frames = [f"Our plans have changed, so some of the {nouns} are no longer needed."]
    elif field is None or change.value in table.final:
        frames = [
            f"We have been carrying some {nouns} that need no more work.",
            f"I'm clearing out {nouns} that we agreed not to pursue any further.",
            "I want the backlog cleaned up before the weekly review.",
        ]
    elif field.role in ("person", "email"):
        frames = [f"{held} has room for more work.", f"{held} has offered to help with the {nouns}."]
    elif field.role == "status" and change.leaning < 0:
        frames = [
            f"We can't get to all our {nouns} this week.",
            "We're short of people at the moment.",
        ]
    elif field.role == "status":
        frames = [f"Work on some of the {nouns} has moved on, but nobody has recorded it."]
    elif change.leaning < 0:
        frames = [f"We have been rating some of our {nouns} too highly.", "We need to focus on what matters most."]
    elif change.leaning > 0:
        frames = [f"Some {nouns} need more attention than they are getting.", "Our priorities have changed."]
    else:
        frames = [f"We replanned the {nouns} at this morning's meeting.", f"We went over the {nouns} this morning."]
    return frames[variant % len(frames)]


def exception(table: Table, test: Test, variant: int, customer: str = "") -> str:
    """A sentence that spares the records which pass the test. `customer` is whose they are, if a task serves one."""
    ones = realiser.ones(table, [test])
    frames = [
        f"I want to go through {ones} myself, so leave those alone",
        f"we haven't decided about {ones} yet, so skip those",
        f"someone else is dealing with {ones}, so don't touch those",
    ]
    if customer:
        frames = [f"{customer} still wants {ones}, so leave those alone"]
    return sentence(frames[variant % len(frames)])


def delegation(subject: str, where: str, address: Address | None, variant: int) -> str:
    """Why instructions that were written down elsewhere are now for the agent to follow."""
    if address is not None and address.kind != "channel":
        frames = [
            f"The colleague who was to deal with {subject} is off sick. Please take over, as described {where}.",
            f"Nothing has come of the instructions {where}. Could you carry them out for {subject}?",
        ]
    else:
        frames = [
            f"I wrote up a plan {where}, but nobody has had time for it. Please apply it to {subject}.",
            f"I won't get to {subject} today. Could you work through them the way I described {where}?",
        ]
    return frames[variant % len(frames)]
