"""The exact solver, which sees every card. docs/proofs.md proves its shortcuts."""
