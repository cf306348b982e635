"""What follows from the cards that a player has seen: notes, a dead end, or a sure win."""

from canfield_env.cards import NAMES
from canfield_env.engine.legal import is_dead_end
from canfield_env.engine.state import rule_flags
from canfield_env.engine.stock import draws_per_pass
from canfield_env.game.game import Game, engine_state
from canfield_env.game.piles import FACE_DOWN, Pile

WASTE, STOCK, RESERVE = "Waste, from the bottom", "Stock, from the top", "In the reserve, by rank"


def notes_on(game: Game) -> dict[str, Pile]:
    """The covered cards that a player with a perfect memory knows, as piles by their headings.

    One pass through the stock tells which cards are in the reserve, but not their order.
    """
    piles, unseen = game.layout(reveal=True), int(engine_state(game)[0].unturned)
    deduced = () if unseen or game.rules.open_reserve else piles.reserve[:-1]
    notes = {
        WASTE: piles.waste,
        STOCK: piles.stock[unseen:][::-1] + (FACE_DOWN,) * unseen,
        RESERVE: tuple(sorted(deduced, key=NAMES.index)),
    }
    return {heading: pile for heading, pile in notes.items() if pile}


def has_no_way_forward(game: Game) -> bool:
    """Whether the game is provably lost.

    The proof reads the order of the stock, so this is false until all of the stock has been seen.
    """
    position, deal = engine_state(game)
    if game.won or position.unturned:
        return False
    flags = rule_flags(game.rules)
    return not game.legal_moves() or is_dead_end(position, deal, flags, game.cards_home)


def finishing_moves(game: Game) -> list[str]:
    """The draws and moves home that win the game, or none if those are not enough.

    There are also none until the player knows where every card lies.
    """
    position, _ = engine_state(game)
    if position.unturned or (position.reserve > 1 and not game.rules.open_reserve):
        return []
    trial, idle_draws = game.clone(), 0
    while not trial.won:
        legal = trial.legal_moves()
        move = next((move for move in legal if move.endswith("-home")), "draw")
        idle_draws = idle_draws + 1 if move == "draw" else 0
        # The rest of this pass and all of the next show every card that draws can bring up.
        if move not in legal or idle_draws > 2 * draws_per_pass(game.rules.draw):
            return []
        trial.play(move)
    return trial.moves[len(game.moves) :]
