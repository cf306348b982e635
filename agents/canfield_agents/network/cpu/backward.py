from canfield_agents.network.kernels import compile_backward_pass  # noqa  # MOVED
