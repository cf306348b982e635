from canfield_env.engine.pack import random_below  # noqa  # MOVED
from canfield_env.engine.pack import shuffle  # noqa  # MOVED
