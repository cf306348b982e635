"""`Game`, one game played in text moves, and replaying records to check them."""

import random
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from canfield_env.cards import card_names, deal_text, parse_deal
from canfield_env.engine.actions import ACTIONS, DRAW
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.pack import ALL_CARDS, CARDS
from canfield_env.engine.play import list_moves, needs_draw, play_if_legal
from canfield_env.engine.state import (
    STOCK_AT,
    STOCK_SIZE,
    Deal,
    Position,
    RuleFlags,
    position_key,
    rule_flags,
    start_game,
)
from canfield_env.engine.stock import draws_per_pass
from canfield_env.errors import CanfieldError, prefix_errors
from canfield_env.game.notation import move_names, parse_move
from canfield_env.game.piles import Layout, layout_of, render_text
from canfield_env.game.records import RECORD_FORMAT, Record
from canfield_env.game.rules_text import explain_illegal_move
from canfield_env.io import FilePath
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array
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
        start_game(self._position, self._deal, self._flags)
        self._base_rank = int(self._deal.base_rank)
        # Each action with the position before it. Clones share these, so they are never changed.
        self._past: list[tuple[int, Position]] = []

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def deal(self) -> str:
        """The 52 cards in dealing order."""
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
        """Return the moves that are legal now, such as `['draw', '7H-8S']`."""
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
        """Return an independent copy, which can also undo the moves made so far."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | {"_past": self._past.copy()}
        return twin

    __copy__ = clone

    def key(self) -> Hashable:
        """Return a hashable key of the position, ignoring the columns' order and the moves made.

        The key depends on the face-down cards, so a fair player uses it only on games that come
        from `sample_hidden`.
        """
        cards, left = self._deal.cards.tobytes(), int(self._position.talon)
        talon = bytes([cards[STOCK_AT + at] for at in range(STOCK_SIZE) if left >> at & 1])
        reserve, waste = cards[: self._position.reserve], int(self._position.waste)
        _, columns = position_key(self._position)
        home, passes_left = int(self._position.home), int(self._position.passes_left)
        return self._base_rank, home, columns, reserve, talon, waste, passes_left

    def sample_hidden(self, rng: np.random.Generator | random.Random | int | None = None) -> Self:
        """Return a copy in which the cards that have not been seen are shuffled uniformly.

        The player cannot tell the copy from this game, and the true order of those cards has no
        effect on it.

        Args:
            rng: A generator or a seed. With None, each call gives a different order.
        """
        if isinstance(rng, random.Random):
            entropy = rng.randbytes(8)
        else:
            entropy = np.random.default_rng(rng).bytes(8)
        sample = self.clone()
        sample._deal = self._deal.copy()
        shuffle_unseen(self._position, sample._deal, int.from_bytes(entropy, signed=True))
        return sample

    def layout(self, *, reveal: bool = False) -> Layout:
        """Return the piles as a person sees them. `reveal` shows every card, which is unfair."""
        return layout_of(self._position, self._deal, self._rules, reveal)

    def record(self) -> dict[str, Any]:
        """Return the game record, ready for `json.dumps`."""
        return {
            "format": RECORD_FORMAT,
            "rules": self._rules.to_json(),
            "deal": self.deal,
            "moves": self.moves,
            "won": self.won,
        }

    def __str__(self) -> str:
        return render_text(self.layout())

    def _play(self, action: int) -> None:
        after = self._position.copy()
        if not play_if_legal(after, self._deal, self._flags, action):
            move = move_names(self._base_rank)[action]
            why = explain_illegal_move(move, self.layout(), self._rules)
            legal = ", ".join(self.legal_moves()) or "none"
            raise CanfieldError(f"{move} is not a legal move now: {why} (legal moves: {legal})")
        self._past.append((action, self._position))
        self._position = after


def engine_state(game: Game) -> tuple[Position, Deal]:
    """Return the game's structs, for kernels. Clones share them, so copy before changing one."""
    return game._position, game._deal


def unseen_cards(game: Game) -> int:
    """Count the cards that a player with a perfect memory cannot place. A lone one can be."""
    position = game._position
    face_down = 0 if game.rules.open_reserve else max(int(position.reserve) - 1, 0)
    unseen = face_down + int(position.unturned)
    return unseen if unseen > 1 else 0


def undealt_cards(game: Game) -> int:
    """Count the cards in the reserve, the stock and the waste. No card ever goes back there."""
    return int(game._position.reserve) + int(game._position.talon).bit_count()


def play_action(game: Game, action: int) -> None:
    """Play an engine action, after any draws that are needed to bring up its card."""
    for _ in range(2 * draws_per_pass(game.rules.draw)):
        if not needs_draw(game._position, game._deal, action):
            break
        game._play(DRAW)
    game._play(action)


def record_of(deal: str, rules: Rules, actions: Array) -> dict[str, Any]:
    """Return the record that `play_action` with each of these legal actions would lead to."""
    game = Game(deal, rules)
    moves = play_with_draws(game._position, game._deal, rules, actions)
    return game.record() | {"moves": moves}


def play_with_draws(position: Position, deal: Deal, rules: Rules, actions: Array) -> list[str]:
    """Play each legal action after the draws that it needs, and return all the moves as text."""
    names = move_names(int(deal.base_rank))
    return [names[move] for move in with_draws(position, deal, rules, actions).tolist()]


def with_draws(position: Position, deal: Deal, rules: Rules, actions: Array) -> Array:
    """Play each legal action after the draws that it needs, and return all the actions played.

    One kernel call does it, which is many times faster than a `Game` that can undo its moves.
    """
    moves = np.empty(len(actions) * (2 * draws_per_pass(rules.draw) + 1), np.int64)
    count = _play_with_draws(position, deal, rule_flags(rules), actions.astype(np.int64), moves)
    return moves[:count].astype(np.uint8)


@kernel
def _play_with_draws(
    position: Position, deal: Deal, rules: RuleFlags, actions: Array, moves: Array
) -> int:
    """Write the moves to `moves`, and return their number."""
    played = count = 0
    while played < len(actions) and count < len(moves):
        move = DRAW if needs_draw(position, deal, actions[played]) else actions[played]
        play_if_legal(position, deal, rules, move)
        moves[count] = move
        count += 1
        played += move == actions[played]
    return count


# --- Replaying records ---


def verify_record(record: Record) -> int:
    """Replay `record` and return its cards home. Raise if a move is illegal or `won` is wrong."""
    home = _quick_replay(record)
    if home is None:  # replay slowly, for an error that names the move and the rule
        home = replay(deal_text(record.deal), record.rules, record.moves).cards_home
    if record.won != (home == CARDS):
        said = "won" if record.won else "not won"
        raise CanfieldError(f"the record says {said}, but its moves leave {home} cards home")
    return home


def verify_in_file(path: FilePath, record: Record) -> None:
    """Do as `verify_record`, and name the file and the line in an error."""
    with prefix_errors(f"{path}, line {record.line}"):
        verify_record(record)


def _quick_replay(record: Record) -> int | None:
    """Replay in one kernel call. Return the cards home, or None if any move is bad."""
    position, deal, rules = Position.new(), Deal.new(), rule_flags(record.rules)
    deal.cards[:] = record.deal
    start_game(position, deal, rules)
    base_rank = int(deal.base_rank)
    try:
        actions = np.array([parse_move(move, base_rank) for move in record.moves], np.int64)
    except CanfieldError:
        return None
    legal = _play_all(position, deal, rules, actions)
    return int(position.home).bit_count() if legal else None


@kernel
def _play_all(position: Position, deal: Deal, rules: RuleFlags, actions: Array) -> bool:
    """Play `actions` up to the first illegal one, and return whether all were legal."""
    played = 0
    while played < len(actions) and play_if_legal(position, deal, rules, actions[played]):
        played += 1
    return played == len(actions)


def replay(deal: str, rules: RulesLike, moves: list[str]) -> Game:
    """Return the game after `moves`. An error gives the number of the bad move."""
    game = Game(deal, rules)
    for number, move in enumerate(moves, 1):
        try:
            game.play(move)
        except CanfieldError as error:
            raise CanfieldError(f"move {number}: {error}") from None
    return game
