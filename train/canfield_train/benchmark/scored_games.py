from canfield_train.benchmark.scorecard import Dealer, ScoredGames  # noqa: F401  # MOVED
