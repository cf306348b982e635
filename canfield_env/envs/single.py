"""The single Gymnasium environment: a thin layer on an `EpisodeBatch` of one game."""

import gc
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from canfield_env.envs import common
from canfield_env.envs.batch import EpisodeBatch, State, checked_action
from canfield_env.envs.episode import NOTHING
from canfield_env.envs.settings import Settings
from canfield_env.game.game import Game
from canfield_env.jit.structs import Array

_WRAPPERS_OF_MAKE = PassiveEnvChecker, OrderEnforcing, TimeLimit


class CanfieldEnv(common.BatchEnv, common.PlainSpec, gym.Env[Array, Any]):
    """Canfield solitaire: build all 52 cards onto four foundations, up in suit from a base rank.

    The manual's pages "The environment" and "Observations and actions" have the details.

    ## Options
    - `rules`: a preset's name, a TOML file, a dict of fields or `Rules`; or a list to sample from.
    - `view`: `"memory"` holds all that has been seen, `"table"` only what is face up now, and
      `"oracle"` everything, which is unfair.
    - `stock`: under `"press"`, `draw` is an action. Under `"reach"`, one action draws until its
      card is on top of the waste and plays it.
    - `repeats`: `"mask"` hides moves back to a position already met, and `"allow"` does not.
    - `reward`: `"win"` gives 1 for the win. `"progress"` adds a little for each card that leaves
      the reserve or goes home. `"cards"` gives only 1 / 52 for each card that goes home.
    - `stall_limit`: how many steps without progress lose the game.
    - `illegal`: with `"flag"` a masked action counts as a step and is flagged. Or `"raise"`.
    - `deals`: `"any"`, `"winnable"`, or a list of deals or of dicts of reset options.
    - `encoding`: `"cards"`, or `"moves"`, which suits a network that knows nothing of cards.
    - `extended`: whether the observation has `ExtraGlobal`. `"all"` shows every rule field.

    ## Observation and actions
    Under `cards`, 1,105 bytes: a `CardRow` for each card, then a `Global`. An action is
    `4 * card + destination`, where 0 is home, 1 and 2 are the card's two hosts and 3 is a space.

    Under `moves`, 257 floats: a `MoveGlobal`, then a `MoveRow` for each of the first legal moves.
    An action is a slot in the list of legal moves, and an empty slot plays the first move.

    Under both, the last action is `draw`. With no move to make, the mask allows `draw` alone.

    ## Ending
    `terminated` on a win, when there is no move, when the view shows that no progress is possible,
    and at the stall limit. Nothing truncates.

    ## Info
    `action_mask`, `is_success`, `illegal_action` and `cards_home`, at every step. With a list of
    rules there is also `rule_set`, the index in that list of the game's rules.

    ## Reset options
    `deal` starts from a given deal, and `moves` from that deal after those moves. `rules` says
    which of a list of rules that game is under.

    ## Render modes
    `ansi` is text, `rgb_array` a picture of 720 x 960, and `human` that picture in a window.

    ## Versions
    - v0: the first.
    """

    metadata = {"render_modes": list(common.RENDER_MODES), "render_fps": common.RENDER_FPS}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        super().__init__(EpisodeBatch(Settings.choose(**options), 1), render_mode)
        self._actions = self.episodes.encoding.actions
        self.observation_space, self.action_space = self.settings.spaces()
        self._found_wrappers: list[gym.Wrapper[Any, Any, Any, Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        self._wrappers()  # found once here, and not again by each copy
        return vars(self)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start the first deal of `seed`, the next deal, or the game that `options` gives."""
        seed, starts = common.checked_seed(seed), self._checked_starts({0: options})
        super().reset(seed=seed)
        if seed is None:
            seed = common.implied_seed(self, self._started)
        self._start_games(starts, [seed])
        return self._first_observation()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Take an action. An action outside the space raises `CanfieldError`."""
        checked = checked_action(action, self._actions)
        observation, mask, outcome = self._started_episodes().step_alone(checked)
        reward, terminated, won, illegal, cards_home = outcome
        if self.render_mode == "human":
            self.render()
        return observation, reward, terminated, False, self._info(mask, won, illegal, cards_home)

    def render(self) -> Any:
        """Render the game in the `render_mode`: as text, as uint8 (720, 960, 3), or in a window."""
        if self.render_mode is None:
            gym.logger.warn("render() needs a render_mode, as in gym.make(..., render_mode='ansi')")
        return self._render_each(self.render_mode)[0]

    def close(self) -> None:
        self._close()

    def action_masks(self) -> Array:
        """Return the action mask: int8 (actions,), with a 1 for each legal action."""
        return self._started_episodes().step_alone(NOTHING)[1]

    def describe(self, action: Any) -> str:
        """Return the move that `action` would play now, such as `7H-8S`."""
        return self._started_episodes().describe(0, action)

    def action_of(self, move: str) -> int:
        """Return the action for a `move` such as `7H-8S`. Under `moves` it must be legal now."""
        return self._started_episodes().action_of(0, move)

    def game(self) -> Game:
        """Return a copy of the game so far.

        It holds the hidden cards, so a fair search uses the games of its `sample_hidden`.
        """
        return self._started_episodes().game(0)

    def record(self) -> dict[str, Any]:
        """Return the record of the game so far, ready for `json.dumps`."""
        return self._started_episodes().record(0)

    def get_state(self) -> State:
        """Return an exact snapshot of length 1, with the record and the stream of deals."""
        return self._started_episodes().get_state()

    def set_state(
        self, state: State | Sequence[State], resample: int | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Restore a `state` of length 1, and return the observation and the info.

        The wrappers of `gym.make` follow: no `reset` is needed first, and `max_episode_steps`
        counts from the state's own step.

        Args:
            state: From `get_state` of a single or vector environment with the same options.
            resample: A seed with which to shuffle the cards that the player has never seen.
        """
        self.episodes.set_state(state, resample)
        for wrapper in self._wrappers():
            _resume(wrapper, self._elapsed_steps())
        return self._first_observation()

    def observe(self, view: str | None = None) -> Array:
        """Return this game's observation under another `view`, such as `oracle` for a critic."""
        observation: Array = self._started_episodes().observe(view)[0]
        return observation

    def _elapsed_steps(self) -> int:
        """Return how many calls of `step` this game has taken, which is what `TimeLimit` counts."""
        return int(self.episodes.field("steps")[0])

    def _wrappers(self) -> list[gym.Wrapper[Any, Any, Any, Any]]:
        """Return the wrappers that `gym.make` has put around this environment.

        An environment is never told of them, nor of `max_episode_steps`, and `make_vec` refuses an
        id that registers a wrapper of its own. So this looks through all such wrappers, once.
        """
        if self._found_wrappers is None:
            self._found_wrappers = [
                each
                for each in gc.get_referrers(*_WRAPPERS_OF_MAKE)
                if type(each) in _WRAPPERS_OF_MAKE and _under_make(each) is self
            ]
        return self._found_wrappers

    def _first_observation(self) -> tuple[Array, dict[str, Any]]:
        """Return what `reset` and `set_state` do."""
        self._show()
        observation, mask, (_, _, won, illegal, cards_home) = self.episodes.step_alone(NOTHING)
        return observation, self._info(mask, won, illegal, cards_home)

    def _info(self, mask: Array, won: bool, illegal: bool, cards_home: int) -> dict[str, Any]:
        info = {
            "action_mask": mask,
            "is_success": won,
            "illegal_action": illegal,
            "cards_home": cards_home,
        }
        if self.episodes.has_extra_infos:
            info |= {key: values.item() for key, values in self.episodes.extra_infos().items()}
        return info


def _resume(wrapper: Any, elapsed_steps: int) -> None:
    """Make a wrapper of `gym.make` go on from a restored game. Gymnasium has no public way to."""
    if isinstance(wrapper, TimeLimit):
        wrapper._elapsed_steps = elapsed_steps  # type: ignore[assignment]  # noqa: SLF001
    elif isinstance(wrapper, OrderEnforcing):
        wrapper._has_reset = True  # noqa: SLF001
    elif not wrapper.checked_reset:  # the checker would compare the first steps with a reset
        wrapper.checked_step = wrapper.checked_data_reuse = True


def _under_make(env: Any) -> Any:
    """Return what lies under the wrappers of `gym.make`, or None under one that failed to start."""
    while type(env) in _WRAPPERS_OF_MAKE:
        env = getattr(env, "env", None)
    return env
