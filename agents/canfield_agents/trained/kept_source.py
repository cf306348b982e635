"""The source that a run keeps of a user's own network, and importing from it."""

import builtins
import sys
from importlib import import_module, invalidate_caches
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from canfield_agents.runs import SourceFile
from canfield_agents.user_code import make_importable
from canfield_env.errors import CanfieldError
from canfield_env.io import is_file

MAX_CHARACTERS = 2_000_000

_OURS = {"canfield_env", "canfield_agents", "canfield_train"}
# Even where one of these is run from a checkout, it is no part of a network.
_LIBRARIES = {"gymnasium", "numba", "numpy", "sb3_contrib", "stable_baselines3", "torch"}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_INIT = "__init__.py"


class KeptSource(Loader):
    """Imports the user's modules from `files`. One that is not there yet is read, and added.

    They go into a package of their own, so one process can play two versions of a network.
    """

    def __init__(self, files: dict[str, SourceFile]) -> None:
        self._files, self._folder = files, Path()
        self._package = f"_canfield_source_{len(_sources)}"
        _sources[self._package] = self
        sys.modules[self._package] = module_from_spec(
            ModuleSpec(self._package, None, is_package=True)
        )
        invalidate_caches()

    def module(self, written: str) -> ModuleType:
        """`written` is a module's name, or a file. One that has gone is looked for here."""
        name, top = written, written.partition(".")[0]
        if written.endswith(".py"):
            file = Path(written if is_file(written) else Path(written).name).resolve()
            self._folder, name = file.parent, file.stem.replace(".", "_")
            if name not in self._files:
                self._keep(name, file if is_file(file) else Path(written))
        make_importable(self._folder)
        if written == name and not self._is_kept(top, even_if_installed=True):
            return import_module(name)
        return import_module(f"{self._package}.{name}")

    def spec_of(self, name: str) -> ModuleSpec | None:
        if not (name in self._files or self._read(name)):
            return None
        file = Path(self._files[name]["file"])
        spec = ModuleSpec(f"{self._package}.{name}", self, origin=str(file))
        spec.submodule_search_locations = [str(file.parent)] if file.name == _INIT else None
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        kept = self._files[module.__name__.removeprefix(f"{self._package}.")]
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(kept["text"], kept["file"], "exec"), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level == 0 and self._is_kept(name.partition(".")[0]):
            globals, level = {"__package__": self._package}, 1
        return builtins.__import__(name, globals, locals, fromlist, level)

    def _is_kept(self, top: str, even_if_installed: bool = False) -> bool:
        if top in _OURS or top in _LIBRARIES or top in sys.stdlib_module_names:
            return False
        return top in self._files or self._read(top, even_if_installed)

    def _read(self, name: str, even_if_installed: bool = True) -> bool:
        """Keep the file that Python would import, if it is Python source."""
        parent, _, last = name.rpartition(".")
        folders = [str(self._folder.resolve()), *sys.path]
        if parent:
            folders = [str(Path(self._files[parent]["file"]).parent)]
        if (spec := PathFinder.find_spec(last, folders)) is None:
            return False
        file = Path(spec.origin or Path(next(iter(spec.submodule_search_locations or ())), _INIT))
        if file.suffix != ".py" or not (
            even_if_installed or _INSTALL_FOLDERS.isdisjoint(file.parts)
        ):
            return False
        self._keep(name, file)
        return True

    def _keep(self, name: str, file: Path) -> None:
        is_namespace = file.name == _INIT and file.parent.is_dir() and not file.exists()
        text = "" if is_namespace else decode_source(file.read_bytes())
        if len(text) + sum(len(each["text"]) for each in self._files.values()) > MAX_CHARACTERS:
            raise CanfieldError(f"its source is over the limit of {MAX_CHARACTERS:,} characters")
        self._files[name] = SourceFile(file=str(file), text=text)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return _sources[package].spec_of(rest) if package in _sources else None


_sources: dict[str, KeptSource] = {}
sys.meta_path.insert(0, _Finder())
