"""The layout of the `moves` observation, which is 257 floats: each feature's name and bounds.

    | MoveGlobal | ExtraGlobal, if extended | MoveRow of slot 0 | ... | MoveRow of slot 11 |
          17                  6                      20                        20

Under `extended="all"`, the six rule fields of `Global` follow `ExtraGlobal`.

Stored models rely on this layout and name this module, so neither can change.
"""

from enum import IntEnum

import numpy as np

from canfield_env.engine.actions import MAX_CARD_MOVES
from canfield_env.jit.structs import Array


class MoveGlobal(IntEnum):
    """The features of the position under `moves`. A column's *head* is its bottom card.

    The *nearness* of a card to a place is 1 if it fits there now. It falls to 0 with the cards that
    must be played first: each costs 1 if it can be picked up now, and 3 if it is covered or out of
    reach.
    """

    RESERVE_NEAR_COLUMN = 0  # the nearness of the reserve's top card to a column
    RESERVE_NEAR_HOME = 1
    HEADS_NEAR_COLUMN = 2  # summed over the heads
    HEADS_NEAR_HOME = 3
    NEAREST_GOAL = 4  # the greatest nearness of a move that plays the reserve or frees a column
    STOCK_NEAR = 5  # a quarter of the sum over the stock and the waste, to either place
    COLUMNS_NEAR_HOME = 6  # a quarter of the sum over all cards in columns
    STOCK_PLAYS = 7  # half the number of stock cards in reach that fit somewhere, at most 2
    STOCK_STUCK = 8  # 1 if there is none
    TOP_FITS_HOME = 9  # 1 if a column's top card can go home
    COLUMN_OPENINGS = 10  # a quarter of the number of cards that would fit on a column
    SPACES = 11  # how many columns are empty
    DEAD_END = 12  # 1 if the test that ends a hopeless game would end it
    RESERVE = 13  # the share of the reserve that is left
    STOCK = 14  # the share of the stock that is left, with the waste
    HOME = 15  # the share of the cards that are home
    STALL = 16  # steps since the last progress, as a share of 16 and at most 1


class MoveRow(IntEnum):
    """The features of the move in one slot under `moves`.

    The first 13 say how the move would change the features of the same names in `MoveGlobal`. A
    change is multiplied by 3, or by 1 for `SPACES` and for the features that are 0 or 1.
    """

    RESERVE_NEAR_COLUMN = 0
    RESERVE_NEAR_HOME = 1
    HEADS_NEAR_COLUMN = 2
    HEADS_NEAR_HOME = 3
    NEAREST_GOAL = 4
    STOCK_NEAR = 5
    COLUMNS_NEAR_HOME = 6
    STOCK_PLAYS = 7
    STOCK_STUCK = 8
    TOP_FITS_HOME = 9
    COLUMN_OPENINGS = 10
    SPACES = 11
    DEAD_END = 12
    FILLED = 13  # the slot has a move
    DIGS = 14  # a card leaves the reserve
    FROM_STOCK = 15  # or from the waste
    FROM_HOME = 16
    SPLITS_A_RUN = 17  # part of a column goes to another
    TO_HOME = 18
    LATENESS = 19  # a stock card's place in the waste and the stock, as a share of them


FACTS = int(MoveRow.FILLED)  # how many features `MoveGlobal` and `MoveRow` share
SLOTS = MAX_CARD_MOVES + 1
DRAW_SLOT = SLOTS - 1
ROWS = 12  # only a position with an empty column can have more moves than this
ROW_SIZE = len(MoveRow)
ROWS_AT = len(MoveGlobal)
STALL_SHOWN = 16

# For each fact: what its change is multiplied by in a `MoveRow`, and its highest value.
GAINS = (3, 3, 3, 3, 3, 3, 3, 3, 1, 1, 3, 1, 1)
_HIGHEST = (1, 1, 4, 4, 1, 9, 13, 2, 1, 1, 2, 4, 1)


def bounds() -> tuple[Array, Array, Array]:
    """Return each feature's lowest value, its highest, and whether it is only ever 0 or 1."""
    size = ROWS_AT + ROWS * ROW_SIZE
    low, high, binary = np.zeros(size, np.float32), np.ones(size, np.float32), np.zeros(size, bool)
    high[:FACTS] = _HIGHEST
    low_rows, high_rows, binary_rows = (
        each[ROWS_AT:].reshape(ROWS, ROW_SIZE) for each in (low, high, binary)
    )
    largest_changes = np.multiply(GAINS, _HIGHEST)
    low_rows[:, :FACTS], high_rows[:, :FACTS] = -largest_changes, largest_changes
    binary_rows[:, MoveRow.FILLED : MoveRow.LATENESS] = True
    return low, high, binary
