"""`suggest`: what any agent would do next in a `Game`."""

from collections.abc import Iterator
from itertools import count
from math import ceil
from typing import Any

import gymnasium as gym
import numpy as np

from canfield_agents.loading import load_agent
from canfield_agents.protocol import Turn, is_deterministic
from canfield_agents.spec import AgentSpec
from canfield_env.envs.settings import Settings
from canfield_env.envs.single import CanfieldEnv
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, engine_state, undealt_cards, unseen_cards


def suggest(agent: Any, game: Game, seed: int = 0) -> list[str]:
    """Return the moves that an agent would make next, up to one that turns an unseen card.

    The agent is shown a deal that fits what the player has seen, and never the true one. It meets
    the position as a new game, so an agent with a memory of its own starts with none. The moves can
    be played in `game`, which is left as it is. They stop at the agent's last progress if it goes
    on to lose, so there are none if it finds no way forward.

    Args:
        agent: Anything that `evaluate` takes. To ask often, give what `load_agent` returned.
        game: Any position, under rules that the agent can play.
        seed: For the deal that the agent is shown, and for its sampling.
    """
    if not isinstance(game, Game):
        raise CanfieldError(f"expected a Game, such as env.unwrapped.game(), not {game!r:.40}")
    spec = load_agent(agent, rules=game.rules)
    settings, guess = spec.settings(game.rules), game.sample_hidden(seed)
    position, draw = engine_state(guess)[0], game.rules.draw
    if game.won:
        return []
    # Such an agent knows the whole stock, so the player must see it before the agent moves.
    must_look = settings.stock == "reach" and position.unturned > 0
    if must_look and position.waste % draw == 0:
        return ["draw"] * ceil(len(guess.layout().stock) / draw)

    made, unseen, moves = len(guess.moves), unseen_cards(guess), []
    trial, progress, home = guess.clone(), 0, guess.cards_home
    for move in _agents_moves(spec, settings, guess, seed):
        left = undealt_cards(trial)
        trial.play(move)
        moves = trial.moves[made:]
        if unseen_cards(trial) < unseen:
            return moves
        if undealt_cards(trial) < left or trial.cards_home > home:
            progress, home = len(moves), trial.cards_home
    return moves[:progress] or ["draw"] * bool(must_look)


def _agents_moves(spec: AgentSpec, settings: Settings, guess: Game, seed: int) -> Iterator[str]:
    """Let the agent play on from `guess`, and yield its moves as a person would make them."""
    options = settings.to_json()
    options["deals"] = [{"deal": guess.deal, "moves": guess.moves}]
    env = _Recorder(CanfieldEnv(**options))
    made = 0
    for _ in (_model_steps if spec.is_model else _player_steps)(spec, env, seed):
        yield from env.moves[made:]
        made = len(env.moves)
        if env.has_ended:
            return


class _Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the moves of the latest step's episode, as a `VecEnv` resets a finished one at once."""

    def __init__(self, env: CanfieldEnv) -> None:
        super().__init__(env)
        self.episodes, self.moves, self.has_ended = env.episodes, list[str](), False
        env.episodes.may_warn = False

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        record = self.episodes.record(0)
        self.moves, self.has_ended = record["moves"][record["opening"] :], bool(record["ending"])
        return outcome


def _player_steps(spec: AgentSpec, env: _Recorder, seed: int) -> Iterator[None]:
    episodes = env.episodes
    env.reset(seed=seed)

    def sample_game(row: int, bits: int) -> Game:
        return episodes.game(row).sample_hidden(bits)

    while True:
        turn = Turn.of(episodes, episodes.observe_all(), np.arange(1), sample_game, seed)
        env.step(np.asarray(spec.act(turn)).item())
        yield


def _model_steps(spec: AgentSpec, env: _Recorder, seed: int) -> Iterator[None]:
    from stable_baselines3.common.vec_env import DummyVecEnv  # needs torch

    model, settings = spec.player.with_stored_wrappers(), env.episodes.settings
    envs = model.wrappers.around_vec_env(DummyVecEnv([lambda: model.wrappers.around_env(env)]))
    model.check_fits(envs, settings)
    observations, state, deterministic = envs.reset(), None, is_deterministic(settings)
    for number in count():
        with model.seeded(seed + number):
            starts = np.array([number == 0])
            actions, state = model.predict(
                envs, observations, state, starts, deterministic or not spec.samples
            )
        observations = envs.step(actions)[0]
        yield
