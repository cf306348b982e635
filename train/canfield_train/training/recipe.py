"""A recipe: every hyperparameter of a run, read from TOML and checked. It needs no torch."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from importlib.resources import as_file, files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any, TypeAlias, get_type_hints

import tomli_w
from msgspec import Meta

from canfield_agents.network.arrays import MAX_LAYERS, MAX_WIDTH, weight_shapes
from canfield_agents.network.shipped import refuse_numbered
from canfield_agents.user_code import REFERENCE
from canfield_env.envs.encodings.registry import ENCODINGS
from canfield_env.envs.settings import (
    MAX_STALL_LIMIT,
    REPEATS,
    REWARDS,
    STOCKS,
    VIEWS,
    Settings,
)
from canfield_env.errors import CanfieldError, blamed_on, one_of, unknown_name
from canfield_env.io import (
    FilePath,
    check_format,
    error_at,
    is_file,
    read_text,
    read_toml,
)
from canfield_env.rules import PRESETS, Rules, load_rule_sets
from canfield_train.training.conversion import converted, plain_table
from canfield_train.training.migration import REMOVED_METHODS, migrated_recipe

FORMAT = 1
DEFAULT_RECIPE = "quick"
POLICIES = ("cards", "mlp")
MAX_ROLLOUT = 2**21  # steps in memory at once, at 2 KB each
_STALL_LIMIT_FOR_LONG_PASSES = 48  # a pass may take 35 presses, none of which is progress

RecipeLike: TypeAlias = FilePath | Mapping[str, Any] | None
"""A shipped recipe's name, a TOML file or its keys. None is the default recipe."""

Count = Annotated[int, Meta(ge=1, le=10**15)]
Games = Annotated[int, Meta(ge=1, le=1_000_000)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=100)]
Text = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f\ud800-\udfff]*\Z")]


@dataclass(frozen=True)
class Recipe:
    """The keys of a config. A default never changes, so that an old config means what it did.

    A tuple of numbers is a schedule: they are spread evenly over the run, and joined by lines.
    """

    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    steps: Count = 1_500_000
    start_from: Text = ""
    device: Text = "auto"
    threads: Annotated[int, Meta(ge=1, le=256)] = 1

    rules: Rules | tuple[Rules, ...] = field(default_factory=Rules)
    view: str = "memory"
    stock: str = "reach"
    repeats: str = "mask"
    encoding: str = "cards"
    deals: Text = "any"
    reward: str = "progress"
    stall_limit: Annotated[int, Meta(ge=1, le=MAX_STALL_LIMIT)] = 16
    skip_forced: bool = True
    progress_reward: tuple[Weight, ...] = (1.0, 0.0)
    step_cost: Share = 0.001
    adjudicate_at: Share = 0.0

    policy: Text = "cards"
    policy_kwargs: dict[str, Any] = field(default_factory=dict)
    width: Annotated[int, Meta(ge=1, le=MAX_WIDTH)] = 32
    layers: Annotated[int, Meta(ge=1, le=MAX_LAYERS)] = 3
    plan_features: bool = False
    activation: str = "tanh"
    slot_prior: Annotated[float, Meta(ge=0, le=10)] = 0.0
    critic_view: str = "none"

    envs: Annotated[int, Meta(ge=1, le=MAX_ROLLOUT)] = 256
    rollout_steps: Annotated[int, Meta(ge=2, le=MAX_ROLLOUT)] = 16
    keep: Annotated[float, Meta(ge=0.01, le=1)] = 0.3
    minibatch: Annotated[int, Meta(ge=2, le=2**16)] = 256
    epochs: Annotated[int, Meta(ge=1, le=1000)] = 1
    gamma: Share = 1.0
    gae_lambda: Share = 0.7
    clip_range: Annotated[float, Meta(ge=0, le=10)] = 0.2
    target_kl: Weight = 0.1
    entropy_weight: tuple[Weight, ...] = (0.03, 0.005)
    value_weight: Annotated[float, Meta(ge=0, le=1000)] = 1.0
    solver_weight: tuple[Weight, ...] = (0.0,)

    optimizer: str = "soap"
    learning_rate: tuple[Share, ...] = (0.004, 0.0)
    weight_decay: Share = 0.1
    max_grad_norm: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0

    validate_every: Count = 50_000
    validation_games: Games = 500
    final_games: Games = 2000
    save_seconds: Annotated[float, Meta(ge=0, le=10**6)] = 30.0

    @property
    def asks_the_solver(self) -> bool:
        """Only under `reach` is there a choice of stock cards for it to judge."""
        return any(self.solver_weight) and (self.policy, self.stock) == ("cards", "reach")

    def settings(self, deals: str | Sequence[str] = "any") -> Settings:
        """The environment's options in training. `training_deals` reads those that it names."""
        return Settings.choose(
            self.rules,
            self.view,
            self.stock,
            self.repeats,
            self.reward,
            stall_limit=self.stall_limit,
            deals=deals,
            encoding=self.encoding,
        )

    def to_json(self) -> dict[str, Any]:
        plain = {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(self).items()}
        return plain | {"rules": self.settings().to_json()["rules"]}

    def to_toml(self) -> str:
        return tomli_w.dumps({"format": FORMAT} | self.to_json())


_TYPES = get_type_hints(Recipe, include_extras=True)
_CHOICES = {
    "view": VIEWS,
    "stock": STOCKS,
    "repeats": REPEATS,
    "encoding": tuple(ENCODINGS),
    "reward": REWARDS,
    "policy": (*POLICIES, "file.py:Class"),
    "activation": ("tanh", "relu"),
    "critic_view": ("none", *VIEWS),
    "optimizer": ("soap", "adam"),
}
# Keys whose files are named by their whole path, as the run may go on from another folder.
_KEPT_IN_FULL = ("policy", "deals")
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


def shipped_recipes() -> dict[str, Traversable]:
    folder = files("canfield_configs") / "recipes"
    names = sorted(each.name for each in folder.iterdir() if each.name.endswith(".toml"))
    return {name.removesuffix(".toml"): folder / name for name in names}


def load_recipe(config: RecipeLike, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """The recipe in `config`, with `overrides` in place of its own values."""
    config = DEFAULT_RECIPE if config is None else config
    if isinstance(config, Mapping):
        values, source = _checked_overrides(config, {}), "the recipe"
    else:
        with _file_of(config) as path:
            values, source = _read(path), str(config)
    changes = _checked_overrides(overrides or {}, values.get("policy_kwargs", {}))
    with blamed_on(f"{source}{', as overridden' if overrides else ''}"):
        return _combined(values | changes)


def _file_of(config: FilePath) -> AbstractContextManager[Path]:
    if not isinstance(config, str | os.PathLike):
        raise CanfieldError(f"expected a recipe's name, a file or a dict, not {config!r:.40}")
    if isinstance(config, str):
        if config in (shipped := shipped_recipes()):
            return as_file(shipped[config])
        if re.fullmatch(r"[\w-]{0,80}", config) and not is_file(config):
            refuse_numbered(config)
            raise unknown_name("recipe", config, shipped)
    return nullcontext(Path(config))


def _read(path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    table = read_toml(path)
    for written, value in migrated_recipe(table, path).items():
        try:
            if (key := plain_key(written)) in values:
                raise CanfieldError(f"{key} is given twice")
            values[key] = _checked(key, _beside(path, key, value))
        except CanfieldError as error:
            raise _located(path, written, error) from None
    values.pop("format", None)
    if table.keys() <= {"format"}:
        raise CanfieldError(f"{path} sets nothing; the keys are {', '.join(_TYPES)}")
    return values


def _checked_overrides(overrides: Mapping[str, Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """`policy_kwargs.NAME` changes one of `kwargs`."""
    checked: dict[str, Any] = {}
    for written, value in overrides.items():
        key, _, name = plain_key(str(written)).partition(".")
        if name and key == "policy_kwargs":
            value = checked.get(key, kwargs) | {name: value}
        elif name:
            raise unknown_name("key", written, _TYPES)
        checked[key] = _checked(key, _beside(Path(), key, value) if key in _KEPT_IN_FULL else value)
    checked.pop("format", None)
    return checked


def plain_key(key: str) -> str:
    """What follows a dot is the user's own name for an argument, and is left as it is."""
    head, dot, name = key.partition(".")
    return head.lower().replace("-", "_") + dot + name


def _beside(config: Path, key: str, value: Any) -> Any:
    """A file that a config names is looked for beside the config first."""
    if key == "rules" and isinstance(value, list):
        return [_beside(config, key, each) if isinstance(each, str) else each for each in value]
    if not isinstance(value, str | os.PathLike):
        return value
    file, name = os.fspath(value), ""
    if key == "policy" and ".py:" in file:
        file, name = file[: file.rindex(":")], file[file.rindex(":") :]
    if not re.search(r"[./\\]", file):
        return value
    if key in _KEPT_IN_FULL:
        found = next(filter(is_file, (config.parent / file, Path(file))), None)
        return f"{found.resolve()}{name}" if found else value
    is_beside = key in ("rules", "start_from") and os.path.exists(config.parent / file)  # noqa: PTH110
    return str(config.parent / file) if is_beside else value


def _located(path: Path, key: str, error: CanfieldError) -> CanfieldError:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if re.match(rf"""[\s\["']*{re.escape(key)}["']?\s*[=.\]]""", line):
            return error_at(path, number, error)
    return CanfieldError(f"{path}: {error}")


def _checked(key: str, value: Any) -> Any:
    if key == "format":
        return check_format(value, FORMAT, "the config")
    if key in _SB3_NAMES:
        raise CanfieldError(f"unknown key {key!r}. Did you mean {_SB3_NAMES[key]!r}?")
    if key in REMOVED_METHODS:
        raise CanfieldError(f"{key} has been removed, as it won no more games")
    if key not in _TYPES:
        raise unknown_name("key", key, _TYPES)
    if key == "rules":
        rule_sets = load_rule_sets(value)
        return rule_sets if len(set(rule_sets)) > 1 else rule_sets[0]
    if key == "policy_kwargs":
        return plain_table(value)
    value = converted(key, value, _TYPES[key])
    if key in _CHOICES and not (key == "policy" and REFERENCE.fullmatch(value)):
        return one_of(key, value.lower(), _CHOICES[key])
    return value.lower() if key == "device" else value


def _combined(values: dict[str, Any]) -> Recipe:
    """Check the keys against each other, and give those that follow the game their defaults."""
    game = Settings.choose(
        **{key: values[key] for key in ("rules", "view", "stock", "repeats") if key in values}
    )
    following: dict[str, Any] = {"stock": game.stock, "repeats": game.repeats}
    if game.stock == "press" and any(each.passes or each.draw < 3 for each in game.rule_sets):
        following["stall_limit"] = _STALL_LIMIT_FOR_LONG_PASSES
    if game.rule_sets == (PRESETS["casino"],):
        following["reward"] = "cards"
    recipe = Recipe(**following | values)
    if recipe.critic_view != "none":
        with blamed_on("critic_view"):
            Settings.choose(view=recipe.critic_view, stock=recipe.stock)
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
