"""The weights that come with the package, and finding any weights by name."""

import os
from pathlib import Path

from canfield_agents.network.checkpoints import Weights, read_weights, weights_of_run
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.files import FilePath
from canfield_env.rules import Rules

SHIPPED_FOLDER = Path(__file__).parent / "weights"
SHIPPED_NAMES = tuple(sorted(path.stem for path in SHIPPED_FOLDER.glob("*.safetensors")))
# The name of the newest weights, and of their recipe, for each preset, view and stock mode.
SHIPPED = {
    ("standard", "memory", "reach"): "standard-3",
    ("published", "memory", "reach"): "published-6",
    ("strict", "memory", "reach"): "strict-4",
    ("standard", "table", "press"): "standard-table-2",
    ("strict", "table", "press"): "strict-table",
}
# In `start_from` these have always gone before a folder of the same name.
FIRST_NAMES = ("standard", "published", "strict", "standard-table")


def shipped_weights(rules: Rules, view: str | None = None, stock: str | None = None) -> Weights:
    settings = Settings.choose(rules, view or "memory", stock)
    name = SHIPPED.get((rules.name or "", settings.view, settings.stock))
    if name is None:
        shipped = "; ".join(", ".join(row) for row in SHIPPED)
        raise CanfieldError(
            f"no weights are shipped for {rules}, view {settings.view}, stock {settings.stock}. "
            f"There are weights for: {shipped}. `canfield train` makes others"
        )
    return read_weights(shipped_file(name))


def shipped_file(name: str) -> Path:
    return SHIPPED_FOLDER / f"{name}.safetensors"


def find_weights(source: FilePath) -> Weights:
    """Those of a run's folder or a `.safetensors` file, or else those of a shipped name."""
    if not isinstance(source, str | os.PathLike):
        raise CanfieldError(
            f"expected a shipped name, a run's folder or a file, not {source!r:.40}"
        )
    if os.path.exists(source):  # noqa: PTH110 (never raises)
        return weights_of_run(Path(source)) if Path(source).is_dir() else read_weights(Path(source))
    if source not in SHIPPED_NAMES:
        raise CanfieldError(
            f"no such file or folder, and {unknown_name('name', str(source), SHIPPED_NAMES)}"
        )
    return read_weights(shipped_file(str(source)))
