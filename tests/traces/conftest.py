import json
import subprocess

import pytest
from traces.story import TOOLFARM


@pytest.fixture
def save(tmp_path):
    """Writes bytes, text or a JSON value to a file whose name says nothing of its format."""

    def write(content, name="log"):
        if not isinstance(content, (str, bytes)):
            content = json.dumps(content, ensure_ascii=False)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def run(tmp_path):
    def toolfarm(*arguments, **options):
        command = [*TOOLFARM, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300, **options)

    return toolfarm
