"""Moved."""

from canfield_train.benchmark.result import Outcome  # noqa  # MOVED
from canfield_train.benchmark.result import Tally  # noqa  # MOVED
from canfield_train.benchmark.result import deal_key  # noqa  # MOVED
from canfield_train.benchmark.result import first_of_each  # noqa  # MOVED
from canfield_train.benchmark.verdicts import winnable_among  # noqa  # MOVED
