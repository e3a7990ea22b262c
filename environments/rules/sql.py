"""The operators that reach a SQL database. The engine and sqlglot are imported when a rule first needs them."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable

from toolfarm.common.values import Json
from toolfarm.environments.codecs.styles import Writer, writer
from toolfarm.environments.sql.lexing import verb

DATABASE_OPERATORS = ("sql", "sql_read", "sql_tables", "sql_table")
"""Each takes the name of the database's schema table first."""


def database_operator(name: str, unanswerable: type[Exception]) -> Callable[..., Json]:
    def apply(run: Json, schema: str, *arguments: Json) -> Json:
        from toolfarm.environments.sql import engine

        try:
            return engine.OPERATORS[name](engine.Database(run, schema), *arguments)
        except engine.Unsupported as reason:
            raise unanswerable(str(reason)) from None

    return apply


@functools.lru_cache(maxsize=256)
def _writer(style: str) -> Writer:
    return writer(json.loads(style))


SQL_FUNCTIONS: dict[str, Callable[..., Json]] = {
    "sql_verb": verb,
    "written": lambda value, style: _writer(json.dumps(style))(value),
}
