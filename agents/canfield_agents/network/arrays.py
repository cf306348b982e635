from canfield_agents.network.spec import MAX_LAYERS  # noqa  # MOVED
from canfield_agents.network.spec import MAX_WIDTH  # noqa  # MOVED
from canfield_agents.network.spec import Network  # noqa  # MOVED
from canfield_agents.network.spec import NetworkSpec as weight_shapes  # noqa  # MOVED
