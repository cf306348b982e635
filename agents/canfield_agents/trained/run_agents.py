from canfield_agents.torch_players import agent_of  # noqa  # MOVED
