from canfield_env.engine.play import list_moves  # noqa  # MOVED
from canfield_env.engine.play import play_if_legal  # noqa  # MOVED
from canfield_env.engine.play import needs_draw as needs_press  # noqa  # MOVED
