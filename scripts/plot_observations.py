"""Plot the manual's pictures of the two observations."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from canfield_env import CardRow, Global, MoveGlobal, MoveRow, load_deals

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def first_position(encoding: str) -> tuple[Any, Any]:
    env = gym.make("Canfield-v0", encoding=encoding)
    return env.unwrapped, env.reset(options={"deal": load_deals("train", 1)[0]})[0]


def plot_grid(axes: Axes, values: Any, rows: Iterable[str], columns: Iterable[str]) -> None:
    """Plot a table of numbers as shaded cells, and leave the zeros blank."""
    shades = values / np.maximum(np.abs(values).max(axis=1, keepdims=True), 1)
    axes.pcolormesh(shades, cmap="RdBu", vmin=-2, vmax=2, edgecolors="white")
    for (row, column), value in np.ndenumerate(values):
        if value:
            text = f"{round(float(value), 2):g}"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=7.5)
    axes.set_xticks(np.arange(values.shape[1]) + 0.5, columns, size=7.5)
    axes.set_yticks(np.arange(values.shape[0]) + 0.5, rows, size=8)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()


def plot_moves() -> Figure:
    env, observation = first_position("moves")
    facts, rows = np.split(observation, [len(MoveGlobal)])
    rows, mask = rows.reshape(-1, len(MoveRow)), env.action_masks()
    slots = [f"{at}\n{env.describe(at) if mask[at] else 'empty'}" for at in range(len(rows))]
    figure = Figure((11, 5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, len(rows)])
    plot_grid(left, facts[:, None], MoveGlobal.__members__, ["\nnow"])
    plot_grid(right, rows.T, MoveRow.__members__, slots)
    left.set_title("MoveGlobal")
    right.set_title("A MoveRow for each slot")
    return figure


def plot_cards() -> Figure:
    env, observation = first_position("cards")
    cards, game = np.split(observation, [-len(Global)])
    names = [env.describe(4 * card)[:2] for card in range(52)]
    figure = Figure((14, 5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[len(names), 2])
    plot_grid(left, cards.reshape(len(names), -1).T, CardRow.__members__, names)
    plot_grid(right, game[:, None], Global.__members__, [""])
    left.set_title("A CardRow for each card, from the base rank up")
    right.set_title("Global", loc="right")
    return figure


if __name__ == "__main__":
    plot_moves().savefig(FOLDER / "moves-observation.png", dpi=100)
    plot_cards().savefig(FOLDER / "cards-observation.png", dpi=100)
