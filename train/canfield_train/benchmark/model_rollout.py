"""Playing a chunk of deals with a model's `predict`, behind its wrappers, as in its training."""

import random
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from canfield_agents.trained.models import Model
from canfield_agents.user_code import failing_as
from canfield_env.deals.streams import split_deals
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_train.benchmark.rollout import Rollout, checked_actions
from canfield_train.benchmark.scored_games import Dealer, ScoredGames
from canfield_train.sb3_env import CanfieldVecEnv

_ENVS = 64


class ModelRollout(Rollout):
    agent: Model

    def check(self) -> None:
        """It must fit these games behind its wrappers."""
        with _seeded(self.agent, 0):
            dealer = Dealer(split_deals("train", 1), lambda *_: None, wants_records=False)
            self._make_env(dealer, 1)[0].close()

    def play(self, dealer: Dealer, chunk_number: int) -> None:
        # A failure of a whole batch could be pinned on one game only by a second try.
        count = 1 if self.on_error == "lose" else min(_ENVS, len(dealer.deals))
        seed = int(np.random.SeedSequence([self.seed, chunk_number]).generate_state(1)[0])
        with _seeded(self.agent, seed):
            env, games = self._make_env(dealer, count)
            with closing(env):
                env.seed(seed)
                while not dealer.done:
                    observations = env.reset()
                    try:
                        self._play_on(env, observations, dealer)
                    except (Exception, SystemExit) as error:
                        self.fail(error, games, 0)

    def _play_on(self, env: VecEnv, observations: Any, dealer: Dealer) -> None:
        state, starts = None, np.ones(env.num_envs, np.bool_)
        while not dealer.done:
            masks = get_action_masks(env) if self.agent.takes_masks else None
            actions, state = self.agent.predict(
                observations, state, starts, self.deterministic, masks
            )
            if isinstance(env.action_space, gym.spaces.Discrete):
                actions = checked_actions(actions, env.num_envs, int(env.action_space.n))
            observations, _, starts, _ = env.step(actions)

    def _make_env(self, dealer: Dealer, count: int) -> tuple[VecEnv, ScoredGames]:
        """The wrapped environments, and the games of the first."""
        model, settings = self.agent, self.settings
        env: VecEnv
        if (wrapper := model.wrappers.env_wrapper) is None:
            games = ScoredGames(dealer, settings, count)
            env = CanfieldVecEnv(games, dtype=model.float_dtype)
        else:
            singles = [_single_env(dealer, settings) for _ in range(count)]
            games = singles[0].unwrapped.episodes
            with failing_as("env_wrapper failed"):
                env = DummyVecEnv([partial(_wrapped, wrapper, each) for each in singles])
        env = model.wrappers.around(env)
        model.check_fits(env, settings)
        return env, games


def _single_env(dealer: Dealer, settings: Settings) -> Any:
    env: Any = gym.make(
        settings.sized_encoding.env_id, disable_env_checker=True, **settings.to_json()
    )
    env.unwrapped.episodes = ScoredGames(dealer, settings, 1)
    return env


def _wrapped(wrapper: Any, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    wrapped = wrapper(env)
    if not isinstance(wrapped, gym.Env) or wrapped.unwrapped is not env.unwrapped:
        raise CanfieldError("it must return a wrapper around the environment that it is given")
    return wrapped


@contextmanager
def _seeded(model: Model, seed: int) -> Iterator[None]:
    """`predict` samples from the global streams, which a training in progress needs back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(gpus), model.borrowed(seed):
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
