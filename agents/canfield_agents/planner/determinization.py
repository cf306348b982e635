"""What the exact solver makes of sampled orders of the reserve."""

import numpy as np

from canfield_env.cards import NAMES
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.state import RESERVE_SIZE, Deal, Position, RuleFlags
from canfield_env.envs.episode import PLAYING, EpisodeState, begin, options_for, step
from canfield_env.envs.settings import Settings
from canfield_env.game.game import Game, engine_state
from canfield_env.jit.bits import mix
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array
from canfield_env.solver.search import WON, search, write_line
from canfield_env.solver.workspace import Workspace, new_workspace

# In the order of the pack, but with the reserve upside down. It can be won under every preset.
EASY_DEAL = " ".join(NAMES[RESERVE_SIZE:0:-1] + NAMES[:1] + NAMES[RESERVE_SIZE + 1 :])
_NODES_TO_COMPILE = 10_000


@kernel
def count_wins(
    before: Position,
    after: Position,
    deal: Deal,
    rules: RuleFlags,
    samples: tuple[int, int],
    max_nodes: int,
    shortcuts: int,
    workspace: Workspace,
) -> int:
    """In how many of a range of samples `after` is soon won. What `before` hides is dealt again."""
    wins = 0
    for sample in range(samples[0], samples[1]):
        shuffle_unseen(before, deal, mix(sample))
        wins += search(after, deal, rules, max_nodes, shortcuts, workspace) == WON
    return wins


def compile_solver() -> None:
    """Run the solver's kernels on a deal that is soon won."""
    workspace, game = new_workspace(_NODES_TO_COMPILE), Game(EASY_DEAL)
    episodes = EpisodeState.array(1)
    episodes["options"] = options_for(Settings.choose())
    (start, deal), rules = engine_state(game), episodes[0].options.rules
    count_wins(start, start, deal, rules, (0, 0), 1, 0, workspace)
    if search(start, deal, rules, _NODES_TO_COMPILE, 0, workspace) == WON:
        line = workspace.line[: write_line(workspace)]
        episodes[0].position, episodes[0].deal = start, deal
        follow_to_turn(episodes, np.zeros((len(line) + 1, 2), np.int64), line)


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
