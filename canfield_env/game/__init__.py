"""`Game`, and games as text: moves, piles and records."""
