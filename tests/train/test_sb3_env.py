"""What Stable-Baselines3 and sb3-contrib expect of an environment and of a policy."""

import multiprocessing
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

from canfield_agents import CardPolicy, load_agent
from canfield_env import CanfieldError
from canfield_env.deals import split_deals
from canfield_env.wrappers import MaskInObservation
from canfield_train import evaluate, make_sb3_env
from games import deal_with

SMALL = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0}


def legal_actions(env, random):
    masks = get_action_masks(env)
    assert masks.any(axis=1).all()
    return (masks * random.uniform(1, 2, masks.shape)).argmax(axis=1)


def deals_of(env):
    return [record["deal"] for record in env.env_method("record")]


@pytest.mark.parametrize("options", [{}, {"view": "table", "max_episode_steps": 9}])
def test_the_batch_equals_single_envs_until_each_game_ends(options):
    batch = make_sb3_env(8, seed=3, **options)
    observations = batch.reset()
    singles = DummyVecEnv([lambda: gym.make("Canfield-v0", **options)] * 8)
    singles.set_options([{"deal": deal} for deal in deals_of(batch)])
    assert np.array_equal(observations, singles.reset())
    random, playing = np.random.default_rng(0), set(range(8))
    returns, steps = np.zeros(8), 0
    while playing:
        actions = legal_actions(batch, random)
        ours, theirs = batch.step(actions), singles.step(actions)
        returns, steps = returns + ours[1], steps + 1
        for row in list(playing):
            info, expected = ours[3][row], theirs[3][row]
            assert (ours[1][row], ours[2][row]) == (theirs[1][row], theirs[2][row])
            for key in expected.keys() - {"action_mask"}:
                assert np.array_equal(info[key], expected[key])
            if ours[2][row]:
                playing.remove(row)
                assert info["episode"]["l"] == steps
                assert info["episode"]["r"] == pytest.approx(returns[row], abs=1e-6)
                assert batch.env_method("record", indices=row)[0]["actions"] == []
            else:
                assert np.array_equal(ours[0][row], theirs[0][row])
                assert np.array_equal(get_action_masks(batch)[row], expected["action_mask"])


def test_info_gives_the_rules_of_the_game_that_made_the_step():
    mix = ["standard", "strict", "draw-one"]
    env = make_sb3_env(8, seed=0, rules=mix, stall_limit=1)

    def rule_sets():
        return [mix.index(record["rules"]) for record in env.env_method("record")]

    env.reset()
    ended = rule_sets()
    assert [info["rule_set"] for info in env.reset_infos] == ended
    _, _, dones, infos = env.step(env.action_masks().argmin(axis=1))
    assert dones.all() and [info["rule_set"] for info in infos] == ended != rule_sets()


def test_a_late_start_names_its_rules():
    env, deal = make_sb3_env(2, rules=["standard", "strict"]), deal_with(columns="9C 9S 8H 2C")
    late = {"deal": deal, "moves": ["8H-9C", "8H-9S"], "rules": "standard"}
    env.set_options([late, {"deal": deal, "rules": "strict"}])
    env.reset()
    records = env.env_method("record")
    assert [record["rules"] for record in records] == ["standard", "strict"]
    assert records[0]["moves"][-2:] == late["moves"]
    env.set_options([{}, late | {"rules": "casino"}])
    with pytest.raises(CanfieldError, match=r"env 1: .*does not play"):
        env.reset()


def test_mask_in_observation_equals_wrapped_single_envs():
    options, keys = {"view": "table", "max_episode_steps": 4}, ("obs", "mask", "bool")
    env = MaskInObservation(make_sb3_env(3, seed=0, **options), *keys)
    singles = DummyVecEnv(
        [lambda: MaskInObservation(gym.make("Canfield-v0", **options), *keys)] * 3
    )
    observations = env.reset()
    singles.set_options([{"deal": deal} for deal in deals_of(env)])
    expected, random = singles.reset(), np.random.default_rng(0)
    assert env.observation_space == singles.observation_space
    assert env.observation_space.canfield == env.action_space.canfield
    for _ in range(4):
        np.testing.assert_equal(observations, dict(expected))
        actions = legal_actions(env, random)
        (observations, *_, infos), (expected, *_, theirs) = env.step(actions), singles.step(actions)
    for ours, their in zip(infos, theirs, strict=True):
        np.testing.assert_equal(ours["terminal_observation"], their["terminal_observation"])
    assert np.array_equal(observations["mask"], get_action_masks(env))


def test_nothing_that_was_returned_changes_later():
    env, random = make_sb3_env(4, seed=0), np.random.default_rng(0)
    returned = [env.reset()]
    copies = [returned[0].copy()]
    for _ in range(40):
        new = [*env.step(legal_actions(env, random))[:3], env.env_method("action_masks")[0]]
        returned += new
        copies += [each.copy() for each in new]
    assert all(map(np.array_equal, returned, copies))


def test_seeds_repeat_and_share_no_deals_with_each_other_or_the_benchmark():
    dealt = []
    for seed in (0, 0, 1):
        env = make_sb3_env(64, seed=seed)
        env.reset()
        dealt.append(deals_of(env))
    assert dealt[0] == dealt[1]
    assert (
        len({*dealt[0], *dealt[2], *split_deals("test", 64), *split_deals("validation", 64)})
        == 4 * 64
    )


def test_the_attributes_that_sb3_asks_for():
    env = make_sb3_env(3, render_mode="ansi")
    assert is_masking_supported(env)
    assert not env.has_attr("no_such_thing")
    assert env.get_attr("render_mode") == ["ansi"] * 3
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.zeros(3, int))
    env.reset()
    assert env.env_method("describe", 208, indices=[0, 2]) == ["draw", "draw"]
    assert len(set(env.env_method("render"))) == 3
    with pytest.raises(CanfieldError, match="outside the space"):
        env.step(np.array([0, 0, 209]))


def test_pictures_are_tiled_as_sb3_expects():
    pytest.importorskip("pygame")
    env = make_sb3_env(4, seed=0, render_mode="rgb_array")
    env.reset()
    height, width, _ = (first := env.get_images()[0]).shape
    assert np.array_equal(env.render()[:height, :width], first)
    assert env.render().shape == (2 * height, 2 * width, 3)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_masks_arrive_through_subprocesses():
    env = SubprocVecEnv([lambda: gym.make("Canfield-v0")], "fork")  # which imports no torch again
    try:
        env.reset()
        assert is_masking_supported(env)
        infos = env.step(legal_actions(env, np.random.default_rng(0)))[3]
        assert not infos[0]["illegal_action"]
    finally:
        env.close()


@pytest.mark.parametrize("policy", [CardPolicy, "MlpPolicy"])
def test_a_model_trains_saves_loads_and_is_an_agent(policy, tmp_path):
    env = gym.make("Canfield-v0")
    model = MaskablePPO(policy, env, **SMALL)
    before = model.policy.parameters_to_vector()
    model.learn(64).save(tmp_path / "model")
    assert not np.array_equal(before, model.policy.parameters_to_vector())

    loaded = MaskablePPO.load(tmp_path / "model", env).learn(32)
    loaded.save(tmp_path / "model")
    deals, cards_home = list(split_deals("validation", 5)), []
    for deal in deals:
        (observation, info), ended = env.reset(options={"deal": deal}), False
        while not ended:
            masks = get_action_masks(env)
            action, _ = loaded.predict(observation, action_masks=masks, deterministic=True)
            observation, _, ended, _, info = env.step(action)
            assert not info["illegal_action"]
        cards_home.append(info["cards_home"])
    result = evaluate(tmp_path / "model.zip", deals=deals)
    assert result.mean_cards_home == pytest.approx(np.mean(cards_home))


def test_a_saved_model_names_the_last_game_that_it_learned(tmp_path):
    first, second = (
        make_sb3_env(2, encoding="moves", rules=rules, stall_limit=2, max_episode_steps=5)
        for rules in ("standard", "strict")
    )
    model = PPO("MlpPolicy", first, **SMALL).learn(64)
    model.set_env(second)
    model.set_logger(configure(str(tmp_path), ["csv", "json"]))
    model.learn(64, reset_num_timesteps=False).save(tmp_path / "model")
    episodes = PPO.load(tmp_path / "model").ep_info_buffer
    assert episodes[0]["canfield_game"] == first.action_space.canfield
    assert episodes[-1]["canfield_game"] == second.action_space.canfield
    assert episodes[-1]["canfield_game"]["rules"] == "strict"
    assert "rollout/ep_rew_mean" in (tmp_path / "progress.csv").read_text()


@pytest.mark.filterwarnings("ignore:The environment is already wrapped with a `Monitor`")
def test_vec_monitor_reports_the_same_episodes(tmp_path):
    plain, inner = (make_sb3_env(2, seed=0, encoding="moves", max_episode_steps=3) for _ in "ab")
    finished = []
    for env in (plain, VecMonitor(inner, str(tmp_path / "monitor.csv"))):
        env.reset()
        infos = [env.step(np.zeros(2, int))[3] for _ in range(3)][-1]
        finished.append([info["episode"][key] for info in infos for key in "rl"])
    assert finished[0] == pytest.approx(finished[1])


def test_a_policy_saves_alone_with_its_size(tmp_path):
    model = MaskablePPO(CardPolicy, make_sb3_env(), policy_kwargs={"width": 64, "layers": 1})
    model.policy.save(tmp_path / "policy")
    loaded = CardPolicy.load(tmp_path / "policy")
    assert np.array_equal(loaded.parameters_to_vector(), model.policy.parameters_to_vector())


def test_sampling_follows_the_distribution_and_never_leaves_the_mask():
    env = make_sb3_env(1)
    policy = MaskablePPO(CardPolicy, env, seed=0, policy_kwargs={"layers": 1}).policy
    observations = torch.tensor(env.reset()).repeat(4000, 1)
    masks = np.zeros((4000, 209), bool)
    masks[:, [0, 77, 208]] = True
    with torch.no_grad():
        policy.network.vectors.mul_(4)
        actions, _, log_probs = policy(observations, action_masks=masks)
        _, again, entropy = policy.evaluate_actions(observations, actions, masks)
        stock = policy.get_distribution(observations, masks)
    assert set(actions.tolist()) == {0, 77, 208}
    shares = torch.bincount(actions, minlength=209) / 4000
    torch.testing.assert_close(shares, stock.distribution.probs[0], atol=0.03, rtol=0)
    torch.testing.assert_close([log_probs, again], [stock.log_prob(actions)] * 2)
    torch.testing.assert_close(entropy, stock.entropy())


@pytest.mark.parametrize("use_masking", [True, False])
def test_a_deterministic_policy_cannot_play_for_ever(use_masking):
    env = make_sb3_env(4, view="table", stall_limit=20)
    model = MaskablePPO(CardPolicy, env, policy_kwargs={"layers": 1}, **SMALL)
    _, lengths = evaluate_policy(
        model, env, 8, use_masking=use_masking, return_episode_rewards=True
    )
    assert len(lengths) == 8


def test_card_policy_refuses_other_spaces():
    with pytest.raises(CanfieldError, match="spaces of the encoding 'cards'"):
        MaskablePPO(CardPolicy, "CartPole-v1")


def test_zip_files_that_are_no_canfield_models(tmp_path):
    path = tmp_path / "model.zip"
    PPO("MlpPolicy", "CartPole-v1").save(path)
    with pytest.raises(CanfieldError, match=r"takes observations of shape \(4,\)"):
        evaluate(path, rules="standard")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(CanfieldError, match=r"model\.zip is cut short"):
        load_agent(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(CanfieldError, match="holds no SB3 model"):
        load_agent(path)
