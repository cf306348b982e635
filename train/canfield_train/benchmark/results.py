"""Moved."""

from canfield_train.benchmark.result import LATE_NAME  # noqa  # MOVED
from canfield_train.benchmark.result import SEEN_NAME  # noqa  # MOVED
from canfield_train.benchmark.result import Entry  # noqa  # MOVED
from canfield_train.benchmark.result import Result  # noqa  # MOVED
from canfield_train.benchmark.summary import error_notes  # noqa  # MOVED
from canfield_train.benchmark.summary import results_table  # noqa  # MOVED
