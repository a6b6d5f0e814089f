"""Each stock algorithm and its config, with growth mixed in."""

from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.algorithms.sac import SAC, SACConfig

from rllib_ina.rllib.growable.algorithm import GrowableAlgorithm
from rllib_ina.rllib.growable.config import GrowableConfig
from rllib_ina.rllib.growable.replay import ReplayingAlgorithm


class GrowablePPOConfig(GrowableConfig, PPOConfig):
    def __init__(self) -> None:
        super().__init__(GrowablePPO)


class GrowablePPO(GrowableAlgorithm, PPO):
    @classmethod
    def get_default_config(cls) -> GrowablePPOConfig:
        return GrowablePPOConfig()


class GrowableDQNConfig(GrowableConfig, DQNConfig):
    def __init__(self) -> None:
        super().__init__(GrowableDQN)


class GrowableDQN(ReplayingAlgorithm, DQN):
    @classmethod
    def get_default_config(cls) -> GrowableDQNConfig:
        return GrowableDQNConfig()


class GrowableSACConfig(GrowableConfig, SACConfig):
    def __init__(self) -> None:
        super().__init__(GrowableSAC)


class GrowableSAC(ReplayingAlgorithm, SAC):
    @classmethod
    def get_default_config(cls) -> GrowableSACConfig:
        return GrowableSACConfig()


GROWABLE = {
    PPOConfig: GrowablePPOConfig,
    DQNConfig: GrowableDQNConfig,
    SACConfig: GrowableSACConfig,
}
