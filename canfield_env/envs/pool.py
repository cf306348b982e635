"""The games to start from: one that a reset asks for, or a pool that an environment samples.

A game's *opening* is the moves that are made before its first step. Under `stock="reach"` it holds
the *look*, which is one pass through the stock.
"""

import hashlib
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self

from canfield_env.cards import parse_deal
from canfield_env.deals import SPLITS, splits_by_deal
from canfield_env.engine.pack import SUITS
from canfield_env.engine.state import BASE_AT
from canfield_env.engine.stock import draws_per_pass
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.game.game import replay
from canfield_env.game.notation import parse_move
from canfield_env.rules import Rules, load_rules

MAX_POOL_SIZE = 1_000_000  # so that an endless iterator cannot fill the memory
START_KEYS = ("deal", "moves", "rules")


class Start(NamedTuple):
    """A checked deal and its openings."""

    cards: Sequence[int]
    openings: Mapping[int, Sequence[int]]
    """The moves before the first step, for the index of each set of rules that the game may have.

    If this is empty, the game may have any of the rules, and opens with the look alone.
    """
    is_late: bool = False
    """Whether it has moves of its own, beyond the look."""

    @property
    def longest_opening(self) -> int:
        return max(map(len, self.openings.values()), default=0)

    def packed(self) -> list[int]:
        """Return this start as the numbers that `Pool` describes."""
        numbers = [*self.cards, len(self.openings)]
        for rule_set, moves in self.openings.items():
            numbers += [rule_set, len(moves), *moves]
        return numbers


class StartChecker:
    """Checks the reset options `deal`, `moves` and `rules`, and turns them into a `Start`.

    Without `rules`, the moves must be legal under every one of `rule_sets`. With `look`, each
    opening gets a look through the stock.
    """

    def __init__(self, rule_sets: Sequence[Rules], look: bool) -> None:
        self._by_index, self._look = dict(enumerate(rule_sets)), look
        self._first_index = {rules: index for index, rules in reversed(self._by_index.items())}

    def __call__(self, deal: Any, moves: Any = None, rules: Any = None) -> Start:
        cards, candidates = parse_deal(deal), self._by_index
        if rules is not None:
            named = load_rules(rules)
            if named not in self._first_index:
                raise CanfieldError(f"its rules are {named}, which this environment does not play")
            candidates = {self._first_index[named]: named}
        elif moves is None:
            return Start(cards, {})
        if isinstance(moves, str) or not isinstance(moves, Sequence | None):
            raise CanfieldError(f"moves must be a list such as ['7H-8S'], not {moves!r:.40}")
        openings, is_late = {}, False
        for index, each in candidates.items():
            look_moves = ["draw"] * draws_per_pass(each.draw) * self._look
            try:
                opening = _opening(deal, each, list(moves or ()), look_moves)
            except CanfieldError as error:
                if len(candidates) == 1:
                    raise
                raise CanfieldError(
                    f"under {each}, {error}. Give the 'rules' that these moves were made under"
                ) from None
            openings[index] = [parse_move(move, cards[BASE_AT] // SUITS) for move in opening]
            is_late |= len(opening) > len(look_moves)
        return Start(cards, openings, is_late)


def _opening(deal: str, rules: Rules, moves: list[str], look: list[str]) -> list[str]:
    """Check `moves` by replaying them, and put the `look` before them unless they have it."""
    game = replay(deal, rules, moves)
    if game.won:
        raise CanfieldError("these moves win the game already; give only the first of them")
    moves = game.moves
    # A first draw can set off an automatic move, which could make the player's first move illegal.
    # The look then comes after that move.
    starts_with_a_card = moves[:1] not in ([], ["draw"])
    at = int(starts_with_a_card and replay(deal, rules, look[:1]).cards_home > 1)
    return moves if moves[at : at + len(look)] == look else moves[:at] + look + moves[at:]


@dataclass(frozen=True, repr=False)
class Pool:
    """Starts to sample from, packed into one array of int32 for the kernel `deal_next`.

        pool      | offset of start 0 | ... | offset of start n - 1 | start 0 | ... | start n - 1 |
        start     | 52 cards | number of openings | opening | ... |
        opening   | index of the rules | number of moves | move | ... |

    The first offset is therefore also the number of starts.
    """

    packed: bytes = b""
    longest_opening: int = 0
    summary: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Its size, its digest and how many of its deals are in each split, for `Settings.stamp`."""

    @classmethod
    def of(cls, entries: Any, rule_sets: Sequence[Rules], look: bool) -> Self:
        """Check and pack a list of deals, of game records, or of dicts of reset options."""
        if isinstance(entries, Mapping) or not isinstance(entries, Iterable):
            raise CanfieldError(
                f"deals must be 'any', 'winnable' or a list of deals, such as load_deals gives, "
                f"not {entries!r:.40}"
            )
        entries = list(islice(entries, MAX_POOL_SIZE + 1))
        if len(entries) > MAX_POOL_SIZE:
            raise CanfieldError(f"the pool is over the limit of {MAX_POOL_SIZE:,} deals")
        if not entries:
            raise CanfieldError("the pool of deals is empty")
        offsets, numbers, digest = array("i"), array("i"), hashlib.sha256()
        checked_start, longest, late_starts = StartChecker(rule_sets, look), 0, 0
        splits: Counter[str | None] = Counter()
        for number, entry in enumerate(entries, 1):
            try:
                start = checked_start(**_fields_of(entry))
            except CanfieldError as error:
                raise CanfieldError(f"deal {number} of the pool: {error}") from None
            offsets.append(len(entries) + len(numbers))
            numbers.extend(start.packed())
            digest.update(bytes(start.cards) + repr(start.openings).encode())
            longest, late_starts = max(longest, start.longest_opening), late_starts + start.is_late
            splits[splits_by_deal().get(bytes(start.cards))] += 1
        summary = {
            "size": len(entries),
            "sha256": digest.hexdigest(),
            "late_starts": late_starts,
            "splits": {split: splits[split] for split in SPLITS},
        }
        return cls((offsets + numbers).tobytes(), longest, summary)


def _fields_of(entry: Any) -> Mapping[str, Any]:
    """Return the reset options that an entry of a pool stands for."""
    if not isinstance(entry, Mapping):
        return {"deal": entry}
    if not entry.keys() >= {"format", "deal", "moves"}:  # a record may hold anything else
        for key in entry:
            if key not in START_KEYS:
                raise unknown_name("key", key, START_KEYS)
    if "deal" not in entry:
        raise CanfieldError("it has no 'deal'")
    return {key: entry.get(key) for key in START_KEYS}
