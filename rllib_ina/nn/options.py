"""Discrete actions with one option for each entity of a set, such as an enemy to attack."""

import torch
from torch import Tensor

from rllib_ina.errors import InputError
from rllib_ina.nn.entities import entity_inputs
from rllib_ina.nn.features import Features
from rllib_ina.nn.stack import Labels, Layer, Layers, Weights, linear, units
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import Role

CODE, QUERY = "options/code", "options/query"
WIDTH = 32


class EntityOptions:
    """An entity's option scores its code against a query from the trunk, so any count fits.

    `outputs` are those of the output layer, in which all entities have one common score.
    """

    def __init__(self, role: Role, architecture: Architecture) -> None:
        block = role.option_set
        assert block and block.first_option is not None
        self.name, self.first, self.count = block.name, block.first_option, block.count or 0
        self.inputs = entity_inputs(block, role.blocks, architecture)
        self.places: Labels = {"places": self.count} if block.ordered else {}
        self.spare: Labels = {
            ("option", index): 1 for index in range(block.options_end, role.actions.width)
        }
        self.outputs: Labels = {"action": self.first, "entities": 1} | self.spare

    @classmethod
    def of(cls, role: Role, architecture: Architecture) -> EntityOptions | None:
        """Dense networks have an output for each option instead."""
        if (block := role.option_set) and block.name in architecture.encoded:
            raise InputError(
                f"Each entity of {block.name!r} is an option of the action, so it cannot have an "
                "encoder of your own."
            )
        return cls(role, architecture) if block and architecture.networks == "pooled" else None

    def layers(self, hidden: int) -> Layers:
        query = Layer(units(hidden), units(WIDTH) | self.places, gain=0.1)
        return {CODE: Layer(self.inputs, units(WIDTH)), QUERY: query}

    def scores(self, w: Weights, obs: Features, hidden: Tensor, output: Tensor) -> Tensor:
        query, codes = linear(hidden, w[QUERY]), linear(obs.sets[self.name].inputs, w[CODE]).relu()
        own = (codes * query[..., None, :WIDTH]).sum(-1) + output[..., self.first : self.first + 1]
        if self.places:
            own = own + query[..., WIDTH:]
        return torch.cat([output[..., : self.first], own, output[..., self.first + 1 :]], -1)

    @property
    def action_labels(self) -> Labels:
        """Of `described`."""
        own = self.outputs | self.inputs | self.places
        return {("action", name): width for name, width in own.items()}

    def described(self, obs: Features, action: Tensor) -> Tensor:
        """An action as a critic reads it, with the chosen entity's inputs. It is linear."""
        end = self.first + self.count
        chosen = action[..., self.first : end]
        entity = (chosen.unsqueeze(-1) * obs.sets[self.name].inputs).sum(2)
        common = [action[..., : self.first], chosen.sum(-1, keepdim=True), action[..., end:]]
        return torch.cat([*common, entity, *[chosen] * len(self.places)], -1)
