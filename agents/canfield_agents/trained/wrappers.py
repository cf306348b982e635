from canfield_agents.sb3_wrappers import layers_of  # noqa  # MOVED
