"""Many training runs, over seeds and settings."""
