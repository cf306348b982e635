import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from canfield_env import CanfieldError
from canfield_env.wrappers import MaskInObservation


def test_the_dict_holds_the_observation_and_mask_of_every_step():
    plain, wrapped = gym.make("Canfield-v0"), MaskInObservation(gym.make("Canfield-v0"))
    plain.action_space.seed(0)
    (observation, info), (both, _) = plain.reset(seed=1), wrapped.reset(seed=1)
    for _ in range(200):
        assert both in wrapped.observation_space
        assert {each.dtype.name for each in both.values()} == {"float32"}
        np.testing.assert_equal(
            both, {"observations": observation, "action_mask": info["action_mask"]}
        )
        action = plain.action_space.sample(info["action_mask"])
        observation, *outcome, info = plain.step(action)
        both, *wrapped_outcome, _ = wrapped.step(action)
        assert wrapped_outcome == outcome
        if outcome[1]:
            (observation, info), (both, _) = plain.reset(), wrapped.reset()


@pytest.mark.filterwarnings("error", "ignore:.*different from the unwrapped")
def test_other_keys_pass_the_checker_and_survive_the_spec():
    env = MaskInObservation(gym.make("Canfield-v0"), "obs", "mask", "bool")
    check_env(env, skip_render_check=True)
    both, info = gym.make(env.spec).reset(seed=0)
    assert set(both) == {"obs", "mask"} and both["mask"].dtype == bool
    np.testing.assert_equal(both["mask"], info["action_mask"] == 1)


def test_bytes_that_rescaling_has_destroyed_are_refused_and_the_cure_works():
    wrappers = gym.wrappers
    squeezed = wrappers.RescaleObservation(gym.make("Canfield-v0"), 0, 1)
    batch = wrappers.vector.RescaleObservation(gym.make_vec("Canfield-v0", 2), 0, 1)
    for env in (squeezed, wrappers.FrameStackObservation(squeezed, 2), batch):
        with pytest.raises(CanfieldError, match="DtypeObservation"):
            MaskInObservation(env)
    floats = wrappers.DtypeObservation(gym.make("Canfield-v0"), np.float32)
    both, _ = MaskInObservation(wrappers.RescaleObservation(floats, 0, 1)).reset(seed=0)
    assert len(np.unique(both["observations"])) > 34


def test_wrapping_twice_or_with_one_key_is_refused():
    with pytest.raises(CanfieldError, match="is a Box"):
        MaskInObservation(MaskInObservation(gym.make("Canfield-v0")))
    with pytest.raises(CanfieldError, match="both be 'x'"):
        MaskInObservation(gym.make("Canfield-v0"), "x", "x")


def test_what_is_no_environment_is_refused():
    with pytest.raises(CanfieldError, match="wraps a Gymnasium environment"):
        MaskInObservation("Canfield-v0")


def test_a_partial_reset_after_set_state_gives_the_masks_of_the_restored_games():
    envs, other = MaskInObservation(gym.make_vec("Canfield-v0", 3)), gym.make_vec("Canfield-v0", 3)
    envs.reset(seed=0)
    other.reset(seed=10)
    envs.unwrapped.set_state(other.get_state())
    both, _ = envs.reset(options={"reset_mask": np.array([True, False, False])})
    assert np.array_equal(both["action_mask"], envs.unwrapped.action_masks())
    assert np.array_equal(both["action_mask"][1:], other.action_masks()[1:])
