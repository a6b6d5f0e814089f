"""ONNX Runtime, `load_team` and `algo.evaluate()` choose the same actions, after growth."""

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

from rllib_ina import DyMACLConfig, MADDPGConfig, MADDPGINAConfig, TeamDQNConfig, load_team
from rllib_ina.cli.main import main
from toys import Signal, quick


class Everything(Signal):
    """Uneven bounds or a changing mask, with sets, a ring, categories and an image to look at."""

    def observation_space(self, agent):
        parts = {
            "others": spaces.Box(-2, 5, (len(self.possible_agents), 2)),
            "crowd": spaces.Box(-1, 1, (8 * len(self.possible_agents), 2)),
            "lidar": spaces.Box(0, 1, (8,)),
            "mood": spaces.MultiDiscrete([2, 3], start=[1, -1]),
            "camera": spaces.Box(0, 255, (20, 25, 3), np.uint8),
        }
        return spaces.Dict(
            parts | ({"action_mask": spaces.MultiBinary(5)} if self.discrete else {})
        )

    def action_space(self, agent):
        if self.discrete:
            return spaces.MultiDiscrete([2, 3], start=[4, 0])
        return spaces.Box(np.float32([-3, 10]), np.float32([0.5, 200]))

    def observe(self, agent):
        space = self.observation_space(agent)
        space.seed(int(self.random.integers(2**31)))
        observation = space.sample()
        if self.discrete:
            observation["action_mask"][[self.time % 2, 2 + self.time % 3]] = 1
        return observation

    def lean(self, action):
        return float(action[0])


def layout(n):
    return {"crowd": (8 * n, 2), "lidar": {"rays": 4, "readings": 2}, "mood": 5, "others": (n, 2)}


@pytest.mark.parametrize(
    "config",
    [MADDPGINAConfig(), MADDPGConfig().paper(), DyMACLConfig().paper(), TeamDQNConfig()],
    ids=lambda config: type(config).__name__,
)
def test_every_way_of_acting_agrees(build, config, tmp_path):
    played = []

    def record(*, episode, env_runner, **kwargs):
        if env_runner.config.in_evaluation:
            played.append((episode.get_observations(-2), episode.get_actions(-1)))

    config = quick(
        Everything, config.RULE["rule"], config=config, layout=layout, evaluation_interval=9
    )
    algorithm = build(config.callbacks(on_episode_step=record).evaluation(evaluation_duration=2))
    algorithm.train()
    algorithm.add_agents(1)
    algorithm.train()
    algorithm.evaluate()
    path = algorithm.save_to_path(tmp_path / "saved")
    assert main(["export", path, "--onnx", "--out", str(tmp_path / "export")]) == 0

    ids, (worlds, evaluated) = algorithm.agent_ids, zip(*played, strict=True)
    inputs = {
        f"agent/{key}": np.float32([[w[a][key] for a in ids] for w in worlds])
        for key in worlds[0][ids[0]]
    }
    (exported,) = onnxruntime.InferenceSession(tmp_path / "export/team.onnx").run(
        ["agent/action"], inputs
    )
    assert len(exported) == 10 and len(np.unique(exported)) > 2
    for actions in (evaluated, load_team(tmp_path / "export").act(list(worlds))):
        np.testing.assert_allclose(
            exported, [[world[a] for a in ids] for world in actions], rtol=1e-4, atol=1e-4
        )
