"""The optimiser."""

import pytest
import torch

from canfield_train.training.soap import Soap


@pytest.mark.slow
def test_soap_solves_a_skewed_problem_far_better_than_adam():
    torch.manual_seed(0)
    skew = torch.linalg.qr(torch.randn(8, 8)).Q * torch.logspace(0, -2, 8)
    target, errors = torch.randn(2, 8, 8), {}
    for kind in (Soap, torch.optim.Adam):
        weights = torch.zeros(2, 8, 8, requires_grad=True)
        optimizer = kind([weights], lr=0.05)
        for _ in range(800):
            optimizer.zero_grad()
            ((weights - target) @ skew).square().sum().backward()
            optimizer.step()
        errors[kind] = (weights - target).square().mean().item()
    assert errors[Soap] < errors[torch.optim.Adam] / 4


def test_soap_survives_a_basis_that_single_precision_gets_wrong(monkeypatch):
    eigh = torch.linalg.eigh

    def careless(matrix):
        found = eigh(matrix)
        if matrix.dtype == torch.float32:
            found.eigenvectors.fill_(torch.nan)
        return found

    monkeypatch.setattr(torch.linalg, "eigh", careless)
    weights = torch.zeros(3, 4, requires_grad=True)
    weights.sum().backward()
    Soap([weights], lr=0.1).step()
    assert weights.isfinite().all() and weights.sum() < 0


def test_soap_leaves_an_unused_embedding_alone():
    torch.manual_seed(0)
    vectors = torch.zeros(5, 8, requires_grad=True)
    optimizer = Soap([vectors], lr=0.1)
    for _ in range(25):
        optimizer.zero_grad()
        (vectors[:4] * torch.randn(4, 8)).sum().backward()
        optimizer.step()
    assert vectors[:4].all()
    assert not vectors[4].any()


def first_step(gradient):
    weights = torch.zeros_like(gradient, requires_grad=True)
    weights.grad = gradient
    Soap([weights], lr=1).step()
    return -weights.detach()[0].diag()


@pytest.mark.parametrize(
    ("strengths", "steps"),
    [([4, 2, 1, 0.5, 0.25], [0.25, 0.5, 1, 1, 1]), ([1, 0, 0, 0, 0], [0.1, 0, 0, 0, 0])],
    ids=["by their strength", "but never to nothing"],
)
def test_steps_along_strong_inputs_are_shortened(strengths, steps):
    found = first_step(torch.tensor(strengths).float().diag()[None])
    assert found.tolist() == pytest.approx(steps, abs=1e-4)
