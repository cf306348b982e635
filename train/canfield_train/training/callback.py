"""Validation, as `canfield train` does it, for a training loop of the user's own."""

import inspect
import time
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from canfield_agents.loading import BEST_MODEL, as_agent
from canfield_agents.trained.history import FILE_NAME, History, Point
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.files import FilePath
from canfield_env.outputs import atomic_writer
from canfield_train.benchmark.evaluate import evaluate


class ValidationCallback(BaseCallback):
    """Plays validation deals during `model.learn`, and leaves a run for `eval` and `compare`.

    Args:
        folder: Gets the learning curve as `run.json`, and the best model as `best.zip`.
        every: How many steps go between validations. There is one more at the end.
        games: How many deals each plays.
    """

    def __init__(self, folder: FilePath, every: int = 50_000, games: int = 500) -> None:
        super().__init__()
        self._folder = Path(folder)
        self._every, self._games = whole_number("every", every, 1), whole_number("games", games, 1)
        self._history = History({})
        if (self._folder / FILE_NAME).exists():
            raise CanfieldError(f"{folder} already holds a run: choose another folder")

    def _on_training_start(self) -> None:
        self._clocks = time.monotonic(), time.process_time()
        self._history.config = _config_of(self.model)

    def _on_step(self) -> bool:
        if self.num_timesteps // self._every > self._history.steps // self._every:
            self._validate()
        return True

    def _on_training_end(self) -> None:
        self._validate()

    def _validate(self) -> None:
        result = evaluate(self.model, split="validation", games=self._games, on_error="raise")
        self.logger.record("validation/win_rate", result.win_rate)
        history = self._history
        self._clocks = history.advance(self.model.num_timesteps, self._clocks)
        history.curve.append(Point(history.steps, history.seconds, result.win_rate))
        if history.best == history.curve[-1]:
            with atomic_writer(self._folder / BEST_MODEL) as file:
                self.model.save(file)  # type: ignore[arg-type]
        history.write(self._folder)


def _config_of(model: Any) -> dict[str, Any]:
    """The game and the hyperparameters, by which `compare` tells the seeds of one experiment."""
    agent: Any = as_agent(model)
    config = {key: getattr(agent, key) for key in ("view", "stock", "repeats", "encoding")}
    config |= {"rules": agent.rules.to_json(), "algorithm": type(model).__name__}
    config |= {"policy": str(model.policy), "envs": model.n_envs}
    for name in inspect.signature(type(model)).parameters:
        value = getattr(model, name, None)
        if name in ("learning_rate", "clip_range") and callable(value):
            config[name] = [float(value(remaining)) for remaining in (1.0, 0.5, 0.0)]
        elif isinstance(value, int | float) and name != "verbose":
            config[name] = value
    return config
