"""Players that need no training: `random`, `first`, `greedy` and `tips`."""
