"""The benchmark: playing fixed deals, and the statistics of the games."""
