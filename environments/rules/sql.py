"""The operators that reach a SQL database. The engine and sqlglot are imported when a rule first needs them."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable

from toolfarm.common.values import Json
from toolfarm.environments.codecs.styles import Writer, writer
from toolfarm.environments.sql.lexing import verb
from toolfarm.errors import FarmError


def database_operators(unanswerable: type[Exception]) -> dict[str, Callable[..., Json]]:
    """Each takes the name of the database's schema table first."""

    def apply(name: str, run: Json, schema: str, *arguments: Json) -> Json:
        from toolfarm.environments.sql import engine

        try:
            return engine.OPERATORS[name](engine.Database(run, schema), *arguments)
        except engine.Unsupported as reason:
            raise unanswerable(str(reason)) from None

    return {
        "sql": lambda run, schema, text, parameters=None: apply("sql", run, schema, text, parameters),
        "sql_read": lambda run, schema, text, parameters=None: apply("sql_read", run, schema, text, parameters),
        "sql_tables": lambda run, schema: apply("sql_tables", run, schema),
        "sql_table": lambda run, schema, name: apply("sql_table", run, schema, name),
    }


@functools.lru_cache(maxsize=256)
def _writer(style: str) -> Writer:
    try:
        return writer(json.loads(style))
    except (FarmError, StopIteration):
        raise ValueError("not a style") from None


SQL_FUNCTIONS: dict[str, Callable[..., Json]] = {
    "sql_verb": lambda text: verb(text),
    "written": lambda value, style: _writer(json.dumps(style))(value),
}
