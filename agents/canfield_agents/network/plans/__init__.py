"""The plan features: inputs of the card network that say how far each card is from being played."""
