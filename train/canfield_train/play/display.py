from canfield_train.play.console import has_display  # noqa  # MOVED
