"""SOAP (Vyas and others, arXiv 2409.11321): Adam in the eigenbases of a matrix's gradients.

The network's matrices are small and stacked, so the rotations cost little beside a backward pass.
"""

from collections.abc import Iterable
from contextlib import suppress

import torch
from torch import Tensor

_BETA1, _BETA2, _EPSILON = 0.9, 0.99, 1e-8  # as in Adam
_STEPS_PER_BASIS = 20
_SHORTEST_STEP = 0.1  # or nothing would be learned where most inputs are constant
_LONGEST_SIDE = 2048  # a longer one is not rotated, as its basis would take minutes


class Soap(torch.optim.Optimizer):
    """SOAP with decoupled weight decay.

    A stack of matrices is rotated on both sides, and any other tensor only along its last axis, so
    that an unused row of an embedding gets no step.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is not None:
                    gradient = torch.atleast_2d(weights.grad)
                    direction = _direction(gradient, self.state[weights])
                    weights.mul_(1 - group["lr"] * group["weight_decay"])
                    weights.sub_(direction.view_as(weights), alpha=group["lr"])


def _direction(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    """Update the moments in `state`, and return Adam's direction in the gradients' eigenbases."""
    sides = {"right": gradient.mT @ gradient} if gradient.shape[-1] <= _LONGEST_SIDE else {}
    if gradient.ndim > 2 and gradient.shape[-2] <= _LONGEST_SIDE:
        sides["left"] = gradient @ gradient.mT
    if not state:
        state["step"] = torch.zeros((), dtype=torch.int64)
        state["mean"], state["square"] = torch.zeros_like(gradient), torch.zeros_like(gradient)
        state |= {side: torch.zeros_like(product) for side, product in sides.items()}
    step = int(state["step"].add_(1))
    for side, product in sides.items():
        state[side].lerp_(product, 1 - _BETA2)
        if step % _STEPS_PER_BASIS == 1:
            state[f"{side}_basis"] = _eigenbasis(state[side]).contiguous()

    def rotated(matrix: Tensor) -> Tensor:
        matrix = matrix @ state["right_basis"] if "right" in sides else matrix
        return state["left_basis"].mT @ matrix if "left" in sides else matrix

    state["mean"].lerp_(gradient, 1 - _BETA1)
    state["square"].lerp_(rotated(gradient).square(), 1 - _BETA2)
    std = (state["square"] / (1 - _BETA2**step)).sqrt_().add_(_EPSILON)
    direction: Tensor = rotated(state["mean"]) / (1 - _BETA1**step) / std
    # Just after a change of basis the std lags behind, and may be far too small.
    direction.clamp_(-1, 1)
    if "left" in sides:
        direction *= _damping(state["square"])
    direction = direction @ state["right_basis"].mT if "right" in sides else direction
    return state["left_basis"] @ direction if "left" in sides else direction


def _damping(square: Tensor) -> Tensor:
    """Return factors that shorten the steps along the strongest input directions, as K-FAC would.

    The strongest is the inputs' mean. A full step along it shifts a unit for all cards at once,
    and may kill it.
    """
    strength = square.mean(-1, keepdim=True) + torch.finfo(square.dtype).tiny
    return (strength.median(-2, keepdim=True).values / strength).sqrt_().clamp_(_SHORTEST_STEP, 1)


def _eigenbasis(covariance: Tensor) -> Tensor:
    """Return the eigenvectors as columns. They are computed on the CPU, as MPS has no `eigh`.

    Where many inputs are constant, single precision may fail, so double precision is the fallback.
    """
    with suppress(torch.linalg.LinAlgError):  # type: ignore[attr-defined]
        basis: Tensor = torch.linalg.eigh(covariance.cpu()).eigenvectors
        if basis.isfinite().all():
            return basis.to(covariance)
    # A gradient that is NaN itself is for the trainer to report.
    basis = torch.linalg.eigh(covariance.nan_to_num().cpu().double()).eigenvectors
    return basis.to(covariance)
