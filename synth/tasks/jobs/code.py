"""Write the expressions of a plan."""

from __future__ import annotations

import json
import keyword

from toolfarm.common.values import Json


def constant(value: Json) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(constant, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{constant(name)}: {constant(part)}" for name, part in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def is_a_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def member(owner: str, name: str) -> str:
    return f"{owner}.{name}" if is_a_name(name) else f"{owner}[{constant(name)}]"


def trap(name: str, right: str, careless: str = "True") -> str:
    return f"trap({constant(name)}, {right}, {careless})"


def prose(text: str, **slots: str) -> str:
    """A message for the agent to word. `text` has a `<name>` for each of the expressions that it has to state."""
    body = text.replace("{", "(").replace("}", ")").replace("\\", "/").replace("'''", "")
    for name, code in slots.items():
        body = body.replace(f"<{name}>", f"{{{code}}}")
    return f"prose(f'''{body}''')" if slots else f"prose({constant(body)})"


def call(caller: str, operation: str, arguments: dict[str, str]) -> str:
    """`arguments` has the code of each, by its name in the profile."""
    tree: dict[str, Json] = {}
    for name, code in arguments.items():
        *outer, last = name.split(".")
        holder = tree
        for part in outer:
            holder = holder.setdefault(part, {})
        holder[last] = code
    parts = [f"{name}={code}" if is_a_name(name) else f"**{{{constant(name)}: {code}}}" for name, code in _items(tree)]
    return f"{member(caller, operation)}({', '.join(parts)})"


def _items(tree: dict[str, Json]) -> list[tuple[str, str]]:
    items = []
    for name, part in tree.items():
        code = part if isinstance(part, str) else "{" + ", ".join(f"{constant(k)}: {v}" for k, v in _items(part)) + "}"
        items.append((name.removesuffix("[]"), f"[{code}]" if name.endswith("[]") else code))
    return items
