from canfield_agents.runs import BEST_MODEL  # noqa  # MOVED
from canfield_agents.spec import seen_splits  # noqa  # MOVED
from canfield_agents.sb3 import stamp_of  # noqa  # MOVED
