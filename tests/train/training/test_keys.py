"""Each key of a recipe changes a run, under each kind of policy, or is refused."""

import operator
import tomllib
from pathlib import Path

import pytest
from stable_baselines3.common.logger import Logger

from canfield_env import CanfieldError
from canfield_train import train
from canfield_train.training.plan import plan_run, read_inputs
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import Recipe, load_recipe
from networks import NETWORKS

BASE = {"steps": 96, "envs": 4, "rollout_steps": 12, "minibatch": 24, "epochs": 2}
BASE |= {"stall_limit": 5, "learning_rate": [0.02, 0], "optimizer": "adam", "device": "cpu"}
POLICIES = {
    "cards": {"layers": 1},
    "mlp": {"policy": "mlp", "encoding": "moves", "width": 8},
    "own": {"policy": "mynet.py:Net"},
    "recurrent": {"policy": "mynet.py:Gru"},
}
OTHER_VALUES = {
    "seed": 1,
    "steps": 192,
    "rules": "strict",
    "view": "oracle",
    "stock": "press",
    "repeats": "allow",
    "deals": "train:2",
    "reward": "win",
    "stall_limit": 1,
    "progress_reward": 3,
    "step_cost": 0.1,
    "adjudicate_at": 1e-9,
    "policy_kwargs": {"hidden": 4},
    "width": 64,
    "layers": 2,
    "plan_features": True,
    "activation": "relu",
    "slot_prior": 0.5,
    "critic_view": "oracle",
    "envs": 3,
    "rollout_steps": 6,
    "keep": 0.9,
    "minibatch": 12,
    "epochs": 1,
    "gamma": 0.5,
    "gae_lambda": 0.1,
    "clip_range": 1e-4,
    "target_kl": 1e-9,
    "entropy_weight": 1,
    "value_weight": 0.01,
    "solver_weight": 1,
    "optimizer": "soap",
    "learning_rate": 0.001,
    "weight_decay": 0.9,
    "max_grad_norm": 1e-6,
}
REFUSED = {
    "cards": {"policy_kwargs", "activation", "slot_prior", "encoding"},
    "mlp": {"policy_kwargs", "plan_features", "solver_weight"},
    "own": {"width", "layers", "plan_features", "activation", "slot_prior", "solver_weight"},
}
REFUSED["recurrent"] = REFUSED["own"] | {"keep", "skip_forced", "critic_view"}
# These act outside the updates, and have tests of their own.
OTHER_KEYS = {"policy", "start_from", "device", "threads", "save_seconds"}
OTHER_KEYS |= {"validate_every", "validation_games", "final_games"}

SIZED_GRU = """
class SizedGru(Gru):
    def __init__(self, *spaces, hidden=8):
        super().__init__(*spaces)
        self.first.data *= hidden
"""


@pytest.fixture(autouse=True)
def networks(command):
    Path("mynet.py").write_text(NETWORKS + SIZED_GRU + "Gru = SizedGru")


def weights_by_rollout(recipe):
    plan = plan_run(recipe, {}, None)
    model = RecipePPO(plan.recipe, read_inputs(plan).deals)
    model.set_logger(Logger(None, []))
    for _ in range(2):
        model.learn_one_rollout()
        yield b"".join(each.numpy(force=True).tobytes() for each in model.policy.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
def test_each_key_changes_the_weights_or_is_refused(policy):
    recipe = BASE | POLICIES[policy]
    others = OTHER_VALUES | {
        "encoding": "cards" if policy == "mlp" else "moves",
        "skip_forced": policy == "recurrent",
    }
    assert others.keys() | OTHER_KEYS == set(Recipe.__struct_fields__)
    usual, refused, without_effect = list(weights_by_rollout(recipe)), set(), set()
    assert list(weights_by_rollout(recipe)) == usual
    for key, value in others.items():
        try:
            if all(map(operator.eq, weights_by_rollout(recipe | {key: value}), usual)):
                without_effect.add(key)
        except CanfieldError as error:
            assert key in str(error)
            refused.add(key)
    assert (without_effect, refused) == (set(), REFUSED[policy])


@pytest.mark.parametrize(
    "keys",
    [
        {"view": "table", "solver_weight": 0.1},
        {"reward": "win", "progress_reward": 1},
        {"rules": "casino", "step_cost": 0.1},
        {"policy": "mlp", "slot_prior": 1},
        {"policy": "mynet.py:Net", "width": 32},
        {"policy": "mynet.py:Gru", "keep": 0.3},
        {"start_from": "general", "layers": 6, "plan_features": False},
    ],
    ids=lambda keys: list(keys)[-1],
)
def test_a_key_that_the_game_or_the_weights_rule_out_is_refused(keys):
    for recipe, overrides in ((keys, {}), ("quick", keys)):
        with pytest.raises(CanfieldError, match=f"{list(keys)[-1]} would have no effect"):
            plan_run(recipe, overrides, None)


def test_inherited_keys_are_dropped_with_a_warning_and_the_stored_config_says_what_ran(
    unscored, recwarn
):
    short = {"policy": "mynet.py:Gru", "steps": 48, "envs": 4, "validation_games": 1}
    short |= {"threads": 1, "optimizer": "adam"}
    run = train("quick", "run", overrides=short)
    warned = " ".join(str(each.message) for each in recwarn)
    assert all(key in warned for key in ("plan_features", "solver_weight", "keep"))
    stored = tomllib.loads(Path("run/config.toml").read_text())
    in_effect = {"plan_features": False, "solver_weight": [0], "keep": 1, "skip_forced": False}
    assert in_effect.items() <= stored.items() and in_effect.items() <= run.history.config.items()
    assert stored.keys().isdisjoint({"width", "layers", "activation"})

    recwarn.clear()
    assert plan_run("run/config.toml", {}, None).recipe.to_json() == run.history.config
    assert not recwarn


def test_the_unused_keys_of_an_old_runs_config_are_dropped_wherever_it_was_copied():
    old = Recipe(policy="mlp", plan_features=True).to_json()
    with pytest.warns(match="left out.*plan_features"):
        assert load_recipe(old) == Recipe(policy="mlp")
