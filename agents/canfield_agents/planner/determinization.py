"""Sampling orders of the hidden cards, and playing lines of actions on those samples."""

from dataclasses import replace

import numpy as np

from canfield_env.cards import NAMES
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.play import play
from canfield_env.engine.state import RESERVE_SIZE, Deal, Position, RuleFlags, rule_flags
from canfield_env.envs.episode import PLAYING, EpisodeState, begin, step
from canfield_env.envs.settings import Settings
from canfield_env.game.game import Game, engine_state
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array
from canfield_env.solver.solving import Solver

# A deal that is soon won, for compiling: the pack in order, with the reserve upside down.
EASY_DEAL = " ".join(NAMES[RESERVE_SIZE:0:-1] + NAMES[:1] + NAMES[RESERVE_SIZE + 1 :])
_NODES_TO_COMPILE = 10_000


def sample_deals(position: Position, deal: Deal, keys: range) -> list[Deal]:
    """Deal the cards that `position` hides again, once for each key, and drop repeated orders."""
    found = {}
    for key in keys:
        sample = deal.copy()
        shuffle_unseen(position, sample, key)
        found[sample.cards.tobytes()] = sample
    return list(found.values())


def new_episode(settings: Settings) -> tuple[Array, Array]:
    """Return one episode and its history. That stays empty, as no line meets a position twice."""
    episodes = EpisodeState.array(1)
    episodes["options"] = replace(settings, repeats="allow").kernel_options()
    return episodes, np.zeros((0, 2), np.int64)


def compile_solver() -> None:
    """Compile the solver's kernels now, by running them on an easy deal."""
    game, (episodes, history) = Game(EASY_DEAL), new_episode(Settings.choose())
    start, deal = engine_state(game)
    episodes[0].position, episodes[0].deal = start, deal
    line = Solver(_NODES_TO_COMPILE).winning_line(start, deal, game.rules)
    follow_to_turn(episodes, history, line)
    play_line(start.copy(), deal, rule_flags(game.rules), line)
    sample_deals(start, deal, range(1))


@kernel
def play_line(position: Position, deal: Deal, rules: RuleFlags, line: Array) -> None:
    """Play the actions of `line` on `position`, in place."""
    for index in range(len(line)):
        play(position, deal, rules, np.int64(line[index]))  # type: ignore[arg-type]


@kernel
def follow_to_turn(episodes: Array, history: Array, line: Array) -> int:
    """Play `line` until a reserve card is turned. Returns the steps taken, or 0 if none is."""
    episode: EpisodeState = episodes[0]
    reserve = episode.position.reserve
    begin(episode, history)
    while episode.position.reserve == reserve:
        if episode.ending != PLAYING or episode.steps == len(line):
            return 0
        step(episode, history, np.int64(line[episode.steps]))  # type: ignore[arg-type]
    return episode.steps
