"""Many games under the same settings: what the environments and the benchmark stand on."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from canfield_env.cards import parse_deal
from canfield_env.deals.streams import stream_deal
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.stock import LOOK_PRESSES
from canfield_env.envs import kernels
from canfield_env.envs.encodings.card_features import OBSERVATION_SIZE
from canfield_env.envs.episode import ENDINGS, PLAYING, EpisodeState, begin, deal_cards, options_for
from canfield_env.envs.kernels import Step, blank_step
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.game.game import Game, engine_state, play_action
from canfield_env.game.notation import card_names, move_names, parse_move
from canfield_env.game.piles import Layout, layout_of
from canfield_env.game.replay import replay
from canfield_env.jit.structs import Array
from canfield_env.jit.threads import Workers

MAX_ENVS = 1_000_000
MAX_THREADS = 1024

_LOOK = ["draw"] * LOOK_PRESSES
_LEAST_ROOM = 32


class EpisodeBatch:
    """`count` games. Each must be started, from a deal or its stream, before the first step.

    With `play_repeats`, a move that the mask hides only as a repeat is played all the same.
    """

    def __init__(
        self,
        settings: Settings,
        count: int,
        *,
        threads: int = 1,
        play_repeats: bool = False,
        step_limit: int = 0,
    ) -> None:
        self.settings = settings
        self.count = whole_number("num_envs", count, 1, MAX_ENVS)
        self._workers = Workers(whole_number("threads", threads, 1, MAX_THREADS))
        self._episodes = EpisodeState.array(count)
        self._episodes["options"] = options_for(
            settings, play_repeats=play_repeats, step_limit=step_limit
        )
        self._histories = np.zeros((count, 2 * _LEAST_ROOM, 2), np.int64)
        self._logs = np.zeros((count, 8 * _LEAST_ROOM), np.int16)
        self._room = 0  # steps for which the histories and logs surely have room
        self._openings: dict[int, list[str]] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Kernels are looked up by the dtype's identity, which unpickling loses.
        self.__dict__ = state | {"_episodes": state["_episodes"].view(EpisodeState.dtype)}

    @property
    def finished(self) -> Array:
        return np.asarray(self._episodes["ending"] != PLAYING)

    @property
    def steps(self) -> Array:
        """How many steps each episode has taken."""
        return self._episodes["steps"].copy()

    def set_stream(self, row: int, key: int, first: int = 0) -> None:
        """Deal this episode's games from the stream `key`, from its deal number `first`."""
        self._episodes["stream"][row], self._episodes["dealt"][row] = key, first

    def deal(self, rows: Array) -> None:
        """Start the next game of each of these episodes' streams."""
        self._skip_unwinnable(rows)
        kernels.deal_episodes(self._episodes, self._histories, rows)

    def start(self, row: int, deal: str | Sequence[int] | Array) -> None:
        """Start a given deal: as text, or as the numbers that `parse_deal` has given."""
        episode = self._episodes[row]
        episode.deal.cards[:] = parse_deal(deal) if isinstance(deal, str) else deal
        deal_cards(episode, self._histories[row])

    def opened_game(self, deal: str, moves: Sequence[str]) -> Game:
        """The game after `moves`, and after the look that `reach` puts before them."""
        if isinstance(moves, str) or not isinstance(moves, Sequence):
            raise CanfieldError(
                f"moves must be a list such as ['draw', '7H-8S'], not {moves!r:.40}"
            )
        game = replay(deal, self.settings.rules, list(moves))
        if self.settings.stock == "press" or game.moves[:LOOK_PRESSES] == _LOOK:
            return game
        return replay(deal, self.settings.rules, _LOOK + game.moves)

    def resume(self, row: int, game: Game) -> None:
        """Go on from an `opened_game`."""
        episode = self._episodes[row]
        episode.position, episode.deal = engine_state(game)
        self._openings[row] = game.moves
        episode.opening = len(self._openings[row])
        begin(episode, self._histories[row])

    def show(self, rows: Array | None = None, into: Step | None = None) -> Step:
        """What all episodes show now; or bring only `rows` of `into` up to date."""
        shown = blank_step(self.count) if into is None else into
        kernels.show_episodes(
            self._episodes, np.arange(self.count) if rows is None else rows, shown
        )
        return shown

    def step(self, actions: Any, *, redeal: bool = False) -> Step:
        """One action an episode. A finished one stays as it is or, with `redeal`, deals again."""
        checked = self._checked(actions)
        if redeal and self.settings.deals == "winnable":
            self._skip_unwinnable(np.flatnonzero(self.finished))
        self._make_room()
        shown = blank_step(self.count)
        arrays = self._episodes, self._histories, self._logs
        self._workers.run(kernels.step_share, self.count, *arrays, checked, redeal, shown)
        return shown

    def step_alone(self, action: int) -> tuple[Array, Array, tuple[float, bool, bool, bool, int]]:
        """`step` for a lone episode and an action inside the space, at a fraction of the cost."""
        if self.settings.illegal == "raise":
            self._checked([action])
        self._make_room()
        observation, mask = np.empty(OBSERVATION_SIZE, np.uint8), np.empty(ACTIONS, np.int8)
        outcome = kernels.step_first_episode(
            self._episodes, self._histories, self._logs, action, observation, mask
        )
        return observation, mask, outcome

    def describe(self, row: int, action: int) -> str:
        return move_names(self._base_rank(row))[action]

    def action_of(self, row: int, move: str) -> int:
        return parse_move(move, self._base_rank(row))

    def ending(self, row: int) -> str | None:
        return ENDINGS[self._episodes[row].ending]

    def layout(self, row: int) -> Layout:
        episode = self._episodes[row]
        return layout_of(episode.position, episode.deal, self.settings.view == "oracle")

    def game(self, row: int) -> Game:
        """The game so far, in the single presses and moves of a person at the table."""
        episode = self._episodes[row]
        names = card_names(self._base_rank(row))
        deal = " ".join([names[card] for card in episode.deal.cards.tolist()])
        plain = episode.opening == (LOOK_PRESSES if self.settings.stock == "reach" else 0)
        opening = _LOOK[: episode.opening] if plain else self._openings[row]
        game = replay(deal, self.settings.rules, opening)
        for action in self._logs[row, : episode.steps].tolist():
            if action >= 0:
                play_action(game, action)
        return game

    def record(self, row: int) -> dict[str, Any]:
        """The game record, with what is needed to take the same steps again."""
        episode = self._episodes[row]
        settings = asdict(self.settings)
        del settings["rules"], settings["illegal"]
        logged = self._logs[row, : episode.steps]
        return self.game(row).record() | {
            "env": settings,
            "opening": int(episode.opening),
            "actions": np.maximum(logged, ~logged).tolist(),
            "ending": self.ending(row),
        }

    def close(self) -> None:
        self._workers.close()

    def _base_rank(self, row: int) -> int:
        return int(self._episodes[row].deal.base_rank)

    def _checked(self, actions: Any) -> Array:
        given = np.asarray(actions)
        if given.shape != (self.count,) or given.dtype.kind not in "iu":
            raise CanfieldError(
                f"expected {self.count} whole numbers as actions, "
                f"not {given.dtype} of shape {given.shape}"
            )
        checked = given.astype(np.int64)
        if (row := kernels.first_outside(checked)) >= 0:
            raise CanfieldError(
                f"action {given[row]} of env {row} is outside the space, 0 to {ACTIONS - 1}"
            )
        raises = self.settings.illegal == "raise"
        if raises and (row := kernels.first_refused(self._episodes, checked)) >= 0:
            where = f" in env {row}" if self.count > 1 else ""
            move = self.describe(row, checked[row])
            raise CanfieldError(f"action {checked[row]} ({move}) is illegal now{where}")
        return checked

    def _make_room(self) -> None:
        """Kernels cannot allocate, so the histories and logs grow here, ahead of need."""
        if self._room == 0:
            # A new game takes a row of its history before its first step.
            remembered = max(int(self._episodes["remembered"].max()), 1)
            steps = int(self._episodes["steps"].max())
            self._histories = _with_room(self._histories, remembered)
            self._logs = _with_room(self._logs, steps)
            self._room = min(self._histories.shape[1] - remembered, self._logs.shape[1] - steps)
        self._room -= 1

    def _skip_unwinnable(self, rows: Array) -> None:
        if self.settings.deals != "winnable":
            return
        from canfield_env.solver.solving import is_winnable  # compiles the solver

        for row in rows:
            episode = self._episodes[row]
            while not is_winnable(stream_deal(episode.stream, episode.dealt), self.settings.rules):
                episode.dealt += 1


def _with_room(rows: Array, used: int) -> Array:
    if rows.shape[1] - used >= _LEAST_ROOM:
        return rows
    return np.concatenate([rows, np.zeros_like(rows)], axis=1)
