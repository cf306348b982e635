from canfield_train.benchmark.records import MAX_ENTRIES, entry_of, results_in  # noqa  # MOVED
