"""A small fair tree search, on `clone`, `key` and `sample_hidden` alone."""

import random
from collections import deque

import gymnasium as gym

from canfield_env import Game


def cards_out(game: Game) -> tuple[int, int]:
    """How many are left in the reserve, and in the stock and the waste."""
    piles = game.layout()
    return len(piles.reserve), len(piles.stock) + len(piles.waste)


def next_line(game: Game, rng: random.Random, limit: int = 300) -> list[str]:
    """Breadth first: the fewest moves that play a reserve card, or else the most progress."""
    start = game.sample_hidden(rng)  # never search the true game: it knows the face-down cards
    waiting, seen, best = deque([start]), {start.key()}, start
    while waiting and len(seen) < limit and cards_out(best)[0] == cards_out(start)[0]:
        position = waiting.popleft()
        for move in position.legal_moves():
            child = position.clone()
            child.play(move)
            if child.key() not in seen:
                seen.add(child.key())
                waiting.append(child)
                best = min(best, child, key=lambda each: (cards_out(each), -each.cards_home))
    return best.moves[len(start.moves) :]


env = gym.make("canfield_env:Canfield-v0")  # its games open with a look through the stock
rng = random.Random(0)
for seed in range(5):
    env.reset(seed=seed)
    game = env.unwrapped.game()
    while line := next_line(game, rng):
        for move in line:
            game.play(move)
    print(f"seed {seed}: {'won' if game.won else 'lost'}, with {game.cards_home} cards home")
