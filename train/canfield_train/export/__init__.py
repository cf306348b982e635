"""Game records as data for offline learning."""
