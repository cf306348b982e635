"""Game records as training data: a Minari data set, or demonstrations for a language model."""
