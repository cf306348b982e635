import sys

import pytest

from compile_kernels import compile_kernels
from processes import CANFIELD, TINY_RUN, run

EVERY_ID = """
import gymnasium as gym
from canfield_env import ENV_IDS
for env_id in set(ENV_IDS) - {"CanfieldText-v0"}:
    for env in (gym.make(env_id), gym.make_vec(env_id, 3)):
        env.reset(seed=1)
        env.step(env.action_space.sample())
"""


@pytest.mark.heavy
def test_it_leaves_nothing_to_compile_for_the_environments_the_solver_and_training(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    assert compile_kernels() == []
    compiled = set(tmp_path.rglob("*.nbc"))

    run(sys.executable, "-c", EVERY_ID)
    run(*CANFIELD, "solve", "--games=3", "--workers=1", "--max-nodes=1000")
    run(*CANFIELD, "eval", "planner", "--games=1", "--budget=10")
    run(*CANFIELD, "train", *TINY_RUN, "--out", tmp_path / "run")
    assert set(tmp_path.rglob("*.nbc")) == compiled != set()
