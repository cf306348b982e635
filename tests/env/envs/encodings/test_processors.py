"""A step is made of vector instructions, which differ from one processor to the next."""

import os
import subprocess
import sys

import numpy as np
import pytest

from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import kernels_for
from canfield_env.envs.settings import Settings

PLAY = f"""
import runpy, sys
from canfield_env.jit.simd import target_has_feature

assert not target_has_feature("avx2") and not target_has_feature("bmi2")
_, shown = runpy.run_path({__file__!r})["random_games"](200, steps=60)
sys.stdout.buffer.write(shown.observations.tobytes() + shown.masks.tobytes())
"""


def random_games(count, steps):
    games, rng = (
        EpisodeBatch(Settings.choose(["standard", {"draw": 2}], extended=False), count),
        np.random.default_rng(0),
    )
    games.set_stream(slice(None), np.arange(count))
    games.deal(np.arange(count))
    shown = games.observe_all()
    for _ in range(steps):
        actions = (shown.masks * (1 + rng.random(shown.masks.shape))).argmax(axis=1)
        shown = games.step(actions, redeal=True)
    return games.get_state().episodes, shown


@pytest.mark.slow
def test_a_processor_with_no_extensions_plays_and_shows_the_same():
    _, shown = random_games(200, steps=60)
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    theirs = subprocess.check_output([sys.executable, "-c", PLAY], env=generic)
    assert theirs == shown.observations.tobytes() + shown.masks.tobytes()


def test_wide_stores_stay_inside_their_own_row():
    episodes, shown = random_games(3, steps=5)
    shown.observations[:], shown.masks[:] = 99, 99
    kernels_for("cards").observe_rows(episodes, np.array([1]), shown)
    for array in (shown.observations, shown.masks):
        assert (array[[0, 2]] == 99).all() and not (array[1] == 99).any()
