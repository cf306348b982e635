"""The card network. `graph` says who hears whom; `forward` and `backward` are its CPU kernels.

Only `module` and `fused` import torch.
"""
