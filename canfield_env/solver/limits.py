"""The solver's limits. This imports nothing, so that the command's help can show them at once."""

DEFAULT_MAX_NODES = 2_000_000
DEFAULT_MEMORY_MB = 1000
MAX_MEMORY_MB = 60_000  # buckets and nodes are numbered in 31 bits
