from canfield_train.benchmark.speed import SINGLE_STEPS  # noqa  # MOVED
from canfield_train.benchmark.speed import VECTOR_STEPS as BATCH_STEPS  # noqa  # MOVED
