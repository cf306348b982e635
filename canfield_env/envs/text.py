"""The environment for language models: text in, and text out."""

import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector.utils import read_from_shared_memory

from canfield_env.envs.chat import ENDINGS, REACH, Choice, choice_in, instructions, position_text
from canfield_env.envs.episode import NOTHING
from canfield_env.envs.single import CanfieldEnv
from canfield_env.errors import CanfieldError
from canfield_env.game.rules_text import rules_text, sentence

MAX_REPLY_LENGTH = 100_000
MAX_OBSERVATION_LENGTH = 10_000

_HOW_TO_PLAY = (
    "A card is a rank of A23456789TJQK and a suit of CDHS. A move is draw, 7H-home, 7H-space or "
    "7H-8S, which puts 7H on 8S. You may think first, but end your reply with a move on offer, or "
    "its number. The game is lost after {stall_limit} steps without progress: a card leaving the "
    "reserve or the waste, or a new high of cards home."
)


class Reply(gym.spaces.Text):
    """The action space: any text that is not too long. The character set is only for sampling."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(x) <= self.max_length


class Prompt(gym.spaces.Text):
    """The observation space: a `Text` that `AsyncVectorEnv` can read from shared memory."""


class _SharedPrompts(Sequence[str]):
    """The texts that shared memory holds now. A deep copy is a tuple of them.

    `AsyncVectorEnv` reads its shared memory once, and returns a deep copy of the result at each
    step. That suits an array, which is a view, but plain `Text` would stay at its first value.
    """

    def __init__(self, read: Callable[[], tuple[str, ...]]) -> None:
        self._read = read

    def __len__(self) -> int:
        return len(self._read())

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __deepcopy__(self, memo: Any) -> tuple[str, ...]:
        return self._read()


@read_from_shared_memory.register(Prompt)
def _read_prompts(space: Prompt, shared_memory: Any, n: int = 1) -> _SharedPrompts:
    read_text: Any = read_from_shared_memory.dispatch(gym.spaces.Text)
    return _SharedPrompts(partial(read_text, space, shared_memory, n))


class CanfieldTextEnv(CanfieldEnv):
    """Canfield in words. It takes the options of `CanfieldEnv`, but for `encoding`.

    ## Observation
    All that the view knows, and the legal moves, numbered from 1. The rules come first after a
    reset, and the reason after a refused reply.

    ## Action
    A reply of at most 100,000 characters, best ended with a line such as `Move: 7H-8S`. It is
    played whole or not at all. `draw 9` takes nine steps. A reply that is unclear or illegal
    changes nothing, counts as a step and sets `illegal_action`.

    ## Info
    `moves`, which lists the legal moves, `move`, which is the one that was read or None,
    `is_success`, `illegal_action` and `cards_home`. With a list of rules there is also `rule_set`.

    ## Versions
    - v1: a prompt that explains the game, names each pile and groups the stock by draws.
    - v0: the table as `canfield play` prints it.
    """

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        if options.get("encoding", "cards") != "cards":
            raise CanfieldError("the text environment has no choice of encoding")
        super().__init__(render_mode, **options)
        stamped, charset = self.settings.stamped, string.printable
        self.observation_space = stamped(Prompt(MAX_OBSERVATION_LENGTH, charset=charset))
        self.action_space = stamped(Reply(MAX_REPLY_LENGTH, min_length=0, charset=charset))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play the move that a reply names. Raises if the reply is not a string, or is too long."""
        if not isinstance(action, str):
            raise CanfieldError(f"a reply is text, such as '7H-8S', not {action!r:.40}")
        if len(action) > MAX_REPLY_LENGTH:
            raise CanfieldError(
                f"the reply has {len(action):,} characters, over the limit of {MAX_REPLY_LENGTH:,}"
            )
        episodes, reward = self._started_episodes(), 0.0
        choice = Choice([], None) if episodes.ending(0) else choice_in(action, episodes, 0)
        if choice.refusal and self.settings.illegal == "raise":
            raise CanfieldError(choice.refusal)
        for each in choice.actions:  # a game that ends on the way ignores the rest
            reward += episodes.step_alone(each)[2][0]
        episodes.count_reply(0)
        text, info = self._observe_text(choice)
        return text, reward, episodes.ending(0) is not None, False, info

    def _elapsed_steps(self) -> int:
        return int(self.episodes.field("replies")[0])

    def _first_observation(self) -> tuple[Any, dict[str, Any]]:
        self.episodes.may_warn = False  # the warning about masked actions is for networks
        text, info = self._observe_text(Choice([], None))
        return f"{self._instructions()}\n\n{text}", info

    def _observe_text(self, choice: Choice) -> tuple[str, dict[str, Any]]:
        self._show()
        _, mask, (_, _, won, _, cards_home) = self.episodes.step_alone(NOTHING)
        info = self._info(mask, won, choice.refusal is not None, cards_home)
        del info["action_mask"]
        moves = {"moves": self.episodes.legal_moves(0), "move": choice.move}
        return self._position_text(choice.refusal), moves | info

    def _instructions(self) -> str:
        how = _HOW_TO_PLAY.format(stall_limit=self.settings.stall_limit)
        how += f" {sentence(REACH)}" * (self.settings.stock == "reach")
        return f"{rules_text(self.episodes.rules_of(0))}\n\n{how}"

    def _position_text(self, refusal: str | None) -> str:
        moves, ending = enumerate(self.episodes.legal_moves(0), 1), self.episodes.ending(0)
        listed = "  ".join(f"[{number}] {move}" for number, move in moves)
        last = ENDINGS[ending] if ending else f"Moves on offer: {listed}"
        return "\n\n".join(filter(None, [refusal, self.episodes.text(0).rstrip(), last]))


class CanfieldTextEnvV1(CanfieldTextEnv):
    """`CanfieldText-v1`, which differs from v0 only in its prompt."""

    def _instructions(self) -> str:
        return instructions(self.episodes, 0)

    def _position_text(self, refusal: str | None) -> str:
        return position_text(self.episodes, 0, refusal)
