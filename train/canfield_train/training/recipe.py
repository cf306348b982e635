"""A recipe: every hyperparameter of a run, read from TOML and checked. It needs no torch."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w

from canfield_agents.network.arrays import MAX_LAYERS, MAX_WIDTH, weight_shapes
from canfield_agents.user_code import REFERENCE
from canfield_env.envs.settings import (
    ENCODING_NAMES,
    MAX_STALL_LIMIT,
    REPEATS,
    STOCKS,
    VIEWS,
    Settings,
)
from canfield_env.errors import CanfieldError, blamed_on, one_of, unknown_name, whole_number
from canfield_env.files import (
    FilePath,
    check_format,
    error_at,
    is_file,
    parse_toml,
    read_text,
    read_toml,
)
from canfield_env.rules import Rules, load_rules

FORMAT = 1
DEFAULT_RECIPE = "quick"
POLICIES = ("cards", "mlp")
MAX_ROLLOUT = 2**21  # steps in memory at once, at 2 KB each

Schedule = tuple[float, ...]
"""One number, or several that are spread evenly over the run and joined by straight lines."""


def _among(default: str, choices: tuple[str, ...]) -> Any:
    return field(default=default, metadata={"choices": choices})


def _within(default: Any, lowest: float, highest: float) -> Any:
    return field(default=default, metadata={"range": (lowest, highest)})


@dataclass(frozen=True)
class Recipe:
    """The keys of a config. A default never changes, so that an old config means what it did."""

    seed: int = _within(0, 0, 2**63 - 1)
    steps: int = _within(1_500_000, 1, 10**15)
    start_from: str = ""
    device: str = "auto"
    threads: int = _within(1, 1, 256)

    rules: Rules = field(default_factory=Rules)
    view: str = _among("memory", VIEWS)
    stock: str = _among("reach", STOCKS)
    repeats: str = _among("mask", REPEATS)
    encoding: str = _among("cards", ENCODING_NAMES)
    stall_limit: int = _within(16, 1, MAX_STALL_LIMIT)
    skip_forced: bool = True
    progress_reward: Schedule = field(default=(1.0, 0.0), metadata={"range": (0, 100)})
    step_cost: float = _within(0.001, 0, 1)
    adjudicate_at: float = _within(0.0, 0, 1)

    policy: str = "cards"
    policy_kwargs: dict[str, Any] = field(default_factory=dict)
    width: int = _within(32, 1, MAX_WIDTH)
    layers: int = _within(3, 1, MAX_LAYERS)
    plan_features: bool = False
    activation: str = _among("tanh", ("tanh", "relu"))
    critic_view: str = _among("none", ("none", *VIEWS))
    control_variate: bool = False

    envs: int = _within(256, 1, MAX_ROLLOUT)
    rollout_steps: int = _within(16, 2, MAX_ROLLOUT)
    keep: float = _within(0.3, 0.01, 1)
    minibatch: int = _within(256, 2, 2**16)
    epochs: int = _within(1, 1, 1000)
    gamma: float = _within(1.0, 0, 1)
    gae_lambda: float = _within(0.7, 0, 1)
    clip_range: float = _within(0.2, 0, 10)
    target_kl: float = _within(0.1, 0, 100)
    entropy_weight: Schedule = field(default=(0.03, 0.005), metadata={"range": (0, 100)})
    value_weight: float = _within(1.0, 0, 1000)

    optimizer: str = _among("soap", ("soap", "adam"))
    learning_rate: Schedule = field(default=(0.004, 0.0), metadata={"range": (0, 1)})
    weight_decay: float = _within(0.1, 0, 1)
    max_grad_norm: float = _within(1.0, 1e-6, 1e6)

    validate_every: int = _within(50_000, 1, 10**15)
    validation_games: int = _within(500, 1, 1_000_000)
    final_games: int = _within(2000, 1, 1_000_000)
    save_seconds: float = _within(30.0, 0, 10**6)

    def settings(self) -> Settings:
        """The environment's options in training."""
        return Settings.choose(
            self.rules,
            self.view,
            self.stock,
            self.repeats,
            stall_limit=self.stall_limit,
            encoding=self.encoding,
        )

    def to_json(self) -> dict[str, Any]:
        plain = {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(self).items()}
        return plain | {"rules": self.rules.to_json()}

    def to_toml(self) -> str:
        return tomli_w.dumps({"format": FORMAT} | self.to_json())


_FIELDS = {each.name: each for each in fields(Recipe)}
# Names that SB3's users will try, and that are not spelled like ours.
_SB3_NAMES = {
    "total_timesteps": "steps",
    "n_envs": "envs",
    "n_steps": "rollout_steps",
    "batch_size": "minibatch",
    "ent_coef": "entropy_weight",
    "vf_coef": "value_weight",
    "lr": "learning_rate",
}


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(files("canfield_configs"))) / "recipes"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def recipe_file(config: FilePath | None) -> Path:
    """The file that `config` names: a TOML file, or a shipped recipe."""
    config, shipped = config or DEFAULT_RECIPE, shipped_recipes()
    if isinstance(config, str) and config in shipped:
        return shipped[config]
    if (
        isinstance(config, str)
        and re.fullmatch(r"[\w-]{1,80}", config)
        and not Path(config).exists()
    ):
        raise unknown_name("recipe", config, shipped)
    return Path(config)


def load_recipe(config: FilePath | None, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """The recipe in `config`, with `overrides` in place of its own values."""
    path = recipe_file(config)
    values: dict[str, Any] = {}
    for written, value in read_toml(path).items():
        try:
            if (key := plain_key(written)) in values:
                raise CanfieldError(f"{key} is given twice")
            values[key] = _checked(key, _beside(path, key, value))
        except CanfieldError as error:
            raise _located(path, written, error) from None
    values.pop("format", None)
    if not values:
        raise CanfieldError(f"{path} sets nothing; the keys are {', '.join(_FIELDS)}")
    changes = _checked_overrides(overrides or {}, values.get("policy_kwargs", {}))
    if "view" in changes and changes["view"] != values.get("view"):  # these went with the old view
        values = {key: value for key, value in values.items() if key not in ("stock", "repeats")}
    try:
        return _combined(values | changes)
    except CanfieldError as error:
        raise CanfieldError(f"{path}{', as overridden' if overrides else ''}: {error}") from None


def _checked_overrides(overrides: Mapping[str, Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """`policy_kwargs.NAME` changes one of `kwargs`."""
    checked: dict[str, Any] = {}
    for written, value in overrides.items():
        key, _, name = plain_key(written).partition(".")
        if name and key == "policy_kwargs":
            value = checked.get(key, kwargs) | {name: value}
        elif name:
            raise unknown_name("key", written, _FIELDS)
        checked[key] = _checked(key, _beside(Path(), key, value) if key == "policy" else value)
    checked.pop("format", None)
    return checked


def parse_setting(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`. The value is TOML, but a word needs no quotes."""
    key, equals, value = text.partition("=")
    if not equals:
        raise CanfieldError(f"expected KEY=VALUE, not {text!r:.40}")
    if value.lower() in ("true", "false"):
        value = value.lower()
    try:
        return key.strip(), parse_toml(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        return key.strip(), value.strip()


def plain_key(key: str) -> str:
    """What follows a dot is the user's own name for an argument, and is left as it is."""
    head, dot, name = key.partition(".")
    return head.lower().replace("-", "_") + dot + name


def _beside(config: Path, key: str, value: Any) -> Any:
    """A file that a config names is looked for beside the config first."""
    if key == "policy" and isinstance(value, str) and ".py:" in value:
        file, _, name = value.rpartition(":")
        found = next(filter(is_file, (config.parent / file, Path(file))), None)
        # In full, as the run will be loaded from other folders.
        return f"{found.resolve()}:{name}" if found else value
    if key in ("rules", "start_from") and isinstance(value, str) and re.search(r"[./]", value):
        neighbour = config.parent / value
        return str(neighbour) if os.path.exists(neighbour) else value  # noqa: PTH110 (never raises)
    return value


def _located(path: Path, key: str, error: CanfieldError) -> CanfieldError:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if re.match(rf"""[\s\["']*{re.escape(key)}["']?\s*[=.\]]""", line):
            return error_at(path, number, error)
    return CanfieldError(f"{path}: {error}")


def _checked(key: str, value: Any) -> Any:
    if key == "format":
        return check_format(value, FORMAT, "the config")
    if key not in _FIELDS:
        if key in _SB3_NAMES:
            raise CanfieldError(f"unknown key {key!r}. Did you mean {_SB3_NAMES[key]!r}?")
        raise unknown_name("key", key, _FIELDS)
    kind = _FIELDS[key].type
    limits: Mapping[str, Any] = _FIELDS[key].metadata
    if kind is Rules:
        return load_rules(value)
    if key == "policy_kwargs":
        return _plain_table(value)
    if key == "policy" and not (isinstance(value, str) and REFERENCE.fullmatch(value)):
        limits = {"choices": (*POLICIES, "file.py:Class")}
    if "choices" in limits:
        return one_of(key, value.lower() if isinstance(value, str) else value, limits["choices"])
    if kind is int:
        written_as_float = isinstance(value, float) and value.is_integer()  # such as 1e6
        return whole_number(key, int(value) if written_as_float else value, *limits["range"])
    if kind is float:
        return _number(key, value, *limits["range"])
    if kind is Schedule:
        points = value if isinstance(value, list | tuple) and value else [value]
        return tuple(_number(key, point, *limits["range"]) for point in points)
    if not isinstance(value, bool if kind is bool else str):
        raise CanfieldError(
            f"{key} must be {'true or false' if kind is bool else 'text'}, not {value!r:.40}"
        )
    if not str(value).isprintable():
        raise CanfieldError(f"{key} has a character that cannot be printed: {value!r:.40}")
    return value.lower() if key == "device" and isinstance(value, str) else value


def _plain_table(value: Any) -> dict[str, Any]:
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(value, dict):
            tomli_w.dumps(value).encode()
            return dict(json.loads(json.dumps(value, allow_nan=False)))
    raise CanfieldError(
        f"policy_kwargs must be a table of numbers, text and lists, not {value!r:.40}"
    )


def _number(key: str, value: Any, lowest: float, highest: float) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not lowest <= value <= highest
    ):
        raise CanfieldError(f"{key} must be a number from {lowest} to {highest}, not {value!r:.40}")
    return float(value)


def _combined(values: dict[str, Any]) -> Recipe:
    """Check the keys against each other. `stock` and `repeats` default as in the environment."""
    game = {key: values[key] for key in ("view", "stock", "repeats") if key in values}
    settings = Settings.choose(**game)
    recipe = replace(Recipe(**values), stock=settings.stock, repeats=settings.repeats)
    if recipe.critic_view != "none":
        with blamed_on("critic_view"):
            Settings.choose(view=recipe.critic_view, stock=recipe.stock)
    if recipe.control_variate and recipe.view == "oracle":
        raise CanfieldError("control_variate must be false under the view 'oracle': it has no luck")
    if recipe.control_variate and recipe.policy != "cards":
        raise CanfieldError(f"control_variate is for the card network, not for {recipe.policy!r}")
    if recipe.policy == "cards":
        weight_shapes(recipe.width, recipe.layers)
        if recipe.encoding != "cards":
            raise CanfieldError(
                "the card network reads the encoding 'cards': set policy to 'mlp' or to your own"
            )
    if recipe.policy_kwargs and recipe.policy in POLICIES:
        raise CanfieldError(
            f"policy_kwargs is for a network of your own, not for {recipe.policy!r}"
        )
    rollout = recipe.envs * recipe.rollout_steps
    if rollout > MAX_ROLLOUT:
        raise CanfieldError(
            f"envs * rollout_steps is {rollout:,}, over the limit of {MAX_ROLLOUT:,}"
        )
    if rollout % recipe.minibatch == 1:  # SB3 would divide by the spread of one advantage
        raise CanfieldError("envs * rollout_steps leaves a last minibatch of one step")
    return recipe
