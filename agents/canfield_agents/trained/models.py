"""Anything with Stable-Baselines3's `predict`, and what is known of the game that it learned."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Self

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize
from torch import nn

from canfield_agents.network.checkpoints import check_numbers
from canfield_agents.protocol import Turn
from canfield_agents.trained.stamps import Stamp, seen_splits, stamp_of
from canfield_agents.trained.wrappers import NO_STATISTICS, Wrappers, statistics_of
from canfield_env.engine.state import RuleFlags, rule_flags
from canfield_env.envs.encodings.card_features import GLOBALS_AT, Global
from canfield_env.envs.encodings.extras import needs_extras
from canfield_env.envs.encodings.registry import ENCODINGS, Encoding
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_env.rules import stored_rules
from canfield_env.wrappers import refuse_truncated

_GIVE_WRAPPERS = (
    "If it learned behind wrappers, give them as env_wrapper and vec_env_wrapper (--env-wrapper "
    "and --vec-env-wrapper)"
)


class Model:
    """The benchmark plays it through its own `predict`, behind its `wrappers`.

    Args:
        predictor: A model, a policy, or any object with their `predict`.
        stamp: Its game, for one that does not record that.
        statistics: Its pickled `VecNormalize`, for one that has no environment.
        stored_wrappers: Gives the two wrappers that were saved with it.
    """

    def __init__(
        self,
        predictor: Any,
        stamp: Stamp | None = None,
        statistics: bytes | None = None,
        stored_wrappers: Callable[[], tuple[Any, Any]] | None = None,
    ) -> None:
        self._predictor, self._stored_wrappers = predictor, stored_wrappers
        self._space = getattr(predictor, "observation_space", None)
        self._actions = getattr(predictor, "action_space", None)
        env: Any = predictor.get_env() if hasattr(predictor, "get_env") else None
        self._changes_actions = env is not None and any(env.env_is_wrapped(gym.ActionWrapper))
        self.wrappers = Wrappers(statistics=statistics or statistics_of(unwrap_vec_normalize(env)))
        self.takes_masks = "action_masks" in inspect.signature(predictor.predict).parameters
        # DQN has no distribution to sample from, but only random moves to explore with.
        self.samples = not hasattr(predictor, "exploration_rate")
        self._learn_the_game(stamp_of(predictor) or stamp)
        if isinstance(policy := self._policy, nn.Module):
            check_numbers({k: v.float().numpy(force=True) for k, v in policy.named_parameters()})

    def _learn_the_game(self, stamp: Stamp | None) -> None:
        game = stamp or {}
        self.seen_splits = seen_splits([game])
        self.must_be_given = {
            name: f"this model learned in games that differ in their {name}"
            for name in ("view", "stock")
            if isinstance(game.get(name), list)
        }
        if stamp is None and self._actions is not None:
            self.must_be_given["rules"] = "this model does not record the rules that it learned"
        rules = game.get("rules", "standard")
        self.rules = [*map(stored_rules, rules if isinstance(rules, list) else [rules])]
        agreed = {name: value for name, value in game.items() if not isinstance(value, list)}
        self.view, self.stock = agreed.get("view", "memory"), agreed.get("stock")
        self.repeats = agreed.get("repeats")
        by_actions = {each.actions: name for name, each in ENCODINGS.items()}
        self.encoding = agreed.get("encoding") or by_actions.get(getattr(self._actions, "n", 0))
        # A wrapper may show the model its reward.
        self.env_options = {"reward": agreed.get("reward", "progress")}
        if self._actions is not None:
            self.env_options["extended"] = agreed.get("extended", needs_extras(self.rules))
        if stamp and getattr(self._predictor, "env", None) is None and self._last_saw_other_rules():
            self.must_be_given["rules"] = "this model last played other rules than it records"

    def _last_saw_other_rules(self) -> bool:
        """SB3 saves the spaces of a model's first environment, whatever others it has had."""
        last, raw = getattr(self._predictor, "_last_obs", None), self._raw_encoding()
        if not (raw.names_cards and isinstance(last, np.ndarray) and _ends_raw(last, raw)):
            return False
        fields = [each for each in Global if each.name.lower() in RuleFlags.dtype.names]  # type: ignore[operator]
        shown = last[..., -len(raw.high) :][..., GLOBALS_AT + np.array(fields)]
        known = [[rule_flags(each)[f.name.lower()] for f in fields] for each in self.rules]  # type: ignore[index]
        return not all(row in known for row in shown.reshape(-1, len(fields)).tolist())

    def _raw_encoding(self) -> Encoding:
        encoding = ENCODINGS[self.encoding or "cards"]
        return encoding.extended if self.env_options.get("extended") else encoding

    def behind(self, env_wrapper: Any, vec_env_wrapper: Any) -> Self:
        """The same model behind these wrappers or, with neither, behind those saved with it."""
        if not (env_wrapper or vec_env_wrapper) and self._stored_wrappers:
            env_wrapper, vec_env_wrapper = self._stored_wrappers()
        if not env_wrapper and self._actions is not None and self.encoding is None:
            raise CanfieldError(
                f"it takes actions from {self._actions}, which are not Canfield's. {_GIVE_WRAPPERS}"
            )
        model = copy.copy(self)
        model.wrappers = replace(
            self.wrappers, env_wrapper=env_wrapper, vec_env_wrapper=vec_env_wrapper
        )
        return model

    @property
    def float_dtype(self) -> str | None:
        """The `dtype` of the `make_sb3_env` that it may have learned in."""
        return "float32" if getattr(self._space, "dtype", None) == np.float32 else None

    def predict(
        self, observations: Any, state: Any, starts: Array, deterministic: bool, masks: Array | None
    ) -> tuple[Any, Any]:
        options = {"state": state, "episode_start": starts, "deterministic": deterministic}
        if self.takes_masks:
            options["action_masks"] = masks
        actions, state = self._predictor.predict(observations, **options)
        return actions, state

    def act(self, turn: Turn) -> Any:
        """For use inside another agent, by a model that needs no wrapper and has no state."""
        self._check_unwrapped()
        actions, state = self.predict(
            turn.observations, None, turn.steps == 0, turn.deterministic, turn.masks
        )
        if state is not None or self.wrappers != Wrappers():
            raise CanfieldError(
                "a model with a state or wrappers takes no Turn: evaluate it itself"
            )
        return actions

    def check_fits(self, env: VecEnv, settings: Settings) -> None:
        """Raise unless `env`, with its wrappers, can be the kind that the model learned in."""
        own, given = _shape_of(self._space), _shape_of(env.observation_space)
        if (self._space is not None and own != given) or self._actions not in (
            None,
            env.action_space,
        ):
            raise CanfieldError(
                f"it takes observations of shape {own} and actions from {self._actions}, but under "
                f"{settings.rules} they are {given} and {env.action_space}. {_GIVE_WRAPPERS}"
            )
        normalizer, raw = unwrap_vec_normalize(env), settings.sized_encoding
        is_bytes = isinstance(self._space, gym.spaces.Box) and self._space.dtype.kind in "iu"
        refuse_truncated(env.observation_space)
        if is_bytes and normalizer is not None and normalizer.norm_obs:
            raise CanfieldError(
                "its normalised observations were stored as bytes, where negative ones wrap round. "
                "Train on make_sb3_env(dtype='float32'), or behind DtypeObservation"
            )
        last = getattr(self._predictor, "_last_obs", None)
        looks_raw = isinstance(last, np.ndarray) and _ends_raw(last, raw)
        had_normalizer = getattr(self._predictor, "_last_original_obs", None) is not None
        if had_normalizer and normalizer is None and not looks_raw:
            raise CanfieldError(NO_STATISTICS)
        if self.wrappers == Wrappers():
            self._check_unwrapped()

    def _check_unwrapped(self) -> None:
        """No record says whether a wrapper changed the values and kept the shape."""
        if self._space is None:
            return
        last, raw = getattr(self._predictor, "_last_obs", None), self._raw_encoding()
        has_bounds = np.array_equal(getattr(self._space, "high", None), raw.high)  # type: ignore[arg-type]
        if not has_bounds or self._changes_actions or not (last is None or _ends_raw(last, raw)):
            raise CanfieldError(
                f"it learned from observations or actions that were changed. {_GIVE_WRAPPERS}"
            )

    @contextmanager
    def borrowed(self, seed: int) -> Iterator[None]:
        """Let it play with a seeded action space, and then leave it as a training needs it."""
        with ExitStack() as stack:
            if isinstance(policy := self._policy, nn.Module):
                stack.callback(policy.train, policy.training)
            if not self.samples:
                stack.callback(setattr, self._predictor, "action_space", self._actions)
                self._predictor.action_space = copy.deepcopy(self._actions)
                self._predictor.action_space.seed(seed)
            yield

    @property
    def _policy(self) -> Any:
        return getattr(self._predictor, "policy", self._predictor)

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs neither the model's environment, nor its buffers, nor its open logs."""
        light = self._predictor
        if isinstance(light, BaseAlgorithm):
            light = copy.copy(light)
            for name in set(light._excluded_save_params()) - {"policy", "device"}:  # noqa: SLF001
                vars(light).pop(name, None)
        return vars(self) | {"_predictor": light, "_stored_wrappers": None}

    def __copy__(self) -> Self:
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model


def _shape_of(space: Any) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _shape_of(each) for key, each in sorted(space.items())}
    return getattr(space, "shape", None)


def _ends_raw(observations: Array, encoding: Encoding) -> bool:
    """Whether each row's last frame could be as the environment made it."""
    frames = np.asarray(observations)[..., -len(encoding.high) :]
    return frames.shape[-1] == len(encoding.high) and bool(encoding.could_be(frames))
