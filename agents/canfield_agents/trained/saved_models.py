from canfield_agents.runs import BEST_STATISTICS, BEST_WRAPPERS  # noqa  # MOVED
from canfield_agents.sb3 import WRAPPERS_FORMAT  # noqa  # MOVED
