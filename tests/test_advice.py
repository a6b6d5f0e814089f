import math

import numpy as np
import pytest
import torch

from rllib_ina.nn.choices import divergence
from rllib_ina.nn.stack import views
from rllib_ina.transfer.inheritance import inherit
from toys import random_rows, signal_factory, trainer_for

LIVE = {"advice_weight": 1.0, "frozen_teachers": False, "fcnet_hiddens": (1,)}


def stored(trainer, source):
    trainer.store(random_rows(source, trainer.team.size))
    return {
        k: x[: len(trainer.replay)]
        for k, x in trainer.replay.unpack(trainer.replay.storage)[0].items()
    }


def test_advice_is_the_best_teachers_proposal():
    """Teacher 0 proposes 0.5 and values 10 + a + s; teacher 1 proposes -0.25 and values 10 - a - s.

    Here s is the sign that the student sees, so the best are 11.5 if s is 1 and 11.25 if it is -1.
    """
    source = signal_factory()
    old, new = trainer_for(source, 2, **LIVE), trainer_for(source, 3, **LIVE)
    actor, critic = old.nets[0]["policy"], old.nets[0]["critic"]
    actor.tensors["average"].zero_()
    views(actor.network.layers, actor.tensors["average"])["output"][1][:, 0, 0] = torch.tensor(
        [0.5, -0.25]
    ).atanh()
    critic.tensors["online"].zero_()
    (first, first_bias), (last, _) = critic.online.values()
    first[0, :2], first[1, :2], first_bias[:], last[:] = 1, -1, 10, 1  # its action, then its sign
    inherit(new, old, {})

    rows = stored(new, source)

    up = rows["obs"][:, 2, 0] > 0
    assert 0 < up.sum() < len(up)
    torch.testing.assert_close(rows["advised_action"][:, 2, 0], torch.where(up, 0.5, -0.25))
    torch.testing.assert_close(rows["advised_value"][:, 2, 0], torch.where(up, 11.5, 11.25))


def test_discrete_advice_is_the_best_teachers_distribution():
    source, settings = signal_factory(discrete=True), LIVE | {"rule": "q_learning"}
    old, new = trainer_for(source, 2, **settings), trainer_for(source, 3, **settings)
    net = old.nets[0]["policy"]
    net.tensors["average"].zero_()
    views(net.network.layers, net.tensors["average"])["output"][1][:, 0] = torch.tensor(
        [[0.5, 0], [0, math.log(3)]]
    )
    inherit(new, old, {})
    rows = stored(new, source)
    np.testing.assert_allclose(rows["advised_action"][0, 2], [0.25, 0.75], rtol=1e-6)
    assert rows["advised_value"][0, 2] == pytest.approx(math.log(3))


def test_the_discrete_loss_is_the_kl_divergence():
    gap = divergence(torch.tensor([0.25, 0.75, 0.0]), torch.tensor([0.0, 0.0, -1e9]), [3])
    assert gap == pytest.approx(0.25 * math.log(0.5) + 0.75 * math.log(1.5))


@pytest.mark.parametrize("frozen", [False, True])
def test_frozen_teachers_keep_their_advice(frozen):
    source, settings = signal_factory(), {"advice_weight": 1.0, "frozen_teachers": frozen}
    trainer = trainer_for(source, 3, **settings)
    inherit(trainer, trainer_for(source, 2, **settings), {})
    before = stored(trainer, source)["advised_value"].clone()
    trainer.learn()
    assert torch.equal(stored(trainer, source)["advised_value"][len(before) :], before) == frozen


def test_advice_fades_while_the_team_keeps_up_and_returns_when_it_slips():
    source, settings = signal_factory(), {"advice_weight": 8.0, "advice_half_life": 4}
    trainer, weights = trainer_for(source, 3, critic_warmup=4, **settings), []
    inherit(trainer, trainer_for(source, 2, **settings), {})
    for episode_return in [10, 10, 12, 11, 11, 11, 9, 9, *[10] * 8]:  # four updates each
        trainer.store(random_rows(source, 3), [episode_return])
        trainer.learn()
        weights.append(trainer.advice_weight)
    assert weights == [8, 4, 2, 1, 0.5, 0.25, 4, 8, 4, 2, 1, 0.5, 0.25, 0.125, 0.0625, 0]


def test_students_of_one_stage_teach_in_the_next():
    source = signal_factory()
    two, three, four = (trainer_for(source, size, **LIVE) for size in (2, 3, 4))
    inherit(three, two, {})
    three.nets[0]["critic"].online["output"][1][2] = 1000
    inherit(four, three, {})
    assert (three.students, four.students) == ([[2]], [[3]])
    assert stored(four, source)["advised_value"][:, 3].min() > 990
