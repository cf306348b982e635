from canfield_agents.players import network_agent  # noqa  # MOVED
