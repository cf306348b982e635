"""Running a user's code: what they name as `module:name` or `file.py:name`, and what a run stores.

Code that the user names is imported as Python would. Code that a run stores is imported from the
stored text, and only if it is trusted.
"""

import builtins
import hashlib
import io
import pickle
import re
import runpy
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, module_from_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from platformdirs import user_data_path

from canfield_agents.runs import SourceFile
from canfield_env.errors import CanfieldError
from canfield_env.io import is_file

REFERENCE = re.compile(r"(?P<module>\w+(\.\w+)*|.+\.py):(?P<name>\w+(\.\w+)*)")
MAX_SOURCE_CHARACTERS = 2_000_000

_OUR_NETWORK = re.compile(r"canfield_agents(\.\w+)*:\w+")
# These are no part of a user's network, even where they are run from a checkout.
_NEVER_STORED = {
    *("canfield_env", "canfield_agents", "canfield_train", "__main__"),
    *("gymnasium", "numba", "numpy", "sb3_contrib", "stable_baselines3", "torch"),
    *sys.stdlib_module_names,
}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_INIT = "__init__.py"


def load_object(reference: str, source: dict[str, SourceFile] | None = None) -> Any:
    """Import the object that `reference` names. This runs the user's code.

    With `source`, the user's modules come from that stored text, and any that it lacks are added.
    """
    if not (parts := REFERENCE.fullmatch(reference)):
        raise CanfieldError("write file.py:name or module:name")
    written, names = parts["module"], parts["name"].split(".")
    module: Any
    if source is not None:
        module = SourceImporter(source).import_module(written)
    else:
        make_importable(Path(written).parent)
        is_path = written.endswith(".py")
        module = SimpleNamespace(**runpy.run_path(written)) if is_path else import_module(written)
    if not hasattr(module, names[0]):
        raise CanfieldError(f"{written} has no {names[0]}")
    return reduce(getattr, names, module)


def file_of(reference: str) -> Path:
    """The file in which a reference is looked for first."""
    module = reference.rpartition(":")[0]
    if not module.endswith(".py"):
        return Path(*module.split(".")).with_suffix(".py")
    # A run stores the full path, which a move of the project makes wrong.
    return Path(module if is_file(module) else Path(module).name)


def source_of(module_names: Iterable[str]) -> dict[str, SourceFile]:
    """The source of those modules that are the user's own, and of their own that they import."""
    source: dict[str, SourceFile] = {}
    importer = SourceImporter(source)
    for name in sorted(module_names):
        if importer.has(name.partition(".")[0]):
            with suppress(ImportError):  # it was not imported by that name
                importer.import_module(name)
    return source


def make_importable(folder: Path) -> None:
    """Let the modules in `folder` be imported, as `python -m` and `python FILE` do."""
    if (found := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, found)


@contextmanager
def failing_as(attempt: str) -> Iterator[None]:
    """Report whatever the user's code raises as bad input, with its cause."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise CanfieldError(f"{attempt}: {cause_of(error)}") from error


def cause_of(error: BaseException) -> str:
    """An exception as one line of a message."""
    return str(error) if isinstance(error, CanfieldError) else f"{type(error).__name__}: {error}"


# Trust

_trusted_in_this_process: set[str] = set()


@dataclass(frozen=True)
class StoredCode:
    """All that would run if a stored agent were loaded.

    Attributes:
        source: The user's modules, by name.
        reference: What names a user's network, such as `mynet.py:Net`.
        pickles: The contents of the pickled files.
    """

    source: Mapping[str, SourceFile] = field(default_factory=dict)
    reference: str | None = None
    pickles: Sequence[bytes] = ()

    def trust(self) -> None:
        """Add this code to the user's list of trusted code."""
        digests = set(self._digests()) - _trusted_in_this_process
        if not digests:
            return
        path, unlisted = _trust_list(), digests - _listed_digests()
        _trusted_in_this_process.update(digests)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.write("".join(f"{digest}\n" for digest in sorted(unlisted)))
        except OSError as error:
            warnings.warn(
                f"cannot write {path}: {error.strerror}. Loading this run later needs --trust",
                stacklevel=2,
            )

    def check(self, path: Path, trust: bool) -> None:
        """Raise unless the code of the run or file at `path` may run. With `trust`, trust it.

        A piece may run if it is on the list, or if it is the user's own file outside the run.
        """
        if trust is True:
            self.trust()
        folder = (path if path.is_dir() else path.parent).resolve()
        trusted = _trusted_in_this_process | _listed_digests()
        for digest, file in self._digests().items():
            is_own = file is not None and not file.parent.resolve().is_relative_to(folder)
            if not (digest in trusted or is_own):
                raise CanfieldError(
                    f"{path} holds Python code that you did not write here, and loading it would "
                    "run that code. If you trust its author, give --trust or trust=True once"
                )

    def _digests(self) -> dict[str, Path | None]:
        """Each piece's digest, with the file on this machine that vouches for it, if any."""
        pieces: list[tuple[bytes, Path | None]] = [(each, None) for each in self.pickles]
        for name, module in self.source.items():
            pieces.append((ascii((name, module["text"])).encode(), _file_holding(module)))
        if self.reference and not _OUR_NETWORK.fullmatch(self.reference):
            # Its folder joins the import path, and what `source` lacks is read from there.
            file = file_of(self.reference)
            is_found = is_file(file) or not self.source.keys().isdisjoint({file.stem, *file.parts})
            pieces.append((ascii(self.reference).encode(), file if is_found else None))
        return {hashlib.sha256(content).hexdigest(): file for content, file in pieces}


def _file_holding(module: SourceFile) -> Path | None:
    """The file that a stored module was read from, if it is here and has the same text."""
    file = Path(module["file"])
    with suppress(OSError, ValueError, SyntaxError):  # it is gone, or is no Python source
        if file.suffix == ".py" and _text_of(file) == module["text"]:
            return file
    return None


def _trust_list() -> Path:
    return user_data_path("canfield-env", appauthor=False) / "trusted.txt"


def _listed_digests() -> set[str]:
    path = _trust_list()
    return set(path.read_text("ascii", "replace").split()) if is_file(path) else set()


# Importing from stored source


class SourceImporter(Loader):
    """Imports a user's modules from `source`. A module that it lacks is read from disk and added.

    The modules go into a private package, so that one process can play two versions of a network.
    Each gets its own `__import__`, so that an import inside a function finds the stored text too.
    """

    def __init__(self, source: dict[str, SourceFile]) -> None:
        self._source, self._folder = source, Path()
        self._package = f"_canfield_source_{len(_importers)}"
        _importers[self._package] = self
        package = ModuleSpec(self._package, None, is_package=True)
        sys.modules[self._package] = module_from_spec(package)
        invalidate_caches()

    def import_module(self, module: str) -> ModuleType:
        """Import a module by its name, or by the path of its file."""
        name = module
        if module.endswith(".py"):
            file = file_of(f"{module}:").absolute()
            self._folder, name = file.parent, file.stem.replace(".", "_")
            if name not in self._source:
                self._add(name, file if is_file(file) else Path(module))
        make_importable(self._folder)
        if name == module and not self.has(name.partition(".")[0], even_if_installed=True):
            return import_module(name)
        return import_module(f"{self._package}.{name}")

    def unpickle(self, content: bytes) -> Any:
        """Load a pickle, taking the classes and functions that it names from the stored modules."""

        def module_of(name: str) -> ModuleType:
            is_stored = name in self._source
            return import_module(f"{self._package}.{name}" if is_stored else name)

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                if module.startswith("cloudpickle") and name == "subimport":  # a whole module
                    return module_of
                return super().find_class(module_of(module).__name__, name)

        return Unpickler(io.BytesIO(content)).load()

    def has(self, top_level: str, even_if_installed: bool = False) -> bool:
        """Whether a top-level module is the user's own. If so, it is now in the source."""
        if top_level in _NEVER_STORED:
            return False
        return top_level in self._source or self._find(top_level, even_if_installed)

    def spec_of(self, name: str) -> ModuleSpec | None:
        """For the import system: how to make the module `name` of the private package."""
        if not (name in self._source or self._find(name, even_if_installed=True)):
            return None
        file = Path(self._source[name]["file"])
        spec = ModuleSpec(f"{self._package}.{name}", self, origin=str(file))
        spec.submodule_search_locations = [str(file.parent)] if file.name == _INIT else None
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        stored = self._source[module.__name__.removeprefix(f"{self._package}.")]
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(stored["text"], stored["file"], "exec"), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level == 0 and self.has(name.partition(".")[0]):
            globals, level = {"__package__": self._package}, 1
        return builtins.__import__(name, globals, locals, fromlist, level)

    def _find(self, name: str, even_if_installed: bool) -> bool:
        """Add the file that Python would import as `name`, if it is Python source."""
        parent, _, last = name.rpartition(".")
        folders = [str(self._folder.resolve()), *sys.path]
        if parent:
            folders = [str(Path(self._source[parent]["file"]).parent)]
        if (spec := PathFinder.find_spec(last, folders)) is None:
            return False
        file = Path(spec.origin or Path(next(iter(spec.submodule_search_locations or ())), _INIT))
        is_installed = not _INSTALL_FOLDERS.isdisjoint(file.parts)
        if file.suffix != ".py" or (is_installed and not even_if_installed):
            return False
        self._add(name, file)
        return True

    def _add(self, name: str, file: Path) -> None:
        text = _text_of(file)
        size = len(text) + sum(len(each["text"]) for each in self._source.values())
        if size > MAX_SOURCE_CHARACTERS:
            raise CanfieldError(
                f"its source is over the limit of {MAX_SOURCE_CHARACTERS:,} characters"
            )
        self._source[name] = SourceFile(file=str(file), text=text)


def _text_of(file: Path) -> str:
    is_namespace_package = file.name == _INIT and file.parent.is_dir() and not file.exists()
    return "" if is_namespace_package else decode_source(file.read_bytes())


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return _importers[package].spec_of(rest) if package in _importers else None


_importers: dict[str, SourceImporter] = {}
sys.meta_path.insert(0, _Finder())
