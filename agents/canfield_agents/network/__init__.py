"""The card network: a graph network with one node a card. `module` defines it in plain torch."""
