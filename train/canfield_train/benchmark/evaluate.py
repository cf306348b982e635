"""The benchmark: one agent plays a fixed list of deals to the end. All scoring comes here."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from tqdm import tqdm

from canfield_agents.chat import ChatAgent
from canfield_agents.loading import load_agent
from canfield_agents.protocol import Agent, is_deterministic
from canfield_agents.spec import AgentSpec
from canfield_env.deals import DealsLike, choose_deals
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, one_of, whole_number
from canfield_env.game.records import AGENT_RECORDS, parse_record, record_line
from canfield_env.io import (
    FilePath,
    append_output,
    is_stream,
    refuse_to_overwrite,
    resumable_output,
)
from canfield_env.rules import RulesLike
from canfield_train.benchmark.chat_games import ChatGames
from canfield_train.benchmark.records import cannot_resume, check_same_evaluation, outcome_of
from canfield_train.benchmark.result import (
    Result,
    Tally,
    error_notes,
    read_timing,
    write_timing,
)
from canfield_train.benchmark.rollout import Chunk, Played, Rollout
from canfield_train.benchmark.scored_games import Entry
from canfield_train.benchmark.verdicts import winnable_among
from canfield_train.parallel import ChunkMap, chunked, local_map
from canfield_train.tables import counted, printable


class Interrupted(KeyboardInterrupt):
    """Ctrl-C in an evaluation. `result` is that of the games that were finished."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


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
    trust: bool = False,
    out: FilePath | None = None,
    journal: FilePath | None = None,
    resume: bool = False,
    name: str | None = None,
    workers: int = 1,
    map_chunks: ChunkMap | None = None,
    progress: bool = False,
) -> Result:
    """Play an agent on the benchmark.

    Args:
        agent: An `Agent`, a name for `load_agent`, a model or policy with SB3's `predict`, a torch
            module as `canfield train` takes one, or a function from a batch of observations and
            masks to actions.
        rules: This, `view`, `stock` and `encoding` default to the agent's own, and else to the
            environment's.
        view: See `rules`.
        stock: See `rules`.
        encoding: See `rules`.
        split: `test` by default. Choose among agents on `validation`.
        deals: A deals file or a list of deals, in place of a split.
        games: How many of the split's first deals to play; 20,000 by default.
        winnable_only: Skip the deals that are not known to be winnable.
        deterministic: Whether a policy takes its best move. By default it does, unless repeats
            are allowed, where it samples so as not to go round in a circle.
        seed: For sampling, and for random tie-breaks.
        on_error: With `raise`, an exception or an action outside the space stops the evaluation.
            `explain` does so with a `CanfieldError` of one line. With `lose` it loses that game,
            and the agent gets one game at a time.
        env_wrapper: For a model: wraps each environment, as in its training.
        vec_env_wrapper: For a model: wraps the `VecEnv`, as in its training.
        trust: Run the Python code that someone else's run holds, now and from now on.
        out: Gets one record a deal. It appears when all are played.
        journal: In place of `out`: gets the records as they come, so `resume` finds even a
            finished evaluation in it.
        resume: Go on from where the same call, with the same `out` or `journal`, was stopped.
        name: The agent's name in the result and the records.
        workers: How many processes play. It changes no result. A `ChatAgent` uses its own
            `concurrency` instead.
        map_chunks: Spreads the games in place of `workers`, and works like `map`.
        progress: Whether to show a progress bar in a terminal.
    """
    one_of("on_error", on_error, ("raise", "explain", "lose"))
    path = journal if out is None else out
    is_stored = path is not None and not is_stream(path)
    if resume and not is_stored:
        raise CanfieldError("to resume, give --out, beside which the games so far are kept")
    refuse_to_overwrite(path, deals)
    chosen = choose_deals(deals, games, split)

    game: dict[str, Any] = {"rules": rules, "view": view, "stock": stock}
    spec = load_agent(
        agent, **game, env_wrapper=env_wrapper, vec_env_wrapper=vec_env_wrapper, trust=trust
    )
    settings = check_evaluation(spec, **game, encoding=encoding, winnable_only=winnable_only)
    if deterministic is None:
        deterministic = is_deterministic(settings) or not spec.samples
    entry = Entry.of(
        name or spec.name,
        settings,
        budget=spec.budget,
        seed=whole_number("seed", seed, 0),
        deterministic=deterministic,
        seen_in_training=spec.seen_deals.overlap(chosen, settings.rules),
        unfinished_run=spec.history is not None and not spec.history.finished,
        digest=spec.digest,
    )
    labels = entry.labels()
    rollout = _driver(spec)(
        spec.player, settings, path is not None, seed, bool(deterministic), on_error
    )

    with ExitStack() as stack:
        file = None
        if path is not None:
            open_records = append_output if out is None else resumable_output
            file = stack.enter_context(open_records(path, AGENT_RECORDS))
        if winnable_only:
            chosen = winnable_among(chosen, settings.rules)
        tally, times = Tally(entry, chosen.number_at), dict[str, float]()
        # The chunks are the same however they are spread, and so are the agent's batches.
        chunks: Iterator[Chunk] = enumerate(chunked(chosen, spec.batch_size))
        if file is not None and resume:
            times = read_timing(file.name)
            chunks = _resume(file, chunks, labels, settings, tally)
        elif file is not None and is_stored:
            file.truncate(0)

        all_played: Iterator[Played]
        if isinstance(spec.player, ChatAgent):
            chat = ChatGames(rollout, labels, file.name if file and is_stored else None)
            chat.prepare(resume, out)
            all_played = stack.enter_context(closing(chat.play_all(chunks)))
        else:
            all_played = (map_chunks or stack.enter_context(local_map(workers)))(rollout, chunks)
        bar = stack.enter_context(_progress_bar(entry.agent, len(tally), len(chosen), progress))
        timed_games, seconds, cpu_seconds = 0, 0.0, 0.0  # records hold no times
        try:
            for played in all_played:
                if file is not None:
                    file.write(b"".join(record_line(each | labels) for each in played.records))
                    file.flush()
                for outcome in played.outcomes:
                    tally.add(outcome)
                if played.is_timed:
                    timed_games += len(played.outcomes)
                    seconds += played.seconds
                    cpu_seconds += played.cpu_seconds
                    times["seconds_a_game"] = seconds / timed_games
                    times["cpu_seconds_a_game"] = cpu_seconds / timed_games
                bar.update(len(played.outcomes))
        except KeyboardInterrupt:
            if len(tally) == 0:
                raise
            raise Interrupted(tally.result(chosen.name, partial=True, **times)) from None

    result = tally.result(chosen.name, **times)
    if path is not None and is_stored and times:
        write_timing(path, result)
    for note in error_notes(result, result.agent):
        warnings.warn(note, stacklevel=2)
    return result


def check_evaluation(
    spec: AgentSpec,
    rules: RulesLike | None = None,
    view: str | None = None,
    stock: str | None = None,
    encoding: str | None = None,
    winnable_only: bool = False,
) -> Settings:
    """Return the game that `evaluate` would play, or raise if the agent cannot play it."""
    settings = spec.settings(rules, view, stock, encoding, "winnable" if winnable_only else "any")
    _driver(spec)(spec.player, settings).check()
    return settings


def _driver(spec: AgentSpec) -> type[Rollout]:
    if not spec.is_model:
        return Rollout
    from canfield_train.benchmark.model_rollout import ModelRollout  # needs torch

    return ModelRollout


def _progress_bar(name: str, done: int, total: int, shown: bool) -> "tqdm[Any]":
    disable = None if shown else True  # None hides it where stderr is not a terminal
    return tqdm(desc=name, initial=done, total=total, unit="game", leave=False, disable=disable)


def _resume(
    file: BinaryIO,
    chunks: Iterator[Chunk],
    labels: dict[str, Any],
    settings: Settings,
    tally: Tally,
) -> Iterator[Chunk]:
    """Score the whole chunks that `file` holds, drop what follows them, and return the rest.

    Records of another evaluation are refused before anything is dropped.
    """
    path, kept_bytes = Path(file.name), 0
    with path.open("rb") as stored:
        lines = (line for line in stored if line.endswith(b"\n"))  # a kill may cut the last short
        for number, deals in chunks:
            first, found = len(tally) + 1, list(islice(lines, len(deals)))
            records = [parse_record(line, path, at) for at, line in enumerate(found, first)]
            for record, deal in zip(records, deals, strict=False):
                check_same_evaluation(path, record, deal, labels, settings)
            if len(records) < len(deals):
                chunks = chain([(number, deals)], chunks)
                break
            for record in records:
                tally.add(outcome_of(record))
            kept_bytes += sum(map(len, found))
        if next(lines, None):
            raise cannot_resume(path, "it holds more deals than were asked for")
    file.truncate(kept_bytes)
    said = f"going on after {counted(len(tally), 'game')}" if len(tally) else "nothing to resume"
    print(f"{printable(labels['agent'])}: {said}", file=sys.stderr)
    return chunks
