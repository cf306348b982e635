"""What import-linter and ruff cannot say about the source's imports."""

import graphlib
import re

import grimp

from processes import ROOT

PACKAGES = ("canfield_env", "canfield_agents", "canfield_train")


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    # A package's own names are imported on first use, and so close no circle.
    modules = graph.modules - set(PACKAGES)
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(modules) > 100


def test_source_imports_only_in_the_form_that_the_compile_cache_follows():
    files = [
        path for top in ("canfield_env", "agents", "train") for path in (ROOT / top).rglob("*.py")
    ]
    other_form = re.compile(r"^\s*import canfield_", re.MULTILINE)
    assert files and [path for path in files if other_form.search(path.read_text())] == []
