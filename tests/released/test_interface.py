"""A program written against a release keeps working: its imports, its calls and its command lines."""

import ast
import inspect
import json
import pkgutil
import re

import pytest
import typer
from manual.pages import PAGES
from released.options import options_of

from toolfarm.cli import make_app

NEEDS_INSPECT = "toolfarm.evaluation.harnesses.inspect"


def import_paths():
    """Every dotted name under `toolfarm` that the manual shows."""
    paths = set()
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        paths |= set(re.findall(r"(?<![\w./-])toolfarm(?:\.[A-Za-z_]\w*)+", text))
        for line in re.findall(r"^ *(from toolfarm\S* import [\w, ]+)", text, re.M):
            (statement,) = ast.parse(line).body
            paths |= {f"{statement.module}.{alias.name}" for alias in statement.names}
    return sorted(paths)


def test_every_import_path_in_the_manual_exists():
    paths = [path for path in import_paths() if not path.startswith(NEEDS_INSPECT)]
    assert {"toolfarm.server.running", "toolfarm.evaluation.runner.evaluate"} <= set(paths)
    assert all(pkgutil.resolve_name(path) for path in paths)


@pytest.mark.peers
def test_the_inspect_task_takes_a_solver():
    inspect.signature(pkgutil.resolve_name(f"{NEEDS_INSPECT}.suite")).bind("farm", "tasks", agent=None)


def test_every_documented_call_still_binds_the_same_way(stored):
    for path, old in json.loads((stored / "interface.json").read_text())["signatures"].items():
        signature = inspect.signature(pkgutil.resolve_name(path))
        positional = [each["name"] for each in old if each["kind"] == "POSITIONAL_OR_KEYWORD"]
        named = [each for each in old if each["kind"] in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")]
        assert list(signature.parameters)[: len(positional)] == positional, path
        try:
            signature.bind(*positional, **{each["name"]: None for each in named if each["name"] not in positional})
            signature.bind(**{each["name"]: None for each in named if each["required"]})
        except TypeError as error:
            pytest.fail(f"{path}: {error}")


def test_every_command_keeps_its_options(stored):
    now = dict(options_of(typer.main.get_command(make_app())))
    released = json.loads((stored / "interface.json").read_text())["commands"]
    assert [(name, flag) for name, flags in released.items() for flag in flags if flag not in now.get(name, ())] == []
