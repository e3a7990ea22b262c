"""Each guide, followed as written, in a folder where the demo has run.

An `sh` block is run, and a `python` block whose first line names a file is saved under that name. What needs a model's
key or a person is indented in the guides instead. TOOLFARM_DEMO may name a demo's folder, to save making one.
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from manual.pages import ROOT, blocks

from toolfarm.server.settings import DEFAULT_PORT

pytestmark = pytest.mark.peers

SHOWS = {
    "clone": [r"def create_entities\(args\):", r"Wrote 5 verified tasks"],
    "harness": [r"(?:\S+ False \[.+\]\n){3}"],
    "inspector": [r"(?s)(?:Descale the kettle.*){3}", r'"toolfarm/source": "state"', r'"op":"create"'],
    "pro-suite": [r"Wrote 10 verified tasks"],
    "train": [r"Wrote 20 trajectories", r"Wrote 20 groups", r"(?:\S+ True 1\.0\n){3}"],
}
"""What each guide tells its reader to expect."""
IN_A_SECOND_TERMINAL = """{command} &
until curl --silent --fail --output /dev/null http://127.0.0.1:{port}/healthz; do kill -0 $!; sleep 0.3; done"""


def script(page, port):
    lines = ["set -euo pipefail"]
    for language, code in blocks(page):
        if language == "sh":
            for line in code.splitlines():
                serves = line.startswith("toolfarm serve")
                lines.append(
                    IN_A_SECOND_TERMINAL.format(command=f"{line} --port {port}", port=port) if serves else line
                )
        elif file := re.match(r"# (\S+\.py)\n", code):
            lines.append(f"cat > {file[1]} <<'END_OF_FILE'\n{code}END_OF_FILE")
        else:
            pytest.fail(f"{page.name} has a {language} block that would not be run.")
    return "\n".join(lines).replace(f":{DEFAULT_PORT}", f":{port}")


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "NO_PROXY": "127.0.0.1", "XDG_CONFIG_HOME": str(folder)}
    with (folder / "output.txt").open("w+", encoding="utf-8") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
        with subprocess.Popen(["bash", "-c", command], cwd=folder, env=environment, **options) as shell:
            try:
                status = shell.wait(1800)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        printed = output.read()
    assert status == 0, printed[-4000:]
    return printed


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    if made := os.environ.get("TOOLFARM_DEMO"):
        return Path(made)
    folder = tmp_path_factory.mktemp("demo")
    run("toolfarm demo", folder)
    return folder / "toolfarm-demo"


@pytest.fixture
def clone(demo, tmp_path):
    shutil.copytree(demo, tmp_path / "toolfarm-demo")
    # So that npx takes the version that `make peers` installed.
    (tmp_path / "node_modules").symlink_to(ROOT / ".peers/node_modules")
    return tmp_path


@pytest.mark.parametrize("page", sorted((ROOT / "docs/guides").glob("*.md")), ids=lambda page: page.stem)
def test_the_guide_works_as_written(page, clone):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    printed = run(script(page, port), clone)
    for expected in SHOWS[page.stem]:
        assert re.search(expected, printed), printed[-4000:]


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_python_examples_on_the_demos_farm_run(page, clone):
    (example,) = [code for language, code in blocks(ROOT / page) if language == "python"]
    (clone / "example.py").write_text(example, encoding="utf-8")
    assert "'op': 'create'" in run("python example.py", clone)
