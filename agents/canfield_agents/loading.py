"""From the name of an agent, as the command line takes it, to the agent."""

import os
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from canfield_agents.heuristics.baselines import First, Greedy, Random
from canfield_agents.heuristics.tips import Tips
from canfield_agents.network.checkpoints import Weights
from canfield_agents.network.shipped import (
    SHIPPED_NAMES,
    find_weights,
    refuse_numbered,
    shipped_weights,
)
from canfield_agents.protocol import Agent, FunctionAgent, check_agent
from canfield_agents.runs import FILE_NAME, read_history
from canfield_agents.trained.stamps import BEST_MODEL, seen_splits
from canfield_agents.user_code import REFERENCE, failing_as, import_object
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.io import FilePath, is_file, read_text
from canfield_env.rules import RulesLike, load_rules

NAMES = ("random", "greedy", "tips", "ppo", "planner")

_BASELINES: dict[str, Callable[[int], Agent]] = {"random": Random, "greedy": Greedy, "tips": Tips}
_MODEL, _WEIGHTS = ".zip", ".safetensors"


def load_agent(
    name: FilePath,
    *,
    rules: RulesLike | None = None,
    view: str | None = None,
    stock: str | None = None,
    seed: int = 0,
    budget: int | None = None,
    network: FilePath | None = None,
) -> Agent:
    """The agent of a name. An SB3 model is unpickled and your own code is run, so trust them.

    Args:
        name: `random`, `first`, `greedy`, `tips`, `ppo`, `planner`, the name of shipped weights, a
            run's folder, a `.safetensors` file, a saved SB3 model or `module:factory`. For a
            folder called `ppo`, write `./ppo`.
        rules: With `view` and `stock`, chooses the shipped weights of `ppo` and `planner`.
        view: See `rules`.
        stock: See `rules`.
        seed: For the baselines' random tie-breaks.
        budget: How many positions the planner may evaluate for each card turned.
        network: A run of the card network, for the planner to use in place of the shipped one.
    """
    shipped = name.lower() if isinstance(name, str) else None
    if shipped != "planner" and (budget, network) != (None, None):
        raise CanfieldError(f"only the planner takes a budget or a network, not {name}")
    if shipped in _BASELINES:
        return _BASELINES[shipped](seed)
    if shipped == "ppo":
        return _ppo(
            Settings.choose("standard" if rules is None else rules, view or "memory", stock)
        )
    if shipped == "planner":
        from canfield_agents.planner.agent import DEFAULT_BUDGET, Planner, check_game

        weights = None if network is None else find_weights(network)
        if rules is None:
            rules = "standard" if weights is None else weights.settings().rules
        chosen = load_rules(rules)
        check_game(chosen, view, stock)
        planner = Planner(chosen, DEFAULT_BUDGET if budget is None else budget, weights)
        return planner if weights is None else _with_its_past(planner, weights)
    agent: Any = _by_path(os.fspath(name))
    if is_run(os.fspath(name)) and is_file(Path(name, FILE_NAME)):
        agent.unfinished_run = not read_history(name).finished
    return cast(Agent, agent)


def as_agent(player: Any) -> Agent:
    """An agent, from one that is, a model or a function of observations and masks."""
    is_agent = all(hasattr(player, name) for name in ("view", "stock", "act"))
    if hasattr(player, "predict") and not (is_agent or isinstance(player, type)):
        from canfield_agents.trained.models import Model  # needs torch

        return Model(player)
    if callable(player) and not (hasattr(player, "act") or isinstance(player, type)):
        return FunctionAgent(player)
    check_agent(player)
    return cast(Agent, player)


def names_an_agent(name: str) -> bool:
    """Whether `name` stands for an agent, even if it is also the name of a file."""
    is_model = is_file(name) and zipfile.is_zipfile(name)
    return is_model or name.lower() in NAMES or name.lower().endswith((_MODEL, _WEIGHTS))


def is_run(name: str) -> bool:
    is_folder = name.lower() not in NAMES and os.path.isdir(name)  # noqa: PTH112 (never raises)
    return is_folder and (is_file(Path(name, "run.json")) or not is_file(name + _MODEL))


def files_of(name: str) -> list[Path]:
    """The user's files that an agent of this name may be loaded from."""
    if is_run(name):
        return [file for file in Path(name).iterdir() if ".jsonl" not in file.name]
    if factory := REFERENCE.fullmatch(name):
        module = factory["module"]
        return [Path(module if module.endswith(".py") else module.replace(".", os.sep) + ".py")]
    return [] if name.lower() in NAMES else [Path(name), Path(name + _MODEL)]


def _by_path(name: str) -> Agent:
    """A file or folder that exists goes before `first` and the names of shipped weights."""
    if is_run(name) and is_file(Path(name, BEST_MODEL)):
        return _saved_model(Path(name, BEST_MODEL))
    if is_run(name) or (name.lower().endswith(_WEIGHTS) and is_file(name)):
        return _agent_of(find_weights(name))
    for model in (name, name + _MODEL):  # as SB3 looks for it
        if is_file(model) and (model.lower().endswith(_MODEL) or zipfile.is_zipfile(model)):
            return _saved_model(Path(model))
    if name in SHIPPED_NAMES:
        return _agent_of(find_weights(name))
    if name.lower() == "first":
        return First()
    if REFERENCE.fullmatch(name):
        with failing_as(f"cannot load the agent {name}"):
            found = import_object(name)
            plays = hasattr(found, "act") or hasattr(found, "predict")
            return as_agent(found if plays and not isinstance(found, type) else found())
    refuse_numbered(name)
    raise _not_found(name)


def _ppo(settings: Settings) -> Agent:
    """The best shipped weights for a game, adapted to its stock mode."""
    from canfield_agents.network.adapters import pressing_logits  # imports the kernels
    from canfield_agents.trained.agents import PolicyAgent, network_agent

    weights = shipped_weights(settings.rules, settings.view, settings.stock)
    if weights.settings().stock == settings.stock:
        return network_agent(weights.network(), settings)
    return PolicyAgent(partial(pressing_logits, weights.network()), settings, reads_any_length=True)


def _agent_of(weights: Weights) -> Agent:
    if weights.config["policy"] == "cards":
        from canfield_agents.trained.agents import network_agent  # imports the kernels

        settings = replace(weights.settings(), encoding="cards")
        return _with_its_past(network_agent(weights.network(), settings), weights)
    from canfield_agents.trained.run_agents import run_agent  # needs torch

    return _with_its_past(run_agent(weights), weights)


def _with_its_past(agent: Any, weights: Weights) -> Agent:
    """Note the splits that its run, or any that this started from, trained on."""
    games = []
    run: Any = weights.about
    while isinstance(run, dict):
        games.append(run.get("game"))
        run = run.get("started_from")
    agent.seen_splits = seen_splits(games)
    return cast(Agent, agent)


def _saved_model(path: Path) -> Agent:
    from canfield_agents.trained.saved_models import saved_model  # needs torch

    return saved_model(path)


def _not_found(name: str) -> CanfieldError:
    if name.endswith(".py") and is_file(name):
        first = re.search(r"^class (\w+)", read_text(name), re.MULTILINE)
        return CanfieldError(
            f"say which agent of the file, as in {name}:{first[1] if first else 'Class'}"
        )
    if names_an_agent(name) or (os.sep in name and not is_file(name)):
        return CanfieldError(f"{name:.200}: no such file or folder")
    known = (*NAMES, "first", *SHIPPED_NAMES)
    return CanfieldError(
        f"{unknown_name('agent', name, known)}; or a run's folder, an SB3 .zip or module:factory"
    )
