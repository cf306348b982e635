"""The rule variants: `Rules`, the presets, and loading house rules from a file or a mapping."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from canfield_env.errors import CanfieldError, prefix_errors, unknown_name, whole_number
from canfield_env.io import check_format, is_file, read_toml

FORMAT = 1
MAX_DRAW = 3
MAX_PASSES = 15  # `position_key` has four bits for it

CASINO_STAKE = 52
CASINO_PAYOUT_PER_CARD = 5

# A record of house rules always lists these fields. It lists others only if they are not default.
_ALWAYS_RECORDED = ("groups", "auto_fill", "spaces", "worry_back", "auto_home", "build_on_base")


def _rule(topic: str, words: dict[Any, str]) -> Any:
    """Declare a rule field whose allowed values are the keys of `words`, with the default first.

    Each is mapped to its description for a player, which `rules_text` puts under `topic`.
    """
    return field(default=next(iter(words)), metadata={"topic": topic, "words": words})


@dataclass(frozen=True, kw_only=True)
class Rules:
    """A variant of the game. The defaults are the `standard` preset.

    Args:
        groups: What may move from one column to another: `any` card with the cards on it, only a
            `whole` column, or with `top-or-whole` either a top card or a whole column.
        reserve_first: While the reserve lasts, only its top card can fill a space.
        auto_fill: The reserve's top card drops into a space at once.
        spaces: Once the reserve is gone, a space takes `any` card or run, or only from the `waste`.
        worry_back: A foundation's top card may move back to a column.
        auto_home: A column's top card goes home automatically once no other card needs it.
        build_on_base: A card of the base rank may be built on.
        draw: How many cards a draw turns over: 1, 2 or 3.
        passes: The number of passes through the stock, at most 15; 0 for no limit.
        open_reserve: Every card of the reserve lies face up.
    """

    groups: Literal["any", "whole", "top-or-whole"] = _rule(
        "columns",
        {
            "any": "a card moves with all that lies on it",
            "whole": "between columns, only a whole column moves",
            "top-or-whole": "between columns, only a top card or a whole column moves",
        },
    )
    reserve_first: bool = _rule(
        "spaces",
        {
            True: "while the reserve lasts, only its top card can fill a space",
            False: "while the reserve lasts, a space takes any card or run that can move",
        },
    )
    auto_fill: bool = _rule("spaces", {True: "that card drops into the space by itself", False: ""})
    spaces: Literal["any", "waste"] = _rule(
        "spaces",
        {
            "any": "after the reserve, you choose the card",
            "waste": "after the reserve, only the top of the waste can fill a space",
        },
    )
    worry_back: bool = _rule(
        "foundations",
        {
            True: "a foundation's top card may come back to a column",
            False: "no card comes back from a foundation",
        },
    )
    auto_home: bool = _rule(
        "foundations",
        {
            False: "",
            True: "a column's top card goes home by itself once it fits there and every card that "
            "could be built on it is home",
        },
    )
    build_on_base: bool = _rule(
        "columns", {True: "", False: "nothing is built on a card of the base rank"}
    )
    draw: int = _rule(
        "stock",
        {
            size: f"a draw turns {cards} from the stock onto the waste"
            for size, cards in {3: "three cards", 2: "two cards", 1: "one card"}.items()
        },
    )
    passes: int = _rule(
        "stock",
        {
            0: "on an empty stock it turns the waste back, as often as you like",
            1: "you go through the stock only once: the waste is never turned back",
        }
        | {
            passes: f"on an empty stock it turns the waste back, but you go through the stock "
            f"only {passes} times"
            for passes in range(2, MAX_PASSES + 1)
        },
    )
    open_reserve: bool = _rule("stock", {False: "", True: "every card of the reserve lies face up"})

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if isinstance(value := getattr(self, name), np.generic):  # JSON cannot write these
                object.__setattr__(self, name, value := value.item())
            if type(choices[0]) is int:
                whole_number(f"the rule {name}", value, min(choices), max(choices))
            elif not isinstance(value, type(choices[0])) or value not in choices:
                allowed = " or ".join(repr(choice).lower() for choice in choices)
                raise CanfieldError(f"the rule {name} must be {allowed}, not {value!r:.40}")
        if self.auto_home and self.worry_back:
            raise CanfieldError(
                "auto_home cannot go with worry_back: a card would bounce straight back"
            )
        if self.auto_fill and not self.reserve_first:
            raise CanfieldError(
                "reserve_first = false cannot go with auto_fill: the reserve would fill every "
                "space before another card could"
            )

    @property
    def name(self) -> str | None:
        """The name of the preset that these rules equal, or None for house rules."""
        return next((name for name, preset in PRESETS.items() if preset == self), None)

    def to_json(self) -> str | dict[str, Any]:
        """Return the `rules` value of a game record: a preset's name, or else the fields."""
        return self.name or self._recorded_fields()

    def __str__(self) -> str:
        stated = ", ".join(f"{name}={value}" for name, value in self._recorded_fields().items())
        return self.name or f"house rules ({stated.lower()})"

    def _recorded_fields(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in asdict(self).items()
            if name in _ALWAYS_RECORDED or value != CHOICES[name][0]
        }


CHOICES: dict[str, tuple[Any, ...]] = {
    each.name: tuple(each.metadata["words"]) for each in fields(Rules)
}
"""The values of each field, with the default first."""


@dataclass
class Flags:
    """`Rules` as numbers, for kernels. Observations show the flags in this order."""

    any_group: bool
    auto_fill: bool
    any_into_space: bool
    worry_back: bool
    auto_home: bool
    build_on_base: bool
    top_or_whole: bool
    draw: int
    passes: int
    open_reserve: bool
    reserve_first: bool


def flags_of(rules: Rules) -> tuple[int, ...]:
    """Return the values of the `Flags` fields for `rules`, in order."""
    values = vars(rules) | {
        "any_group": rules.groups == "any",
        "top_or_whole": rules.groups == "top-or-whole",
        "any_into_space": rules.spaces == "any",
    }
    return tuple([values[name] for name in Flags.__dataclass_fields__])


_CLASSIC = Rules(groups="top-or-whole", worry_back=False)
PRESETS = {
    "standard": Rules(),
    "strict": Rules(
        groups="whole", auto_fill=False, spaces="waste", worry_back=False, auto_home=True
    ),
    "published": Rules(worry_back=False, build_on_base=False),
    "published-whole": Rules(groups="whole", spaces="waste", worry_back=False, build_on_base=False),
    "draw-one": Rules(draw=1),
    "classic": _CLASSIC,
    "rainfall": replace(_CLASSIC, draw=1, passes=3),
    "casino": replace(_CLASSIC, draw=1, passes=1),
    "superior": replace(_CLASSIC, open_reserve=True, auto_fill=False, reserve_first=False),
}

_BY_NAME = PRESETS | {"demon": PRESETS["standard"]}

RulesLike: TypeAlias = Rules | str | os.PathLike[str] | Mapping[str, Any]


def dollars(rules: Rules, cards_home: float) -> float | None:
    """Return the player's net gain under `casino`, or None for rules without money."""
    return CASINO_PAYOUT_PER_CARD * cards_home - CASINO_STAKE if rules.name == "casino" else None


def dollars_text(amount: float) -> str:
    """Format an amount of money, such as `$3` or `-$7.25`."""
    cents = round(100 * amount)
    return f"{'-' * (cents < 0)}${abs(cents) / 100:,.2f}".removesuffix(".00")


def load_rules(rules: RulesLike) -> Rules:
    """Return the `Rules` for a preset's name, a TOML file or a mapping of rule fields."""
    if isinstance(rules, Rules):
        return rules
    if isinstance(rules, Mapping):
        return _from_fields(rules)
    if isinstance(rules, str) and rules.lower() in _BY_NAME:
        return _BY_NAME[rules.lower()]
    if isinstance(rules, os.PathLike) or (isinstance(rules, str) and _names_a_file(rules)):
        given = read_toml(Path(rules))
        with prefix_errors(rules):
            return _from_fields(given)
    if isinstance(rules, list | tuple):
        raise CanfieldError("this needs one set of rules, not a list")
    raise unknown_name("rules preset", rules, PRESETS)


def load_rule_sets(rules: RulesLike | Sequence[RulesLike]) -> tuple[Rules, ...]:
    """Apply `load_rules` to one set of rules or to each of a list, and return a tuple."""
    if isinstance(rules, str) or not isinstance(rules, Sequence):
        return (load_rules(rules),)
    whole_number("the length of a list of rules", len(rules), 1)
    return tuple(map(load_rules, rules))


def rules_from_json(stored: Any) -> Rules:
    """Invert `Rules.to_json`. Unlike `load_rules`, this never opens a file."""
    if isinstance(stored, Mapping) or (isinstance(stored, str) and stored.lower() in _BY_NAME):
        return load_rules(stored)
    raise unknown_name("preset", stored, PRESETS)


def _names_a_file(name: str) -> bool:
    return name.lower().endswith(".toml") or is_file(name)


def _from_fields(given: Mapping[str, Any]) -> Rules:
    """Build `Rules` from a mapping. Missing fields come from its `preset`, or `standard`."""
    values = {str(key).lower(): value for key, value in given.items()}
    if len(values) < len(given):
        raise CanfieldError("a rule is given twice, in different letter case")
    values = {k: v.lower() if isinstance(v, str) else v for k, v in values.items()}
    check_format(values.pop("format", FORMAT), FORMAT, "it")
    if not values:
        raise CanfieldError(f"no rule is given; the fields are {', '.join(CHOICES)}")
    preset = values.pop("preset", "standard")
    if not isinstance(preset, str) or preset not in _BY_NAME:
        raise unknown_name("rules preset", preset, PRESETS)
    for name in values:
        if name not in CHOICES:
            raise unknown_name("rule", name, [*CHOICES, "preset"])
    return replace(_BY_NAME[preset], **values)
