"""Prints pip constraints that hold each dependency and model SDK at its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
for requirement in [*project["dependencies"], *extras["openai"], *extras["anthropic"]]:
    bound = re.match(r"([\w.-]+)[^>]*>=([\w.]+)", requirement)
    if bound is None:
        raise SystemExit(f"{requirement} has no lower bound. Give it one in pyproject.toml.")
    print(f"{bound[1]}=={bound[2]}")
