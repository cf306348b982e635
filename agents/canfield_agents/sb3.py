"""Stable-Baselines3 models as agents: live ones, saved ones, and anything with their `predict`."""

import base64
import copy
import inspect
import io
import json
import pickle
import random
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
import torch
from sb3_contrib.ars.policies import ARSPolicy
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize
from torch import nn

from canfield_agents.network.weights import check_numbers
from canfield_agents.protocol import Turn
from canfield_agents.runs import (
    BEST_MODEL,
    BEST_STATISTICS,
    BEST_WRAPPERS,
    FILE_NAME,
    History,
    SourceFile,
    files_saved_with,
    read_history,
)
from canfield_agents.sb3_wrappers import NO_STATISTICS, Wrapper, Wrappers, statistics_of
from canfield_agents.spec import AgentSpec, SeenDeals, Stamp, as_list, digest_of, seen_splits
from canfield_agents.torch_players import evaluating, parameters_of
from canfield_agents.user_code import SourceImporter, StoredCode, failing_as, make_importable
from canfield_env.engine.state import RuleFlags, rule_flags
from canfield_env.envs.encodings import ENCODINGS, Encoding
from canfield_env.envs.encodings.card_features import GLOBALS_AT, Global
from canfield_env.envs.encodings.extras import needs_extras
from canfield_env.envs.settings import STAMP_FORMAT, Settings
from canfield_env.errors import CanfieldError
from canfield_env.io import check_format, is_file, parse_json
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules, rules_from_json
from canfield_env.wrappers import refuse_truncated

WRAPPERS_FORMAT = 1

_GIVE_WRAPPERS = (
    "If it learned behind wrappers, give them as env_wrapper and vec_env_wrapper (--env-wrapper "
    "and --vec-env-wrapper)"
)


@dataclass(frozen=True)
class Model:
    """Plays through the `predict` of a model or a policy, behind the wrappers of its training."""

    predictor: Any
    wrappers: Wrappers
    game: Settings
    """That of its training, with the default `stock` and `repeats`."""
    wraps_actions: bool
    """Whether its live environment has an `ActionWrapper`."""
    stored_wrappers: bytes | None = None
    """The pickle of a callback's wrappers, which is loaded only if no others are given."""

    @property
    def takes_masks(self) -> bool:
        return "action_masks" in inspect.signature(self.predictor.predict).parameters

    @property
    def observation_space(self) -> Any:
        return getattr(self.predictor, "observation_space", None)

    @property
    def action_space(self) -> Any:
        return getattr(self.predictor, "action_space", None)

    def with_stored_wrappers(self) -> "Model":
        """The same model, behind the wrappers that were saved with it if it was given none."""
        if self.stored_wrappers is None:
            return self
        with failing_as(f"cannot load {BEST_WRAPPERS}, so give the wrappers yourself"):
            stored = pickle.loads(self.stored_wrappers)
            check_format(stored["format"], WRAPPERS_FORMAT, "it")
            return self.behind(stored["env_wrapper"], stored["vec_env_wrapper"])

    def behind(self, env_wrapper: Wrapper | None, vec_env_wrapper: Wrapper | None) -> "Model":
        """The same model behind these wrappers."""
        wrappers = Wrappers(env_wrapper, vec_env_wrapper, self.wrappers.statistics)
        return replace(self, wrappers=wrappers, stored_wrappers=None)

    def act(self, turn: Turn) -> Any:
        """Play inside another agent. The model must need no wrapper, and have no state."""
        self._check_needs_no_wrapper()
        masks = {"action_masks": turn.masks} if self.takes_masks else {}
        actions, state = self.predictor.predict(
            turn.observations,
            state=None,
            episode_start=turn.steps == 0,
            deterministic=turn.deterministic,
            **masks,
        )
        if state is not None or self.wrappers != Wrappers() or self.stored_wrappers:
            raise CanfieldError(
                "a model with a state or wrappers takes no Turn: evaluate it itself"
            )
        return actions

    def predict(
        self, env: VecEnv, observations: Any, state: Any, starts: Any, deterministic: bool
    ) -> tuple[Any, Any]:
        """Return the actions and the next state, with the masks of `env` if the model takes any."""
        masks = {"action_masks": get_action_masks(env)} if self.takes_masks else {}
        actions, state = self.predictor.predict(
            observations, state=state, episode_start=starts, deterministic=deterministic, **masks
        )
        return actions, state

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed all that `predict` samples from, and afterwards restore it for the training."""
        with ExitStack() as restore:
            restore.callback(random.setstate, random.getstate())
            restore.callback(np.random.set_state, np.random.get_state())
            random.seed(seed)
            np.random.seed(seed)
            restore.enter_context(evaluating(_module_of(self.predictor), seed))
            if _is_epsilon_greedy(self.predictor):  # it explores by sampling its action space
                restore.callback(setattr, self.predictor, "action_space", self.action_space)
                self.predictor.action_space = copy.deepcopy(self.action_space)
                self.predictor.action_space.seed(seed)
            yield

    def check_fits(self, env: VecEnv, settings: Settings) -> None:
        """Raise unless `env`, with its wrappers, is of the kind that the model learned in."""
        space, actions = self.observation_space, self.action_space
        own, given = _shape_of(space), _shape_of(env.observation_space)
        if (space is not None and own != given) or actions not in (None, env.action_space):
            raise CanfieldError(
                f"it takes observations of shape {own} and actions from {actions}, but under "
                f"{settings.rules} they are {given} and {env.action_space}. {_GIVE_WRAPPERS}"
            )
        refuse_truncated(env.observation_space)
        normalizer, last = unwrap_vec_normalize(env), _last_observations(self.predictor)
        if normalizer is not None and normalizer.norm_obs:
            if isinstance(space, gym.spaces.Box) and space.dtype.kind in "iu":
                raise CanfieldError(
                    "its normalised observations were stored as bytes, where negative ones wrap "
                    "round. Train on make_sb3_env(dtype='float32'), or behind DtypeObservation"
                )
        elif last is not None and self._were_rescaled(last, env.reset(), env.observation_space):
            raise CanfieldError(
                f"its observations were rescaled. {_GIVE_WRAPPERS}. Or perhaps {NO_STATISTICS}"
            )
        if self.wrappers == Wrappers():
            self._check_needs_no_wrapper()

    def _were_rescaled(self, trained_on: Any, given: Any, space: Any) -> bool:
        """Whether observations of its training break a bound that the `given` ones keep."""
        if isinstance(space, gym.spaces.Dict):
            return any(self._were_rescaled(trained_on[k], given[k], space[k]) for k in space)
        if not isinstance(space, gym.spaces.Box):
            return False
        encoding = self.game.sized_encoding
        if _newest_frames(given, encoding) is not None:
            return _newest_frames(trained_on, encoding) is None
        return bool(trained_on.min() < space.low.min() <= given.min())

    def _check_needs_no_wrapper(self) -> None:
        """Raise if a wrapper in its training changed the actions, or the observations' values."""
        if self.observation_space is None:
            return
        encoding, last = self.game.sized_encoding, _last_observations(self.predictor)
        high: Any = getattr(self.observation_space, "high", None)
        is_unchanged = np.array_equal(high, encoding.high) and (
            last is None or encoding.could_be(last)
        )
        if self.wraps_actions or not is_unchanged:
            raise CanfieldError(
                f"it learned from observations or actions that were changed. {_GIVE_WRAPPERS}"
            )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the model's environment, buffers and open logs, which no worker needs."""
        predictor = self.predictor
        if isinstance(predictor, BaseAlgorithm):
            predictor = copy.copy(predictor)
            for name in set(predictor._excluded_save_params()) - {"policy", "device"}:  # noqa: SLF001
                vars(predictor).pop(name, None)
        return vars(self) | {"predictor": predictor}


def model_spec(
    predictor: Any,
    stamp: Stamp | None = None,
    statistics: bytes | None = None,
    stored_wrappers: bytes | None = None,
) -> AgentSpec:
    """A model, a policy, or any object with their `predict`, as an agent.

    Args:
        predictor: The object.
        stamp: Its game, for one that does not record that.
        statistics: Its pickled `VecNormalize`, for one that has no environment.
        stored_wrappers: The pickled wrappers that were saved with it.
    """
    parameters = parameters_of(_module_of(predictor))
    check_numbers(parameters)
    stamp, env = stamp_of(predictor) or stamp, _env_of(predictor)
    game, actions = stamp or {}, getattr(predictor, "action_space", None)
    rules = tuple(map(rules_from_json, as_list(game.get("rules", "standard"))))
    agreed = {name: value for name, value in game.items() if not isinstance(value, list)}
    by_actions = {each.actions: name for name, each in ENCODINGS.items()}
    encoding = agreed.get("encoding") or by_actions.get(getattr(actions, "n", 0))
    extended = None if actions is None else agreed.get("extended", needs_extras(rules))
    view = agreed.get("view", "memory")
    defaults = Settings.choose(rules, view, encoding=encoding or "cards", extended=extended)

    unknown = {
        name: f"this model learned in games that differ in their {name}"
        for name in ("view", "stock")
        if isinstance(game.get(name), list)
    }
    if stamp is None and actions is not None and encoding is None:
        unknown["rules"] = (
            f"this model takes actions from {actions}, which are not Canfield's. If a wrapper "
            "made them, give it. Nor does the model record its rules"
        )
    elif stamp is None and actions is not None:
        unknown["rules"] = "this model does not record the rules that it learned"
    elif stamp and env is None and _last_saw_other_rules(predictor, defaults):
        unknown["rules"] = "this model last played other rules than it records"

    wrappers = Wrappers(statistics=statistics or statistics_of(unwrap_vec_normalize(env)))
    wraps_actions = _is_open(env) and any(env.env_is_wrapped(gym.ActionWrapper))
    return AgentSpec(
        player=Model(predictor, wrappers, defaults, wraps_actions, stored_wrappers),
        name=type(predictor).__name__,
        is_model=True,
        samples=not _is_epsilon_greedy(predictor),
        rules=defaults.rules_as_given,
        view=view,
        stock=agreed.get("stock"),
        repeats=agreed.get("repeats"),
        encoding=encoding,
        extended=extended,
        reward=agreed.get("reward", "progress"),  # a wrapper may show the model its reward
        defaulted=frozenset(
            name for name in ("stock", "repeats") if agreed.get(name) == getattr(defaults, name)
        ),
        unknown=unknown,
        seen_deals=SeenDeals.of([game]),
        digest=digest_of(parameters) if parameters else None,
    )


def _module_of(predictor: Any) -> nn.Module:
    policy = getattr(predictor, "policy", predictor)
    return policy if isinstance(policy, nn.Module) else nn.Module()


def _env_of(predictor: Any) -> Any:
    return predictor.get_env() if hasattr(predictor, "get_env") else None


def _is_open(env: Any) -> bool:
    """Whether there is an environment that can be asked. A closed `SubprocVecEnv` cannot."""
    return env is not None and not getattr(env.unwrapped, "closed", False)


def _is_epsilon_greedy(predictor: Any) -> bool:
    return hasattr(predictor, "exploration_rate")


def _shape_of(space: Any) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _shape_of(each) for key, each in sorted(space.items())}
    return getattr(space, "shape", None)


# The game that a model learned


def stamp_of(model: Any) -> Stamp | None:
    """The last game that a model learned, with the splits that it has seen in any game.

    That is the game of its environment if it has one, else that of its last finished episode, else
    that on its spaces. SB3 keeps the spaces of a model's first environment, whatever came later.
    """
    first = _stamp_on_spaces(model)
    episodes = [each.get("canfield_game") for each in getattr(model, "ep_info_buffer", None) or ()]
    latest = (episodes[-1] if episodes else None) or first
    others = [first, *episodes]
    for stored in filter(None, (first, latest)):
        check_format(stored.get("format"), STAMP_FORMAT, "the model's record of its game")
    if _is_open(env := _env_of(model)) and env.has_attr("settings"):
        games = {id(settings): settings for settings in env.get_attr("settings")}
        latest = _merge([settings.stamp() for settings in games.values()])
        others.append(_stamp_on_spaces(env))
    return latest and latest | {"seen_splits": sorted(seen_splits([latest, *others]))}


def _stamp_on_spaces(owner: Any) -> Stamp | None:
    spaces: Any = (getattr(owner, name, None) for name in ("action_space", "observation_space"))
    return next((space.canfield for space in spaces if hasattr(space, "canfield")), None)


def _merge(stamps: list[Stamp]) -> Stamp:
    """One stamp for several environments. Where they differ, a value becomes a list."""
    merged = {}
    for key in dict.fromkeys(key for stamp in stamps for key in stamp):
        values: list[Any] = []
        for stamp in stamps:
            values += [each for each in as_list(stamp.get(key)) if each not in values]
        merged[key] = values[0] if len(values) == 1 else values
    return merged


def _last_observations(predictor: Any) -> Any:
    """The observations on which its training ended, which SB3 saves with it.

    They never choose how a model plays. They only refuse a model that would be scored wrongly, as
    nothing else in a `.zip` shows a wrapper that kept the spaces, or a later Gymnasium environment.
    """
    return getattr(predictor, "_last_obs", None)


def _newest_frames(observations: Array, encoding: Encoding) -> Array | None:
    """The last frame of each stack of observations, or None if no game could give these."""
    frames = observations[..., -len(encoding.high) :]
    return frames if frames.shape[-1] == len(encoding.high) and encoding.could_be(frames) else None


def _last_saw_other_rules(predictor: Any, game: Settings) -> bool:
    """Whether the rules shown in its last observations are not among those of `game`."""
    last, encoding = _last_observations(predictor), game.sized_encoding
    if not (encoding.names_cards and isinstance(last, np.ndarray)):
        return False
    if (frames := _newest_frames(last, encoding)) is None:
        return False
    fields = [each for each in Global if each.name.lower() in RuleFlags.dtype.names]  # type: ignore[operator]
    shown = frames[..., GLOBALS_AT + np.array(fields)].reshape(-1, len(fields))

    def as_shown(rules: Rules) -> list[Any]:
        return [rule_flags(rules)[field.name.lower()] for field in fields]  # type: ignore[index]

    return not all(row in map(as_shown, game.rule_sets) for row in shown.tolist())


# Saved models


def load_model(path: Path, trust: bool) -> AgentSpec:
    """Load a `.zip`, or the best model in a `ValidationCallback`'s folder. This unpickles.

    A folder's files must be trusted. A `.zip` that is named outright loads as it does in SB3.
    """
    file = path / BEST_MODEL if path.is_dir() else path
    if not zipfile.is_zipfile(file):
        raise CanfieldError(f"{file} is cut short, or is no zip file")
    content, saved = file.read_bytes(), files_saved_with(file)
    statistics, wrappers = saved.get(BEST_STATISTICS), saved.get(BEST_WRAPPERS)
    run, source = None, {}
    if FILE_NAME in saved:
        run = History.from_json(parse_json(saved[FILE_NAME].decode("utf-8-sig"), file, 1), file)
        source = run.source
    elif is_file(file.with_name(FILE_NAME)):  # another model of the run, such as a checkpoint
        run = read_history(file.parent)
    if path.is_dir():
        pickles = [each for each in (content, statistics, wrappers) if each]
        StoredCode(source, pickles=pickles).check(path, trust)
    for folder in (file.parent, Path()):  # the policy's class may be in a module of the user's
        make_importable(folder)
    with failing_as(f"cannot load {file}"):  # unpickling can raise anything
        stamp = (run.game or run.config) if run else None
        return model_spec(_SavedModel(content, source), stamp, statistics, wrappers)


def model_files(model: BaseAlgorithm, spec: AgentSpec) -> dict[str, bytes]:
    """A model as a `.zip`, and the pickles of its wrappers, by their names in a run's folder."""
    saved, wrappers = io.BytesIO(), spec.player.wrappers
    model.save(saved)
    files = {BEST_MODEL: saved.getvalue()}
    if wrappers.statistics:
        files[BEST_STATISTICS] = wrappers.statistics
    if wrappers.env_wrapper or wrappers.vec_env_wrapper:
        stored = vars(wrappers) | {"format": WRAPPERS_FORMAT, "statistics": None}
        with suppress(Exception):  # `eval` asks for a wrapper that could not be pickled
            files[BEST_WRAPPERS] = cloudpickle.dumps(stored)
    return files


class _SavedModel:
    """The part of a `.zip` that play needs. The file does not name its algorithm.

    SB3's own loader would also unpickle the schedules, and cannot take classes from stored source.
    """

    _ATTRIBUTES = (
        *("policy_class", "policy_kwargs", "observation_space", "action_space"),
        *("exploration_rate", "ep_info_buffer", "_last_obs"),
    )

    def __init__(self, content: bytes, source: dict[str, SourceFile]) -> None:
        self._made_from = content, source
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if not {"data", "policy.pth"} <= set(archive.namelist()):
                raise CanfieldError("it holds no SB3 model")
            stored = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        data, importer = vars(self), SourceImporter(dict(source))
        for name in filter(stored.__contains__, self._ATTRIBUTES):
            data[name] = value = stored[name]
            if isinstance(value, dict) and ":serialized:" in value:
                data[name] = importer.unpickle(base64.b64decode(value[":serialized:"]))
        kind, spaces = data["policy_class"], (data["observation_space"], data["action_space"])
        schedule = () if issubclass(kind, ARSPolicy) else (ConstantSchedule(0.0),)
        with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
            self.policy = kind(*spaces, *schedule, **data["policy_kwargs"])
        self.policy.load_state_dict(weights)
        explores = _is_epsilon_greedy(self)
        self.predict = partial(DQN.predict, self) if explores else self.policy.predict  # type: ignore[arg-type]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle the file itself where another process could not import the stored classes."""
        has_source = self._made_from[1]
        return (_SavedModel, self._made_from) if has_source else super().__reduce_ex__(protocol)
