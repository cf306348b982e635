"""The options of an environment, checked and with their defaults filled in."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from canfield_env.envs.pool import Pool
from canfield_env.errors import CanfieldError, UnknownOption, one_of, unknown_name, whole_number
from canfield_env.rules import Rules, RulesLike, load_rules

VIEWS = ("table", "memory", "oracle")
STOCKS = ("press", "reach")
REPEATS = ("mask", "allow")
REWARDS = ("progress", "win")
ILLEGAL = ("flag", "raise")
DEALS = ("any", "winnable")
ENCODING_NAMES = ("cards", "moves")

DEFAULT_STALL_LIMITS = {"press": 96, "reach": 64}
MAX_STALL_LIMIT = 1_000_000


@dataclass(frozen=True)
class Settings:
    rules: Rules
    view: str
    stock: str
    repeats: str
    reward: str
    stall_limit: int
    illegal: str
    deals: str
    """One of `DEALS`, or "pool"."""
    encoding: str
    pool: Pool

    @classmethod
    def choose(
        cls,
        rules: RulesLike = "standard",
        view: str = "memory",
        stock: str | None = None,
        repeats: str | None = None,
        reward: str = "progress",
        stall_limit: int | None = None,
        illegal: str = "flag",
        deals: str | Iterable[Any] = "any",
        encoding: str = "cards",
        **unknown: Any,
    ) -> Self:
        for name in unknown:
            known = [each for each in cls.__dataclass_fields__ if each != "pool"]
            raise UnknownOption(
                f"{unknown_name('option', name, known)} (unexpected keyword argument {name!r:.80})"
            )
        no_memory = one_of("view", view, VIEWS) == "table"
        if stock is None:
            stock = "press" if no_memory else "reach"
        if repeats is None:
            repeats = "allow" if no_memory else "mask"
        if one_of("stock", stock, STOCKS) == "reach" and no_memory:
            raise CanfieldError(
                "stock 'reach' needs a view with memory, and view 'table' has none: "
                "use stock 'press' or view 'memory'"
            )
        if stall_limit is None:
            stall_limit = DEFAULT_STALL_LIMITS[stock]
        rules, is_pool = load_rules(rules), not isinstance(deals, str)
        return cls(
            rules=rules,
            view=view,
            stock=stock,
            repeats=one_of("repeats", repeats, REPEATS),
            reward=one_of("reward", reward, REWARDS),
            stall_limit=whole_number("stall_limit", stall_limit, 1, MAX_STALL_LIMIT),
            illegal=one_of("illegal", illegal, ILLEGAL),
            deals="pool" if is_pool else one_of("deals", deals, DEALS),
            encoding=one_of("encoding", encoding, ENCODING_NAMES),
            pool=Pool.of(deals, rules, look=stock == "reach") if is_pool else Pool(),
        )

    def to_json(self) -> dict[str, Any]:
        """The options. The encoding is named only where it is not the default."""
        options = vars(self) | {"rules": self.rules.to_json()}
        left_out = {"pool", "encoding"} if self.encoding == "cards" else {"pool"}
        return {name: value for name, value in options.items() if name not in left_out}
