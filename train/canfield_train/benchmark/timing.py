"""Moved."""

from canfield_train.benchmark.result import read_timing  # noqa  # MOVED
from canfield_train.benchmark.result import write_timing  # noqa  # MOVED
