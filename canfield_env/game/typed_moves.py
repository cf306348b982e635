from canfield_env.game.notation import find_last_move, parse_typed_moves  # noqa: F401  # MOVED
