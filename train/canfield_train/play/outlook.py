"""Whether a game is as good as over, judged only by the cards that the player has seen."""

from canfield_env.engine.dead_ends import is_dead_end
from canfield_env.engine.state import rule_flags
from canfield_env.engine.stock import look_presses
from canfield_env.game.game import Game, engine_state


def has_no_way_forward(game: Game) -> bool:
    """The proof reads the order of the stock, so it waits until all of that has been seen."""
    position, deal = engine_state(game)
    if game.won or position.unturned:
        return False
    flags = rule_flags(game.rules)
    return not game.legal_moves() or is_dead_end(position, deal, flags, game.cards_home)


def finishing_moves(game: Game) -> list[str]:
    """A win by draws and moves home alone, once the place of every card is known; else nothing."""
    position, _ = engine_state(game)
    if position.unturned or (position.reserve > 1 and not game.rules.open_reserve):
        return []
    trial, idle_draws = game.clone(), 0
    while not trial.won:
        legal = trial.legal_moves()
        move = next((move for move in legal if move.endswith("-home")), "draw")
        idle_draws = idle_draws + 1 if move == "draw" else 0
        # The rest of this pass and all of the next show every card that draws can bring up.
        if move not in legal or idle_draws > 2 * look_presses(game.rules.draw):
            return []
        trial.play(move)
    return trial.moves[len(game.moves) :]
