"""One game, with no reinforcement learning in it."""

import random
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from canfield_env.cards import parse_deal
from canfield_env.engine.actions import ACTIONS, DRAW
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.pack import ALL_CARDS
from canfield_env.engine.presses import list_moves, needs_press, play_if_legal
from canfield_env.engine.state import (
    STOCK_AT,
    STOCK_SIZE,
    Deal,
    Position,
    lay_out,
    position_key,
    rule_flags,
)
from canfield_env.engine.stock import look_presses
from canfield_env.errors import CanfieldError
from canfield_env.game.notation import card_names, move_names, parse_move
from canfield_env.game.piles import Layout, layout_of
from canfield_env.game.records import RECORD_FORMAT
from canfield_env.game.refusals import why_refused
from canfield_env.game.text import draw_text
from canfield_env.rules import Rules, RulesLike, load_rules


class Game:
    """One game of Canfield, played in text moves.

    Args:
        deal: The 52 cards in dealing order, such as `7H KS ...`.
        rules: A preset's name, a TOML file, a dict of rule fields or `Rules`.
    """

    def __init__(self, deal: str, rules: RulesLike = "standard") -> None:
        self._rules = load_rules(rules)
        self._flags = rule_flags(self._rules)
        self._position, self._deal = Position.new(), Deal.new()
        self._deal.cards[:] = parse_deal(deal)
        lay_out(self._position, self._deal, self._flags)
        self._base_rank = int(self._deal.base_rank)
        # Each action with the position before it. Clones share records, so none is ever changed.
        self._past: list[tuple[int, Position]] = []

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def deal(self) -> str:
        names = card_names(self._base_rank)
        return " ".join([names[card] for card in self._deal.cards.tolist()])

    @property
    def moves(self) -> list[str]:
        """The moves made so far."""
        names = move_names(self._base_rank)
        return [names[action] for action, _ in self._past]

    @property
    def cards_home(self) -> int:
        return int(self._position.home).bit_count()

    @property
    def won(self) -> bool:
        return bool(self._position.home == ALL_CARDS)

    def legal_moves(self) -> list[str]:
        actions = np.empty(ACTIONS, np.int64)
        found = list_moves(self._position, self._deal, self._flags, actions)
        names = move_names(self._base_rank)
        return [names[action] for action in actions[:found].tolist()]

    def play(self, move: str) -> None:
        """Make a `move` such as `7H-8S`. An illegal one raises, and leaves the game as it was."""
        self._play(parse_move(move, self._base_rank))

    def undo(self) -> None:
        """Take back the last move, with the automatic moves that followed it."""
        if not self._past:
            raise CanfieldError("there is no move to undo")
        _, self._position = self._past.pop()

    def clone(self) -> Self:
        """An independent copy, which can also undo the moves made so far."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | {"_past": self._past.copy()}
        return twin

    __copy__ = clone

    def key(self) -> Hashable:
        """Equal for equal positions, whatever the order of the columns and the moves made.

        Face-down cards are part of a position, so a fair player takes keys of sampled games only.
        """
        cards, left = self._deal.cards.tobytes(), int(self._position.talon)
        talon = bytes([cards[STOCK_AT + at] for at in range(STOCK_SIZE) if left >> at & 1])
        reserve, waste = cards[: self._position.reserve], int(self._position.waste)
        _, columns = position_key(self._position)
        home, passes_left = int(self._position.home), int(self._position.passes_left)
        return self._base_rank, home, columns, reserve, talon, waste, passes_left

    def sample_hidden(self, rng: np.random.Generator | random.Random | int | None = None) -> Self:
        """A new game, uniform among those that the player cannot tell from this one.

        The cards not yet seen are sorted and dealt again, so their true order cannot show through.

        Args:
            rng: A generator or a seed. With None, the order is another each time.
        """
        entropy = rng.randbytes(8) if isinstance(rng, random.Random) else _random_bytes(rng)
        sample = self.clone()
        sample._deal = self._deal.copy()
        shuffle_unseen(self._position, sample._deal, int.from_bytes(entropy, signed=True))
        return sample

    def layout(self, *, reveal: bool = False) -> Layout:
        """The piles as a person sees them. `reveal` turns every card face up, which is unfair."""
        return layout_of(self._position, self._deal, self._rules, reveal)

    def record(self) -> dict[str, Any]:
        """The game record, ready for `json.dumps`."""
        return {
            "format": RECORD_FORMAT,
            "rules": self._rules.to_json(),
            "deal": self.deal,
            "moves": self.moves,
            "won": self.won,
        }

    def __str__(self) -> str:
        return draw_text(self.layout())

    def _play(self, action: int) -> None:
        after = self._position.copy()
        if not play_if_legal(after, self._deal, self._flags, action):
            move = move_names(self._base_rank)[action]
            why = why_refused(move, self.layout(), self._rules)
            legal = ", ".join(self.legal_moves()) or "none"
            raise CanfieldError(f"{move} is not a legal move now: {why} (legal moves: {legal})")
        self._past.append((action, self._position))
        self._position = after


def _random_bytes(rng: np.random.Generator | int | None) -> bytes:
    return np.random.default_rng(rng).bytes(8)


def engine_state(game: Game) -> tuple[Position, Deal]:
    """The game's records, for kernels. They are shared with its clones: copy before changing."""
    return game._position, game._deal


def play_action(game: Game, action: int) -> None:
    """Make the move that an action names, after any presses that its card needs."""
    for _ in range(2 * look_presses(game.rules.draw)):
        if not needs_press(game._position, game._deal, action):
            break
        game._play(DRAW)
    game._play(action)
