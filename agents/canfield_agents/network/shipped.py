"""The weights that come with the package, and finding any weights by name."""

import os
import re
from contextlib import AbstractContextManager
from importlib.resources import as_file, files
from pathlib import Path

from canfield_agents.network.checkpoints import Weights, read_weights, weights_of_run
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.io import FilePath
from canfield_env.rules import Rules

_FOLDER = files("canfield_agents.network") / "weights"
_SUFFIX = ".safetensors"
SHIPPED_NAMES = tuple(
    sorted(each.name.removesuffix(_SUFFIX) for each in _FOLDER.iterdir() if _SUFFIX in each.name)
)
# The specialists, by the preset, view and stock mode that they learned.
SHIPPED = {
    ("standard", "memory", "reach"): "standard",
    ("published", "memory", "reach"): "published",
    ("strict", "memory", "reach"): "strict",
    ("standard", "table", "press"): "standard-table",
    ("strict", "table", "press"): "strict-table",
}
# Release 0.2.0 had these names, and users' recipes may still start from them.
_NUMBERED = re.compile(r"standard-[23]|published-[2-6]|strict-[2-4]|standard-table-2")


def shipped_name(rules: Rules, view: str | None = None, stock: str | None = None) -> str:
    """The name of the weights that `ppo` plays this game with."""
    view = Settings.choose(rules, view or "memory", stock).view
    if view == "oracle":
        raise CanfieldError(
            "no weights are shipped for the view oracle, only for memory and table. "
            "`canfield train` makes others"
        )
    if rules.passes:  # all other weights count on a free look
        return "rainfall"
    if view == "table":
        return SHIPPED.get((rules.name or "", "table", "press"), "standard-table")
    return SHIPPED.get((rules.name or "", "memory", "reach"), "general")


def shipped_weights(rules: Rules, view: str | None = None, stock: str | None = None) -> Weights:
    return read_shipped(shipped_name(rules, view, stock))


def shipped_path(file_name: str) -> AbstractContextManager[Path]:
    """`NAME.safetensors` or its history `NAME.json` as a file, even if the package is in a zip."""
    return as_file(_FOLDER / file_name)


def read_shipped(name: str) -> Weights:
    with shipped_path(name + _SUFFIX) as path:
        return read_weights(path)


def without_number(name: str) -> str:
    """Today's name for one such as `standard-3`. Any other, or a file's, is left as it is."""
    is_numbered = _NUMBERED.fullmatch(name) and not Path(name).exists()
    return name.rpartition("-")[0] if is_numbered else name


def refuse_numbered(name: str) -> None:
    if (new := without_number(name)) != name:
        raise CanfieldError(f"shipped names have lost their numbers: {name!r} is now {new!r}")


def find_weights(source: FilePath) -> Weights:
    """Those of a run's folder or a `.safetensors` file, or else those of a shipped name."""
    if not isinstance(source, str | os.PathLike):
        raise CanfieldError(
            f"expected a shipped name, a run's folder or a file, not {source!r:.40}"
        )
    if os.path.exists(source):  # noqa: PTH110 (never raises)
        return weights_of_run(Path(source)) if Path(source).is_dir() else read_weights(Path(source))
    if source not in SHIPPED_NAMES:
        refuse_numbered(str(source))
        raise CanfieldError(
            f"no such file or folder, and {unknown_name('name', str(source), SHIPPED_NAMES)}"
        )
    return read_shipped(str(source))
