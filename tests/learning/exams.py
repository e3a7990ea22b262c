"""Record a service that is written in Python, build a farm, and compare the two on episodes that it has not seen."""

import inspect
import json
import random
import re
import typing
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import toolfarm
from toolfarm.replay.trace import Call, Trace, text_result

TIME = re.compile(r"2031-\d\d-\d\dT\d\d:\d\d:\d\dZ")
TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "jasper", "kelp", "larch"]


class Refused(Exception):
    pass


def tool(method):
    method.is_tool = True
    return method


def need(condition, message):
    if not condition:
        raise Refused(message)


def phrase(draw):
    return " ".join(draw.sample(WORDS, 2))


def mostly(draw, keys, stray="X{}"):
    """One of the keys, or now and then one that names nothing."""
    keys = list(keys)
    return draw.choice(keys) if keys and draw.random() < 0.88 else stray.format(draw.randrange(700, 999))


class Service:
    """Methods marked `@tool` are its tools, and `errand` is what an agent does with them in one episode."""

    fresh = "(?!)"
    """A pattern for the ids that it makes up at random, for which a farm may put its own."""
    episodes = 40

    def __init__(self, chance):
        self.chance = chance
        self.moment = datetime(2031, 3, 4) + timedelta(seconds=chance.randrange(86_400))
        self.start(random.Random(1))

    def start(self, draw):
        """Fill the initial world, which is the same every time."""

    def errand(self, call, draw):
        raise NotImplementedError

    def now(self):
        self.moment += timedelta(seconds=self.chance.randint(1, 5))
        return f"{self.moment.isoformat()}Z"

    def tools(self):
        return [_definition(method) for _, method in inspect.getmembers(self) if hasattr(method, "is_tool")]

    def perform(self, name, arguments):
        return getattr(self, name)(**arguments)

    def answer(self, value):
        return text_result(value if isinstance(value, str) else json.dumps(value))

    def refusal(self, message):
        return text_result(message, is_error=True)


def _definition(method):
    parameters = inspect.signature(method).parameters.values()
    properties = {
        each.name: {"type": TYPES[typing.get_origin(each.annotation) or each.annotation]}
        | ({} if each.default in (each.empty, None) else {"default": each.default})
        for each in parameters
    }
    required = [each.name for each in parameters if each.default is each.empty]
    return {"name": method.__name__, "inputSchema": {"type": "object", "properties": properties, "required": required}}


def record(make, count, seed):
    return [_record_episode(make, f"{seed}-{number}") for number in range(count)]


def _record_episode(make, name):
    service, calls = make(random.Random(f"service {name}")), []

    def call(tool, /, **arguments):
        arguments = {key: value for key, value in arguments.items() if value is not None}
        try:
            value = json.loads(json.dumps(service.perform(tool, json.loads(json.dumps(arguments)))))
            result = service.answer(value)
        except Refused as refusal:
            value, result = None, service.refusal(str(refusal))
        calls.append(Call(tool, arguments, result, "service"))
        return value

    service.errand(call, random.Random(name))
    return Trace(name, calls, {"service": service.tools()})


@dataclass
class Marks:
    """An episode is followed up to its first wrong answer, since the rest would only echo it."""

    farm: toolfarm.Farm
    episodes: int
    sources: Counter = field(default_factory=Counter)
    unrecorded: int = 0
    """Calls whose arguments and answer no learning episode holds."""
    mistakes: list = field(default_factory=list)
    silent: int = 0
    """Mistakes that came with no guess or miss, in that call or in an earlier write."""

    @property
    def doubt(self):
        return (self.sources["guess"] + self.sources["miss"]) / self.sources.total()

    def __str__(self):
        counts = Counter(tool for tool, _ in self.mistakes)
        examples = dict(reversed(self.mistakes))
        return f"{dict(counts)} of {self.episodes} episodes, in {self.farm.path}\n" + "\n".join(examples.values())


def sit(make, folder, *, learn=None, episodes=25):
    """`make` takes a random generator and gives a service in its initial world."""
    sample = make(random.Random(0))
    lessons = record(make, learn or sample.episodes, "learn")
    recorded = {repr((call.tool, call.arguments, call.result)) for trace in lessons for call in trace.calls}
    marks = Marks(toolfarm.build(lessons, folder), episodes)
    for trace in record(make, episodes, "exam"):
        episode, ids, warned = marks.farm.episode(), _Ids(sample.fresh), False
        for call in trace.calls:
            answer = episode.call(call.tool, json.loads(ids.translate(json.dumps(call.arguments))))
            got = {name: part for name, part in answer.result.items() if name != "_meta"}
            marks.sources[answer.source] += 1
            marks.unrecorded += repr((call.tool, call.arguments, call.result)) not in recorded
            doubted = answer.source in ("guess", "miss")
            if not ids.agree(call.result, got):
                shown = f"{trace.id} {call.tool} {call.arguments}\n  real: {call.result}\n  {answer.source}: {got}"
                marks.mistakes.append((call.tool, shown))
                marks.silent += not (warned or doubted)
                break
            warned |= doubted and bool(answer.changes)
    return marks


class _Ids:
    """Pairs the service's made-up ids with the farm's, one to one."""

    def __init__(self, pattern):
        self.pattern, self.pairs = re.compile(pattern), {}

    def translate(self, text):
        return self.pattern.sub(lambda found: self.pairs.get(found[0], found[0]), text)

    def agree(self, real, got):
        real, got = (TIME.sub("TIME", json.dumps(result, sort_keys=True)) for result in (real, got))
        for theirs, ours in zip(self.pattern.findall(real), self.pattern.findall(got)):
            if ours not in self.pairs.values():
                self.pairs.setdefault(theirs, ours)
        return self.translate(real) == got
