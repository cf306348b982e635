"""The exact solver, which sees every card. docs/solver.md proves its shortcuts."""
