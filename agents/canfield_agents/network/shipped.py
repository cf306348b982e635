from canfield_agents.network.weights import SHIPPED  # noqa  # MOVED
from canfield_agents.network.weights import SHIPPED_NAMES  # noqa  # MOVED
from canfield_agents.network.weights import find_weights  # noqa  # MOVED
from canfield_agents.network.weights import read_shipped  # noqa  # MOVED
from canfield_agents.network.weights import shipped_name  # noqa  # MOVED
from canfield_agents.network.weights import shipped_path  # noqa  # MOVED
from canfield_agents.network.weights import shipped_weights  # noqa  # MOVED
