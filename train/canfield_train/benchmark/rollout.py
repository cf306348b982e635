"""Playing a chunk of deals to the end. The agent is told only what its view knows."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from canfield_agents.protocol import Agent, Turn
from canfield_env.engine.actions import ACTIONS, DRAW
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, play_action
from canfield_env.jit.structs import Array
from canfield_train.benchmark.tally import Outcome

_LONGEST_ERROR = 500


@dataclass
class Played:
    """A chunk's games, in order. Only the times differ from one run to the next."""

    outcomes: list[Outcome] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    seconds: float = 0.0
    cpu_seconds: float = 0.0


@dataclass(frozen=True)
class Rollout:
    """A function from deals to their games, which can be pickled if the agent can."""

    agent: Agent
    settings: Settings
    labels: dict[str, Any] | None
    """Added to each record. With None, no records are made."""

    def __call__(self, deals: list[str]) -> Played:
        self._load_kernels(deals[0])
        started, cpu_started = time.perf_counter(), time.process_time()
        games = _Games(self.agent, self.settings, deals)
        games.play()
        played = Played(
            seconds=time.perf_counter() - started, cpu_seconds=time.process_time() - cpu_started
        )
        for slot, deal in enumerate(deals):
            ending = games.faults.get(slot) or games.episodes.ending(slot)
            played.outcomes.append(Outcome(deal, ending == "won", games.cards_home(slot), ending))
            if self.labels is not None:
                played.records.append(games.record(slot) | self.labels)
        played.errors = [games.errors[slot] for slot in sorted(games.errors)]
        return played

    def _load_kernels(self, deal: str) -> None:
        """So that compiling them is not counted as the agent's time."""
        episodes = EpisodeBatch(self.settings, 1)
        episodes.start(0, deal)
        episodes.show()
        episodes.step(np.array([DRAW]))


class _Games:
    """All of a chunk's games side by side, one in each slot."""

    def __init__(self, agent: Agent, settings: Settings, deals: list[str]) -> None:
        self._agent = agent
        self.episodes = EpisodeBatch(settings, len(deals), play_repeats=True)
        for slot, deal in enumerate(deals):
            self.episodes.start(slot, deal)
        self.faults: dict[int, str] = {}
        self.errors: dict[int, str] = {}
        self._shown = self.episodes.show()
        self._playing = np.ones(len(deals), np.bool_)
        # An episode cannot be stopped, so a game is set aside as it stands when it is forfeited.
        self._forfeited: dict[int, tuple[int, dict[str, Any]]] = {}
        self._searched: dict[int, Game] = {}

    def play(self) -> None:
        while self._playing.any():
            slots = np.flatnonzero(self._playing)
            actions = np.full(self.episodes.count, DRAW)
            actions[slots] = self._answers(slots)
            self._shown = self.episodes.step(actions)
            for slot in np.flatnonzero(self._playing & self._shown.illegal).tolist():
                self._forfeit(slot, "illegal")
            self._playing &= ~self._shown.terminated
            for slot, game in self._searched.items():
                if self._playing[slot]:
                    play_action(game, int(actions[slot]))

    def cards_home(self, slot: int) -> int:
        if slot in self._forfeited:
            return self._forfeited[slot][0]
        return int(self._shown.cards_home[slot])

    def record(self, slot: int) -> dict[str, Any]:
        return self._forfeited[slot][1] if slot in self._forfeited else self.episodes.record(slot)

    def _answers(self, slots: Array) -> Array:
        try:
            actions = _as_actions(self._agent.act(self._turn(slots)), len(slots))
        except (Exception, SystemExit) as error:
            if len(slots) > 1:
                return np.concatenate([self._answers(slot) for slot in slots[:, None]])
            self.errors[int(slots[0])] = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
            self._forfeit(int(slots[0]), "error")
            return np.array([DRAW])
        outside = (actions < 0) | (actions >= ACTIONS)
        for slot in slots[outside].tolist():
            self._forfeit(slot, "illegal")
        return np.where(outside, DRAW, actions)

    def _turn(self, slots: Array) -> Turn:
        settings = self.episodes.settings
        return Turn(
            observations=self._shown.observations[slots],
            masks=self._shown.masks[slots].astype(np.bool_),
            slots=slots.copy(),
            steps=self.episodes.steps[slots],
            rules=settings.rules,
            view=settings.view,
            stock=settings.stock,
            _sample_game=self._sample_game,
            _action_of=self.episodes.action_of,
        )

    def _sample_game(self, slot: int, seed: int) -> Game:
        if slot not in self._searched:
            self._searched[slot] = self.episodes.game(slot)
        game = self._searched[slot]
        return game.clone() if self.episodes.settings.view == "oracle" else game.sample_hidden(seed)

    def _forfeit(self, slot: int, ending: str) -> None:
        record = self.episodes.record(slot) | {"ending": ending}
        if slot in self.errors:
            record["error"] = self.errors[slot]
        self._forfeited[slot] = self.cards_home(slot), record
        self.faults[slot], self._playing[slot] = ending, False


def _as_actions(answer: Any, rows: int) -> Array:
    actions = np.asarray(answer)
    if actions.size != rows or actions.dtype.kind not in "iu":
        raise CanfieldError(
            f"act must return one whole number for each of the turn's rows, not {answer!r:.60}"
        )
    return actions.reshape(rows).astype(np.int64)
