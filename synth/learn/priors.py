"""What plain English names suggest. These are priors: evidence from the recordings overrules them."""

from __future__ import annotations

import keyword
import re
from functools import lru_cache

from toolfarm.common.words import words


def _set(text: str) -> frozenset[str]:
    return frozenset(word for name in text.split() for word in words(name))


READS = _set(
    "get list search find read view show fetch lookup query describe check count browse retrieve is has peek inspect "
    "info stats summary status calculate compute convert preview tree history report"
)
REMOVES = _set("delete remove drop destroy purge clear forget erase del rm unlink discard deregister unregister")
UPDATES = _set(
    "update modify edit change cancel close reopen resolve complete patch append mark archive assign "
    "unassign toggle increment decrement rename"
)
CREATES = _set(
    "create add insert new make register post send submit put save upsert set upload copy book place invite declare "
    "write"
)
UNLINKS = REMOVES | _set(
    "unassign detach leave revoke unfollow unsubscribe untag unbind unlink unshare unwatch unpin unstar"
)
WRITES = (
    REMOVES
    | UPDATES
    | _set(
        "create add insert set put post send write save store book move rename copy upload submit register make new "
        "login logout authenticate unlock enable disable reply share transfer apply approve reject upsert commit "
        "follow unfollow subscribe unsubscribe join leave invite pay buy sell purchase refund deposit withdraw fund "
        "grant revoke block unblock freeze unfreeze suspend resume activate deactivate restore merge reschedule "
        "capture attach detach confirm publish place checkout reset replace fulfil fulfill ship"
    )
)
_LEADING_WRITES = _set(
    "unarchive star unstar pin unpin tag untag watch unwatch like unlike lock mute unmute snooze ack acknowledge bind "
    "unbind unshare declare link duplicate clone trash silence pause start stop restart refresh"
)
"""Words that are verbs only at the start of a name."""
_ALSO_NOUNS = _set("list view query check count info stats summary status preview tree history report post book store")
_FILLER = _set(
    "id by the of for to all from with in a an and detail data result item value record resource hit payload text edge"
)
_DISPATCHING = _set("manage manager tool action operation op act on handle handler api do")
_VAGUE = _set("item record resource edge")
"""Filler beside another noun. Alone, each may be what a service calls its things."""
_IDS = _set("id uuid guid uid gid sid oid pk key")
_LABELS = _set(
    "name slug path code number no num sku ts email username title url uri hash sha ref version permalink identifier"
)
_OPTIONS = _set(
    "query q search keyword term pattern filter lookup format sort order first max start skip where "
    "fields end since until before after min"
)
_PAGING = _set("total count page limit offset more next previous cursor size per message summary success ok found")


@lru_cache(maxsize=1 << 12)
def verb(name: str) -> str:
    """The first word of a name that is a known verb. A leading product name is skipped that way."""
    known = [word for word in words(name) if word in READS or word in WRITES]
    if not known and words(name)[1:] and words(name)[0] in _LEADING_WRITES:
        return words(name)[0]
    return next((word for word in known if word not in ("status", "post", "book", "store")), known[0] if known else "")


def plain_name(name: str, description: str) -> str:
    """A tool's name, with the verb that opens its description if the name has no known one.

    `scrap_card`, described as "Deletes a card", gives `delete card`.
    """
    own, said = words(name), words(description[:200])
    opening = "get" if said[:1] == ("return",) and "return" not in own else verb("".join(said[:1]))
    is_clear = verb(name) and (verb(name) == own[0] or verb(name) not in _ALSO_NOUNS or verb(name) == opening)
    if is_clear or not opening or (opening in READS and verb(name) in READS and verb(name) == own[-1] != own[0]):
        return name
    about = [word for word in own if word in said or word in _FILLER] if {*own} & {*said} - _FILLER else own[1:]
    return " ".join([opening, *(about or own)])


def nouns(name: str) -> list[str]:
    """The words that say what a tool is about."""
    parts, action = list(words(name)), verb(name)
    after = parts[parts.index(action) + 1 :] if action in parts else parts
    after = after[: after.index("by")] if "by" in after else after
    found = [word for word in after if word not in _FILLER] or [w for w in parts if w != action and w not in _FILLER]
    return found or [word for word in after if word in _VAGUE]


def things(name: str) -> list[str]:
    """The nouns of a dispatcher such as `manage_cards` or `card_write`."""
    return [word for word in words(name) if word not in READS | WRITES | _FILLER | _DISPATCHING]


def is_id(name: str) -> bool:
    return bool(words(name)) and words(name)[-1] in _IDS


def key_likeness(name: str, context: str) -> float:
    """How much a field's name reads like the key of the records that `context` names."""
    parts = words(name)
    if not parts or not (parts[-1] in _IDS or parts[-1] in _LABELS):
        return 0
    own = all(
        any(part == word or (len(word) > 3 and part.endswith(word)) for word in words(context)) for part in parts[:-1]
    )
    if parts[-1] in _IDS:
        return 4 if len(parts) == 1 else 3 if own else 1.5
    return 2 if own and parts[-1] in ("number", "code", "slug", "path", "sku", "ts", "permalink") else 1 if own else 0.5


def is_bookkeeping(name: str) -> bool:
    """Whether a field is about the answer, not about a record."""
    return any(word in _PAGING for word in words(name))


def is_option(name: str) -> bool:
    """Whether an argument says how to search or answer, not where records belong."""
    return is_bookkeeping(name) or any(word in _OPTIONS for word in words(name))


@lru_cache(maxsize=1 << 16)
def related(first: str, second: str) -> bool:
    return first == second or bool((set(words(first)) - _FILLER) & set(words(second)))


def identifier(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    return name if name[:1].isalpha() and not keyword.iskeyword(name) else f"t_{name}".rstrip("_")


@lru_cache(maxsize=1 << 12)
def is_session(name: str) -> bool:
    """Whether a tool only opens or closes the way for others, as a login does."""
    return bool(
        re.search(r"\b(log ?(in|out|on|off)|sign ?(in|out)|authenticate|unlock|(dis)?connect)\b", " ".join(words(name)))
    )


def is_filler(word: str) -> bool:
    return word in _FILLER


def is_person(name: str) -> bool:
    people = "user author owner creator assignee assigned reporter watcher actor reviewer sender follower by"
    return bool({*words(name)} & {*people.split()})


def is_section(name: str) -> bool:
    """Whether a field holds part of its record, and not another record."""
    return {*words(name)} <= {"info", "metadata", "meta", "data", "node", "attribute", "summary", "header", "source"}


def is_body(name: str) -> bool:
    """Whether a field holds all of its record but the id and some bookkeeping."""
    return name in ("fields", "attributes", "attrs", "properties", "values", "data", "_source")


def is_generic(name: str) -> bool:
    """Whether a name such as `id` or `slug` leaves open what it identifies."""
    return all(word in _IDS or word in _LABELS or word == "index" for word in words(name))


def subject_words(name: str) -> list[str]:
    """What a name such as `parent_folder_id` is about."""
    said = [word for word in words(name) if not is_generic(word)]
    return [word for word in said if word not in _FILLER] or [word for word in said if word in _VAGUE]


def is_inflection(first: str, second: str) -> bool:
    """Whether two words are forms of one, as close and closed are."""
    short, long = sorted((first.lower(), second.lower()), key=len)
    return len(short) > 2 and long.startswith(short[:-1] if len(short) > 4 else short) and len(long) - len(short) < 4


def is_creation_time(name: str) -> bool:
    return any(word in ("created", "creation", "added", "inserted", "create") for word in words(name))


def is_change_time(name: str) -> bool:
    return any(word in ("updated", "modified", "changed", "edited", "update", "modification") for word in words(name))
