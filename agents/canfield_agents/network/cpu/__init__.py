"""The network's forward and backward passes, compiled for a CPU. Only `autograd` imports torch."""
