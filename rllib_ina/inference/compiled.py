"""The tuned path for sampling: every role's policy in one compiled call."""

import torch
from torch import Tensor

from rllib_ina.compat.torch import compile_function
from rllib_ina.nn.distributions import Exploration
from rllib_ina.nn.policy import Policy
from rllib_ina.nn.stack import views
from rllib_ina.spec.team import Arrays


class CompiledPolicies:
    """`act_together` on the CPU for a fixed number of envs. It follows the policies' weights."""

    def __init__(self, policies: list[Policy], envs: int, explore: bool) -> None:
        self.policies, self.explore = policies, explore
        self._obs = [policy.with_memory(policy.role.blank(envs)) for policy in policies]
        for obs in self._obs:
            del obs["alive"]
        inputs = [
            (
                policy.tensors["online" if explore else "average"],
                policy.tensors["obs_units"],
                {name: torch.from_numpy(column) for name, column in obs.items()},
            )
            for policy, obs in zip(policies, self._obs, strict=True)
        ]
        self._run = compile_function(self._outputs, inputs)

    def __call__(self, obs: list[Arrays], exploration: Exploration | None) -> list[Arrays]:
        obs = [policy.with_memory(own) for policy, own in zip(self.policies, obs, strict=False)]
        for own, given in zip(self._obs, obs, strict=False):
            for name, column in own.items():
                column[...] = given[name]
        return [
            policy.choose(outputs.numpy(), own, exploration)
            for policy, outputs, own in zip(self.policies, self._run(), obs, strict=False)
        ]

    def _outputs(self, inputs: list[tuple[Tensor, Tensor, dict[str, Tensor]]]) -> list[Tensor]:
        outputs = []
        for policy, (weights, obs_units, obs) in zip(self.policies, inputs, strict=True):
            by_agent = {name: column.transpose(0, 1) for name, column in obs.items()}
            w = views(policy.network.layers, weights)
            outputs.append(policy.outputs(w, obs_units, by_agent, self.explore).transpose(0, 1))
        return outputs
