"""Moved."""

from canfield_train.benchmark.stats import PEOPLE  # noqa  # MOVED
from canfield_train.benchmark.stats import wilson  # noqa  # MOVED
