"""Learning a whole farm: databases by the passes of this package, and every other tool by the general learner."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from toolfarm.environments.model.model import Model
from toolfarm.replay.definitions import Tools
from toolfarm.replay.trace import Trace
from toolfarm.synth.data.exports import Sheet
from toolfarm.synth.learn import Learned, learn
from toolfarm.synth.learn.trust import finish
from toolfarm.synth.sql.recognition import sql_tools


def learn_all(traces: Sequence[Trace], tools: Tools, export: Sequence[Sheet] = (), **options: Any) -> Learned:
    """Takes the options of `learn`. A service for which the overrides have a rule is left to the general learner."""
    overridden = set(re.findall(r'(?m)^(?:def |@operation\(")([\w-]+)', (options.get("overrides") or ("", ""))[1]))
    found = {
        service: sql_tools(definitions, [call for one in traces for call in one.calls if call.service == service])
        for service, definitions in tools.items()
    }
    found = {service: own for service, own in found.items() if own and not overridden & own.keys()}
    if not found:
        return learn(traces, tools, **options)
    from toolfarm.synth.sql.learning import Service, learn_database  # Only now is sqlglot needed.

    (options.get("progress") or (lambda *_: None))("Recovering databases", 0, 0)
    services = [Service(name, tools[name], own) for name, own in found.items()]
    databases = [learn_database(one, traces, export) for one in services]
    taken = {(one.service, one.tool) for each in databases for one in each.model.operations.values()}
    rest = {service: [one for one in own if (service, one["name"]) not in taken] for service, own in tools.items()}
    learned = learn(_only(traces, rest), rest, **options)

    uses = Counter(one["name"] for definitions in tools.values() for one in definitions)
    steps = {
        id(call): step for trace, own in zip(_only(traces, rest), learned.steps) for call, step in zip(trace.calls, own)
    }
    tables, operations = dict(learned.model.tables), dict(learned.model.operations)
    for service, database in zip(services, databases):
        if database.model.tables.keys() & tables.keys():
            prefix = re.sub(r"\W", "_", service.name) + "_"
            database = learn_database(dataclasses.replace(service, prefix=prefix), traces, export)
        for one in database.model.operations.values():
            one.name = f"{service.name}__{one.tool}" if uses[one.tool] > 1 else one.tool
        named = {one.name: one for one in database.model.operations.values()}
        own = {service.name: [one for one in service.definitions if (service.name, one["name"]) in taken]}
        recorded = _only(traces, own)
        finished = finish(Model(database.model.tables, named), database.rows, recorded, own)
        steps |= {id(call): step for trace, done in zip(recorded, finished) for call, step in zip(trace.calls, done)}
        learned.decisions.pop(service.name, None)
        tables |= database.model.tables
        operations |= named
        learned.rows |= database.rows
        learned.notes += database.notes
    model = Model(tables, operations)
    return dataclasses.replace(learned, model=model, steps=[[steps[id(call)] for call in one.calls] for one in traces])


def _only(traces: Sequence[Trace], tools: Tools) -> list[Trace]:
    """The traces with just their calls to these tools."""
    wanted = {(service, one["name"]) for service, own in tools.items() for one in own}
    return [dataclasses.replace(one, calls=[c for c in one.calls if (c.service, c.tool) in wanted]) for one in traces]
