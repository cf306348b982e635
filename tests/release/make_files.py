"""Make one small file of every stored kind with the installed release, in a new folder.

Run it once for each release, from a checkout of that release, and copy the folder here:
`python make_files.py /tmp/pin/VERSION`. A run stores the path of its network's file, so the
folder's path should say nothing about your machine.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import surface
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from canfield_agents import CardPolicy, MaskedLstmPolicy
from canfield_env.wrappers import MaskInObservation
from canfield_train import Scorecard, ValidationCallback, evaluate, make_sb3_env

CANFIELD = [sys.executable, "-m", "canfield_train"]
USER_FILES = {
    "house-rules.toml": 'format = 1\npreset = "published"\nworry_back = true\n',
    "recipe.toml": """\
format = 1
steps = 400_000
device = "cpu"
rules = "house-rules.toml"
envs = 8
rollout_steps = 8
minibatch = 32
learning_rate = [0.004, 0.002]
validate_every = 1024
validation_games = 20
final_games = 10
""",
    "blocks.py": """\
from torch import nn


def layer(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, outputs), nn.Tanh())
""",
    "mynet.py": """\
import torch
from blocks import layer
from torch import nn


class Net(nn.Module):
    def __init__(self, observation_space, action_space, hidden=2):
        super().__init__()
        self.body = layer(observation_space.shape[0], hidden)
        self.logits, self.value = nn.Linear(hidden, action_space.n), nn.Linear(hidden, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations)
        return self.logits(hidden), self.value(hidden)[:, 0]


class Recurrent(Net):
    def __init__(self, *spaces):
        super().__init__(*spaces, hidden=4)
        self.cell = nn.GRUCell(4, 4)

    def initial_state(self, games):
        return torch.zeros(games, 4)

    def forward(self, observations, masks, state):
        state = self.cell(self.body(observations), state)
        return self.logits(state), self.value(state)[:, 0], state
""",
    "my_sb3.py": """\
from blocks import layer
from gymnasium.wrappers import FlattenObservation
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack

from canfield_env.wrappers import MaskInObservation


class Extractor(BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 4)
        self.body = layer(observation_space.shape[0], 4)

    def forward(self, observations):
        return self.body(observations)


def flatten(env):
    return FlattenObservation(MaskInObservation(env))


def stack(env):
    return VecFrameStack(env, 2)
""",
}
SMALL = "encoding=moves optimizer=adam"
RUNS = {
    "run": "layers=1 plan_features=true adjudicate_at=0.9 solver_weight=0.1",
    "mlp-run": f"policy=mlp layers=1 width=4 {SMALL} view=table critic_view=memory",
    "own-run": f"policy=mynet.py:Net policy_kwargs.hidden=4 {SMALL} deals=train:100",
    "state-run": f"policy=mynet.py:Recurrent {SMALL} view=table",
    "mixed-run": f"policy=mlp layers=1 width=4 {SMALL} rules=[standard,classic]",
}
# What `evaluate` must be told. Under a list of rules an agent has no single game.
EVALUATE_OPTIONS = {"mixed-run": {"rules": "classic"}}


def canfield(words, typed=""):
    subprocess.run([*CANFIELD, *words.split()], input=typed, text=True, check=True)


def train_and_interrupt(folder, settings):
    flags = [f"--set={setting}" for setting in settings.split()]
    process = subprocess.Popen([*CANFIELD, "train", "recipe.toml", "--out", folder, *flags])
    while not Path(folder, "last.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    process.wait()


def save_card_model():
    """Return the value that the saved model gives to one position."""
    options = {"n_steps": 16, "batch_size": 64, "n_epochs": 1, "policy_kwargs": {"layers": 1}}
    model = MaskablePPO(CardPolicy, make_sb3_env(8, seed=0), seed=0, **options)
    model.learn(512).save("model.zip")
    observation, info = gym.make("Canfield-v0").reset(seed=1)
    with torch.no_grad():
        return model.policy(torch.tensor(observation[None]), True, info["action_mask"])[1].item()


def save_plain_models():
    env, small = make_sb3_env(4, seed=0, encoding="moves", rules="strict"), {"net_arch": [4]}
    model = MaskablePPO("MlpPolicy", env, n_steps=16, seed=0, policy_kwargs=small)
    model.learn(256, callback=ValidationCallback("callback-run", every=128, games=10))
    model = DQN("MlpPolicy", env, buffer_size=256, seed=0, policy_kwargs=small)
    model.learn(256).save("dqn.zip")


def save_wrapped_model():
    """Save a callback's folder that holds wrappers, their statistics and a network's source."""
    from my_sb3 import Extractor, flatten, stack

    env = VecNormalize(stack(make_vec_env("CanfieldMoves-v0", 4, 0, wrapper_class=flatten)))
    network = {"net_arch": [4], "features_extractor_class": Extractor}
    callback = ValidationCallback(
        "wrapped-run", every=128, games=10, env_wrapper=flatten, vec_env_wrapper=stack
    )
    MaskablePPO("MlpPolicy", env, n_steps=16, seed=0, policy_kwargs=network).learn(256, callback)


def save_lstm_model():
    options = {"wrapper_class": MaskInObservation, "env_kwargs": {"view": "table"}}
    env = make_vec_env("CanfieldMoves-v0", 4, 0, **options)
    small = {"lstm_hidden_size": 2, "net_arch": [4]}
    model = RecurrentPPO(
        MaskedLstmPolicy, env, n_steps=16, batch_size=64, seed=0, policy_kwargs=small
    )
    callback = ValidationCallback("lstm-run", every=128, games=10, env_wrapper=MaskInObservation)
    model.learn(256, callback).policy.save("lstm-policy.pth")


def save_scorecard():
    card = Scorecard("CanfieldCasino-v0", split="validation", games=3)
    surface.play_first_actions(card)
    card.save("scorecard.jsonl", name="mine")


def cards_home_by_game(agent):
    result = evaluate(agent, games=20, deterministic=True, **EVALUATE_OPTIONS.get(agent, {}))
    return result.per_game["cards_home"].tolist()


def main(folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder.mkdir(parents=True)
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    os.environ["MINARI_DATASETS_PATH"] = str(folder / "minari")
    for name, text in USER_FILES.items():
        Path(name).write_text(text)

    for run, settings in RUNS.items():
        train_and_interrupt(run, settings)
    tiny = "--set=policy=mlp --set=width=2 --set=layers=1 --set=steps=64"
    tiny += "".join(f" --set={setting}" for setting in SMALL.split())
    canfield(f"sweep recipe.toml {tiny} --seeds 0-1 --workers 1 --out sweep")
    model_value = save_card_model()
    save_plain_models()
    save_wrapped_model()
    save_lstm_model()
    save_scorecard()
    canfield("eval tips --games 6 --out eval.jsonl")
    canfield("solve --games 3 --workers 1 --out solve.jsonl")
    canfield("play --terminal --records play.jsonl --against greedy", "1\n1\nu\nn\nd\nd\nq\n")
    canfield("replay play.jsonl --last --gif game.gif --width 360")
    canfield("compare eval.jsonl solve.jsonl --out old-report")
    canfield("export eval.jsonl --id canfield/tips-v0")

    agents = (*RUNS, "callback-run", "wrapped-run", "lstm-run", "model.zip", "dqn.zip")
    games = {agent: cards_home_by_game(agent) for agent in agents}
    cases = {
        f"{env_id} {name}": (env_id, options)
        for env_id in surface.registered_ids()
        for name, options in surface.OPTIONS.items()
    }
    expected = {
        "model_value": model_value,
        "evaluate_options": EVALUATE_OPTIONS,
        "cards_home_by_game": games,
        "episodes": {name: surface.episodes_digest(*case) for name, case in cases.items()},
        "spaces": {name: surface.spaces_digest(*case) for name, case in cases.items()},
        "names": surface.public_names(),
        "flags": {command: surface.flags_of(command) for command in surface.COMMANDS},
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
    Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    shutil.rmtree("__pycache__", ignore_errors=True)
    for log in list(folder.rglob("events.out.tfevents.*")):  # these end in the machine's name
        log.rename(log.with_name(".".join(log.name.split(".")[:4])))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
