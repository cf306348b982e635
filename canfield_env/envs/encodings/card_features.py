"""The layout of the `cards` observation, which is 1,105 bytes: each feature's name and bounds.

    | CardRow of card 0 | ... | CardRow of card 51 | Global | ExtraGlobal, if extended |
             21                          21            13                6

Stored models rely on this layout and name this module, so neither can change.
"""

from enum import IntEnum

import numpy as np

from canfield_env.engine.pack import CARDS, RANKS
from canfield_env.engine.state import COLUMNS, RESERVE_SIZE, STOCK_SIZE
from canfield_env.jit.structs import Array


class CardRow(IntEnum):
    """The features of one card under `cards`. The last four are counts; the others are 0 or 1."""

    HOME = 0
    COLUMN = 1
    RESERVE = 2
    STOCK = 3
    WASTE = 4
    UNKNOWN = 5  # the view cannot say which pile it is in
    TOP = 6  # of a foundation, a column, the reserve or the waste
    BOTTOM = 7  # of a column
    CROSSED = 8  # lies on its second host
    IN_REACH = 9  # draws alone can put it on top of the waste
    FITS_HOME = 10  # is the next card of its foundation
    FITS_COLUMN = 11  # a host is on top of a column
    PLAYABLE = 12  # the mask has a move for it
    COVER_PLAYABLE = 13  # the mask has a move for the column card that lies on it
    THIRD_0 = 14  # PLACE modulo the size of a draw, one-hot, for cards that have a place
    THIRD_1 = 15
    THIRD_2 = 16
    PLACE = 17  # from 1, in the waste from its bottom and on through the stock
    DEPTH = 18  # the cards on it in its column or, if their order is known, the reserve
    HOME_GAP = 19  # how many cards must go home before it can
    COLUMN_GAP = 20  # how many cards must be built on a column before it can be, at most 13


class Global(IntEnum):
    """The features of the whole game under `cards`. The last six are rule fields, as 0 or 1."""

    RESERVE = 0
    STOCK = 1
    WASTE = 2
    HOME = 3
    SPACES = 4
    STALL = 5  # steps since the last progress, at most 255
    HOME_HIGH = 6  # the most cards home since a card last left the reserve or the waste
    ANY_GROUP = 7
    AUTO_FILL = 8
    ANY_INTO_SPACE = 9
    WORRY_BACK = 10
    AUTO_HOME = 11
    BUILD_ON_BASE = 12


CARD_FEATURES = len(CardRow)
GLOBALS_AT = CARDS * CARD_FEATURES
OBSERVATION_SIZE = GLOBALS_AT + len(Global)
MAX_COLUMN_GAP = 13
MAX_STALL_SHOWN = 255


def bounds() -> tuple[Array, Array, Array]:
    """Return each feature's lowest value, its highest, and whether it is only ever 0 or 1."""
    high = np.ones(OBSERVATION_SIZE, np.uint8)
    rows, game = high[:GLOBALS_AT].reshape(CARDS, CARD_FEATURES), high[GLOBALS_AT:]
    rows[:, CardRow.PLACE] = STOCK_SIZE
    rows[:, CardRow.DEPTH] = CARDS - 1
    rows[:, CardRow.HOME_GAP] = RANKS - 1
    rows[:, CardRow.COLUMN_GAP] = MAX_COLUMN_GAP
    game[Global.RESERVE] = RESERVE_SIZE
    game[[Global.STOCK, Global.WASTE]] = STOCK_SIZE
    game[[Global.HOME, Global.HOME_HIGH]] = CARDS
    game[Global.SPACES] = COLUMNS
    game[Global.STALL] = MAX_STALL_SHOWN
    return np.zeros_like(high), high, high == 1
