"""From a game record to the steps that the environment shows for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from canfield_env.engine.actions import DRAW
from canfield_env.envs import kernels
from canfield_env.envs.episode import (
    DEAD_END,
    STALLED,
    EpisodeState,
    begin,
    deal_cards,
    options_for,
)
from canfield_env.envs.kernels import Step, blank_step
from canfield_env.envs.settings import MAX_STALL_LIMIT, Settings
from canfield_env.errors import CanfieldError
from canfield_env.game.notation import parse_move
from canfield_env.game.records import Record
from canfield_env.jit.structs import Array

MAX_STEPS = 100_000


class Episode(NamedTuple):
    """`shown` has a row for the start, and one after each action."""

    actions: Array
    shown: Step
    past_dead_end: bool
    """Whether the player went on where the environment would have ended the game as hopeless."""


class _NoFit(CanfieldError):
    def __init__(self, looser: Settings) -> None:
        super().__init__("the environment would not allow this game")
        self.looser = looser


def settings_that_fit(record: Record, settings: Settings) -> Settings:
    """`settings`, less the repeat mask or the stall limit if that would cut the game short."""
    try:
        episode_of(record, settings)
    except _NoFit as no_fit:
        return settings_that_fit(record, no_fit.looser)
    return settings


def episode_of(record: Record, settings: Settings) -> Episode:
    """The whole game, whose moves must be legal. Under `reach` its presses are no steps."""
    episodes = EpisodeState.array(1)
    episodes["options"] = options_for(settings)
    episode = episodes[0]
    episode.deal.cards[:] = record.deal
    # A history takes a row at the start, one a step, and a game with no move takes one step.
    histories = np.zeros((1, len(record.moves) + 2, 2), np.int64)
    logs = np.zeros((1, len(record.moves) + 1), np.int16)
    deal_cards(episode, histories[0])
    actions = _actions(record, episode)

    shown, past_dead_end = blank_step(len(actions) + 1), False
    kernels.show_episodes(episodes, np.zeros(1, np.int64), shown)
    for row, action in enumerate(actions.tolist(), 1):
        observation, mask = shown.observations[row], shown.masks[row]
        outcome = kernels.step_first_episode(episodes, histories, logs, action, observation, mask)
        reward, ended, shown.won[row], shown.illegal[row], shown.cards_home[row] = outcome
        last = row == len(actions)
        shown.rewards[row] = reward
        shown.terminated[row], shown.truncated[row] = last and ended, last and not ended
        if episode.illegal or (ended and not last):
            _check_may_go_on(episode, settings, row)
            _revive(episode, histories[0])
            past_dead_end = True
            kernels.show_episodes(episodes, np.zeros(1, np.int64), now := blank_step(1))
            observation[:], mask[:] = now.observations[0], now.masks[0]
    return Episode(actions, shown, past_dead_end)


def _actions(record: Record, episode: EpisodeState) -> Array:
    base_rank = int(episode.deal.base_rank)
    actions = np.array([parse_move(move, base_rank) for move in record.moves], np.int64)
    if episode.options.reach:
        actions = actions[actions != DRAW]
    if episode.no_move and record.fields.get("ending") == "no_move":
        actions = np.array([DRAW])  # the step that ended the game, which is not a move
    if len(actions) > MAX_STEPS:
        raise CanfieldError(f"the game has {len(actions):,} steps, over the limit of {MAX_STEPS:,}")
    return actions


def _check_may_go_on(episode: EpisodeState, settings: Settings, step: int) -> None:
    if episode.ending == STALLED and not episode.illegal:
        raise _NoFit(replace(settings, stall_limit=MAX_STALL_LIMIT))
    if settings.repeats == "mask":  # a revived game has lost its history
        raise _NoFit(replace(settings, repeats="allow"))
    if episode.illegal or episode.ending != DEAD_END:
        raise CanfieldError(f"step {step} cannot be taken with stock {settings.stock!r}")


def _revive(episode: EpisodeState, history: Array) -> None:
    counts = episode.steps, episode.stall, episode.home_high
    begin(episode, history)
    episode.steps, episode.stall, episode.home_high = counts
