"""Tensor operations on discrete actions: one or more choices, laid side by side."""

from collections.abc import Callable

import torch
from torch import Tensor

FORBIDDEN = -1e9  # finite, so that a mask that allows nothing gives no NaN


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    return scores if mask is None else scores.masked_fill(mask == 0, FORBIDDEN)


def each_choice(function: Callable[[Tensor], Tensor], x: Tensor, choices: list[int]) -> Tensor:
    if len(choices) == 1:
        return function(x)
    return torch.cat([function(part) for part in x.split(choices, -1)], -1)


def softmax(scores: Tensor, choices: list[int]) -> Tensor:
    return each_choice(lambda part: part.softmax(-1), scores, choices)


def log_softmax(scores: Tensor, choices: list[int]) -> Tensor:
    return each_choice(lambda part: part.log_softmax(-1), scores, choices)


def best(scores: Tensor, choices: list[int]) -> Tensor:
    """The one-hot action with the highest score in each choice."""

    def one_hot(part: Tensor) -> Tensor:
        return torch.zeros_like(part).scatter(-1, part.argmax(-1, keepdim=True), 1.0)

    return each_choice(one_hot, scores, choices)


def value_of(q: Tensor, action: Tensor, choices: list[int]) -> Tensor:
    """An action's value is the mean of its choices' values."""
    total = (q * action).sum(-1, keepdim=True)
    return total if len(choices) == 1 else total / len(choices)


def greedy_value(q: Tensor, judge: Tensor, mask: Tensor | None, choices: list[int]) -> Tensor:
    """The value in `q` of the allowed action that `judge` scores highest."""
    judge = masked(judge, mask)
    if len(choices) == 1:
        return q.gather(-1, judge.argmax(-1, keepdim=True))
    return value_of(q, best(judge, choices), choices)


def divergence(advised: Tensor, scores: Tensor, choices: list[int]) -> Tensor:
    """KL(advised ‖ softmax(scores)), summed over the choices."""
    log_policy = log_softmax(scores, choices)
    return (advised.xlogy(advised) - advised * log_policy).sum(-1, keepdim=True)
