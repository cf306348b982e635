"""The benchmark: one agent plays a fixed list of deals to the end."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO

from tqdm import tqdm

from canfield_agents.loading import files_of, load_agent
from canfield_agents.protocol import Agent, check_agent
from canfield_env.deals.streams import Deals, DealsLike, choose_deals
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.files import FilePath, atomic_writer, refuse_to_overwrite
from canfield_env.game.records import record_line
from canfield_env.rules import Rules, RulesLike
from canfield_train.benchmark.results import Entry, Result
from canfield_train.benchmark.rollout import Played, Rollout
from canfield_train.benchmark.tally import Tally, shipped_verdict
from canfield_train.benchmark.timing import write_timing
from canfield_train.parallel.processes import ChunkMap, chunked, local_map

BATCH_SIZE = 500
MAX_BATCH_SIZE = 100_000


def evaluate(
    agent: Agent | FilePath,
    *,
    rules: RulesLike | None = None,
    view: str | None = None,
    stock: str | None = None,
    deals: DealsLike | None = None,
    games: int | None = None,
    winnable_only: bool = False,
    out: FilePath | None = None,
    name: str | None = None,
    workers: int = 1,
    map_chunks: ChunkMap | None = None,
    progress: bool = False,
) -> Result:
    """Play an agent, or the one that `load_agent` finds by that name, on the benchmark.

    It plays `deals` (a file or a list), else the first `games` test deals, else the whole suite.
    `rules`, `view` and `stock` default to the agent's own. An illegal move or an exception loses
    that game alone. `out` gets one record a deal, and is replaced only once all are played.
    The games are spread over `workers` processes, or by `map_chunks`, which works like `map`.
    """
    refuse_to_overwrite(out, rules, deals)
    chosen = choose_deals(deals, games)
    if isinstance(agent, str | os.PathLike):
        refuse_to_overwrite(out, *files_of(os.fspath(agent)))
        name = name or os.fspath(agent)
        agent = load_agent(agent, rules=rules, view=view, stock=stock)
    check_agent(agent)
    settings = _settings(agent, rules, view, stock, winnable_only)
    entry = _entry(agent, name or type(agent).__name__, settings)
    rollout = Rollout(agent, settings, None if out is None else _labels(entry))
    # The chunks are the same however they are spread, and so are the agent's batches.
    size = whole_number("batch_size", getattr(agent, "batch_size", BATCH_SIZE), 1, MAX_BATCH_SIZE)

    with ExitStack() as stack:
        file = None if out is None else stack.enter_context(atomic_writer(out))
        if winnable_only:
            chosen = _winnable(chosen, settings.rules)
        spread = map_chunks or stack.enter_context(local_map(workers))
        hidden = None if progress else True  # None hides it where stderr is not a terminal
        bar = tqdm(total=len(chosen), desc=entry.agent, unit="game", leave=False, disable=hidden)
        played = spread(rollout, chunked(chosen, size))
        result = _gather(played, entry, chosen, file, stack.enter_context(bar))
    if out is not None:
        write_timing(out, result)
    return result


def _settings(
    agent: Agent, rules: RulesLike | None, view: str | None, stock: str | None, winnable_only: bool
) -> Settings:
    """What is asked for, else the agent's own choice, else the environment's default."""
    view = agent.view if view is None else view
    # What an agent with memory prefers needs memory.
    keeps_habits = view != "table" or agent.view == "table"
    return Settings.choose(
        rules=(getattr(agent, "rules", None) or "standard") if rules is None else rules,
        view=view,
        stock=agent.stock if stock is None and keeps_habits else stock,
        repeats=getattr(agent, "repeats", None) if keeps_habits else None,
        deals="winnable" if winnable_only else "any",
    )


def _entry(agent: Agent, name: str, settings: Settings) -> Entry:
    budget = getattr(agent, "budget", None)
    return Entry(
        agent=name,
        rules=settings.rules,
        view=settings.view,
        stock=settings.stock,
        repeats=settings.repeats,
        budget=budget if type(budget) is int else None,
        winnable_only=settings.deals == "winnable",
    )


def _labels(entry: Entry) -> dict[str, Any]:
    return {"agent": entry.agent} | ({} if entry.budget is None else {"budget": entry.budget})


def _winnable(deals: Deals, rules: Rules) -> Deals:
    def can_be_won(deal: str) -> bool:
        if verdict := shipped_verdict(deal, rules):
            return verdict == "won"
        from canfield_env.solver.solving import is_winnable  # compiles the solver

        return is_winnable(deal, rules)

    kept = filter(can_be_won, deals)
    first = next(kept, None)
    if first is None:
        raise CanfieldError(f"none of the {deals.name} is known to be winnable")
    return replace(choose_deals(chain([first], kept)), name=deals.name)


def _gather(
    chunks: Iterable[Played], entry: Entry, deals: Deals, file: BinaryIO | None, bar: "tqdm[Any]"
) -> Result:
    tally = Tally(entry)
    seconds = cpu_seconds = 0.0
    first_error = None
    for played in chunks:
        for outcome in played.outcomes:
            tally.add(outcome)
        if file is not None:
            file.writelines(map(record_line, played.records))
        seconds += played.seconds
        cpu_seconds += played.cpu_seconds
        first_error = first_error or next(iter(played.errors), None)
        bar.update(len(played.outcomes))
    return tally.result(
        deals=deals.name,
        seconds_a_game=seconds / len(tally),
        cpu_seconds_a_game=cpu_seconds / len(tally),
        first_error=first_error,
    )
