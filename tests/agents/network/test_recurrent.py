import json

import numpy as np
import pytest
import torch

from canfield_agents import RecurrentCardNetwork
from canfield_agents.network import recurrent
from canfield_agents.network.adapters import as_reach
from canfield_agents.network.observations import card_rows
from canfield_agents.network.recurrent import CardMemory, fill_from_memory, memory_inputs
from canfield_agents.network.weights import read_shipped
from canfield_env import CanfieldError, CardRow
from canfield_env.envs.settings import Settings
from canfield_train import evaluate, make_sb3_env
from pressing import pressing_logits


def twins(steps, rules="standard"):
    """The same games under the views `table` and `memory`, and their masks."""
    env, random = make_sb3_env(8, seed=0, rules=rules, view="table"), np.random.default_rng(0)
    observations = env.reset()
    for _ in range(steps):
        masks = env.action_masks() > 0
        yield observations, env.episodes.observe("memory"), masks
        observations = env.step((masks * random.random(masks.shape)).argmax(axis=1))[0]


@pytest.mark.parametrize("rules", ["standard", "draw-one", "superior"])
def test_a_perfect_memory_recalls_the_position_that_the_twin_shows(rules):
    known = 0
    for table, twin, masks in twins(120, rules):
        places = card_rows(twin)[..., CardRow.PLACE].astype(float)
        outputs = np.stack([places - 0.5, places**2], axis=-1)
        found, expected = as_reach(fill_from_memory(table, outputs), masks), as_reach(twin, masks)
        rows = ~found.must_look
        assert np.array_equal(found.observations[rows], expected.observations[rows])
        assert not expected.must_look[rows].any()
        known += rows.sum()
    assert known > 100


def test_the_shipped_memory_recalls_the_position_that_the_twin_shows():
    memory, prefix = CardMemory(16).requires_grad_(False), "network.memory."
    tensors = read_shipped("ppo-recurrent").tensors.items()
    memory.load_state_dict(
        {k.removeprefix(prefix): torch.tensor(v) for k, v in tensors if prefix in k}
    )
    env, weights = (
        make_sb3_env(8, seed=0, view="table", illegal="raise"),
        read_shipped("standard").network(),
    )
    table, state, right = env.reset(), memory.initial_state(8), []
    for _ in range(100):
        twin, masks = env.episodes.observe("memory"), env.action_masks() > 0
        outputs, state = memory(memory_inputs(table)[None], state)
        places = card_rows(np.stack([fill_from_memory(table, outputs[0].numpy()), twin]))[
            ..., CardRow.PLACE
        ]
        right += list((places[0] == places[1]).all(axis=1)[~as_reach(twin, masks).must_look])
        table, _, ended, _ = env.step(pressing_logits(weights, twin, masks).argmax(axis=1))
        state[ended] = 0
    assert len(right) > 500 and np.mean(right) > 0.98


def test_whatever_it_recalls_a_legal_action_has_all_the_probability():
    torch.manual_seed(0)
    network, looked = RecurrentCardNetwork(*Settings.choose(view="table").spaces()), []
    for table, _, masks in twins(30):
        state = torch.randn_like(network.initial_state(8))
        with torch.no_grad():
            network.memory.readout.bias[0] = torch.randn(())
            logits, _, after = network(torch.tensor(table).float(), torch.tensor(masks), state)
        assert after.shape == state.shape
        assert (logits.softmax(1)[~masks] == 0).all()
        looked.append(logits[:, -1] > 1000)
    assert 0 < np.mean(looked) < 1


def test_the_memory_gives_the_same_step_by_step_as_at_once():
    memory, inputs = CardMemory(4), memory_inputs(np.stack([each[0] for each in twins(5)]))
    at_once, last = memory(inputs, state := memory.initial_state(8))
    for step in range(5):
        outputs, state = memory(inputs[step, None], state)
    torch.testing.assert_close((outputs[0], state), (at_once[-1], last))


@pytest.mark.slow
def test_training_the_memory_halves_the_loss_on_other_games(monkeypatch):
    monkeypatch.setattr(recurrent, "GAME_STEPS", 24)
    torch.manual_seed(0)
    weights, memory = read_shipped("standard").network(), CardMemory(16)
    inputs, places = recurrent.collect_games(weights, Settings.choose(view="table"), 16)

    def loss():
        outputs = memory(inputs[:, 8:], memory.initial_state(8))[0]
        return recurrent.memory_loss(outputs, inputs[:, 8:], places[:, 8:])

    before = loss()
    recurrent.train_memory(memory, inputs[:, :8], places[:, :8], updates=60)
    assert loss() < before / 2


@pytest.mark.parametrize("game", [{"view": "memory"}, {"view": "table", "rules": "rainfall"}])
def test_it_is_refused_where_it_could_not_look_first_or_need_not(game):
    settings = Settings.choose(**game)
    with pytest.raises(CanfieldError, match="view 'table' and unlimited passes"):
        RecurrentCardNetwork(*settings.spaces()).pretrain(settings)


class PlainRecurrent(RecurrentCardNetwork):
    """A subclass plays through `forward`, with no shortcut."""


@pytest.mark.slow
def test_the_players_shortcuts_change_no_move(tmp_path):
    tensors = read_shipped("ppo-recurrent").tensors.items()
    weights = {name.removeprefix("network."): torch.tensor(each) for name, each in tensors}
    played = []
    for kind in (RecurrentCardNetwork, PlainRecurrent):
        network = kind(*Settings.choose(view="table").spaces())
        network.load_state_dict(weights)
        evaluate(network, view="table", split="train", games=3, out=tmp_path / "games.jsonl")
        lines = (tmp_path / "games.jsonl").read_text().splitlines()
        played.append([json.loads(line)["actions"] for line in lines])
    assert played[0] == played[1] and min(map(len, played[0])) > 20
