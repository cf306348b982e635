"""`EpisodeBatch`: many games under the same settings, on which every environment is built."""

import operator
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Self, TypeVar, cast

import numpy as np

from canfield_env.cards import card_names
from canfield_env.deals import stream_deal, stream_key
from canfield_env.engine.actions import DESTINATIONS
from canfield_env.envs import kernels
from canfield_env.envs.episode import (
    ENDINGS,
    NOTHING,
    PLAYING,
    EpisodeState,
    Options,
    begin,
    sample_rule_set,
)
from canfield_env.envs.kernels import Step, blank_step, kernels_for
from canfield_env.envs.pool import Start, StartChecker
from canfield_env.envs.settings import VIEWS, Settings
from canfield_env.errors import CanfieldError, explain_memory_errors, whole_number
from canfield_env.game.game import Game, play_action, record_of
from canfield_env.game.notation import move_names, parse_move
from canfield_env.game.piles import KnownCards, Layout, known_cards, layout_of, render_known_cards
from canfield_env.jit.structs import Array
from canfield_env.jit.threads import Workers
from canfield_env.rules import Rules

# A mistyped number would otherwise use up the machine's memory or its threads.
MAX_ENVS = 1_000_000
MAX_THREADS = 1024

_INT8 = np.dtype(np.int8)  # NumPy would convert the type at every step
_SPARE_ROWS = 32  # a history or a log grows when it has fewer free rows than this
_ACTIONS_BEFORE_A_WARNING = 500
_BUSY = "another thread is using this environment; give each thread its own, or use `threads`"
_MOSTLY_MASKED = (
    "most actions so far were masked ones, which do nothing, so the agent learns little. Choose "
    "among info['action_mask'], as sb3-contrib's MaskablePPO does; for a trainer without masks, "
    "use CanfieldMoves-v0"
)

Method = TypeVar("Method", bound=Callable[..., Any])


def _exclusive(method: Method) -> Method:
    """Make a method raise if another thread is inside the same batch.

    Kernels release the GIL, so two threads could otherwise run them on the same memory.
    """

    @wraps(method)
    def guarded(self: "EpisodeBatch", *arguments: Any, **options: Any) -> Any:
        if not self._lock.acquire(False):
            raise CanfieldError(_BUSY)
        try:
            return method(self, *arguments, **options)
        finally:
            self._lock.release()

    return cast(Method, guarded)


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """A snapshot of one or more games, as `get_state` returns it.

    It has a length, can be indexed like an array of games, and can be pickled. It is not a stored
    format: it is opaque, and fits only the release that made it.
    """

    options: dict[str, Any]
    """The stamp of its environment, which holds only a summary of a pool."""
    episodes: Array  # (games,), of `EpisodeState`
    histories: Array  # (games, rows, 2), int64
    logs: Array  # (games, rows, 2), uint8

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, index: Any) -> Self:
        rows = np.ravel(np.arange(len(self))[index])
        # `take` copies whole records, where indexing would go field by field.
        episodes, histories, logs = (
            array.take(rows, axis=0) for array in (self.episodes, self.histories, self.logs)
        )
        return replace(self, episodes=episodes, histories=histories, logs=logs)

    def __repr__(self) -> str:
        return f"<state of {len(self):,} Canfield game{'s' * (len(self) != 1)}>"


class EpisodeBatch:
    """`count` games, each in a *row*, and the arrays that the kernels keep them in.

    Kernels check no bounds, so this class checks all that comes from a user. Start each row with
    `deal` or `start` before the first step.
    """

    def __init__(
        self,
        settings: Settings,
        count: int,
        *,
        threads: int = 1,
        max_episode_steps: int | None = None,
    ) -> None:
        self.settings = settings
        self.count = whole_number("num_envs", count, 1, MAX_ENVS)
        self._workers = Workers(whole_number("threads", threads, 1, MAX_THREADS))
        if max_episode_steps == -1:  # which `gym.make` takes for no limit
            max_episode_steps = None
        if max_episode_steps is not None:
            max_episode_steps = whole_number("max_episode_steps", max_episode_steps, 1, 2**63 - 1)
        self.stamp = settings.stamp()  # built once, and shared by all that report it
        self._state_options = self.stamp  # a subclass may add to `stamp`, but not to this
        self.max_episode_steps = max_episode_steps
        self._pool = np.frombuffer(settings.pool.packed, np.intc).copy()
        self.checked_start = StartChecker(settings.rule_sets, look=settings.stock == "reach")
        self._rule_options = settings.kernel_options(max_episode_steps or 0)
        self._longest_opening = max(
            settings.pool.longest_opening, *self._rule_options["look_draws"].tolist()
        )
        with explain_memory_errors(f"{count:,} envs"):
            self._episodes = EpisodeState.array(count)
            self._histories = np.zeros((count, 2 * _SPARE_ROWS, 2), np.int64)
            self._logs = np.zeros((count, self._longest_opening + 8 * _SPARE_ROWS, 2), np.uint8)
        self._episodes["options"] = self._rule_options[0]
        self._steps_with_room = 0  # steps before `_make_room` must look again
        self.may_warn = not settings.sized_encoding.plays_masked_actions
        self.has_extra_infos = settings.rules_listed  # so that most steps can skip `extra_infos`
        self._build_unpicklable_parts()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("encoding", "_kernels", "_lock"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Kernels are looked up by the dtype's identity, which unpickling loses.
        self.__dict__ = state | {
            "_episodes": state["_episodes"].view(EpisodeState.dtype),
            "_rule_options": state["_rule_options"].view(Options.dtype),
        }
        self._build_unpicklable_parts()

    def _build_unpicklable_parts(self) -> None:
        """Make the attributes that `__getstate__` leaves out.

        `__init__` must not go through `__setstate__`: once `__dict__` has been touched, Python
        reads attributes more slowly.
        """
        self.encoding = self.settings.sized_encoding
        self._sizes = self.encoding.high.size, self.encoding.high.dtype, self.encoding.actions
        self._kernels = kernels_for(self.settings.encoding)
        self._lock = threading.RLock()

    @property
    def finished(self) -> Array:
        """Whether each game has terminated or been truncated: bool (count,)."""
        return np.asarray(self._episodes["ending"] != PLAYING)

    def field(self, name: str) -> Array:
        """Return a copy of one field of `EpisodeState`, with a row for each episode."""
        return self._episodes[name].copy()

    def extra_infos(self) -> dict[str, Array]:
        """Return the keys that `info` has beyond the usual ones, each with a value for each row."""
        return {"rule_set": self.field("rule_set")} if self.settings.rules_listed else {}

    def set_stream(self, rows: int | slice, key: int | Array, first: int | Array = 0) -> None:
        """Make these rows deal from the stream `key`, beginning at its deal number `first`."""
        self._episodes["stream"][rows], self._episodes["dealt"][rows] = key, first

    @_exclusive
    def deal(self, rows: Array) -> None:
        """Start the next game of each of these rows' streams."""
        self._skip_unwinnable(rows)
        self._deal_from(self._pool, rows)

    @_exclusive
    def start(self, row: int, start: Start) -> None:
        """Start a game from `checked_start` in a row."""
        self._logs, self._steps_with_room = _with_room(self._logs, start.longest_opening), 0
        pool_of_one = np.array([1, *start.packed()], np.intc)
        self._deal_from(pool_of_one, np.array([row]))
        if len(self._rule_options) == 1:  # nothing was sampled, so the stream stays where it was
            self._episodes["dealt"][row] -= 1

    def revive(self, row: int) -> None:
        """Let a finished game go on. It keeps its counters, and forgets the positions met."""
        episode = self._episodes[row]
        counts = episode.steps, episode.stall, episode.home_high
        begin(episode, self._histories[row])
        episode.steps, episode.stall, episode.home_high = counts

    @_exclusive
    def observe_all(self, rows: Array | None = None, into: Step | None = None) -> Step:
        """Write the observations, masks and outcomes of all episodes, or of only some `rows`.

        They go into a new `Step` with rewards of 0, or `into` one whose rewards stay as they are.
        """
        out = blank_step(self.encoding, self.count) if into is None else into
        rows = np.arange(self.count) if rows is None else rows
        self._kernels.observe_rows(self._episodes, rows, out)
        return out

    @_exclusive
    def observe(self, view: str | None = None) -> Array:
        """Return the observations of the same games under another view."""
        view = Settings.choose(view=view or self.settings.view, stock=self.settings.stock).view
        episodes = self._episodes.view(np.uint8).copy().view(EpisodeState.dtype)  # a fast copy
        out = blank_step(self.encoding, self.count)
        episodes["options"]["view_index"] = VIEWS.index(view)
        self._kernels.observe_rows(episodes, np.arange(self.count), out)
        return out.observations

    def step(self, actions: Any, redeal: bool = False, into: Array | None = None) -> Step:
        """Take one action in each episode, and write the observations `into` an array if given.

        A finished episode ignores its action. With `redeal` it starts its next game.
        """
        if not self._lock.acquire(False):  # `_exclusive`, without the cost of its call
            raise CanfieldError(_BUSY)
        try:
            checked = self.checked(actions)
            if redeal and self.settings.deals == "winnable":
                self._skip_unwinnable(np.flatnonzero(self.finished))
            self._make_room()
            out = blank_step(self.encoding, self.count, into)
            arrays = self._episodes, self._histories, self._logs, self._rule_options, self._pool
            self._workers.run(self._kernels.step_share, *arrays, checked, redeal, out)
            return out
        finally:
            self._lock.release()

    def step_alone(self, action: int) -> tuple[Array, Array, tuple[float, bool, bool, bool, int]]:
        """Step a batch of one, at less cost than `step`.

        The action must be inside the space, or `NOTHING` to observe without a step. Returns the
        observation, the mask, and (reward, terminated, won, illegal, cards home).
        """
        if not self._lock.acquire(False):  # `_exclusive`, without the cost of its call
            raise CanfieldError(_BUSY)
        try:
            if self.settings.illegal == "raise" and action != NOTHING:
                self.checked([action])
            self._make_room()
            size, dtype, actions = self._sizes
            observation, mask = np.empty(size, dtype), np.empty(actions, _INT8)
            outcome = self._kernels.step_single(
                self._episodes, self._histories, self._logs, action, observation, mask
            )
            return observation, mask, outcome
        finally:
            self._lock.release()

    @_exclusive
    def advance(self, actions: Array) -> Array:
        """Step without observing, and return the rewards.

        Each action must come from `checked`, or be `NOTHING`, which leaves its episode as it is.
        """
        self._make_room()
        rewards = np.zeros(self.count)
        self._kernels.advance(self._episodes, self._histories, self._logs, actions, rewards)
        return rewards

    def checked(self, actions: Any) -> Array:
        """Return the actions as int64 (count,), or raise if any is outside the space.

        Under `illegal="raise"`, a masked action raises too.
        """
        try:
            given = np.asarray(actions)
        except (ValueError, TypeError):  # ragged lists, or a tensor on a GPU
            given = np.empty(0, object)
        if given.shape != (self.count,) or given.dtype.kind not in "iu":
            raise CanfieldError(
                f"expected {self.count} whole numbers as actions, "
                f"not {given.dtype} of shape {given.shape}"
            )
        checked, limit = given.astype(np.int64), self.encoding.actions
        if (row := kernels.first_outside(checked, limit)) >= 0:
            raise CanfieldError(
                f"action {given[row]} of env {row} is outside the space, 0 to {limit - 1}"
            )
        raises = self.settings.illegal == "raise"
        if raises and (row := self._kernels.first_masked(self._episodes, checked)) >= 0:
            where = f" in env {row}" if self.count > 1 else ""
            empty = self.encoding.move_of(self._episodes[row], checked[row]) < 0
            move = "an empty slot" if empty else self.describe(row, checked[row])
            raise CanfieldError(f"action {checked[row]} ({move}) is illegal now{where}")
        return checked

    @_exclusive
    def get_state(self, rows: Array | None = None, resample_keys: Array | None = None) -> State:
        """Return a snapshot of all games, or of some `rows`.

        With one of `resample_keys` for each game, the snapshot holds only what the player knows.
        The key shuffles the unseen cards, and also becomes the stream of deals.
        """
        rows = np.arange(self.count) if rows is None else np.asarray(rows)
        episodes = self._episodes.take(rows)
        history_rows, log_rows = _rows_in_use(episodes)
        histories, logs = self._histories[rows, :history_rows], self._logs[rows, :log_rows]
        state = State(self._state_options, episodes, histories, logs)
        if resample_keys is not None:
            self._hide_unseen(state, np.asarray(resample_keys).astype(np.int64).reshape(len(rows)))
        return state

    @_exclusive
    def set_state(
        self, state: State | Sequence[State], resample: int | None, rows: Any = None
    ) -> None:
        """Put the games of a state, or of a list of states, into all rows or into `rows`.

        `resample` is a seed with which to shuffle each game's unseen cards. The games keep their
        counts of steps, and come under this batch's own `max_episode_steps`.
        """
        state = _checked_state(state, self._state_options)
        chosen = np.arange(self.count) if rows is None else self._checked_rows(rows)
        if len(state) != len(chosen):
            raise CanfieldError(
                f"the state's length is {len(state):,}, and it is to fill {len(chosen):,} envs: "
                "index it with a row for each env"
            )
        if resample is not None:
            if self.settings.view == "oracle":
                raise CanfieldError("'oracle' has seen every card, so none can be resampled")
            key = stream_key("resample", whole_number("resample", resample, 0))
            kernels.resample(state.episodes, np.full(len(chosen), key), chosen)
        kernels.apply_step_limit(state.episodes, self.max_episode_steps or 0)
        history_rows, log_rows = state.histories.shape[1], state.logs.shape[1]
        self._histories = _with_room(self._histories, history_rows)
        self._logs, self._steps_with_room = _with_room(self._logs, log_rows), 0
        self._episodes.put(chosen, state.episodes)
        self._histories[chosen, :history_rows] = state.histories
        self._logs[chosen, :log_rows] = state.logs

    def count_reply(self, row: int) -> None:
        """Count one call of the text environment's `step`, so that a state holds that count."""
        self._episodes["replies"][row] += 1

    def rules_of(self, row: int) -> Rules:
        return self.settings.rule_sets[int(self._episodes[row].rule_set)]

    def move_of(self, row: int, action: int) -> int:
        """Return the engine's move that an action would play now."""
        move = self.encoding.move_of(self._episodes[row], action)
        return max(move, ~move)

    def describe(self, row: int, action: Any) -> str:
        """Return the move that an action would play now, as text such as `7H-8S`."""
        move = self.move_of(row, checked_action(action, self.encoding.actions))
        return move_names(self._base_rank(row))[move]

    def action_for(self, row: int, move: int) -> int:
        """Return the action for one of the engine's moves, or -1 if it has none now."""
        return self.encoding.action_of(self._episodes[row], move)

    def action_of(self, row: int, move: str) -> int:
        """Return the action for a move such as `7H-8S`, or raise if it has none now."""
        if (action := self.action_for(row, parse_move(move, self._base_rank(row)))) < 0:
            raise CanfieldError(f"{move} is not legal now, and so has no slot")
        return action

    def is_repeat(self, row: int, move: int) -> bool:
        """Whether a card's move is allowed by the rules, but masked as it repeats a position."""
        episode, (card, destination) = self._episodes[row], divmod(move, DESTINATIONS)
        return bool((episode.legal[destination] & ~episode.unmasked[destination]) >> card & 1)

    def ending(self, row: int) -> str | None:
        """Return how a row's game ended, as one of `ENDINGS`, or None if it goes on."""
        return ENDINGS[self._episodes[row].ending]

    def layout(self, row: int) -> Layout:
        """Return a row's piles. Covered cards are face down unless the view is `oracle`."""
        episode, reveal = self._episodes[row], self.settings.view == "oracle"
        return layout_of(episode.position, episode.deal, self.rules_of(row), reveal)

    def text(self, row: int) -> str:
        """Return all that the view knows of a row's game, as the render mode `ansi` shows it."""
        episode, view = self._episodes[row], VIEWS.index(self.settings.view)
        stall = f"steps without progress: {episode.stall} of {self.settings.stall_limit}\n"
        return render_known_cards(episode.position, episode.deal, self.rules_of(row), view) + stall

    def known_cards(self, row: int) -> KnownCards:
        episode, view = self._episodes[row], VIEWS.index(self.settings.view)
        return known_cards(episode.position, episode.deal, self.rules_of(row), view)

    def legal_moves(self, row: int) -> list[str]:
        """Return a row's unmasked moves as text, under `cards`. A finished game has none."""
        actions = np.flatnonzero(self.observe_all(np.array([row])).masks[row]).tolist()
        return [] if self.ending(row) else [self.describe(row, action) for action in actions]

    def deal_of(self, row: int) -> str:
        """Return a row's deal as text, with its hidden cards."""
        names = card_names(self._base_rank(row))
        return " ".join([names[card] for card in self._episodes[row].deal.cards.tolist()])

    def actions_of(self, row: int) -> Array:
        """Return the actions of a row's episode so far: uint8 (steps,)."""
        episode = self._episodes[row]
        return self._logs[row, episode.opening : episode.opening + episode.steps, 0].copy()

    @_exclusive
    def game(self, row: int) -> Game:
        """Replay a row's game as a `Game`, in the single draws and moves that a person makes."""
        episode, game = self._episodes[row], Game(self.deal_of(row), self.rules_of(row))
        for move in self._logs[row, : episode.opening + episode.steps, 1].tolist():
            if move != NOTHING:
                play_action(game, move)
        return game

    def record(self, row: int) -> dict[str, Any]:
        """Return a row's game record, with all that is needed to take the same steps again."""
        options = replace(self.settings, rule_sets=(self.rules_of(row),)).record_options()
        episode = self._episodes[row]
        log = self._logs[row, : episode.opening + episode.steps, 1].astype(np.int64)
        return record_of(self.deal_of(row), self.rules_of(row), log[log != NOTHING]) | {
            "env": options,
            "opening": int(episode.opening),
            "actions": self.actions_of(row).tolist(),
            "ending": self.ending(row),
        }

    def close(self) -> None:
        self._workers.close()

    def _base_rank(self, row: int) -> int:
        return int(self._episodes[row].deal.base_rank)

    def _deal_from(self, pool: Array, rows: Array) -> None:
        kernels.deal_rows(
            self._episodes, self._histories, self._logs, self._rule_options, pool, rows
        )

    def _hide_unseen(self, state: State, keys: Array) -> None:
        """Overwrite every byte of a state that depends on cards that the player has not seen."""
        episodes = state.episodes
        episodes["stream"] = keys
        episodes["dealt"] = episodes["actions_taken"] = episodes["actions_masked"] = 0
        if self.settings.view != "oracle":
            kernels.resample(episodes, keys, np.zeros_like(keys))
        # Rows that are not in use, and the opening's actions, still hold bytes of earlier games.
        history_row, log_row = np.arange(state.histories.shape[1]), np.arange(state.logs.shape[1])
        state.histories[history_row >= episodes["history_length"][:, None]] = 0
        state.logs[log_row >= (episodes["opening"] + episodes["steps"])[:, None]] = 0
        state.logs[log_row < episodes["opening"][:, None], 0] = 0

    def _checked_rows(self, rows: Any) -> Array:
        listed = rows.tolist() if isinstance(rows, np.ndarray) else rows
        if not isinstance(listed, Sequence):
            raise CanfieldError(f"rows must be a list of the envs' numbers, not {rows!r:.40}")
        checked = [whole_number("each of rows", row, 0, self.count - 1) for row in listed]
        if len(set(checked)) < len(checked):
            raise CanfieldError("rows names an env twice")
        return np.array(checked, np.int64)

    def _make_room(self) -> None:
        """Grow the histories and the logs before a step could overflow them: kernels cannot."""
        if self._steps_with_room == 0:
            history_rows, log_rows = _rows_in_use(self._episodes)
            # A new game takes a row of its history, and logs its opening, before its first step.
            history_rows, log_rows = max(history_rows, 1), max(log_rows, self._longest_opening)
            self._histories = _with_room(self._histories, history_rows)
            self._logs = _with_room(self._logs, log_rows)
            free = min(self._histories.shape[1] - history_rows, self._logs.shape[1] - log_rows)
            self._steps_with_room = free - 3  # `moves_back` reads that far past a history's end
            if self.may_warn:
                self._warn_of_masked_actions()
        self._steps_with_room -= 1

    def _warn_of_masked_actions(self) -> None:
        """Warn once if most actions were masked, as happens with a trainer that has no masks."""
        taken = self._episodes["actions_taken"].sum()
        if _ACTIONS_BEFORE_A_WARNING <= taken < 2 * self._episodes["actions_masked"].sum():
            self.may_warn = False
            warnings.warn(_MOSTLY_MASKED, stacklevel=1)  # one place, so Python shows it once

    def _skip_unwinnable(self, rows: Array) -> None:
        """Under `deals="winnable"`, move these rows' streams on to their next winnable deals."""
        if self.settings.deals != "winnable":
            return
        from canfield_env.solver.solving import is_winnable  # slow to import, and seldom needed

        rule_sets = self.settings.rule_sets
        for row in rows:
            episode = self._episodes[row]
            # Keep the rules that were sampled first, or easy rules would come up more often.
            sampled = sample_rule_set(episode.stream, episode.dealt, len(rule_sets))
            while not (
                sample_rule_set(episode.stream, episode.dealt, len(rule_sets)) == sampled
                and is_winnable(stream_deal(episode.stream, episode.dealt), rule_sets[sampled])
            ):
                episode.dealt += 1


def checked_action(action: Any, actions: int) -> int:
    """Return an action as an int, or raise if it is not in `range(actions)`."""
    try:
        number = operator.index(action)
    except TypeError:
        number = -1
    if not 0 <= number < actions:
        raise CanfieldError(
            f"action {action!r:.40} is outside the space: whole numbers from 0 to {actions - 1}"
        )
    return number


def _checked_state(given: Any, options: dict[str, Any]) -> State:
    """Join a state, or a list of states, into one copy. Raise if any has other `options`."""
    states: Sequence[Any] = given if isinstance(given, list | tuple) and given else [given]
    for state in states:
        if not isinstance(state, State) or state.episodes.dtype != EpisodeState.dtype:
            raise CanfieldError(
                f"expected a state from this release's get_state, not {state!r:.40}"
            )
        if state.options != options:
            theirs = state.options
            name = next(name for name in options | theirs if theirs.get(name) != options.get(name))
            values = f"{name} {theirs.get(name)}, not {options.get(name)}"
            difference = "another pool" if name == "pool" else values
            raise CanfieldError(f"the state is from an environment with {difference}")
    # As bytes, since NumPy would join records field by field.
    episodes = np.concatenate([state.episodes.view(np.uint8) for state in states])
    histories = _stacked([state.histories for state in states])
    logs = _stacked([state.logs for state in states])
    return State(options, episodes.view(EpisodeState.dtype), histories, logs)


def _stacked(arrays: list[Array]) -> Array:
    """Concatenate histories or logs, padding each with zeros to the longest."""
    if len(arrays) == 1:
        return arrays[0]
    width = max(array.shape[1] for array in arrays)
    stacked, first = np.zeros((sum(map(len, arrays)), width, 2), arrays[0].dtype), 0
    for array in arrays:
        stacked[first : first + len(array), : array.shape[1]] = array
        first += len(array)
    return stacked


def _rows_in_use(episodes: Array) -> tuple[int, int]:
    """Return the most rows that any episode uses of its history, and of its log."""
    log_rows = episodes["opening"] + episodes["steps"]
    return int(episodes["history_length"].max(initial=0)), int(log_rows.max(initial=0))


def _with_room(rows: Array, used: int) -> Array:
    """Return histories or logs that have spare rows past `used`, enlarging them if needed."""
    if rows.shape[1] - used >= _SPARE_ROWS:
        return rows
    # An odd length, or the games' first rows would all compete for the same sets of the cache.
    return np.pad(rows, [(0, 0), (0, (used + used // 2 + _SPARE_ROWS | 1) - rows.shape[1]), (0, 0)])
