"""What a player who forgets nothing knows about the covered cards."""

from canfield_env.cards import NAMES
from canfield_env.game.game import Game, engine_state
from canfield_env.game.piles import FACE_DOWN, Pile

WASTE, STOCK, RESERVE = "Waste, from the bottom", "Stock, from the top", "In the reserve, by rank"


def notes_on(game: Game) -> dict[str, Pile]:
    """Piles by heading. One pass through the stock tells the reserve's cards, but not its order."""
    piles, unseen = game.layout(reveal=True), int(engine_state(game)[0].unturned)
    deduced = () if unseen or game.rules.open_reserve else piles.reserve[:-1]
    notes = {
        WASTE: piles.waste,
        STOCK: piles.stock[unseen:][::-1] + (FACE_DOWN,) * unseen,
        RESERVE: tuple(sorted(deduced, key=NAMES.index)),
    }
    return {heading: pile for heading, pile in notes.items() if pile}
