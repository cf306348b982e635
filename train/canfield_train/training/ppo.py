"""sb3-contrib's MaskablePPO, set up from a recipe."""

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
from stable_baselines3.common.utils import explained_variance

from canfield_agents.network.checkpoints import Weights, check_numbers
from canfield_agents.policy import ModulePolicy, log_probs_and_entropy
from canfield_agents.runs import SourceFile
from canfield_agents.trained.own_policy import OwnPolicy
from canfield_agents.trained.run_policies import load_tensors, policy_of, tensors_of
from canfield_agents.user_code import failing_as
from canfield_env.errors import CanfieldError, blamed_on
from canfield_env.jit.structs import Array
from canfield_train.training.adjudication import Adjudication
from canfield_train.training.buffer import Minibatch, SubsampledBuffer
from canfield_train.training.critic import Critic
from canfield_train.training.migration import games_of_format_1
from canfield_train.training.optimizer_state import optimizer_state, restore_optimizer
from canfield_train.training.recipe import Recipe
from canfield_train.training.recurrence import CarryState
from canfield_train.training.shaped_env import ShapedVecEnv
from canfield_train.training.soap import Soap
from canfield_train.training.solver_targets import SolverTargets, solver_loss

_RANKED_SLOTS = 8
_LOGGED = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")


def scheduled(points: tuple[float, ...], progress_remaining: float) -> float:
    """The value on the straight lines through `points`, which are spread evenly over the run."""
    return float(np.interp(1 - progress_remaining, np.linspace(0, 1, len(points)), points))


class RecipePPO(MaskablePPO):
    """Adds two schedules, and random streams that depend on the seed and the step count alone."""

    rollout_buffer: SubsampledBuffer

    def __init__(
        self,
        recipe: Recipe,
        deals: str | Sequence[str] = "any",
        source: dict[str, SourceFile] | None = None,
    ) -> None:
        self.recipe = recipe
        self._callback: BaseCallback | None = None
        self.games = ShapedVecEnv(
            recipe.settings(deals), recipe.envs, recipe.skip_forced, recipe.step_cost
        )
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
        self.games.seed(recipe.seed)
        if recipe.policy == "mlp" and not self.games.episodes.encoding.names_cards:
            _favour_early_slots(self.policy.action_net.bias, recipe.slot_prior)
        if isinstance(self.policy, OwnPolicy):  # SB3 asks for a rollout's last values with no masks
            self.policy.current_masks = self.games.action_masks
        view, self._recurrent = recipe.critic_view, None
        if isinstance(self.policy, OwnPolicy) and self.policy.is_recurrent:
            if view != "none":
                raise CanfieldError("critic_view is for a network without a state")
            self._recurrent, self.games.skip_forced = self.policy, False  # it must see every step
            self.policy.state = self.policy.initial_state(recipe.envs).detach()
        self._critic = None if view == "none" else Critic(self, self.games, view)

    def learn_one_rollout(self) -> None:
        """One turn of `learn`'s loop, after which the run can be validated, saved or stopped."""
        recipe = self.recipe
        if self._callback is None:
            steps_left = recipe.steps - self.num_timesteps
            _, self._callback = self._setup_learn(
                steps_left, self._callbacks(), reset_num_timesteps=False
            )
        seed = _hashed(recipe.seed, self.num_timesteps + 1)
        np.random.seed(seed)
        torch.manual_seed(seed)
        self._current_progress_remaining = remaining = 1 - self.num_timesteps / recipe.steps
        self.ent_coef = scheduled(recipe.entropy_weight, remaining)
        self.rollout_buffer.solver_weight = scheduled(recipe.solver_weight, remaining)
        self.games.progress_reward = scheduled(recipe.progress_reward, remaining)
        if self._critic:
            self._critic.learning_rate = self.lr_schedule(remaining)
        self.collect_rollouts(self.games, self._callback, self.rollout_buffer, self.n_steps)
        self.train()

    def train(self) -> None:
        """MaskablePPO's update, with importance weights. Where all are 1, it is just that."""
        policy, rollout = self.policy, self.rollout_buffer
        policy.set_training_mode(True)
        self._update_learning_rate(policy.optimizer)
        sums, weight = torch.zeros(len(_LOGGED), device=self.device), 0.0
        epochs = (rollout.minibatches(self.recipe.minibatch) for _ in range(self.n_epochs))
        for batch in chain.from_iterable(epochs):
            loss, kl, logged = self._loss(batch)
            sums += logged
            weight += float(batch.weights.sum())
            if self.target_kl is not None and kl > 1.5 * self.target_kl:
                break
            policy.optimizer.zero_grad()
            with failing_as("backward failed") if isinstance(policy, OwnPolicy) else nullcontext():
                loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), self.max_grad_norm)
            policy.optimizer.step()
        for name, total in zip(_LOGGED, sums.tolist(), strict=True):
            self.logger.record(f"train/{name}", total / weight)
        explained = explained_variance(rollout.values.ravel(), rollout.returns.ravel())
        self.logger.record("train/explained_variance", explained)

    def _loss(self, batch: Minibatch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The loss, the KL divergence on these steps, and the weighted sums of `_LOGGED`."""
        values, log_probs, entropy, logits = self._evaluate(batch)
        clip, weights = self.recipe.clip_range, batch.weights
        advantages = weights * batch.advantages
        spread = advantages.std() + 1e-8
        advantages = (advantages - advantages.mean()) / spread
        log_ratio = log_probs - batch.log_probs
        ratio = log_ratio.exp()
        surrogate = -torch.min(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip))
        errors = batch.value_errors(values)
        # The bonus is not weighted: it goes to the steps whose choice mattered.
        loss = surrogate.mean() - self.ent_coef * entropy.mean() + self.vf_coef * errors.mean()
        if batch.verdicts is not None:  # scaled as the advantages are, so its weight is a reward
            blunders = weights * solver_loss(logits, batch.verdicts)
            loss = loss + self.rollout_buffer.solver_weight * blunders.mean() / spread
        with torch.no_grad():
            kl, clipped = ratio - 1 - log_ratio, (ratio - 1).abs() > clip
            logged = surrogate, errors, -weights * entropy, weights * kl, weights * clipped
            return loss, kl.mean(), torch.stack(logged).sum(1)

    def _evaluate(self, batch: Minibatch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, Any]:
        """The values, the actions' log probabilities, the entropies, and a module's logits."""
        policy: Any = self.policy
        if not isinstance(policy, ModulePolicy):
            values, log_probs, entropy = policy.evaluate_actions(
                batch.observations, batch.actions, batch.masks
            )
            return values, log_probs, entropy, None
        if self._recurrent is None:
            logits, values = policy.logits_and_values(batch.observations, batch.masks)
        else:
            assert batch.first_states is not None and batch.starts is not None
            logits, values = self._recurrent.unroll(
                batch.observations.unflatten(0, batch.starts.shape),
                batch.masks.unflatten(0, batch.starts.shape).bool(),
                batch.first_states,
                batch.starts,
            )
            logits = logits.flatten(0, 1)
        return values, *log_probs_and_entropy(logits, batch.actions), logits

    def _callbacks(self) -> list[BaseCallback]:
        """In this order, each sees the games and the rewards as those before it left them."""
        recipe = self.recipe
        callbacks: list[BaseCallback] = []
        if recipe.adjudicate_at:
            callbacks.append(Adjudication(self.games, recipe.adjudicate_at))
        if self._critic:
            callbacks.append(self._critic)
        if recipe.asks_the_solver:
            network: Any = self.policy.network
            callbacks.append(
                SolverTargets(self.games, network, self.rollout_buffer, recipe.threads)
            )
        if self._recurrent:
            callbacks.append(CarryState(self._recurrent, self.rollout_buffer))
        return callbacks

    def is_finite(self) -> bool:
        networks = [self.policy, self._critic.policy] if self._critic else [self.policy]
        return all(each.isfinite().all() for network in networks for each in network.parameters())

    def load_weights(self, weights: Weights) -> None:
        load_tensors(self.policy, weights)
        if self._critic:
            load_tensors(self._critic.policy, weights)

    def state(self) -> dict[str, Array]:
        """All that the next rollout depends on, but for the weights and the step count."""
        parts = {"games": self.games.state(), "optimizer": optimizer_state(self.policy)}
        if self._critic:
            parts["critic"] = tensors_of(self._critic.policy)
            parts["critic_optimizer"] = optimizer_state(self._critic.policy)
        if self._recurrent and self._recurrent.state is not None:
            parts["games"]["network_state"] = self._recurrent.state.numpy(force=True)
        return {f"{part}.{key}": each for part in parts for key, each in parts[part].items()}

    def restore(self, checkpoint: Weights, steps: int) -> None:
        names = "games", "optimizer", *(("critic", "critic_optimizer") if self._critic else ())
        parts: dict[str, dict[str, Array]] = {name: {} for name in names}
        with blamed_on(checkpoint.path):
            for name, array in checkpoint.state.items():
                part, _, key = name.partition(".")
                if part not in parts:
                    raise CanfieldError(f"{name!r:.60} is no part of a checkpoint")
                parts[part][key] = array
            restore_optimizer(self.policy, parts["optimizer"], "optimizer")
            if self._critic:
                check_numbers(parts["critic"])
                restore_optimizer(
                    self._critic.policy, parts["critic_optimizer"], "critic_optimizer"
                )
            games = parts["games"]
            if self._recurrent and (blank := self._recurrent.state) is not None:
                state = torch.tensor(games.get("network_state", ()), device=self.device)
                if (state.shape, state.dtype) != (blank.shape, blank.dtype) or state.isnan().any():
                    raise CanfieldError("games.network_state does not fit the network")
                self._recurrent.state = state
            self._last_obs = self.games.restore(
                games_of_format_1(games) if checkpoint.format == 1 else games
            )
        if self._critic:
            load_tensors(self._critic.policy, replace(checkpoint, tensors=parts["critic"]))
        self._last_episode_starts = games["lengths"] == 0
        self.num_timesteps = steps


@torch.no_grad()
def _favour_early_slots(bias: Any, per_slot: float) -> None:
    """Uniform play never wins, so a policy that starts with it may never learn to go home."""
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


def device_of(recipe: Recipe) -> torch.device:
    """No GPU has been measured to beat the card network's compiled passes, so `auto` takes none."""
    if recipe.device == "auto":
        return torch.device(
            "cuda" if recipe.policy != "cards" and torch.cuda.is_available() else "cpu"
        )
    try:
        torch.ones(1, device=recipe.device).item()
    except Exception as error:  # torch has several kinds for a device that it lacks
        cause = str(error).partition("\n")[0]
        raise CanfieldError(
            f"torch cannot use the device {recipe.device!r}: {cause:.200}. Try 'auto' or 'cpu'"
        ) from None
    return torch.device(recipe.device)


def _hashed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
