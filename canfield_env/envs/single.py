"""The Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from canfield_env.engine.actions import ACTIONS
from canfield_env.envs import common
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.settings import Settings
from canfield_env.envs.viewer import Renderer
from canfield_env.game.game import Game
from canfield_env.jit.structs import Array

_ONLY_ROW = np.zeros(1, np.int64)


class CanfieldEnv(gym.Env[Array, Any]):
    """Canfield solitaire: build all 52 cards onto four foundations, up in suit from a base rank.

    ## Options
    - `rules`: `"standard"`, `"strict"`, `"published"`, `"published-whole"`, a TOML file or `Rules`.
    - `view`: `"memory"` holds all that has been seen, `"table"` only what is face up now, and
      `"oracle"` everything, which is unfair.
    - `stock`: under `"press"`, `draw` is an action. Under `"reach"`, the default for views with
      memory, one action presses until its card is on top of the waste and plays it.
    - `repeats`: `"mask"`, the default for views with memory, hides moves back to a position met
      since a card last left the reserve or the waste. `"allow"` masks by the rules alone.
    - `reward`: `"progress"` or `"win"`.
    - `stall_limit`: steps without progress that lose the game; 64 under `reach`, 96 under `press`.
    - `illegal`: with `"flag"` a masked action changes nothing and counts as a step. Or `"raise"`.
    - `deals`: `"any"`, or `"winnable"` for only those that the solver has won.

    ## Observation
    1,105 bytes: 21 features for each card, then 13 of the whole game (see `envs.layout`). Card
    `4 * rank + suit` has its rank counted from the base, and its suit in the order C D H S.

    ## Actions
    `4 * card + destination`, where 0 is home, 1 and 2 are the card's two hosts and 3 is a space.
    Action 208 is `draw`. The mask is never empty: with no move to make, it offers `draw` alone.

    ## Reward
    1 for the win. `progress` adds 0.5 / 13 for each card that leaves the reserve and 0.25 / 51 for
    each card that goes home, and takes that back for a card that comes down again.

    ## Ending
    `terminated` on a win, when there is no move, when the view shows that no progress is possible,
    and at the stall limit. Progress is a card leaving the reserve or the waste, or a new high of
    cards home since then. Nothing truncates.

    ## Info
    `action_mask`, `is_success`, `illegal_action` and `cards_home`, at every step.

    ## Reset options
    `deal` starts from a given deal, and `moves` from that deal after those moves.

    ## Render modes
    `ansi` is text, `rgb_array` a picture of 720 x 960, and `human` that picture in a window.

    ## Versions
    - v0: the first.
    """

    metadata = {"render_modes": list(common.RENDER_MODES), "render_fps": common.RENDER_FPS}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = common.checked_render_mode(render_mode)
        self.observation_space = common.observation_space()
        self.action_space = gym.spaces.Discrete(ACTIONS)
        self._episodes = EpisodeBatch(Settings.choose(**options), 1)
        self._renderer = Renderer()
        self._started = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        seed, options = common.checked_seed(seed), options or {}
        common.check_option_names(options, ("deal", "moves"))
        game = common.requested_game(self._episodes, options.get("deal"), options.get("moves"))
        super().reset(seed=seed)
        if seed is not None or not self._started:
            common.seed_stream(self._episodes, 0, seed)
        if game is None:
            self._episodes.deal(_ONLY_ROW)
        else:
            self._episodes.resume(0, game)
        self._started = True
        if self.render_mode == "human":
            self.render()
        shown = self._episodes.show(_ONLY_ROW)
        return shown.observations[0], _info(shown.masks[0], False, False, int(shown.cards_home[0]))

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, mask, outcome = self._in_play().step_alone(common.checked_action(action))
        reward, terminated, won, illegal, cards_home = outcome
        if self.render_mode == "human":
            self.render()
        return observation, reward, terminated, False, _info(mask, won, illegal, cards_home)

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() needs a render_mode, as in gym.make(..., render_mode='ansi')")
            return None
        fps = self.metadata["render_fps"]
        return self._renderer.render(self._in_play(), self.render_mode, fps)[0]

    def close(self) -> None:
        self._renderer.close()

    def action_masks(self) -> Array:
        """1 for each action on offer, as int8."""
        mask: Array = self._in_play().show(_ONLY_ROW).masks[0]
        return mask

    def describe(self, action: Any) -> str:
        """The move that an action makes in this deal, such as `7H-8S`."""
        return self._in_play().describe(0, common.checked_action(action))

    def action_of(self, move: str) -> int:
        """The inverse of `describe`."""
        return self._in_play().action_of(0, move)

    def game(self) -> Game:
        """A copy of the game so far. It holds hidden cards: search its `sample_hidden` games."""
        return self._in_play().game(0)

    def record(self) -> dict[str, Any]:
        """The record of the game so far, ready for `json.dumps`."""
        return self._in_play().record(0)

    def _in_play(self) -> EpisodeBatch:
        if not self._started:
            raise gym.error.ResetNeeded("there is no game yet: call reset() first")
        return self._episodes


def _info(mask: Array, won: bool, illegal: bool, cards_home: int) -> dict[str, Any]:
    return {
        "action_mask": mask,
        "is_success": won,
        "illegal_action": illegal,
        "cards_home": cards_home,
    }
