"""Your own agent on the benchmark. Run this file, or `canfield eval own_agent:HomeFirst`."""

import numpy as np

from canfield_agents import Turn
from canfield_train import evaluate


class HomeFirst:
    """Sends a card home where it can, and else makes any move."""

    view = "memory"
    stock = "reach"

    def act(self, turn: Turn) -> list[int]:
        actions = []
        for mask, seed in zip(turn.masks, turn.seeds().tolist(), strict=True):
            offered = np.flatnonzero(mask).tolist()
            choices = [action for action in offered if action % 4 == 0] or offered
            actions.append(choices[seed % len(choices)])
        return actions


if __name__ == "__main__":
    print(evaluate(HomeFirst(), games=200))
