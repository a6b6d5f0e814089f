"""Carrying a role's weights and statistics over to a team of another size, or from a snapshot."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from rllib_ina.data.normalizers import Normalizer
from rllib_ina.nn.features import column_labels
from rllib_ina.nn.model import VALUE_UNITS, WEIGHT_LIKE, WEIGHTS, Model
from rllib_ina.nn.networks import Network
from rllib_ina.spec.team import AgentId, Role
from rllib_ina.transfer.remap import remap, remap_weights


def ranked(role: Role, returns: Mapping[AgentId, float]) -> list[AgentId]:
    """A role's agents, the highest recent return first."""
    return sorted(role.agents, key=lambda agent: -returns.get(agent, -float("inf")))


def identity_models(old: Role, new: Role, best_first: Sequence[AgentId]) -> dict[AgentId, AgentId]:
    """For each agent of `new`, the old agent whose identity it takes in a shared network."""
    indices = old.indices_for(new.agents, best_first)
    return {agent: old.agents[index] for agent, index in zip(new.agents, indices, strict=True)}


def inherit_model(new: Model, old: Model, best_first: list[AgentId], clone: bool) -> None:
    """Old agents keep their rows. A newcomer clones the best agent's, or keeps its random start."""
    was, role = old.network.role, new.network.role
    if new.network.shared:
        _copy_row(new, 0, old, 0, None, identity_models(was, role, best_first))
        return
    for row, source in enumerate(was.indices_for(role.agents, best_first[:1])):
        if (agent := role.agents[row]) in was.agents:
            _copy_row(new, row, old, source, agent)
        elif clone:
            _copy_row(new, row, old, source, None)
        else:
            for unit in VALUE_UNITS:
                new.tensors[unit][row] = old.tensors[unit][source]


def inherit_normalizer(new: Normalizer, old: Normalizer, sources: list[int]) -> None:
    """`sources` has, for each copy, the old copy whose pinned statistics it takes."""
    new.table.copy_(remap(old.table, 1, old.labels, new.labels, fill=new.table))
    new.pinned.copy_(remap(old.pinned[sources], 2, old.labels, new.labels, fill=torch.nan))
    new.rewards.copy_(old.rewards)
    new.settle()  # or the team's play would drift while its actors wait
    new.refresh()


def adopt_policy(
    model: Model,
    normalizer: Normalizer,
    row: int,
    source: Network,
    tensors: Mapping[str, Tensor],
    learns: bool,
) -> None:
    """Make one copy play as the one row of a policy's `tensors` does in the network `source`."""
    own, was, role = slice(row, row + 1), source.role, model.network.role
    models = identity_models(was, role, was.agents)
    for name in model.tensors.keys() & WEIGHTS:
        known, rows = tensors["average" if name == "average" else "online"], model.tensors[name]
        rows[own] = remap_weights(known, source.layers, model.network.layers, rows[own], models)
    for name in tensors.keys() & {*VALUE_UNITS, "temperature"}:
        model.tensors[name][own] = tensors[name]

    if learns and torch.equal(tensors["obs_units"], normalizer.obs_units[own]):
        return
    first_entity = {name: (name, 0) for name in normalizer.labels}
    columns, features = column_labels(was.blocks), normalizer.labels
    pinned = remap(tensors["obs_units"], 2, columns, features, like=first_entity, fill=torch.nan)
    if learns:  # it must still be able to learn from a feature that its source never saw vary
        pinned = pinned.masked_fill(pinned[:, 1:] == 0, torch.nan)
    normalizer.pinned[own] = pinned
    normalizer.refresh()


def _copy_row(
    new: Model, row: int, old: Model, source: int, agent: AgentId, models: Mapping | None = None
) -> None:
    layers = old.network.layers_for(agent), new.network.layers_for(agent)
    for name, tensor in new.tensors.items():
        known = old.tensors[name][source : source + 1].to(tensor.device)
        own = tensor[row : row + 1]
        own.copy_(remap_weights(known, *layers, own, models) if name in WEIGHT_LIKE else known)
