"""A user's own torch module as an sb3-contrib policy."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from canfield_agents.network.graph import MASKED_LOGIT
from canfield_agents.policy import ModulePolicy
from canfield_agents.runs import SourceFile
from canfield_agents.trained.kept_source import KeptSource
from canfield_agents.user_code import REFERENCE, failing_as
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError


def network_class(reference: str, source: dict[str, SourceFile]) -> type[nn.Module]:
    """This runs the user's code: from `source`, which gains the files that it lacks."""
    with failing_as(f"cannot load the network {reference}"):
        if not (parts := REFERENCE.fullmatch(reference)) or parts["module"] == "__main__":
            raise CanfieldError("put it in a file of its own, and write file.py:Class")
        module, names = KeptSource(source).module(parts["module"]), parts["name"].split(".")
        if not hasattr(module, names[0]):
            raise CanfieldError(f"{parts['module']} has no {names[0]}")
        kind: Any = reduce(getattr, names, module)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise CanfieldError("it is not a subclass of torch.nn.Module")
    return kind


class OwnPolicy(ModulePolicy):
    """The module of `reference`, made as `Class(observation_space, action_space, **options)`.

    One that has `initial_state` is recurrent. In a rollout it then reads `state`, and leaves
    `next_state` for the trainer to carry on.
    """

    state: Tensor | None = None
    next_state: Tensor | None = None

    def __init__(
        self,
        *args: Any,
        reference: str,
        source: dict[str, SourceFile],
        options: dict[str, Any],
        **kwargs: Any,
    ) -> None:
        self._made_from: dict[str, Any] = {
            "reference": reference,
            "source": source,
            "options": options,
        }
        self._kind = network_class(reference, source)
        self.is_recurrent = hasattr(self._kind, "initial_state")
        self.current_masks: Callable[[], Any] = lambda: None
        super().__init__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot import the class, but can make it from its source."""
        both = self.observation_space, self.action_space
        return _copy, (both, self._made_from, self.state_dict())

    def predict_values(self, obs: Any) -> Tensor:
        return self.logits_and_values(obs, self.current_masks())[1]

    def pretrain(self, settings: Settings) -> None:
        """Let a network that has this method prepare its weights for a new run."""
        with failing_as(f"{self._kind.__name__}.pretrain failed"):
            getattr(self.network.train(), "pretrain", lambda _: None)(settings)
        self.optimizer.zero_grad()

    def initial_state(self, games: int) -> Tensor:
        with failing_as(f"{self._kind.__name__}.initial_state failed"):
            return self.network.initial_state(games).to(self.device)  # type: ignore[operator, no-any-return]

    def restarted(self, state: Tensor, starts: Tensor) -> Tensor:
        """A copy of `state`, in which the games that start now have the initial one."""
        rows = starts.reshape(-1, *[1] * (state.ndim - 1))
        return torch.where(rows, self.initial_state(len(state)), state)

    def step(
        self, observations: Tensor, masks: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The masked logits, the values, and the next state of a recurrent network."""
        given = () if state is None else (state.clone(),)
        with failing_as(f"{self._kind.__name__}.forward failed"):
            logits, values, *after = self.network(observations.float(), masks, *given)
        return logits.masked_fill(~masks, MASKED_LOGIT), values.flatten(), next(iter(after), None)

    def unroll(
        self, observations: Tensor, masks: Tensor, state: Tensor, starts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The masked logits and the values of consecutive steps, by step and then by game."""
        if at_once := getattr(self.network, "unroll", None):  # a network's own may be faster
            with failing_as(f"{self._kind.__name__}.unroll failed"):
                logits, values = at_once(observations.float(), masks, state, starts)
                return logits.masked_fill(~masks, MASKED_LOGIT), values.reshape(starts.shape)
        outputs = []
        for step in range(len(starts)):
            state = self.restarted(state, starts[step])
            logits, values, state = self.step(observations[step], masks[step], state)  # type: ignore[assignment]
            outputs.append((logits, values))
        logits, values = map(torch.stack, zip(*outputs, strict=True))
        return logits, values

    def _outputs(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        masks = masks.to(observations.device)
        logits, values, self.next_state = self.step(observations, masks, self.state)
        return logits, values

    def _network(self) -> nn.Module:
        with failing_as(f"cannot make {self._kind.__name__}"):
            options = self._made_from["options"]
            network = self._kind(self.observation_space, self.action_space, **options)
            for batch in (2, 3):  # so that no shape is right by chance
                self._check_shapes(network.eval(), batch)
            if not any(each.requires_grad for each in network.parameters()):
                raise CanfieldError("it has no parameter to train")
        return network.train()

    @torch.no_grad()
    def _check_shapes(self, network: Any, batch: int) -> None:
        """This also sizes lazy layers."""
        shape = batch, int(self.action_space.n)  # type: ignore[attr-defined]
        observations = torch.zeros(batch, *self.observation_space.shape or ())
        given = [network.initial_state(batch)] if self.is_recurrent else []
        if not all(isinstance(each, Tensor) and each.shape[:1] == (batch,) for each in given):
            raise CanfieldError(f"initial_state({batch}) must return one tensor of {batch} rows")
        found = network(observations, torch.ones(shape, dtype=torch.bool), *given)
        parts = found if isinstance(found, tuple | list) else [found]
        shapes = [tuple(each.shape) if isinstance(each, Tensor) else type(each) for each in parts]
        states = [tuple(each.shape) for each in given]
        if shapes not in ([shape, (batch,), *states], [shape, (batch, 1), *states]):
            raise CanfieldError(
                f"for a batch of {batch}, forward must return logits of shape {shape} and values "
                f"of shape ({batch},){''.join(f' and a state of shape {s}' for s in states)}, "
                f"not {' and '.join(map(str, shapes))}"
            )


def _copy(both: Any, made_from: dict[str, Any], tensors: dict[str, Tensor]) -> OwnPolicy:
    with torch.random.fork_rng(devices=[]):
        policy = OwnPolicy(*both, lambda _: 0.0, **made_from)
    policy.load_state_dict(tensors)
    return policy
