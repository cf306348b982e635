"""A player that follows the seven usual pieces of advice. Each gives points to the moves on offer.

It reads the observation alone and does no search. The points were set on validation deals.
"""

import numpy as np
from numpy.typing import NDArray

from canfield_agents.heuristics.baselines import Baseline
from canfield_agents.heuristics.lookahead import Lookahead
from canfield_agents.protocol import Turn
from canfield_env.engine.pack import SUITS
from canfield_env.engine.stock import look_presses
from canfield_env.envs.encodings.card_features import CardRow, Global
from canfield_env.jit.structs import Array


class Tips(Baseline):
    """Makes the move with the most points. A draw has none, so a move with fewer is held back."""

    def act(self, turn: Turn) -> NDArray[np.intp]:
        moves = Lookahead(turn)
        points = make_progress(moves) + lose_patience(moves)
        points = points + sum(advice(moves) for advice in ADVICE)
        return moves.best(points, self.seed)


def make_progress(moves: Lookahead) -> Array:
    """What needs no advice."""
    kinds = [
        (moves.from_reserve, 20),
        (moves.empties_column, 10),
        (moves.to_home | moves.from_stock, 1),
        (moves.from_column, -1),
    ]
    return np.select([kind for kind, _ in kinds], [points for _, points in kinds])


def lose_patience(moves: Lookahead) -> Array:
    """Under `press`: stop holding back after a pass in vain, and do not move to and fro."""
    if moves.turn.stock != "press":
        return np.zeros(len(moves.row))
    stall = moves.total(Global.STALL)
    reversible = moves.from_home | moves.from_column & ~(moves.to_home | moves.empties_column)
    pass_in_vain = stall > look_presses(moves.turn.rules.draw)
    return np.select([reversible, moves.is_draw], [-stall, np.where(pass_in_vain, -4, 0)])


def plan_ahead(moves: Lookahead) -> Array:
    """1. Make the moves that lead to playing the reserve's top, or to joining two runs."""
    return np.where(moves.from_home, 0, 6 * moves.gain)


def keep_needed_cards_in_reach(moves: Lookahead) -> Array:
    """2. Taking a stock card shifts all those behind it, and a late one shifts few."""
    if moves.turn.rules.passes:  # a card that is held back may not come again
        return np.zeros(len(moves.row))
    return np.where(moves.from_stock, 6 * moves.gain_in_reach + moves.lateness, 0)


def build_foundations_when_blocked(moves: Lookahead) -> Array:
    """3. When four runs block the reserve, and no two are near to merging, send cards home."""
    heads, gaps = moves.cards[..., CardRow.BOTTOM], moves.cards[..., CardRow.COLUMN_GAP]
    can_merge = moves.game_has(heads & (gaps <= 2))
    blocked = ~can_merge & (moves.total(Global.SPACES) == 0) & (moves.total(Global.RESERVE) > 0)
    return np.where(blocked & moves.to_home, 1, 0)


def dig_for_base_cards(moves: Lookahead) -> Array:
    """4. A base-rank card in the reserve shuts its whole suit out, so digging comes first."""
    buried = moves.game_has(moves.cards[:, :SUITS, CardRow.RESERVE])
    return np.where(buried, 2 * (moves.gain + moves.from_reserve + moves.empties_column), 0)


def use_spaces_well(moves: Lookahead) -> Array:
    """5. Keep a space for a stock card that a whole run then moves onto, which frees another."""
    if moves.turn.rules.passes:  # that card may not come again
        return np.zeros(len(moves.row))
    spends_a_space = moves.to_space & (moves.total(Global.RESERVE) == 0)
    return np.where(spends_a_space, np.where(moves.from_stock & moves.hosts_a_run, 6, -3), 0)


def worry_back_with_care(moves: Lookahead) -> Array:
    """6. A card that comes down can be buried, so it takes a clear gain to bring one down."""
    return np.where(moves.from_home, 6 * moves.gain - 3, 0)


def look_through_the_stock(moves: Lookahead) -> Array:
    """7. Draw until every card is placed. `reach` does so by itself, and `table` would forget."""
    is_worth_it = moves.turn.view == "memory" and not moves.turn.rules.passes
    unplaced = moves.game_has(moves.cards[..., CardRow.UNKNOWN])
    return np.where(moves.is_draw & unplaced & is_worth_it, 100, 0)


ADVICE = (
    plan_ahead,
    keep_needed_cards_in_reach,
    build_foundations_when_blocked,
    dig_for_base_cards,
    use_spaces_well,
    worry_back_with_care,
    look_through_the_stock,
)
