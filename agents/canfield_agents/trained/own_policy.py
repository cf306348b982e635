from canfield_agents.run_policies import OwnPolicy, network_class  # noqa  # MOVED
