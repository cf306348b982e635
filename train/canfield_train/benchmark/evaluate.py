"""The benchmark: one agent plays a fixed list of deals to the end."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Self

from tqdm import tqdm

from canfield_agents.loading import as_agent, files_of, load_agent
from canfield_agents.protocol import Agent, is_model
from canfield_env.deals.streams import Deals, DealsLike, choose_deals, suite_index
from canfield_env.errors import CanfieldError, one_of, whole_number
from canfield_env.game.records import record_line, refuse_a_persons_games
from canfield_env.io import (
    FilePath,
    atomic_writer,
    claim_file,
    hidden_beside,
    is_file,
    is_stream,
    refuse_to_overwrite,
)
from canfield_env.rules import RulesLike
from canfield_train.benchmark.journal import open_journal
from canfield_train.benchmark.options import EvalOptions
from canfield_train.benchmark.results import SEEN_NAME, Entry, Result, error_notes
from canfield_train.benchmark.resuming import played_and_kept, played_before
from canfield_train.benchmark.rollout import Played, Rollout
from canfield_train.benchmark.tally import Tally, winnable_among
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
    on_error: str = "raise",
    env_wrapper: Callable[[Any], Any] | None = None,
    vec_env_wrapper: Callable[[Any], Any] | None = None,
    out: FilePath | None = None,
    resume: bool = False,
    name: str | None = None,
    workers: int = 1,
    map_chunks: ChunkMap | None = None,
    progress: bool = False,
) -> Result:
    """Play an agent on the benchmark.

    Args:
        agent: An `Agent`, a name for `load_agent`, a model or policy with SB3's `predict`, or a
            function from a batch of observations and masks to actions.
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
        on_error: With `raise`, an exception or an action outside the space stops the evaluation.
            With `lose` it loses that game, and the agent gets one game at a time.
        env_wrapper: For a model: wraps each environment, as in its training.
        vec_env_wrapper: For a model: wraps the `VecEnv`, as in its training.
        out: Gets one record a deal, once all are played.
        resume: Go on from where the same call, with the same `out`, was stopped.
        name: The agent's name in the result and the records.
        workers: How many processes play. It changes no result.
        map_chunks: Spreads the games in place of `workers`, and works like `map`.
        progress: Whether to show a progress bar in a terminal.
    """
    refuse_to_overwrite(out, rules, deals)
    chosen, files = choose_deals(deals, games, split), []
    if isinstance(agent, str | os.PathLike):
        files = files_of(os.fspath(agent))
        refuse_to_overwrite(out, *files)
        name = name or os.fspath(agent)
        agent = load_agent(agent, rules=rules, view=view, stock=stock)
    options = EvalOptions(
        rules=rules,
        view=view,
        stock=stock,
        encoding=encoding,
        winnable_only=winnable_only,
        deterministic=deterministic,
        seed=seed,
        on_error=one_of("on_error", on_error, ("raise", "lose")),
        env_wrapper=env_wrapper,
        vec_env_wrapper=vec_env_wrapper,
    )
    evaluation = Evaluation.of(agent, name, options, chosen).writing(out, resume, files)
    result = evaluation.run(workers, map_chunks, progress)
    evaluation.finish()
    return result


@dataclass(frozen=True)
class Evaluation:
    """One that has been checked, and is ready to run."""

    entry: Entry
    rollout: Rollout
    deals: Deals
    batch_size: int
    out: FilePath | None = None
    journal: Path | None = None
    """Holds the games played so far, for `resume`."""
    resume: bool = False
    agent_files: tuple[Path, ...] = ()

    @classmethod
    def of(cls, player: Any, name: str | None, options: EvalOptions, deals: Deals) -> Self:
        agent: Any = as_agent(player)
        kind = Rollout
        if is_model(agent):
            from canfield_train.benchmark.model_rollout import ModelRollout  # needs torch

            agent, kind = agent.behind(options.env_wrapper, options.vec_env_wrapper), ModelRollout
        elif options.env_wrapper or options.vec_env_wrapper:
            raise CanfieldError("wrappers are for a model with predict. Other agents get a Turn")
        settings, budget = options.settings_for(agent), getattr(agent, "budget", None)
        deterministic = options.deterministic
        if deterministic is None:  # where repeats are allowed, the best move could go in circles
            deterministic = settings.repeats == "mask" or not getattr(agent, "samples", True)
        entry = Entry.of(
            name or getattr(player, "__name__", type(player).__name__),
            settings,
            budget=budget if type(budget) is int else None,
            seed=whole_number("seed", options.seed, 0),
            deterministic=deterministic,
            seen_in_training=_overlap(deals, getattr(agent, "seen_splits", ())),
            unfinished_run=getattr(agent, "unfinished_run", False) is True,
        )
        if entry.seen_in_training:
            deals = replace(deals, name=SEEN_NAME)
        rollout = kind(agent, settings, False, options.seed, bool(deterministic), options.on_error)
        rollout.check()
        # The chunks are the same however they are spread, and so are the agent's batches.
        size = getattr(agent, "batch_size", BATCH_SIZE)
        return cls(entry, rollout, deals, whole_number("batch_size", size, 1, MAX_BATCH_SIZE))

    def writing(self, out: FilePath | None, resume: bool, agent_files: Iterable[Path]) -> Self:
        """The same, with its records written to `out`."""
        can_resume = out is not None and not is_stream(out)
        if resume and not can_resume:
            raise CanfieldError("to resume, give --out, beside which the games so far are kept")
        journal = hidden_beside(out, "unfinished") if out is not None and can_resume else None
        rollout = replace(self.rollout, wants_records=out is not None)
        return replace(self.keeping(journal, resume, agent_files), rollout=rollout, out=out)

    def keeping(self, journal: Path | None, resume: bool, agent_files: Iterable[Path]) -> Self:
        return replace(self, journal=journal, resume=resume, agent_files=tuple(agent_files))

    def run(self, workers: int, map_chunks: ChunkMap | None, progress: bool) -> Result:
        with ExitStack() as stack:
            file, deals = None, self.deals
            if self.out is not None:
                stack.enter_context(claim_file(self.out))
                refuse_a_persons_games(self.out)
                file = stack.enter_context(atomic_writer(self.out))
            if self.entry.winnable_only:
                deals = winnable_among(deals, self.entry.rules)
            played = self._play(deals, map_chunks or stack.enter_context(local_map(workers)), stack)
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

    def _play(self, deals: Deals, spread: ChunkMap, stack: ExitStack) -> Iterator[Played]:
        chunks = enumerate(chunked(deals, self.batch_size))
        if self.journal is None:
            return spread(self.rollout, chunks)
        stack.callback(_remove_if_empty, self.journal)
        journal, about = stack.enter_context(open_journal(self.journal)), self._about()
        earlier = played_before(journal, self.journal, about, chunks) if self.resume else ()
        return chain(earlier, played_and_kept(journal, about, self.rollout, chunks, spread))

    def _about(self) -> dict[str, Any]:
        """What must be the same for an evaluation to go on, by the name that a message uses."""
        digest = hashlib.sha256()
        for path in sorted(filter(is_file, self.agent_files)):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        about = vars(self.entry) | {
            "rules": self.entry.rules.to_json(),
            "on_error": self.rollout.on_error == "lose",
            "version of the agent's files": digest.hexdigest(),
        }
        return dict(json.loads(json.dumps(about)))


def _remove_if_empty(journal: Path) -> None:
    if is_file(journal) and journal.stat().st_size == 0:
        journal.unlink()


def _overlap(deals: Deals, seen_splits: Iterable[str]) -> bool:
    """Whether these may be among the deals of the splits that an agent trained on."""
    return any(
        deals.name.startswith(f"{split} deals")
        or (split == "test" and any(suite_index(deal) is not None for deal in deals))
        for split in seen_splits
    )


def _gather(
    chunks: Iterable[Played], entry: Entry, deals: Deals, file: BinaryIO | None, bar: "tqdm[Any]"
) -> Result:
    tally, labels, seconds, cpu_seconds = Tally(entry), entry.labels(), 0.0, 0.0
    for played in chunks:
        for outcome in played.outcomes:
            tally.add(outcome, deals.number_at(len(tally)))
        if file is not None:
            file.writelines(record_line(record | labels) for record in played.records)
        seconds, cpu_seconds = seconds + played.seconds, cpu_seconds + played.cpu_seconds
        bar.update(len(played.outcomes))
    return tally.result(
        deals=deals.name,
        seconds_a_game=seconds / len(tally),
        cpu_seconds_a_game=cpu_seconds / len(tally),
    )
