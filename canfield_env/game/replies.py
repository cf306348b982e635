from canfield_env.game.typed_moves import find_last_move as last_move_in  # noqa  # MOVED
