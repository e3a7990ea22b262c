"""Optional dependencies, imported when they are first needed."""

from __future__ import annotations

import importlib
from typing import Any

from toolfarm.errors import ToolfarmError


class MissingExtraError(ToolfarmError):
    """A feature needs a package that is not installed."""


def require(module: str, extra: str) -> Any:
    """The module, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        root = module.partition(".")[0]
        if error.name != root:
            raise
        package = root.replace("_", "-")
        raise MissingExtraError(
            f"This needs the {package} package, which is not installed.",
            f'Run `pip install {package}`, or `pip install ".[{extra}]"` in a clone of toolfarm.',
        ) from None
