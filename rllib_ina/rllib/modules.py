"""The policy map as RLlib's modules, each a view on its row of the stacked weights."""

import re
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.util import log_once

from rllib_ina.env.describe import role_of_fresh_id
from rllib_ina.env.factory import EnvFactory
from rllib_ina.errors import InputError
from rllib_ina.nn.distributions import Exploration
from rllib_ina.nn.policy import Policy
from rllib_ina.rllib.weights import OBS_UNITS, module_state, policy_arrays
from rllib_ina.spec.settings import MEMORY
from rllib_ina.spec.team import AgentId, Arrays, Team

Weights = list[Arrays]
"""Each role's policy tensors, as learners send them to runners."""


# RLlib would warn, in every process, of a class that only it uses.
log_once("RLModule(config=[RLModuleConfig object])")


def escape(name: AgentId) -> str:
    """A module id for an agent or a role: RLlib allows only strings that can name a folder."""
    return re.sub(r'[<>:"/\\|?*%\x00-\x1f]|[ .]$', lambda m: f"%{ord(m[0]):02X}", str(name)) or "%"


def module_ids(team: Team, shared: bool) -> dict[AgentId, str]:
    """Each agent's module, in the environment's order."""
    return {a: escape(team.roles[team.index_of[a][0]].name if shared else a) for a in team.agents}


def module_mapping(team: Team, ids: Mapping[AgentId, str], roles: Any) -> Callable[..., str]:
    """As RLlib's `policy_mapping_fn`. A fresh id has the module of its role's first slot."""
    role_of = role_of_fresh_id(EnvFactory(None, roles=roles))
    firsts = {role.name: ids[role.agents[0]] for role in team.roles}

    def mapping(agent: AgentId, *args: Any, **kwargs: Any) -> str:
        return firsts[role_of(agent)] if team.has_fresh_ids and agent not in ids else ids[agent]

    return mapping


class AgentModule(TorchRLModule):
    """One agent's policy, or a role's shared one. Its actions are in the environment's units.

    A batch has "obs", a list or array of the environment's observations, and "infos" if the action
    masks are there.
    """

    def bind(self, policy: Policy, index: int) -> None:
        """`index` is the agent's in its role."""
        self.policy, self.index = policy, index
        self.row = 0 if policy.network.shared else index
        own = slice(self.row, self.row + 1)
        self.online = torch.nn.Parameter(policy.tensors["online"][own], requires_grad=False)
        self.average = torch.nn.Parameter(policy.tensors["average"][own], requires_grad=False)
        self.register_buffer(OBS_UNITS, policy.tensors["obs_units"][self.row])

    def for_agent(self, index: int) -> AgentModule:
        """The shared policy as one of its agents plays it."""
        module = copy(self)
        module.index = index
        return module

    def get_initial_state(self) -> Arrays:
        remembers = hasattr(self, "policy") and self.policy.network.architecture.memory
        return {"memory": np.zeros(MEMORY, np.float32)} if remembers else {}

    def get_state(self, *args: Any, **kwargs: Any) -> Arrays:
        return module_state(self.policy, self.row)

    def set_state(self, state: Arrays) -> None:
        for name, array in policy_arrays(state).items():
            self.policy.tensors[name][self.row] = torch.tensor(array[0])

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._act(batch, None)

    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._act(
            batch, Exploration(self.model_config["exploration"], np.random.default_rng())
        )

    def _act(self, batch: dict[str, Any], exploration: Exploration | None) -> dict[str, Any]:
        role, observations = self.policy.role, _rows(batch[Columns.OBS])
        obs = role.blank(len(observations))
        infos = batch.get(Columns.INFOS) or [None] * len(observations)
        for row, (observation, info) in enumerate(zip(observations, infos, strict=True)):
            role.write(obs, (row, self.index), observation, info)
        if "memory" in (obs := self.policy.with_memory(obs)):
            if Columns.STATE_IN not in batch:
                raise InputError('This policy has memory, so its batch needs "state_in".')
            obs["memory"][:, self.index] = np.asarray(batch[Columns.STATE_IN]["memory"])
        acted = self.policy.act(obs, exploration)
        actions = role.actions.to_env(acted["action"])[:, self.index]
        output = {
            Columns.ACTIONS: tree.map_structure(lambda *x: torch.tensor(np.array(x)), *actions)
        }
        if "memory" in obs:
            output[Columns.STATE_OUT] = {
                "memory": torch.tensor(acted["next_memory"][:, self.index])
            }
        return output


def _rows(batch: Any) -> list[Any]:
    """The observations of a batch, which RLlib nests as the space does."""
    if isinstance(batch, dict):
        rows = zip(*map(_rows, batch.values()), strict=True)
        return [dict(zip(batch, row, strict=True)) for row in rows]
    if isinstance(batch, tuple):
        return list(zip(*map(_rows, batch), strict=True))
    return list(batch.cpu().numpy() if isinstance(batch, torch.Tensor) else batch)


class TeamModule(MultiRLModule):
    def bind(self, team: Team, policies: list[Policy]) -> None:
        self.policies = policies
        ids = module_ids(team, policies[0].network.shared)
        for policy in policies:
            for index, agent in enumerate(policy.role.agents[: policy.network.copies]):
                self[ids[agent]].bind(policy, index)

    def get_weights(self) -> Weights:
        return [policy.arrays() for policy in self.policies]

    def set_weights(self, weights: Weights) -> None:
        for policy, arrays in zip(self.policies, weights, strict=True):
            policy.load(arrays)
