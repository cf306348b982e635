"""Canfield for people: playing and replaying, in a window or the terminal."""
