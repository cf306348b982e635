"""A recipe: every hyperparameter of a run, read from TOML or `--set`. It needs no torch."""

import json
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

import msgspec
import tomli_w
from msgspec import Meta, Struct, field, inspect
from msgspec.structs import asdict, replace

import canfield_configs
from canfield_agents.class_source import reference_to
from canfield_agents.migrations import ADDED_KEYS
from canfield_agents.network.spec import MAX_LAYERS, MAX_WIDTH, NetworkSpec
from canfield_agents.user_code import REFERENCE
from canfield_env import ENV_IDS
from canfield_env.envs.encodings import ENCODINGS
from canfield_env.envs.settings import MAX_STALL_LIMIT, REPEATS, REWARDS, STOCKS, VIEWS, Settings
from canfield_env.errors import CanfieldError, one_of, prefix_errors, unknown_name
from canfield_env.io import FilePath, check_format, is_file, parse_toml, read_text, read_toml
from canfield_env.rules import PRESETS, Rules, load_rule_sets
from canfield_train.migrations import migrate_recipe

FORMAT = 1
DEFAULT_RECIPE = "quick"
POLICIES = ("cards", "mlp")
MAX_ROLLOUT = 2**21  # steps in memory at once, at 2 KB each

RecipeLike: TypeAlias = FilePath | Mapping[str, Any] | None
"""A shipped recipe's name, a TOML file or its keys. None is the default recipe."""

Count = Annotated[int, Meta(ge=1, le=10**15)]
Games = Annotated[int, Meta(ge=1, le=1_000_000)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=100)]
Schedule = Annotated[tuple[Weight, ...], Meta(min_length=1)]
Text = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f\ud800-\udfff]*\Z")]


class Recipe(Struct, frozen=True):
    """The hyperparameters of a run. docs/training.md explains each.

    A tuple of numbers is a schedule: they are spread evenly over the run, and joined by lines.
    A user's recipe relies on these defaults, so changing one changes what that recipe trains.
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
    progress_reward: Schedule = (1.0, 0.0)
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
    entropy_weight: Schedule = (0.03, 0.005)
    value_weight: Annotated[float, Meta(ge=0, le=1000)] = 1.0
    solver_weight: Schedule = (0.0,)

    optimizer: str = "soap"
    learning_rate: Annotated[tuple[Share, ...], Meta(min_length=1)] = (0.004, 0.0)
    weight_decay: Share = 0.1
    max_grad_norm: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0

    validate_every: Count = 50_000
    validation_games: Games = 500
    final_games: Games = 2000
    save_seconds: Annotated[float, Meta(ge=0, le=10**6)] = 30.0

    @property
    def has_own_network(self) -> bool:
        return self.policy not in POLICIES

    def settings(self, deals: str | Sequence[str] = "any") -> Settings:
        """Return the options of the training environment, which plays `deals`."""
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
        """Write every key, but for those that no value would describe truly."""
        left_out = {key for key, unused in unused_keys(self).items() if unused.in_effect is None}
        keys = {key: value for key, value in self.to_json().items() if key not in left_out}
        return tomli_w.dumps({"format": FORMAT} | keys)


class Unused(NamedTuple):
    """Why a key can have no effect, and the value that describes what runs, if there is one."""

    reason: str
    in_effect: Any = None


class KeySources(NamedTuple):
    """The name of a recipe, for messages, and who set each of its keys."""

    name: str
    by_user: frozenset[str]
    inherited: frozenset[str]
    """The keys of a shipped recipe, or of the config that a run stored."""


_TYPES = {each.name: each.type for each in msgspec.structs.fields(Recipe)}
# A recipe with all these keys was filled in by the trainer of some release.
_ALWAYS_STORED = _TYPES.keys() - ADDED_KEYS.keys() - {"width", "layers"}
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
_ARRAY_IDS = tuple(env_id for env_id in ENV_IDS if "Text" not in env_id)
_OPTIONS_OF_AN_ID = {option for env_id in _ARRAY_IDS for option in ENV_IDS[env_id]}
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
_STRING_BRACKET_OR_COMMA = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'|[][{},]""")


def shipped_recipes() -> dict[str, Path]:
    folder = Path(canfield_configs.__file__).with_name("recipes")
    return {file.stem: file for file in sorted(folder.glob("*.toml"))}


def load_recipe(config: RecipeLike, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read and check the recipe in `config`, with `overrides` in place of its own values."""
    return read_recipe(config, overrides or {})[0]


def read_recipe(config: RecipeLike, overrides: Mapping[str, Any]) -> tuple[Recipe, KeySources]:
    """Do as `load_recipe`, and also return who set each key."""
    config = DEFAULT_RECIPE if config is None else config
    if isinstance(config, Mapping):
        values, name = _parse(_flatten(config, {})), "the recipe"
    else:
        values, name = _read(_recipe_file(config)), str(config)
    changes = _parse(_flatten(overrides, values.get("policy_kwargs", {})))
    is_shipped = isinstance(config, str) and config in shipped_recipes()
    is_inherited = is_shipped or values.keys() >= _ALWAYS_STORED
    as_written = values = _with_options_of_env(values)
    if "env" in changes:  # which replaces the recipe's whole game
        values = {key: value for key, value in values.items() if key not in _OPTIONS_OF_AN_ID}
    changes = _with_options_of_env(changes)
    sources = KeySources(
        name=f"{name}, as overridden" if overrides else name,
        by_user=frozenset(changes if is_inherited else values | changes),
        inherited=frozenset(values if is_inherited else ()),
    )
    with prefix_errors(sources.name):
        if is_shipped and _game_of(as_written).stock != _game_of(values | changes).stock:
            values.pop("stall_limit", None)  # it was tuned for the other stock mode
        recipe = _combined(values | changes)
    return drop_unused(recipe, unused_keys(recipe), sources), sources


def _with_options_of_env(values: dict[str, Any]) -> dict[str, Any]:
    """Replace the key `env` with its id's options, but for those that have a key of their own."""
    options = _parse(ENV_IDS[values["env"]]) if "env" in values else {}
    return options | {key: value for key, value in values.items() if key != "env"}


def unused_keys(recipe: Recipe) -> dict[str, Unused]:
    """Return the keys that can have no effect under the recipe's policy and game."""
    policy, unused = recipe.policy, {}
    if policy != "cards":
        unused["plan_features"] = Unused("is for the card network", False)
    if policy != "cards" or recipe.stock != "reach":
        unused["solver_weight"] = Unused("is for the card network under stock 'reach'", (0.0,))
    if policy != "mlp":
        unused["activation"] = Unused("is for the policy 'mlp'")
    if policy != "mlp" or recipe.encoding != "moves" or recipe.start_from:
        unused["slot_prior"] = Unused("is for a new 'mlp' on the encoding 'moves'", 0.0)
    if recipe.has_own_network:
        unused["width"] = unused["layers"] = Unused("is for 'cards' and 'mlp'; use policy_kwargs")
    else:
        unused["policy_kwargs"] = Unused("is for a network of your own", {})
    if recipe.reward != "progress":
        unused["progress_reward"] = Unused("is for the reward 'progress'", (0.0,))
    if recipe.reward == "cards":
        unused["step_cost"] = Unused("is not for the reward 'cards', which is never shaped", 0.0)
    return unused


def drop_unused(recipe: Recipe, unused: Mapping[str, Unused], sources: KeySources) -> Recipe:
    """Give each unused key the value that says what runs, so that a stored recipe is true.

    Another value is an error if the user set it, and gives a warning if it was inherited.
    """
    changes, dropped = {}, []
    for key, (reason, in_effect) in unused.items():
        value = getattr(recipe, key)
        changes[key] = getattr(Recipe(), key) if in_effect is None else in_effect
        if key in sources.by_user and value != in_effect:
            raise CanfieldError(
                f"{sources.name}: {key} would have no effect, as it {reason}. Leave it out"
            )
        if key in sources.inherited and value != changes[key]:
            dropped.append(key)
    if dropped:
        message = f"{sources.name}: left out, for having no effect here: {', '.join(dropped)}"
        warnings.warn(message, stacklevel=1)
    return replace(recipe, **changes)


def normal_key(key: str) -> str:
    """Spell a key in lower case with underscores. A user's own name after a dot is kept."""
    head, dot, name = key.partition(".")
    return head.lower().replace("-", "_") + dot + name


def parse_setting(text: str) -> tuple[str, Any]:
    """Parse the `KEY=VALUE` of `--set`. The value is TOML, in which a word needs no quotes."""
    key, equals, value = text.partition("=")
    if not equals:
        raise CanfieldError(f"expected KEY=VALUE, not {text!r:.40}")
    parsed = _toml_or_word(value)
    if isinstance(parsed, str) and re.fullmatch(r"\s*\[.+\]\s*", value):  # [standard, strict]
        parsed = list(map(_toml_or_word, split_array(parsed[1:-1])))
    return key.strip(), parsed


def split_array(text: str) -> list[str]:
    """Split what stands between the brackets of a TOML array into the text of each item."""
    cuts, depth = [-1], 0
    for token in _STRING_BRACKET_OR_COMMA.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token[0] == "," and depth == 0:
            cuts.append(token.start())
    return [text[after + 1 : end].strip() for after, end in pairwise([*cuts, len(text)])]


def _toml_or_word(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        is_flag = text.lower() in ("true", "false")
        return parse_toml(f"value = {text.lower() if is_flag else text}")["value"]
    return text.strip()


def _recipe_file(config: FilePath) -> Path:
    """Find a recipe's file. A shipped name always means the shipped recipe."""
    if not isinstance(config, str | os.PathLike):
        raise CanfieldError(f"expected a recipe's name, a file or a dict, not {config!r:.40}")
    if isinstance(config, str):
        if config in (shipped := shipped_recipes()):
            return shipped[config]
        if re.fullmatch(r"[\w-]{0,80}", config) and not is_file(config):
            raise unknown_name("recipe", config, shipped)
    return Path(config)


def _read(path: Path) -> dict[str, Any]:
    table = read_toml(path)
    values = _parse(migrate_recipe(table, path), path)
    if table.keys() <= {"format"}:
        raise CanfieldError(f"{path} sets nothing; the keys are {', '.join(_TYPES)}")
    return values


def _flatten(overrides: Mapping[str, Any], policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Turn each key `policy_kwargs.NAME` into a change of `policy_kwargs`."""
    table: dict[str, Any] = {}
    for written, value in overrides.items():
        key = normal_key(str(written))
        if key.startswith("policy_kwargs."):
            key, _, name = key.partition(".")
            value = _parse_value(key, table.get(key, policy_kwargs), Path()) | {name: value}
        table[key] = value
    return table


def _parse(table: Mapping[str, Any], file: Path | None = None) -> dict[str, Any]:
    """Check each key and value of a table, and return them with the types of `Recipe`."""
    values: dict[str, Any] = {}
    for written, value in table.items():
        try:
            if (key := normal_key(written)) in values:
                raise CanfieldError(f"{key} is given twice")
            if key == "format":
                check_format(value, FORMAT, "the config")
            else:
                values[key] = _parse_value(key, value, file.parent if file else Path())
        except CanfieldError as error:
            if file is None:
                raise
            raise CanfieldError(f"{_place_of(written, file)}: {error}") from None
    return values


def _place_of(key: str, file: Path) -> str:
    """Name the file, and the line in it that sets `key`."""
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if re.match(rf"""[\s\["']*{re.escape(key)}["']?\s*[=.\]]""", line):
            return f"{file}, line {number}"
    return str(file)


def _parse_value(key: str, written: Any, folder: Path) -> Any:
    """Bring a value from the forms that people write to the one that `Recipe` takes."""
    if key in _SB3_NAMES:
        raise CanfieldError(f"unknown key {key!r}. Did you mean {_SB3_NAMES[key]!r}?")
    if key == "env":
        return one_of(key, str(written).removeprefix("canfield_env:"), _ARRAY_IDS)
    if key not in _TYPES:
        raise unknown_name("key", key, [*_TYPES, "env"])
    if key == "policy" and isinstance(written, type):
        written = reference_to(written)
    value = _find_file(key, written, folder)
    if key == "rules":
        rule_sets = load_rule_sets(value)
        return rule_sets if len(set(rule_sets)) > 1 else rule_sets[0]

    kind = inspect.type_info(_TYPES[key])
    try:
        value = msgspec.to_builtins(value, enc_hook=_numpy_or_path)
        msgspec.json.encode(value)  # raises for text from a shell that is not Unicode
        if key == "policy_kwargs":  # which has to be stored both as TOML and as JSON
            tomli_w.dumps(value).encode()
            value = json.loads(json.dumps(value, allow_nan=False))
        if isinstance(kind, inspect.VarTupleType) and not isinstance(value, list | tuple):
            value = [value]
        value = msgspec.convert(value, _TYPES[key], strict=False)  # lax, to take 1e6 for an int
    except (AttributeError, TypeError, ValueError, RecursionError, msgspec.ValidationError):
        raise CanfieldError(f"{key} must be {_describe(kind)}, not {written!r:.40}") from None
    if key in _CHOICES and not (key == "policy" and REFERENCE.fullmatch(value)):
        return one_of(key, value.lower(), _CHOICES[key])
    return value.lower() if key == "device" else value


def _numpy_or_path(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.IntType():
            return f"a whole number from {kind.ge} to {kind.le:,}"
        case inspect.FloatType():
            return f"a number from {kind.ge} to {kind.le}"
        case inspect.VarTupleType():
            return f"{_describe(kind.item_type)}, or a list of them"
        case inspect.BoolType():
            return "true or false"
        case inspect.DictType():
            return "a table of numbers, text and lists"
    return "printable text"


def _find_file(key: str, value: Any, folder: Path) -> Any:
    """Look for a file that a key names in the recipe's `folder`, and then in the current one.

    Text with no dot or slash is a name, such as that of a preset or of shipped weights.
    """
    if key == "rules" and isinstance(value, list):
        return [_find_file(key, each, folder) for each in value]
    if isinstance(value, os.PathLike) and Path(value).parent == Path():
        value = f"./{Path(value)}"
    if not isinstance(value, str | os.PathLike):
        return value
    file, suffix = os.fspath(value), ""
    if key == "policy" and ".py:" in file:
        file, suffix = file[: file.rindex(":")], file[file.rindex(":") :]
    if not re.search(r"[./\\]", file):
        return value
    if key in ("policy", "deals"):  # stored in full, as the run may resume from another folder
        found = next(filter(is_file, (folder / file, Path(file))), None)
        # The file itself may be a link to one with no suffix, as in a model hub's cache.
        return f"{found.parent.resolve() / found.name}{suffix}" if found else value
    if key in ("rules", "start_from") and folder != Path() and os.path.exists(folder / file):  # noqa: PTH110 (never raises)
        return str(folder / file)
    return value


def _game_of(values: Mapping[str, Any]) -> Settings:
    return Settings.choose(
        **{key: values[key] for key in ("rules", "view", "stock", "repeats") if key in values}
    )


def _combined(values: dict[str, Any]) -> Recipe:
    """Fill in the defaults that depend on the game, and check the keys against each other."""
    game = _game_of(values)
    defaults = Recipe(stock=game.stock, repeats=game.repeats)
    if game.stock == "press":  # good play goes through the stock, and no draw is progress
        defaults = replace(defaults, stall_limit=game.stall_limit)
    if game.rule_sets == (PRESETS["casino"],):
        defaults = replace(defaults, reward="cards")
    recipe = replace(defaults, **values)
    if recipe.critic_view != "none":
        with prefix_errors("critic_view"):
            Settings.choose(view=recipe.critic_view, stock=recipe.stock)
    if recipe.policy == "cards":
        NetworkSpec(recipe.width, recipe.layers)  # raises for a width that the kernels lack
        if recipe.encoding != "cards":
            raise CanfieldError(
                "the card network reads the encoding 'cards': set policy to 'mlp' or to your own"
            )
    rollout = recipe.envs * recipe.rollout_steps
    if rollout > MAX_ROLLOUT:
        raise CanfieldError(f"envs * rollout_steps is over the limit of {MAX_ROLLOUT:,}")
    if rollout % recipe.minibatch == 1:  # one advantage has no standard deviation
        raise CanfieldError("envs * rollout_steps leaves a last minibatch of one step")
    return recipe
