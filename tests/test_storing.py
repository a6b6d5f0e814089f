"""What a trainer measures and keeps of a fragment, whole or in pieces."""

import numpy as np
import pytest

from rllib_ina.train import trainer as trainer_module
from toys import random_transitions, signal_factory, trainer_for


@pytest.mark.parametrize("rows_at_once", [20, 3])
def test_replay_and_statistics_are_those_of_the_fragment(rows_at_once, monkeypatch):
    trainer = trainer_for(signal_factory(), 3, normalize=True, networks="pooled")
    monkeypatch.setattr(trainer_module, "STORED_BYTES", rows_at_once * trainer.replay.row_bytes)
    [given] = random_transitions(trainer.team, np.random.default_rng(0))
    given["present"][:4, 0] = 0
    given["obs"][10:, :, 4:] = 0  # the second teammate is padding
    trainer.store([given])

    [stored] = trainer.replay.get_state()["columns"]
    for name, column in given.items():
        np.testing.assert_array_equal(stored[name], column)
    seen = given["obs"][given["present"][..., 0] == 1]
    own, others = seen[:, :2], seen[:, 2:].reshape(-1, 2)
    blocks = [own, *[others[others.any(1)]] * 2]
    mean, gain = trainer.policies[0].tensors["standard"]
    np.testing.assert_allclose(mean, np.concatenate([x.mean(0) for x in blocks]), rtol=1e-5)
    np.testing.assert_allclose(1 / gain, np.concatenate([x.std(0) for x in blocks]), rtol=1e-5)
