"""What is sent to a cluster's nodes. None of this needs Ray."""

import sys
from dataclasses import replace
from importlib import import_module

import pytest

from canfield_env import CanfieldError
from canfield_train.parallel.serialization import call, pack


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write(text):
        (tmp_path / "own_module.py").write_text(text)
        return import_module("own_module")

    yield write
    sys.modules.pop("own_module", None)


def test_a_users_module_need_not_exist_where_it_is_called(own_module, tmp_path):
    payload = pack(own_module("STEP = 2\ndef add(n):\n    return n + STEP\n").add)
    del sys.modules["own_module"]
    (tmp_path / "own_module.py").write_text("raise SystemExit")
    assert call(payload, 40) == 42


def test_a_module_that_cannot_be_copied_is_imported_instead(own_module):
    module = own_module("import threading\nL = threading.Lock()\ndef held(_): return L.locked()")
    payload = pack(module.held)
    with module.L:
        assert call(payload, None) is True


def test_a_node_with_other_source_refuses():
    with pytest.raises(CanfieldError, match="another version of canfield-env"):
        call(replace(pack(abs), source_digest="0" * 64), -1)
