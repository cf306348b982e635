"""Sampled orders of the reserve, and what the exact solver makes of them."""

import numpy as np

from canfield_env.cards import NAMES
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.state import RESERVE_SIZE, Deal, Position, rule_flags
from canfield_env.envs.episode import PLAYING, EpisodeState, begin, options_for, step
from canfield_env.envs.settings import Settings
from canfield_env.game.game import Game, engine_state
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_env.solver.search import WON, search, write_line
from canfield_env.solver.shortcuts import proved_shortcuts
from canfield_env.solver.workspace import new_workspace

# In the order of the pack, but with the reserve upside down. It can be won under every preset.
EASY_DEAL = " ".join(NAMES[RESERVE_SIZE:0:-1] + NAMES[:1] + NAMES[RESERVE_SIZE + 1 :])
_NODES_TO_COMPILE = 10_000


def sample_deals(position: Position, deal: Deal, keys: range) -> list[Deal]:
    """What `position` hides, dealt again with each key. An order that repeats is listed once."""
    found = {}
    for key in keys:
        sample = deal.copy()
        shuffle_unseen(position, sample, key)
        found[sample.cards.tobytes()] = sample
    return list(found.values())


class Solver:
    """Short searches, of at most `max_nodes` positions each."""

    def __init__(self, rules: Rules, max_nodes: int) -> None:
        self._rules, self._shortcuts = rule_flags(rules), proved_shortcuts(rules)
        self._max_nodes, self._workspace = max_nodes, new_workspace(max_nodes)

    def wins(self, position: Position, deal: Deal) -> bool:
        limit, workspace = self._max_nodes, self._workspace
        return search(position, deal, self._rules, limit, self._shortcuts, workspace) == WON

    def winning_line(self, position: Position, deal: Deal) -> Array:
        """Empty if it finds none. The next search overwrites it."""
        length = write_line(self._workspace) if self.wins(position, deal) else 0
        return self._workspace.line[:length]


def compile_solver() -> None:
    """Run the solver's kernels on a deal that is soon won."""
    game, episodes = Game(EASY_DEAL), EpisodeState.array(1)
    start, deal = engine_state(game)
    episodes["options"] = options_for(Settings.choose())
    episodes[0].position, episodes[0].deal = start, deal
    line = Solver(game.rules, _NODES_TO_COMPILE).winning_line(start, deal)
    follow_to_turn(episodes, np.zeros((len(line) + 1, 2), np.int64), line)
    sample_deals(start, deal, range(1))


@kernel
def follow_to_turn(episodes: Array, history: Array, line: Array) -> int:
    """Play `line` until a reserve card is turned. Returns how many steps, or 0 if none is."""
    episode: EpisodeState = episodes[0]
    reserve = episode.position.reserve
    begin(episode, history)
    while episode.position.reserve == reserve:
        if episode.ending != PLAYING or episode.steps == len(line):
            return 0
        step(episode, history, np.int64(line[episode.steps]))  # type: ignore[arg-type]
    return episode.steps
