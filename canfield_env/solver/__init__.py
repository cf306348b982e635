"""The exact solver, which sees every card. docs/proofs.md proves that its shortcuts lose no win.

Start at `solving`, the Python interface, and then `search`, the main loop. This file imports
nothing, so that the command's help can show these defaults without loading numba.
"""

DEFAULT_MAX_NODES = 2_000_000
DEFAULT_MEMORY_MB = 1000
MAX_MEMORY_MB = 60_000  # buckets and nodes are indexed with 31 bits
