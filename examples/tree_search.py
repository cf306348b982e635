"""A small fair tree search, using only `clone`, `key` and `sample_hidden`."""

import random
from collections import deque

import gymnasium as gym

from canfield_env import Game


def cards_left(game: Game) -> tuple[int, int]:
    """Count the cards in the reserve, and those in the stock and the waste."""
    piles = game.layout()
    return len(piles.reserve), len(piles.stock) + len(piles.waste)


def next_line(game: Game, rng: random.Random, limit: int = 300) -> list[str]:
    """Search breadth first for moves that play a reserve card, or else make the most progress."""
    start = game.sample_hidden(rng)  # never search the true game: it knows the face-down cards
    queue, seen, best = deque([start]), {start.key()}, start
    while queue and len(seen) < limit and cards_left(best)[0] == cards_left(start)[0]:
        position = queue.popleft()
        for move in position.legal_moves():
            child = position.clone()
            child.play(move)
            if child.key() not in seen:
                seen.add(child.key())
                queue.append(child)
                best = min(best, child, key=lambda each: (cards_left(each), -each.cards_home))
    return best.moves[len(start.moves) :]


env = gym.make("canfield_env:Canfield-v0")  # its games begin with a pass through the stock
rng = random.Random(0)
for seed in range(5):
    env.reset(seed=seed)
    game = env.unwrapped.game()
    while line := next_line(game, rng):
        for move in line:
            game.play(move)
    print(f"seed {seed}: {'won' if game.won else 'lost'}, with {game.cards_home} cards home")
