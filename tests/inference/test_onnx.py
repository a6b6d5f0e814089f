"""ONNX Runtime, `load_team` and `algo.evaluate()` choose the same actions, after growth."""

import numpy as np
import onnxruntime
import pytest

from rllib_ina import (
    DyMACLConfig,
    MADDPGConfig,
    MADDPGINAConfig,
    MAPPOConfig,
    TeamDQNConfig,
    load_team,
)
from rllib_ina.cli.main import main
from toys import Everything, everything_layout, quick


@pytest.mark.parametrize(
    "config",
    [
        MADDPGINAConfig(),
        MADDPGConfig().paper(),
        DyMACLConfig().paper(),
        TeamDQNConfig(),
        MAPPOConfig(),
    ],
    ids=lambda config: type(config).__name__,
)
def test_every_way_of_acting_agrees(build, config, tmp_path):
    played = []

    def record(*, episode, env_runner, **kwargs):
        if env_runner.config.in_evaluation:
            played.append((episode.get_observations(-2), episode.get_actions(-1)))

    reach = 5 if isinstance(config, DyMACLConfig) else 9000  # its raw sums would saturate
    config = quick(Everything, config.RULE.NAME, 2, {"reach": reach}, config)
    config.team(layout=everything_layout).evaluation(evaluation_interval=9)
    algorithm = build(config.callbacks(on_episode_step=record).evaluation(evaluation_duration=2))
    algorithm.train()
    algorithm.add_agents(1)
    algorithm.train()
    algorithm.evaluate()
    path = algorithm.save_to_path(tmp_path / "saved")
    assert main(["export", path, "--onnx", "--out", str(tmp_path / "export")]) == 0

    ids, (envs, evaluated) = algorithm.agent_ids, zip(*played, strict=True)
    inputs = {
        f"agent/{key}": np.float32([[w[a][key] for a in ids] for w in envs])
        for key in envs[0][ids[0]]
    }
    (exported,) = onnxruntime.InferenceSession(tmp_path / "export/team.onnx").run(
        ["agent/action"], inputs
    )
    assert len(exported) == 10 and len(np.unique(exported)) > 2
    for actions in (evaluated, load_team(tmp_path / "export").act(list(envs))):
        np.testing.assert_allclose(
            exported, [[world[a] for a in ids] for world in actions], rtol=1e-4, atol=1e-4
        )
