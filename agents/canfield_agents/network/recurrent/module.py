"""The card network behind a learned memory, as a network with a state for `canfield train`."""

from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from canfield_agents.network.adapters import LAST_RESORT, in_reach
from canfield_agents.network.checks import check_spaces, checked_batch
from canfield_agents.network.graph import MASKED_LOGIT
from canfield_agents.network.module import CardNetwork, as_array
from canfield_agents.network.recurrent.memory import CardMemory, memory_inputs, recalled
from canfield_agents.network.recurrent.teaching import played_games, teach
from canfield_agents.network.shipped import shipped_weights
from canfield_env.engine.actions import DRAW
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, whole_number


class RecurrentCardNetwork(nn.Module):
    """Plays the view `table` from what it recalls of the stock.

    The card network judges the recalled position as under the stock mode `reach`. `draw` gets the
    logit of the best move that must wait for it, and is certain while some cards are not recalled.

    Args:
        observation_space: That of the encoding `cards`.
        action_space: Likewise.
        memory_size: The length of each card's LSTM state.
        memory_games: How many games `pretrain` teaches the memory on.
        memory_updates: How many gradient steps that takes.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        memory_size: int = 16,
        memory_games: int = 128,
        memory_updates: int = 600,
    ) -> None:
        super().__init__()
        check_spaces(observation_space, action_space)
        self._games = whole_number("memory_games", memory_games, 1, 10_000)
        self._updates = whole_number("memory_updates", memory_updates, 1)
        self.memory = CardMemory(whole_number("memory_size", memory_size, 1, 1024))
        self.cards = CardNetwork(width=32, layers=6, plan_features=True)  # as the shipped weights

    def pretrain(self, settings: Settings) -> None:
        """Take the shipped weights for these rules, and teach the memory on their games."""
        if settings.view != "table" or any(rules.passes for rules in settings.rule_sets):
            raise CanfieldError("RecurrentCardNetwork needs view 'table' and unlimited passes")
        network = shipped_weights(settings.rule_sets[0]).extended().network()
        self.cards.load_state_dict({k: torch.tensor(v) for k, v in network._asdict().items()})
        teach(self.memory, *played_games(network, settings, self._games), self._updates)

    def initial_state(self, games: int) -> Tensor:
        return self.memory.initial_state(games)

    def forward(
        self, observations: Tensor, masks: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, the values and the next state. No gradient reaches the memory."""
        seen, allowed = checked_batch(as_array(observations), as_array(masks))
        with torch.no_grad():
            outputs, state = self.memory(memory_inputs(seen).to(state)[None], state)
        reach = in_reach(recalled(seen, as_array(outputs[0])), allowed)
        logits, values = self.cards(reach.observations, reach.masks)
        later, must_look = (torch.as_tensor(each, device=logits.device) for each in reach[2:])
        draw = logits.masked_fill(~later, LAST_RESORT).amax(1).masked_fill(must_look, -LAST_RESORT)
        logits = logits.masked_fill(later, MASKED_LOGIT)
        return torch.cat([logits[:, :DRAW], draw[:, None]], dim=1), values, state
