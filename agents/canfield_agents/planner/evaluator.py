"""What the network thinks of a position."""

from typing import NamedTuple

import numpy as np

from canfield_agents.network.arrays import Network, Scratch, make_scratch
from canfield_agents.network.cpu.forward import forward
from canfield_agents.planner.determinization import new_episode
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.dead_ends import is_dead_end
from canfield_env.envs.encodings.cards import observe
from canfield_env.envs.episode import EpisodeState, begin
from canfield_env.envs.settings import Settings
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array

HOPELESS = -1.0


class Evaluator(NamedTuple):
    """One episode to try positions on, and the network with its working memory."""

    episodes: Array
    history: Array
    observation: Array
    mask: Array
    network: Network
    scratch: Scratch


def new_evaluator(network: Network, settings: Settings) -> Evaluator:
    return Evaluator(
        *new_episode(settings),
        observation=np.zeros(settings.spaces()[0].shape, np.uint8),
        mask=np.zeros(ACTIONS, np.int8),
        network=network,
        scratch=make_scratch(network),
    )


@kernel
def position_value(evaluator: Evaluator) -> float:
    """The chance to win from the episode's position, or HOPELESS. Fills in the mask and logits."""
    episode: EpisodeState = evaluator.episodes[0]
    begin(episode, evaluator.history)
    if is_dead_end(episode.position, episode.deal, episode.options.rules, episode.home_high):
        return HOPELESS
    observe(episode, evaluator.observation, evaluator.mask)
    value = forward(evaluator.network, evaluator.observation, evaluator.mask, evaluator.scratch, 0)
    return min(max(value, 0.0), 1.0)


@kernel
def value_before_turning(evaluator: Evaluator) -> float:
    """The mean value over every card that the reserve's new top could turn out to be."""
    episode: EpisodeState = evaluator.episodes[0]
    if not episode.position.reserve:
        return max(position_value(evaluator), 0.0)
    cards, top, total = episode.deal.cards, episode.position.reserve - 1, 0.0
    for index in range(top + 1):
        cards[index], cards[top] = cards[top], cards[index]
        total += max(position_value(evaluator), 0.0)
        cards[index], cards[top] = cards[top], cards[index]
    return total / (top + 1)
