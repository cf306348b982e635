"""The options of an environment, checked and with their defaults filled in."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, Literal, Self

import numpy as np
from gymnasium.spaces import Box, Discrete

from canfield_env.engine.state import rule_flags
from canfield_env.engine.stock import draws_per_pass
from canfield_env.envs.encodings import ENCODINGS, Encoding
from canfield_env.envs.encodings.extras import needs_extras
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
    """Return how many steps without progress lose a game, if the user does not say.

    It is doubled under `top-or-whole`, where part of a run has to move card by card.
    """
    is_slow = any(rules.groups == "top-or-whole" for rules in rule_sets)
    return {"press": 96, "reach": 64}[stock] * (2 if is_slow else 1)


@dataclass(frozen=True)
class Settings:
    """All the options that define an environment's task. `CanfieldEnv` describes each."""

    rule_sets: tuple[Rules, ...]  # each game samples its rules from these
    view: str
    stock: str
    repeats: str
    reward: str
    stall_limit: int
    illegal: str
    deals: str  # one of `DEALS`, or "pool"
    encoding: str
    extended: bool | Literal["all"]
    pool: Pool
    rules_listed: bool = field(default=False, compare=False)
    """Whether `rules` was a list, even of one. Then `info["rule_set"]` is reported."""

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
        extended: bool | Literal["all"] | None = None,
        **unknown: Any,
    ) -> Self:
        """Check a user's options, and fill in the defaults, some of which depend on others."""
        for name in unknown:
            known = list(signature(cls.choose).parameters)[:-1]
            raise UnknownOption(
                f"{unknown_name('option', name, known)} (unexpected keyword argument {name!r:.80})"
            )
        rule_sets = load_rule_sets(rules)
        has_memory = one_of("view", view, VIEWS) != "table"
        limited = next((each for each in rule_sets if each.passes), None)  # in their passes
        can_reach = has_memory and limited is None
        if stock is None:
            stock = "reach" if can_reach else "press"
        if repeats is None:
            repeats = "mask" if can_reach else "allow"
        if one_of("stock", stock, STOCKS) == "reach" and not has_memory:
            raise CanfieldError(
                "stock 'reach' needs a view with memory, and view 'table' has none: "
                "use stock 'press' or view 'memory'"
            )
        if stock == "reach" and limited:
            raise CanfieldError(
                f"stock 'reach' needs a free look through the stock, and under {limited} the "
                "passes are limited: use stock 'press'"
            )
        if extended is None:
            extended = needs_extras(rule_sets)
        elif not isinstance(extended, bool | str) or extended not in (True, False, "all"):
            raise CanfieldError(f"extended must be True or False, or 'all', not {extended!r:.40}")
        elif extended == "all" and encoding == "cards":
            extended = True  # `Global` shows the other rule fields already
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
            extended=extended,
            pool=Pool.of(deals, rule_sets, look=stock == "reach") if is_pool else Pool(),
            rules_listed=isinstance(rules, Sequence) and not isinstance(rules, str),
        )

    @property
    def rules(self) -> Rules:
        """The rules of every game. Raises if the games have several different sets of rules."""
        if any(each != self.rule_sets[0] for each in self.rule_sets[1:]):
            raise CanfieldError("these games have several sets of rules, but this needs one")
        return self.rule_sets[0]

    @property
    def rules_as_given(self) -> Rules | tuple[Rules, ...]:
        """The one set of rules, or a tuple if there are several."""
        return self.rule_sets if len(self.rule_sets) > 1 else self.rule_sets[0]

    @property
    def sized_encoding(self) -> Encoding:
        """The encoding, with the bounds of the extras if the observation is extended."""
        encoding = ENCODINGS[self.encoding]
        if self.extended == "all":
            return encoding.with_all_rules
        return encoding.extended if self.extended else encoding

    def to_json(self) -> dict[str, Any]:
        """Return the options as keywords for `gym.make`, in plain JSON values.

        `encoding` and `extended` are left out at their defaults. A pool appears only as "pool".
        """
        rules = [each.to_json() for each in self.rule_sets]
        options = {"rules": rules if len(rules) > 1 else rules[0]} | vars(self)
        del options["rule_sets"], options["pool"], options["rules_listed"]
        if self.encoding == "cards":
            del options["encoding"]
        if self.extended == needs_extras(self.rule_sets):
            del options["extended"]
        return options

    def record_options(self) -> dict[str, Any]:
        """Return the options that a game's record holds under "env"."""
        options = self.to_json()
        del options["rules"], options["illegal"]
        return options

    def stamp(self) -> dict[str, Any]:
        """Describe the task in plain JSON values, for saved models and states to name it by."""
        stamp = {"format": STAMP_FORMAT, **self.to_json(), "encoding": self.encoding}
        del stamp["illegal"]
        return stamp | ({"pool": deepcopy(self.pool.summary)} if self.deals == "pool" else {})

    def spaces(self) -> "tuple[Box, Discrete[np.int64]]":
        """Return the observation space and the action space, each `stamped`."""
        encoding = self.sized_encoding
        box = Box(encoding.low, encoding.high, dtype=encoding.high.dtype.type)
        return self.stamped(box), self.stamped(Discrete(encoding.actions))

    def stamped(self, space: Any) -> Any:
        """Put the stamp in a space's attribute `canfield`, and return the space.

        SB3 saves a model's spaces, so the model knows its game. Both spaces get a stamp, since a
        wrapper may replace either.
        """
        space.canfield = self.stamp()
        return space

    def kernel_options(self, step_limit: int = 0) -> Array:
        """Return an array of `Options`, one for each set of rules."""
        rule_options = Options.array(len(self.rule_sets))
        for options, rules in zip(rule_options, self.rule_sets, strict=True):
            options.rules = rule_flags(rules)
            options.look_draws = draws_per_pass(rules.draw) if self.stock == "reach" else 0
        rule_options["reach"] = self.stock == "reach"
        rule_options["mask_repeats"] = self.repeats == "mask"
        rule_options["reward_progress"] = self.reward == "progress"
        rule_options["reward_cards"] = self.reward == "cards"
        rule_options["view_index"] = VIEWS.index(self.view)
        rule_options["stall_limit"] = self.stall_limit
        rule_options["step_limit"] = step_limit
        return rule_options
