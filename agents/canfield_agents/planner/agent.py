"""The planner as an agent: it makes a plan whenever a card is turned, and follows it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.weights import Weights, read_shipped, shipped_name
from canfield_agents.planner.playouts import playout_line
from canfield_agents.planner.search import LineSearch
from canfield_agents.players import network_player
from canfield_agents.protocol import Turn
from canfield_env.envs.encodings.card_features import CARD_FEATURES, GLOBALS_AT, CardRow, Global
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.game.game import Game
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules

DEFAULT_BUDGET = 300
MAX_BUDGET = 30_000  # a kernel call then takes a second or so, and Ctrl-C is heard after it


def check_game(rules: Rules, view: str | None = None, stock: str | None = None) -> str:
    """Return the stock mode that the planner plays, or raise if it cannot play this game."""
    own_stock = Settings.choose(rules, Planner.view).stock
    if view not in (None, Planner.view):
        need = f"view {Planner.view!r}, not {view!r:.40}"
    elif stock not in (None, own_stock):
        need = f"stock {own_stock!r}, not {stock!r:.40}"
    else:
        return own_stock
    others = "tips and greedy" if view == "oracle" else "ppo, tips and greedy"
    raise CanfieldError(f"the planner needs {need}. The agents {others} can play that game")


class _Plan(NamedTuple):
    hidden: int  # how many cards were hidden when it was made; with none, it serves to the end
    first_step: int
    actions: list[int]


class Planner:
    """Plans a line whenever a card is turned. With no line, it plays the network's move.

    `budget` is how many positions the network may evaluate for each card turned. With no `weights`,
    it uses the shipped ones.
    """

    view = "memory"
    encoding = "cards"
    batch_size = 1

    def __init__(
        self, rules: Rules, budget: int = DEFAULT_BUDGET, weights: Weights | None = None
    ) -> None:
        self.rules, self.stock, self.weights = rules, check_game(rules), weights
        self.budget = whole_number("the budget", budget, 1, MAX_BUDGET)
        network = (weights or read_shipped(shipped_name(rules))).network()
        self._find_line: Callable[[Game], list[int]] = (
            partial(playout_line, budget=self.budget)
            if rules.passes == 1
            else LineSearch(network, rules, self.budget).line
        )
        self._fallback = network_player(network)
        self._plans: dict[int, _Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rules, self.budget, self.weights)

    def act(self, turn: Turn) -> NDArray[np.intp]:
        if (turn.rules, turn.view, turn.stock) != (self.rules, self.view, self.stock):
            check_game(turn.rules, turn.view, turn.stock)
            raise CanfieldError(f"this planner was made for {self.rules}, not {turn.rules}")
        planned = [self._planned_action(turn, row) for row in range(len(turn))]
        actions = np.array([-1 if action is None else action for action in planned], np.intp)
        if None in planned:
            actions = np.where(actions < 0, self._fallback.act(turn), actions)
        return actions

    def _planned_action(self, turn: Turn, row: int) -> int | None:
        """Return the next action of the row's plan, which is made anew after a card is turned."""
        game, step = int(turn.slots[row]), int(turn.steps[row])
        hidden = _hidden_cards(turn.observations[row], self.rules)
        plan = self._plans.get(game)
        if plan is None or step == 0 or plan.hidden != hidden:
            plan = self._plans[game] = _Plan(hidden, step, self._find_line(turn.game(row)))
        taken = step - plan.first_step
        return plan.actions[taken] if taken < len(plan.actions) else None


def _hidden_cards(observation: Array, rules: Rules) -> int:
    """Return the game's `unseen_cards` from its observation, which is faster than sampling it."""
    unplaced = int(observation[CardRow.UNKNOWN : GLOBALS_AT : CARD_FEATURES].sum())
    reserve = int(observation[GLOBALS_AT + Global.RESERVE])
    return unplaced or (0 if rules.open_reserve or reserve <= 2 else reserve - 1)
