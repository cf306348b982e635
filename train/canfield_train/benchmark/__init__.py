"""Measuring: an agent's win rate, the solver's verdicts and the environments' speed."""
