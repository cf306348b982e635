"""What is sent to a cluster's nodes. None of this needs Ray."""

import sys
from importlib import import_module, invalidate_caches

import cloudpickle
import pytest

from canfield_env import CanfieldError
from canfield_train.ray import call, pack


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write(text, name="own_module"):
        (tmp_path / f"{name}.py").write_text(text)
        invalidate_caches()
        return import_module(name)

    yield write
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


ADDER = """
import own_constants
from own_helper import double

class Adder:
    def __call__(self, n):
        return double(n) + own_constants.STEP
"""


def test_a_users_modules_need_not_exist_where_they_are_called(own_module, tmp_path):
    own_module("STEP = 2", "own_constants")
    own_module("def double(n):\n    return 2 * n", "own_helper")
    payload = pack(own_module(ADDER).Adder())
    for file in tmp_path.glob("*.py"):
        del sys.modules[file.stem]
        file.write_text("raise SystemExit")
    assert call(payload, 20) == 42
    assert cloudpickle.list_registry_pickle_by_value() == set()


def test_a_module_that_cannot_be_copied_is_imported_instead(own_module):
    module = own_module("import threading\nL = threading.Lock()\ndef held(_): return L.locked()")
    payload = pack(module.held)
    with module.L:
        assert call(payload, None) is True


def test_a_node_with_other_source_refuses():
    with pytest.raises(CanfieldError, match="another version of canfield-env"):
        call(pack(abs)._replace(source_digest="0" * 64), -1)
