"""Which runs a sweep is made of, and what their folders are called."""

import math
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from canfield_env.errors import CanfieldError
from canfield_train.training.folder import check_free, choose_recipe
from canfield_train.training.inputs import read_inputs
from canfield_train.training.recipe import Recipe, normal_key, parse_setting, split_array

MAX_RUNS = 10_000

_SEEDS = re.compile(r"\s*(\d{1,19})(?:-(\d{1,19}))?\s*")
_LONGEST_LABEL = 40


class PlannedRun(NamedTuple):
    folder: Path
    recipe: Recipe


class _Choice(NamedTuple):
    key: str
    value: Any
    label: str


def plan_runs(
    config: str | None,
    fixed: Sequence[str],
    varied: Sequence[str],
    seeds: str | None,
    out: Path,
    resume: bool,
) -> list[PlannedRun]:
    """A run for each mix of the `varied` values and the `seeds`. All are checked first."""
    settings = list(map(parse_setting, fixed))
    axes = [*map(_values_in, varied), *([] if seeds is None else [_seeds_in(seeds)])]
    keys = [normal_key(key) for key, _ in settings] + [axis[0].key for axis in axes]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise CanfieldError(f"{twice[0]} is given twice; to try several values: --vary KEY=A,B")
    if not axes:
        raise CanfieldError("a sweep needs --seeds, such as 0-2, or --vary, such as width=32,64")
    _check_size(math.prod(map(len, axes)))

    runs: dict[str, PlannedRun] = {}
    names: dict[str, str] = {}
    for mix in product(*axes):
        name = "_".join(choice.label for choice in mix)
        overrides = dict(settings) | {choice.key: choice.value for choice in mix}
        recipe = choose_recipe(config, overrides, out / name if resume else None)
        if (config_text := recipe.to_toml()) in names:
            raise CanfieldError(f"the runs {names[config_text]} and {name} would be the same")
        if name.lower() in runs:
            raise CanfieldError(f"two runs would both be called {name}; rename one of their files")
        names[config_text], runs[name.lower()] = name, PlannedRun(out / name, recipe)
        check_free(out / name, resume)
        read_inputs(recipe, out / name)
    return list(runs.values())


def _values_in(text: str) -> list[_Choice]:
    """`KEY=A,B`, where a value may itself be a list or a table."""
    key, equals, values = text.partition("=")
    if not equals:
        raise CanfieldError(f"expected KEY=VALUE,VALUE, not {text!r:.40}")
    return [_choice(key, each) for each in split_array(values)]


def _seeds_in(text: str) -> list[_Choice]:
    seeds: list[int] = []
    for part in text.split(","):
        span = _SEEDS.fullmatch(part)
        if span is None or (last := int(span[2] or span[1])) < (first := int(span[1])):
            raise CanfieldError(f"expected seeds such as 1,2,3 or 0-4, not {text!r:.40}")
        _check_size(len(seeds) + last - first + 1)
        seeds += range(first, last + 1)
    return [_choice("seed", str(seed)) for seed in seeds]


def _choice(written_key: str, text: str) -> _Choice:
    key, value = parse_setting(f"{written_key}={text}")
    word = "_".join(re.findall(r"[\w.+-]+", text))[-_LONGEST_LABEL:]
    return _Choice(normal_key(key), value, f"{normal_key(key)}-{word}")


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise CanfieldError(f"that makes {runs:,} runs, over the limit of {MAX_RUNS:,}")
