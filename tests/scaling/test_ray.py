import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# Ray probes an outside address when it starts, whatever its settings, so it gets a network with nothing but loopback.
# It gets process ids of its own too, so that none of its processes outlives the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.mark.peers
@pytest.mark.skipif(sys.platform != "linux", reason="network namespaces are Linux's")
def test_on_a_cluster_of_two_nodes_that_loses_one():
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("this user may not make namespaces")
    inner = Path(__file__).with_name("two_nodes.py")
    # A short path, since Ray puts sockets there.
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {
            "HOME": scratch,
            "TMPDIR": scratch,
            "PYTHONPATH": str(inner.parents[1]),
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        # With the usual capture, what Ray says as it ends a process would be lost.
        command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "--capture=sys", "-p", "no:cacheprovider", inner]
        outcome = subprocess.run(command, env=env, timeout=900).returncode
    assert outcome == 0
