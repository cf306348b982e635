"""Playing a chunk of deals to the end. The agent is told only what its view knows."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from canfield_agents.protocol import Agent, Turn
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.episode import NOTHING
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, play_action
from canfield_env.jit.compiler import compiling_time
from canfield_env.jit.structs import Array
from canfield_train.benchmark.tally import Outcome

_LONGEST_ERROR = 500


@dataclass
class Played:
    """A chunk's games, in order. Only the times differ from one run to the next."""

    outcomes: list[Outcome] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)
    first_error: str | None = None
    retried_turns: int = 0
    seconds: float = field(default=0.0, compare=False)
    cpu_seconds: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Rollout:
    """A function from deals to their games, which can be pickled if the agent can."""

    agent: Agent
    settings: Settings
    labels: dict[str, Any] | None
    """Added to each record. With None, no records are made."""
    seed: int = 0
    deterministic: bool | None = None
    raises: bool = False

    def __call__(self, deals: list[str]) -> Played:
        started = np.array([time.perf_counter(), time.process_time()]) - compiling_time()
        games = _Games(self, deals)
        games.play()
        times = np.array([time.perf_counter(), time.process_time()]) - compiling_time() - started
        played, homes = games.played, games.episodes.show().cards_home.tolist()
        played.seconds, played.cpu_seconds = np.maximum(times, 0).tolist()
        for slot, deal in enumerate(deals):
            fault = games.faults.get(slot, {})
            ending = fault.get("ending") or games.episodes.ending(slot)
            played.outcomes.append(Outcome(deal, ending == "won", homes[slot], ending))
            if self.labels is not None:
                played.records.append(games.episodes.record(slot) | fault | self.labels)
        return played


class _Games:
    """All of a chunk's games side by side, one in each slot."""

    def __init__(self, rollout: Rollout, deals: list[str]) -> None:
        self._rollout = rollout
        self.episodes = EpisodeBatch(rollout.settings, len(deals), play_repeats=True)
        for slot, deal in enumerate(deals):
            self.episodes.start(slot, self.episodes.checked_start(deal))
        self.played = Played()
        self.faults: dict[int, dict[str, str]] = {}
        self._shown = self.episodes.show()
        self._playing = np.ones(len(deals), np.bool_)
        self._searched: dict[int, Game] = {}

    def play(self) -> None:
        episodes = self.episodes
        while self._playing.any():
            slots, actions = np.flatnonzero(self._playing), np.full(episodes.count, NOTHING)
            actions[slots] = self._answers(slots)
            actions[~self._playing] = NOTHING
            searched = [slot for slot in self._searched if self._playing[slot]]
            moves = {slot: episodes.move_of(slot, actions[slot]) for slot in searched}
            episodes.advance(actions)
            episodes.show(slots, into=self._shown)
            for slot in np.flatnonzero(self._playing & self._shown.illegal).tolist():
                self._forfeit_as_illegal(slot, actions[slot])
            self._playing &= ~self._shown.terminated
            for slot in filter(self._playing.__getitem__, moves):
                play_action(self._searched[slot], moves[slot])

    def _answers(self, slots: Array) -> Array:
        rollout, episodes = self._rollout, self.episodes
        terms = self._sample_game, rollout.seed, rollout.deterministic
        try:
            turn = Turn.of(episodes, self._shown, slots, *terms)
            actions = _as_actions(rollout.agent.act(turn), len(slots))
        except (Exception, SystemExit) as error:
            if rollout.raises:
                raise
            message = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
            self.played.first_error = self.played.first_error or message
            if len(slots) == 1:
                self._forfeit(int(slots[0]), ending="error", error=message)
                return np.array([NOTHING])
            actions = np.concatenate([self._answers(slot) for slot in slots[:, None]])
            self.played.retried_turns += bool(self._playing[slots].all())
            return actions
        allowed = (actions >= 0) & (actions < episodes.encoding.actions)
        if episodes.settings.encoding != "cards":  # an empty slot would make a move
            allowed &= self._shown.masks[slots, np.where(allowed, actions, 0)] != 0
        for row in np.flatnonzero(~allowed).tolist():
            self._forfeit_as_illegal(int(slots[row]), actions[row])
        return actions

    def _sample_game(self, slot: int, seed: int) -> Game:
        if slot not in self._searched:
            self._searched[slot] = self.episodes.game(slot)
        game = self._searched[slot]
        return game.clone() if self.episodes.settings.view == "oracle" else game.sample_hidden(seed)

    def _forfeit_as_illegal(self, slot: int, action: int) -> None:
        if self._rollout.raises:
            raise CanfieldError(f"action {action} is illegal here:\n{self.episodes.text(slot)}")
        self._forfeit(slot, ending="illegal")

    def _forfeit(self, slot: int, **fault: str) -> None:
        self.faults[slot], self._playing[slot] = fault, False


def _as_actions(answer: Any, rows: int) -> Array:
    actions = np.asarray(answer)
    if actions.size != rows or actions.dtype.kind not in "iu":
        raise CanfieldError(
            f"act must return one whole number for each of the turn's rows, not {answer!r:.60}"
        )
    return actions.reshape(rows).astype(np.int64)
