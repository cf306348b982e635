"""The card network: a graph neural network with one node for each card.

Read `spec` for its weights, `graph` for its nodes and edges, and `reference` for what it computes.
Only `reference`, `module` and `recurrent` need torch.
"""
