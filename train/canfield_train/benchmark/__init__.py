"""The benchmark: playing fixed deals, the statistics, and the reports."""
