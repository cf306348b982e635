"""What the network thinks of a position."""

from typing import NamedTuple

import numpy as np

from canfield_agents.network.arrays import Network, Scratch, make_scratch
from canfield_agents.network.forward import assess
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.dead_ends import is_dead_end
from canfield_env.engine.jit import kernel
from canfield_env.engine.structs import Array
from canfield_env.envs.episode import Table, begin, options_for
from canfield_env.envs.layout import OBSERVATION_SIZE
from canfield_env.envs.observation import observe, write_mask
from canfield_env.settings import Settings

HOPELESS = -1.0


class Desk(NamedTuple):
    """One table to try positions on, and the network with its working memory."""

    tables: Array
    history: Array
    observation: Array
    mask: Array
    network: Network
    scratch: Scratch


def new_desk(network: Network, settings: Settings) -> Desk:
    tables = Table.array(1)
    tables["options"] = options_for(settings, play_repeats=True)
    return Desk(
        tables=tables,
        history=np.zeros((settings.stall_limit + 1, 2), np.int64),
        observation=np.zeros(OBSERVATION_SIZE, np.uint8),
        mask=np.zeros(ACTIONS, np.bool_),
        network=network,
        scratch=make_scratch(network),
    )


@kernel
def judge(desk: Desk) -> float:
    """The chance to win from the desk's position, or HOPELESS. The mask and the logits stay."""
    table: Table = desk.tables[0]
    begin(table, desk.history)
    if is_dead_end(table.position, table.deal, table.options.rules, table.home_high):
        return HOPELESS
    observe(table, desk.observation)
    write_mask(table, desk.mask)
    return min(max(assess(desk.network, desk.observation, desk.mask, desk.scratch, 0), 0.0), 1.0)


@kernel
def judge_before_turning(desk: Desk) -> float:
    """The mean of `judge` over every card that the reserve's new top could turn out to be."""
    table: Table = desk.tables[0]
    cards, top, total = table.deal.cards, table.position.reserve - 1, 0.0
    for index in range(top + 1):
        cards[index], cards[top] = cards[top], cards[index]
        total += max(judge(desk), 0.0)
        cards[index], cards[top] = cards[top], cards[index]
    return total / (top + 1)
