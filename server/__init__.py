"""Serving a farm: MCP endpoints, the control API and the console.

The names below are imported on first use, because the MCP SDK and FastAPI take over a second to load.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolfarm.server.settings import Limits, Settings
    from toolfarm.server.stdio import serve_stdio
    from toolfarm.server.workers.supervisor import serve
    from toolfarm.server.workers.worker import RunningFarm, running

__all__ = ["Limits", "RunningFarm", "Settings", "running", "serve", "serve_stdio"]

_MODULES = {
    "Limits": "settings",
    "RunningFarm": "workers.worker",
    "Settings": "settings",
    "running": "workers.worker",
    "serve": "workers.supervisor",
    "serve_stdio": "stdio",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
