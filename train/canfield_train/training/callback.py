"""Validation, as `canfield train` does it, for a training loop of the user's own."""

import io
import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle
from stable_baselines3.common.callbacks import BaseCallback

from canfield_agents.runs import FILE_NAME, History, Point, SourceFile, read_history
from canfield_agents.trained.models import Model
from canfield_agents.trained.saved_models import (
    BEST_STATISTICS,
    BEST_WRAPPERS,
    WRAPPERS_FORMAT,
)
from canfield_agents.trained.stamps import BEST_MODEL, seen_splits, stamp_of
from canfield_env.deals.streams import split_deals
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.io import (
    Claim,
    FilePath,
    check_replaceable,
    claim_folder,
    names_in,
    replace_files,
)
from canfield_env.rules import RulesLike
from canfield_train.benchmark.evaluate import Evaluation
from canfield_train.benchmark.options import EvalOptions
from canfield_train.benchmark.results import Result
from canfield_train.training.model_config import config_of, source_of

_BEST_FILES = (BEST_MODEL, BEST_STATISTICS, BEST_WRAPPERS)
_SAME_ON_RESUME = ("rules", "view", "stock", "repeats", "encoding", "validation_games")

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
    """That of the last validation."""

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
        self._folder, self._every = Path(folder), whole_number("every", every, 1)
        self._deals = split_deals("validation", games)
        self._options = EvalOptions(
            rules=rules, env_wrapper=env_wrapper, vec_env_wrapper=vec_env_wrapper
        )
        self._history = History({}, 0)
        self._claim: Claim | None = None
        self._source: dict[str, SourceFile] = {}
        # A callback whose `learn` was interrupted lives on, in a notebook or a traceback.
        if resume and (earlier := _in_training.pop(self._folder.resolve(), None)):
            earlier._release()  # noqa: SLF001
        self._hold(resume)

    def _hold(self, resume: bool = False) -> None:
        """Claim the folder, and check that it holds no more than this callback knows of."""
        self._claim = claim_folder(self._folder)
        try:
            has_run = FILE_NAME in names_in(self._folder)
            found = (
                read_history(self._folder) if has_run and (resume or self._history.curve) else None
            )
            if resume and found and "algorithm" in found.config:
                self._history = found
            elif has_run and (found is None or resume or found.curve != self._history.curve):
                advice = "" if resume else "go on with resume=True, or "
                raise CanfieldError(
                    f"{self._folder} already holds a run: {advice}choose another folder"
                )
            check_replaceable(self._folder, _BEST_FILES, self._own_files())
        except CanfieldError:
            self._release()
            raise

    def _release(self) -> None:
        if self._claim is not None:
            self._claim.release()
        self._claim = None

    def _own_files(self) -> tuple[str, ...]:
        return (FILE_NAME, *_BEST_FILES) if self._history.curve else ()

    def _on_training_start(self) -> None:
        if self._claim is None:
            self._hold()
        _in_training[self._folder.resolve()] = self
        history, model = self._history, self.model
        self._clocks = time.monotonic(), time.process_time()
        # Each `learn` counts from 0 unless it is told otherwise, and a checkpoint may be old.
        self._steps_before = max(history.steps - model.num_timesteps, 0)
        self._validated_at = self._steps_before + model.num_timesteps
        try:
            self._describe_the_run()
        except CanfieldError:
            self._release()
            raise

    def _describe_the_run(self) -> None:
        """A model that cannot be scored is refused here, before any training is spent on it."""
        history, model, entry = self._history, self.model, self._evaluation().entry
        config = config_of(model) | {
            "steps": self._steps_before + model._total_timesteps,  # noqa: SLF001
            "validation_games": len(self._deals),
            "rules": entry.rules.to_json(),
            **{name: getattr(entry, name) for name in ("view", "stock", "repeats", "encoding")},
        }
        for key in _SAME_ON_RESUME:
            if history.curve and history.config.get(key, config[key]) != config[key]:
                raise CanfieldError(
                    f"cannot go on in {self._folder} with {key} {config[key]!r}: its win rates "
                    f"are for {history.config[key]!r}"
                )
        if game := stamp_of(model):
            game["seen_splits"] = sorted(seen_splits([game, history.game]))
            model.action_space.canfield = game  # type: ignore[attr-defined]  # SB3 keeps that of its first env
            config["game"] = game
        history.config, history.game = config, game
        self._source = self._source or source_of(model)

    def _on_step(self) -> bool:
        steps = self._steps_before + self.model.num_timesteps
        if steps // self._every > self._validated_at // self._every:
            self._validate()
        return True

    def _on_training_end(self) -> None:
        self._validate()
        self._release()

    def _evaluation(self) -> Evaluation:
        return Evaluation.of(self.model, None, self._options, self._deals)

    def _validate(self) -> None:
        if self._claim is None:
            raise CanfieldError(f"another callback has resumed the run in {self._folder}")
        evaluation, history = self._evaluation(), self._history
        self.latest = result = evaluation.run(workers=1, map_chunks=None, progress=False)
        self.logger.record("validation/win_rate", result.win_rate)
        ours, self._validated_at = self._own_files(), self._steps_before + self.model.num_timesteps
        now = time.monotonic(), time.process_time()
        history.steps = self._validated_at
        history.seconds = round(history.seconds + now[0] - self._clocks[0], 3)
        history.cpu_seconds = round(history.cpu_seconds + now[1] - self._clocks[1], 3)
        self._clocks = now
        history.curve.append(Point(history.steps, history.seconds, result.win_rate))
        if history.best == history.curve[-1]:
            history.source = self._source
            files = self._best_files(evaluation.rollout.agent)
            replace_files(
                self._folder, files | {FILE_NAME: json.dumps(history.to_json(), indent=1)}, ours
            )
        else:
            history.write(self._folder)

    def _best_files(self, played: Model) -> dict[str, str | bytes]:
        saved, wrappers = io.BytesIO(), played.wrappers
        self.model.save(saved)
        files: dict[str, str | bytes] = {BEST_MODEL: saved.getvalue()}
        if wrappers.statistics:
            files[BEST_STATISTICS] = wrappers.statistics
        if wrappers.env_wrapper or wrappers.vec_env_wrapper:
            stored = vars(wrappers) | {"format": WRAPPERS_FORMAT, "statistics": None}
            with suppress(Exception):  # what cannot be pickled is asked for by `eval`
                files[BEST_WRAPPERS] = cloudpickle.dumps(stored)
        return files
