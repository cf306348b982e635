"""Loading an SB3 `.zip`, with what a `ValidationCallback` saved beside it. This unpickles."""

import io
import pickle
import sys
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from sb3_contrib.ars.policies import ARSPolicy
from stable_baselines3 import DQN
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule

from canfield_agents.runs import FILE_NAME, SourceFile, read_history
from canfield_agents.trained.kept_source import KeptSource
from canfield_agents.trained.models import Model
from canfield_agents.trained.stamps import BEST_MODEL
from canfield_agents.user_code import failing_as, make_importable
from canfield_env.errors import CanfieldError
from canfield_env.io import check_format, is_file

BEST_STATISTICS = "best_vecnormalize.pkl"
BEST_WRAPPERS = "best_wrappers.pkl"
WRAPPERS_FORMAT = 1

_KEPT = ("observation_space", "action_space", "_last_obs", "_last_original_obs", "exploration_rate")


class _SavedModel:
    """A `.zip` does not name its algorithm, and play needs only the policy."""

    def __init__(self, content: bytes, source: dict[str, SourceFile]) -> None:
        self._made_from = content, source
        with _imported(source), warnings.catch_warnings(action="ignore"):  # warnings of schedules
            data, parameters, _ = load_from_zip_file(io.BytesIO(content), device="cpu")
        if not data or "policy" not in parameters:
            raise CanfieldError("it holds no SB3 model")
        kind, spaces = data["policy_class"], (data["observation_space"], data["action_space"])
        schedule = () if issubclass(kind, ARSPolicy) else (ConstantSchedule(0.0),)
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's stream alone
            self.policy = kind(*spaces, *schedule, **data["policy_kwargs"])
        self.policy.load_state_dict(parameters["policy"])
        vars(self).update({name: data[name] for name in _KEPT if name in data})
        explores = "exploration_rate" in data
        self.predict = partial(DQN.predict, self) if explores else self.policy.predict  # type: ignore[arg-type]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Another process cannot import the classes of a kept source."""
        has_source = self._made_from[1]
        return (_SavedModel, self._made_from) if has_source else super().__reduce_ex__(protocol)


def saved_model(path: Path) -> Model:
    if not zipfile.is_zipfile(path):
        raise CanfieldError(f"{path} is cut short, or is no zip file")
    for folder in (path.parent, Path()):  # the policy's class may be in a module of the user's
        make_importable(folder)
    with failing_as(f"cannot load {path}"):  # unpickling can raise anything
        statistics, wrappers = (
            file.read_bytes() if path.name == BEST_MODEL and is_file(file) else None
            for file in map(path.with_name, (BEST_STATISTICS, BEST_WRAPPERS))
        )
        stored = None if wrappers is None else partial(_wrappers_in, wrappers, path.parent)
        run = read_history(path.parent) if is_file(path.with_name(FILE_NAME)) else None
        saved = _SavedModel(
            path.read_bytes(), run.source if run and path.name == BEST_MODEL else {}
        )
        return Model(saved, (run.game or run.config) if run else None, statistics, stored)


@contextmanager
def _imported(source: dict[str, SourceFile]) -> Iterator[None]:
    """A pickle names its classes, so it gets the modules that the run kept under their names."""
    modules, usual = KeptSource(dict(source)), {name: sys.modules.get(name) for name in source}
    sys.modules.update({name: modules.module(name) for name in source})
    try:
        yield
    finally:
        for name, module in usual.items():
            del sys.modules[name]
            if module is not None:
                sys.modules[name] = module


def _wrappers_in(content: bytes, folder: Path) -> tuple[Any, Any]:
    with failing_as(f"cannot load {folder / BEST_WRAPPERS}, so give the wrappers yourself"):
        stored = pickle.loads(content)
        check_format(stored["format"], WRAPPERS_FORMAT, "it")
        return stored["env_wrapper"], stored["vec_env_wrapper"]
