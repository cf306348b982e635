"""Validation, as `canfield train` does it, for an SB3 model that the user trains."""

import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from canfield_agents.loading import load_agent
from canfield_agents.runs import SourceFile
from canfield_agents.sb3 import model_files, stamp_of
from canfield_agents.sb3_wrappers import layers_of
from canfield_agents.spec import AgentSpec, seen_splits
from canfield_agents.user_code import source_of
from canfield_env.deals import split_deals
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.io import FilePath
from canfield_env.rules import RulesLike
from canfield_train.benchmark.evaluate import check_evaluation, evaluate
from canfield_train.benchmark.result import Result
from canfield_train.training.run_folder import CALLBACK, RunFolder, check_same_run
from canfield_train.training.validation import log_scores

_WITHOUT_EFFECT = ("verbose", "device", "tensorboard_log", "stats_window_size", "filename")
_DESCRIBED_APART = ("policy", "env", "venv")
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

_in_training: "WeakValueDictionary[Path, ValidationCallback]" = WeakValueDictionary()


class ValidationCallback(BaseCallback):
    """Plays validation deals during `model.learn`, and leaves a run for `eval` and `compare`.

    Args:
        folder: Gets the learning curve as `run.json`, and the best model as `best.zip`, with
            any statistics for `VecNormalize.load` as `best_vecnormalize.pkl`.
        every: How many steps go between validations. There is one more at the end.
        games: How many deals each plays.
        env_wrapper: Wraps each environment, as in the training.
        vec_env_wrapper: Wraps the `VecEnv`, as in the training.
        rules: What to validate under, for a model that learns several sets of rules.
        resume: Extend the curve of a run that is in `folder`, and keep its best model.
    """

    latest: Result | None
    """The result of the last validation."""

    def __init__(
        self,
        folder: FilePath,
        every: int = 50_000,
        games: int = 500,
        *,
        env_wrapper: Callable[[Any], Any] | None = None,
        vec_env_wrapper: Callable[[Any], Any] | None = None,
        rules: RulesLike | None = None,
        resume: bool = False,
    ) -> None:
        super().__init__()
        self.latest = None
        self._path, self._every = Path(folder), whole_number("every", every, 1)
        self._deals, self._rules = split_deals("validation", games), rules
        self._env_wrapper, self._vec_env_wrapper = env_wrapper, vec_env_wrapper
        self._source: dict[str, SourceFile] = {}
        self._own_model: Any = None
        self._validated_digests: set[str | None] = set()
        # A callback whose `learn` was interrupted lives on, in a notebook or a traceback.
        if resume and (earlier := _in_training.pop(self._path.resolve(), None)):
            earlier._release()  # noqa: SLF001
        self._folder = RunFolder(self._path, CALLBACK, resume)
        self._is_open = True

    def _release(self) -> None:
        self._folder.release()
        self._is_open = False

    def _on_training_start(self) -> None:
        try:
            if not self._is_open:
                self._reopen()
            self._check_same_model()
            self._describe_run()
        except CanfieldError:
            self._release()
            raise
        _in_training[self._path.resolve()] = self
        self._folder.start_clock()
        self._folder.write_history()

    def _reopen(self) -> None:
        """Claim the folder for another `learn`, unless another run has written there since."""
        curve = self._folder.history.curve
        folder = RunFolder(self._path, CALLBACK, resume=bool(curve))
        if folder.history.curve != curve:
            folder.release()
            raise CanfieldError(
                f"{self._path} already holds a run that this callback did not write: go on with "
                "resume=True, or choose another folder"
            )
        self._folder, self._is_open = folder, True

    def _check_same_model(self) -> None:
        """Raise unless the model is the one validated so far, or was loaded from its weights."""
        is_other = self._validated_digests and self.model is not self._own_model
        if is_other and self._agent().digest not in self._validated_digests:
            raise CanfieldError(
                f"this callback has the curve of another model, in {self._path}: give each model "
                "its own ValidationCallback and folder. To go on from a checkpoint of that model, "
                "make a new callback with resume=True"
            )
        self._own_model = self.model

    def _describe_run(self) -> None:
        """Put the model's config and game in the history. One that cannot be scored is refused."""
        history, model = self._folder.history, self.model
        settings = check_evaluation(self._agent(), rules=self._rules)
        validation = {
            "algorithm": type(model).__name__,
            "validation_games": len(self._deals),
            "rules": settings.rules.to_json(),
            **{name: getattr(settings, name) for name in ("view", "stock", "repeats", "encoding")},
        }
        advice = "One curve is of one model, validated in one way: choose another folder"
        check_same_run(self._path, validation, history.config if history.curve else {}, advice)

        # Each `learn` counts from 0 unless it is told otherwise, and a checkpoint may be old.
        self._steps_before = max(history.steps - model.num_timesteps, 0)
        self._validated_at = self._steps_before + model.num_timesteps
        total = self._steps_before + model._total_timesteps  # noqa: SLF001
        config = _config_of(model) | validation | {"steps": total}
        if game := stamp_of(model):
            game["seen_splits"] = sorted(seen_splits([game, history.game]))
            # SB3 saves the spaces of a model's first environment, whatever came later.
            model.action_space.canfield = game  # type: ignore[attr-defined]
            config["game"] = game
        history.config, history.game = config, game
        modules = {type(each).__module__ for each in model.policy.modules()}
        self._source = self._source or source_of(modules)

    def _on_step(self) -> bool:
        steps = self._steps_before + self.model.num_timesteps
        if steps // self._every > self._validated_at // self._every:
            self._validate()
        return True

    def _on_training_end(self) -> None:
        self._validate()
        self._release()

    def _agent(self) -> AgentSpec:
        return load_agent(
            self.model, env_wrapper=self._env_wrapper, vec_env_wrapper=self._vec_env_wrapper
        )

    def _validate(self) -> None:
        if not self._is_open:
            raise CanfieldError(f"another callback has resumed the run in {self._path}")
        agent, folder = self._agent(), self._folder
        self.latest = evaluate(agent, rules=self._rules, deals=self._deals)
        self._validated_digests.add(agent.digest)
        self._validated_at = self._steps_before + self.model.num_timesteps
        folder.advance(self._validated_at)
        if folder.add_validation(*log_scores([self.latest], self.logger)):
            folder.history.source = self._source
            folder.write_best_model(model_files(self.model, agent))
        else:
            folder.write_history()


def _config_of(model: Any) -> dict[str, Any]:
    """Describe a model's hyperparameters and wrappers, by which `compare` groups its seeds."""
    env = model.get_env()
    *wrappers, base = layers_of(env)
    single = base.envs[0] if isinstance(base, DummyVecEnv) else None
    while isinstance(single, gym.Wrapper):
        wrappers.append(single)
        single = single.env
    return _arguments_of(model) | {
        "policy": str(model.policy),
        "policy_class": _plain(type(model.policy)),
        "envs": model.n_envs,
        "env_seed": _attribute(env, "np_random_seed"),
        "max_episode_steps": getattr(_attribute(env, "spec"), "max_episode_steps", None)
        or _attribute(env, "max_episode_steps"),
        "wrappers": [{"class": _plain(type(each))} | _arguments_of(each) for each in wrappers],
    }


def _attribute(env: Any, name: str) -> Any:
    return env.get_attr(name, [0])[0] if env.has_attr(name) else None


def _arguments_of(made: Any) -> dict[str, Any]:
    """Return those of an object's constructor arguments that it keeps under the same name."""
    names = inspect.signature(type(made).__init__).parameters.keys() & vars(made).keys()
    arguments = {}
    for name in sorted(names - {*_WITHOUT_EFFECT, *_DESCRIBED_APART}):
        value = vars(made)[name]
        if name in _SCHEDULES and callable(value):
            value = [float(value(remaining)) for remaining in (1.0, 0.5, 0.0)]
        arguments[name] = _plain(value)
    return arguments


def _plain(value: Any) -> Any:
    """Convert a value to JSON that is the same in every process. Code gets a hash of its text."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if inspect.isclass(value) or inspect.isfunction(value):
        with suppress(OSError, TypeError):  # it was typed at a prompt, or is built in
            text = inspect.getsource(value).encode()
            return f"{value.__qualname__} {hashlib.sha256(text).hexdigest()[:12]}"
        return value.__qualname__
    return _ADDRESS.sub("", str(value))
