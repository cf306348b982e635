"""What is known of an agent once it is loaded. The benchmark reads nothing else of it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from numpy.typing import ArrayLike

from canfield_agents.protocol import Turn
from canfield_agents.runs import History
from canfield_env.cards import parse_deal
from canfield_env.deals import Deals, splits_by_deal
from canfield_env.envs.pool import Pool
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules, RulesLike, load_rule_sets

Stamp = dict[str, Any]
"""A game as `Settings.stamp` writes it. Where several games differ, a value is a list."""

BATCH_SIZE = 500


@dataclass(frozen=True)
class SeenDeals:
    """The deals that an agent trained on, as far as its record tells."""

    splits: frozenset[str] = frozenset()
    """The splits of which it saw any deal."""
    pools: frozenset[tuple[int, str]] = frozenset()
    """The size and the SHA-256 of each pool that it trained on."""

    @classmethod
    def of(cls, stamps: Iterable[Mapping[str, Any] | None]) -> Self:
        """From the stamps of the games that it learned."""
        splits, pools = set[str](), set[tuple[int, str]]()
        for stamp in filter(None, stamps):
            splits |= set(stamp.get("seen_splits", ()))
            for pool in filter(None, as_list(stamp.get("pool"))):
                splits |= {split for split, count in pool.get("splits", {}).items() if count}
                pools.add((pool.get("size"), pool.get("sha256")))
        return cls(frozenset(splits), frozenset(pools))

    def overlap(self, deals: Deals, rules: Rules) -> bool:
        """Whether any of `deals` is of a split that it saw, or they are one of its pools."""
        if self.splits:
            split_of = splits_by_deal()
            if any(split_of.get(bytes(parse_deal(deal))) in self.splits for deal in deals):
                return True
        same_size = {digest for size, digest in self.pools if size == len(deals)}
        return bool(same_size) and Pool.of(deals, [rules], False).summary["sha256"] in same_size


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentSpec:
    """A loaded agent: its player, the game that it plays, the deals that it saw, and its digest.

    It is an `Agent` itself, so another agent can call its `act`.
    """

    player: Any = field(repr=False)
    """It has `act(turn)`, or it is an `sb3.Model`."""
    name: str
    is_model: bool = False
    """Whether the benchmark drives the player through `predict`, and not through `act`."""
    batch_size: int = BATCH_SIZE
    samples: bool = True
    """Whether it has a distribution to sample from. A DQN has none."""
    budget: int | None = None

    # Its game, which it plays unless it is given another. None is the environment's default.
    rules: Rules | tuple[Rules, ...] | None = None
    view: str = "memory"
    stock: str | None = None
    repeats: str | None = None
    encoding: str | None = None
    extended: bool | Literal["all"] | None = None
    reward: str = "progress"
    defaulted: frozenset[str] = frozenset()
    """Which of `stock` and `repeats` only followed from its rules and view."""
    unknown: Mapping[str, str] = field(default_factory=dict)
    """The options that must be given, each with the reason."""

    seen_deals: SeenDeals = SeenDeals()
    digest: str | None = None
    """Of its weights and its files, where it has any."""
    history: History | None = field(default=None, repr=False)
    """That of its run, or of the run that made the shipped weights."""

    @classmethod
    def playing(cls, player: Any, settings: Settings, **details: Any) -> Self:
        """The spec of a player whose game is `settings`."""
        return cls(
            player=player,
            name=type(player).__name__,
            rules=settings.rules_as_given,
            view=settings.view,
            stock=settings.stock,
            repeats=settings.repeats,
            encoding=settings.encoding,
            **details,
        )

    def act(self, turn: Turn) -> ArrayLike:
        """One action for each row of `turn`."""
        actions: ArrayLike = self.player.act(turn)
        return actions

    def settings(
        self,
        rules: RulesLike | None = None,
        view: str | None = None,
        stock: str | None = None,
        encoding: str | None = None,
        deals: str = "any",
    ) -> Settings:
        """The game to score it on: each option as given, else its own, else the default."""
        for name, value in (("rules", rules), ("view", view), ("stock", stock)):
            if value is None and name in self.unknown:
                raise CanfieldError(f"{self.unknown[name]}: say which, with --{name} or {name}=")
        if None not in (encoding, self.encoding) and encoding != self.encoding:
            raise CanfieldError(
                f"this agent reads the encoding {self.encoding!r}, not {encoding!r}"
            )
        own_rules = load_rule_sets(self.rules or "standard")
        chosen, *others = dict.fromkeys(own_rules if rules is None else load_rule_sets(rules))
        if others and rules is not None:
            raise CanfieldError("an evaluation is under one set of rules, not a list of them")
        if others:
            raise CanfieldError(
                "this agent learned several sets of rules: say which, with --rules or rules="
            )
        view = self.view if view is None else view

        own: dict[str, Any] = {"stock": self.stock, "repeats": self.repeats}
        if view == "table" != self.view or (self.stock == "reach" and chosen.passes):
            own = {}  # they need a memory or a free look, and this game has none
        elif chosen not in own_rules or view != self.view:
            own = {name: value for name, value in own.items() if name not in self.defaulted}
        return Settings.choose(
            rules=chosen,
            view=view,
            stock=own.get("stock") if stock is None else stock,
            repeats=own.get("repeats"),
            reward=self.reward,
            deals=deals,
            encoding=encoding or self.encoding or "cards",
            extended=self.extended,
        )


def digest_of(*parts: Mapping[str, Array] | bytes | str | None) -> str:
    """A short hash of named arrays, of the contents of files and of other digests."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Mapping):
            for name, array in sorted(part.items()):
                digest.update(name.encode() + array.tobytes())
        elif part:
            digest.update(part if isinstance(part, bytes) else part.encode(errors="replace"))
    return digest.hexdigest()[:16]


def as_list(value: Any) -> list[Any]:
    """The values of one key of a `Stamp`."""
    return value if isinstance(value, list) else [value]


def seen_splits(stamps: Iterable[Mapping[str, Any] | None]) -> frozenset[str]:
    """The splits of which any of these games dealt a deal."""
    return SeenDeals.of(stamps).splits
