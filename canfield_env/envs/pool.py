"""Games to start from: one that a reset asks for, or a pool that an environment deals from."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from canfield_env.cards import parse_deal
from canfield_env.engine.actions import DRAW
from canfield_env.engine.pack import SUITS
from canfield_env.engine.state import BASE_AT
from canfield_env.engine.stock import LOOK_PRESSES
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.game.notation import parse_move
from canfield_env.game.replay import replay
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules

MAX_POOL_SIZE = 1_000_000

_LOOK = ["draw"] * LOOK_PRESSES


class Start(NamedTuple):
    cards: Sequence[int]
    opening: Sequence[int]
    """The moves made before the first step."""


def checked_start(deal: Any, moves: Any, rules: Rules, look: bool) -> Start:
    """With `look`, a pass through the stock goes before the `moves`, unless they begin with it."""
    cards = parse_deal(deal)
    if moves is None:
        return Start(cards, [DRAW] * (LOOK_PRESSES if look else 0))
    if isinstance(moves, str) or not isinstance(moves, Sequence):
        raise CanfieldError(f"moves must be a list such as ['draw', '7H-8S'], not {moves!r:.40}")
    made = replay(deal, rules, list(moves)).moves
    if look and made[:LOOK_PRESSES] != _LOOK:
        made = replay(deal, rules, _LOOK + made).moves
    return Start(cards, [parse_move(move, cards[BASE_AT] // SUITS) for move in made])


@dataclass(frozen=True, repr=False)
class Pool:
    """Packed for kernels: where each start begins and the last ends, then their cards and moves."""

    packed: bytes = b""
    longest_opening: int = 0

    @classmethod
    def of(cls, entries: Any, rules: Rules, look: bool) -> Self:
        """From deals, or from mappings with a `deal` and any `moves`."""
        if isinstance(entries, Mapping) or not isinstance(entries, Iterable):
            raise CanfieldError(
                f"deals must be 'any', 'winnable' or a list of deals, such as load_deals gives, "
                f"not {entries!r:.40}"
            )
        bounds, numbers, longest = [0], array("i"), 0
        for number, entry in enumerate(entries, 1):
            if number > MAX_POOL_SIZE:
                raise CanfieldError(f"the pool is over the limit of {MAX_POOL_SIZE:,} deals")
            try:
                cards, opening = _start_of(entry, rules, look)
            except CanfieldError as error:
                raise CanfieldError(f"deal {number} of the pool: {error}") from None
            numbers.extend([*cards, *opening])
            bounds.append(len(numbers))
            longest = max(longest, len(opening))
        if not numbers:
            raise CanfieldError("the pool of deals is empty")
        return cls((array("i", [at + len(bounds) for at in bounds]) + numbers).tobytes(), longest)

    def array(self) -> Array:
        return np.frombuffer(self.packed, np.intc).copy()


def _start_of(entry: Any, rules: Rules, look: bool) -> Start:
    if not isinstance(entry, Mapping):
        return checked_start(entry, None, rules, look)
    if "deal" not in entry:
        raise unknown_name("key", next(iter(entry), None), ("deal", "moves"))
    start = checked_start(entry["deal"], entry.get("moves"), rules, look)
    if entry.get("won") is True:
        raise CanfieldError("this game is won already; give only the first of its moves")
    return start
