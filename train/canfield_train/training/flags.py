from canfield_train.training.recipe import parse_setting  # noqa: F401  # MOVED
