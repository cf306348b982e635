"""How a position becomes an observation, and an action a move."""
