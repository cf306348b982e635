from canfield_train.benchmark.solve import SolveChunk  # noqa  # MOVED
