from canfield_agents.run_policies import blank_policy, load_tensors, policy_of, tensors_of  # noqa  # MOVED
