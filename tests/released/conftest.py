import shutil
from pathlib import Path

import pytest


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.gz")), ids=lambda archive: archive.name)
def stored(request, tmp_path):
    """A fresh copy of what one release stored. See make.py."""
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path
