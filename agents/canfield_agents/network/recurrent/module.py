from canfield_agents.network.recurrent import RecurrentCardNetwork  # noqa  # MOVED
