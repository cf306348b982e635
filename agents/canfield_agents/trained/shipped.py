"""The weights that come with the package."""

from pathlib import Path

from canfield_agents.trained.checkpoints import Weights, read_weights
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.rules import Rules

SHIPPED_FOLDER = Path(__file__).parent / "weights"

# The name of the weights, and of their recipe, for each preset, view and stock mode.
SHIPPED = {
    ("standard", "memory", "reach"): "standard",
    ("published", "memory", "reach"): "published",
    ("strict", "memory", "reach"): "strict",
    ("standard", "table", "press"): "standard-table",
}


def shipped_weights(rules: Rules, view: str | None = None, stock: str | None = None) -> Weights:
    settings = Settings.choose(rules, view or "memory", stock)
    name = SHIPPED.get((rules.name or "", settings.view, settings.stock))
    if name is None:
        shipped = "; ".join(", ".join(row) for row in SHIPPED)
        raise CanfieldError(
            f"no weights are shipped for {rules}, view {settings.view}, stock {settings.stock}. "
            f"There are weights for: {shipped}. `canfield train` makes others"
        )
    return read_weights(SHIPPED_FOLDER / f"{name}.safetensors")
