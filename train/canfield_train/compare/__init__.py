"""Results side by side: paired statistics, reports and plots."""
