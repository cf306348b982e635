from canfield_env.solver import DEFAULT_MAX_NODES  # noqa  # MOVED
from canfield_env.solver import DEFAULT_MEMORY_MB  # noqa  # MOVED
from canfield_env.solver import MAX_MEMORY_MB  # noqa  # MOVED
