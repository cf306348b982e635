"""A plain torch network on our own inputs, trained for a minute, scored and exported.

python examples/own_network.py [STEPS] [GAMES]
"""

import sys

import torch
from torch import nn

from canfield_agents import CardFeatures, card_features
from canfield_train import evaluate, train


class Body(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.embed = nn.EmbeddingBag(len(CardFeatures.NAMES), width, mode="sum", padding_idx=0)
        self.embed.weight.data *= 0.1
        self.own, self.pooled = nn.Linear(width, width), nn.Linear(2 * width, width)
        self.to_moves, self.to_draw_and_value = nn.Linear(width, 4), nn.Linear(width, 2)
        self.effects = nn.Parameter(torch.zeros(len(CardFeatures.MOVE_NAMES)))

    def forward(self, cards, game, moves):
        x = self.embed(cards.flatten(0, 1)).unflatten(0, (-1, 52)) + self.embed(game)[:, None]
        pooled = self.pooled(torch.cat([x.mean(1), x.amax(1)], dim=1))
        draw, value = self.to_draw_and_value(pooled.relu()).unbind(1)
        logits = self.to_moves((self.own(x) + pooled[:, None]).relu()).flatten(1)
        return torch.cat([logits, draw[:, None]], dim=1) + moves @ self.effects, value


class Net(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.body = Body()

    def forward(self, observations, masks):
        return self.body(*card_features(observations, masks))


def play_exported(observations, masks):
    logits, _ = exported(*card_features(observations, masks))
    return logits.masked_fill(~torch.as_tensor(masks), -torch.inf).argmax(1)


steps = int(sys.argv[1]) if len(sys.argv) > 1 else 260_000
deals = {"split": "validation", "games": int(sys.argv[2]) if len(sys.argv) > 2 else 1000}
recipe = {"policy": Net, "steps": steps, "envs": 128, "minibatch": 128, "keep": 0.4}
run = train(recipe | {"step_cost": 0.004, "validate_every": steps, "validation_games": 50})
print(f"{run.history.cpu_seconds:.0f} CPU seconds", evaluate(run, **deals), sep="\n")

example = card_features(torch.zeros(2, 1105), torch.ones(2, 209))
any_batch = [{0: torch.export.Dim("batch")}] * 3
program = torch.export.export(run.network().body, tuple(example), dynamic_shapes=any_batch)
torch.export.save(program, run.folder / "body.pt2")
exported = torch.export.load(run.folder / "body.pt2").module()
print(evaluate(play_exported, **deals, name="exported"))
