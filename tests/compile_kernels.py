"""Fill the kernel cache before pytest-xdist starts its workers, which would each compile them all.

Two processes use the product through its public names. Each takes the kernels that share the most
code, since a process compiles a shared function only once. The lists take about equally long, and
are ordered so that a kernel which both need is cached by the time that the second one asks for it.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym

import canfield_agents
import canfield_env
import canfield_train
from canfield_env.jit.threads import available_cpus


def play(env_id):
    env = gym.make(env_id, illegal="raise")
    _, info = env.reset(seed=0)
    env.step(info["action_mask"].argmax())
    env.unwrapped.record()

    envs = gym.make_vec(env_id, 2, illegal="raise")
    _, infos = envs.reset(seed=0)
    envs.step(infos["action_mask"].argmax(axis=1))
    envs.set_state(envs.get_state(), resample=0)


def cards_encoding():
    play("Canfield-v0")


def moves_encoding():
    play("CanfieldMoves-v0")
    canfield_train.evaluate("first", games=1)


def solver():
    deal = next(iter(canfield_env.load_deals("train", 1)))
    for rules in ("standard", "classic"):  # a win under `classic` needs one more kernel
        game = canfield_env.Game(deal, rules)
        for move in canfield_env.solve(game).moves:
            game.play(move)
            game.layout()
        assert game.won
    game.legal_moves(), game.key(), game.sample_hidden(0)


def network():
    canfield_train.evaluate("ppo", games=1)
    canfield_train.evaluate("ppo", games=1, stock="press")


def planner():
    canfield_train.evaluate(canfield_agents.load_agent("planner", budget=10), games=1)


def network_in_torch():
    """In float64 the network runs in plain torch, on graphs that another kernel builds."""
    import torch

    observations, _ = gym.make_vec("Canfield-v0", 1).reset(seed=0)
    canfield_agents.CardNetwork(layers=1).double()(torch.tensor(observations))


def text():
    env = gym.make("CanfieldText-v0")
    env.reset(seed=0)
    env.step("1")


def training():
    tiny = {"steps": 64, "envs": 4, "rollout_steps": 16, "minibatch": 32, "layers": 1}
    games = {"validation_games": 1, "final_games": 1, "device": "cpu", "threads": 1}
    with tempfile.TemporaryDirectory() as folder:
        canfield_train.train("quick", folder, overrides=tiny | games)


JOBS = [
    [cards_encoding, network, planner, text, network_in_torch],
    [solver, moves_encoding, training],
]


def run_in_order(jobs):
    for job in jobs:
        job()


def compile_kernels():
    """Run each list of `JOBS` in its own process. Return the exceptions that they raised."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(len(JOBS), available_cpus()), context) as pool:
        futures = [pool.submit(run_in_order, jobs) for jobs in JOBS]
    return [error for future in futures if (error := future.exception())]
