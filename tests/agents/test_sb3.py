"""An SB3 model is scored as it was trained, or refused."""

import json
import sys
from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from canfield_agents import CardNetwork, CardPolicy, load_agent
from canfield_env import CanfieldError, load_deals
from canfield_env.wrappers import MaskInObservation
from canfield_train import Scorecard, evaluate, make_sb3_env

TINY = {"policy_kwargs": {"net_arch": [8]}, "seed": 0}
SMALL = {"n_steps": 16, "batch_size": 16, "n_epochs": 1} | TINY
REPLAY = {"buffer_size": 99} | TINY
ALGORITHMS = {
    "MaskablePPO": (MaskablePPO, SMALL),
    "PPO": (PPO, SMALL),
    "A2C": (A2C, TINY),
    "TRPO": (TRPO, {"n_steps": 16, "batch_size": 16} | TINY),
    "DQN": (DQN, REPLAY),
    "QRDQN": (QRDQN, REPLAY | {"policy_kwargs": {"net_arch": [8], "n_quantiles": 2}}),
    "ARS": (ARS, {"n_delta": 1, "zero_policy": False} | TINY),
    "RecurrentPPO": (RecurrentPPO, SMALL | {"policy_kwargs": {"lstm_hidden_size": 8}}),
}
OWN_POLICY = """
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
class Mine(MaskableActorCriticPolicy): pass
"""


class Reversed(gym.ActionWrapper):
    def action(self, action):
        return self.action_space.n - 1 - action


def stack(env):
    return VecFrameStack(env, 3)


WRAPPERS = {
    "none": {},
    "VecFrameStack": {"vec_env_wrapper": stack},
    "FrameStackObservation": {
        "env_wrapper": lambda env: gym.wrappers.FrameStackObservation(env, 2)
    },
    "MaskInObservation": {"env_wrapper": MaskInObservation},
    "TimeAwareObservation": {
        "env_wrapper": lambda env: gym.wrappers.TimeAwareObservation(
            gym.wrappers.TimeLimit(env, 99)
        )
    },
    "TimeLimit": {"env_wrapper": lambda env: gym.wrappers.TimeLimit(env, 6)},
    "both": {"env_wrapper": Reversed, "vec_env_wrapper": stack},
}


def make_env(env_wrapper=lambda env: env, vec_env_wrapper=lambda env: env, **options):
    options = {"encoding": "moves"} | options
    return vec_env_wrapper(DummyVecEnv([lambda: env_wrapper(gym.make("Canfield-v0", **options))]))


def trained(name, env):
    algorithm, options = deepcopy(ALGORITHMS[name])  # some write into their policy_kwargs
    kind = "MultiInput" if isinstance(env.observation_space, gym.spaces.Dict) else "Mlp"
    model = algorithm(kind + "Lstm" * (name == "RecurrentPPO") + "Policy", env, **options).learn(16)
    with torch.no_grad():  # so that its moves depend on what it sees, and are often on offer
        for weights in model.policy.parameters():
            weights.normal_()
    return model


def actions_in_a_plain_loop(model, env, deals):
    games, inner = [], env.unwrapped.envs[0].unwrapped
    for deal in deals:
        env.set_options({"deal": deal})
        observation, state, done = env.reset(), None, False
        while not done:
            masks = {"action_masks": inner.action_masks()} if type(model) is MaskablePPO else {}
            action, state = model.predict(observation, state, deterministic=True, **masks)
            taken = inner.record()["actions"]
            observation, _, (done,), (info,) = env.step(action)
        games.append((taken, info["cards_home"]))
    return games


def assert_plays_as_in_a_plain_loop(records_of, model, player, env, **wrappers):
    # More deals than the benchmark has environments, so that states and stacks must start afresh.
    deals = load_deals("validation", 5)
    records = records_of(player, deals=deals, deterministic=True, **wrappers)
    result = evaluate(player, deals=deals, deterministic=True, **wrappers)
    played = zip(records, result.per_game["cards_home"].tolist(), strict=True)
    expected = actions_in_a_plain_loop(model, env, deals)
    assert [(record["actions"][:-1], home) for record, home in played] == expected


@pytest.fixture(autouse=True)
def few_envs(monkeypatch):
    monkeypatch.setattr("canfield_train.benchmark.model_rollout._ENVS", 2)


@pytest.mark.parametrize(
    ("name", "wrappers"),
    [
        *((name, "none") for name in ALGORITHMS),
        *(("PPO", wrappers) for wrappers in list(WRAPPERS)[1:]),
        ("MaskablePPO", "VecFrameStack"),
        ("MaskablePPO", "MaskInObservation"),
        ("RecurrentPPO", "MaskInObservation"),
        ("QRDQN", "VecFrameStack"),
        ("QRDQN", "MaskInObservation"),
        ("DQN", "MaskInObservation"),
        ("DQN", "TimeAwareObservation"),
    ],
)
def test_the_benchmarks_games_are_those_of_a_plain_loop(name, wrappers, records_of, tmp_path):
    wrappers = WRAPPERS[wrappers]
    model = trained(name, make_env(rules="strict", **wrappers))
    model.save(tmp_path / "model")
    for player in (model, tmp_path / "model.zip"):
        env = make_env(rules="strict", **wrappers)
        assert_plays_as_in_a_plain_loop(records_of, model, player, env, **wrappers)


def test_a_model_without_masks_gets_none_under_cards(records_of):
    model = trained("PPO", make_env(encoding="cards"))
    assert_plays_as_in_a_plain_loop(records_of, model, model, make_env(encoding="cards"))
    assert evaluate(model, games=2).masked_actions > 0


@pytest.mark.slow
def test_a_policy_and_any_object_with_predict_play(records_of):
    model = trained("MaskablePPO", make_env(view="table"))
    assert_plays_as_in_a_plain_loop(records_of, model, model.policy, make_env(view="table"))

    class First:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            return np.zeros(len(observation), int), state

    result = evaluate(First(), encoding="moves", games=9)
    assert np.array_equal(result.outcomes, evaluate("first", games=9).outcomes)


@pytest.mark.parametrize("wrappers", ["none", "VecFrameStack", "MaskInObservation"])
def test_a_saved_model_knows_its_game(wrappers, tmp_path):
    game, wrappers = {"rules": "draw-one", "stock": "press", "repeats": "allow"}, WRAPPERS[wrappers]
    trained("MaskablePPO", make_env(**game, **wrappers)).save(tmp_path / "model")
    for player in (tmp_path / "model.zip", MaskablePPO.load(tmp_path / "model")):
        assert game.items() <= evaluate(player, games=1, **wrappers).to_json().items()
    assert evaluate(player, games=1, rules="strict", **wrappers).rules.name == "strict"


def test_a_model_that_does_not_know_its_game_is_refused_until_it_is_given(command):
    model = trained("PPO", make_env())
    del model.action_space.canfield, model.observation_space.canfield
    model.save("old")
    assert "does not record the rules" in command("eval", "old.zip", "--games=1").err
    assert command("eval", "old.zip", "--games=1", "--rules=strict").status == 0
    assert evaluate(load_agent("old.zip"), games=1, rules="strict").games == 1
    run = {"format": 1, "config": {"rules": "published"}, "steps": 1, "seconds": 1}
    run |= {"cpu_seconds": 1, "started_from": None, "sittings": [], "curve": []}
    Path("run.json").write_text(json.dumps(run))
    assert evaluate("old.zip", games=1).rules.name == "published"


@pytest.mark.parametrize("how", ["a list", "two environments", "a later environment"])
def test_a_model_of_several_rule_sets_must_be_told_which(how, tmp_path):
    both = ["strict", "standard"]
    env = DummyVecEnv([lambda rules=rules: gym.make("Canfield-v0", rules=rules) for rules in both])
    if how != "two environments":
        env = make_sb3_env(2, rules=both if how == "a list" else "strict")
    model = trained("MaskablePPO", env)
    if how == "a later environment":
        model.set_env(DummyVecEnv([lambda: gym.make("Canfield-v0")] * 2))
        assert evaluate(model.learn(16), games=1).rules.name == "standard"
    model.save(tmp_path / "model")
    for player in [tmp_path / "model.zip"] + [model] * (how != "a later environment"):
        with pytest.raises(CanfieldError, match="say which, with --rules"):
            evaluate(player, games=1)
        assert evaluate(player, games=1, rules="standard").games == 1


def test_a_result_on_deals_that_were_trained_on_is_kept_apart(command):
    trained("PPO", make_env(deals=load_deals("test", 3))).save("model")
    for options in ({"games": 3}, {"deals": load_deals("test", 3)}):
        result = evaluate("model.zip", out="games.jsonl", **options)
        assert (result.deals, result.p_value) == ("deals seen in training", None)
        for printed in (str(result), command("compare", "games.jsonl").out):
            assert "trained on these deals" in printed
            assert "suite" not in printed and "quoted" not in printed
    assert not evaluate("model.zip", split="validation", games=3).seen_in_training
    assert "Paired" not in command("compare", "model.zip", "greedy", "--games=3").out


@pytest.mark.parametrize("where", ["alone", "under a stack", "over a stack", "in the wrapper"])
@pytest.mark.slow
def test_normalised_observations_need_their_statistics(where, records_of, tmp_path):
    chain = {
        "alone": VecNormalize,
        "over a stack": lambda env: VecNormalize(stack(env)),
    }.get(where, lambda env: stack(VecNormalize(env)))
    given = {"alone": None, "in the wrapper": chain}.get(where, stack)
    model = trained("MaskablePPO", make_env(vec_env_wrapper=chain))
    normalizer = model.get_vec_normalize_env()
    normalizer.training, count = False, normalizer.obs_rms.count
    assert_plays_as_in_a_plain_loop(records_of, model, model, model.env, vec_env_wrapper=given)
    assert normalizer.obs_rms.count == count
    model.save(tmp_path / "model")
    with pytest.raises(CanfieldError, match="VecNormalize, whose statistics"):
        evaluate(tmp_path / "model.zip", games=1, vec_env_wrapper=given)
    if where == "alone":
        normalizer.save(tmp_path / "statistics")
        load = {"vec_env_wrapper": lambda env: VecNormalize.load(tmp_path / "statistics", env)}
        assert_plays_as_in_a_plain_loop(records_of, model, tmp_path / "model", model.env, **load)


def test_scaled_bytes_are_refused_with_the_cure():
    model = MaskablePPO("MlpPolicy", VecNormalize(make_sb3_env(2, seed=0)), **SMALL)
    with pytest.raises(CanfieldError, match="dtype='float32'"):
        evaluate(model, games=1)

    def rescale(env):
        return gym.wrappers.RescaleObservation(env, np.uint8(0), np.uint8(1))

    model = PPO("MlpPolicy", make_env(rescale, encoding="cards"), **SMALL)
    with pytest.raises(CanfieldError, match="RescaleObservation"):
        evaluate(model, games=1, env_wrapper=rescale)


@pytest.mark.parametrize(
    "wrappers",
    [
        WRAPPERS["VecFrameStack"],
        WRAPPERS["MaskInObservation"],
        {"env_wrapper": Reversed},
        {"env_wrapper": lambda env: gym.wrappers.TransformObservation(env, lambda x: x / 2, None)},
    ],
)
def test_a_model_is_refused_without_the_wrappers_that_it_needs(wrappers):
    with pytest.raises(CanfieldError, match="give them as env_wrapper"):
        evaluate(trained("PPO", make_env(**wrappers)), games=1)


def test_a_wrapper_must_wrap_what_it_is_given():
    model = trained("PPO", make_env())
    for wrapper in (
        {"vec_env_wrapper": lambda _: model.env},
        {"env_wrapper": lambda _: gym.make("CanfieldMoves-v0")},
    ):
        with pytest.raises(CanfieldError, match="that it is given"):
            evaluate(model, games=1, **wrapper)


@pytest.mark.parametrize("wrappers", ["none", "MaskInObservation"])
def test_normalising_rewards_alone_is_fine(wrappers, tmp_path):
    wrappers = WRAPPERS[wrappers]
    model = trained("PPO", VecNormalize(make_env(**wrappers), norm_obs=False))
    model.save(tmp_path / "rewards")
    for player in (model, tmp_path / "rewards.zip"):
        assert evaluate(player, games=2, **wrappers).games == 2


def test_normalize_observation_plays_with_the_trainings_statistics_or_is_refused(records_of):
    normalize = gym.wrappers.NormalizeObservation
    model = trained("PPO", make_env(normalize))
    with pytest.raises(CanfieldError, match="NormalizeObservation, whose statistics"):
        evaluate(model, games=1, env_wrapper=normalize)
    own = model.env.envs[0]
    own.update_running_mean, count = False, own.obs_rms.count

    def as_in_training(env):
        env = normalize(env)
        env.obs_rms = own.obs_rms
        return env

    assert_plays_as_in_a_plain_loop(records_of, model, model, model.env, env_wrapper=as_in_training)
    assert own.obs_rms.count == count


@pytest.mark.slow
def test_a_model_plays_after_its_processes_are_closed():
    env = SubprocVecEnv([lambda: gym.make("canfield_env:CanfieldMoves-v0", rules="strict")], "fork")
    model = trained("PPO", env)
    before = evaluate(model, games=2)
    env.close()
    after = evaluate(model, games=2)
    assert after.rules.name == "strict" and np.array_equal(after.outcomes, before.outcomes)


@pytest.mark.parametrize("training", [True, False])
def test_every_module_keeps_its_mode(training):
    model = trained("DQN", make_env())
    model.policy.set_training_mode(training)
    before = [each.training for each in model.policy.modules()]
    evaluate(model, games=1)
    assert [each.training for each in model.policy.modules()] == before
    assert not model.q_net_target.training


def test_a_saved_model_plays_the_last_game_that_it_learned(tmp_path):
    options = {"encoding": "moves", "stall_limit": 2, "extended": True}
    model = trained("MaskablePPO", make_sb3_env(8, rules="casino", **options))
    model.set_env(make_sb3_env(8, rules="draw-one", **options))
    assert model.learn(512).ep_info_buffer
    model.save(tmp_path / "model")
    result = evaluate(tmp_path / "model", games=1)
    assert (result.rules.name, result.stock, result.repeats) == ("draw-one", "reach", "mask")


@pytest.mark.parametrize(
    ("learned", "given", "expected"),
    [
        ({"rules": "casino"}, "draw-one", ("reach", "mask")),
        ({"rules": "casino", "repeats": "mask"}, "draw-one", ("reach", "mask")),
        ({"rules": "strict", "stock": "press"}, "published", ("press", "mask")),
        ({"rules": ["casino", "standard"]}, "standard", ("press", "allow")),
    ],
)
def test_given_rules_replace_what_only_followed_from_the_old_ones(learned, given, expected):
    result = evaluate(trained("PPO", make_env(**learned)), games=1, rules=given)
    assert (result.stock, result.repeats) == expected


def test_the_mark_of_deals_seen_in_training_follows_the_deals():
    model = trained("PPO", make_env(deals=load_deals("train", 3)))
    assert evaluate(model, deals=load_deals("train", 2)).seen_in_training
    assert not evaluate(model, deals=load_deals("validation", 2)).seen_in_training

    own = [" ".join(reversed(deal.split())) for deal in load_deals("train", 3)]
    model = trained("PPO", make_env(deals=own))
    assert evaluate(model, deals=own).seen_in_training
    assert not evaluate(model, deals=load_deals("train", 3)).seen_in_training


@pytest.mark.parametrize("entry", ["make", "make_sb3_env"])
def test_a_model_that_learned_on_a_scorecard_is_marked(entry, tmp_path):
    card = Scorecard("CanfieldMoves-v0", games=5)
    model = trained("PPO", card.make() if entry == "make" else card.make_sb3_env(2))
    model.save(tmp_path / "model")
    for player in (model, tmp_path / "model"):
        assert evaluate(player, games=1).seen_in_training
        assert not evaluate(player, games=1, split="validation").seen_in_training


@pytest.mark.parametrize("name", ["PPO", "DQN"])
@pytest.mark.slow
def test_sampling_follows_the_seed_and_leaves_the_trainings_streams_alone(name, tmp_path):
    model = trained(name, make_env(view="table"))
    model.exploration_rate = 0.5
    if name == "PPO":
        del model.exploration_rate
    model.save(tmp_path / "model")

    def played(player, **options):
        return evaluate(player, games=4, **options).masked_actions

    streams = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
    assert evaluate(model, games=1).deterministic == (name == "DQN")
    first = played(model, deterministic=False)
    assert first == played(tmp_path / "model", deterministic=False)
    assert first != played(model, deterministic=False, seed=1)
    assert streams == (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist())


def test_a_failing_model_stops_the_evaluation_or_loses_that_game():
    class Failing:
        starts = 0

        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            self.starts += episode_start.sum()
            if self.starts == 2:
                raise RuntimeError("out of ideas")
            return np.zeros(len(observation), int), state

    with pytest.raises(RuntimeError, match="out of ideas"):
        evaluate(Failing(), encoding="moves", games=3)
    with pytest.warns(UserWarning, match="1 game lost to an error"):
        result = evaluate(Failing(), encoding="moves", games=3, on_error="lose")
    expected = evaluate("first", games=3).per_game["ending"].tolist()
    assert result.per_game["ending"].tolist() == [expected[0], "error", expected[2]]


@pytest.mark.slow
def test_the_same_weights_get_the_same_score_by_any_route(tmp_path):
    model = MaskablePPO(CardPolicy, make_sb3_env(view="table"), policy_kwargs={"layers": 6})
    model.policy.network.load_state_dict(CardNetwork.from_pretrained("standard-table").state_dict())
    model.save(tmp_path / "model")

    class Delegating:
        view, stock, act = "table", "press", staticmethod(load_agent(tmp_path / "model").act)

    options = {"split": "validation", "games": 2, "deterministic": True}
    shipped = evaluate("standard-table", **options)
    for player in (model, tmp_path / "model", Delegating()):
        assert np.array_equal(evaluate(player, **options).outcomes, shipped.outcomes)


@pytest.mark.slow
def test_workers_play_a_live_model_as_one_process_does(monkeypatch):
    monkeypatch.undo()
    model = trained("RecurrentPPO", make_env(view="table", vec_env_wrapper=stack))
    wrapper = {"vec_env_wrapper": lambda env: VecFrameStack(env, 3)}
    results = [evaluate(model, games=4, workers=workers, **wrapper) for workers in (1, 2)]
    assert np.array_equal(results[0].outcomes, results[1].outcomes)


def test_a_model_is_found_by_the_name_it_was_saved_under_with_its_own_policy(command):
    Path("own_policy.py").write_text(OWN_POLICY)
    model = MaskablePPO(__import__("own_policy").Mine, make_sb3_env(), **TINY)
    for name in ("mine", "mine.v2"):
        model.save(name)
    sys.path.remove(str(Path.cwd()))
    for name in ("mine", "mine.zip", "mine.v2"):
        sys.modules.pop("own_policy")
        assert json.loads(command("eval", name, "--games=2", "--json").out)["errors"] == 0
    sys.modules.pop("own_policy")


def test_the_command_takes_wrappers(command):
    model = trained("PPO", make_env(Reversed, stack))
    model.save("mine")
    Path("wrappers.py").write_text(
        "from stable_baselines3.common.vec_env import VecFrameStack\n"
        "from gymnasium.wrappers import TransformAction\n"
        "def stack(env): return VecFrameStack(env, 3)\n"
        "def reverse(env): return TransformAction(env, lambda action: 59 - action, None)\n"
    )
    flags = "--games=4", "--vec-env-wrapper=wrappers.py:stack", "--env-wrapper=wrappers.py:reverse"
    expected = evaluate(model, games=4, **WRAPPERS["both"]).mean_cards_home
    assert (
        json.loads(command("eval", "mine.zip", *flags, "--json").out)["mean_cards_home"] == expected
    )
    assert command("compare", "mine.zip", "greedy", *flags).status == 0
    assert "none among the entries" in command("compare", "greedy", *flags).err


def test_card_policy_says_that_it_needs_maskable_ppo():
    with pytest.raises(CanfieldError, match="needs sb3-contrib's MaskablePPO"):
        PPO(CardPolicy, gym.make("Canfield-v0"))
