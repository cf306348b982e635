"""What import-linter cannot say about imports."""

import graphlib
import sys

import grimp
import pytest

from canfield_train.cli import COMMANDS
from processes import run

PACKAGES = ("canfield_env", "canfield_agents", "canfield_train")
HELP_AND_IMPORTS = f"""
import contextlib, sys
from canfield_train.cli import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
import {", ".join(PACKAGES)}
print("loaded:", *{{"numba", "torch", "scipy", "pygame"}} & set(sys.modules))
"""


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    # A package's own names are imported on first use, and so close no circle.
    modules = graph.modules - set(PACKAGES)
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("canfield_env.errors") < order.index("canfield_train.cli")


@pytest.mark.slow
def test_help_and_importing_the_packages_load_no_slow_library():
    out = run(sys.executable, "-c", HELP_AND_IMPORTS).stdout
    assert out.count("usage: canfield") == len(COMMANDS) and out.endswith("loaded:\n")
