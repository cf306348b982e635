"""The one place where a name, a file or an object becomes an agent.

Torch and the kernels are imported only by the kinds of agent that need them.
"""

import os
import re
import sys
import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from canfield_agents.heuristics.baselines import First, Greedy, Random
from canfield_agents.heuristics.tips import Tips
from canfield_agents.network.weights import (
    SHIPPED_NAMES,
    Weights,
    find_weights,
    read_shipped,
    shipped_name,
    shipped_path,
)
from canfield_agents.protocol import Turn
from canfield_agents.runs import BEST_MODEL, FILE_NAME, History, read_history
from canfield_agents.spec import BATCH_SIZE, AgentSpec, SeenDeals, digest_of
from canfield_agents.user_code import REFERENCE, StoredCode, failing_as, file_of, load_object
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, unknown_name, whole_number
from canfield_env.io import FilePath, is_file, read_text
from canfield_env.rules import RulesLike, load_rules

_BASELINES = {"random": Random, "first": First, "greedy": Greedy, "tips": Tips}
NAMES = (*_BASELINES, "ppo", "planner")

_MAX_BATCH_SIZE = 100_000
_MODEL, _WEIGHTS = ".zip", ".safetensors"
# People take these for data, so they are never unpickled, whatever they hold.
_DATA_SUFFIXES = (".jsonl", ".json", ".csv", ".txt", _WEIGHTS)


def load_agent(
    name: FilePath | Any,
    *,
    rules: RulesLike | None = None,
    view: str | None = None,
    stock: str | None = None,
    seed: int = 0,
    budget: int | None = None,
    network: FilePath | None = None,
    env_wrapper: Any = None,
    vec_env_wrapper: Any = None,
    trust: bool = False,
) -> AgentSpec:
    """Load an agent, with all that is known of it.

    Args:
        name: `random`, `first`, `greedy`, `tips`, `ppo`, `planner`, the name of shipped weights, a
            run's folder, a `.safetensors` file, a saved SB3 model or `module:factory`. Our names
            come first, so write `./standard` for a folder of that name. It may also be any object
            that `evaluate` takes.
        rules: With `view` and `stock`, chooses the shipped weights of `ppo` and `planner`.
        view: See `rules`.
        stock: See `rules`.
        seed: For the baselines' random tie-breaks.
        budget: How many positions the planner may evaluate for each card turned.
        network: A run of the card network, for the planner to use in place of the shipped one.
        env_wrapper: For an SB3 model: what wrapped each environment in its training, as a function
            or as `file.py:name`.
        vec_env_wrapper: The same, for what wrapped its `VecEnv`.
        trust: Run the Python code that someone else's run holds, now and from now on.
    """
    ours = name.lower() if isinstance(name, str) else None
    if ours != "planner" and (budget, network) != (None, None):
        raise CanfieldError(f"only the planner takes a budget or a network, not {name}")
    if ours in _BASELINES:
        spec = _from_object(_BASELINES[ours](seed))
    elif ours == "ppo":
        spec = _ppo(
            Settings.choose("standard" if rules is None else rules, view or "memory", stock)
        )
    elif ours == "planner":
        spec = _planner(rules, view, stock, budget, network)
    elif ours and name in SHIPPED_NAMES:
        spec = replace(_from_weights(read_shipped(ours), trust), history=_shipped_history(ours))
    elif isinstance(name, str | os.PathLike):
        spec = _from_path(os.fspath(name), trust)
    else:
        spec = _from_object(name)
    if isinstance(name, str | os.PathLike):
        spec = replace(spec, name=os.fspath(name))
    return _with_wrappers(spec, env_wrapper, vec_env_wrapper)


def names_an_agent(name: str) -> bool:
    """Whether `name` stands for an agent, and not for a file of records."""
    ours = name.lower() in NAMES or name in SHIPPED_NAMES
    return ours or name.lower().endswith((_MODEL, _WEIGHTS)) or _is_model_file(name)


def _from_path(name: str, trust: bool) -> AgentSpec:
    path = Path(name)
    has_history = is_file(path / FILE_NAME)
    model = next(filter(_is_model_file, (name, name + _MODEL)), None)  # as SB3 looks for it
    if has_history or (os.path.isdir(name) and model is None):  # noqa: PTH112 (never raises)
        if is_file(path / BEST_MODEL):
            spec = _saved_model(path, trust)
        else:
            spec = _from_weights(find_weights(path), trust)
        return replace(spec, history=read_history(path) if has_history else None)
    if model is not None:
        return _saved_model(Path(model), trust)
    if name.lower().endswith(_WEIGHTS) and is_file(name):
        return _from_weights(find_weights(path), trust)
    if REFERENCE.fullmatch(name):
        with failing_as(f"cannot load the agent {name}"):
            found = load_object(name)
            spec = _from_object(found if _is_player(found) else found())
        return replace(spec, digest=digest_of(spec.digest, _content_of(name)))
    raise _not_found(name)


def _is_model_file(name: str) -> bool:
    if not is_file(name) or name.lower().endswith(_DATA_SUFFIXES):
        return False
    return name.lower().endswith(_MODEL) or zipfile.is_zipfile(name)


def _saved_model(path: Path, trust: bool) -> AgentSpec:
    from canfield_agents.sb3 import load_model

    return load_model(path, trust)


def _content_of(reference: str) -> bytes | None:
    file = file_of(reference)
    return file.read_bytes() if is_file(file) else None


def _not_found(name: str) -> CanfieldError:
    if name.endswith(".py") and is_file(name):
        first = re.search(r"^class (\w+)", read_text(name), re.MULTILINE)
        return CanfieldError(
            f"say which agent of the file, as in {name}:{first[1] if first else 'Class'}"
        )
    if names_an_agent(name) or (os.sep in name and not is_file(name)):
        return CanfieldError(f"{name:.200}: no such file or folder")
    unknown = unknown_name("agent", name, (*NAMES, *SHIPPED_NAMES))
    return CanfieldError(f"{unknown}; or a run's folder, an SB3 .zip or module:factory")


# Our own networks


def _ppo(settings: Settings) -> AgentSpec:
    """The best shipped weights for a game, adapted to its stock mode."""
    from canfield_agents.players import PolicyPlayer, PressingPlayer, card_logits

    name = shipped_name(settings.rules, settings.view, settings.stock)
    weights = read_shipped(name)
    kind = PolicyPlayer if weights.settings().stock == settings.stock else PressingPlayer
    player = kind(partial(card_logits, weights.network()))
    return AgentSpec.playing(
        player, settings, digest=digest_of(weights.module_tensors()), history=_shipped_history(name)
    )


def _planner(
    rules: RulesLike | None,
    view: str | None,
    stock: str | None,
    budget: int | None,
    network: FilePath | None,
) -> AgentSpec:
    from canfield_agents.planner.agent import DEFAULT_BUDGET, Planner, check_game

    weights = None if network is None else find_weights(network)
    if rules is None:
        rules = "standard" if weights is None else weights.settings().rules
    chosen = load_rules(rules)
    check_game(chosen, view, stock)
    weights = weights or read_shipped(shipped_name(chosen))
    planner = Planner(chosen, DEFAULT_BUDGET if budget is None else budget, weights)
    spec = replace(_from_object(planner), budget=planner.budget)
    return replace(spec, seen_deals=_seen_by(weights), digest=digest_of(weights.module_tensors()))


def _from_weights(weights: Weights, trust: bool) -> AgentSpec:
    """The agent of a `.safetensors` file. Only that of a user's network holds code."""
    policy, settings = weights.config["policy"], weights.settings()
    if policy == "cards":
        from canfield_agents.players import network_player

        settings = replace(settings, encoding="cards")
        spec = AgentSpec.playing(network_player(weights.network()), settings)
    else:
        if policy != "mlp":
            source = History.from_json(weights.about, weights.path).source
            StoredCode(source, policy).check(weights.path, trust)
        from canfield_agents.run_policies import trained_policy
        from canfield_agents.torch_players import agent_of

        spec = agent_of(trained_policy(weights), settings)
    return replace(spec, seen_deals=_seen_by(weights), digest=digest_of(weights.module_tensors()))


def _seen_by(weights: Weights) -> SeenDeals:
    """The deals of the run that made `weights`, and of each run that this started from."""
    games = []
    run: Any = weights.about
    while isinstance(run, dict):
        games.append(run.get("game"))
        run = run.get("started_from")
    return SeenDeals.of(games)


def _shipped_history(name: str) -> History:
    with shipped_path(f"{name}.json") as path:
        return read_history(path)


# A user's objects


@dataclass(frozen=True)
class _FunctionPlayer:
    function: Any

    def act(self, turn: Turn) -> Any:
        return self.function(turn.observations, turn.masks)


def _is_player(found: Any) -> bool:
    """Whether an object plays as it is. A class or a function is called to make a player."""
    plays = hasattr(found, "act") or hasattr(found, "predict") or _is_torch_module(found)
    return plays and not isinstance(found, type)


def _is_torch_module(found: Any) -> bool:
    torch = sys.modules.get("torch")  # if it is not imported yet, this is none of its modules
    return torch is not None and isinstance(found, torch.nn.Module)


def _from_object(player: Any) -> AgentSpec:
    """The spec of an agent, a model, a torch module or a function of observations and masks."""
    if isinstance(player, AgentSpec):
        return player
    name = getattr(player, "__name__", type(player).__name__)
    missing = [each for each in ("view", "stock", "act") if not hasattr(player, each)]
    if not missing:
        rules = getattr(player, "rules", None)
        batch_size = getattr(player, "batch_size", BATCH_SIZE)
        return AgentSpec(
            player=player,
            name=name,
            batch_size=whole_number("batch_size", batch_size, 1, _MAX_BATCH_SIZE),
            rules=Settings.choose(rules).rules_as_given if rules else None,
            view=player.view,
            stock=player.stock,
            repeats=getattr(player, "repeats", None),
            encoding=getattr(player, "encoding", None),
        )
    if _is_player(player) and hasattr(player, "predict"):
        from canfield_agents.sb3 import model_spec

        return model_spec(player)
    if _is_torch_module(player):
        from canfield_agents.torch_players import agent_of_module

        return agent_of_module(player)
    if callable(player) and "act" in missing and not isinstance(player, type):
        return AgentSpec(player=_FunctionPlayer(player), name=name)
    raise CanfieldError(
        f"an agent needs view, stock and act(turn), but {player!r:.60} has no "
        + " and no ".join(missing)
    )


def _with_wrappers(spec: AgentSpec, env_wrapper: Any, vec_env_wrapper: Any) -> AgentSpec:
    given = env_wrapper, vec_env_wrapper
    if not any(given):
        return spec
    wrappers = [_load_wrapper(each) if isinstance(each, str) else each for each in given]
    if not spec.is_model:
        raise CanfieldError("wrappers are for a model with predict. Other agents get a Turn")
    files = [_content_of(each) for each in given if isinstance(each, str)]
    digest = digest_of(spec.digest, *files) if files else spec.digest
    return replace(spec, player=spec.player.behind(*wrappers), digest=digest)


def _load_wrapper(reference: str) -> Any:
    with failing_as(f"cannot load the wrapper {reference}"):
        if not callable(wrapper := load_object(reference)):
            raise CanfieldError("it is no function or class")
    return wrapper
