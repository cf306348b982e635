"""An empty batch works everywhere. Callers get one whenever they leave out the forced moves."""

import numpy as np
import pytest
import torch

from canfield_agents import CardNetwork, CardPolicy, RecurrentCardNetwork
from canfield_agents.network.kernels import predict
from canfield_agents.network.weights import read_shipped
from canfield_env.envs.settings import Settings
from pressing import pressing_logits

TABLE = Settings.choose("strict", "table")
OBSERVATIONS, MASKS = torch.zeros(0, 1105, dtype=torch.uint8), torch.zeros(0, 209, dtype=torch.bool)


def shapes(*arrays):
    return [tuple(each.shape) for each in arrays]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "reference"])
def test_the_card_network_gives_empty_outputs_and_zero_gradients(dtype):
    network = CardNetwork(layers=1, threads=2, plan_features=True).to(dtype)
    outputs = *network(OBSERVATIONS, MASKS), network.embed(OBSERVATIONS)
    assert shapes(*outputs) == [(0, 209), (0,), (0, 52, 32)]
    sum(each.sum() for each in outputs).backward()
    assert not any(each.grad.any() for each in network.parameters())


def test_inference_without_torch():
    batch = read_shipped("strict").network(), OBSERVATIONS.numpy(), MASKS.numpy()
    assert shapes(*predict(*batch), pressing_logits(*batch)) == [(0, 209), (0,), (0, 209)]


def test_the_recurrent_network():
    network = RecurrentCardNetwork(*TABLE.spaces())
    outputs = network(OBSERVATIONS, MASKS, network.initial_state(0))
    assert shapes(*outputs) == [(0, 209), (0,), (0, 2, 52, 16)]


def test_pretraining_on_games_whose_moves_are_all_forced_at_some_step():
    torch.manual_seed(0)
    network = RecurrentCardNetwork(*TABLE.spaces(), memory_games=1, memory_updates=1)
    before = network.memory.readout.weight.clone()
    network.pretrain(TABLE)
    after = network.memory.readout.weight
    assert after.isfinite().all() and not torch.equal(after, before)


@pytest.mark.parametrize("deterministic", [False, True])
def test_the_policy(deterministic):
    policy = CardPolicy(*TABLE.spaces(), lambda _: 0.0, layers=1)
    actions, values, log_probs = policy(OBSERVATIONS, deterministic, MASKS)
    assert shapes(actions, values, log_probs) == [(0,), (0, 1), (0,)]
    assert shapes(*policy.evaluate_actions(OBSERVATIONS, actions, MASKS)) == [(0, 1), (0,), (0,)]
    assert policy.predict_values(OBSERVATIONS).shape == (0, 1)
    found, _ = policy.predict(OBSERVATIONS.numpy(), None, None, deterministic, np.asarray(MASKS))
    assert found.shape == (0,)
