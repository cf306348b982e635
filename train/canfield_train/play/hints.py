"""Hints from the strongest fair agent that is installed and knows the rules."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from canfield_agents.loading import load_agent
from canfield_agents.protocol import Agent, Turn
from canfield_env.engine.stock import CARDS_PER_PRESS, LOOK_PRESSES
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, engine_state
from canfield_env.rules import Rules

TRAINED = ("planner", "ppo")
UNTRAINED = "tips"


class Advice(NamedTuple):
    text: str
    moves: tuple[str, ...] = ()
    """The steps of a hint: any draws, and at most one other move after them."""
    rows: Sequence[Sequence[str]] = ()
    """Figures that go with the text, with their header first."""

    @property
    def move(self) -> str | None:
        return self.moves[0] if self.moves else None

    def after(self, move: str) -> "Advice | None":
        """What is left of a hint once a move is made; None if it is done, or was not followed."""
        rest = self.moves[1:]
        if move != self.move or not rest:
            return None
        return Advice(self.text.replace(_in_words(self.moves), _in_words(rest)), rest)


class Hinter:
    """While the person follows the hints, the agent plays one episode, and so never circles."""

    def __init__(self, rules: Rules) -> None:
        self._episodes = EpisodeBatch(
            Settings.choose(rules, "memory", "reach"), 1, play_repeats=True
        )
        self._deal = ""
        self._line: list[str] = []  # the person's moves, and those that the agent has added
        self._taken_over_at = 0

    @cached_property
    def _adviser(self) -> tuple[str, Agent]:
        return _strongest(self._episodes.settings.rules)

    def __call__(self, game: Game) -> Advice:
        # The agent is shown a deal that fits what the person has seen, never the true one.
        guess = game.sample_hidden(0)
        position, _ = engine_state(guess)
        if position.unturned and position.waste % CARDS_PER_PRESS == 0:
            look = ("draw",) * ceil(len(guess.layout().stock) / CARDS_PER_PRESS)
            return Advice(f"Hint: {_in_words(look)}. Seeing the whole stock costs nothing.", look)
        ahead = self._plan(guess)
        if position.unturned and ahead[:1] in ([], ["draw"]):
            return Advice("Hint: draw, to see the rest of the stock.", ("draw",))
        name, _ = self._adviser
        if not ahead:
            return Advice(f"The {name} agent sees no way forward from here.")
        return Advice(f"Hint from {name}: {_in_words(ahead)}", tuple(ahead))

    def _plan(self, guess: Game) -> list[str]:
        """Any draws and then a move, or nothing if the agent's episode is over."""
        moves = guess.moves
        followed = len(moves) >= self._taken_over_at and self._line[: len(moves)] == moves
        if guess.deal != self._deal or not followed:
            self._episodes.start(
                0, self._episodes.checked_start(guess.deal, _with_the_look(guess).moves)
            )
            self._deal, self._line, self._taken_over_at = guess.deal, moves, len(moves)
        if len(self._line) == len(moves) and not self._episodes.finished[0]:
            self._line = self._line + self._step()
        ahead = self._line[len(moves) :]
        return next((ahead[: at + 1] for at, move in enumerate(ahead) if move != "draw"), [])

    def _step(self) -> list[str]:
        episodes = self._episodes
        shown, before = episodes.show(), episodes.game(0)
        turn = Turn.of(episodes, shown, np.arange(1), lambda _, seed: before.sample_hidden(seed))
        _, agent = self._adviser
        episodes.step(np.reshape(agent.act(turn), 1))
        return episodes.game(0).moves[len(before.moves) :]


def _in_words(moves: Sequence[str]) -> str:
    draws = moves.count("draw")
    drawing = [f"draw {'once' if draws == 1 else f'{draws} times'}"] if draws else []
    return ", then ".join([*drawing, *moves[draws:]])


def _strongest(rules: Rules) -> tuple[str, Agent]:
    for name in TRAINED:
        with suppress(CanfieldError, ImportError):  # no weights for these rules, or no extra
            return name, load_agent(name, rules=rules, view="memory", stock="reach")
    return UNTRAINED, load_agent(UNTRAINED, rules=rules)


def _with_the_look(game: Game) -> Game:
    """The same position, reached by a player who went through the stock first, as agents do."""
    looked = Game(game.deal, game.rules)
    for move in ["draw"] * LOOK_PRESSES + game.moves:
        # The look sets off the automatic move, which may take a card that the person moved.
        if move in looked.legal_moves():
            looked.play(move)
    return looked
