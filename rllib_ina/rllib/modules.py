"""The policy map as RLlib's modules, each a view on its row of the stacked weights."""

import re
from copy import copy
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.util import log_once

from rllib_ina.inference.policy import Exploration, RolePolicy
from rllib_ina.spec.team import AgentId, Team

Weights = list[dict[str, np.ndarray]]
"""Each role's policy tensors, as learners send them to runners."""


# RLlib would warn, in every process, of a class that only it uses.
log_once("RLModule(config=[RLModuleConfig object])")


def escape(name: AgentId) -> str:
    """A module id for an agent or a role: RLlib allows only strings that can name a folder."""
    return re.sub(r'[<>:"/\\|?*%\x00-\x1f]|[ .]$', lambda m: f"%{ord(m[0]):02X}", str(name)) or "%"


def module_ids(team: Team, shared: bool) -> dict[AgentId, str]:
    return {a: escape(role.name if shared else a) for role in team.roles for a in role.agents}


class AgentModule(TorchRLModule):
    """One agent's policy, or a role's shared one. Its actions are in the environment's units.

    A batch has "obs", a list or array of the environment's observations, and "infos" if the action
    masks are there.
    """

    def bind(self, policy: RolePolicy, seat: int) -> None:
        self.policy, self.seat = policy, seat
        row = slice(None) if policy.network.shared else slice(seat, seat + 1)
        self.online = torch.nn.Parameter(policy.tensors["online"][row], requires_grad=False)
        self.average = torch.nn.Parameter(policy.tensors["average"][row], requires_grad=False)
        self.register_buffer("standard", policy.tensors["standard"])

    def in_seat(self, seat: int) -> "AgentModule":
        """The shared policy as one of its agents plays it."""
        module = copy(self)
        module.seat = seat
        return module

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, np.ndarray]:
        return {name: x.cpu().numpy().copy() for name, x in self.state_dict().items()}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._act(batch, None)

    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._act(
            batch, Exploration(self.model_config["exploration"], np.random.default_rng())
        )

    def _act(self, batch: dict[str, Any], exploration: Exploration | None) -> dict[str, Any]:
        role, observations = self.policy.role, _rows(batch[Columns.OBS])
        seen = role.blank(len(observations))
        infos = batch.get(Columns.INFOS) or [None] * len(observations)
        for row, (observation, info) in enumerate(zip(observations, infos, strict=True)):
            role.write(seen, (row, self.seat), observation, info)
        actions = role.actions.to_env(self.policy.act(seen, exploration))
        return {Columns.ACTIONS: torch.as_tensor(actions[:, self.seat])}


def _rows(batch: Any) -> list[Any]:
    """The observations of a batch, which RLlib nests as the space does."""
    if isinstance(batch, dict):
        rows = zip(*map(_rows, batch.values()), strict=True)
        return [dict(zip(batch, row, strict=True)) for row in rows]
    if isinstance(batch, tuple):
        return list(zip(*map(_rows, batch), strict=True))
    return list(batch.cpu().numpy() if isinstance(batch, torch.Tensor) else batch)


class TeamModule(MultiRLModule):
    def bind(self, team: Team, policies: list[RolePolicy]) -> None:
        self.policies = policies
        ids = module_ids(team, policies[0].network.shared)
        for policy in policies:
            for seat, agent in enumerate(policy.role.agents[: policy.network.copies]):
                self[ids[agent]].bind(policy, seat)

    def get_weights(self) -> Weights:
        return [{k: x.cpu().numpy().copy() for k, x in p.tensors.items()} for p in self.policies]

    def set_weights(self, weights: Weights) -> None:
        for policy, arrays in zip(self.policies, weights, strict=True):
            policy.load({name: torch.tensor(array) for name, array in arrays.items()})
