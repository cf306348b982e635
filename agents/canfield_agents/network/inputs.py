"""`card_features`: the card network's hand-made inputs, as tensors for any other network."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from canfield_agents.network import features as f
from canfield_agents.network.graph import GRAPH, MAX_INPUTS
from canfield_agents.network.kernels import build_graphs
from canfield_agents.network.module import as_array
from canfield_agents.network.observations import card_rows, checked_batch
from canfield_agents.network.plans import PlanSummary
from canfield_agents.network.spec import ABSENT, Layout
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.envs.encodings.card_features import CardRow
from canfield_env.jit.structs import Array

_FIRST_PLAN_ROW = f.EMBEDDINGS + f.RULE_EMBEDDINGS
_INPUTS_VERSION = 2  # users' networks rely on these features, so this never follows ours
_CARD_COLUMNS, _GAME_COLUMNS = 48, 40  # no position has more features than these

_PILES, _PLANS = ("talon", "face_down", "face_up"), ("leave", "go_home")
_EFFECTS = [*map(" ".join, product(_PILES, _PLANS, ("falls", "rises"), ("little", "much")))]
_CHANGES = [sign + size for size in ("1", "2", "3", "4") for sign in "-+"]
_VALUE_NAMES: dict[str, Any] = {
    "flag": [flag.name.lower() for flag in CardRow],
    "stall": f.STALL_MARKS,
    "in_plan": ("reserve_top_home", "reserve_top_to_column", "best_space", "any_space"),
    "effect": _EFFECTS,
    "summary_change": [f"{field}{change}" for field in PlanSummary._fields for change in _CHANGES],
}


def _names(prefix: str, sizes: NamedTuple) -> Iterator[str]:
    for feature, size in sizes._asdict().items():
        values = _VALUE_NAMES.get(feature, range(size))
        yield from (f"{prefix}{feature}={value}" for value in values[:size])


class CardFeatures(NamedTuple):
    """What `card_features` returns.

    `CardFeatures.NAMES` names each index of `cards` and `game`, and `CardFeatures.MOVE_NAMES` each
    column of `moves`. A released index never changes its meaning.

    Attributes:
        cards: int64 (batch, 52, 48). The indices of each card's features, padded with 0. A card
            that lies buried on a foundation has none.
        game: int64 (batch, 40). The same, for the whole game and its rules.
        moves: float32 (batch, 209, 24). For each legal action, how many other cards' plans it
            would change, by the kind of change. It is all zeros without `plans`.
    """

    cards: Tensor
    game: Tensor
    moves: Tensor

    MOVE_NAMES = tuple(_EFFECTS)  # type: ignore[misc]
    NAMES = (  # type: ignore[misc]
        "padding",
        *_names("", f.Features()),
        *(f"rules {change}" for change in f.RULE_CHANGE_NAMES),
        *(f"passes_left={left + 1}" for left in range(f.PASS_COUNTS)),
        *_names("plan ", f.PlanFeatures()),
        *_names("move_home ", f.MoveFeatures()),
        *_names("move_to_column ", f.MoveFeatures()),
    )


@torch.compiler.disable  # type: ignore[untyped-decorator]
def card_features(observations: Any, masks: Any, plans: bool = True) -> CardFeatures:
    """Compute the inputs that `CardNetwork` gets, on the device of `observations`.

    They come from the observations and masks alone, so they are as fair as the view.

    Args:
        observations: A batch of the encoding `cards`, as an array or a tensor, not normalised.
        masks: The legal actions, of shape (batch, 209).
        plans: Whether to add the plan features, which take most of the time.
    """
    inputs, legal = checked_batch(as_array(observations), as_array(masks))
    graphs = np.zeros(len(inputs), GRAPH)
    layout = Layout(0, 0, _FIRST_PLAN_ROW if plans else ABSENT, f.EMBEDDINGS, _INPUTS_VERSION)
    build_graphs(inputs, legal, graphs, layout)

    is_used = np.arange(MAX_INPUTS, dtype=np.uint8) < graphs["input_counts"][..., None]
    indices = (graphs["inputs"] + 1) * is_used
    # Ours learns which of its two hosts a card lies on from an edge, and not from a feature.
    indices[:, :CARDS, _CARD_COLUMNS - 1] = card_rows(inputs)[..., f.UNUSED_FLAG] * (
        1 + f.UNUSED_FLAG
    )
    cards, game = indices[:, :CARDS, :_CARD_COLUMNS], indices[:, CARDS, :_GAME_COLUMNS]
    arrays = cards.astype(np.int64), game.astype(np.int64), _effect_counts(graphs)
    device = observations.device if isinstance(observations, Tensor) else None
    return CardFeatures(*(torch.as_tensor(each, device=device) for each in arrays))


def _effect_counts(graphs: Array) -> Array:
    counts = graphs["effect_count"]
    rows, edges = np.nonzero(np.arange(counts.max(initial=0)) < counts[:, None])
    kinds = graphs["effect_rows"][rows, edges] - (_FIRST_PLAN_ROW + f.PLAN.effect.first)
    moves = np.zeros((len(graphs), ACTIONS, len(_EFFECTS)), np.float32)
    np.add.at(moves, (rows, graphs["effect_actions"][rows, edges], kinds), np.float32(1))
    return moves
