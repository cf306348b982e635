"""A relaxation of the game, which proves positions lost. docs/proofs.md says why it is sound."""
