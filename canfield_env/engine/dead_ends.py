from canfield_env.engine.legal import is_dead_end  # noqa  # MOVED
from canfield_env.engine.legal import can_detect_dead_end as can_judge  # noqa  # MOVED
