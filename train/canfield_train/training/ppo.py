"""sb3-contrib's MaskablePPO, set up from a recipe, with our own update."""

import random
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import explained_variance, set_random_seed
from torch import Tensor

from canfield_agents.network.weights import Weights
from canfield_agents.policy import ModulePolicy, log_probs_and_entropy
from canfield_agents.run_policies import OwnPolicy, load_tensors, policy_of, tensors_of
from canfield_agents.runs import SourceFile
from canfield_agents.user_code import cause_of, failing_as
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_train.migrations import migrate_games
from canfield_train.training.buffer import Minibatch, SubsampledBuffer
from canfield_train.training.env import TrainingEnv
from canfield_train.training.methods import (
    Adjudication,
    CarryState,
    Critic,
    SolverTargets,
    solver_losses,
)
from canfield_train.training.recipe import Recipe
from canfield_train.training.soap import Soap

_RANKED_SLOTS = 8


def scheduled(points: tuple[float, ...], progress_remaining: float) -> float:
    """Interpolate linearly between `points`, which are spread evenly over the run."""
    return float(np.interp(1 - progress_remaining, np.linspace(0, 1, len(points)), points))


class RecipePPO(MaskablePPO):
    """PPO that runs one rollout at a time, and can be saved and restored exactly between them.

    `source` holds the modules of a user's network. Those that it lacks are read, and added.
    """

    rollout_buffer: SubsampledBuffer

    def __init__(
        self,
        recipe: Recipe,
        deals: str | Sequence[str] = "any",
        source: dict[str, SourceFile] | None = None,
    ) -> None:
        self.recipe = recipe
        self.games = TrainingEnv(
            recipe.settings(deals), recipe.envs, recipe.skip_forced, recipe.step_cost
        )
        self.games.seed(recipe.seed)
        policy_class, options = policy_of(recipe.to_json(), source)
        super().__init__(
            policy_class,
            self.games,
            learning_rate=partial(scheduled, recipe.learning_rate),
            n_steps=recipe.rollout_steps,
            batch_size=recipe.minibatch,
            n_epochs=recipe.epochs,
            gamma=recipe.gamma,
            gae_lambda=recipe.gae_lambda,
            clip_range=recipe.clip_range,
            vf_coef=recipe.value_weight,
            max_grad_norm=recipe.max_grad_norm,
            target_kl=recipe.target_kl or None,
            rollout_buffer_class=SubsampledBuffer,
            rollout_buffer_kwargs={"keep": recipe.keep},
            stats_window_size=1000,
            policy_kwargs=options | _optimizer_options(recipe),
            device=device_of(recipe),
            seed=_hashed(recipe.seed),
        )
        policy: Any = self.policy
        if recipe.slot_prior:
            _favour_early_slots(policy.action_net.bias, recipe.slot_prior)
        if recipe.has_own_network:  # SB3 asks for a rollout's last values with no masks
            policy.current_masks = self.games.action_masks
        self.recurrent: OwnPolicy | None = None
        if recipe.has_own_network and policy.is_recurrent:
            self.recurrent = policy
            policy.state = policy.initial_state(recipe.envs).detach()
        self.critic: Critic | None = None
        if recipe.critic_view != "none":
            self.critic = Critic(self, self.games, recipe.critic_view)
        self.solver: SolverTargets | None = None
        if any(recipe.solver_weight):
            self.solver = SolverTargets(
                self.games, policy.network, self.rollout_buffer, recipe.threads
            )

    def set_random_seed(self, seed: Any = None) -> None:
        """Seed the global generators. Unlike SB3's, this leaves the deals and unused GPUs alone."""
        if self.device.type == "cpu":
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
        else:
            set_random_seed(seed, using_cuda=self.device.type == "cuda")

    def learn_one_rollout(self) -> None:
        """Collect one rollout and update on it, as one turn of `learn`'s loop does."""
        recipe, rollout = self.recipe, self.rollout_buffer
        if self.ep_info_buffer is None:
            self._setup_learn(recipe.steps - self.num_timesteps, reset_num_timesteps=False)
        # The random numbers depend only on the seed and the step, so a checkpoint needs none.
        self.set_random_seed(_hashed(recipe.seed, self.num_timesteps + 1))
        self._current_progress_remaining = remaining = 1 - self.num_timesteps / recipe.steps
        self.ent_coef = scheduled(recipe.entropy_weight, remaining)
        self.solver_coef = scheduled(recipe.solver_weight, remaining)
        self.games.progress_reward = scheduled(recipe.progress_reward, remaining)

        # Each callback sees the games and the rewards as those before it left them.
        callbacks: list[BaseCallback] = []
        if recipe.adjudicate_at:
            callbacks.append(Adjudication(self.games, recipe.adjudicate_at))
        if self.critic:
            self.critic.learning_rate = self.lr_schedule(remaining)
            callbacks.append(self.critic)
        if self.solver and self.solver_coef:
            self.solver.weight = self.solver_coef
            callbacks.append(self.solver)
        if self.recurrent:
            callbacks.append(CarryState(self.recurrent, rollout))
        self.collect_rollouts(self.games, self._init_callback(callbacks), rollout, self.n_steps)
        self.train()

    def train(self) -> None:
        """Update the policy on the rollout. With importance weights of 1, this is MaskablePPO's."""
        policy, rollout, clip = self.policy, self.rollout_buffer, self.recipe.clip_range
        policy.set_training_mode(True)
        self._update_learning_rate(policy.optimizer)
        logged_sums: dict[str, float] = defaultdict(float)
        total_weight = 0.0
        epochs = (rollout.minibatches(self.recipe.minibatch) for _ in range(self.n_epochs))
        for batch in chain.from_iterable(epochs):
            values, log_probs, entropy, logits = self.evaluate_batch(batch)
            weights = batch.weights
            log_ratio = log_probs - batch.log_probs
            ratio = log_ratio.exp()

            # The baseline is weighted too, so that the sample's gradient is the whole rollout's.
            weighted = weights * batch.advantages
            baseline, std = weighted.mean() / weights.mean(), weighted.std() + 1e-8
            advantages = weights * (batch.advantages - baseline) / std

            clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
            pg_loss = -torch.min(advantages * ratio, advantages * clipped_ratio).mean()
            v_loss = batch.value_errors(values).mean()
            # Not weighted, so that the bonus goes mostly to the steps whose choice mattered.
            entropy_loss = -entropy.mean()
            loss = pg_loss + self.ent_coef * entropy_loss + self.vf_coef * v_loss
            if batch.verdicts is not None:
                # Scaled like the advantages, so that its coefficient is in units of reward.
                solver_loss = (weights * solver_losses(logits, batch.verdicts)).mean()
                loss = loss + self.solver_coef * solver_loss / std

            kl = (ratio - 1 - log_ratio).detach()
            approx_kl = kl.mean()
            logged = {
                "policy_gradient_loss": pg_loss,
                "value_loss": v_loss,
                "entropy_loss": -(weights * entropy).mean(),
                "approx_kl": (weights * kl).mean(),
                "clip_fraction": (weights * (ratio != clipped_ratio)).mean(),
            }
            for name, mean in logged.items():
                logged_sums[name] += mean.item() * len(weights)
            total_weight += weights.sum().item()
            if self.target_kl is not None and approx_kl > 1.5 * self.target_kl:
                break

            policy.optimizer.zero_grad()
            with failing_as("backward failed") if self.recipe.has_own_network else nullcontext():
                loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), self.max_grad_norm)
            policy.optimizer.step()

        for name, total in logged_sums.items():
            self.logger.record(f"train/{name}", total / total_weight)
        explained = explained_variance(rollout.values.ravel(), rollout.returns.ravel())
        self.logger.record("train/explained_variance", explained)

    def evaluate_batch(self, batch: Minibatch) -> tuple[Tensor, Tensor, Tensor, Any]:
        """Return the values, the actions' log probabilities, the entropies and the logits.

        SB3's own `MlpPolicy` gives no logits.
        """
        policy: Any = self.policy
        if not isinstance(policy, ModulePolicy):
            values, log_probs, entropy = policy.evaluate_actions(
                batch.observations, batch.actions, batch.masks
            )
            return values, log_probs, entropy, None
        if self.recurrent is None:
            logits, values = policy.logits_and_values(batch.observations, batch.masks)
        else:
            assert batch.first_states is not None and batch.starts is not None
            logits, values = self.recurrent.unroll(
                batch.observations.unflatten(0, batch.starts.shape),
                batch.masks.unflatten(0, batch.starts.shape).bool(),
                batch.first_states,
                batch.starts,
            )
            logits = logits.flatten(0, 1)
        return values, *log_probs_and_entropy(logits, batch.actions), logits

    def has_finite_weights(self) -> bool:
        networks = [self.policy, self.critic.policy] if self.critic else [self.policy]
        return all(each.isfinite().all() for network in networks for each in network.parameters())

    def load_weights(self, weights: Weights) -> None:
        load_tensors(self.policy, weights)
        if self.critic:
            load_tensors(self.critic.policy, weights)

    def state(self) -> dict[str, Array]:
        """Return all that the next rollout depends on, but for the weights and the step count."""
        parts = {"games": self.games.state(), "optimizer": _optimizer_state(self.policy)}
        if self.critic:
            parts["critic"] = tensors_of(self.critic.policy)
            parts["critic_optimizer"] = _optimizer_state(self.critic.policy)
        if self.recurrent and self.recurrent.state is not None:
            parts["games"] |= _network_state(self.recurrent.state)
        return {f"{part}.{key}": each for part in parts for key, each in parts[part].items()}

    def restore(self, checkpoint: Weights, steps: int) -> None:
        """Go back to the weights and the `state` of a checkpoint."""
        load_tensors(self.policy, checkpoint)
        parts: dict[str, dict[str, Array]] = defaultdict(dict)
        for name, array in checkpoint.state.items():
            part, _, key = name.partition(".")
            parts[part][key] = array
        if self.critic:
            load_tensors(self.critic.policy, replace(checkpoint, tensors=parts["critic"]))
        try:
            _load_optimizer_state(self.policy, parts["optimizer"])
            if self.critic:
                _load_optimizer_state(self.critic.policy, parts["critic_optimizer"])
            games = migrate_games(parts["games"], checkpoint.format)
            if self.recurrent:
                self.recurrent.state = _load_network_state(games).to(self.device)
            self._last_obs = self.games.restore(games)
        except (LookupError, TypeError, ValueError) as error:
            raise CanfieldError(
                f"{checkpoint.path} does not fit this run: {cause_of(error):.200}"
            ) from None
        self._last_episode_starts = games["lengths"] == 0
        self.num_timesteps = steps


def device_of(recipe: Recipe) -> torch.device:
    """Return the device to train on.

    `auto` keeps the card network on the CPU, as no GPU has been measured to beat its kernels.
    """
    if recipe.device == "auto":
        use_cuda = recipe.policy != "cards" and torch.cuda.is_available()
        return torch.device("cuda" if use_cuda else "cpu")
    try:
        torch.ones(1, device=recipe.device).item()
    except Exception as error:  # torch has several kinds for a device that it lacks
        cause = str(error).partition("\n")[0]
        raise CanfieldError(
            f"torch cannot use the device {recipe.device!r}: {cause:.200}. Try 'auto' or 'cpu'"
        ) from None
    return torch.device(recipe.device)


@torch.no_grad()
def _favour_early_slots(bias: Tensor, per_slot: float) -> None:
    """Lower each slot's logit by `per_slot` more than the one before it, under `moves`.

    Uniform play never wins, so a policy that starts with it may never learn to go home.
    """
    ranks = torch.arange(len(bias)).clamp(max=_RANKED_SLOTS)
    ranks[-1] = 1  # the draw
    bias -= per_slot * ranks.to(bias)


def _optimizer_options(recipe: Recipe) -> dict[str, Any]:
    decay = {"weight_decay": recipe.weight_decay}
    if recipe.optimizer == "soap":
        return {"optimizer_class": Soap, "optimizer_kwargs": decay}
    # With no decay, this is the Adam that SB3 sets up by itself.
    adam = decay | {"eps": 1e-5, "decoupled_weight_decay": True}
    return {"optimizer_class": torch.optim.Adam, "optimizer_kwargs": adam}


def _optimizer_state(policy: BasePolicy) -> dict[str, Array]:
    """Return the optimiser's state as arrays named `PARAMETER_INDEX.KEY`."""
    return {
        f"{index}.{key}": tensor.cpu().numpy()
        for index, moments in policy.optimizer.state_dict()["state"].items()
        for key, tensor in moments.items()
    }


def _load_optimizer_state(policy: BasePolicy, arrays: dict[str, Array]) -> None:
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for name, array in arrays.items():
        index, _, key = name.partition(".")
        state[int(index)][key] = torch.tensor(array)
    policy.optimizer.load_state_dict(policy.optimizer.state_dict() | {"state": dict(state)})


def _network_state(state: Tensor) -> dict[str, Array]:
    """Return a recurrent state as a named array. NumPy lacks bfloat16, so that goes as bits."""
    if state.dtype == torch.bfloat16:
        return {"network_state_bfloat16": state.view(torch.int16).numpy(force=True)}
    return {"network_state": state.numpy(force=True)}


def _load_network_state(arrays: dict[str, Array]) -> Tensor:
    if "network_state_bfloat16" in arrays:
        return torch.tensor(arrays["network_state_bfloat16"]).view(torch.bfloat16)
    return torch.tensor(arrays["network_state"])


def _hashed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
