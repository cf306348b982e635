"""The torch policy that a run's config describes: the card network, an MLP or a user's own."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from canfield_agents.network.graph import MASKED_LOGIT
from canfield_agents.network.spec import MAX_LAYERS, MAX_WIDTH
from canfield_agents.network.weights import Weights
from canfield_agents.policy import CardPolicy, ModulePolicy
from canfield_agents.runs import History, SourceFile
from canfield_agents.user_code import failing_as, load_object
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, one_of, whole_number
from canfield_env.jit.structs import Array

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


def policy_of(
    config: Mapping[str, Any], source: dict[str, SourceFile] | None = None
) -> tuple[type[MaskableActorCriticPolicy], dict[str, Any]]:
    """The policy's class and its `policy_kwargs`. `source` is that of a user's network."""
    if config["policy"] == "cards":
        return CardPolicy, {
            key: config[key] for key in ("width", "layers", "threads", "plan_features")
        }
    if config["policy"] == "mlp":
        width = whole_number("width", config["width"], 1, MAX_WIDTH)
        hidden = [width] * whole_number("layers", config["layers"], 1, MAX_LAYERS)
        activation = _ACTIVATIONS[one_of("activation", config["activation"], tuple(_ACTIVATIONS))]
        return MaskableActorCriticPolicy, {"net_arch": hidden, "activation_fn": activation}
    source = {} if source is None else source
    options = {"reference": config["policy"], "source": source, "options": config["policy_kwargs"]}
    return OwnPolicy, options


def blank_policy(
    config: Mapping[str, Any], source: dict[str, SourceFile], settings: Settings
) -> MaskableActorCriticPolicy:
    """A policy with new weights, made without using the caller's random numbers."""
    kind, options = policy_of(config, source)
    with torch.random.fork_rng(devices=[]):
        return kind(*settings.spaces(), lambda _: 0.0, **options)


def trained_policy(weights: Weights) -> MaskableActorCriticPolicy:
    """The policy that a weights file holds. Any source in it runs, so check its trust first."""
    source = History.from_json(weights.about, weights.path).source
    load_tensors(policy := blank_policy(weights.config, source, weights.settings()), weights)
    return policy


def tensors_of(policy: BasePolicy) -> dict[str, Array]:
    """A copy of the policy's `state_dict`, as arrays."""
    return {name: each.cpu().numpy().copy() for name, each in policy.state_dict().items()}


def load_tensors(policy: BasePolicy, weights: Weights) -> None:
    """Load stored weights into a policy, or say why they do not fit it."""
    try:
        policy.load_state_dict({name: torch.tensor(each) for name, each in weights.tensors.items()})
    except RuntimeError as error:  # its first line is a heading
        cause = " ".join(str(error).partition("\n")[2].split())
        raise CanfieldError(f"{weights.path} does not fit the network: {cause:.300}") from None


def network_class(reference: str, source: dict[str, SourceFile]) -> type[nn.Module]:
    """Import a user's network from `source`, which gains the modules that it lacks."""
    with failing_as(f"cannot load the network {reference}"):
        if reference.startswith("__main__:"):
            raise CanfieldError("give the class itself, or write file.py:Class")
        kind = load_object(reference, source)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise CanfieldError("it is not a subclass of torch.nn.Module")
    return kind


class OwnPolicy(ModulePolicy):
    """A user's network as a policy, made as `Class(observation_space, action_space, **options)`.

    A network that has `initial_state` is recurrent. In a rollout the policy then reads `state`,
    and sets `next_state` for the trainer to carry to the next step.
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
        """Pickle the source and the weights, since another process cannot import the class."""
        spaces = self.observation_space, self.action_space
        return _copy, (spaces, self._made_from, self.state_dict())

    def predict_values(self, obs: Any) -> Tensor:
        return self.logits_and_values(obs, self.current_masks())[1]

    def pretrain(self, settings: Settings) -> None:
        """Call the network's own `pretrain`, if it has one, at the start of a new run."""
        with failing_as(f"{self._kind.__name__}.pretrain failed"):
            getattr(self.network.train(), "pretrain", lambda _: None)(settings)
        self.optimizer.zero_grad()

    def initial_state(self, games: int) -> Tensor:
        """The state of `games` new games, one row each."""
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
        """The masked logits (steps, games, actions) and values (steps, games) of a sequence."""
        if own_unroll := getattr(self.network, "unroll", None):  # a network's own may be faster
            with failing_as(f"{self._kind.__name__}.unroll failed"):
                logits, values = own_unroll(observations.float(), masks, state, starts)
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
            for batch in (2, 3):  # two sizes, so that no shape is right by accident
                self._check_shapes(network.eval(), batch)
            if not any(each.requires_grad for each in network.parameters()):
                raise CanfieldError("it has no parameter to train")
        return network.train()

    @torch.no_grad()
    def _check_shapes(self, network: Any, batch: int) -> None:
        """Call the network, and raise if an output has the wrong shape. This sizes lazy layers."""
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


def _copy(spaces: Any, made_from: dict[str, Any], tensors: dict[str, Tensor]) -> OwnPolicy:
    with torch.random.fork_rng(devices=[]):
        policy = OwnPolicy(*spaces, lambda _: 0.0, **made_from)
    policy.load_state_dict(tensors)
    return policy
