"""The user's side of a task that withholds information until the agent asks."""

from __future__ import annotations

from collections.abc import Sequence

from toolfarm.common.values import JsonObject

MOST_QUESTIONS = 4
"""In one turn, for a model that plays the user."""

_NOTHING = "NOTHING"
_ROLE = f"""You play a person who asked an assistant for help. Below are your private notes and the conversation.
If the assistant's last message asks you for information or for a go-ahead, answer in one or two sentences. Give only \
what it asked for, take facts only from your notes and your earlier messages, and say so if you do not know.
Never ask for anything new. If it needs nothing from you to finish, write just {_NOTHING}."""


def scripted_reply(withheld: str | None, messages: Sequence[JsonObject]) -> str | None:
    """With no model, the user answers the agent's first question with all that was withheld."""
    told = any(message["role"] == "user" and message["content"] == withheld for message in messages)
    asked = any(mark in (messages[-1].get("content") or "") for mark in "?？")
    return withheld if asked and not told else None


def user_prompt(withheld: str, messages: Sequence[JsonObject]) -> list[JsonObject]:
    """What a model needs to play the user. Like a person, it sees neither the tools nor the agent's context."""
    speakers = {"user": "You", "assistant": "Assistant"}
    spoken = [
        f"{speakers[each['role']]}: {each['content']}"
        for each in messages
        if each["role"] in speakers and each["content"]
    ]
    request = "\n\n".join([f"Your notes: {withheld}", *spoken])
    return [{"role": "system", "content": _ROLE}, {"role": "user", "content": request}]


def user_reply(text: str) -> str | None:
    """What the model that plays the user says, unless it has nothing to add."""
    return text.strip() if text.strip() and _NOTHING not in text else None
