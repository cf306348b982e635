from canfield_train.benchmark.result import error_notes, results_table, rules_name  # noqa: F401  # MOVED
