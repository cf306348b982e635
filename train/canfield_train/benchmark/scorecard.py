"""The benchmark as an environment, for a loop of the user's own."""

import json
import os
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from canfield_env import ENV_IDS
from canfield_env.deals.streams import DealsLike, choose_deals
from canfield_env.envs.settings import Settings, default_stall_limit
from canfield_env.errors import CanfieldError, one_of
from canfield_env.game.records import record_line, refuse_a_persons_games
from canfield_env.io import FilePath, atomic_writer, claim_file, refuse_to_overwrite
from canfield_train.benchmark.results import Entry, Result
from canfield_train.benchmark.scored_games import Dealer, ScoredGames
from canfield_train.benchmark.tally import Outcome, Tally, winnable_among

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

_BATCH_OPTIONS = ("threads", "max_episode_steps")


class Scorecard:
    """Deals the benchmark's games to its environments, each once and in order, and scores them.

    A game that is cut short is lost, but a `reset` before a game's first step deals it again. Once
    all are dealt, the environments get training deals, which do not count.

    Args:
        env_id: Such as `CanfieldMoves-v0`.
        split: `test` by default. Choose among agents on `validation`.
        games: How many of the split's first deals to play; 20,000 by default.
        deals: A deals file or a list of deals, in place of a split.
        winnable_only: Pass over the deals that are not known to be winnable.
        **options: Those of the environment, such as `rules` and `view`.
    """

    def __init__(
        self,
        env_id: str = "Canfield-v0",
        *,
        split: str | None = None,
        games: int | None = None,
        deals: DealsLike | None = None,
        winnable_only: bool = False,
        **options: Any,
    ) -> None:
        self._env_id = one_of("id", str(env_id).removeprefix("canfield_env:"), tuple(ENV_IDS))
        self._options: dict[str, Any] = options | {"deals": "winnable" if winnable_only else "any"}
        self._settings = settings = _fit_to_score(ENV_IDS[self._env_id] | self._options)
        if isinstance(deals, list | tuple) and any(isinstance(each, Mapping) for each in deals):
            raise CanfieldError("a scorecard plays whole games, not a pool: give plain deals")
        self._inputs = deals, options.get("rules")
        chosen = choose_deals(deals, games, split)
        self._deals = winnable_among(chosen, settings.rules) if winnable_only else chosen
        self._entry = Entry.of("agent", settings)
        self._tally = Tally(self._entry)
        # Games end in any order, so their records wait on disk.
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the scorecard)
        weakref.finalize(self, self._spool.close)
        self._offsets = np.zeros(len(self._deals), np.int64)
        self._dealer = Dealer(self._deals, self._keep, wants_records=True)

    @property
    def done(self) -> bool:
        """Whether every game has ended."""
        return self._dealer.done

    def make(self, **options: Any) -> gym.Env[Any, Any]:
        """An environment, as from `gym.make`. The `options` are such as `render_mode`."""
        env = gym.make(self._env_id, **self._with(options))
        self._deal_to(env.unwrapped, {})
        return env

    def make_vec(self, num_envs: int, **options: Any) -> gym.vector.VectorEnv[Any, Any, Any]:
        """A batch, as from `gym.make_vec`. The `options` are such as `autoreset_mode`."""
        if gym.spec(self._env_id).vector_entry_point is None:
            modes = {name: options.pop(name) for name in {"autoreset_mode"} & options.keys()}
            return gym.vector.SyncVectorEnv([lambda: self.make(**options)] * num_envs, **modes)
        mode = "vector_entry_point"
        envs = gym.make_vec(self._env_id, num_envs, mode, **self._with(options))
        self._deal_to(envs, options)
        return envs

    def make_sb3_env(self, num_envs: int, **options: Any) -> "VecEnv":
        """A batch, as from `make_sb3_env`. The `options` are such as `dtype`."""
        from canfield_train.sb3_env import make_sb3_env  # needs torch

        if gym.spec(self._env_id).vector_entry_point is None:
            raise CanfieldError(f"{self._env_id} has no batch for SB3")
        of_the_id: dict[str, Any] = ENV_IDS[self._env_id]
        envs = make_sb3_env(num_envs, **of_the_id | self._with(options))
        self._deal_to(envs, options)
        return envs

    def result(self, name: str | None = None, **how: Any) -> Result:
        """What `evaluate` would return. It is an error before `done`.

        Args:
            name: The agent's name, here and in the records that `save` writes.
            **how: The `seed` of your loop, and whether it was `deterministic`, for the record.
        """
        if not self.done:
            raise CanfieldError(
                f"only {self._dealer.finished:,} of the {len(self._deals):,} games have ended: "
                "play on until the scorecard is done"
            )
        for key in how:
            one_of("argument", key, ("seed", "deterministic"))
        self._entry = replace(self._entry, agent=name or self._entry.agent, **how).checked()
        return replace(self._tally.result(deals=self._deals.name), **vars(self._entry))

    def save(self, path: FilePath, name: str | None = None, **how: Any) -> None:
        """Write one record a deal, in order, for `canfield compare`. See `result` for the rest."""
        labels = self.result(name, **how).labels()
        refuse_to_overwrite(path, *self._inputs)
        with claim_file(path):
            refuse_a_persons_games(path)
            with atomic_writer(path) as file:
                for offset in map(int, self._offsets):
                    self._spool.seek(offset)
                    file.write(record_line(json.loads(self._spool.readline()) | labels))

    def _with(self, options: Mapping[str, Any]) -> dict[str, Any]:
        for name in options.keys() & vars(self._settings).keys() | options.keys() & {"rules"}:
            raise CanfieldError(f"{name} is part of the task: give it to Scorecard itself")
        return self._options | dict(options)

    def _deal_to(self, env: Any, options: Mapping[str, Any]) -> None:
        batch = {name: options[name] for name in _BATCH_OPTIONS if name in options}
        usual = env.episodes
        env.episodes = ScoredGames(self._dealer, usual.settings, usual.count, **batch)
        usual.close()

    def _keep(self, place: int, outcome: Outcome, record: dict[str, Any] | None) -> None:
        self._tally.add(outcome, self._deals.number_at(place))
        self._offsets[place] = self._spool.seek(0, os.SEEK_END)
        self._spool.write(record_line(record or {}))


def _fit_to_score(options: Mapping[str, Any]) -> Settings:
    settings = Settings.choose(**options)
    if len(set(settings.rule_sets)) > 1:
        raise CanfieldError("a scorecard is for one set of rules, not a list of them")
    usual = default_stall_limit(settings.stock, settings.rule_sets)
    if settings.stall_limit != usual:
        raise CanfieldError(
            f"the benchmark's stall_limit is {usual} for every agent, not {settings.stall_limit}"
        )
    return settings
