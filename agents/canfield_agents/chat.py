"""`ChatAgent`: a function from chat messages to a reply, as an agent."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache

from canfield_agents.protocol import Turn
from canfield_env.envs.chat import Message
from canfield_env.errors import CanfieldError, whole_number

MAX_CONCURRENCY = 1024


@dataclass
class _Conversation:
    """What is kept of one game between its steps."""

    replies: list[str] = field(default_factory=list)
    refusal: str | None = None  # of the last reply
    actions: list[int] = field(default_factory=list)  # of the last reply, and not yet taken


class ChatAgent:
    """Plays by a language model, with the prompt and the parser of `CanfieldText-v1`.

    It contacts nothing itself. `evaluate` plays `concurrency` games at once, each in a thread, and
    keeps every reply in the game's record.

    Args:
        reply: Gets a system message with the rules and a user's message with the position, each a
            dict of `role` and `content`. It returns the model's text, and may be async.
        concurrency: The most calls of `reply` that are in progress at once.
        view: `memory`, `table` or `oracle`, as in the environment.
        stock: `press` or `reach`. By default it follows from the view and the rules.
    """

    encoding = "cards"
    batch_size = 1

    def __init__(
        self,
        reply: Callable[[list[Message]], str | Awaitable[str]],
        concurrency: int = 1,
        view: str = "memory",
        stock: str | None = None,
    ) -> None:
        if not callable(reply):
            raise CanfieldError(f"reply must be a function of messages, not {reply!r:.40}")
        self.reply, self.view, self.stock = reply, view, stock
        self.concurrency = whole_number("concurrency", concurrency, 1, MAX_CONCURRENCY)
        self.conversations: dict[int, _Conversation] = {}  # by slot

    def act(self, turn: Turn) -> list[int]:
        return [self._next_action(turn, row) for row in range(len(turn))]

    def _next_action(self, turn: Turn, row: int) -> int:
        slot = int(turn.slots[row])
        if turn.steps[row] == 0 or slot not in self.conversations:
            self.conversations[slot] = _Conversation()
        so_far = self.conversations[slot]
        if not so_far.actions:
            so_far.replies.append(self._ask(turn.messages(row, so_far.refusal)))
            so_far.actions, _, so_far.refusal = turn.choice_in(row, so_far.replies[-1])
        return so_far.actions.pop(0)

    def _ask(self, messages: list[Message]) -> str:
        text = self.reply(messages)
        if inspect.isawaitable(text):
            with _starting:
                loop = _event_loop()
            text = asyncio.run_coroutine_threadsafe(_awaited(text), loop).result()
        if not isinstance(text, str):
            raise CanfieldError(f"reply must return text, not {text!r:.60}")
        return text


async def _awaited(text: Awaitable[str]) -> str:
    return await text


_starting = threading.Lock()


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """Return the one loop of all async replies, as a client's connections belong to one loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
