"""From the name of an agent, as the command line takes it, to the agent."""

import os
import re
import runpy
import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import cast

from canfield_agents.heuristics.baselines import Greedy, Random
from canfield_agents.heuristics.tips import Tips
from canfield_agents.protocol import Agent, check_agent
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.files import FilePath, is_file
from canfield_env.rules import RulesLike, load_rules

NAMES = ("random", "greedy", "tips", "ppo", "planner")

_BASELINES: dict[str, Callable[[int], Agent]] = {"random": Random, "greedy": Greedy, "tips": Tips}
_MODEL, _WEIGHTS = ".zip", ".safetensors"
_FACTORY = re.compile(r"(?P<module>\w+(\.\w+)*|.+\.py):(?P<name>\w+(\.\w+)*)")


def load_agent(
    name: FilePath,
    *,
    rules: RulesLike | None = None,
    view: str | None = None,
    stock: str | None = None,
    seed: int = 0,
    budget: int | None = None,
) -> Agent:
    """A shipped agent by name, a run's folder, an SB3 `.zip` or `module:factory`.

    `rules`, `view` and `stock` choose among the shipped weights. `seed` is for the baselines'
    random tie-breaks, and `budget` for the planner. A shipped name comes before a folder: write
    `./ppo`.
    """
    shipped = name.lower() if isinstance(name, str) else None
    if budget is not None and shipped != "planner":
        raise CanfieldError(f"only the planner takes a budget, not {name}")
    if shipped in _BASELINES:
        return _BASELINES[shipped](seed)
    if shipped == "ppo":
        from canfield_agents.trained.agents import shipped_agent

        return shipped_agent(load_rules("standard" if rules is None else rules), view, stock)
    if shipped == "planner":
        from canfield_agents.planner import Planner

        if view not in (None, Planner.view) or stock not in (None, Planner.stock):
            raise CanfieldError("the planner plays only with view 'memory' and stock 'reach'")
        chosen = load_rules("standard" if rules is None else rules)
        return Planner(chosen) if budget is None else Planner(chosen, budget)
    return _users_agent(os.fspath(name))


def names_an_agent(name: str) -> bool:
    """Whether `name` stands for an agent, even if it is also the name of a file."""
    return name.lower() in NAMES or name.lower().endswith((_MODEL, _WEIGHTS))


def is_run(name: str) -> bool:
    return name.lower() not in NAMES and _is_folder(name)


def files_of(name: str) -> list[Path]:
    """The user's files that an agent of this name may be loaded from."""
    if is_run(name):
        return [file for file in Path(name).iterdir() if file.suffix != ".jsonl"]
    if factory := _FACTORY.fullmatch(name):
        module = factory["module"]
        return [Path(module if module.endswith(".py") else module.replace(".", os.sep) + ".py")]
    return [] if name.lower() in NAMES else [Path(name)]


def _is_folder(name: str) -> bool:
    return os.path.isdir(name)  # noqa: PTH112 (Path.is_dir raises on an over-long name)


def _users_agent(name: str) -> Agent:
    if _is_folder(name) or (name.lower().endswith(_WEIGHTS) and is_file(name)):
        from canfield_agents.trained.agents import run_agent

        return run_agent(Path(name))
    if name.lower().endswith(_MODEL) and is_file(name):
        from canfield_agents.trained.agents import sb3_agent

        return sb3_agent(Path(name))
    if factory := _FACTORY.fullmatch(name):
        return _made_by(factory["module"], factory["name"])
    if names_an_agent(name) or (os.sep in name and not is_file(name)):
        raise CanfieldError(f"{name:.200}: no such file or folder")
    raise CanfieldError(
        f"{unknown_name('agent', name, NAMES)}; or a run's folder, an SB3 .zip or module:factory"
    )


def _made_by(module: str, factory: str) -> Agent:
    # As with `python -m` and `python FILE`, the user's own modules can be imported.
    folder = str(Path(module).resolve().parent)
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        first, *rest = factory.split(".")
        names = runpy.run_path(module) if module.endswith(".py") else vars(import_module(module))
        if first not in names:
            raise CanfieldError(f"{module} has no {first}")
        found = reduce(getattr, rest, names[first])
        agent = found() if isinstance(found, type) or not hasattr(found, "act") else found
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, CanfieldError) else f"{type(error).__name__}: {error}"
        raise CanfieldError(f"cannot load the agent {module}:{factory}: {cause}") from error
    check_agent(agent)
    return cast(Agent, agent)
