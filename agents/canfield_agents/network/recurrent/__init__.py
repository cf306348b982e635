"""A card network with a learned memory of the stock, for the view `table`."""
