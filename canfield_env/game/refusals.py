from canfield_env.game.rules_text import explain_illegal_move as why_refused  # noqa  # MOVED
