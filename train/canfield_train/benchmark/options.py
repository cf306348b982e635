"""What an evaluation is asked for, and the game that follows from that and from the agent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from canfield_agents.protocol import Agent
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.rules import Rules, RulesLike, load_rule_sets


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    """The arguments of `evaluate`. None leaves the choice to the agent."""

    rules: RulesLike | None = None
    view: str | None = None
    stock: str | None = None
    encoding: str | None = None
    winnable_only: bool = False
    deterministic: bool | None = None
    seed: int = 0
    on_error: str = "raise"
    env_wrapper: Callable[[Any], Any] | None = None
    vec_env_wrapper: Callable[[Any], Any] | None = None

    def settings_for(self, agent: Agent) -> Settings:
        """What is asked for, else the agent's own choice, else the environment's default."""
        for name, reason in getattr(agent, "must_be_given", {}).items():
            if getattr(self, name) is None:
                raise CanfieldError(f"{reason}: say which, with --{name} or {name}=")
        encoding = getattr(agent, "encoding", None)
        if None not in (encoding, self.encoding) and encoding != self.encoding:
            raise CanfieldError(
                f"this agent reads the encoding {encoding!r}, not {self.encoding!r}"
            )
        rules, view = self._rules_for(agent), agent.view if self.view is None else self.view
        stock, repeats = agent.stock, getattr(agent, "repeats", None)
        loses_memory = view == "table" != agent.view
        if loses_memory or (stock == "reach" and rules.passes):
            stock = repeats = None  # they went with a game that this is not
        return Settings.choose(
            rules=rules,
            view=view,
            stock=stock if self.stock is None else self.stock,
            repeats=repeats,
            deals="winnable" if self.winnable_only else "any",
            encoding=self.encoding or encoding or "cards",
            **getattr(agent, "env_options", {}),
        )

    def _rules_for(self, agent: Agent) -> Rules:
        own = getattr(agent, "rules", None) or "standard"
        first, *others = dict.fromkeys(load_rule_sets(own if self.rules is None else self.rules))
        if others and self.rules is not None:
            raise CanfieldError("an evaluation is under one set of rules, not a list of them")
        if others:
            raise CanfieldError(
                "this agent learned several sets of rules: say which, with --rules or rules="
            )
        return first
