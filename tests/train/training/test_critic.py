"""A critic with a view of its own."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from canfield_agents import CardNetwork, load_agent
from canfield_agents.network.weights import BEST, LAST, find_weights, read_weights
from canfield_env import CanfieldError
from canfield_train.training.methods import Critic
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import load_recipe
from canfield_train.training.run import train

pytestmark = pytest.mark.usefixtures("unscored")

SMALL = {"envs": 8, "rollout_steps": 8, "minibatch": 32}
RECIPE = {"view": "table", "start_from": "standard", "layers": 6, "plan_features": True}


def watched_model(**changes):
    """And the games before each step, as the oracle sees them."""
    model = RecipePPO(load_recipe(RECIPE, SMALL | {"critic_view": "oracle"} | changes))
    model.load_weights(find_weights("standard"))
    seen, step = [], model.games.step_async

    def watched(actions):
        seen.append(model.games.episodes.observe("oracle"))
        step(actions)

    model.games.step_async = watched
    return model, seen


def test_advantages_come_from_the_critics_view_and_the_policy_keeps_its_own():
    model, seen = watched_model(gae_lambda=0, keep=0.5)
    model.learn_one_rollout()
    seen, rollout = np.stack([*seen, model.games.episodes.observe("oracle")]), model.rollout_buffer
    with torch.no_grad():
        values = CardNetwork.from_pretrained("standard")(seen.reshape(9 * 8, -1))[1]
    values = values.numpy().reshape(9, 8)
    goes_on = 1 - np.vstack([rollout.episode_starts[1:], model._last_episode_starts])
    expected = rollout.rewards + goes_on * values[1:] - values[:-1]
    np.testing.assert_allclose(rollout.advantages, expected, atol=1e-5)
    assert (rollout.observations != seen[:-1]).any(axis=-1).all()


@pytest.mark.slow
def test_the_critic_learns_its_targets():
    model, seen = watched_model(keep=1, epochs=8, learning_rate=0.001)
    model.learn_one_rollout()
    rollout, critic = model.rollout_buffer, CardNetwork(32, 6, plan_features=True)
    state = model.state()
    critic.load_state_dict(
        {name: torch.tensor(state[f"critic.network.{name}"]) for name in ("matrices", "vectors")}
    )
    with torch.no_grad():
        values = critic(np.concatenate(seen))[1].numpy()
    before, after = (
        np.mean((v - rollout.returns.ravel()) ** 2) for v in (rollout.values.ravel(), values)
    )
    assert after < before / 2


def test_the_agent_holds_no_critic_and_a_damaged_one_is_refused(tmp_path):
    train(RECIPE, tmp_path, overrides=SMALL | {"critic_view": "oracle", "steps": 64})
    best, last = read_weights(tmp_path / BEST), read_weights(tmp_path / LAST)
    assert (best.state, best.tensors.keys()) == (
        {},
        find_weights("general").extended().tensors.keys(),
    )
    assert load_agent(tmp_path).view == "table"
    name = "critic.network.vectors"
    for state, cause in [
        (last.state | {name: last.state[name][:1]}, "does not fit the network"),
        ({key: each for key, each in last.state.items() if "critic" not in key}, "does not fit"),
    ]:
        replace(last, state=state).write()
        with pytest.raises(CanfieldError, match=cause):
            train(None, tmp_path, resume=True, overrides={"steps": 128})


@pytest.mark.slow
def test_a_critic_that_diverges_stops_the_run_and_leaves_a_checkpoint_that_resumes(
    tmp_path, monkeypatch
):
    def diverge(critic):
        next(critic.policy.parameters()).data.fill_(np.nan)

    train(RECIPE, tmp_path, overrides=SMALL | {"critic_view": "oracle", "steps": 64})
    with monkeypatch.context() as patched:
        patched.setattr(Critic, "_learn", diverge)
        with pytest.raises(CanfieldError, match="diverged at step 128"):
            train(None, tmp_path, resume=True, overrides={"steps": 128})
    train(None, tmp_path, resume=True, overrides={"steps": 128})
    assert read_weights(tmp_path / LAST).about["steps"] == 128


def test_a_view_that_does_not_fit_the_game_is_refused():
    with pytest.raises(CanfieldError, match="critic_view: stock 'reach' needs a view with memory"):
        load_recipe(None, {"critic_view": "table"})
