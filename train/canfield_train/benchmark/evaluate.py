"""The benchmark: one agent plays a fixed list of deals to the end."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from tqdm import tqdm

from canfield_agents.loading import as_agent, files_of, load_agent
from canfield_agents.protocol import Agent
from canfield_env.deals.streams import Deals, DealsLike, choose_deals
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, one_of, whole_number
from canfield_env.files import FilePath, cache_folder
from canfield_env.game.records import record_line, refuse_a_persons_games
from canfield_env.outputs import (
    atomic_writer,
    hidden_beside,
    is_stream,
    locked,
    refuse_to_overwrite,
)
from canfield_env.rules import Rules, RulesLike
from canfield_train.benchmark.journal import open_journal
from canfield_train.benchmark.results import Entry, Result, error_notes
from canfield_train.benchmark.resuming import played_once
from canfield_train.benchmark.rollout import Played, Rollout
from canfield_train.benchmark.tally import Tally, shipped_verdict
from canfield_train.benchmark.timing import write_timing
from canfield_train.parallel.processes import ChunkMap, chunked, local_map

BATCH_SIZE = 500
MAX_BATCH_SIZE = 100_000


def evaluate(
    agent: Agent | FilePath | Callable[[Any, Any], Any] | Any,
    *,
    rules: RulesLike | None = None,
    view: str | None = None,
    stock: str | None = None,
    encoding: str | None = None,
    split: str | None = None,
    deals: DealsLike | None = None,
    games: int | None = None,
    winnable_only: bool = False,
    deterministic: bool | None = None,
    seed: int = 0,
    on_error: str = "lose",
    out: FilePath | None = None,
    name: str | None = None,
    workers: int = 1,
    map_chunks: ChunkMap | None = None,
    progress: bool = False,
) -> Result:
    """Play an agent on the benchmark.

    Args:
        agent: An `Agent`, a name for `load_agent`, a live SB3 model, or a function from a batch of
            observations and masks to actions.
        rules: This, `view`, `stock` and `encoding` default to the agent's own, and else to the
            environment's.
        view: See `rules`.
        stock: See `rules`.
        encoding: See `rules`.
        split: `test` by default. Choose among agents on `validation`.
        deals: A deals file or a list of deals, in place of a split.
        games: How many of the split's first deals to play; 20,000 by default.
        winnable_only: Pass over the deals that are not known to be winnable.
        deterministic: Whether a policy takes its best move. By default it does, unless repeats
            are allowed, where it samples so as not to go round in a circle.
        seed: For sampling, and for random tie-breaks.
        on_error: With `lose`, an exception or an illegal move loses that game alone. With `raise`,
            the first one stops the evaluation.
        out: Gets one record a deal, once all are played. If the evaluation is stopped, the same
            call goes on from there.
        name: The agent's name in the result and the records.
        workers: How many processes play. It changes no result.
        map_chunks: Spreads the games in place of `workers`, and works like `map`.
        progress: Whether to show a progress bar in a terminal.
    """
    refuse_to_overwrite(out, rules, deals)
    chosen = choose_deals(deals, games, split)
    if isinstance(agent, str | os.PathLike):
        refuse_to_overwrite(out, *files_of(os.fspath(agent)))
        name = name or os.fspath(agent)
        agent = load_agent(agent, rules=rules, view=view, stock=stock)
    terms = Terms(rules, view, stock, encoding, winnable_only, deterministic, seed, on_error)
    evaluation = Evaluation.of(agent, name, terms, chosen, out)
    result = evaluation.run(workers, map_chunks, progress)
    evaluation.finish()
    return result


@dataclass(frozen=True)
class Terms:
    """What `evaluate` is asked for. None leaves it to the agent."""

    rules: RulesLike | None = None
    view: str | None = None
    stock: str | None = None
    encoding: str | None = None
    winnable_only: bool = False
    deterministic: bool | None = None
    seed: int = 0
    on_error: str = "lose"

    def settings_for(self, agent: Agent) -> Settings:
        """What is asked for, else the agent's own choice, else the environment's default."""
        view, encoding = (
            agent.view if self.view is None else self.view,
            getattr(agent, "encoding", None),
        )
        # What an agent with memory prefers needs memory.
        keeps_habits = view != "table" or agent.view == "table"
        settings = Settings.choose(
            rules=(getattr(agent, "rules", None) or "standard")
            if self.rules is None
            else self.rules,
            view=view,
            stock=agent.stock if self.stock is None and keeps_habits else self.stock,
            repeats=getattr(agent, "repeats", None) if keeps_habits else None,
            deals="winnable" if self.winnable_only else "any",
            encoding=self.encoding or encoding or "cards",
        )
        if encoding not in (None, settings.encoding):
            raise CanfieldError(
                f"this agent reads the encoding {encoding!r}, not {self.encoding!r}"
            )
        return settings


@dataclass(frozen=True)
class Evaluation:
    """One that has been checked, and is ready to run."""

    entry: Entry
    rollout: Rollout
    deals: Deals
    batch_size: int
    out: FilePath | None
    journal: Path | None

    @classmethod
    def of(
        cls,
        player: Any,
        name: str | None,
        terms: Terms,
        deals: Deals,
        out: FilePath | None = None,
        always_resume: bool = False,
    ) -> Self:
        agent = as_agent(player)
        settings, budget = terms.settings_for(agent), getattr(agent, "budget", None)
        entry = Entry(
            agent=name or getattr(player, "__name__", type(player).__name__),
            rules=settings.rules,
            view=settings.view,
            stock=settings.stock,
            repeats=settings.repeats,
            encoding=settings.encoding,
            budget=budget if type(budget) is int else None,
            winnable_only=terms.winnable_only,
        )
        if terms.deterministic not in (None, True, False):
            raise CanfieldError(
                f"deterministic must be True or False, not {terms.deterministic!r:.40}"
            )
        labels = {"agent": entry.agent} | ({} if entry.budget is None else {"budget": entry.budget})
        rollout = Rollout(
            agent,
            settings,
            labels=None if out is None else labels,
            seed=whole_number("seed", terms.seed, 0),
            deterministic=terms.deterministic,
            raises=one_of("on_error", terms.on_error, ("lose", "raise")) == "raise",
        )
        # The chunks are the same however they are spread, and so are the agent's batches.
        size = whole_number(
            "batch_size", getattr(agent, "batch_size", BATCH_SIZE), 1, MAX_BATCH_SIZE
        )
        journal = None
        if out is not None and not is_stream(out):
            journal = hidden_beside(out, "unfinished")
        elif always_resume and (folder := cache_folder()):
            command = ascii((Path.cwd(), asdict(entry), terms.seed, deals.name))
            journal = folder / "unfinished" / hashlib.sha256(command.encode()).hexdigest()[:32]
        return cls(entry, rollout, deals, size, out, journal)

    def run(self, workers: int, map_chunks: ChunkMap | None, progress: bool) -> Result:
        with ExitStack() as stack:
            file = journal = None
            if self.out is not None:
                stack.enter_context(locked(self.out))
                refuse_a_persons_games(self.out)
                file = stack.enter_context(atomic_writer(self.out))
            deals = (
                _winnable(self.deals, self.entry.rules) if self.entry.winnable_only else self.deals
            )
            spread = map_chunks or stack.enter_context(local_map(workers))
            chunks = chunked(deals, self.batch_size)
            if self.journal is not None:
                with suppress(CanfieldError):  # the same command is running, and has that journal
                    journal = stack.enter_context(open_journal(self.journal))
            played = (
                played_once(journal, self.rollout, chunks, spread)
                if journal
                else spread(self.rollout, chunks)
            )
            hidden = None if progress else True  # None hides it where stderr is not a terminal
            bar = tqdm(
                total=len(deals), desc=self.entry.agent, unit="game", leave=False, disable=hidden
            )
            result = _gather(played, self.entry, deals, file, stack.enter_context(bar))
        if self.out is not None:
            write_timing(self.out, result)
        for note in error_notes(result, result.agent):
            warnings.warn(note, stacklevel=3)
        return result

    def finish(self) -> None:
        """The result has been delivered, so there is nothing left to go on from."""
        if self.journal is not None:
            self.journal.unlink(missing_ok=True)


def _winnable(deals: Deals, rules: Rules) -> Deals:
    def can_be_won(deal: str) -> bool:
        if verdict := shipped_verdict(deal, rules):
            return verdict == "won"
        from canfield_env.solver.solving import is_winnable  # which would slow every start

        return is_winnable(deal, rules)

    numbers = np.flatnonzero(np.fromiter(map(can_be_won, deals), np.bool_))
    if len(numbers) == 0:
        raise CanfieldError(f"none of the {deals.name} is known to be winnable")
    return deals.only(numbers)


def _gather(
    chunks: Iterable[Played], entry: Entry, deals: Deals, file: BinaryIO | None, bar: "tqdm[Any]"
) -> Result:
    tally, total = Tally(entry), Played()
    for played in chunks:
        for outcome in played.outcomes:
            tally.add(outcome, deals.number_at(len(tally)))
        if file is not None:
            file.writelines(map(record_line, played.records))
        total.seconds += played.seconds
        total.cpu_seconds += played.cpu_seconds
        total.retried_turns += played.retried_turns
        total.first_error = total.first_error or played.first_error
        bar.update(len(played.outcomes))
    return tally.result(
        deals=deals.name,
        seconds_a_game=total.seconds / len(tally),
        cpu_seconds_a_game=total.cpu_seconds / len(tally),
        first_error=total.first_error,
        retried_turns=total.retried_turns,
    )
