"""Checking a record against the rules, fast enough for files of any length."""

import numpy as np

from canfield_env.cards import deal_text
from canfield_env.engine.pack import CARDS
from canfield_env.engine.presses import play_if_legal
from canfield_env.engine.state import (
    Deal,
    Position,
    RuleFlags,
    lay_out,
    rule_flags,
)
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game
from canfield_env.game.notation import parse_move
from canfield_env.game.records import Record
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array
from canfield_env.rules import RulesLike


def cards_home_after(record: Record) -> int:
    """Raise unless the record's moves are legal, and end as it says."""
    home = _quick_replay(record)
    if home is None:  # the slow way says which move is at fault, and why
        home = replay(deal_text(record.deal), record.rules, record.moves).cards_home
    if record.won != (home == CARDS):
        said = "won" if record.won else "not won"
        raise CanfieldError(f"the record says {said}, but its moves leave {home} cards home")
    return home


def _quick_replay(record: Record) -> int | None:
    position, deal, rules = Position.new(), Deal.new(), rule_flags(record.rules)
    deal.cards[:] = record.deal
    lay_out(position, deal, rules)
    base_rank = int(deal.base_rank)
    try:
        actions = np.array([parse_move(move, base_rank) for move in record.moves], np.int64)
    except CanfieldError:
        return None
    legal = _play_all(position, deal, rules, actions)
    return int(position.home).bit_count() if legal else None


@kernel
def _play_all(position: Position, deal: Deal, rules: RuleFlags, actions: Array) -> bool:
    played = 0
    while played < len(actions) and play_if_legal(position, deal, rules, actions[played]):
        played += 1
    return played == len(actions)


def replay(deal: str, rules: RulesLike, moves: list[str]) -> Game:
    """The game after `moves`. An error says which of them is at fault."""
    game = Game(deal, rules)
    for number, move in enumerate(moves, 1):
        try:
            game.play(move)
        except CanfieldError as error:
            raise CanfieldError(f"move {number}: {error}") from None
    return game
