from canfield_agents.sb3 import Model  # noqa  # MOVED
