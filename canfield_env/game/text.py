from canfield_env.game.piles import render_text as draw_text  # noqa  # MOVED
from canfield_env.game.piles import render_known_cards as draw_known  # noqa  # MOVED
