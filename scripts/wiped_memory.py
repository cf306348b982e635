"""Score `ppo-recurrent` with its state wiped at every step.

Usage: python scripts/wiped_memory.py [GAMES]
"""

import sys
from dataclasses import replace

from numpy.typing import ArrayLike

from canfield_agents import Turn, load_agent
from canfield_train import evaluate


class Wiped:
    """Tells the agent that every game is at step 0, which makes it reset its state."""

    view, stock = "table", "press"

    def __init__(self) -> None:
        self._agent = load_agent("ppo-recurrent")

    def act(self, turn: Turn) -> ArrayLike:
        return self._agent.act(replace(turn, steps=0 * turn.steps))


if __name__ == "__main__":
    print(evaluate(Wiped(), games=int(sys.argv[1]) if len(sys.argv) > 1 else 500))
