"""Result files of tau-bench and tau2."""

from __future__ import annotations

import re
from collections.abc import Iterator

from toolfarm.common.values import JsonObject
from toolfarm.replay.formats.conversation import Conversation
from toolfarm.replay.formats.dialects import add_message
from toolfarm.replay.formats.reader import Reader, dig, objects
from toolfarm.replay.formats.results import text_of
from toolfarm.replay.trace import Trace

# A tau-bench file names its domain nowhere but in the policy's title.
_POLICY_TITLE = re.compile(r"#\s*(\w+) agent policy", re.IGNORECASE)


class TauBench(Reader):
    name = "tau-bench results"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return isinstance(record.get("traj"), list)

    def read(self, record: JsonObject) -> list[Trace]:
        messages = objects(record["traj"])
        title = _POLICY_TITLE.match(text_of(messages[0].get("content"))) if messages else None
        name = f"task-{record['task_id']}-trial-{record.get('trial', 0)}" if "task_id" in record else None
        conversation = Conversation(self.place, name, title[1].lower() if title else "")
        for message in messages:
            add_message(conversation, message)
        return conversation.traces()


class Tau2(Reader):
    name = "tau2 results"

    @staticmethod
    def matches(record: JsonObject) -> bool:
        return isinstance(record.get("simulations"), list)

    def read(self, record: JsonObject) -> Iterator[Trace]:
        domain = dig(record, "info", "environment_info")
        definitions = dig(domain, "tool_defs")
        for simulation in objects(record["simulations"]):
            conversation = Conversation(self.place, simulation.get("id"), str(dig(domain, "domain_name") or ""))
            conversation.instruct(dig(domain, "policy"))
            conversation.define(list(definitions.values()) if isinstance(definitions, dict) else definitions)
            for message in objects(simulation.get("messages")):
                for part in objects(message.get("tool_messages")) or [message]:
                    add_message(conversation, part)
            yield from conversation.traces()
