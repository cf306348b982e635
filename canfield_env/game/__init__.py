"""`Game`, and the text forms of moves, positions, rules and records."""
