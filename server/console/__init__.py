"""The web console: a page of plain JavaScript modules in `static/`, and the routes that it reads.

Those routes serve the page alone and may change with it. Programs use the control API.
"""

from __future__ import annotations

from fastapi import FastAPI

from toolfarm.server.console.routes import router


def add_console(api: FastAPI) -> None:
    """Serve the console at `/` of the control API, behind the same Host, Origin and token checks."""
    api.router.routes.extend(router.routes)
