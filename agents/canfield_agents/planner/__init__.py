"""A fair search on top of the shipped network, from one turned reserve card to the next."""
