"""Trained policies as agents: runs, their histories, and SB3 models."""
