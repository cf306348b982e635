import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def ray_folder():
    """Ray keeps sockets here, whose paths must be shorter than pytest's own."""
    pytest.importorskip("ray", reason="needs the extra 'ray'")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)
