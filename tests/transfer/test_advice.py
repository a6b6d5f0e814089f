import math

import numpy as np
import pytest
import torch

from rllib_ina.guard.judge import Verdict
from rllib_ina.nn.choices import divergence
from rllib_ina.nn.stack import views
from toys import random_rollout, signal_factory, trainer_for

LIVE = {"advice_weight": 1.0, "frozen_teachers": False, "fcnet_hiddens": (1,)}


def stored(trainer, factory):
    trainer.store(random_rollout(factory, trainer.team.size))
    return {
        k: x[: len(trainer.buffer)]
        for k, x in trainer.buffer.unpack(trainer.buffer.storage)[0].items()
    }


def test_advice_is_the_best_teachers_proposal():
    """Teacher 0 proposes 0.5 and values 10 + a + s; teacher 1 proposes -0.25 and values 10 - a - s.

    Here s is the sign that the student sees, so the best are 11.5 if s is 1 and 11.25 if it is -1.
    """
    factory = signal_factory()
    old, new = trainer_for(factory, 2, **LIVE), trainer_for(factory, 3, **LIVE)
    actor, critic = old.models[0]["policy"], old.models[0]["critic"]
    actor.tensors["average"].zero_()
    views(actor.network.layers, actor.tensors["average"])["output"][1][:, 0, 0] = torch.tensor(
        [0.5, -0.25]
    ).atanh()
    critic.tensors["online"].zero_()
    (first, first_bias), (last, _) = critic.online.values()
    first[0, :2], first[1, :2], first_bias[:], last[:] = 1, -1, 10, 1  # its action, then its sign
    new.inherit(old, {})

    rows = stored(new, factory)

    up = rows["obs"][:, 2, 0] > 0
    assert 0 < up.sum() < len(up)
    torch.testing.assert_close(rows["advised_action"][:, 2, 0], torch.where(up, 0.5, -0.25))
    torch.testing.assert_close(rows["advised_value"][:, 2, 0], torch.where(up, 11.5, 11.25))


def test_discrete_advice_is_the_best_teachers_distribution():
    factory, settings = signal_factory(discrete=True), LIVE | {"rule": "dqn"}
    old, new = trainer_for(factory, 2, **settings), trainer_for(factory, 3, **settings)
    model = old.models[0]["policy"]
    model.tensors["average"].zero_()
    views(model.network.layers, model.tensors["average"])["output"][1][:, 0] = torch.tensor(
        [[0.5, 0], [0, math.log(3)]]
    )
    new.inherit(old, {})
    rows = stored(new, factory)
    np.testing.assert_allclose(rows["advised_action"][0, 2], [0.25, 0.75], rtol=1e-6)
    assert rows["advised_value"][0, 2] == pytest.approx(math.log(3))


def test_the_discrete_loss_is_the_kl_divergence():
    gap = divergence(torch.tensor([0.25, 0.75, 0.0]), torch.tensor([0.0, 0.0, -1e9]), [3])
    assert gap == pytest.approx(0.25 * math.log(0.5) + 0.75 * math.log(1.5))


@pytest.mark.parametrize("frozen", [False, True])
def test_frozen_teachers_keep_their_advice(frozen):
    factory, settings = signal_factory(), {"advice_weight": 1.0, "frozen_teachers": frozen}
    trainer = trainer_for(factory, 3, **settings)
    trainer.inherit(trainer_for(factory, 2, **settings), {})
    before = stored(trainer, factory)["advised_value"].clone()
    trainer.learn()
    assert torch.equal(stored(trainer, factory)["advised_value"][len(before) :], before) == frozen


def test_advice_fades_after_the_warm_up_and_returns_when_the_learner_collapses():
    factory, settings = signal_factory(), {"advice_weight": 8.0, "advice_half_life": 4}
    trainer, weights = trainer_for(factory, 3, critic_warmup=4, **settings), []
    trainer.inherit(trainer_for(factory, 2, **settings), {})
    for _ in range(9):  # four updates each
        trainer.store(random_rollout(factory, 3))
        trainer.learn()
        weights.append(trainer.transfer.weight)
    assert weights == [8, 4, 2, 1, 0.5, 0.25, 0.125, 0.0625, 0]
    trainer.follow(Verdict(collapsed=[0]))
    assert trainer.transfer.weight == 8


def test_students_of_one_stage_teach_in_the_next():
    factory = signal_factory()
    two, three, four = (trainer_for(factory, size, **LIVE) for size in (2, 3, 4))
    three.inherit(two, {})
    three.models[0]["critic"].online["output"][1][2] = 1000
    four.inherit(three, {})
    assert (three.transfer.students, four.transfer.students) == ([[2]], [[3]])
    assert stored(four, factory)["advised_value"][:, 3].min() > 990
