"""What an agent is, and what it is told."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from canfield_env.envs import chat
from canfield_env.envs.batch import EpisodeBatch, State
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game
from canfield_env.rules import Rules


class Agent(Protocol):
    """A player of many games at once.

    Four more attributes are optional, and no others are read: `rules` and `repeats`, which it plays
    unless it is told otherwise, the `encoding` that it reads, and `batch_size`, the most games that
    it wants in one turn.
    """

    @property
    def view(self) -> str:
        """`table`, `memory` or `oracle`."""

    @property
    def stock(self) -> str | None:
        """`press`, `reach`, or None for the game's default."""

    def act(self, turn: "Turn") -> ArrayLike:
        """One action for each row of `turn`. Each does what it does in the environment."""


@dataclass(frozen=True, eq=False)
class Turn:
    """What the player knows in each unfinished game, one game a row. It may change the arrays."""

    observations: NDArray[Any]
    """Of shape (games, observation size), as the environment gives them."""
    masks: NDArray[np.bool_]
    """Of shape (games, actions), and true for the legal actions."""
    slots: NDArray[np.intp]
    """Each game's index in the batch, which stays the same until the game ends."""
    steps: NDArray[np.intp]
    """Actions taken so far. At 0, a new game has taken the slot."""
    rules: Rules
    view: str
    stock: str
    _sample_game: Callable[[int, int], Game] = field(repr=False)
    _episodes: EpisodeBatch = field(repr=False)
    _seed: int = 0
    encoding: str = "cards"
    deterministic: bool = True
    """Whether a policy should take its best move, and not sample one."""

    @classmethod
    def of(
        cls,
        episodes: EpisodeBatch,
        shown: Step,
        slots: NDArray[np.intp],
        sample_game: Callable[[int, int], Game],
        seed: int = 0,
        deterministic: bool | None = None,
    ) -> Self:
        """The turn of the games at `slots` of a batch, whose observations are in `shown`."""
        settings = episodes.settings
        return cls(
            observations=shown.observations[slots],
            masks=shown.masks[slots].astype(np.bool_),
            slots=slots.copy(),
            steps=episodes.field("steps")[slots],
            rules=settings.rules,
            view=settings.view,
            stock=settings.stock,
            encoding=settings.encoding,
            deterministic=is_deterministic(settings) if deterministic is None else deterministic,
            _sample_game=sample_game,
            _episodes=episodes,
            _seed=seed,
        )

    def __len__(self) -> int:
        return len(self.slots)

    def seeds(self, seed: int = 0) -> NDArray[np.uint64]:
        """64 random bits a row, from `seed`, the row's observation and its step alone."""
        return _digest(self.observations, self.steps, seed + self._seed)

    def game(self, row: int, seed: int = 0) -> Game:
        """A `Game` to search: the row's position, with the cards that it cannot see shuffled."""
        if self.view == "table":
            raise CanfieldError("a game to search needs a view with memory, not 'table'")
        bits = _digest(self.observations[[row]], self.steps[[row]], seed + self._seed)
        return self._sample_game(int(self.slots[row]), int(bits[0]))

    def state(self, seed: int = 0) -> State:
        """The turn's games, exact but for their unseen cards, which are dealt again.

        It is for `set_state` of a batch that is made with the turn's `env_options`.
        """
        if self.view == "table":
            raise CanfieldError("a state to search needs a view with memory, not 'table'")
        return self._episodes.get_state(self.slots, self.seeds(seed).view(np.int64))

    @property
    def env_options(self) -> dict[str, Any]:
        """The options of these games, for `gym.make_vec("Canfield-v0", ...)`."""
        return self._episodes.settings.to_json()

    def action_of(self, row: int, move: str) -> int:
        """The action for a move such as `7H-8S` in the row's game."""
        return self._episodes.action_of(int(self.slots[row]), move)

    def text(self, row: int) -> str:
        """All that the view knows of the row's game, as the render mode `ansi` shows it."""
        return self._episodes.text(int(self.slots[row]))

    def moves(self, row: int) -> list[str]:
        """The row's legal moves, as text for `action_of`."""
        return self._episodes.legal_moves(int(self.slots[row]))

    def messages(self, row: int, refusal: str | None = None) -> list[chat.Message]:
        """The prompt of `CanfieldText-v1` for the row's game, as two chat messages."""
        return chat.messages(self._episodes, int(self.slots[row]), refusal)

    def choice_in(self, row: int, reply: str) -> chat.Choice:
        """The `actions` that a reply to that prompt plays, and any `refusal`."""
        return chat.choice_in(reply, self._episodes, int(self.slots[row]))


def is_deterministic(settings: Settings) -> bool:
    """Whether a policy takes its best move by default. With repeats, that could go in circles."""
    return settings.repeats == "mask"


def _digest(observations: NDArray[Any], steps: NDArray[np.intp], seed: int) -> NDArray[np.uint64]:
    """Hash each row's observation and step, with `seed`, to 64 bits."""
    observations = np.ascontiguousarray(observations).view(np.uint8)
    rows, width = observations.shape
    padded = np.zeros((rows, -(-width // 8) * 8), np.uint8)
    padded[:, :width] = observations
    words = padded.view("<u8")
    salts = _mix(np.arange(1, words.shape[1] + 1, dtype=np.uint64))
    mixed = _mix(words ^ salts).sum(axis=1, dtype=np.uint64)
    return _mix(_mix(mixed + steps.astype(np.uint64)) ^ np.uint64(seed % 2**64))


def _mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
