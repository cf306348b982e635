"""Small operations on the vectors of nodes, shared by the forward and backward passes."""

import numpy as np

from canfield_agents.network.graph import Rows
from canfield_agents.network.lanes import LANES, load, multiply_add, repeat, store
from canfield_env.engine.jit import inline


@inline
def clear(rows: Rows, start: int, stop: int) -> None:
    for row in range(start, stop):
        for column in range(0, rows.shape[1], LANES):
            store(rows, row, column, repeat(np.float32(0)))


@inline
def add_row(source: Rows, sender: int, target: Rows, receiver: int, scale: float) -> None:
    factor = repeat(np.float32(scale))
    for column in range(0, source.shape[1], LANES):
        sent, held = load(source, sender, column), load(target, receiver, column)
        store(target, receiver, column, multiply_add(sent, factor, held))
