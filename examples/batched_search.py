"""A fair search on a vector environment. Usage: python batched_search.py [GAMES] [SPLIT]

Where the network finds several moves likely, the search plays a few steps on from each, with a few
orders of the unseen cards. It makes the move whose playouts end with the highest value. The result
is printed beside that of the network alone.
"""

import sys

import gymnasium as gym
import numpy as np
import torch

from canfield_agents import CardNetwork, Turn
from canfield_train import evaluate

CANDIDATES, MIN_PROBABILITY, SAMPLES, DEPTH = 3, 0.01, 2, 8


class Search:
    rules, view, stock = "strict", "memory", "reach"
    batch_size = 100

    def __init__(self) -> None:
        self.network, self.envs = CardNetwork.from_pretrained("strict"), None

    def act(self, turn: Turn) -> np.ndarray:
        if self.envs is None:
            size = self.batch_size * CANDIDATES * SAMPLES
            self.envs = gym.make_vec("Canfield-v0", size, **turn.env_options)
            self.envs.reset()
        probs, _ = self.forward(turn.observations, turn.masks)
        tried = probs >= np.maximum(np.sort(probs)[:, [-CANDIDATES]], MIN_PROBABILITY)
        games, actions = np.nonzero(tried & (tried.sum(axis=1, keepdims=True) > 1))
        if len(games):
            # A game's moves all meet the same samples, so that luck cancels out.
            states = [turn.state(seed)[games] for seed in range(SAMPLES)]
            values = self.play_out(states, np.tile(actions, SAMPLES))
            # Adding 2 puts every searched move above the probabilities of the others.
            probs[games, actions] = 2 + values.reshape(SAMPLES, -1).mean(axis=0)
        return probs.argmax(axis=1)

    def play_out(self, states: list, first_actions: np.ndarray) -> np.ndarray:
        """Return the value of each state after its first action and the network's next ones."""
        rows, values = np.arange(len(first_actions)), np.zeros(len(first_actions))
        self.envs.set_state(states, rows=rows)
        actions = np.zeros(self.envs.num_envs, int)
        actions[rows] = first_actions
        for _ in range(DEPTH):
            observations, _, ended, _, infos = self.envs.step(actions)
            values[rows] = infos["is_success"][rows]
            rows = rows[~ended[rows]]
            probs, values[rows] = self.forward(observations[rows], infos["action_mask"][rows])
            actions = infos["action_mask"].argmax(axis=1)
            actions[rows] = probs.argmax(axis=1)
        return values

    @torch.no_grad()
    def forward(self, observations: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities, of shape (games, actions), and the values, (games,)."""
        logits, values = self.network(torch.tensor(observations), torch.tensor(masks).bool())
        return logits.softmax(1).numpy(), values.numpy()


if __name__ == "__main__":
    games = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    split = sys.argv[2] if len(sys.argv) > 2 else "test"
    for agent in ("strict", Search()):
        print(evaluate(agent, games=games, split=split), end="\n\n")
