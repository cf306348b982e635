"""From a game record to the steps that the environment shows for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from canfield_env.cards import deal_text
from canfield_env.engine.actions import DRAW
from canfield_env.engine.pack import SUITS
from canfield_env.engine.state import BASE_AT
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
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


class _NeedsLooserSettings(CanfieldError):
    def __init__(self, looser: Settings) -> None:
        super().__init__("the environment would not allow this game")
        self.looser = looser


def settings_that_fit(record: Record, settings: Settings) -> Settings:
    """`settings`, less the repeat mask or the stall limit if that would cut the game short."""
    try:
        episode_of(record, settings)
    except _NeedsLooserSettings as needs:
        return settings_that_fit(record, needs.looser)
    return settings


def episode_of(record: Record, settings: Settings) -> Episode:
    """The whole game, whose moves must be legal. Under `reach` its presses are no steps."""
    episodes = EpisodeBatch(settings, 1)
    episodes.start(0, episodes.checked_start(deal_text(record.deal), rules=record.rules))
    moves = _moves(record, settings, no_move=bool(episodes.field("no_move")[0]))
    actions, steps, past_dead_end = [], [episodes.show()], False
    for number, move in enumerate(moves, 1):
        offered = episodes.action_for(0, move)
        if offered < 0 or not steps[-1].masks[0, offered]:
            _check_may_go_on(None, settings, number)
        actions.append(offered)
        step = episodes.step([offered])
        if number == len(moves):
            step.truncated[:] = ~step.terminated
        elif step.terminated[0]:
            _check_may_go_on(episodes.ending(0), settings, number)
            episodes.revive(0)
            step, past_dead_end = episodes.show(into=step), True
        steps.append(step)
    shown = Step(*map(np.concatenate, zip(*steps, strict=True)))
    return Episode(np.array(actions, np.int64), shown, past_dead_end)


def _moves(record: Record, settings: Settings, no_move: bool) -> list[int]:
    if no_move and record.fields.get("ending") == "no_move":
        return [DRAW]  # the step that ended the game, which is not a move
    moves = [parse_move(move, record.deal[BASE_AT] // SUITS) for move in record.moves]
    if settings.stock == "reach":
        moves = [move for move in moves if move != DRAW]
    if len(moves) > MAX_STEPS:
        raise CanfieldError(f"the game has {len(moves):,} steps, over the limit of {MAX_STEPS:,}")
    return moves


def _check_may_go_on(ending: str | None, settings: Settings, step: int) -> None:
    """With no `ending`, the mask hides the step's move."""
    if ending == "stalled":
        raise _NeedsLooserSettings(replace(settings, stall_limit=MAX_STALL_LIMIT))
    if settings.repeats == "mask":  # a revived game has lost its history
        raise _NeedsLooserSettings(replace(settings, repeats="allow"))
    if ending != "dead_end":
        raise CanfieldError(f"step {step} cannot be taken with stock {settings.stock!r}")
