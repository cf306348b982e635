from canfield_train.ray import on_ray  # noqa  # MOVED
