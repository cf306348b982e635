"""Playing a chunk of deals with a model's `predict`, behind its wrappers, as in its training."""

from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from canfield_agents.sb3 import Model
from canfield_env.deals import split_deals
from canfield_env.envs.settings import Settings
from canfield_train.benchmark.rollout import Rollout, checked_actions
from canfield_train.benchmark.scored_games import Dealer, ScoredGames
from canfield_train.sb3_env import CanfieldVecEnv

_ENVS = 64


class ModelRollout(Rollout):
    """Plays a chunk in a `VecEnv`, since a model's wrappers and state need one."""

    player: Model

    def check(self) -> None:
        dealer = Dealer(split_deals("train", 1))
        with self.player.seeded(0), closing(self._make_env(dealer, 1)[0]) as env:
            self.player.with_stored_wrappers().check_fits(env, self.settings)

    def play(self, dealer: Dealer, chunk_number: int) -> None:
        # To lose only the game that failed, without a second try, play one game at a time.
        count = 1 if self.on_error == "lose" else min(_ENVS, len(dealer.deals))
        seed = int(np.random.SeedSequence([self.seed, chunk_number]).generate_state(1)[0])
        with self.player.seeded(seed):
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
            actions, state = self.player.predict(
                env, observations, state, starts, self.deterministic
            )
            if isinstance(env.action_space, gym.spaces.Discrete):
                actions = checked_actions(actions, env.num_envs, int(env.action_space.n))
            observations, _, starts, _ = env.step(actions)

    def _make_env(self, dealer: Dealer, count: int) -> tuple[VecEnv, ScoredGames]:
        """Make `count` environments behind the model's wrappers. Also return the first's games."""
        wrappers = self.player.with_stored_wrappers().wrappers
        env: VecEnv
        if wrappers.env_wrapper is None:
            games = ScoredGames(dealer, self.settings, count)
            is_float = getattr(self.player.observation_space, "dtype", None) == np.float32
            env = CanfieldVecEnv(games, dtype="float32" if is_float else None)
        else:
            singles = [_single_env(dealer, self.settings) for _ in range(count)]
            games = singles[0].unwrapped.episodes
            env = DummyVecEnv([partial(wrappers.around_env, each) for each in singles])
        return wrappers.around_vec_env(env), games


def _single_env(dealer: Dealer, settings: Settings) -> Any:
    env: Any = gym.make(
        settings.sized_encoding.env_id, disable_env_checker=True, **settings.to_json()
    )
    env.unwrapped.episodes = ScoredGames(dealer, settings, 1)
    return env
