"""The rules as compiled kernels, shared by `Game`, the environments, the solver and the planner.

Read the modules in this order: `pack` (cards), `actions` (moves as numbers), `state` (a position),
`stock` (draws), `legal` (which moves are allowed), `play` (making them) and `knowledge` (what a
player knows). This package is private.
"""
