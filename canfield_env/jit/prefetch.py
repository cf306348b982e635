from canfield_env.jit.simd import CACHE_LINE  # noqa  # MOVED
from canfield_env.jit.simd import prefetch  # noqa  # MOVED
