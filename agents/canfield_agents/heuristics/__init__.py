"""Players that need no training: `random`, `greedy` and `tips`."""
