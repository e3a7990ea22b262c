"""Taking names and values apart, for the passes that compare them loosely."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from toolfarm.common.values import Json

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_UNCHANGING = ("news", "series", "species", "sis")
_ENDS_IN_IE = re.compile(r"(?:mov|cook|calor|ser|spec)ies$")
_ADDS_ES = re.compile(r"(?:ss|x|sh|(?<![^eo]a)(?<!ni)ch|(?:stat|camp|bon|vir|cens|\bb)us)es$")
_JOINED_ID = re.compile(r"(?!.*(valid|aid|oid|uid|brid|grid|olid|apid|acid|umid|amid|ivid|igid|rbid)$)[a-z]{3,}id")
"""A name such as `pageid`, and not an English word that ends so."""


@lru_cache(maxsize=1 << 14)
def words(name: str) -> tuple[str, ...]:
    """The words of a name in any casing, in lower case and the singular: `listOrderIDs` gives list, order, id."""
    found = (singular(word.lower()) for word in _WORD.findall(name.replace("IDs", "Ids")))
    return tuple(part for word in found for part in ([word[:-2], "id"] if _JOINED_ID.fullmatch(word) else [word]))


def singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4 and not _ENDS_IN_IE.search(word):
        return word[:-3] + "y"
    if _ADDS_ES.search(word):
        return word[:-2]
    return word[:-1] if len(word) > 2 and word.endswith("s") and not word.endswith(("ss", "us", *_UNCHANGING)) else word


def plural(noun: str) -> str:
    if noun.endswith(_UNCHANGING):
        return noun
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def free_name(name: str, taken: Collection[str]) -> str:
    """The name, or else the first of `name_2`, `name_3` and so on that is not taken."""
    numbered = (name if count == 1 else f"{name}_{count}" for count in range(1, len(taken) + 2))
    return next(one for one in numbered if one not in taken)


def scalars_at(value: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    """Each scalar with its dotted path, in which `*` stands for any item of a list.

    An object's keys that look like ids are data rather than field names: they come as the leaves `*key`.
    """
    prefix = f"{path}." if path else ""
    if isinstance(value, dict):
        for key, item in value.items():
            if _is_data(key):
                yield f"{prefix}*key", key
                yield from scalars_at(item, f"{prefix}*")
            else:
                yield from scalars_at(item, f"{prefix}{key}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from scalars_at(item, f"{prefix}*")
    else:
        yield path, value


@lru_cache(maxsize=1 << 14)
def _is_data(key: object) -> bool:
    return not isinstance(key, str) or re.search(r"\d{3}|^\d+$|.@.", key) is not None
