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
