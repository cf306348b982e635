"""The options of an environment, checked and with their defaults filled in."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete

from canfield_env.engine.state import rule_flags
from canfield_env.engine.stock import look_presses
from canfield_env.envs.encodings.extras import needs_extras
from canfield_env.envs.encodings.registry import ENCODINGS, Encoding
from canfield_env.envs.episode import Options
from canfield_env.envs.pool import Pool
from canfield_env.errors import CanfieldError, UnknownOption, one_of, unknown_name, whole_number
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules, RulesLike, load_rule_sets

STAMP_FORMAT = 1

VIEWS = ("table", "memory", "oracle")
STOCKS = ("press", "reach")
REPEATS = ("mask", "allow")
REWARDS = ("progress", "win", "cards")
ILLEGAL = ("flag", "raise")
DEALS = ("any", "winnable")

MAX_STALL_LIMIT = 1_000_000


def default_stall_limit(stock: str, rule_sets: Iterable[Rules]) -> int:
    """Doubled under `top-or-whole`, where part of a run has to move card by card."""
    is_slow = any(rules.groups == "top-or-whole" for rules in rule_sets)
    return {"press": 96, "reach": 64}[stock] * (2 if is_slow else 1)


@dataclass(frozen=True)
class Settings:
    rule_sets: tuple[Rules, ...]
    """Each game draws one of these."""
    view: str
    stock: str
    repeats: str
    reward: str
    stall_limit: int
    illegal: str
    deals: str
    """One of `DEALS`, or "pool"."""
    encoding: str
    extended: bool
    """Whether the observation holds the `ExtraGlobal` numbers."""
    pool: Pool

    @classmethod
    def choose(
        cls,
        rules: RulesLike | Sequence[RulesLike] = "standard",
        view: str = "memory",
        stock: str | None = None,
        repeats: str | None = None,
        reward: str = "progress",
        stall_limit: int | None = None,
        illegal: str = "flag",
        deals: str | Iterable[Any] = "any",
        encoding: str = "cards",
        extended: bool | None = None,
        **unknown: Any,
    ) -> Self:
        for name in unknown:
            known = ["rules", *list(cls.__dataclass_fields__)[1:-1]]
            raise UnknownOption(
                f"{unknown_name('option', name, known)} (unexpected keyword argument {name!r:.80})"
            )
        rule_sets, no_memory = load_rule_sets(rules), one_of("view", view, VIEWS) == "table"
        limited = next((each for each in rule_sets if each.passes), None)
        if stock is None:
            stock = "press" if no_memory or limited else "reach"
        if repeats is None:
            repeats = "allow" if no_memory or limited else "mask"
        if one_of("stock", stock, STOCKS) == "reach" and no_memory:
            raise CanfieldError(
                "stock 'reach' needs a view with memory, and view 'table' has none: "
                "use stock 'press' or view 'memory'"
            )
        if stock == "reach" and limited:
            raise CanfieldError(
                f"stock 'reach' needs a free look through the stock, and under {limited} the "
                "passes are limited: use stock 'press'"
            )
        if not isinstance(extended, bool | None):
            raise CanfieldError(f"extended must be True or False, not {extended!r:.40}")
        if stall_limit is None:
            stall_limit = default_stall_limit(stock, rule_sets)
        is_pool = not isinstance(deals, str)
        return cls(
            rule_sets=rule_sets,
            view=view,
            stock=stock,
            repeats=one_of("repeats", repeats, REPEATS),
            reward=one_of("reward", reward, REWARDS),
            stall_limit=whole_number("stall_limit", stall_limit, 1, MAX_STALL_LIMIT),
            illegal=one_of("illegal", illegal, ILLEGAL),
            deals="pool" if is_pool else one_of("deals", deals, DEALS),
            encoding=one_of("encoding", encoding, tuple(ENCODINGS)),
            extended=needs_extras(rule_sets) if extended is None else extended,
            pool=Pool.of(deals, rule_sets, look=stock == "reach") if is_pool else Pool(),
        )

    @property
    def rules(self) -> Rules:
        """The rules of every game."""
        if len(self.rule_sets) > 1 and len(set(self.rule_sets)) > 1:
            raise CanfieldError("these games have several sets of rules, but this needs one")
        return self.rule_sets[0]

    @property
    def rules_as_given(self) -> Rules | tuple[Rules, ...]:
        return self.rule_sets if len(self.rule_sets) > 1 else self.rule_sets[0]

    @property
    def sized_encoding(self) -> Encoding:
        encoding = ENCODINGS[self.encoding]
        return encoding.extended if self.extended else encoding

    def to_json(self) -> dict[str, Any]:
        """The options, but for `encoding` and `extended` where they are the defaults."""
        rules = [each.to_json() for each in self.rule_sets]
        options = {"rules": rules if len(rules) > 1 else rules[0]} | vars(self)
        del options["rule_sets"], options["pool"]
        if self.encoding == "cards":
            del options["encoding"]
        if self.extended == needs_extras(self.rule_sets):
            del options["extended"]
        return options

    def stamp(self) -> dict[str, Any]:
        """All that makes the task what it is, as plain JSON."""
        stamp = {"format": STAMP_FORMAT, **self.to_json(), "encoding": self.encoding}
        del stamp["illegal"]
        return stamp | ({"pool": deepcopy(self.pool.summary)} if self.deals == "pool" else {})

    def spaces(self) -> "tuple[Box, Discrete[np.int64]]":
        """The observation space and the action space, each `stamped`."""
        encoding = self.sized_encoding
        return self.stamped(encoding.observation_space()), self.stamped(encoding.action_space())

    def stamped(self, space: Any) -> Any:
        """A saved model keeps its spaces, and so knows its game. Wrappers may replace either."""
        space.canfield = self.stamp()
        return space

    def kernel_options(self, step_limit: int = 0) -> Array:
        """The `Options` of each set of rules."""
        choices = Options.array(len(self.rule_sets))
        for options, rules in zip(choices, self.rule_sets, strict=True):
            options.rules = rule_flags(rules)
            options.look = look_presses(rules.draw) if self.stock == "reach" else 0
        choices["reach"] = self.stock == "reach"
        choices["mask_repeats"] = self.repeats == "mask"
        choices["reward_progress"] = self.reward == "progress"
        choices["reward_cards"] = self.reward == "cards"
        choices["view_index"] = VIEWS.index(self.view)
        choices["stall_limit"] = self.stall_limit
        choices["step_limit"] = step_limit
        return choices
