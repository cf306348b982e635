"""The environment for language models: text in, and text out."""

import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import read_from_shared_memory

from canfield_env.engine.actions import DRAW
from canfield_env.engine.stock import draws_per_pass
from canfield_env.envs.episode import NOTHING
from canfield_env.envs.single import CanfieldEnv
from canfield_env.errors import CanfieldError
from canfield_env.game.notation import find_last_move, parse_typed_moves
from canfield_env.game.rules_text import explain_illegal_move, rules_text, sentence

MAX_REPLY_LENGTH = 100_000
MAX_OBSERVATION_LENGTH = 10_000

_HOW_TO_PLAY = (
    "A card is a rank of A23456789TJQK and a suit of CDHS. A move is draw, 7H-home, 7H-space or "
    "7H-8S, which puts 7H on 8S. You may think first, but end your reply with a move on offer, or "
    "its number. The game is lost after {stall_limit} steps without progress: a card leaving the "
    "reserve or the waste, or a new high of cards home."
)
_REACH = "you need not draw: a card that draws can bring to the top may be played at once"
_ENDINGS = {
    "won": "You have won.",
    "no_move": "The game is lost: there is no move.",
    "dead_end": "The game is lost: no more progress is possible.",
    "stalled": "The game is lost: too many steps went by without progress.",
}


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
    A reply of at most 100,000 characters. The last move that it names counts, in any form that
    `canfield play` takes. `draw 9` takes nine steps. A reply that names no legal move changes
    nothing, counts as a step and sets `illegal_action`.

    ## Info
    `moves`, which lists the legal moves, `is_success`, `illegal_action` and `cards_home`. With a
    list of rules there is also `rule_set`.

    ## Versions
    - v0: the first.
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
        episodes, reward, refusal = self._started_episodes(), 0.0, None
        try:
            for move in [] if episodes.ending(0) else self._moves_in(action):
                if move not in self._legal_moves():
                    raise CanfieldError(f"{move} is not on offer: {self._why_illegal(move)}")
                _, _, (move_reward, *_) = episodes.step_alone(episodes.action_of(0, move))
                reward += move_reward
                if episodes.ending(0):
                    break
        except CanfieldError as error:
            if self.settings.illegal == "raise":
                raise
            # It may quote the reply, and the observation space holds only ASCII.
            refusal = sentence(str(error)).encode("ascii", "backslashreplace").decode()
            episodes.step_alone(int(self.action_masks().argmin()))  # a masked action takes a step
        episodes.count_reply(0)
        text, info = self._observe_text([refusal] if refusal else [], illegal=refusal is not None)
        return text, reward, episodes.ending(0) is not None, False, info

    def _elapsed_steps(self) -> int:
        return int(self.episodes.field("replies")[0])

    def _first_observation(self) -> tuple[Any, dict[str, Any]]:
        self.episodes.may_warn = False  # the warning about masked actions is for networks
        how = _HOW_TO_PLAY.format(stall_limit=self.settings.stall_limit)
        if self.settings.stock == "reach":
            how += f" {sentence(_REACH)}"
        return self._observe_text([rules_text(self.episodes.rules_of(0)), how], illegal=False)

    def _observe_text(self, preamble: list[str], illegal: bool) -> tuple[str, dict[str, Any]]:
        """Return the observation, which begins with the paragraphs of `preamble`, and the info."""
        self._show()
        _, mask, (_, _, won, _, cards_home) = self.episodes.step_alone(NOTHING)
        moves, ending = self._legal_moves(), self.episodes.ending(0)
        listed = "  ".join(f"[{number}] {move}" for number, move in enumerate(moves, 1))
        last = _ENDINGS[ending] if ending else f"Moves on offer: {listed}"
        text = "\n\n".join([*preamble, self.episodes.text(0).rstrip(), last])
        info = self._info(mask, won, illegal, cards_home)
        del info["action_mask"]
        return text, {"moves": moves} | info

    def _legal_moves(self) -> list[str]:
        """Return the unmasked moves as text. A finished game has none."""
        actions = [] if self.episodes.ending(0) else np.flatnonzero(self.action_masks()).tolist()
        return [self.describe(action) for action in actions]

    def _moves_in(self, reply: str) -> list[str]:
        """Return the moves that a reply asks for: one move, or several draws."""
        named = find_last_move(reply)
        if named is None:
            raise CanfieldError("your reply names no move")
        moves = parse_typed_moves(named, self._legal_moves(), self.episodes.layout(0))
        return moves[-1:] if self.settings.stock == "reach" else moves

    def _why_illegal(self, move: str) -> str:
        """Explain why a move is masked, from only what the view knows."""
        if self.episodes.is_repeat(0, self.action_of(move)):
            return "it leads back to a position that you have already met"
        game = self.game()
        if self.settings.stock == "reach":
            if self.action_of(move) == DRAW:
                return _REACH
            card, piles = move[:2], game.layout(reveal=True)  # the look has shown the whole stock
            if card in piles.stock + piles.waste:
                for _ in range(2 * draws_per_pass(game.rules.draw)):
                    if card in game.layout().waste[-1:]:
                        break
                    game.play("draw")
                else:
                    return f"draws cannot bring {card} to the top of the waste"
        return explain_illegal_move(move, game.layout(), game.rules)
