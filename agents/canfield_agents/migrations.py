"""All that this package needs to read the files of earlier releases.

The numbers here describe stored files, so they must never follow the current code.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

ADDED_KEYS: dict[str, Any] = {
    "encoding": "cards",
    "activation": "tanh",
    "policy_kwargs": {},
    "critic_view": "none",
    "adjudicate_at": 0.0,
    "plan_features": False,
    "deals": "any",
    "reward": "progress",
    "slot_prior": 0.0,
    "solver_weight": [0.0],
}
"""Each key that recipes have gained since the first release, with the value that runs had before.

`ADDED_KEYS | config` makes a stored recipe of any age comparable with a new one.
"""

REMOVED_KEYS: dict[str, Any] = {"control_variate": False}
"""Each key that recipes have lost, with the value that turned its method off."""

SPEC_KEY = "stored_spec"
"""The entry of a card network's `state_dict` that holds its `NetworkSpec`."""

# Whether a card network had plan embeddings and rule embeddings, by its rows less its layers.
_FEATURES_BY_ROWS = {237: (False, False), 252: (False, True), 592: (True, False), 607: (True, True)}
_MATRICES_PER_LAYER = 12
_HEAD_MATRICES = 14


def added_card_tensors(state_dict: Mapping[str, Any], prefix: str) -> dict[str, NDArray[Any]]:
    """Return the entries that a card network lacks, if it was stored without a spec.

    `state_dict` holds arrays or tensors, and the network's names start with `prefix`. The spec is
    inferred from the shapes. Leaky ReLUs came with version 2 of the inputs, so the slope tells the
    version, and a network with no slope had plain ReLUs. Nothing is returned for shapes that no
    release wrote, and loading then refuses them.
    """
    if prefix + SPEC_KEY in state_dict:
        return {}
    matrices = np.shape(state_dict.get(prefix + "matrices", 0))
    vectors = np.shape(state_dict.get(prefix + "vectors", 0))
    slope = state_dict.get(prefix + "negative_slope", 0.0)
    if (len(matrices), len(vectors), np.ndim(slope)) != (3, 2, 0):
        return {}
    layers, (rows, width) = (matrices[0] - _HEAD_MATRICES) // _MATRICES_PER_LAYER, vectors
    if rows - layers not in _FEATURES_BY_ROWS:
        return {}
    plan_features, rule_features = _FEATURES_BY_ROWS[rows - layers]
    inputs_version = 2 if slope > 0 else 1
    spec = width, layers, plan_features, rule_features, inputs_version
    return {
        prefix + SPEC_KEY: np.array(spec, np.int64),
        prefix + "negative_slope": np.array(float(slope), np.float32),
    }
