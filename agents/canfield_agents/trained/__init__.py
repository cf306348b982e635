"""Trained agents and their files: checkpoints, histories, shipped weights and SB3 models."""
