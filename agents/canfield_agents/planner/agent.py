"""The planner as an agent: it makes a plan whenever a reserve card is turned, and follows it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.weights import Weights, read_shipped, shipped_name
from canfield_agents.planner.search import LineSearch, hidden_cards
from canfield_agents.players import network_player
from canfield_agents.protocol import Turn
from canfield_env.envs.encodings.card_features import GLOBALS_AT, Global
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.rules import Rules

DEFAULT_BUDGET = 300
MAX_BUDGET = 30_000  # a kernel call then takes a second or so, and Ctrl-C is heard after it


def check_game(rules: Rules, view: str | None = None, stock: str | None = None) -> None:
    """Raise if the planner cannot play this game, and name the agents that can."""
    if rules.passes:
        need = f"a free look through the stock, and under {rules} the passes are limited"
    elif view not in (None, Planner.view):
        need = f"view {Planner.view!r}, not {view!r:.40}"
    elif stock not in (None, Planner.stock):
        need = f"stock {Planner.stock!r}, not {stock!r:.40}"
    else:
        return
    others = "tips and greedy" if view == "oracle" else "ppo, tips and greedy"
    raise CanfieldError(f"the planner needs {need}. The agents {others} can play that game")


class _Plan(NamedTuple):
    hidden: int  # how many cards were hidden when it was made; with none, it serves to the end
    first_step: int
    actions: list[int]


class Planner:
    """Plans a line whenever a reserve card is turned. With no line, it plays the network's move.

    `budget` is how many positions the network may evaluate for each card turned. With no `weights`,
    it uses the shipped ones.
    """

    view = "memory"
    stock = "reach"
    encoding = "cards"
    batch_size = 1

    def __init__(
        self, rules: Rules, budget: int = DEFAULT_BUDGET, weights: Weights | None = None
    ) -> None:
        check_game(rules)
        self.rules, self.weights = rules, weights
        self.budget = whole_number("the budget", budget, 1, MAX_BUDGET)
        network = (weights or read_shipped(shipped_name(rules))).network()
        self._search = LineSearch(network, rules, self.budget)
        self._fallback = network_player(network)
        self._plans: dict[int, _Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rules, self.budget, self.weights)

    def act(self, turn: Turn) -> NDArray[np.intp]:
        check_game(turn.rules, turn.view, turn.stock)
        if turn.rules != self.rules:
            raise CanfieldError(f"this planner was made for {self.rules}, not {turn.rules}")
        planned = [self._planned_action(turn, row) for row in range(len(turn))]
        actions = np.array([-1 if action is None else action for action in planned], np.intp)
        if None in planned:
            actions = np.where(actions < 0, self._fallback.act(turn), actions)
        return actions

    def _planned_action(self, turn: Turn, row: int) -> int | None:
        """Return the next action of the row's plan, which is made anew after a card is turned."""
        game, step = int(turn.slots[row]), int(turn.steps[row])
        hidden = hidden_cards(int(turn.observations[row, GLOBALS_AT + Global.RESERVE]), self.rules)
        plan = self._plans.get(game)
        if plan is None or step == 0 or plan.hidden != hidden:
            plan = self._plans[game] = _Plan(hidden, step, self._search.line(turn.game(row)))
        taken = step - plan.first_step
        return plan.actions[taken] if taken < len(plan.actions) else None
