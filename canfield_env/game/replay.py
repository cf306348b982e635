from canfield_env.game.game import verify_record as cards_home_after  # noqa  # MOVED
from canfield_env.game.game import replay  # noqa  # MOVED
