"""Your own agent on the benchmark. Run this file, or `canfield eval own_agent:HomeFirst`."""

import numpy as np

from canfield_agents import Turn
from canfield_train import evaluate


class HomeFirst:
    """Sends a card home if it can, and otherwise makes a random legal move."""

    view = "memory"
    stock = "reach"

    def act(self, turn: Turn) -> list[int]:
        actions = []
        for mask, seed in zip(turn.masks, turn.seeds().tolist(), strict=True):
            legal = np.flatnonzero(mask).tolist()
            # An action is 4 * card + destination, and destination 0 is home.
            choices = [action for action in legal if action % 4 == 0] or legal
            actions.append(choices[seed % len(choices)])
        return actions


if __name__ == "__main__":
    print(evaluate(HomeFirst(), games=200))
