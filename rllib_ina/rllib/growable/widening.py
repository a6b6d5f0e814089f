"""Laying a stock module's and a connector's state out for another team."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from rllib_ina.errors import InputError
from rllib_ina.rllib.growth import State
from rllib_ina.spec.team import AgentId, Role, Team
from rllib_ina.transfer.inheritance import ranked
from rllib_ina.transfer.remap import remap

Label = tuple[Any, int]  # a column's block, and its index in that block


class Misfit(InputError):
    """A state cannot be laid out for the new team."""


@dataclass(frozen=True)
class Widening:
    """The columns of a flattened observation, before and after a change of size."""

    old: tuple[Label, ...]
    new: tuple[Label, ...]

    @classmethod
    def between(cls, old: Role, new: Role) -> Widening:
        return cls(_labels(old), _labels(new))

    def apply(self, array: np.ndarray, **options: Any) -> np.ndarray:
        """Move the last axis's columns, as `remap` does. Any past the observation follow."""
        rest = {None: array.shape[-1] - len(self.old)}
        old, new = ({**dict.fromkeys(labels, 1), **rest} for labels in (self.old, self.new))
        return remap(torch.tensor(array), -1, old, new, **options).numpy()

    def weights(self, old: State, fresh: State) -> State:
        """`old` in the shapes of `fresh`. Those that differ must read the observation."""
        if old.keys() != fresh.keys():
            raise Misfit(f"its tensor {min(old.keys() ^ fresh.keys())!r} exists at one size only")
        result = {}
        for name, tensor in old.items():
            was, shape = np.shape(tensor), np.shape(fresh[name])
            reads_observation = was != shape and len(was) == 2 and was[1] >= len(self.old)
            result[name] = self.apply(tensor) if reads_observation else tensor
            if np.shape(result[name]) != shape:
                raise Misfit(f"its tensor {name!r} goes from the shape {was} to {shape}")
        return result

    def module(self, old: State, fresh: State) -> State:
        weights = self.weights(old["weights"], fresh["weights"])
        widened = {name for name, x in weights.items() if x is not old["weights"][name]}
        moments = {
            (optimizer, name): {
                kind: self.apply(x) if name in widened and x.ndim == 2 else x
                for kind, x in entries.items()
            }
            for (optimizer, name), entries in old["moments"].items()
        }
        return old | {"weights": weights, "moments": moments}

    def running_stats(self, old: State, shape: tuple[int, ...]) -> State:
        """A new entity is standardised as an old one of its set is, and a new block not at all."""
        known, stats = RunningStat.from_state(old), RunningStat(shape)
        if (known.mean_array.size, stats.mean_array.size) != (len(self.old), len(self.new)):
            raise Misfit("it filters something other than the observation")
        widths = Counter(block for block, _ in self.old)
        like = {(block, i): (block, i % widths[block]) for block, i in self.new if widths[block]}
        stats.num_pushes, unit_variance = known.num_pushes, max(known.num_pushes - 1, 0)
        stats.mean_array = self.apply(known.mean_array.ravel(), like=like).reshape(shape)
        squares = self.apply(known.sum_sq_diff_array.ravel(), like=like, fill=unit_variance)
        stats.sum_sq_diff_array = squares.reshape(shape)
        return stats.to_state()


def role_of(team: Team, agent: AgentId) -> Role:
    return team.roles[team.index_of[agent][0]]


def forebears(agent: AgentId, old: Team, new: Team, returns: Mapping) -> list[AgentId]:
    """Whom an agent may take after: itself, or else the old agents of its role, the best first."""
    if agent in old.index_of:
        return [agent]
    role = old.role_named(role_of(new, agent).name)
    return ranked(role, returns) if role else []


def inherit_connector(state: Any, fresh: Any, old: Team, new: Team, returns: Mapping) -> Any:
    """One connector's state for the team `new`. A state keyed by agent follows the agents."""
    if not (isinstance(fresh, dict) and fresh.keys() == new.index_of.keys()):
        return state
    result = dict(fresh)
    for agent in new.agents:
        for model in forebears(agent, old, new, returns)[:1]:
            result[agent] = known = state[model]
            if _is_filter(known) and tuple(known["shape"]) != tuple(fresh[agent]["shape"]):
                widening = Widening.between(role_of(old, model), role_of(new, agent))
                shape = tuple(fresh[agent]["shape"])
                stats = [widening.running_stats(s, shape) for s in known["running_stats"]]
                result[agent] = fresh[agent] | {"running_stats": stats}
    return result


def shapes(state: Any) -> list[tuple[tuple, tuple[int, ...]]]:
    return [(path, np.shape(x)) for path, x in tree.flatten_with_path(state)]


def _is_filter(state: Any) -> bool:
    return isinstance(state, dict) and state.keys() >= {"shape", "running_stats"}


def _labels(role: Role) -> tuple[Label, ...]:
    """In the order of `FlattenObservations`, which sorts keys and keeps masks and images."""
    numbers = ((block.name, i) for block in role.blocks for i in range(block.width))
    known = {
        leaf.path: [next(numbers) for _ in range(spaces.flatdim(leaf.space))]
        for leaf in role.observations.numbers
    }
    leaves = tree.flatten_with_path(get_base_struct_from_space(role.observation_space))
    return tuple(
        label
        for path, space in leaves
        for label in known.get(path) or [(path, i) for i in range(spaces.flatdim(space))]
    )
