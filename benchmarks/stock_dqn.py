"""Training on Pursuit beside RLlib's own multi-agent DQN, at the same updates for each step."""

from timing import header, row  # isort: skip

import time
from typing import Any

from ray.rllib.algorithms.dqn import DQNConfig

from rllib_ina import TeamDQNConfig, growable

BATCH = 64


def steps_a_second(config: Any, seconds: float = 5) -> float:
    config.training(
        train_batch_size_per_learner=BATCH,
        training_intensity=BATCH,
        num_steps_sampled_before_learning_starts=200,
        n_step=1,
        double_q=True,
    )
    config.rl_module(model_config={"fcnet_hiddens": [64, 64]})
    algorithm = config.reporting(
        min_sample_timesteps_per_iteration=100, min_time_s_per_iteration=None
    ).build_algo()
    while (first := algorithm.train()["num_env_steps_sampled_lifetime"]) < 300:
        pass
    start = time.process_time()
    while (spent := time.process_time() - start) < seconds:
        steps = algorithm.train()["num_env_steps_sampled_lifetime"] - first
    algorithm.stop()
    return steps / spent


if __name__ == "__main__":
    header("policies", "RLlib's DQN, steps a CPU second", "Team DQN, eager", "ratio")
    for sharing in ("none", "policy"):
        stock = DQNConfig().environment("ina/pursuit-v0").training(dueling=False)
        if sharing == "none":
            ids = {f"agent_{i}" for i in range(4)}
            stock.multi_agent(policies=ids, policy_mapping_fn=lambda agent, *args, **kwargs: agent)
        theirs = steps_a_second(growable(stock, size=4))
        ours = steps_a_second(
            TeamDQNConfig().environment("ina/pursuit-v0").team(size=4, sharing=sharing)
        )
        row(
            "one each" if sharing == "none" else "shared",
            f"{theirs:,.0f}",
            f"{ours:,.0f}",
            f"{ours / theirs:.0f}",
        )
