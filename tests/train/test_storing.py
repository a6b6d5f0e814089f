"""What a trainer measures and keeps of a rollout, whole or in pieces."""

import numpy as np
import pytest

from rllib_ina.train import trainer as trainer_module
from toys import made_up_rollout, signal_factory, trainer_for


@pytest.mark.parametrize("rows_at_once", [20, 3])
def test_replay_and_statistics_are_those_of_the_rollout(rows_at_once, monkeypatch):
    trainer = trainer_for(signal_factory(), 3, normalize=True, networks="pooled")
    monkeypatch.setattr(trainer_module, "CHUNK_BYTES", rows_at_once * trainer.buffer.row_bytes)
    rollout = made_up_rollout(trainer.team, np.random.default_rng(0))
    [given] = rollout.rows()
    given["alive"][:4, 0] = 0
    given["obs"][10:, :, 4:] = 0  # the second teammate is padding
    trainer.store(rollout)

    [stored] = trainer.buffer.get_state()["columns"]
    for name in given.keys() - {"terminated"}:
        np.testing.assert_array_equal(stored[name], given[name])
    obs = given["obs"][given["alive"][..., 0] == 1]
    own, others = obs[:, :2], obs[:, 2:].reshape(-1, 2)
    blocks = [own, *[others[others.any(1)]] * 2]
    mean, gain = trainer.policies[0].tensors["obs_units"][0]
    np.testing.assert_allclose(mean, np.concatenate([x.mean(0) for x in blocks]), rtol=1e-5)
    np.testing.assert_allclose(1 / gain, np.concatenate([x.std(0) for x in blocks]), rtol=1e-5)
