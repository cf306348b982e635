"""The six rule fields, the four presets and house rules."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from canfield_env.errors import CanfieldError, blamed_on, unknown_name
from canfield_env.files import check_format, read_toml

FORMAT = 1

_CHOICES: dict[str, tuple[object, ...]] = {
    "groups": ("any", "whole"),
    "auto_fill": (True, False),
    "spaces": ("any", "waste"),
    "worry_back": (True, False),
    "auto_home": (True, False),
    "build_on_base": (True, False),
}


@dataclass(frozen=True, kw_only=True)
class Rules:
    """One mix of the rule fields. The defaults are the `standard` preset.

    Args:
        groups: Between columns goes `any` card with those on it, or only a `whole` column.
        auto_fill: The reserve's top card drops into a space at once.
        spaces: Once the reserve is gone, a space takes `any` card or run, or only from the `waste`.
        worry_back: A foundation's top card may come down to a column.
        auto_home: A column's top card goes home unasked once no other card needs it.
        build_on_base: A card of the base rank may be built on.
    """

    groups: Literal["any", "whole"] = "any"
    auto_fill: bool = True
    spaces: Literal["any", "waste"] = "any"
    worry_back: bool = True
    auto_home: bool = False
    build_on_base: bool = True

    def __post_init__(self) -> None:
        for field, choices in _CHOICES.items():
            value = getattr(self, field)
            if not isinstance(value, type(choices[0])) or value not in choices:
                allowed = " or ".join(repr(choice).lower() for choice in choices)
                raise CanfieldError(f"the rule {field} must be {allowed}, not {value!r:.40}")
        if self.auto_home and self.worry_back:
            raise CanfieldError(
                "auto_home cannot go with worry_back: a card would bounce straight back"
            )

    @property
    def name(self) -> str | None:
        """The preset that these rules equal, or None for house rules."""
        return next((name for name, preset in PRESETS.items() if preset == self), None)

    def to_json(self) -> str | dict[str, Any]:
        """The `rules` of a game record: the preset's name, else the six fields."""
        return self.name or asdict(self)

    def __str__(self) -> str:
        fields = ", ".join(f"{field}={value}".lower() for field, value in asdict(self).items())
        return self.name or f"house rules ({fields})"


PRESETS = {
    "standard": Rules(),
    "strict": Rules(
        groups="whole", auto_fill=False, spaces="waste", worry_back=False, auto_home=True
    ),
    "published": Rules(worry_back=False, build_on_base=False),
    "published-whole": Rules(groups="whole", spaces="waste", worry_back=False, build_on_base=False),
}

_BY_NAME = PRESETS | {"demon": PRESETS["standard"]}

RulesLike: TypeAlias = Rules | str | os.PathLike[str] | Mapping[str, Any]


def load_rules(rules: RulesLike) -> Rules:
    """Rules from a preset's name, a TOML file or a mapping of rule fields."""
    if isinstance(rules, Rules):
        return rules
    if isinstance(rules, Mapping):
        return _from_fields(rules)
    if isinstance(rules, str) and rules.lower() in _BY_NAME:
        return _BY_NAME[rules.lower()]
    if isinstance(rules, str | os.PathLike) and _names_a_file(rules):
        fields = read_toml(Path(rules))
        with blamed_on(rules):
            return _from_fields(fields)
    raise unknown_name("rules preset", rules, PRESETS)


def stored_rules(stored: Any) -> Rules:
    """The inverse of `Rules.to_json`. Unlike `load_rules`, it never opens a file."""
    if isinstance(stored, Mapping) or (isinstance(stored, str) and stored.lower() in _BY_NAME):
        return load_rules(stored)
    raise unknown_name("preset", stored, PRESETS)


def _names_a_file(rules: str | os.PathLike[str]) -> bool:
    if not isinstance(rules, str) or rules.lower().endswith(".toml"):
        return True
    return os.path.isfile(rules)  # noqa: PTH113 (Path.is_file raises on an over-long name)


def _from_fields(given: Mapping[str, Any]) -> Rules:
    """Fields that are left out come from `preset`, which defaults to `standard`."""
    fields = {str(key).lower(): value for key, value in given.items()}
    if len(fields) < len(given):
        raise CanfieldError("a rule is given twice, in different letter case")
    fields = {k: v.lower() if isinstance(v, str) else v for k, v in fields.items()}
    check_format(fields.pop("format", FORMAT), FORMAT, "it")
    if not fields:
        raise CanfieldError(f"no rule is given; the fields are {', '.join(_CHOICES)}")
    preset = fields.pop("preset", "standard")
    if not isinstance(preset, str) or preset not in _BY_NAME:
        raise unknown_name("rules preset", preset, PRESETS)
    for field in fields:
        if field not in _CHOICES:
            raise unknown_name("rule", field, [*_CHOICES, "preset"])
    return replace(_BY_NAME[preset], **fields)
