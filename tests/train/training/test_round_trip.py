"""A network goes from Python into a run or a file, and comes back."""

import json
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from canfield_agents import CardNetwork, RecurrentCardNetwork, load_agent
from canfield_agents.runs import read_history
from canfield_env import CanfieldError
from canfield_train import evaluate, train
from canfield_train.training.recipe import load_recipe
from processes import run

TINY = {"steps": 32, "envs": 4, "rollout_steps": 8, "minibatch": 16, "validation_games": 1}
DEALS = {"split": "train", "games": 2}


@pytest.mark.slow
def test_saved_weights_serve_wherever_a_run_does(tmp_path):
    network, folder = CardNetwork.from_pretrained("strict"), tmp_path / "mine"
    network.save_pretrained(folder)
    shipped, saved = evaluate("strict", **DEALS), evaluate(folder, **DEALS)
    live = evaluate(network, rules="strict", **DEALS)
    assert shipped.digest == saved.digest == live.digest == saved.to_json()["digest"]
    assert saved.rules.name == "strict" and (saved.outcomes == shipped.outcomes).all()

    with torch.no_grad():
        network.vectors += 0.01
    network.save_pretrained(folder, rules="classic")
    assert torch.equal(CardNetwork.from_pretrained(folder).vectors, network.vectors)
    changed = evaluate(folder, **DEALS)
    assert changed.rules.name == "classic" and changed.digest != shipped.digest
    assert (
        evaluate(load_agent("planner", network=folder, budget=2), **DEALS).digest == changed.digest
    )
    recipe = TINY | {"start_from": folder, "layers": 6, "learning_rate": 0}
    assert torch.equal(train(recipe, tmp_path / "run").network().vectors, network.vectors)


@pytest.mark.slow
def test_saving_replaces_no_run_and_forgets_no_test_deal(tmp_path):
    trained = train(TINY | {"deals": "test:2", "layers": 1}, tmp_path / "run")
    network = CardNetwork.from_pretrained(trained)
    (tmp_path / "mine.safetensors").write_text("a user's file")
    for path in (trained, trained.folder / "last.safetensors", tmp_path / "mine.safetensors"):
        with pytest.raises(CanfieldError):
            network.save_pretrained(path)
    with pytest.raises(CanfieldError, match="Did you mean 'rules'"):
        network.save_pretrained(tmp_path / "copy", rule="strict")
    network.double().save_pretrained(tmp_path / "copy")
    assert evaluate(tmp_path / "copy", games=1).seen_in_training


NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell

for cell in [
    "import torch.nn.functional as F\\nfrom torch import nn\\nfrom canfield_train import train",
    "%time HIDDEN = 4\\nobservations = object()\\ndef squash(x):\\n    return F.tanh(x)",
    '''class Base(nn.Module):
        def forward(self, observations, masks):
            outputs = self.last(squash(self.first(observations)))
            return outputs[:, 1:], outputs[:, 0]''',
    '''class Net(Base):
        def __init__(self, *spaces):
            super().__init__()
            self.first, self.last = nn.Linear(1105, HIDDEN), nn.Linear(HIDDEN, 210)''',
    "train({'policy': Net} | TINY, 'run')",
]:
    InteractiveShell.instance().run_cell(cell).raise_error()
"""


@pytest.mark.slow
def test_a_class_from_a_notebook_plays_in_another_process(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    run(sys.executable, "-c", NOTEBOOK.replace("TINY", repr(TINY)), cwd=tmp_path)
    Path(read_history(tmp_path / "run").config["policy"].rpartition(":")[0]).unlink()
    assert evaluate(tmp_path / "run", **DEALS).games == 2


@pytest.mark.slow
def test_a_class_of_a_function_keeps_its_constants_and_resumes(tmp_path, unscored):
    def network_of(hidden):
        class Net(nn.Module):
            def __init__(self, *_):
                super().__init__()
                self.body = nn.Sequential(nn.Linear(1105, hidden), nn.Linear(hidden, 210))

            def forward(self, observations, masks):
                return self.body(observations)[:, 1:], self.body(observations)[:, 0]

        return Net

    train(TINY | {"policy": network_of(3)}, tmp_path)
    longer = train(TINY | {"policy": network_of(3), "steps": 64}, tmp_path, resume=True)
    assert longer.steps == 64 and longer.network().body[0].out_features == 3
    assert evaluate(longer.network(), **DEALS).digest == evaluate(longer, **DEALS).digest
    with pytest.raises(CanfieldError, match="cannot resume"):
        train(TINY | {"policy": network_of(4), "steps": 96}, tmp_path, resume=True)
    with pytest.raises(CanfieldError, match="uses hidden, a Tensor"):
        load_recipe({"policy": network_of(torch.tensor(3))})


def test_an_importable_class_is_named_by_its_public_module():
    recipe = load_recipe({"policy": RecurrentCardNetwork})
    assert recipe.policy == "canfield_agents:RecurrentCardNetwork"


def test_env_gives_the_options_of_an_id():
    table, notes = (
        load_recipe("twins", {"env": f"Canfield{x}-v0"}) for x in ("Table", "TableNotes")
    )
    assert (table.view, table.stock) == ("table", "press")
    assert notes.to_json() == table.to_json() | {"view": "memory"}
    assert load_recipe("twins", {"env": "CanfieldStrict-v0"}).stock == "reach"
    assert load_recipe({"env": "CanfieldTable-v0", "rules": "strict"}).rules.name == "strict"
    for env_id in ("CanfieldTabel-v0", "CanfieldText-v1"):
        with pytest.raises(CanfieldError, match="unknown env"):
            load_recipe({"env": env_id})


@pytest.mark.slow
def test_a_study_goes_from_a_sweep_to_the_table_of_methods_by_rules(command):
    Path("tiny.toml").write_text(
        "\n".join(f"{key} = {value}" for key, value in TINY.items())
        + "\npolicy = 'mlp'\nencoding = 'moves'\nrules = ['standard', 'draw-one']\n"
        + "validate_every = 16\nslot_prior = 0.1"
    )
    command("sweep", "tiny.toml", "--vary", "width=4,8", "--seeds", "0-1", "--workers", "1")
    rules = "--rules", "draw-one", "--rules", "standard"
    ran = command("compare", "runs/tiny/*", "tips", *rules, "--games", "20", "--out", "out")
    assert ran.status == 0, ran.err
    report = json.loads(Path("out/comparison.json").read_text())
    rows = {row["method"]: row for row in report["by_rules"]}
    assert list(rows) == ["width=4 (2 seeds)", "width=8 (2 seeds)", "tips", "first"]
    own = [r for r in report["results"] if "width-8" in r["agent"] and r["rules"] == "draw-one"]
    assert rows["width=8 (2 seeds)"]["draw-one"] == sum(r["win_rate"] for r in own) / 2
    assert rows["tips"]["standard"] == evaluate("tips", games=20).win_rate
    assert "Methods by rules" in ran.out
    assert Path("out/by-rules.csv").read_text().startswith("method,seeds,marks,draw-one,")
    assert r"\toprule" in Path("out/comparison.tex").read_text()
    assert Path("out/curves-by-rules.pdf").read_bytes().startswith(b"%PDF")

    curves = report["learning_curves"]
    assert [row["rules"] for row in curves] == [None, "standard", "draw-one"] * 4
    assert curves[0]["cards_home"] == (curves[1]["cards_home"] + curves[2]["cards_home"]) / 2
