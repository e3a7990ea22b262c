import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.peers
def test_the_reference_memory_server_is_learned_from_no_traces(tmp_path):
    def run(script, *arguments):
        command = [sys.executable, ROOT / script, *arguments]
        variables = os.environ | {"TOOLFARM_SERVERS": str(tmp_path)}
        return subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout

    run("scripts/servers.py", "install", "memory")
    row = run("benchmarks/bundled/run.py", "--explore", "memory", "--budget", "600").splitlines()[-1]
    _, made, _, _, exact, _ = row.strip("| ").split(" | ")
    assert int(made) <= 600
    assert float(exact) >= 90
