"""Hints from the strongest fair agent that is installed and knows the rules."""

from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from typing import NamedTuple

import numpy as np

from canfield_agents.loading import load_agent
from canfield_agents.protocol import Agent, Turn
from canfield_env.engine.stock import look_presses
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
        stock = "press" if rules.passes else "reach"
        self._name, self._agent = _strongest(rules, stock)
        self._episodes = EpisodeBatch(Settings.choose(rules, "memory", stock, "mask"), 1)
        self._deal = ""
        self._line: list[str] = []  # the person's moves, and those that the agent has added
        self._taken_over_at = 0

    def __call__(self, game: Game) -> Advice:
        # The agent is shown a deal that fits what the person has seen, never the true one.
        guess, rules = game.sample_hidden(0), game.rules
        position, _ = engine_state(guess)
        may_look = position.unturned and not rules.passes
        if may_look and position.waste % rules.draw == 0:
            look = ("draw",) * ceil(len(guess.layout().stock) / rules.draw)
            return Advice(f"Hint: {_in_words(look)}. Seeing the whole stock costs nothing.", look)
        ahead = self._plan(guess)
        if may_look and ahead[:1] in ([], ["draw"]):
            return Advice("Hint: draw, to see the rest of the stock.", ("draw",))
        if not ahead:
            return Advice(f"The {self._name} agent sees no way forward from here.")
        return Advice(f"Hint from {self._name}: {_in_words(ahead)}", tuple(ahead))

    def _plan(self, guess: Game) -> list[str]:
        """Draws up to a move or a card not yet seen, or nothing if the agent's episode is over."""
        episodes, moves = self._episodes, guess.moves
        followed = len(moves) >= self._taken_over_at and self._line[: len(moves)] == moves
        if guess.deal != self._deal or not followed:
            opening = moves if guess.rules.passes else _with_the_look(guess).moves
            episodes.start(0, episodes.checked_start(guess.deal, opening))
            self._deal, self._line, self._taken_over_at = guess.deal, moves, len(moves)
        unseen = engine_state(guess)[0].unturned if guess.rules.passes else 0
        while True:
            ahead = self._line[len(moves) :]
            for at, move in enumerate(ahead):
                if move != "draw":
                    return ahead[: at + 1]
            if ahead and episodes.field("position")["unturned"][0] < unseen:
                return ahead
            if episodes.finished[0]:
                return []
            self._line = self._line + self._step()

    def _step(self) -> list[str]:
        episodes = self._episodes
        shown, before = episodes.show(), episodes.game(0)
        turn = Turn.of(episodes, shown, np.arange(1), lambda _, seed: before.sample_hidden(seed))
        episodes.step(np.reshape(self._agent.act(turn), 1))
        return episodes.game(0).moves[len(before.moves) :]


def _in_words(moves: Sequence[str]) -> str:
    draws = moves.count("draw")
    drawing = [f"draw {'once' if draws == 1 else f'{draws} times'}"] if draws else []
    return ", then ".join([*drawing, *moves[draws:]])


def _strongest(rules: Rules, stock: str) -> tuple[str, Agent]:
    for name in TRAINED:
        with suppress(CanfieldError, ImportError):  # it cannot play these rules, or lacks an extra
            return name, load_agent(name, rules=rules, view="memory", stock=stock)
    return UNTRAINED, load_agent(UNTRAINED, rules=rules)


def _with_the_look(game: Game) -> Game:
    """The same position, reached by a player who went through the stock first, as agents do."""
    looked = Game(game.deal, game.rules)
    for move in ["draw"] * look_presses(game.rules.draw) + game.moves:
        # The look sets off the automatic move, which may take a card that the person moved.
        if move in looked.legal_moves():
            looked.play(move)
    return looked
