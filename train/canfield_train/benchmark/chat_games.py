"""Playing a `ChatAgent`'s games in threads, so that a stop loses no finished game.

Records are stored in the order of their deals, but games end in any order. So each record also goes
to a second file as soon as its game ends, and resuming takes those that the first file lacks.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from canfield_agents.chat import ChatAgent
from canfield_env.cards import deal_text
from canfield_env.game.records import Record, parse_record, read_records, record_line
from canfield_env.io import FilePath, is_file, naming
from canfield_train.benchmark.records import check_same_evaluation, difference, outcome_of
from canfield_train.benchmark.rollout import Chunk, Played, Rollout
from canfield_train.parallel import CHUNKS_PER_WORKER


class _Stopped(BaseException):
    """Ends a game because the evaluation has stopped. It is no error of the agent's."""


class ChatGames:
    """Plays chunks of one game each.

    Args:
        rollout: Its player is a `ChatAgent`.
        labels: The fields that every record gets.
        journal: The first file, if records are stored.
    """

    def __init__(self, rollout: Rollout, labels: dict[str, Any], journal: str | None) -> None:
        # A refused reply is a masked action, which needs no warning.
        self._rollout, self._labels = replace(rollout, may_warn=False), labels
        self._file = None if journal is None else Path(f"{journal}.ahead")
        self._finished: dict[str, Record] = {}  # games that need not be played, by their deals
        self._agent: ChatAgent = rollout.player
        self._writing, self._stopped = threading.Lock(), threading.Event()
        self._errors: list[BaseException] = []

    def prepare(self, resume: bool, out: FilePath | None) -> None:
        """Empty the second file. With `resume`, take its finished games and those of `out`."""
        same = self._labels, self._rollout.settings
        if self._file is not None and self._file.exists():
            content = self._file.read_bytes() if resume else b""
            content = content[: content.rfind(b"\n") + 1]  # a kill may cut the last line short
            for number, line in enumerate(content.splitlines(), 1):
                record = parse_record(line, self._file, number)
                check_same_evaluation(self._file, record, deal := deal_text(record.deal), *same)
                self._finished[deal] = record
            os.truncate(self._file, len(content))
        if resume and out is not None and is_file(out) and Path(out).stat().st_size:
            for record in read_records(out):  # calls cost, so none is made twice
                if not difference(record, deal := deal_text(record.deal), *same):
                    self._finished[deal] = record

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
        if self._file is not None:
            self._file.unlink(missing_ok=True)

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
