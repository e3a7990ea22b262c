"""Ordering records by how well their words match a query, with SQLite's full-text search."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing

from toolfarm.common.values import Json, dig, leaves

_WORDS = 32
_CHARACTERS = 20_000


def rank(items: list[Json], query: str, paths: list[str]) -> list[Json]:
    """The best match first, by BM25. Items that hold none of the words come last, in their own order."""
    words = re.findall(r"\w+", query)[:_WORDS]
    if not words or len(items) < 2:
        return items
    texts = (" ".join(map(str, leaves([dig(item, path) or "" for path in paths])))[:_CHARACTERS] for item in items)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE VIRTUAL TABLE items USING fts5(text, tokenize='porter unicode61')")
        database.executemany("INSERT INTO items(rowid, text) VALUES (?, ?)", enumerate(texts))
        asked = " OR ".join(f'"{word}"' for word in words)
        found = [at for (at,) in database.execute("SELECT rowid FROM items(?) ORDER BY rank, rowid", (asked,))]
    return [items[at] for at in dict.fromkeys([*found, *range(len(items))])]
