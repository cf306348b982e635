"""Playing a `ChatAgent`'s games in threads, so that a stop loses no finished game.

Records are stored in the order of their deals, but games end in any order. So each record also goes
to a second file as soon as its game ends, and resuming takes those that the first file lacks.
"""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from canfield_agents.chat import ChatAgent
from canfield_env.game.records import Record, record_line
from canfield_env.io import naming
from canfield_train.benchmark.records import outcome_of
from canfield_train.benchmark.rollout import Chunk, Played, Rollout
from canfield_train.parallel import CHUNKS_PER_WORKER


class _Stopped(BaseException):
    """Ends a game because the evaluation has stopped. It is no error of the agent's."""


class ChatGames:
    """Plays chunks of one game each.

    Args:
        rollout: Its player is a `ChatAgent`.
        labels: The fields that every record gets.
        file: Gets each record as its game ends.
        finished: The records of games that need not be played, by their deals.
    """

    def __init__(
        self,
        rollout: Rollout,
        labels: dict[str, Any],
        file: Path | None,
        finished: Mapping[str, Record],
    ) -> None:
        self._rollout, self._labels, self._file, self._finished = rollout, labels, file, finished
        self._agent: ChatAgent = rollout.player
        self._writing, self._stopped = threading.Lock(), threading.Event()
        self._errors: list[BaseException] = []

    def play_all(self, chunks: Iterable[Chunk]) -> Generator[Played, None, None]:
        """Yield the games in order. The first error stops all games at their next call."""
        threads, cpu_seconds = self._agent.concurrency, time.process_time()
        with ThreadPoolExecutor(threads) as pool:
            try:
                started = (pool.submit(self._play, chunk) for chunk in chunks)
                pending: deque[Future[Played]] = deque(islice(started, threads * CHUNKS_PER_WORKER))
                while pending:
                    if pending[0].exception():
                        raise self._errors[0]
                    # The process's CPU time cannot be told apart by game, so only its sum is right.
                    before, cpu_seconds = cpu_seconds, time.process_time()
                    yield replace(pending.popleft().result(), cpu_seconds=cpu_seconds - before)
                    pending.extend(islice(started, 1))
            finally:
                self._stopped.set()

    def _play(self, chunk: Chunk) -> Played:
        if record := self._finished.get(chunk[1][0]):
            return Played([outcome_of(record)], [record.fields], is_timed=False)
        agent = copy(self._agent)
        agent.reply, agent.conversations = self._reply, {}
        try:
            played = replace(self._rollout, player=agent)(chunk)
            replies = agent.conversations[0].replies
            played.outcomes = [played.outcomes[0]._replace(replies=len(replies))]
            played.records = [record | {"replies": replies} for record in played.records]
            if self._file is not None:
                with self._writing, naming(self._file), self._file.open("ab") as file:
                    file.write(record_line(played.records[0] | self._labels))
        except BaseException as error:
            self._errors.append(error)
            self._stopped.set()
            raise
        return played

    def _reply(self, messages: Any) -> Any:
        if self._stopped.is_set():
            raise _Stopped
        return self._agent.reply(messages)
