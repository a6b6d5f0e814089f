"""What DQN and SAC add to growth: a replay buffer that holds one team's episodes."""

from collections import Counter
from typing import Any

import numpy as np
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample

from rllib_ina.rllib.growable.algorithm import GrowableAlgorithm
from rllib_ina.rllib.growth import State
from rllib_ina.spec.team import Team

SINGLE_AGENT_BUFFERS = ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer")


class ReplayingAlgorithm(GrowableAlgorithm):
    _refilled_at = 0  # in lifetime steps

    def training_step(self) -> None:
        """Replay is empty after a growth, so learning waits as long as it did at the start."""
        if self._env_steps() >= self._refilled_at:
            return super().training_step()
        episodes, results = synchronous_parallel_sample(
            worker_set=self.env_runner_group,
            sample_timeout_s=self.config.sample_timeout_s,
            _uses_new_env_runners=True,
            _return_metrics=True,
        )
        self.metrics.aggregate(results, key="env_runners")
        self.local_replay_buffer.add(episodes)

    def _create_local_replay_buffer_if_necessary(self, config: Any) -> Any:
        config = config.copy(copy_frozen=False)
        settings, default = config.replay_buffer_config, self.get_default_config()
        settings["type"] = _for_teams(settings, default.replay_buffer_config)
        capacity = settings.get("capacity", default.replay_buffer_config["capacity"])
        # Priority trees are sized at construction, as if each module had one agent.
        settings["capacity"] = capacity * max(Counter(config.module_of.values()).values())
        buffer = super()._create_local_replay_buffer_if_necessary(config)
        buffer.capacity = capacity
        if config.seed is not None:  # RLlib leaves it unseeded
            buffer.rng = np.random.default_rng([int(config.seed), self._env_steps()])
        return buffer

    def _snapshot(self) -> State:
        # Episodes alone: the prioritised buffer's own state lacks an index that eviction needs.
        replay = list(self.local_replay_buffer.episodes)
        return super()._snapshot() | {"replay": replay, "refilled_at": self._refilled_at}

    def _load(self, state: State) -> None:
        super()._load(state)
        self.local_replay_buffer = self._create_local_replay_buffer_if_necessary(self.config)
        episodes = state["replay"]
        episodes.reverse()
        while episodes:  # the buffer copies each, so let go of them one by one
            self.local_replay_buffer.add([episodes.pop()])
        self._refilled_at = state["refilled_at"]

    def _inherit(self, state: State, old: Team) -> None:
        super()._inherit(state, old)
        per_step = len(self.team.agents) if self.config.count_steps_by == "agent_steps" else 1
        wait = self.config.num_steps_sampled_before_learning_starts // per_step
        self._refilled_at = self._env_steps() + wait


def _for_teams(settings: dict[str, Any], default: dict[str, Any]) -> Any:
    """The buffer's type. RLlib's single-agent buffers crash on a team, so others stand in."""
    if all(settings.get(key) == default[key] for key in ("type", "alpha", "beta")):
        return "MultiAgentEpisodeReplayBuffer"  # priorities take far more memory, so are opt-in
    name = getattr(settings["type"], "__name__", settings["type"])
    return f"MultiAgent{name}" if name in SINGLE_AGENT_BUFFERS else settings["type"]
