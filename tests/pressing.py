import numpy as np

from canfield_agents.network.adapters import as_reach
from canfield_agents.network.kernels import predict


def pressing_logits(network, observations, masks):
    """A network's logits under `press`, with every position evaluated."""
    reach = as_reach(observations, masks)
    return np.where(masks, reach.pressing(predict(network, *reach[:2])[0]), -np.inf)
