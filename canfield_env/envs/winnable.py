"""Which deals the option `deals="winnable"` lets through."""

import threading

from canfield_env.game import Game
from canfield_env.rules import Rules
from canfield_env.solver.solving import Solver

MAX_NODES = 100_000

_of_this_thread = threading.local()


def is_winnable(deal: str, rules: Rules) -> bool:
    """Whether a win is found within `MAX_NODES`, which leaves out the very hardest deals."""
    if not hasattr(_of_this_thread, "solver"):
        _of_this_thread.solver = Solver(MAX_NODES)
    return bool(_of_this_thread.solver.decide(Game(deal, rules)) == "won")
