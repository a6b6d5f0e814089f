"""Advice: the best teacher's proposal for each student, and its value (equations 15 and 16)."""

import torch
from torch import Tensor

from rllib_ina.core.rule import Nets, Rule
from rllib_ina.core.sight import Sight


def best_advice(
    rule: Rule,
    nets: Nets,
    role: int,
    teachers: list[int],
    sights: list[Sight],
    actions: list[Tensor],
) -> tuple[Tensor, Tensor]:
    """For every seat of a role, the proposal that its own teacher values most, and that value.

    `teachers` are copies of the role's networks. Each sits in the seat that it advises.
    """
    offers = [rule.propose(nets, role, slice(t, t + 1), sights, actions) for t in teachers]
    proposals, values = (torch.stack(part) for part in zip(*offers, strict=True))
    value, teacher = values.max(0, keepdim=True)
    return proposals.take_along_dim(teacher, 0)[0], value[0]
