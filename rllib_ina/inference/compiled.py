"""The tuned path for sampling: every role's policy in one compiled call."""

import numpy as np
import torch
from torch import Tensor

from rllib_ina.compat.torch import compile_function
from rllib_ina.inference.policy import Exploration, RolePolicy
from rllib_ina.nn.stack import views
from rllib_ina.spec.team import Arrays


class CompiledPolicies:
    """`act_together` on the CPU for a fixed number of worlds. It follows the policies' weights."""

    def __init__(self, policies: list[RolePolicy], worlds: int, explore: bool) -> None:
        self.policies = policies
        self._seen = [policy.role.blank(worlds) for policy in policies]
        for seen in self._seen:
            del seen["present"]
        inputs = [
            (
                policy.tensors["online" if explore else "average"],
                policy.tensors["standard"],
                {name: torch.from_numpy(column) for name, column in seen.items()},
            )
            for policy, seen in zip(policies, self._seen, strict=True)
        ]
        self._scores = compile_function(self._score, inputs)

    def __call__(self, seen: list[Arrays], exploration: Exploration | None) -> list[np.ndarray]:
        for own, given in zip(self._seen, seen, strict=True):
            for name, column in own.items():
                column[...] = given[name]
        return [
            policy.choose(scores.numpy(), own, exploration)
            for policy, scores, own in zip(self.policies, self._scores(), seen, strict=True)
        ]

    def _score(self, inputs: list[tuple[Tensor, Tensor, dict[str, Tensor]]]) -> list[Tensor]:
        scores = []
        for policy, (weights, standard, seen) in zip(self.policies, inputs, strict=True):
            by_agent = {name: column.transpose(0, 1) for name, column in seen.items()}
            layers = views(policy.network.layers, weights)
            scores.append(policy.scores_under(layers, standard, by_agent).transpose(0, 1))
        return scores
