"""Make one small file of every stored kind with the installed release, in a new folder.

It is run once for each release, from a checkout of that release: `python make_files.py FOLDER`.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import surface
import torch
from sb3_contrib import MaskablePPO

from canfield_agents import CardPolicy
from canfield_train import evaluate, make_sb3_env

CANFIELD = [sys.executable, "-m", "canfield_train"]
HOUSE_RULES = 'format = 1\npreset = "published"\nworry_back = true\n'
RECIPE = """\
format = 1
steps = 40_000
device = "cpu"
rules = "house-rules.toml"
envs = 8
rollout_steps = 8
minibatch = 32
layers = 1
learning_rate = [0.004, 0.002]
validate_every = 1024
validation_games = 20
final_games = 10
"""


def canfield(words, typed=""):
    subprocess.run([*CANFIELD, *words.split()], input=typed, text=True, check=True)


def train_and_interrupt(folder, *settings):
    flags = [f"--set={setting}" for setting in settings]
    process = subprocess.Popen([*CANFIELD, "train", "recipe.toml", "--out", folder, *flags])
    while not Path(folder, "last.safetensors").exists():
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    process.wait()
    Path(folder, ".lock").unlink(missing_ok=True)


def save_model():
    options = {"n_steps": 16, "batch_size": 64, "n_epochs": 1, "policy_kwargs": {"layers": 1}}
    model = MaskablePPO(CardPolicy, make_sb3_env(8, seed=0), seed=0, **options)
    model.learn(512).save("model.zip")
    observation, info = gym.make("Canfield-v0").reset(seed=1)
    with torch.no_grad():
        return model.policy(torch.tensor(observation[None]), True, info["action_mask"])[1].item()


signal.signal(signal.SIGINT, signal.default_int_handler)
Path(sys.argv[1]).mkdir(parents=True)
os.chdir(sys.argv[1])
os.environ["MINARI_DATASETS_PATH"] = str(Path("minari").resolve())
Path("house-rules.toml").write_text(HOUSE_RULES)
Path("recipe.toml").write_text(RECIPE)
train_and_interrupt("run")
train_and_interrupt("mlp-run", "policy=mlp", "width=4", "optimizer=adam", "view=table")
canfield("eval tips --games 6 --out eval.jsonl")
canfield("solve --games 3 --workers 1 --out solve.jsonl")
canfield("play --terminal --records play.jsonl --against greedy", "1\n1\nu\nn\nd\nd\nq\n")
canfield("export eval.jsonl --id canfield/tips-v0")
expected = {
    "model_value": save_model(),
    "cards_home": {
        agent: evaluate(agent, games=20).mean_cards_home
        for agent in ("run", "mlp-run", "model.zip")
    },
    "episodes": {
        f"{env_id} {name}": surface.episodes_digest(env_id, options)
        for env_id in surface.IDS
        for name, options in surface.OPTIONS.items()
    },
    "names": surface.public_names(),
    "flags": {command: surface.flags_of(command) for command in surface.COMMANDS},
}
lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
