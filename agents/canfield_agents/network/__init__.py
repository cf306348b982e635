"""The card network: a graph network with one node a card. `plain` defines it in plain torch."""
