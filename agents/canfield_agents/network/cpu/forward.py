from canfield_agents.network.kernels import compile_forward_pass  # noqa  # MOVED
from canfield_agents.network.kernels import predict  # noqa  # MOVED
