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
from stable_baselines3 import DQN

from canfield_agents import CardPolicy
from canfield_train import ValidationCallback, evaluate, make_sb3_env

CANFIELD = [sys.executable, "-m", "canfield_train"]
RUNS = ("run", "mlp-run", "own-run", "tuned-run")
HOUSE_RULES = 'format = 1\npreset = "published"\nworry_back = true\n'
RECIPE = """\
format = 1
steps = 400_000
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
NETWORK = """\
from torch import nn


class Net(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(observation_space.shape[0], 4), nn.ReLU())
        self.logits, self.value = nn.Linear(4, action_space.n), nn.Linear(4, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations)
        return self.logits(hidden), self.value(hidden)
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


def save_other_models():
    env, small = make_sb3_env(4, seed=0, encoding="moves", rules="strict"), {"net_arch": [4]}
    model = MaskablePPO("MlpPolicy", env, n_steps=16, seed=0, policy_kwargs=small)
    model.learn(256, callback=ValidationCallback("callback-run", every=128, games=10))
    model = DQN("MlpPolicy", env, buffer_size=256, seed=0, policy_kwargs=small)
    model.learn(256).save("dqn.zip")


signal.signal(signal.SIGINT, signal.default_int_handler)
Path(sys.argv[1]).mkdir(parents=True)
os.chdir(sys.argv[1])
os.environ["MINARI_DATASETS_PATH"] = str(Path("minari").resolve())
Path("house-rules.toml").write_text(HOUSE_RULES)
Path("recipe.toml").write_text(RECIPE)
Path("mynet.py").write_text(NETWORK)
SMALL = "encoding=moves", "optimizer=adam"
train_and_interrupt("run", "plan_features=true", "adjudicate_at=0.9", "control_variate=true")
train_and_interrupt("mlp-run", "policy=mlp", "width=4", *SMALL, "view=table", "critic_view=memory")
train_and_interrupt("own-run", "policy=mynet.py:Net", *SMALL)
train_and_interrupt("tuned-run", "start_from=strict-2", "layers=6", "optimizer=adam")
save_other_models()
canfield("eval tips --games 6 --out eval.jsonl")
canfield("solve --games 3 --workers 1 --out solve.jsonl")
canfield("play --terminal --records play.jsonl --against greedy", "1\n1\nu\nn\nd\nd\nq\n")
canfield("compare eval.jsonl solve.jsonl --out old-report")
canfield("export eval.jsonl --id canfield/tips-v0")
expected = {
    "model_value": save_model(),
    "cards_home": {
        agent: evaluate(agent, games=20, deterministic=True).mean_cards_home
        for agent in (*RUNS, "callback-run", "model.zip", "dqn.zip")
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
