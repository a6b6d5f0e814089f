"""Adam for stacked weights: each copy of a network has its own moments, age and clipping."""

from typing import NamedTuple

import torch
from torch import Tensor

from rllib_ina.nn.model import Model, Reduce

EPSILON = 1e-8


class Adam(NamedTuple):
    betas: tuple[float, float]
    grad_clip: float | None
    reduce: Reduce | None = None

    def step_sizes(self, model: Model, rates: Tensor, updates: int) -> Tensor:
        """The bias-corrected steps [updates, copies, 1] for `rates`; 0 leaves a copy alone."""
        beta1, beta2 = self.betas
        age = model.tensors["age"]
        ages = age + (rates > 0).expand(updates, *age.shape).cumsum(0)
        age.copy_(ages[-1])
        ages = ages.clamp(min=1)
        return (rates * (1 - beta2**ages).sqrt() / (1 - beta1**ages)).float()

    def step(self, model: Model, losses: Tensor, step_size: Tensor) -> None:
        """One step, in which each copy lowers the mean of its own rows of `losses`."""
        share = losses.new_full((), model.network.copies / losses.numel()).expand_as(losses)
        parts = torch.autograd.grad(losses, model.leaves, share, materialize_grads=True)
        gradient = torch.cat([part.flatten(1) for part in parts], 1)
        if self.reduce:
            gradient = self.reduce(gradient)
        if limit := self.grad_clip:
            gradient = gradient * (limit / gradient.norm(dim=1, keepdim=True)).clamp(max=1)
        beta1, beta2 = self.betas
        first = model.tensors["first_moment"].lerp_(gradient, 1 - beta1)
        second = model.tensors["second_moment"].lerp_(gradient.square_(), 1 - beta2)
        direction = second.add(EPSILON**2).rsqrt_().mul_(first)  # sqrt is slow near zero
        model.tensors["online"].addcmul_(direction, step_size, value=-1)
