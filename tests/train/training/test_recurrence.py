"""A network's state follows its game, sees every step, and starts afresh with each deal."""

import pickle
from dataclasses import replace

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch

from canfield_agents.network.weights import game_of
from canfield_agents.torch_players import agent_of
from canfield_env import CanfieldError, load_deals
from canfield_train import evaluate
from canfield_train.training.plan import plan_run
from canfield_train.training.ppo import RecipePPO
from networks import NETWORKS

COUNTER = """
class Counter(Net):
    def initial_state(self, games):
        return torch.zeros(games)

    def forward(self, observations, masks, state):
        logits, values = super().forward(observations, masks)
        return logits, 0 * values + state, state.add_(1)
"""
SMALL = {"view": "table", "envs": 8, "rollout_steps": 16, "minibatch": 48, "stall_limit": 10}


@pytest.fixture
def model_of(tmp_path):
    (tmp_path / "nets.py").write_text(NETWORKS + COUNTER)

    def make(name, **changes):
        recipe = SMALL | {"policy": f"{tmp_path}/nets.py:{name}"}
        return RecipePPO(plan_run(recipe, changes, None).recipe)

    return make


@pytest.mark.parametrize("adjudicate_at", [0, 1])
def test_a_state_that_counts_its_steps_agrees_with_the_games(model_of, adjudicate_at):
    model, counted = model_of("Counter", adjudicate_at=adjudicate_at), []
    step = model.games.step_async
    model.games.step_async = lambda actions: (
        counted.append(model.games.episodes.field("steps")),
        step(actions),
    )
    for _ in range(3):
        model.learn_one_rollout()
        assert np.array_equal(model.rollout_buffer.values, counted[-16:])
        assert model.rollout_buffer.episode_starts[1:].any()
    assert (model.rollout_buffer.action_masks.sum(axis=-1) == 1).any()


def test_an_update_sees_each_step_once_with_the_state_that_it_was_played_with(model_of):
    model = model_of("Gru", learning_rate=0)
    for _ in range(2):
        model.learn_one_rollout()
    batches = list(model.rollout_buffer.minibatches(48))
    assert [len(batch.actions) for batch in batches] == [48, 48, 32]
    for batch in batches:
        values, log_probs, *_ = model.evaluate_batch(batch)
        torch.testing.assert_close(log_probs, batch.log_probs)
        torch.testing.assert_close(values.flatten(), batch.returns - batch.advantages)
    network = model.policy.network
    assert network.first.grad.any() and network.cell.weight_hh.grad.any()


@pytest.mark.heavy
def test_the_benchmark_plays_the_games_of_a_plain_loop_at_any_batch_size(model_of):
    model = model_of("Gru")
    network, deals = model.policy.network, load_deals("validation", 66)
    env, expected = gym.make("Canfield-v0", view="table"), []
    for deal in deals[:4]:
        (seen, info), state, over = env.reset(options={"deal": deal}), network.first[None], False
        while not over:
            mask = torch.tensor(info["action_mask"][None]).bool()
            logits, _, state = network(torch.tensor(seen[None]).float(), mask, state)
            seen, _, over, _, info = env.step(logits.masked_fill(~mask, -1e9).argmax().item())
        expected.append(info["cards_home"])

    agent = agent_of(model.policy, game_of(model.recipe.to_json()))
    found = evaluate(agent, deals=deals[:4], deterministic=True).per_game["cards_home"]
    assert found.tolist() == expected
    together = evaluate(agent, deals=deals).per_game["cards_home"]
    copy = pickle.loads(cloudpickle.dumps(agent))  # as a worker gets it
    copy = replace(copy, batch_size=25)
    assert np.array_equal(evaluate(copy, deals=deals).per_game["cards_home"], together)


def test_a_separate_critic_is_refused(model_of):
    with pytest.raises(CanfieldError, match="without a state"):
        model_of("Gru", critic_view="memory")
