"""How a policy's outputs become actions while it explores.

All policies play alike, by `greedy_scores` and a temperature, so a saved team needs none of this.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rllib_ina.nn import choices
from rllib_ina.nn.stack import Layer, Layers, Weights
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.team import Arrays

LOG_STD = "log_std"


class Exploration(NamedTuple):
    amount: float  # the rule's schedule: the deviation of noise, or ε
    random: np.random.Generator
    is_trial: Callable[[str], np.ndarray] | None = None  # the envs in which a role is to be greedy


def greedy_scores(actions: Actions, output: Tensor, mask: Tensor | None) -> Tensor:
    """Actions in [-1, 1], or a score for each option."""
    return choices.masked(output, mask) if actions.choices else output.tanh()


class Distribution(ABC):
    """A discrete action is drawn from the softmax of its scores over `temperature`."""

    def __init__(self, actions: Actions, temperature: float = 1.0) -> None:
        self.actions, self.temperature = actions, temperature
        self.layers: Layers = {}  # its own learned parameters

    def parameters(self, w: Weights, output: Tensor, mask: Tensor | None) -> Tensor:
        """What `sample` needs, from the policy's output [agents, batch, width]."""
        return greedy_scores(self.actions, output, mask)

    @abstractmethod
    def sample(self, parameters: np.ndarray, mask: np.ndarray | None, how: Exploration) -> Arrays:
        """The "action" [envs, agents, width], and whatever else learning needs to know of it."""

    def columns(self, parameters: np.ndarray, action: np.ndarray) -> Arrays:
        """What `sample` returns if it draws this discrete action."""
        return {"action": action}


class AdditiveNoise(Distribution):
    """The greedy action plus Gaussian noise, kept inside the bounds."""

    def sample(self, parameters: np.ndarray, mask: np.ndarray | None, how: Exploration) -> Arrays:
        noisy = parameters + how.amount * how.random.standard_normal(parameters.shape, np.float32)
        return {"action": np.minimum(np.maximum(noisy, -1), 1)}


class EpsilonSoftmax(Distribution):
    """A draw from the softmax or, with chance ε, any allowed action. At 0 it is ε-greedy."""

    def sample(self, parameters: np.ndarray, mask: np.ndarray | None, how: Exploration) -> Arrays:
        if self.temperature:
            parameters = parameters + self.temperature * how.random.gumbel(size=parameters.shape)
        at_random = how.random.random((*parameters.shape[:-1], 1)) < how.amount
        draws = how.random.random(parameters.shape) + (1 if mask is None else mask)
        return {"action": self.actions.best(np.where(at_random, draws, parameters))}


class Stochastic(Distribution):
    """A distribution that learns by its likelihood. Each draw comes with its "log_prob"."""

    draw = "action"  # the column that `log_prob` takes

    @abstractmethod
    def log_prob(self, parameters: Tensor, draw: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self, parameters: Tensor) -> Tensor: ...

    @abstractmethod
    def advice(self, parameters: Tensor) -> Tensor:
        """A teacher's distribution, in as many numbers as an action has."""

    @abstractmethod
    def divergence(self, advice: Tensor, parameters: Tensor) -> Tensor:
        """KL(advice ‖ this distribution)."""


class Categorical(Stochastic):
    """Its parameters are each choice's log-probabilities."""

    def parameters(self, w: Weights, output: Tensor, mask: Tensor | None) -> Tensor:
        return choices.log_softmax(choices.masked(output, mask), self.actions.choices)

    def sample(self, parameters: np.ndarray, mask: np.ndarray | None, how: Exploration) -> Arrays:
        noisy = parameters + how.random.gumbel(size=parameters.shape)
        return self.columns(parameters, self.actions.best(noisy))

    def columns(self, parameters: np.ndarray, action: np.ndarray) -> Arrays:
        return {"action": action, "log_prob": (parameters * action).sum(-1, keepdims=True)}

    def log_prob(self, parameters: Tensor, draw: Tensor) -> Tensor:
        return (parameters * draw).sum(-1, keepdim=True)

    def entropy(self, parameters: Tensor) -> Tensor:
        return -(parameters.exp() * parameters).sum(-1, keepdim=True)

    def advice(self, parameters: Tensor) -> Tensor:
        return parameters.exp()

    def divergence(self, advice: Tensor, parameters: Tensor) -> Tensor:
        return choices.divergence(advice, parameters, self.actions.choices)


class SquashedGaussian(Stochastic):
    """The `tanh` of a Gaussian, whose parameters are its means and then its log deviations.

    Densities are those of the draw before `tanh`, less a constant. Both cancel in a ratio.
    """

    draw = "unsquashed"

    def __init__(self, actions: Actions, first_log_std: float) -> None:
        super().__init__(actions)
        self.first_log_std = first_log_std
        self.layers = {LOG_STD: Layer({}, {"action": actions.width}, gain=0)}

    def parameters(self, w: Weights, output: Tensor, mask: Tensor | None) -> Tensor:
        return torch.cat([output, (w[LOG_STD][1] + self.first_log_std).expand_as(output)], -1)

    def sample(self, parameters: np.ndarray, mask: np.ndarray | None, how: Exploration) -> Arrays:
        mean, log_std = parameters[..., : self.actions.width], parameters[..., self.actions.width :]
        noise = how.random.standard_normal(mean.shape, np.float32)
        draw = mean + np.exp(log_std) * noise
        log_prob = -(0.5 * noise * noise + log_std).sum(-1, keepdims=True)
        return {"action": np.tanh(draw), self.draw: draw, "log_prob": log_prob}

    def log_prob(self, parameters: Tensor, draw: Tensor) -> Tensor:
        mean, log_std = parameters.chunk(2, -1)
        return -(0.5 * ((draw - mean) * (-log_std).exp()).square() + log_std).sum(-1, keepdim=True)

    def entropy(self, parameters: Tensor) -> Tensor:
        return (parameters.chunk(2, -1)[1] + 0.5 * np.log(2 * np.pi * np.e)).sum(-1, keepdim=True)

    def advice(self, parameters: Tensor) -> Tensor:
        return parameters.chunk(2, -1)[0]

    def divergence(self, advice: Tensor, parameters: Tensor) -> Tensor:
        """Advice is a mean, and is taken to have the student's own deviation."""
        mean, log_std = parameters.chunk(2, -1)
        return 0.5 * ((advice - mean) * (-log_std.detach()).exp()).square().sum(-1, keepdim=True)
