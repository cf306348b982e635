"""What the exact solver makes of sampled orders of the reserve."""

import numpy as np

from canfield_agents.planner.evaluator import Evaluator
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.state import Deal, Position, RuleFlags
from canfield_env.envs.episode import PLAYING, EpisodeState, begin, step
from canfield_env.jit.bits import mix
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array
from canfield_env.solver.search import WON, search
from canfield_env.solver.workspace import Workspace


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


@kernel
def follow_to_turn(evaluator: Evaluator, line: Array) -> int:
    """Play `line` until a reserve card is turned. Returns how many steps, or 0 if none is."""
    episode: EpisodeState = evaluator.episodes[0]
    reserve = episode.position.reserve
    begin(episode, evaluator.history)
    while episode.position.reserve == reserve:
        if episode.ending != PLAYING or episode.steps == len(line):
            return 0
        step(episode, evaluator.history, np.int64(line[episode.steps]))  # type: ignore[arg-type]
    return episode.steps
