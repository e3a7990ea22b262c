"""Structured logs: one JSON object a line on standard error. No request path is logged, since paths hold tokens."""

from __future__ import annotations

import json
import logging
from datetime import UTC, datetime

logger = logging.getLogger("toolfarm.server")


def log(level: int, event: str, *, trace: bool = False, **fields: object) -> None:
    logger.log(level, event, exc_info=trace, extra={"fields": fields})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_to_stderr(level: str) -> None:
    """Take over the process's logging. Libraries stay at warnings: below that they log URLs and bodies."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(level.upper())
