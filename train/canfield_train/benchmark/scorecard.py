"""The benchmark as an environment, for a loop of the user's own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NoReturn

import gymnasium as gym
import numpy as np

from canfield_env import ENV_IDS
from canfield_env.cards import parse_deal
from canfield_env.deals import Deals, DealsLike, choose_deals, splits_by_deal
from canfield_env.envs.episode import NOTHING
from canfield_env.envs.settings import Settings, default_stall_limit
from canfield_env.errors import CanfieldError, one_of
from canfield_env.game.records import AGENT_RECORDS, record_line
from canfield_env.io import FilePath, open_output, refuse_to_overwrite
from canfield_env.jit.structs import Array
from canfield_train.benchmark.result import Result, Tally
from canfield_train.benchmark.scored_games import ONE_PROCESS, Dealer, Entry, Outcome, ScoredGames
from canfield_train.benchmark.verdicts import winnable_among
from canfield_train.parallel import chunked
from canfield_train.tables import counted

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

_REPLAYED_AT_ONCE = 500


class Scorecard:
    """Deals the benchmark's games to its environments, each once and in order, and scores them.

    A card scores one agent. Its environments may be played in several threads, one in each. Once
    all games are dealt, they get training deals that do not count, and `info["scored"]` is false.

    Args:
        env_id: Such as `CanfieldMoves-v0`.
        split: `test` by default. Choose among agents on `validation`.
        games: How many of the split's first deals to play; 20,000 by default.
        deals: A deals file or a list of deals, in place of a split.
        winnable_only: Skip the deals that are not known to be winnable.
        unfinished: What becomes of a game that a `reset` or a `close` cuts short. With `raise`,
            the card gives no result. With `lose`, that game is lost. A game that has had no step
            is dealt again.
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
        unfinished: str = "raise",
        **options: Any,
    ) -> None:
        self._env_id = one_of("id", str(env_id).removeprefix("canfield_env:"), tuple(ENV_IDS))
        self._unfinished = one_of("unfinished", unfinished, ("raise", "lose"))
        self._options: dict[str, Any] = options | {"deals": "winnable" if winnable_only else "any"}
        self._settings = _benchmark_settings(ENV_IDS[self._env_id] | self._options)
        if isinstance(deals, list | tuple) and any(isinstance(each, Mapping) for each in deals):
            raise CanfieldError("a scorecard plays whole games, not a pool: give plain deals")
        self._source_of_deals = deals
        chosen = choose_deals(deals, games, split)
        self._splits = [split or "test"] if deals is None else _splits_that_hold(chosen)
        self._deals = winnable_among(chosen, self._settings.rules) if winnable_only else chosen
        self._entry = Entry.of("agent", self._settings)
        self._dealer = Dealer(self._deals)

    @property
    def done(self) -> bool:
        """Whether every game has ended."""
        return self._dealer.done

    @property
    def undealt(self) -> int:
        """How many games no environment has begun. At 0, another `reset` gets no scored game."""
        return len(self._dealer.undealt)

    def make(self, **options: Any) -> gym.Env[Any, Any]:
        """Make an environment, as `gym.make` does, with `options` such as `render_mode`."""
        env = gym.make(self._env_id, **self._env_options(options))
        self._deal_to(env.unwrapped)
        return _LoseWhenTruncated(env) if options.get("max_episode_steps") else env

    def make_vec(self, num_envs: int, **options: Any) -> gym.vector.VectorEnv[Any, Any, Any]:
        """Make a vector environment, as `gym.make_vec` does, with `options` such as `threads`."""
        if gym.spec(self._env_id).vector_entry_point is None:
            modes = {name: options.pop(name) for name in {"autoreset_mode"} & options.keys()}
            return gym.vector.SyncVectorEnv([lambda: self.make(**options)] * num_envs, **modes)
        envs = gym.make_vec(
            self._env_id, num_envs, "vector_entry_point", **self._env_options(options)
        )
        self._deal_to(envs, options.get("threads", 1))
        return envs

    def make_sb3_env(self, num_envs: int, **options: Any) -> "VecEnv":
        """Make an SB3 `VecEnv`, as `make_sb3_env` does, with `options` such as `dtype`."""
        from canfield_train.sb3_env import make_sb3_env  # needs torch

        if gym.spec(self._env_id).vector_entry_point is None:
            raise CanfieldError(f"{self._env_id} has no vector environment for SB3")
        defaults: dict[str, Any] = ENV_IDS[self._env_id]
        envs = make_sb3_env(num_envs, **defaults | self._env_options(options))
        self._deal_to(envs, options.get("threads", 1))
        return envs

    def result(self, name: str | None = None, **how: Any) -> Result:
        """Return the score, as `evaluate` would. It is an error before `done`.

        Args:
            name: The agent's name, here and in the records that `save` writes.
            **how: The `seed` of your loop, and whether it was `deterministic`, for the record.
        """
        cut_short = len(self._dealer.cut_short)
        if cut_short and self._unfinished == "raise":
            raise CanfieldError(
                f"a reset or a close cut {counted(cut_short, 'game')} short, so the "
                "score would be too low. A vector environment begins each new game by itself, so "
                "reset it only once, and call evaluate_policy only once. To count such games as "
                'lost, make the Scorecard with unfinished="lose"'
            )
        if not self.done:
            raise CanfieldError(
                f"only {len(self._dealer.outcomes):,} of the {len(self._deals):,} games have "
                "ended: play on until the scorecard is done"
            )
        for key in how:
            one_of("argument", key, ("seed", "deterministic"))
        self._entry = replace(self._entry, agent=name or self._entry.agent, **how).checked()
        tally = Tally(self._entry, self._deals.number_at)
        for index in range(len(self._deals)):
            tally.add(self._dealer.outcomes[index])
        return tally.result(self._deals.name)

    def save(self, path: FilePath, name: str | None = None, **how: Any) -> None:
        """Write one record a deal, in order, for `canfield compare`. The rest is as in `result`."""
        labels = self.result(name, **how).labels()
        refuse_to_overwrite(path, self._source_of_deals)
        with open_output(path, AGENT_RECORDS) as file:
            for indices in chunked(range(len(self._deals)), _REPLAYED_AT_ONCE):
                file.writelines(record_line(record | labels) for record in self._replay(indices))

    def __reduce__(self) -> NoReturn:
        raise CanfieldError(ONE_PROCESS)

    def _env_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options for a new environment of this card, or raise if it can have none."""
        self._dealer.check_process()
        if self.done:
            raise CanfieldError(
                "every game of this scorecard has been played: make a new Scorecard for each agent"
            )
        for name in options.keys() & {"rules", *vars(self._settings)}:
            raise CanfieldError(f"{name} is part of the task: give it to Scorecard itself")
        return self._options | dict(options)

    def _deal_to(self, env: Any, threads: int = 1) -> None:
        """Put the card's games in the place of an environment's own."""
        own = env.episodes
        env.episodes = _CardGames(
            self._dealer,
            own.settings,
            own.count,
            threads=threads,
            max_episode_steps=own.max_episode_steps,
        )
        own.close()
        # A model keeps this stamp, so one that learns here is marked as trained on these deals.
        env.episodes.stamp = stamp = own.stamp | {"seen_splits": self._splits}
        for name in ("observation_space", "action_space"):
            getattr(env, f"single_{name}", getattr(env, name)).canfield = stamp

    def _replay(self, indices: list[int]) -> Iterator[dict[str, Any]]:
        """Take the same actions again, and return those games' records in order."""
        dealer = Dealer(self._deals.only(indices), wants_records=True)
        games = ScoredGames(dealer, self._settings, len(indices))
        games.may_warn = False
        games.deal(np.arange(games.count))
        for actions in zip_longest(*(self._dealer.records[i] for i in indices), fillvalue=NOTHING):
            games.advance(np.array(actions, np.int64))
        games.close()  # which ends the games that were cut short
        return (dealer.records[index] for index in range(games.count))


def _benchmark_settings(options: Mapping[str, Any]) -> Settings:
    """Return an environment's settings, or raise if they are not a task of the benchmark."""
    settings = Settings.choose(**options)
    if len(set(settings.rule_sets)) > 1:
        raise CanfieldError("a scorecard is for one set of rules, not a list of them")
    usual = default_stall_limit(settings.stock, settings.rule_sets)
    if settings.stall_limit != usual:
        raise CanfieldError(
            f"the benchmark's stall_limit is {usual} for every agent, not {settings.stall_limit}"
        )
    return settings


def _splits_that_hold(deals: Deals) -> list[str]:
    splits = (splits_by_deal().get(bytes(parse_deal(deal))) for deal in deals)
    return sorted(set(filter(None, splits)))


class _CardGames(ScoredGames):
    """The games of a scorecard's environment, whose only record is their actions.

    `Scorecard.save` replays those. Whole records would take as long as the games, and 2 kB each.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.has_extra_infos = True
        self._was_scored = np.zeros(self.count, np.bool_)  # stays true once the game has ended

    def deal(self, rows: Array) -> None:
        super().deal(rows)
        self._was_scored[rows] = self.scored[rows]

    def extra_infos(self) -> dict[str, Array]:
        return super().extra_infos() | {"scored": self._was_scored.copy()}

    def _report_finished(self) -> None:
        self._dealer.count_step(bool(self.scored.any()))
        super()._report_finished()

    def _record_to_report(self, row: int, outcome: Outcome, forfeit: dict[str, str]) -> bytes:
        return self.actions_of(row).tobytes()


class _LoseWhenTruncated(gym.Wrapper[Any, Any, Any, Any]):
    """Ends a game at the card's own `max_episode_steps`, which only `TimeLimit` knows of."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated:
            self.get_wrapper_attr("episodes").forfeit(0, "truncated")
        return observation, reward, terminated, truncated, info
