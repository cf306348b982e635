"""Every snippet of the manual runs as it is written, with its training and games cut short.

A page's snippets run in order, in one folder and one namespace. One that starts with a file's name
in a comment is saved as that file. Text right after Python must be what that prints.
"""

import re
import shlex
import shutil
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import pytest
from msgspec.structs import replace
from sb3_contrib import MaskablePPO

from canfield_env import ENV_IDS
from canfield_train.benchmark import speed
from canfield_train.cli.train import KEYS
from canfield_train.training import recipe
from processes import ROOT, TINY_RUN

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
SETTING_UP = (". .venv/", "pip install", "export ")
# Tests of their own run these: test_examples.py, test_installs.py and CI itself.
SCRIPT = re.compile(r"python3? ((scripts|examples)/\w+\.py)")
RL_ZOO = "python -m rl_zoo3"
PLAYING = ("eval", "compare", "solve")


@pytest.fixture(autouse=True)
def cut_short(command, monkeypatch):
    learn, combined = MaskablePPO.learn, recipe._combined
    tiny = dict(recipe.parse_setting(flag.removeprefix("--set=")) for flag in TINY_RUN)
    del tiny["layers"]

    def learn_a_little(model, _, **options):
        model.n_epochs, model.batch_size = 1, model.n_steps * model.n_envs
        return learn(model, 1, **options)

    monkeypatch.setattr(MaskablePPO, "learn", learn_a_little)
    monkeypatch.setattr(
        recipe, "_combined", lambda keys: replace(combined(keys), **tiny | {"steps": 256})
    )
    monkeypatch.setattr(speed, "SINGLE_STEPS", 10)
    monkeypatch.setattr(speed, "VECTOR_STEPS", 2)
    monkeypatch.setattr(sys, "stdin", Path("nothing").open("w+"))  # noqa: SIM115
    monkeypatch.setattr("canfield_train.play.console.has_display", lambda: False)
    for name in ("XDG_DATA_HOME", "MINARI_DATASETS_PATH"):
        monkeypatch.setenv(name, str(Path.cwd()))
    shutil.copytree(ROOT / "examples", "examples")


def shortened(words):
    values = {"--games": "2"} if words[0] in PLAYING else {}
    values |= {"--game": "1"} if "--game" in words else {}
    values |= {"--workers": "1"} if words[0] in (*PLAYING, "sweep") else {}
    for flag, value in values.items():
        at = words.index(flag) if flag in words else len(words)
        words[at : at + 2] = flag, value
    return words


def run_line(line, command):
    program, *words = shlex.split(line.removeprefix("time "), comments=True)
    if program == "canfield":
        ran = command(*shortened(words))
        assert ran.status == 0, f"{line}: {ran.err}"
        assert max(map(len, ran.out.replace(str(Path.cwd()), "").splitlines()), default=0) <= 80
    elif (program, words[0]) == ("python", "-c"):
        exec(words[1], {})
    elif not line.startswith(SETTING_UP):
        assert (ROOT / SCRIPT.match(line)[1]).exists()


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, marks=pytest.mark.slow if page.name == "README.md" else pytest.mark.heavy
        )
        for page in PAGES
        if re.search("```(python|sh)", page.read_text("utf-8"))
    ],
    ids=lambda page: page.name,
)
def test_the_snippets_run(page, command, capsys):
    text, names = page.read_text("utf-8"), {}
    if "import minari" in text and not find_spec("minari"):
        pytest.skip("needs the extra 'minari'")
    for language, code, shown in SNIPPET.findall(text):
        if file := re.match(r"# (\w+\.(py|toml))\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
            assert not shown or printed.strip() == shown.strip()
        elif language == "sh" and not code.startswith(RL_ZOO):
            for line in code.splitlines():
                run_line(line, command)


def test_the_table_of_recipe_keys_has_every_key_with_its_default():
    page = (ROOT / "docs/training.md").read_text("utf-8").partition("### Keys")[2]
    rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", page, re.MULTILINE)
    assert tomllib.loads("\n".join(map(" = ".join, rows))) == recipe.Recipe().to_json()


def test_the_help_of_train_lists_every_key():
    assert sorted(" ".join(KEYS.values()).split()) == sorted(["env", *recipe.Recipe().to_json()])


def test_the_table_of_specs_has_every_id_with_its_spaces():
    page = (ROOT / "docs/environment.md").read_text("utf-8")
    rows = []
    for env_id in ENV_IDS:
        env = gym.make(env_id)
        space, game = env.observation_space, env.action_space.canfield
        spaces = (
            f"{space.dtype} {space.shape} | {env.action_space.n}" if space.shape else "text | text"
        )
        options = " | ".join(f"`{game[name]}`" for name in ("rules", "view", "stock", "reward"))
        rows.append(f"| `{env_id}` | {spaces} | {options} |")
    assert sorted(re.findall(r"(?m)^\| `Canfield.*", page)) == sorted(rows)
