"""The compiled rules, shared by `Game`, the environments, the solver and the planner. Private."""
