"""The auxiliary loss from the solver."""

import numpy as np
import pytest
import torch

from canfield_env import CanfieldError, solve
from canfield_env.engine.actions import ACTIONS
from canfield_env.game.game import play_action
from canfield_train.training.env import TrainingEnv
from canfield_train.training.methods import solver_losses
from canfield_train.training.move_verdicts import MOVES_PER_STEP, NODES_PER_MOVE, MoveVerdicts
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import load_recipe

SMALL = {"envs": 32, "minibatch": 64, "layers": 1, "solver_weight": 0.2}


@pytest.mark.slow
def test_verdicts_are_the_solvers_under_each_games_own_rules():
    settings = load_recipe({"rules": ["standard", "strict"]}).settings()
    games, checked = TrainingEnv(settings, 64, skip_forced=True, step_cost=0), []
    games.seed(0)
    games.reset()
    episodes, verdicts_of = games.episodes, MoveVerdicts(settings.rule_sets)
    for _ in range(8):
        masks = games.action_masks()
        probs = (masks / masks.sum(axis=1, keepdims=True)).astype(np.float32)
        fields = map(episodes.field, ("position", "deal", "rule_set"))
        verdicts, losing = verdicts_of(*fields, probs)
        assert not verdicts[masks == 0].any() and abs(verdicts).sum(axis=1).max() <= MOVES_PER_STEP
        assert np.array_equal(verdicts.max(axis=1), -verdicts.min(axis=1))
        np.testing.assert_allclose(losing, (verdicts < 0).sum(axis=1) / masks.sum(axis=1), 1e-6)
        for row, action in zip(*verdicts.nonzero(), strict=True):
            game = episodes.game(row)
            play_action(game, action)
            won = solve(game, max_nodes=5000).verdict == "won"
            checked.append((verdicts[row, action], won))
        games.step(masks.argmax(axis=1))
    assert (1, False) not in checked
    assert checked.count((1, True)) > 20 and checked.count((-1, False)) > 10


def test_verdicts_are_those_of_solve_where_the_reserve_need_not_fill_a_space():
    settings = load_recipe({"rules": {"reserve_first": False, "auto_fill": False}}).settings()
    games = TrainingEnv(settings, 64, skip_forced=True, step_cost=0)
    games.seed(0)
    games.reset()
    episodes, probs = games.episodes, games.action_masks().astype(np.float32)
    fields = [episodes.field(name) for name in ("position", "deal", "rule_set")]
    verdicts_of = MoveVerdicts(settings.rule_sets)
    verdicts = verdicts_of(*fields, probs)[0]
    assert verdicts.any()
    for row, action in zip(*verdicts.nonzero(), strict=True):
        play_action(game := episodes.game(row), action)
        won = solve(game, max_nodes=NODES_PER_MOVE).verdict == "won"
        assert won == (verdicts[row, action] == 1)
    assert verdicts_of(*(each[:0] for each in (*fields, probs)))[0].shape == (0, ACTIONS)


def test_the_loss_moves_probability_only_among_the_moves_with_a_verdict():
    logits, verdicts = torch.zeros(2, ACTIONS, requires_grad=True), torch.zeros(2, ACTIONS)
    verdicts[0, :3] = torch.tensor([1, -1, -1])
    losses = solver_losses(logits, verdicts)
    assert losses.tolist() == pytest.approx([3 / ACTIONS * np.log(3), 0], abs=1e-6)
    losses.sum().backward()
    assert logits.grad[0, :3].sign().tolist() == [-1, 1, 1]
    assert logits.grad[0, 3:].abs().max() < 1e-8 and not logits.grad[1].any()


def rollout_of(**changes):
    model = RecipePPO(load_recipe(SMALL, changes))
    model.learn_one_rollout()
    return model.rollout_buffer, model.policy.network.vectors.detach().numpy()


def test_each_step_gets_its_own_verdicts_on_any_thread_and_they_change_the_update():
    rollout, weights = rollout_of(keep=1)
    assert (rollout.verdicts != 0).sum() > 50
    assert not rollout.verdicts[rollout.action_masks == 0].any()
    assert np.array_equal(rollout_of(threads=2)[0].verdicts, rollout.verdicts)
    assert not np.array_equal(rollout_of(keep=1, solver_weight=0)[1], weights)


def test_the_solver_rests_once_its_weight_has_fallen_to_zero():
    model = RecipePPO(load_recipe(SMALL, {"steps": 1024, "solver_weight": [0.2, 0, 0]}))
    model.learn_one_rollout()
    assert model.rollout_buffer.verdicts.any()
    model.learn_one_rollout()
    assert model.rollout_buffer.verdicts is None and model.rollout_buffer.solver_priorities == 0


@pytest.mark.parametrize("changes", [{"view": "table"}, {"rules": "rainfall"}, {"policy": "mlp"}])
def test_it_applies_only_to_the_card_network_under_reach(changes):
    with pytest.raises(CanfieldError, match="solver_weight would have no effect"):
        load_recipe(SMALL, changes)
