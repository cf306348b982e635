import sys

import pytest

from processes import ROOT, TINY_RUN, run

# A process loads each kernel once, so this needs no empty cache to find one that the jobs miss.
JOBS_AND_THEN_OTHER_USES = f"""
import sys
import gymnasium as gym
from canfield_env import ENV_IDS
from canfield_env.jit.compiler import compiling_time
from canfield_train.cli import main
from compile_kernels import JOBS, run_in_order

for jobs in JOBS:
    run_in_order(jobs)
after_the_jobs = compiling_time()

for env_id in set(ENV_IDS) - {{"CanfieldText-v0", "CanfieldText-v1"}}:
    for env in (gym.make(env_id), gym.make_vec(env_id, 3)):
        env.reset(seed=1)
        env.step(env.action_space.sample())
assert main(["solve", "--games=3", "--workers=1", "--max-nodes=1000"]) == 0
assert main(["eval", "planner", "--games=1", "--budget=10"]) == 0
assert main(["train", *{TINY_RUN}, "--out", sys.argv[1]]) == 0
print(compiling_time() == after_the_jobs > (0, 0))
"""


@pytest.mark.heavy
def test_it_leaves_nothing_to_compile_for_the_environments_the_solver_and_training(tmp_path):
    done = run(sys.executable, "-c", JOBS_AND_THEN_OTHER_USES, tmp_path / "run", cwd=ROOT / "tests")
    assert done.stdout.splitlines()[-1] == "True"
